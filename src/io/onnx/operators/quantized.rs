//! Quantised operators. Their matmuls are exact, in i32.

use super::layers::gemm;
use super::prelude::*;
use super::reductions::{mean, over_positions};
use super::shapes::flatten;
use super::windows::{CONV, average_pool, conv, with_bias};
use crate::tensor::DType::{F32, I8, I32, U8};

/// The compiler's own: from the bytes of a weight of 4-bit integers to that weight in 8 bits.
pub(in crate::io::onnx) const WIDEN_NIBBLES: &str = "widen nibbles";
/// The flag that the compiler gives a node which reads such a weight.
pub(in crate::io::onnx) const WAS_NIBBLES: &str = "was nibbles";

pub(super) const TABLE: &[Operator] = &[
    one(WIDEN_NIBBLES, "", |c| {
        let shape = sizes(&c.ints("shape")?.unwrap_or_default())?;
        let nibbles = unpack(c.x()?, 4).slice(0, ..checked_len(&shape)?).reshape(shape);
        Ok(if c.flag("signed")? { (nibbles << 4).cast(I8) >> 4 } else { nibbles })
    }),
    one("QuantizeLinear", "axis block_size output_dtype precision saturate", quantize_linear),
    one("DequantizeLinear", "axis block_size output_dtype", dequantize_linear),
    one("com.microsoft.QuantizeLinear", "axis", quantize_linear),
    one("com.microsoft.DequantizeLinear", "axis", dequantize_linear),
    many("DynamicQuantizeLinear", "", |c| Ok(<[Value; 3]>::from(dynamic(c.x()?)).into())),
    one("MatMulInteger", "", |c| product(c, (c.x()?, c.optional(2)?), (c.input(1)?, c.optional(3)?))),
    one("ConvInteger", CONV, |c| integer_conv(c, (c.x()?, c.optional(2)?), (c.input(1)?, c.optional(3)?))),
    one("QLinearMatMul", "", |c| requantize(c, dequantized_product(c, triple(c, 0)?, triple(c, 3)?)?, 6)),
    one("QLinearConv", CONV, |c| {
        let ((x, x_scale, x_zero), (weight, scale, zero)) = (triple(c, 0)?, triple(c, 3)?);
        let sums = with_bias(c, integer_conv(c, (x, x_zero), (weight, zero))?, 8)?;
        requantize(c, sums.cast(F32) * (x_scale.along(0, 1) * scale).along(1, x.rank()), 6)
    }),
    one("com.microsoft.MatMulIntegerToFloat", "", |c| {
        c.plus(
            dequantized_product(c, (c.x()?, c.input(2)?, c.optional(4)?), (c.input(1)?, c.input(3)?, c.optional(5)?))?
                .cast(c.input(2)?.dtype()),
            6,
        )
    }),
    one("com.microsoft.DynamicQuantizeMatMul", "", |c| {
        let (x, scale, zero) = dynamic(c.x()?);
        c.plus(dequantized_product(c, (x, scale, Some(zero)), triple(c, 1)?)?, 4)
    }),
    one("com.microsoft.QGemm", "alpha transA transB", quantized_gemm),
    one("com.microsoft.MatMulNBits", "K N accuracy_level bits block_size", matmul_n_bits),
    one("com.microsoft.GatherBlockQuantized", "bits block_size gather_axis quantize_axis", gather_blocks),
    one("com.microsoft.QLinearAdd", "", |c| requantize(c, real(c, 0)? + real(c, 3)?, 6)),
    one("com.microsoft.QLinearMul", "", |c| requantize(c, real(c, 0)? * real(c, 3)?, 6)),
    one("com.microsoft.QLinearWhere", "", |c| requantize(c, c.x()?.select(real(c, 1)?, real(c, 4)?), 7)),
    one("com.microsoft.QLinearSigmoid", "", |c| requantize(c, real(c, 0)?.sigmoid(), 3)),
    one("com.microsoft.QLinearLeakyRelu", "alpha", |c| {
        requantize(c, real(c, 0)?.leaky_relu(c.float("alpha", 0.01)?), 3)
    }),
    one("com.microsoft.QLinearSoftmax", "axis opset", |c| {
        let (x, axis) = (real(c, 0)?, c.axis(c.x()?, -1)?);
        requantize(
            c,
            if c.int("opset", 13)? < 13 { flatten(x, axis)?.softmax(1).reshape(x.shape()) } else { x.softmax(axis) },
            3,
        )
    }),
    one("com.microsoft.QLinearGlobalAveragePool", "channels_last", |c| pooled(c, |x| over_positions(x, mean))),
    one(
        "com.microsoft.QLinearAveragePool",
        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
        |c| pooled(c, |x| average_pool(c, x)),
    ),
    one("com.microsoft.QLinearConcat", "axis", |c| {
        let parts = (2..c.inputs.len()).step_by(3).map(|first| real(c, first)).collect::<Outcome<Vec<_>>>()?;
        requantize(c, c.g.concat(signed(c.int("axis", 0)?), parts), 0)
    }),
];

