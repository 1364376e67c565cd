//! Operators whose positions are data.

use super::prelude::*;
use crate::tensor::DType::{Bool, I32, I64};

pub(super) const TABLE: &[Operator] = &[
    one("Gather", "axis", |c| gather(c, c.x()?, c.axis(c.x()?, 0)?, c.input(1)?)),
    one("GatherElements", "axis", |c| {
        let ([x, indices], axis) = (c.first()?, c.axis(c.x()?, 0)?);
        Ok(corner(x, indices, axis)?.gather_along(axis, indices))
    }),
    one("GatherND", "batch_dims", |c| {
        let tuples = Tuples::new(c)?;
        Ok(tuples.rows.gather_along(1, tuples.indices).reshape(tuples.picked))
    }),
    one("Scatter", "axis", scatter_elements),
    one("ScatterElements", "axis reduction", scatter_elements),
    one("ScatterND", "reduction batch_dims", |c| {
        let (tuples, updates) = (Tuples::new(c)?, c.input(2)?);
        let updates = updates.reshape([tuples.rows.dim(0), tuples.indices.dim(1), tuples.rows.dim(2)]);
        Ok(scatter(c, tuples.rows, 1, tuples.indices, updates)?.reshape(c.x()?.shape()))
    }),
    one("TensorScatter", "axis mode", tensor_scatter),
    one("OneHot", "axis", one_hot),
    one("ReverseSequence", "batch_axis time_axis", reverse_sequence),
    many("TopK", "axis k largest sorted", |c| {
        let (x, k) = (c.x()?, if c.has(1) { c.read_one(c.input(1)?)?.int() } else { c.int("k", -1)? });
        Ok(<[Value; 2]>::from(x.first_k(c.axis(x, -1)?, size(k)?, c.int("largest", 1)? != 0)).into())
    }),
    // The shapes of these depend on their data.
    one("NonZero", "", non_zero),
    one("Compress", "axis", |c| {
        let (x, kept) = (c.x()?, where_true(c, c.input(1)?)?);
        Ok(if c.maybe_int("axis")?.is_some() {
            x.gather(c.axis(x, 0)?, kept)
        } else {
            x.reshape([x.len()]).gather(0, kept)
        })
    }),
    many("Unique", "axis sorted", unique),
];

/// Indices that are known to be evenly spaced make a view, which costs nothing.
fn gather<'g>(c: &Call<'_, 'g>, x: Value<'g>, axis: isize, indices: Value<'g>) -> Outcome<Value<'g>> {
    let (shape, size) = (x.shape(), x.dim(axis) as i64);
    let known = if indices.dtype().is_integer() { c.known(indices)? } else { None };
    let positions = known.iter().flat_map(|known| known.scalars()).map(Scalar::int);
    let listed: Vec<i64> = positions.map(|at| if at < 0 { at + size } else { at }).collect();
    match (listed.first(), listed.last()) {
        (Some(&first), Some(&last))
            if first >= 0 && last < size && listed.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])) =>
        {
            Ok(x.slice(axis, first..=last)
                .reshape([&shape[..axis as usize], &indices.shape(), &shape[axis as usize + 1..]].concat()))
        }
        _ => Ok(super::products::gather(x, axis, indices)),
    }
}

/// The part of `x` that `indices` cover, beside `axis`.
fn corner<'g>(x: Value<'g>, indices: Value<'g>, axis: isize) -> Outcome<Value<'g>> {
    let others = || (0..x.rank() as isize).filter(|&other| other != axis);
    if x.rank() != indices.rank() || others().any(|other| indices.dim(other) > x.dim(other)) {
        return invalid(format!("indices of shape {:?} do not suit {:?}", indices.shape(), x.shape()));
    }
    Ok(others().fold(x, |x, other| x.slice(other, ..indices.dim(other))))
}

