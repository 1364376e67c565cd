//! Reductions, running totals and softmax.

use super::prelude::*;
use super::shapes::flatten;
use crate::ir::doublings;
use crate::tensor::DType::{F32, I32, I64};

const REDUCE: &str = "axes keepdims noop_with_empty_axes";
const FIND: &str = "axis keepdims select_last_index";

pub(super) const TABLE: &[Operator] = &[
    one("ReduceSum", REDUCE, |c| reduce(c, |x, axes| x.sum(axes))),
    one("ReduceProd", REDUCE, |c| reduce(c, |x, axes| x.product(axes))),
    one("ReduceMax", REDUCE, |c| reduce(c, |x, axes| x.max(axes))),
    one("ReduceMin", REDUCE, |c| reduce(c, |x, axes| x.min(axes))),
    one("ReduceMean", REDUCE, |c| reduce(c, mean)),
    one("ReduceL1", REDUCE, |c| reduce(c, |x, axes| x.abs().sum(axes))).in_f32(),
    one("ReduceL2", REDUCE, |c| reduce(c, |x, axes| (x.cast(F32) * x.cast(F32)).sum(axes).sqrt().cast(x.dtype())))
        .in_f32(),
    one("ReduceSumSquare", REDUCE, |c| reduce(c, |x, axes| (x * x).sum(axes))).in_f32(),
    one("ReduceLogSum", REDUCE, |c| reduce(c, |x, axes| x.cast(F32).sum(axes).log().cast(x.dtype()))).in_f32(),
    one("ReduceLogSumExp", REDUCE, |c| reduce(c, |x, axes| log_sum_exp(x.cast(F32), axes).cast(x.dtype()))).in_f32(),
    one("ArgMax", FIND, |c| find(c, |x, axis| x.argmax(axis))),
    one("ArgMin", FIND, |c| find(c, |x, axis| x.argmin(axis))),
    one("GlobalAveragePool", "", |c| over_positions(c.x()?, mean)),
    one("GlobalMaxPool", "", |c| over_positions(c.x()?, |x, axes| x.max(axes))),
    one("GlobalLpPool", "p", |c| {
        let p = c.int("p", 2)?;
        over_positions(c.x()?, |x, axes| x.abs().pow(p).sum(axes).pow(1.0 / p as f64))
    })
    .in_f32(),
    one("CumSum", "exclusive reverse", |c| running(c, Reduction::Sum, 0.0)),
    one("CumProd", "exclusive reverse", |c| running(c, Reduction::Product, 1.0)),
    one("LogCumSumExp", "axis", running_log_sum_exp).in_f32(),
    one("Det", "", determinant).in_f32(),
    one("Softmax", "axis", |c| by_rows(c, |x, axis| x.softmax(axis))),
    one("LogSoftmax", "axis", |c| by_rows(c, |x, axis| x.log_softmax(axis))),
    one("Hardmax", "axis", |c| {
        by_rows(c, |x, axis| {
            if x.len() == 0 {
                return x;
            }
            let positions = x.graph().arange(x.dim(axis)).along(axis as usize, x.rank());
            x.argmax(axis).unsqueeze(axis).cast(I32).equal(positions).cast(x.dtype())
        })
    }),
];

/// `reduced`, with the axes of `x` that it lost back as ones.
pub(super) fn keeping<'g>(reduced: Value<'g>, x: Value<'g>, axes: &[isize]) -> Value<'g> {
    let kept = x.shape().into_iter().zip(0..).map(|(size, axis)| if axes.contains(&axis) { 1 } else { size });
    reduced.reshape(Vec::from_iter(kept))
}

fn reduce<'g>(c: &Call<'_, 'g>, body: impl Fn(Value<'g>, &[isize]) -> Value<'g>) -> Outcome<Value<'g>> {
    let (x, given) = (c.x()?, c.list("axes", 1)?.filter(|axes| !axes.is_empty()));
    let axes = if given.is_none() && c.flag("noop_with_empty_axes")? { Vec::new() } else { set_of_axes(x, given)? };
    Ok(if c.int("keepdims", 1)? != 0 { keeping(body(x, &axes), x, &axes) } else { body(x, &axes) })
}