/// Integers, their scale and their zero.
type Quantized<'g> = (Value<'g>, Value<'g>, Option<Value<'g>>);
/// Integers and their zero.
type Shifted<'g> = (Value<'g>, Option<Value<'g>>);

fn triple<'g>(c: &Call<'_, 'g>, first: usize) -> Outcome<Quantized<'g>> {
    Ok((c.input(first)?, c.input(first + 1)?, c.optional(first + 2)?))
}

fn centred<'g>((x, zero): Shifted<'g>) -> Value<'g> {
    zero.map_or(x.cast(I32), |zero| x.cast(I32) - zero.cast(I32))
}

pub(super) fn dequantize<'g>((x, scale, zero): Quantized<'g>) -> Value<'g> {
    centred((x, zero)).cast(F32) * scale.cast(F32)
}

/// The floats that three inputs stand for.
fn real<'g>(c: &Call<'_, 'g>, first: usize) -> Outcome<Value<'g>> {
    triple(c, first).map(dequantize)
}

/// A cast from floats saturates.
fn rounded<'g>(steps: Value<'g>, zero: Option<Value<'g>>, dtype: DType) -> Value<'g> {
    zero.map_or(steps.round(), |zero| steps.round() + zero.cast(F32)).cast(dtype)
}

/// By the scale and the zero that are two inputs.
fn requantize<'g>(c: &Call<'_, 'g>, x: Value<'g>, scale: usize) -> Outcome<Value<'g>> {
    let zero = c.optional(scale + 1)?;
    Ok(rounded(x / c.input(scale)?.cast(F32), zero, zero.unwrap_or(c.x()?).dtype()))
}

/// A scale or a zero, spread so that it broadcasts to `x`.
fn spread<'g>(factor: Value<'g>, x: Value<'g>, along: i64, block: usize) -> Outcome<Value<'g>> {
    if factor.len() == 1 {
        return Ok(factor.reshape([]));
    }
    let along = axis(x, along)?;
    if block == 0 {
        return Ok(factor.reshape([x.dim(along)]).along(along as usize, x.rank()));
    }
    let (shape, at) = (factor.shape(), along as usize);
    if shape.len() != x.rank() || shape[at] != x.dim(along).div_ceil(block) {
        return invalid(format!("a scale of shape {shape:?} does not suit {:?} in blocks of {block}", x.shape()));
    }
    let repeated = factor.unsqueeze(along + 1).broadcast_to([&shape[..=at], &[block], &shape[at + 1..]].concat());
    Ok(repeated.reshape([&shape[..at], &[shape[at] * block], &shape[at + 1..]].concat()).slice(along, ..x.dim(along)))
}

/// The first three inputs, with the scale and the zero spread.
fn linear<'g>(c: &Call<'_, 'g>) -> Outcome<Quantized<'g>> {
    let ((x, scale, zero), along, block) = (triple(c, 0)?, c.int("axis", 1)?, size(c.int("block_size", 0)?)?);
    Ok((x, spread(scale, x, along, block)?, zero.map(|zero| spread(zero, x, along, block)).transpose()?))
}

fn quantize_linear<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, scale, zero) = linear(c)?;
    let precision = c.dtype("precision", if scale.dtype().is_float() { scale.dtype() } else { F32 })?;
    let steps = (x.cast(F32) / scale.cast(F32)).cast(precision).cast(F32);
    Ok(rounded(steps, zero, c.dtype("output_dtype", zero.map_or(U8, Value::dtype))?))
}

fn dequantize_linear<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    Ok(dequantize(linear(c)?).cast(c.dtype("output_dtype", c.input(1)?.dtype())?).precomputed())
}

/// As u8, with the scale and the zero that just hold all of `x` and 0.
fn dynamic(x: Value<'_>) -> (Value<'_>, Value<'_>, Value<'_>) {
    let (low, high) = (x.min(..).minimum(0.0), x.max(..).maximum(0.0));
    let scale = high.equal(low).select(1.0, (high - low) / 255.0);
    let zero = rounded(-low / scale, None, U8);
    (rounded(x / scale, Some(zero), U8), scale, zero)
}

