//! Random numbers. A session draws new ones on each run, and every session draws the same.

use std::f32::consts::TAU;

use super::{Operator, many, one};
use crate::graph::{Op, Operand, Value};
use crate::onnx::call::{Call, sizes};
use crate::onnx::fault::Outcome;
use crate::tensor::DType::{self, Bool, F32, I64};
use crate::tensor::{Layout, checked_len};

pub(super) const TABLE: &[Operator] = &[
    one("RandomUniform", "dtype high low seed shape", |c| between(c, &written_shape(c)?, F32)),
    one("RandomUniformLike", "dtype high low seed", |c| between(c, &c.x()?.shape(), c.x()?.dtype())),
    one("RandomNormal", "dtype mean scale seed shape", |c| normal(c, &written_shape(c)?, F32)),
    one("RandomNormalLike", "dtype mean scale seed", |c| normal(c, &c.x()?.shape(), c.x()?.dtype())),
    one("Bernoulli", "dtype seed", |c| {
        let chance = c.x()?;
        Ok(uniform(c, &chance.shape(), 0)?.less(chance.cast(F32)).cast(c.dtype("dtype", chance.dtype())?))
    }),
    many("Dropout", "ratio seed", dropout),
];

fn written_shape(c: &Call<'_, '_>) -> Outcome<Vec<usize>> {
    sizes(&c.ints("shape")?.unwrap_or_default())
}

/// How many runs the session has made.
fn runs<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    const NAME: &str = "runs";
    let declared = c.g.so_far()?.nodes.iter().position(|node| matches!(node.op, Op::State(_)));
    Ok(declared.map(|node| c.g.value(Operand { node, layout: Layout::contiguous(&[]) })).unwrap_or_else(|| {
        let runs = c.g.state(NAME, I64, []);
        c.g.assign(NAME, runs + 1);
        runs
    }))
}

/// Between 0 and 1, and never either. An operator's `stream`s are independent.
fn uniform<'g>(c: &Call<'_, 'g>, shape: &[usize], stream: i64) -> Outcome<Value<'g>> {
    let seed = c.maybe_int("seed").or_else(|_| Outcome::Ok(Some(c.float("seed", 0.0)?.to_bits().into())))?.unwrap_or(0);
    let (step, trip) = c.draw;
    let key = seed.wrapping_mul(0x2545_f491_4f6c_dd1d) ^ ((step as i64) << 32 | (trip as i64) << 1 | stream);
    let counters = c.g.arange(checked_len(shape)?).cast(I64) + (runs(c)? << 32);
    Ok((((counters.philox(key) >> 9).cast(F32) + 0.5) * 0.5_f32.powi(23)).reshape(shape))
}

fn between<'g>(c: &Call<'_, 'g>, shape: &[usize], dtype: DType) -> Outcome<Value<'g>> {
    let (low, high) = (c.float("low", 0.0)?, c.float("high", 1.0)?);
    Ok((uniform(c, shape, 0)? * (high - low) + low).cast(c.dtype("dtype", dtype)?))
}

/// By the Box-Muller transform.
fn normal<'g>(c: &Call<'_, 'g>, shape: &[usize], dtype: DType) -> Outcome<Value<'g>> {
    let standard = ((-uniform(c, shape, 0)?).log1p() * -2.0).sqrt() * (uniform(c, shape, 1)? * TAU).cos();
    Ok((standard * c.float("scale", 1.0)? + c.float("mean", 0.0)?).cast(c.dtype("dtype", dtype)?))
}

fn dropout<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let (x, is_training) = (c.x()?, c.has(2) && c.read_one(c.input(2)?)?.int() != 0);
    if !is_training {
        return Ok(vec![x, c.g.number(if c.opset < 10 { x.dtype() } else { Bool }, 1.0).broadcast_to(x.shape())]);
    }
    let ratio = c.optional(1)?.map_or(c.g.number(F32, 0.5), |ratio| ratio.cast(F32).reshape([]));
    let kept = uniform(c, &x.shape(), 0)?.greater(ratio);
    Ok(vec![kept.select(x.cast(F32) / (1.0 - ratio), 0.0).cast(x.dtype()), kept])
}
