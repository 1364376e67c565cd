//! Operators on integers that stand for floats.

use super::blockwise::{self, narrow, spread};
use super::layers::transposed;
use super::prelude::*;
use super::products::{Shifted, shifted_conv, shifted_matmul};
use super::reductions::{mean, over_positions};
use super::shapes::flatten;
use super::windows::{CONV, average_pool, conv_window, with_bias};
use crate::tensor::DType::{F32, I8, I32, U8};

pub(super) const TABLE: &[Operator] = &[
    one("QuantizeLinear", "axis block_size output_dtype precision saturate", quantize_linear),
    one("DequantizeLinear", "axis block_size output_dtype", dequantize_linear),
    one("com.microsoft.QuantizeLinear", "axis", quantize_linear),
    one("com.microsoft.DequantizeLinear", "axis", dequantize_linear),
    many("DynamicQuantizeLinear", "", |c| Ok(<[Value; 3]>::from(dynamic(c.x()?)).into())),
    one("MatMulInteger", "", |c| {
        shifted_matmul(c, Shifted(c.x()?, c.optional(2)?.map(by_row)), Shifted(c.input(1)?, c.optional(3)?))
    }),
    one("ConvInteger", CONV, |c| {
        integer_conv(c, Shifted(c.x()?, c.optional(2)?), Shifted(c.input(1)?, c.optional(3)?))
    }),
    one("QLinearMatMul", "", |c| requantize(c, dequantized_product(c, triple(c, 0)?, triple(c, 3)?)?, 6)),
    one("QLinearConv", CONV, |c| {
        let ((x, x_scale, x_zero), (weight, scale, zero)) = (triple(c, 0)?, triple(c, 3)?);
        let sums = with_bias(c, integer_conv(c, Shifted(x, x_zero), Shifted(weight, zero))?, 8)?;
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

fn triple<'g>(c: &Call<'_, 'g>, first: usize) -> Outcome<Quantized<'g>> {
    Ok((c.input(first)?, c.input(first + 1)?, c.optional(first + 2)?))
}

pub(super) fn dequantize<'g>((codes, scale, zero): Quantized<'g>) -> Value<'g> {
    Affine { codes, scale, zero: zero.unwrap_or(codes.graph().number(codes.dtype(), 0.0)) }.real()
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

/// The first three inputs, with the scale and the zero spread.
fn linear<'g>(c: &Call<'_, 'g>) -> Outcome<Quantized<'g>> {
    let ((x, scale, zero), along, block) = (triple(c, 0)?, c.int("axis", 1)?, size(c.int("block_size", 0)?)?);
    Ok((x, spread(scale, x, along, block)?, zero.map(|zero| spread(zero, x, along, block)).transpose()?))
}

fn quantize_linear<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, scale, zero) = linear(c)?;
    let precision = c.dtype("precision", if scale.dtype().is_float() { scale.dtype() } else { F32 })?;
    let steps = (x.cast(F32) / scale.cast(F32)).cast(precision).cast(F32);
    let Some(narrow) = narrow(c)? else {
        return Ok(rounded(steps, zero, c.dtype("output_dtype", zero.map_or(U8, Value::dtype))?));
    };
    let ([least, most], small) = (narrow.range(), if narrow.is_signed { I8 } else { U8 });
    Ok(rounded(steps, zero, I32).clamp(least, most).cast(if narrow.bits > 8 { I32 } else { small }))
}

fn dequantize_linear<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (spread, dtype) = (linear(c)?, c.dtype("output_dtype", c.input(1)?.dtype())?);
    Ok(match blockwise::dequantized(c)? {
        Some(packed) => packed.cast(dtype),
        None => dequantize(spread).cast(dtype).precomputed(),
    })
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

/// A left operand's scale or zero: one number, or one for each row.
fn by_row(factor: Value<'_>) -> Value<'_> {
    match factor.shape()[..] {
        [1] => factor.reshape([]),
        [_] => factor.unsqueeze(-1),
        _ => factor,
    }
}

pub(super) fn dequantized_product<'g>(c: &Call<'_, 'g>, a: Quantized<'g>, b: Quantized<'g>) -> Outcome<Value<'g>> {
    Ok(shifted_matmul(c, Shifted(a.0, a.2.map(by_row)), Shifted(b.0, b.2))?.cast(F32)
        * (by_row(a.1).cast(F32) * b.1.cast(F32)))
}

fn integer_conv<'g>(c: &Call<'_, 'g>, x: Shifted<'g>, weight: Shifted<'g>) -> Outcome<Value<'g>> {
    if x.0.dtype().is_float() {
        return invalid(format!("it takes 8-bit integers, not {}", x.0.dtype()));
    }
    shifted_conv(c, x, weight, &conv_window(c, x.0, weight.0)?)
}

fn quantized_gemm<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ((a, a_scale, a_zero), (b, b_scale, b_zero)) = (triple(c, 0)?, triple(c, 3)?);
    if c.float("alpha", 1.0)? != 1.0 {
        return unsupported("QGemm with an alpha");
    }
    let [a, b] = [Shifted(transposed(c, a, "transA")?, a_zero), Shifted(transposed(c, b, "transB")?, b_zero)];
    let result = c.plus(shifted_matmul(c, a, b)?, 6)?.cast(F32) * (a_scale * b_scale);
    if c.has(7) { requantize(c, result, 7) } else { Ok(result) }
}

fn pooled<'g>(c: &Call<'_, 'g>, pool: impl Fn(Value<'g>) -> Outcome<Value<'g>>) -> Outcome<Value<'g>> {
    let channels = if c.flag("channels_last")? { -1 } else { 1 };
    requantize(c, pool(real(c, 0)?.move_axis(channels, 1))?.move_axis(1, channels), 3)
}
