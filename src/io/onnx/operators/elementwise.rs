//! Arithmetic, logic, casts and activations.

use std::f32::consts::LN_2;

use super::prelude::*;
use crate::tensor::DType::{Bool, F32, F64, I8, I32, I64, U8, U32};

pub(super) const TABLE: &[Operator] = &[
    unary("Abs", |x| x.abs()),
    unary("Neg", |x| -x),
    unary("Sign", |x| x.greater(0).select(1, x.less(0).select(-1.0, x.cast(F32)).cast(x.dtype()))),
    unary("Ceil", |x| x.ceil()),
    unary("Floor", |x| x.floor()),
    unary("Round", |x| x.round()),
    unary("Reciprocal", |x| 1.0 / x),
    unary("Sqrt", |x| x.sqrt()),
    unary("Exp", |x| x.exp()),
    unary("Expm1", |x| x.expm1()),
    unary("Log", |x| x.log()),
    unary("Log1p", |x| x.log1p()),
    unary("Erf", |x| x.cast(F32).erf().cast(x.dtype())),
    unary("Sin", |x| x.sin()),
    unary("Cos", |x| x.cos()),
    unary("Tan", |x| x.sin() / x.cos()).in_f32(),
    unary("Asin", |x| (x / ((1.0 - x) * (1.0 + x)).sqrt()).atan()).in_f32(),
    unary("Acos", |x| ((1.0 - x) / (1.0 + x)).sqrt().atan() * 2.0).in_f32(),
    unary("Atan", |x| x.atan()),
    unary("Sinh", |x| (x.expm1() - (-x).expm1()) * 0.5).in_f32(),
    unary("Cosh", |x| (x - LN_2).exp() + (-x - LN_2).exp()).in_f32(),
    unary("Tanh", |x| x.tanh()),
    unary("Asinh", asinh).in_f32(),
    unary("Acosh", |x| x.greater(HUGE).select(x.log() + LN_2, (x - 1.0 + (x - 1.0).sqrt() * (x + 1.0).sqrt()).log1p()))
        .in_f32(),
    unary("Atanh", |x| (x.log1p() - (-x).log1p()) * 0.5).in_f32(),
    binary("Add", |a, b| a + b),
    binary("Sub", |a, b| a - b),
    binary("Mul", |a, b| a * b),
    binary("Div", |a, b| a / b),
    binary("Pow", power),
    one("Mod", "fmod", modulo),
    fold("Sum", |a, b| a + b),
    fold("Min", |a, b| a.minimum(b)),
    fold("Max", |a, b| a.maximum(b)),
    one("Mean", "", |c| Ok(c.all()?[1..].iter().fold(c.x()?, |sum, &x| sum + x) / c.inputs.len())).in_f32(),
    one("Clip", "min max", clip),
    // Logic.
    unary("Not", |x| !x),
    binary("And", |a, b| a & b),
    binary("Or", |a, b| a | b),
    binary("Xor", |a, b| a ^ b),
    binary("Equal", |a, b| a.equal(b)),
    binary("Less", |a, b| a.less(b)),
    binary("LessOrEqual", |a, b| a.less_equal(b)),
    binary("Greater", |a, b| a.greater(b)),
    binary("GreaterOrEqual", |a, b| a.greater_equal(b)),
    unary("IsNaN", |x| x.not_equal(x)),
    one("IsInf", "detect_negative detect_positive", is_infinite),
    one("Where", "", |c| Ok(c.x()?.select(c.input(1)?, c.input(2)?))),
    unary("BitwiseNot", |x| -x - 1),
    binary("BitwiseAnd", |a, b| a & b),
    binary("BitwiseOr", |a, b| a | b),
    binary("BitwiseXor", |a, b| a ^ b),
    one("BitShift", "direction", |c| {
        let [x, by] = c.first()?;
        Ok(if c.choice("direction", &["LEFT", "RIGHT"])? == "LEFT" { x << by } else { x >> by })
    }),
    // Casts. `saturate` and `round_mode` concern only 8-bit floats.
    one("Cast", "to saturate round_mode", |c| Ok(c.x()?.cast(target(c)?))),
    one("CastLike", "saturate round_mode", |c| Ok(c.x()?.cast(c.input(1)?.dtype()))),
    one("BitCast", "to", bit_cast),
    // Activations.
    unary("Relu", |x| x.relu()),
    unary("Sigmoid", |x| x.sigmoid()),
    unary("Softplus", |x| x.softplus()),
    unary("Softsign", |x| x / (x.abs() + 1.0)).in_f32(),
    unary("Mish", |x| x.mish()),
    unary("HardSwish", |x| x.hard_swish()),
    binary("PRelu", |x, slope| x.less(0).select(x * slope, x)),
    one("LeakyRelu", "alpha", |c| Ok(c.x()?.leaky_relu(c.float("alpha", 0.01)?))),
    one("Elu", "alpha", |c| Ok(c.x()?.elu(c.float("alpha", 1.0)?))),
    one("Selu", "alpha gamma", |c| Ok(c.x()?.elu(c.float("alpha", 1.673_263_2)?) * c.float("gamma", 1.050_701)?)),
    one("Celu", "alpha", |c| {
        Ok(c.x()?.relu() + ((c.x()? / c.float("alpha", 1.0)?).expm1() * c.float("alpha", 1.0)?).minimum(0.0))
    })
    .in_f32(),
    one("ThresholdedRelu", "alpha", |c| Ok(c.x()?.greater(c.float("alpha", 1.0)?).select(c.x()?, 0.0))),
    one("HardSigmoid", "alpha beta", |c| Ok((c.x()? * c.float("alpha", 0.2)? + c.float("beta", 0.5)?).clamp(0.0, 1.0))),
    one("Shrink", "bias lambd", shrink),
    one("Gelu", "approximate", gelu),
    one("GeGLU", "approximate", |c| Ok(gelu(c)? * c.input(1)?)).in_f32(),
    one("Swish", "alpha", |c| swish(c, 1.0)),
    one("SwiGLU", "alpha", |c| Ok(swish(c, 1.0)? * c.input(1)?)).in_f32(),
    unary("com.microsoft.Gelu", |x| x.gelu()),
    binary("com.microsoft.BiasGelu", |x, bias| (x + bias).gelu()),
    one("com.microsoft.FastGelu", "", |c| Ok(c.plus(c.x()?, 1)?.gelu_tanh())),
    one("com.microsoft.QuickGelu", "alpha", |c| swish(c, 1.702)),
    one("com.microsoft.BiasAdd", "", |c| Ok(c.x()? + c.input(1)? + c.input(2)?)),
    one("com.microsoft.BiasSplitGelu", "", |c| {
        let (sum, half) = (c.x()? + c.input(1)?, c.x()?.dim(-1) / 2);
        Ok(sum.slice(-1, ..half) * sum.slice(-1, half..).gelu())
    }),
];