/// What is left of `x` after it is quantised dynamically.
pub(super) fn as_quantized(x: Value<'_>) -> Value<'_> {
    let (steps, scale, zero) = dynamic(x);
    dequantize((steps, scale, Some(zero)))
}

/// The right operand, which is the weight, is read as it is stored, and its zero is taken off afterwards.
fn product<'g>(c: &Call<'_, 'g>, (a, a_zero): Shifted<'g>, (b, b_zero): Shifted<'g>) -> Outcome<Value<'g>> {
    let a = centred((a, a_zero.map(|zero| by_row(zero))));
    let is_zero = |zero| Outcome::Ok(c.known(zero)?.is_some_and(|zero| zero.scalars().all(|x| x == Scalar::Int(0))));
    Ok(match b_zero {
        Some(zero) if b.rank() == 1 || a.rank() == 1 => a.integer_matmul(centred((b, Some(zero)))),
        Some(zero) if !is_zero(zero)? => a.integer_matmul(b) - a.sum(-1).unsqueeze(-1) * zero.cast(I32),
        _ => a.integer_matmul(b),
    })
}

/// A left operand's scale or zero: one number, or one for each row.
fn by_row(factor: Value<'_>) -> Value<'_> {
    match factor.shape()[..] {
        [1] => factor.reshape([]),
        [_] => factor.unsqueeze(-1),
        _ => factor,
    }
}

pub(super) fn dequantized_product<'g>(c: &Call<'_, 'g>, a: Quantized<'g>, b: Quantized<'g>) -> Outcome<Value<'g>> {
    Ok(product(c, (a.0, a.2), (b.0, b.2))?.cast(F32) * (by_row(a.1).cast(F32) * b.1.cast(F32)))
}

fn integer_conv<'g>(c: &Call<'_, 'g>, x: Shifted<'g>, (weight, zero): Shifted<'g>) -> Outcome<Value<'g>> {
    conv(c, centred(x), centred((weight, zero.map(|zero| zero.along(0, weight.rank())))))
}

fn quantized_gemm<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ((a, a_scale, a_zero), (b, b_scale, b_zero)) = (triple(c, 0)?, triple(c, 3)?);
    if c.float("alpha", 1.0)? != 1.0 {
        return unsupported("QGemm with an alpha");
    }
    let b_zero = if c.flag("transB")? { b_zero.map(by_row) } else { b_zero };
    let result = gemm(c, centred((a, a_zero)), centred((b, b_zero)).precomputed(), c.optional(6)?)?.cast(F32)
        * (a_scale * b_scale);
    if c.has(7) { requantize(c, result, 7) } else { Ok(result) }
}

fn pooled<'g>(c: &Call<'_, 'g>, pool: impl Fn(Value<'g>) -> Outcome<Value<'g>>) -> Outcome<Value<'g>> {
    let channels = if c.flag("channels_last")? { -1 } else { 1 };
    requantize(c, pool(real(c, 0)?.move_axis(channels, 1))?.move_axis(1, channels), 3)
}

/// The numbers of `bits` in each byte of the last axis, lowest first.
fn unpack(bytes: Value<'_>, bits: usize) -> Value<'_> {
    let (mut shape, shifts) = (bytes.shape(), (bytes.graph().arange(8 / bits) * bits).cast(U8));
    shape.last_mut().into_iter().for_each(|last| *last *= 8 / bits);
    ((bytes.unsqueeze(-1) >> shifts) & ((1_i32 << bits) - 1)).reshape(shape)
}

fn bits(c: &Call<'_, '_>) -> Outcome<usize> {
    match c.int("bits", 4)? {
        bits @ (2 | 4 | 8) => Ok(bits as usize),
        bits => unsupported(format!("weights of {bits} bits")),
    }
}

/// The weight is widened once, to the dtype of the other operand.
fn matmul_n_bits<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([x, packed, scales], bits) = (c.first()?, bits(c)?);
    let (k, n, block) = (c.count("K")?, c.count("N")?, c.count("block_size")?);
    if c.has(4) {
        return unsupported("MatMulNBits with g_idx");
    }
    let blocks = k.div_ceil(block);
    let zeros = match c.optional(3)? {
        Some(zeros) if zeros.dtype() == U8 => unpack(zeros.reshape([n, zeros.len() / n]), bits).slice(1, ..blocks),
        Some(zeros) => zeros.reshape([n, blocks]),
        None => c.g.number(F32, f64::from(1 << (bits - 1))),
    };
    let steps = unpack(packed.reshape([n, blocks, block * bits / 8]), bits).cast(F32) - zeros.cast(F32).unsqueeze(-1);
    let weight = (steps * scales.reshape([n, blocks, 1]).cast(F32)).cast(x.dtype()).precomputed();
    c.plus(x.matmul(weight.reshape([n, blocks * block]).slice(1, ..k).transpose(0, 1)), 5)
}

fn gather_blocks<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([table, indices, scales], bits) = (c.first()?, bits(c)?);
    let (rows, along) = (axis(table, c.int("gather_axis", 0)?)?, axis(table, c.int("quantize_axis", 1)?)?);
    if rows == along || along as usize + 1 != table.rank() {
        return unsupported("GatherBlockQuantized with blocks that are not along a last axis of their own");
    }
    // A table of u8 holds several numbers in each byte, and one of a 4-bit type has been widened.
    let block = size(c.int("block_size", 128)?)?.max(1);
    let is_packed = !c.flag(WAS_NIBBLES)?;
    let pick = |x: Value<'g>| if is_packed { unpack(x.gather(rows, indices), bits) } else { x.gather(rows, indices) };
    let (steps, picked_scales) = (pick(table), scales.gather(rows, indices));
    let zeros = match c.optional(3)? {
        Some(zeros) => spread(pick(zeros).slice(-1, ..scales.dim(-1)), steps, -1, block)?,
        None => c.g.number(I32, if is_packed { f64::from(1 << (bits - 1)) } else { 0.0 }),
    };
    Ok(dequantize((steps, spread(picked_scales, steps, -1, block)?, Some(zeros))).cast(scales.dtype()))
}
