//! Matmuls and norms.

use super::prelude::*;
use super::products::matmul;
use super::reductions::keeping;
use super::shapes::flatten;
use crate::tensor::DType::F32;

const EPSILON: f32 = 1e-5;

pub(super) const TABLE: &[Operator] = &[
    one("MatMul", "", |c| matmul(c, c.x()?, c.input(1)?)),
    one("Gemm", "alpha beta transA transB", |c| gemm(c, c.x()?, c.input(1)?, c.optional(2)?)),
    one("com.microsoft.FusedMatMul", "alpha transA transB transBatchA transBatchB", |c| {
        let side = |index, name: &str| {
            let x = c.input(index)?;
            transposed(
                c,
                if c.flag(&format!("transBatch{name}"))? { x.move_axis(0, -2) } else { x },
                &format!("trans{name}"),
            )
        };
        Ok(scaled(matmul(c, side(0, "A")?, side(1, "B")?)?, c.float("alpha", 1.0)?))
    }),
    one("GroupedMatMul", "transB", |c| {
        let [x, weights, groups] = c.first()?;
        let ([rows, depth], weights) = (dims(x)?, transposed(c, weights, "transB")?);
        let product = x.reshape([rows, 1, 1, depth]).matmul(weights.gather(0, groups)).squeeze(2);
        Ok(c.optional(3)?.map_or(product, |bias| product + bias.gather(0, groups)))
    }),
    many("BatchNormalization", "epsilon momentum spatial training_mode", batch_norm),
    one("InstanceNormalization", "epsilon", |c| by_channel(c, c.x()?.instance_norm(c.float("epsilon", EPSILON)?))),
    one("GroupNormalization", "epsilon num_groups stash_type", |c| {
        by_channel(c, c.x()?.group_norm(c.count("num_groups")?, c.float("epsilon", EPSILON)?))
    }),
    many("LayerNormalization", "axis epsilon stash_type", layer_norm),
    one("RMSNormalization", "axis epsilon stash_type", rms_norm),
    one("SimplifiedLayerNormalization", "axis epsilon stash_type", rms_norm),
    one("LpNormalization", "axis p", |c| {
        let (x, axis) = (c.x()?, c.axis(c.x()?, -1)?);
        let norm = if c.int("p", 2)? == 1 { x.abs().sum(axis) } else { (x * x).sum(axis).sqrt() }.unsqueeze(axis);
        Ok(norm.equal(0.0).select(0.0, x / norm))
    })
    .in_f32(),
    one("MeanVarianceNormalization", "axes epsilon", |c| {
        let (x, given) = (c.x()?, c.ints("axes")?.unwrap_or(vec![0, 2, 3]));
        let (mean, variance) = moments(x, &set_of_axes(x, Some(given).filter(|axes| !axes.is_empty()))?);
        Ok((x - mean) / (variance.sqrt() + c.float("epsilon", 1e-9)?))
    })
    .in_f32(),
    one("LRN", "alpha beta bias size", local_response_norm).in_f32(),
];

pub(super) fn transposed<'g>(c: &Call<'_, 'g>, x: Value<'g>, flag: &str) -> Outcome<Value<'g>> {
    Ok(if c.flag(flag)? && x.rank() > 1 { x.transpose(-2, -1) } else { x })
}

fn scaled(x: Value<'_>, factor: f32) -> Value<'_> {
    match factor {
        1.0 => x,
        _ if x.dtype().is_float() || factor.fract() == 0.0 => x * factor,
        _ => (x.cast(F32) * factor).cast(x.dtype()),
    }
}

fn gemm<'g>(c: &Call<'_, 'g>, a: Value<'g>, b: Value<'g>, bias: Option<Value<'g>>) -> Outcome<Value<'g>> {
    let product = scaled(matmul(c, transposed(c, a, "transA")?, transposed(c, b, "transB")?)?, c.float("alpha", 1.0)?);
    let beta = c.float("beta", 1.0)?;
    Ok(bias.filter(|_| beta != 0.0).map_or(product, |bias| product + scaled(bias, beta).broadcast_to(product.shape())))
}

