//! ONNX's operators that pack small codes into words, and read GGUF's blocks.

use super::prelude::*;
use crate::support::IS_WEB_CORE;
use crate::tensor::DType::{F32, I64, U8, U32};
use crate::tensor::Format::{self, *};

pub(super) const TABLE: &[Operator] = &[
    one("Pack", "axis bits group_size output_type radix", |c| {
        let (groups, along, words) = (Groups::of(c)?, c.axis(c.x()?, -1)?, c.dtype("output_type", U8)?);
        let indices = joined(c.x()?.move_axis(along, -1), groups.radix, groups.size);
        Ok(joined(digits(indices, 2, groups.bits), 2, word_bits(words)?).cast(words).move_axis(-1, along))
    }),
    one("Unpack", "axis bits group_size radix", |c| {
        let (groups, along, count) = (Groups::of(c)?, c.axis(c.x()?, -1)?, size(c.read_one(c.input(1)?)?.int())?);
        let (words, word_bits) = (c.x()?.move_axis(along, -1), word_bits(c.x()?.dtype())?);
        let used = count.div_ceil(groups.size).saturating_mul(groups.bits);
        if words.dim(-1) != used.div_ceil(word_bits) {
            return invalid(format!("{} words do not hold just {count} codes", words.dim(-1)));
        }
        let indices = joined(digits(words, 2, word_bits).slice(-1, ..used), 2, groups.bits);
        Ok(digits(indices, groups.radix, groups.size).slice(-1, ..count).cast(U8).move_axis(-1, along))
    }),
    one("DequantizePacked", "format output_dtype shape", dequantize_packed),
];

/// So many codes are the digits of one index, of so many bits.
struct Groups {
    radix: i64,
    size: usize,
    bits: usize,
}

impl Groups {
    fn of(c: &Call<'_, '_>) -> Outcome<Self> {
        let (radix, size) = match (c.maybe_int("bits")?, c.maybe_int("radix")?) {
            (Some(bits @ 1..=8), None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256)) => (radix, c.count("group_size")?),
            _ => return invalid("it needs either 1 to 8 bits, or a radix of 2 to 256"),
        };
        match i64::checked_pow(radix, size as u32) {
            Some(indices) => Ok(Self { radix, size, bits: (indices - 1).ilog2() as usize + 1 }),
            None => invalid(format!("{size} codes of radix {radix} do not fit 63 bits")),
        }
    }
}

fn word_bits(dtype: DType) -> Outcome<usize> {
    if matches!(dtype, U8 | U32) { Ok(8 * dtype.size()) } else { invalid(format!("words are u8 or u32, not {dtype}")) }
}

fn powers(x: Value<'_>, radix: i64, count: usize) -> Value<'_> {
    x.graph().table(I64, (0..count as u32).map(|place| Scalar::Int(radix.pow(place))))
}

/// Each `count` digits of the last axis as one number, lowest first.
fn joined(x: Value<'_>, radix: i64, count: usize) -> Value<'_> {
    let (len, shape) = (x.dim(-1), x.shape());
    let whole = x.cast(I64).pad(-1, 0, len.next_multiple_of(count) - len, crate::Border::Zeros);
    (whole.reshape([&shape[..shape.len().max(1) - 1], &[len.div_ceil(count), count]].concat())
        * powers(x, radix, count))
    .sum(-1)
}

/// The way back.
fn digits(x: Value<'_>, radix: i64, count: usize) -> Value<'_> {
    let shape = x.shape();
    let all = x.cast(I64).unsqueeze(-1) / powers(x, radix, count) % radix;
    all.reshape([&shape[..shape.len().max(1) - 1], &[x.dim(-1).saturating_mul(count)]].concat())
}

fn dequantize_packed<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    const FORMATS: [Format; 23] = [
        Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS,
        IQ3_S, IQ4_NL, IQ4_XS, TQ1_0, TQ2_0, MXFP4, NVFP4,
    ];
    let (x, name, shape) =
        (c.x()?, c.maybe_text("format")?.unwrap_or_default(), sizes(&c.ints("shape")?.unwrap_or_default())?);
    let Some(format) = FORMATS.into_iter().find(|own| !IS_WEB_CORE && name == format!("gguf:{own}")) else {
        return unsupported(format!("DequantizePacked of {name:?}"));
    };
    let len = format.check_rows(&shape).and(checked_len(&shape))?;
    if x.dtype() != U8 || x.len() as u64 != format.bytes(len) {
        return invalid(format!("{format} {shape:?} takes {} bytes, not {}", format.bytes(len), x.of()));
    }
    let bytes = x.stored().map_or_else(|| c.read(x).map(crate::Constant::by_value), Ok)?;
    Ok(c.g.constant(bytes.as_blocks(format, shape)).cast(c.dtype("output_dtype", F32)?))
}
