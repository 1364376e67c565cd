//! Matmuls and convolutions, whose operands may be quantised. A weight of 8 bits then stays so. If the other operand has 8
//! bits too, the sums are exact, in i32.

use super::prelude::*;
use crate::tensor::DType::{F32, F64, I8, I32, I64};

/// A longer list of zero points may not have been read yet.
const MOST_KNOWN: usize = 4096;
/// Any longer sum of products of bytes may overflow i32.
const LONGEST_SUM: usize = i32::MAX as usize / (255 * 255);
/// Sums of floats by a weight whose zero point is further from the middle would cancel, and lose their digits.
const FURTHEST_ZERO: i64 = 64;

/// Bytes and their zero point, or floats.
#[derive(Clone, Copy)]
pub(super) struct Shifted<'g>(pub Value<'g>, pub Option<Value<'g>>);

impl<'g> Shifted<'g> {
    fn zero(self) -> Value<'g> {
        self.1.unwrap_or(self.0.graph().number(self.0.dtype(), 0.0))
    }

    pub fn centred(self) -> Value<'g> {
        self.0.cast(I32) - self.zero().cast(I32)
    }

    /// How far each zero point is from the middle of its dtype, if those are known.
    fn offsets(self, c: &Call<'_, 'g>) -> Outcome<Option<Vec<i64>>> {
        let known = if self.zero().len() <= MOST_KNOWN { c.known(self.zero())? } else { None };
        Ok(known.map(|all| all.scalars().map(|own| own.int() - i64::from(self.0.dtype().centre())).collect()))
    }

    /// What is left of the zero point in a product of bytes, unless that is known to be nothing.
    fn offset(self, c: &Call<'_, 'g>) -> Outcome<Option<Value<'g>>> {
        let is_nothing = self.offsets(c)?.is_some_and(|all| all.iter().all(|&own| own == 0));
        Ok((!is_nothing).then(|| self.zero().cast(I32) - self.0.dtype().centre()))
    }
}

/// In i32, or in f32 if `a` is floats. Each zero point broadcasts to its operand, and is the same along k.
pub(super) fn shifted_matmul<'g>(c: &Call<'_, 'g>, a: Shifted<'g>, b: Shifted<'g>) -> Outcome<Value<'g>> {
    if a.0.rank() == 1 {
        return Ok(shifted_matmul(c, Shifted(a.0.unsqueeze(0), a.1), b)?.squeeze(if b.0.rank() == 1 {
            -1
        } else {
            -2
        }));
    }
    if b.0.rank() == 1 {
        return Ok(shifted_matmul(c, a, Shifted(b.0.unsqueeze(1), b.1))?.squeeze(-1));
    }
    let mut sums = a.0.matmul_of_bytes(b.0);
    if let Some(offset) = b.offset(c)? {
        sums -= a.0.matmul_of_bytes(c.g.number(I8, 1.0).broadcast_to([a.0.dim(-1), 1])) * offset.cast(sums.dtype());
    }
    if let Some(offset) = a.offset(c)? {
        // A product, since a sum would first widen the weight.
        let ones = Shifted(c.g.number(I8, 1.0).broadcast_to([1, b.0.dim(-2)]), None);
        sums -= shifted_matmul(c, ones, b)?.precomputed() * offset;
    }
    Ok(sums)
}

/// The same. The image has one zero point, and the weight one or one for each filter.
pub(super) fn shifted_conv<'g>(
    c: &Call<'_, 'g>,
    x: Shifted<'g>,
    weight: Shifted<'g>,
    window: &Window,
) -> Outcome<Value<'g>> {
    let (filter, rank) = (shape_of(weight.0, 3)?, weight.0.rank());
    let weight = Shifted(weight.0, weight.1.map(|zero| zero.along(0, rank)));
    if is_depthwise(x.0, weight.0) {
        return Ok(x.centred().conv(weight.centred(), window));
    }
    let (groups, padding) = (x.0.dim(1) / filter[1].max(1), x.0.dtype().is_byte().then(|| x.zero()));
    let mut sums = x.0.conv_of_bytes(weight.0, padding, window);
    if let Some(offset) = weight.offset(c)? {
        let ones = c.g.number(I8, 1.0).broadcast_to([&[groups], &filter[1..]].concat());
        let totals = x.0.conv_of_bytes(ones, padding, window);
        let totals = if groups > 1 { totals.gather(1, c.g.arange(filter[0]) / (filter[0] / groups)) } else { totals };
        sums -= totals * offset.along(1, rank).cast(sums.dtype());
    }
    if let Some(offset) = x.offset(c)? {
        let totals = weight.centred().sum(&Vec::from_iter(1..rank as isize)[..]);
        sums -= totals.precomputed().along(1, rank) * offset.reshape([]);
    }
    Ok(sums)
}

