//! Weights with a scale for each block. One that is stored in the file stays packed on the device, and any other is widened.

use super::prelude::*;
use crate::io::onnx::types::Narrow;
use crate::tensor::DType::{F32, I8, U8};
use crate::tensor::{Grid, Levels, Quantized, Tensor};

/// The attribute that the compiler gives a node which works on a [`Narrow`] type.
pub(in crate::io::onnx) const NARROW: &str = "narrow type";

pub(super) const TABLE: &[Operator] = &[
    one("com.microsoft.MatMulNBits", "K N accuracy_level bits block_size", |c| {
        if c.has(4) {
            return unsupported("MatMulNBits with g_idx");
        }
        let ([x, codes, scales], zeros, bits) = (c.first()?, c.optional(3)?, bits(c, "bits")?);
        let weight = Rows { codes, scales, zeros, bits, block: c.count("block_size")? };
        c.plus(x.matmul(weight.matrix([c.count("N")?, c.count("K")?], x.dtype())?.transpose(0, 1)), 5)
    }),
    one("com.microsoft.MatMulBnb4", "K N block_size quant_type training_mode transB", matmul_bnb4),
    one("com.microsoft.GatherBlockQuantized", "bits block_size gather_axis quantize_axis", gather_blocks),
];

pub(super) fn narrow(c: &Call<'_, '_>) -> Outcome<Option<Narrow>> {
    Ok(c.maybe_int(NARROW)?.and_then(Narrow::of))
}

pub(super) fn bits(c: &Call<'_, '_>, name: &str) -> Outcome<usize> {
    match c.int(name, 4)? {
        bits @ (2 | 4 | 8) => Ok(bits as usize),
        bits => unsupported(format!("weights of {bits} bits")),
    }
}

/// The numbers of `bits` in each byte of the last axis, lowest first.
pub(super) fn unpack(bytes: Value<'_>, bits: usize) -> Value<'_> {
    let (mut shape, shifts) = (bytes.shape(), (bytes.graph().arange(8 / bits) * bits).cast(U8));
    shape.last_mut().into_iter().for_each(|last| *last *= 8 / bits);
    ((bytes.unsqueeze(-1) >> shifts) & ((1_i32 << bits) - 1)).reshape(shape)
}

/// A scale or a zero, spread so that it broadcasts to `x`.
pub(super) fn spread<'g>(factor: Value<'g>, x: Value<'g>, along: i64, block: usize) -> Outcome<Value<'g>> {
    if factor.len() == 1 {
        return Ok(factor.reshape([]));
    }
    let along = axis(x, along)?;
    if block == 0 {
        return Ok(factor.reshape([x.dim(along)]).along(along as usize, x.rank()));
    }
    let (shape, at) = (factor.shape(), along as usize);
    if shape != crate::ir::axes::resized(&x.shape(), at, x.dim(along).div_ceil(block)) {
        return invalid(format!("a scale of shape {shape:?} does not suit {:?} in blocks of {block}", x.shape()));
    }
    let repeated = factor.unsqueeze(along + 1).broadcast_to([&shape[..=at], &[block], &shape[at + 1..]].concat());
    Ok(repeated.reshape([&shape[..at], &[shape[at] * block], &shape[at + 1..]].concat()).slice(along, ..x.dim(along)))
}

/// A matrix as ONNX Runtime has it: each row's codes fill bytes, and so do its zero points, unless those are floats.
#[derive(Clone, Copy)]
pub(super) struct Rows<'g> {
    pub codes: Value<'g>,
    pub scales: Value<'g>,
    pub zeros: Option<Value<'g>>,
    pub bits: usize,
    pub block: usize,
}

