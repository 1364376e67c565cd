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
        match self {
            Self::F16 => half(0),
            Self::BF16 => bf16::from_le_bytes([block[0], block[1]]).to_f32(),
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
        }
    }
}

/// Its bits are those of an f16 that is 256 times smaller.
fn e4m3(byte: u8) -> f32 {
    let (sign, size) = (u16::from(byte & 0x80), u16::from(byte & 0x7f));
    if size == 0x7f { f32::NAN } else { f16::from_bits(sign << 8 | size << 7).to_f32() * 256.0 }
}
