//! Packs floats, in the formats that need no search for their scales.

use half::{bf16, f16};

use super::Format;

/// Appends one block.
type Encoder = fn(&[f32], &mut Vec<u8>);

impl Format {
    pub(crate) fn encoder(self) -> Option<Encoder> {
        Some(match self {
            Self::F16 => |block, bytes| bytes.extend(f16::from_f32(block[0]).to_le_bytes()),
            Self::BF16 => |block, bytes| bytes.extend(bf16::from_f32(block[0]).to_le_bytes()),
            Self::Q8_0 => q8_0,
            Self::Q4_0 => q4_0,
            _ => return None,
        })
    }
}

/// The first of the values that are furthest from zero.
fn extreme(block: &[f32]) -> f32 {
    block.iter().fold(0.0, |extreme, &value| if value.abs() > f32::abs(extreme) { value } else { extreme })
}

/// Appends a scale, and gives what turns a value into a code.
fn scaled_by(scale: f32, bytes: &mut Vec<u8>) -> f32 {
    bytes.extend(f16::from_f32(scale).to_le_bytes());
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}

fn q8_0(block: &[f32], bytes: &mut Vec<u8>) {
    let factor = scaled_by(extreme(block).abs() / 127.0, bytes);
    bytes.extend(block.iter().map(|value| (value * factor).round() as i8 as u8));
}

/// The levels run from -8 to 7, so the extreme is made the -8.
fn q4_0(block: &[f32], bytes: &mut Vec<u8>) {
    let factor = scaled_by(extreme(block) / -8.0, bytes);
    let code = |value: f32| ((value * factor + 8.5) as u8).min(15);
    bytes.extend((0..16).map(|index| code(block[index]) | code(block[index + 16]) << 4));
}
