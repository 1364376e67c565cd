//! Random numbers. A session draws new ones on each run, and every session draws the same.

use super::prelude::*;
use crate::ops::Random;
use crate::tensor::DType::{Bool, F32, I32};

pub(super) const TABLE: &[Operator] = &[
    one("RandomUniform", "dtype high low seed shape", |c| between(c, &written_shape(c)?, F32)),
    one("RandomUniformLike", "dtype high low seed", |c| between(c, &c.x()?.shape(), c.x()?.dtype())),
    one("RandomNormal", "dtype mean scale seed shape", |c| normal(c, &written_shape(c)?, F32)),
    one("RandomNormalLike", "dtype mean scale seed", |c| normal(c, &c.x()?.shape(), c.x()?.dtype())),
    one("Bernoulli", "dtype seed", |c| Ok(stream(c)?.bernoulli(c.x()?).cast(c.dtype("dtype", c.x()?.dtype())?))),
    one("Multinomial", "dtype sample_size seed", |c| {
        let [batch, classes] = dims(c.x()?)?;
        let logits = c.x()?.unsqueeze(1).broadcast_to([batch, size(c.int("sample_size", 1)?)?, classes]);
        Ok(stream(c)?.categorical(logits).cast(c.dtype("dtype", I32)?))
    }),
    many("Dropout", "ratio seed", dropout),
];

fn written_shape(c: &Call<'_, '_>) -> Outcome<Vec<usize>> {
    sizes(&c.ints("shape")?.unwrap_or_default())
}

/// Each node has its own, which moves on with each trip of a loop.
fn stream<'g>(c: &Call<'_, 'g>) -> Outcome<Random<'g>> {
    let seed = c.maybe_int("seed").or_else(|_| Outcome::Ok(Some(c.float("seed", 0.0)?.to_bits().into())))?.unwrap_or(0);
    let (step, trip) = c.draw;
    Ok(Random { start: (trip as i64) << 32, ..c.g.random(seed.wrapping_mul(0x2545_f491_4f6c_dd1d) ^ step as i64) })
}

fn between<'g>(c: &Call<'_, 'g>, shape: &[usize], dtype: DType) -> Outcome<Value<'g>> {
    let (low, high) = (c.float("low", 0.0)?, c.float("high", 1.0)?);
    Ok((stream(c)?.uniform(shape) * (high - low) + low).cast(c.dtype("dtype", dtype)?))
}

fn normal<'g>(c: &Call<'_, 'g>, shape: &[usize], dtype: DType) -> Outcome<Value<'g>> {
    Ok((stream(c)?.normal(shape) * c.float("scale", 1.0)? + c.float("mean", 0.0)?).cast(c.dtype("dtype", dtype)?))
}

fn dropout<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let (x, is_training) = (c.x()?, c.has(2) && c.read_one(c.input(2)?)?.int() != 0);
    if !is_training {
        return Ok(vec![x, c.g.number(if c.opset < 10 { x.dtype() } else { Bool }, 1.0).broadcast_to(x.shape())]);
    }
    let ratio = c.optional(1)?.map_or(c.g.number(F32, 0.5), |ratio| ratio.cast(F32).reshape([]));
    let kept = stream(c)?.uniform(x.shape()).greater_equal(ratio);
    Ok(vec![kept.select(x.widened() / (1.0 - ratio).cast(x.dtype().widened()), 0.0).cast(x.dtype()), kept])
}