/// Such a weight is small, and has no rows for dot products.
fn is_depthwise(x: Value<'_>, weight: Value<'_>) -> bool {
    weight.dim(1) == 1 && x.dim(1) > 1
}

/// What a product reads of its operands, and the scale that it then lacks. It is for a weight of 8-bit codes that were
/// dequantised by a scale for all or for each index of `axis`.
fn of_bytes<'g>(
    c: &Call<'_, 'g>,
    [x, weight]: [Value<'g>; 2],
    axis: isize,
) -> Outcome<Option<([Shifted<'g>; 2], Value<'g>)>> {
    let suits = x.dtype() == weight.dtype() && x.dtype() != F64 && weight.rank() >= 2;
    let by_channel = |own: &Affine<'_>| [own.scale, own.zero].iter().all(|factor| factor.len() == factor.dim(axis));
    let own = weight.affine().filter(|own| suits && own.codes.dtype().is_byte() && own.codes.is_weight());
    let Some(Affine { codes, scale, zero }) = own.filter(by_channel) else { return Ok(None) };
    let (shifted, scale) = (Shifted(codes, Some(zero)), scale.reshape([scale.len()]));
    let terms = if axis == 0 { weight.len() / weight.dim(0).max(1) } else { weight.dim(-2) };
    let bytes = x.affine().filter(|own| own.codes.dtype().is_byte() && own.zero.dtype() == own.codes.dtype());
    if let Some(own) = bytes.filter(|own| own.scale.len() == 1 && own.zero.len() == 1 && terms <= LONGEST_SUM) {
        return Ok(Some(([Shifted(own.codes, Some(own.zero.reshape([]))), shifted], scale * own.scale.reshape([]))));
    }
    let is_far = shifted.offsets(c)?.is_some_and(|all| all.iter().any(|own| own.abs() > FURTHEST_ZERO));
    Ok((!is_far).then_some(([Shifted(x, None), shifted], scale)))
}

pub(super) fn matmul<'g>(c: &Call<'_, 'g>, a: Value<'g>, b: Value<'g>) -> Outcome<Value<'g>> {
    let Some(([rows, weight], scale)) = of_bytes(c, [a, b], -1)? else { return Ok(plain_matmul(a, b)) };
    Ok((shifted_matmul(c, rows, weight)?.cast(F32) * scale).cast(a.dtype()))
}

/// The matmul kernel has no i64, which models use only for a few indices.
pub(super) fn plain_matmul<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    match (a.dtype(), a.rank(), b.rank()) {
        (I64, _, 1) => (a * b).sum(-1),
        (I64, 1, _) => (a.unsqueeze(-1) * b).sum(-2),
        (I64, ..) => (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2),
        _ => a.matmul(b.uncast()),
    }
}

pub(super) fn conv<'g>(c: &Call<'_, 'g>, x: Value<'g>, weight: Value<'g>, window: &Window) -> Outcome<Value<'g>> {
    let Some(([image, own], scale)) = of_bytes(c, [x, weight], 0)?.filter(|_| !is_depthwise(x, weight)) else {
        return Ok(x.conv(weight, window));
    };
    let sums = shifted_conv(c, image, own, window)?;
    Ok((sums.cast(F32) * scale.along(1, x.rank())).cast(x.dtype()))
}

/// Picks from a table that may be quantised, and dequantises only that.
pub(super) fn gather<'g>(table: Value<'g>, axis: isize, indices: Value<'g>) -> Value<'g> {
    let pick = |x: Value<'g>| {
        if x.len() == 1 { x.reshape([]) } else { x.broadcast_to(along(x, table, axis)).gather(axis, indices) }
    };
    match table.affine().filter(|own| own.codes.is_weight()) {
        Some(own) => {
            Affine { codes: own.codes.gather(axis, indices), scale: pick(own.scale), zero: pick(own.zero) }.real()
        }
        None => table.uncast().gather(axis, indices),
    }
    .cast(table.dtype())
}

/// The shape of `x`, with all of one axis of `whole`.
fn along(x: Value<'_>, whole: Value<'_>, axis: isize) -> Vec<usize> {
    crate::ir::axes::resized(&x.shape(), axis as usize, whole.dim(axis))
}
