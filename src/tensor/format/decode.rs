//! What each format's bytes mean, an element at a time. The device has `shaders/formats`.

use half::{bf16, f16};

use super::Format;

const UNEVEN_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const FOUR_BIT_FLOATS: [f32; 16] = [0., 0.5, 1., 1.5, 2., 3., 4., 6., 0., -0.5, -1., -1.5, -2., -3., -4., -6.];

impl Format {
    pub(crate) fn decode(self, bytes: &[u8]) -> Vec<f32> {
        let (len, mut values) = (self.block_len(), Vec::new());
        for block in bytes.chunks_exact(self.block_bytes()) {
            values.extend((0..len).map(|index| self.element(block, index)));
        }
        values
    }

    fn element(self, block: &[u8], i: usize) -> f32 {
        let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f32();
        // Codes of `width` bits from `at` on. They fill the lowest bits of `span` bytes, then the next bits.
        let nth = |n: usize, at: usize, width: usize, span: usize| {
            let byte = block[at + n / (span * 8 / width) * span + n % span];
            f32::from(byte >> (n / span * width % 8) & ((1 << width) - 1))
        };
        let code = |at, width, span| nth(i, at, width, span);
        let scale_and_minimum = || {
            let (bytes, n) = (&block[4..], i / 32);
            let six_bits = match n {
                ..4 => [bytes[n] & 63, bytes[n + 4] & 63],
                _ => [bytes[n + 4] & 15 | bytes[n - 4] >> 6 << 4, bytes[n + 4] >> 4 | bytes[n] >> 6 << 4],
            };
            (half(0) * f32::from(six_bits[0]), half(2) * f32::from(six_bits[1]))
        };
        // Any bits of the little-endian number that starts at a byte.
        let bits = |at: usize, first: usize, count: usize| {
            (first..first + count)
                .rev()
                .fold(0, |own, bit| own << 1 | usize::from(block[at + bit / 8] >> (bit % 8) & 1))
        };
        let odd = |at, first, count| (2 * bits(at, first, count) + 1) as f32;
        let level = |point| self.codebook().map_or(0.0, |codebook| codebook.level(point, i));
        let sign = |at, bit| 1.0 - 2.0 * bits(at, bit, 1) as f32;
        // Of eight elements an even number are negative, so the last one's sign is left out.
        let sign_of_seven = |at, first: usize| match i % 8 {
            7 => (0..7).map(|bit| sign(at, first + bit)).product(),
            bit => sign(at, first + bit),
        };
        match self {
            Self::F16 => half(0),
            Self::BF16 => bf16::from_le_bytes([block[0], block[1]]).to_f32(),
            Self::Blockwise(own) => own.element(block, i),
            _ if crate::support::IS_WEB_CORE => unreachable!(),
            Self::F8_E4M3 => e4m3(block[0]),
            Self::F8_E5M2 => f16::from_le_bytes([0, block[0]]).to_f32(),
            Self::F8_Scaled => bytemuck::pod_read_unaligned::<f32>(&block[..4]) * e4m3(block[4 + i]),
            Self::Q8_0 => half(0) * f32::from(block[2 + i] as i8),
            Self::Q4_0 => half(0) * (code(2, 4, 16) - 8.0),
            Self::Q4_1 => half(0) * code(4, 4, 16) + half(2),
            Self::Q5_0 => half(0) * (code(6, 4, 16) + 16.0 * code(2, 1, 1) - 16.0),
            Self::Q5_1 => half(0) * (code(8, 4, 16) + 16.0 * code(4, 1, 1)) + half(2),
            Self::Q2_K => {
                let scales = block[i / 16];
                half(80) * f32::from(scales & 15) * code(16, 2, 32) - half(82) * f32::from(scales >> 4)
            }
            Self::Q3_K => {
                let scale = nth(i / 16, 96, 4, 8) + 16.0 * nth(i / 16, 104, 2, 4) - 32.0;
                half(108) * scale * (code(32, 2, 32) + 4.0 * code(0, 1, 32) - 4.0)
            }
            Self::Q4_K => {
                let (scale, minimum) = scale_and_minimum();
                scale * code(16, 4, 32) - minimum
            }
            Self::Q5_K => {
                let (scale, minimum) = scale_and_minimum();
                scale * (code(48, 4, 32) + 16.0 * code(16, 1, 32)) - minimum
            }
            Self::Q6_K => {
                half(208) * f32::from(block[192 + i / 16] as i8) * (code(0, 4, 64) + 16.0 * code(128, 2, 32) - 32.0)
            }
            Self::IQ4_NL => half(0) * f32::from(UNEVEN_LEVELS[code(2, 4, 16) as usize]),
            Self::MXFP4 => {
                let level = f64::from(FOUR_BIT_FLOATS[code(1, 4, 16) as usize]);
                libm::ldexp(level, i32::from(block[0]) - 127) as f32
            }
            Self::NVFP4 => match block[i / 16] {
                0x7f => 0.0,
                scale => e4m3_size(scale) * FOUR_BIT_FLOATS[code(4, 4, 8) as usize],
            },
            Self::IQ4_XS => {
                let scale = (bits(4, i / 32 * 4, 4) | bits(2, i / 32 * 2, 2) << 4) as f32 - 32.0;
                half(0) * scale * f32::from(UNEVEN_LEVELS[code(8, 4, 16) as usize])
            }
            Self::IQ3_S => {
                let point = bits(2 + i / 4, 0, 8) | bits(66, i / 4, 1) << 8;
                half(0) * odd(106, i / 32 * 4, 4) * level(point) * sign(74, i)
            }
            Self::IQ3_XXS => {
                let word = 66 + i / 32 * 4;
                half(0) * odd(word, 28, 4) / 4.0 * level(bits(2 + i / 4, 0, 8)) * sign_of_seven(word, i / 8 % 4 * 7)
            }
            Self::IQ2_S => {
                let point = bits(2 + i / 8, 0, 8) | bits(66, i / 8 * 2, 2) << 8;
                half(0) * odd(74, i / 16 * 4, 4) / 8.0 * level(point) * sign(34, i)
            }
            Self::IQ2_XS => {
                let pair = 2 + i / 8 * 2;
                half(0) * odd(66, i / 16 * 4, 4) / 8.0 * level(bits(pair, 0, 9)) * sign_of_seven(pair, 9)
            }
            Self::IQ2_XXS => {
                let (group, n) = (2 + i / 32 * 8, i / 8 % 4);
                half(0) * odd(group, 60, 4) / 8.0 * level(bits(group + n, 0, 8)) * sign_of_seven(group, 32 + n * 7)
            }
            Self::IQ1_S => {
                let pair = 34 + i / 32 * 2;
                let point = bits(2 + i / 8, 0, 8) | bits(pair, i / 8 % 4 * 3, 3) << 8;
                half(0) * odd(pair, 12, 3) * (level(point) + sign(pair, 15) / 8.0)
            }
            Self::IQ1_M => {
                let scale = f16::from_bits((0..4).map(|n| bits(48 + 2 * n, 12, 4) << (4 * n)).sum::<usize>() as u16);
                let point = bits(i / 8, 0, 8) | bits(32, i / 8 * 4, 3) << 8;
                scale.to_f32()
                    * odd(48 + i / 64 * 2, i / 16 % 4 * 3, 3)
                    * (level(point) + sign(32, i / 8 * 4 + 3) / 8.0)
            }
            Self::TQ1_0 => {
                // A byte is a fraction in base 3. Runs of 32, 16 and 4 bytes each give their first digits, then the next.
                let (at, run, n) = match i {
                    ..160 => (0, 32, i),
                    160..240 => (32, 16, i - 160),
                    _ => (48, 4, i - 240),
                };
                let rest = block[at + n % run].wrapping_mul(3_u8.pow((n / run) as u32));
                half(52) * (f32::from(u16::from(rest) * 3 / 256) - 1.0)
            }
            Self::TQ2_0 => half(64) * (code(0, 2, 32) - 1.0),
        }
    }
}

fn e4m3(byte: u8) -> f32 {
    match byte {
        0x7f | 0xff => f32::NAN,
        0x80.. => -e4m3_size(byte),
        _ => e4m3_size(byte),
    }
}

/// Its bits are those of an f16 that is 256 times smaller.
fn e4m3_size(byte: u8) -> f32 {
    f16::from_bits(u16::from(byte & 0x7f) << 7).to_f32() * 256.0
}