/// Beside its square, a 1 does not count.
const HUGE: f32 = 1e5;

fn asinh(x: Value<'_>) -> Value<'_> {
    let (size, square) = (x.abs(), x * x);
    let magnitude =
        size.greater(HUGE).select(size.log() + LN_2, (size + square / ((square + 1.0).sqrt() + 1.0)).log1p());
    x.less(0.0).select(-magnitude, magnitude)
}

fn power<'g>(base: Value<'g>, exponent: Value<'g>) -> Value<'g> {
    let mixed = base.dtype() != exponent.dtype() && (base.dtype().is_float() || exponent.dtype().is_float());
    let dtype = if mixed && base.dtype() != F64 { F32 } else { base.dtype() };
    let power = base.cast(dtype).pow(exponent.cast(dtype)).cast(base.dtype());
    if !mixed || base.dtype().is_float() {
        return power;
    }
    // An f32 has too few digits for an integer's power.
    exponent.floor().equal(exponent).select(base.pow(exponent.cast(base.dtype())), power)
}

fn modulo<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [a, b] = c.first()?;
    let rest = a % b;
    Ok(if c.flag("fmod")? { rest } else { (rest.not_equal(0) & (rest.less(0) ^ b.less(0))).select(rest + b, rest) })
}

fn clip<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let x = c.x()?;
    let bound = |name, index, old_default| {
        let written = c.maybe_float(name)?.or((c.opset < 11).then_some(old_default));
        Outcome::Ok(c.optional(index)?.or(written.map(|bound| c.g.number(x.dtype(), bound.into()))))
    };
    let raised = bound("min", 1, f32::MIN)?.map_or(x, |low| x.maximum(low));
    Ok(bound("max", 2, f32::MAX)?.map_or(raised, |high| raised.minimum(high)))
}

fn is_infinite<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let side = |name, infinity: f32| Outcome::Ok(c.x()?.equal(infinity) & (c.int(name, 1)? != 0));
    Ok(side("detect_negative", f32::NEG_INFINITY)? | side("detect_positive", f32::INFINITY)?)
}

fn target(c: &Call<'_, '_>) -> Outcome<DType> {
    c.count("to")?;
    c.dtype("to", F32)
}

fn bit_cast<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, to) = (c.x()?, target(c)?);
    match (x.dtype(), to) {
        (from, _) if from.size() != to.size() => invalid(format!("{from} and {to} differ in size")),
        (F32, I32 | U32) | (I32 | U32, F32) | (F64, I64) | (I64, F64) => Ok(x.reinterpret(to)),
        (I8 | U8 | Bool | I32 | U32, _) => Ok(x.cast(to)),
        (from, _) if from == to => Ok(x),
        (from, _) => unsupported(format!("BitCast from {from} to {to}")),
    }
}

fn shrink<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, bias, limit) = (c.x()?.cast(F32), c.float("bias", 0.0)?, c.float("lambd", 0.5)?);
    Ok(x.less(-limit).select(x + bias, x.greater(limit).select(x - bias, 0.0)).cast(c.x()?.dtype()))
}

fn gelu<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    Ok(if c.choice("approximate", &["none", "tanh"])? == "tanh" { c.x()?.gelu_tanh() } else { c.x()?.gelu() })
}

fn swish<'g>(c: &Call<'_, 'g>, alpha: f32) -> Outcome<Value<'g>> {
    Ok(c.x()? * (c.x()? * c.float("alpha", alpha)?).sigmoid())
}