impl<'g> Rows<'g> {
    /// Packed, or else of `dtype`.
    pub fn matrix(self, [rows, len]: [usize; 2], dtype: DType) -> Outcome<Value<'g>> {
        let (g, blocks, per_byte) = (self.codes.graph(), len.div_ceil(self.block), 8 / self.bits);
        let whole = checked_len(&[rows, blocks, self.block])? / rows.max(1);
        let codes = self.codes.reshape([rows, whole / per_byte]);
        let is_packed = |zeros: Value<'_>| zeros.dtype() == U8;
        let zeros =
            self.zeros.map(|own| own.reshape([rows, blocks.div_ceil(if is_packed(own) { per_byte } else { 1 })]));
        let own = Self { codes, scales: self.scales.reshape([rows, blocks]), zeros, ..self };
        let weight = own.packed(len).or_else(|| own.packed(whole)).unwrap_or_else(|| {
            let zeros = zeros.map(|own| if is_packed(own) { unpack(own, self.bits).slice(1, ..blocks) } else { own });
            let zeros = zeros.unwrap_or(g.number(F32, f64::from(1 << (self.bits - 1))));
            let codes = unpack(codes, self.bits).reshape([rows, blocks, self.block]);
            let levels = codes.cast(F32) - zeros.cast(F32).unsqueeze(-1);
            (levels * own.scales.cast(F32).unsqueeze(-1)).cast(dtype).precomputed().reshape([rows, whole])
        });
        Ok(weight.slice(1, ..len))
    }

    /// With rows of `len`, where all three are matrices.
    fn packed(self, len: usize) -> Option<Value<'g>> {
        let grid = |x: Value<'g>| match x.stored()? {
            source if x.dtype() == U8 => Some(Grid { source, bits: self.bits, steps: [x.dim(1) * (8 / self.bits), 1] }),
            source => x.dtype().is_float().then(|| Grid::of_elements(source, [x.dim(1), 1])),
        };
        let weight = Quantized {
            shape: [self.codes.dim(0), len],
            levels: Levels::Integers(self.bits as u8),
            codes: grid(self.codes)?,
            block: self.block,
            scales: grid(self.scales)?,
            zeros: self.zeros.map_or(Some(None), |own| grid(own).map(Some))?,
        };
        weight.packed().map(|own| self.codes.graph().constant(own))
    }
}

/// A matrix whose codes and zero points are elements, in blocks along `axis`. `steps` are those of its scales.
fn of_elements<'g>(
    c: &Call<'_, 'g>,
    inputs: [usize; 3],
    (axis, block): (usize, usize),
    steps: [usize; 2],
) -> Outcome<Option<Value<'g>>> {
    let (codes, scales, zeros) = (c.input(inputs[0])?, c.input(inputs[1])?, c.optional(inputs[2])?);
    let (bits, [_, width]) = (narrow(c)?.map_or(8, |own| own.bits), dims(codes)?);
    let along_blocks = |[a, b]: [usize; 2]| if axis == 1 { [a, b] } else { [b, a] };
    let packed = || {
        let zeros = match zeros {
            Some(own) if own.dtype() != codes.dtype() || own.len() != scales.len() => return None,
            Some(own) => Some(Grid::of_elements(own.stored()?, along_blocks(steps))),
            None if codes.dtype() == I8 => None,
            None => Some(Grid::of_elements(crate::Constant::by_value(Tensor::scalar(0_u8)), [0; 2])),
        };
        let weight = Quantized {
            shape: along_blocks([codes.dim(0), width]),
            levels: Levels::Integers(bits as u8),
            codes: Grid::of_elements(codes.stored()?, along_blocks([width, 1])),
            block,
            scales: Grid::of_elements(scales.stored()?, along_blocks(steps)),
            zeros,
        };
        weight.packed().map(|own| c.g.constant(own).transpose(1, axis as isize))
    };
    Ok(packed())
}

/// DequantizeLinear of a matrix that has blocks, or fewer than 8 bits. The caller has checked the shape of its scales.
pub(super) fn dequantized<'g>(c: &Call<'_, 'g>) -> Outcome<Option<Value<'g>>> {
    let ([x, scales], block) = (c.first()?, size(c.int("block_size", 0)?)?);
    if x.rank() != 2 || block == 0 && narrow(c)?.is_none() {
        return Ok(None);
    }
    match (scales.len(), block) {
        (1, _) => of_elements(c, [0, 1, 2], (0, x.dim(0)), [0; 2]),
        (_, 0) if c.axis(x, 1)? == 1 => of_elements(c, [0, 1, 2], (0, x.dim(0)), [0, 1]),
        (_, 0) => of_elements(c, [0, 1, 2], (1, x.dim(1)), [1, 0]),
        _ => of_elements(c, [0, 1, 2], (c.axis(x, 1)? as usize, block), [scales.dim(1), 1]),
    }
}