pub(super) fn over_positions<'g>(x: Value<'g>, body: impl Fn(Value<'g>, &[isize]) -> Value<'g>) -> Outcome<Value<'g>> {
    let axes: Vec<isize> = (2..shape_of(x, 2)?.len() as isize).collect();
    Ok(keeping(body(x, &axes), x, &axes))
}

pub(super) fn mean<'g>(x: Value<'g>, axes: &[isize]) -> Value<'g> {
    if x.dtype().is_float() {
        return x.mean(axes);
    }
    (x.cast(I64).sum(axes) / axes.iter().map(|&axis| x.dim(axis)).product::<usize>()).cast(x.dtype())
}

fn log_sum_exp<'g>(x: Value<'g>, axes: &[isize]) -> Value<'g> {
    let largest = x.max(axes);
    let shift = largest.abs().equal(f32::INFINITY).select(0.0, largest);
    (x - keeping(shift, x, axes)).exp().sum(axes).log() + shift
}

fn find<'g>(c: &Call<'_, 'g>, body: impl Fn(Value<'g>, isize) -> Value<'g>) -> Outcome<Value<'g>> {
    let (x, axis) = (c.x()?, c.axis(c.x()?, 0)?);
    let index =
        if c.flag("select_last_index")? { -body(x.step_by(axis, -1), axis) + x.dim(axis) - 1 } else { body(x, axis) };
    Ok(if c.int("keepdims", 1)? != 0 { index.unsqueeze(axis) } else { index })
}

fn running<'g>(c: &Call<'_, 'g>, reduction: Reduction, identity: f64) -> Outcome<Value<'g>> {
    let (x, step) = (c.x()?, if c.flag("reverse")? { -1 } else { 1 });
    let axis = axis(x, c.read_one(c.input(1)?)?.int())?;
    let totals = x.step_by(axis, step).scan("running total", reduction, axis);
    Ok(totals.shifted(axis, c.flag("exclusive")?.into(), c.g.number(x.dtype(), identity)).step_by(axis, step))
}

/// Before opset 13, a row is every axis from `axis` on.
fn by_rows<'g>(c: &Call<'_, 'g>, body: impl Fn(Value<'g>, isize) -> Value<'g>) -> Outcome<Value<'g>> {
    let (x, axis) = (c.x()?, c.axis(c.x()?, if c.opset < 13 { 1 } else { -1 })?);
    if c.opset >= 13 || axis as usize + 1 == x.rank() {
        return Ok(body(x, axis));
    }
    Ok(body(flatten(x, axis)?, 1).reshape(x.shape()))
}

/// After each round, an element covers twice as many of those before it.
fn running_log_sum_exp<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (mut x, axis) = (c.x()?, c.axis(c.x()?, 0)?);
    for reach in doublings(x.dim(axis)) {
        let (a, b) = (x.slice(axis, reach..), x.slice(axis, ..x.dim(axis) - reach));
        // Equal infinities have no difference.
        let joined = a.maximum(b) + (-a.equal(b).select(0.0, (a - b).abs())).exp().log1p();
        x = c.g.concat(axis, [x.slice(axis, ..reach), joined]);
    }
    Ok(x)
}

/// By Gaussian elimination with partial pivoting.
fn determinant<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    const WIDEST: usize = 1024;
    let (mut x, shape) = (c.x()?, shape_of(c.x()?, 2)?);
    if x.dim(-1) != x.dim(-2) {
        return invalid(format!("the matrices of {shape:?} are not square"));
    }
    if x.dim(-1) > WIDEST {
        return unsupported(format!("Det of matrices with more than {WIDEST} rows"));
    }
    let mut product = c.g.number(x.dtype(), 1.0).broadcast_to(&shape[..shape.len() - 2]);
    for size in (1..=x.dim(-1)).rev() {
        let (best, rows) = (x.slice(-1, ..1).abs().argmax(-2).cast(I32).unsqueeze(-1), c.g.arange(size).unsqueeze(1));
        let swapped = x.gather_along(-2, rows.equal(0).select(best, rows.equal(best).select(0, rows)));
        let (top, rest) = (swapped.slice(-2, ..1), swapped.slice(-2, 1..));
        let pivot = top.slice(-1, ..1);
        product *= best.equal(0).select(pivot, -pivot).reshape(product.shape());
        x = rest.slice(-1, 1..) - rest.slice(-1, ..1) / pivot.equal(0.0).select(1.0, pivot) * top.slice(-1, 1..);
    }
    Ok(product)
}