/// The mean and the variance, with the axes kept.
fn moments<'g>(x: Value<'g>, axes: &[isize]) -> (Value<'g>, Value<'g>) {
    let mean = keeping(x.mean(axes), x, axes);
    let centred = x - mean;
    (mean, keeping((centred * centred).mean(axes), x, axes))
}

fn batch_norm<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let ([given, scale, bias, mean, variance], epsilon) = (c.first()?, c.float("epsilon", EPSILON)?);
    if c.int("spatial", 1)? == 0 && scale.rank() > 1 {
        return unsupported("BatchNormalization that is not spatial");
    }
    let x = if given.rank() == 1 { given.unsqueeze(1) } else { given };
    if !c.flag("training_mode")? {
        return Ok(vec![x.batch_norm(scale, bias, mean, variance, epsilon).reshape(given.shape())]);
    }
    let others: Vec<isize> = (0..x.rank() as isize).filter(|&axis| axis != 1).collect();
    let [own_mean, own_variance] =
        <[Value; 2]>::from(moments(x.widened(), &others)).map(|moment| moment.reshape([x.dim(1)]));
    let momentum = c.float("momentum", 0.9)?;
    let moved = |old: Value<'g>, new: Value<'g>| old * momentum + new.cast(old.dtype()) * (1.0 - momentum);
    Ok(vec![
        x.batch_norm(scale, bias, own_mean, own_variance, epsilon).reshape(given.shape()),
        moved(mean, own_mean),
        moved(variance, own_variance),
    ])
}

/// Applies the second input as a scale and the third as a bias. Before opset 21, a group norm has one
/// of each for a group.
fn by_channel<'g>(c: &Call<'_, 'g>, x: Value<'g>) -> Outcome<Value<'g>> {
    let spread = |vector: Value<'g>| {
        let repeated = vector.unsqueeze(1).broadcast_to([vector.len(), x.dim(1) / vector.len().max(1)]);
        repeated.reshape([x.dim(1)]).along(1, x.rank())
    };
    Ok(x * spread(c.input(1)?) + spread(c.input(2)?))
}

/// `norm` of rows that are every axis from `axis` on.
fn over_trailing<'g>(c: &Call<'_, 'g>, norm: impl Fn(Value<'g>, f32) -> Value<'g>) -> Outcome<Value<'g>> {
    let (x, axis) = (c.x()?, c.axis(c.x()?, -1)?);
    let rows = if axis as usize + 1 == x.rank() { x } else { flatten(x, axis)? };
    Ok(norm(rows, c.float("epsilon", EPSILON)?).reshape(x.shape()))
}

fn layer_norm<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let [x, scale] = c.first()?;
    let result = c.plus(over_trailing(c, Value::layer_norm)?.cast(scale.dtype()) * scale, 2)?;
    if !c.wants(1) && !c.wants(2) {
        return Ok(vec![result]);
    }
    let (mean, variance) = moments(x.widened(), &(c.axis(x, -1)?..x.rank() as isize).collect::<Vec<_>>());
    let stash = c.dtype("stash_type", F32)?;
    Ok(vec![result, mean.cast(stash), (variance + c.float("epsilon", EPSILON)?).rsqrt().cast(stash)])
}

fn rms_norm<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    Ok(over_trailing(c, Value::rms_norm)?.cast(c.input(1)?.dtype()) * c.input(1)?)
}

fn local_response_norm<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, shape, size) = (c.x()?, shape_of(c.x()?, 2)?, c.count("size")?);
    // The channels take the place of positions.
    let squares = (x * x).reshape([shape[0], shape[1], shape[2..].iter().product()]).transpose(1, 2);
    let sums = squares.sum_pool([size], &Window::default().uneven_padding([(size - 1) / 2], [size / 2]));
    let scale = sums.transpose(1, 2).reshape(shape) * (c.float("alpha", 1e-4)? / size as f32) + c.float("bias", 1.0)?;
    Ok(x / scale.pow(c.float("beta", 0.75)?))
}