fn gather_blocks<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([table, indices, scales], bits, zeros) = (c.first()?, bits(c, "bits")?, c.optional(3)?);
    let (rows, along) = (axis(table, c.int("gather_axis", 0)?)?, axis(table, c.int("quantize_axis", 1)?)?);
    if rows == along || along as usize + 1 != table.rank() {
        return unsupported("GatherBlockQuantized with blocks that are not along a last axis of their own");
    }
    // A table of u8 holds several numbers in each byte, and one of a 4-bit type has been widened.
    let (block, has_bytes) = (size(c.int("block_size", 128)?)?.max(1), narrow(c)?.is_none());
    let len = table.dim(-1).saturating_mul(if has_bytes { 8 / bits } else { 1 });
    let of_zeros = [table.dim(0), len.div_ceil(block).div_ceil(if has_bytes { 8 / bits } else { 1 })];
    let packed = match table.rank() {
        2 if scales.shape() != [table.dim(0), len.div_ceil(block)] => None,
        2 if zeros.is_some_and(|own| own.shape() != of_zeros) => {
            return invalid(format!("its zero points must have the shape {of_zeros:?}"));
        }
        2 if has_bytes => Rows { codes: table, scales, zeros, bits, block }.packed(len),
        2 => of_elements(c, [0, 2, 3], (1, block), [scales.dim(1), 1])?,
        _ => None,
    };
    if let Some(packed) = packed {
        return Ok(packed.gather(rows, indices).cast(scales.dtype()));
    }
    let pick = |x: Value<'g>| if has_bytes { unpack(x.gather(rows, indices), bits) } else { x.gather(rows, indices) };
    let codes = pick(table);
    let zero = match zeros {
        Some(zeros) => spread(pick(zeros).slice(-1, ..scales.dim(-1)), codes, -1, block)?,
        None => c.g.number(codes.dtype(), if has_bytes { f64::from(1 << (bits - 1)) } else { 0.0 }),
    };
    Ok(Affine { codes, zero, scale: spread(scales.gather(rows, indices), codes, -1, block)? }
        .real()
        .cast(scales.dtype()))
}

/// bitsandbytes' blocks run on across the rows.
fn matmul_bnb4<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([x, codes, scales], shape, block) = (c.first()?, [c.count("N")?, c.count("K")?], c.count("block_size")?);
    let levels = match c.int("quant_type", -1)? {
        0 => Levels::Fp4,
        1 => Levels::Nf4,
        other => return invalid(format!("its quant_type is {other}, not 0 or 1")),
    };
    let len = checked_len(&shape)?;
    let (codes, scales) = (codes.reshape([len.div_ceil(2)]), scales.reshape([len.div_ceil(block)]));
    let packed = codes.stored().zip(scales.stored()).and_then(|(source, scales)| {
        let (codes, scales) = (Grid { source, bits: 4, steps: [shape[1], 1] }, Grid::of_elements(scales, [0, 1]));
        Quantized { shape, levels, codes, block, scales, zeros: None }.packed()
    });
    let weight = match packed {
        Some(packed) => c.g.constant(packed),
        None => {
            let table = c.g.table(F32, levels.table().into_iter().flatten().map(|own| Scalar::Float(own.into())));
            let codes = unpack(codes.unsqueeze(1), 4).step_by(1, -1).reshape([2 * codes.len()]).slice(0, ..len);
            (table.gather(0, codes) * spread(scales, codes, 0, block)?.cast(F32))
                .cast(x.dtype())
                .precomputed()
                .reshape(shape)
        }
    };
    Ok(x.matmul(if c.int("transB", 1)? == 0 { weight } else { weight.transpose(0, 1) }))
}