fn scatter<'g>(
    c: &Call<'_, 'g>,
    x: Value<'g>,
    axis: isize,
    indices: Value<'g>,
    updates: Value<'g>,
) -> Outcome<Value<'g>> {
    let put = |x: Value<'g>, join: Option<Function>, updates: Value<'g>| {
        let counted = |own: Value<'g>| if own.dtype() == Bool { own.cast(I32) } else { own };
        counted(x).scatter_joining(join, axis, indices, counted(updates)).cast(x.dtype())
    };
    Ok(match c.choice("reduction", &["none", "add", "mul", "max", "min", "mean"])? {
        "none" => put(x, None, updates),
        "add" => put(x, Some(Function::Add), updates),
        "mul" => put(x, Some(Function::Mul), updates),
        "max" => put(x, Some(Function::Maximum), updates),
        "min" => put(x, Some(Function::Minimum), updates),
        _ => {
            // In the widest dtype, where the sum cannot overflow. Integers are rounded down.
            let wide = if x.dtype().is_float() { DType::F64 } else { DType::I64 };
            let sums = put(x.cast(wide), Some(Function::Add), updates.cast(wide));
            let one = c.g.number(wide, 1.0);
            let counts = put(one.broadcast_to(x.shape()), Some(Function::Add), one.broadcast_to(updates.shape()));
            let rounded_up = if x.dtype().is_float() { one - 1 } else { (sums % counts).less(0).cast(wide) };
            (sums / counts - rounded_up).cast(x.dtype())
        }
    })
}

fn scatter_elements<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([x, indices, updates], axis) = (c.first()?, c.axis(c.x()?, 0)?);
    let mut result = scatter(c, corner(x, indices, axis)?, axis, indices, updates)?;
    // Puts back what the indices do not cover, an axis at a time.
    for other in (0..x.rank() as isize).filter(|&other| other != axis && indices.dim(other) < x.dim(other)) {
        let rest = (other + 1..x.rank() as isize).fold(x, |x, later| x.slice(later, ..result.dim(later)));
        result = c.g.concat(other, [result, rest.slice(other, indices.dim(other)..)]);
    }
    Ok(result)
}

/// Tuples of indices, as single indices into rows.
struct Tuples<'g> {
    /// `[batch, rows, row]`.
    rows: Value<'g>,
    /// `[batch, tuples, 1]`.
    indices: Value<'g>,
    /// The shape of what the tuples pick.
    picked: Vec<usize>,
}

impl<'g> Tuples<'g> {
    fn new(c: &Call<'_, 'g>) -> Outcome<Self> {
        let ([x, tuples], batch) = (c.first()?, size(c.int("batch_dims", 0)?)?);
        let (shape, given, end) = (x.shape(), shape_of(tuples, batch + 1)?, batch + tuples.dim(-1));
        if end > shape.len() || shape[..batch] != given[..batch] || !tuples.dtype().is_integer() {
            return invalid(format!("indices {} {given:?} do not suit {shape:?}", tuples.dtype()));
        }
        let (product, leading) = (|sizes: &[usize]| sizes.iter().product::<usize>(), &given[..given.len() - 1]);
        let (mut flat, mut inside) = (c.g.zeros(I64, leading), c.g.number(Bool, 1.0));
        for (part, &size) in shape[batch..end].iter().enumerate() {
            let index = tuples.at(-1, part).cast(I64);
            let index = index.less(0).select(index + size, index);
            (flat, inside) = (flat * size + index, inside & index.greater_equal(0) & index.less(size));
        }
        Ok(Self {
            rows: x.reshape([product(&shape[..batch]), product(&shape[batch..end]), product(&shape[end..])]),
            indices: inside.select(flat, i64::MAX).reshape([product(&shape[..batch]), product(&leading[batch..]), 1]),
            picked: [leading, &shape[end..]].concat(),
        })
    }
}

fn tensor_scatter<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([cache, block], axis) = (c.first()?, c.axis(c.x()?, -2)?);
    let starts = c.optional(2)?.unwrap_or(c.g.zeros(I64, [1])).along(0, cache.rank());
    let positions = starts + c.g.arange(block.dim(axis)).cast(I64).along(axis as usize, cache.rank());
    let wraps = c.choice("mode", &["linear", "circular"])? == "circular";
    Ok(cache.scatter(axis, if wraps { positions % cache.dim(axis) } else { positions }, block))
}

fn one_hot<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [indices, depth, values] = c.first()?;
    let (depth, at) = (size(c.read_one(depth)?.int())?, axis(indices.unsqueeze(0), c.int("axis", -1)?)?);
    let indices = indices.cast(I64).unsqueeze(at);
    let classes = c.g.arange(depth).cast(I64).along(at as usize, indices.rank());
    Ok(indices.less(0).select(indices + depth, indices).equal(classes).select(values.at(0, 1), values.at(0, 0)))
}

fn reverse_sequence<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [x, lengths] = c.first()?;
    let (batch, time) = (axis(x, c.int("batch_axis", 1)?)?, axis(x, c.int("time_axis", 0)?)?);
    let (lengths, steps) =
        (lengths.along(batch as usize, x.rank()), c.g.arange(x.dim(time)).cast(I64).along(time as usize, x.rank()));
    Ok(x.gather_along(time, steps.less(lengths).select(lengths - steps - 1, steps)))
}

/// The i32 positions of the elements that are not zero.
pub(super) fn where_true<'g>(c: &Call<'_, 'g>, x: Value<'g>) -> Outcome<Value<'g>> {
    let truths = x.cast(Bool).reshape([x.len()]);
    let count = c.read_one(truths.cast(I32).sum(0))?.int();
    Ok(truths.argsort_as_i32(0, true).slice(0, ..count))
}

fn non_zero<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (shape, positions) = (c.x()?.shape(), where_true(c, c.x()?)?);
    let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product());
    let [strides, sizes] = [c.vector(strides), c.vector(shape.clone())].map(|vector| vector.cast(I32).unsqueeze(1));
    Ok((positions / strides % sizes).cast(I64))
}

fn unique<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    const WIDEST: usize = 256;
    let (x, axis) = match c.maybe_int("axis")? {
        Some(_) => (c.x()?, c.axis(c.x()?, 0)?),
        None => (c.x()?.reshape([c.x()?.len()]), 0),
    };
    let (count, width) = (x.dim(axis), x.len() / x.dim(axis).max(1));
    if width > WIDEST {
        return unsupported(format!("Unique on slices of more than {WIDEST} elements"));
    }
    let rows = x.move_axis(axis, 0).reshape([count, width]);
    // A stable sort by each column, last first, sorts the rows.
    let by_column =
        |order: Value<'g>, column| order.gather(0, rows.at(1, column).gather(0, order).argsort_as_i32(0, false));
    let order = (0..width).rev().fold(c.g.arange(count), by_column);
    let sorted = rows.gather(0, order);
    let differs = sorted.slice(0, 1..).not_equal(sorted.slice(0, ..-1)).max(1);
    let is_first = differs.pad_with(0, count.min(1), 0, c.g.number(Bool, 1.0));

    let starts = where_true(c, is_first)?;
    let ends = starts.shifted(0, -1, c.g.number(I32, count as f64));
    let (mut firsts, mut counts) = (order.gather(0, starts), ends - starts);
    let mut inverse = (is_first.cast(I32).cumsum(0) - 1).gather(0, order.argsort_as_i32(0, false));
    if c.int("sorted", 1)? == 0 {
        let as_met = firsts.argsort_as_i32(0, false);
        (firsts, counts, inverse) =
            (firsts.gather(0, as_met), counts.gather(0, as_met), as_met.argsort_as_i32(0, false).gather(0, inverse));
    }
    Ok(vec![x.gather(axis, firsts), firsts.cast(I64), inverse.cast(I64), counts.cast(I64)])
}
