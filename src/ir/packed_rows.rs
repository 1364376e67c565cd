//! Rows of floats in 8 bits, for a KV cache.
//!
//! A row becomes a signed byte for each number, and then a bf16 scale for each 32 of them, filled up to a whole word.

use std::borrow::Cow;

use super::{Array, Backward, Checked, Operation, Takes, TensorType, Value, axes};
use crate::tensor::{DType, Scalar};

/// # Attention
impl Value<'_> {
    /// Rounds the last axis to 8 bits, with a scale for each 32 numbers, and gives it as u32 words.
    /// [`attention`](Self::attention) takes keys and values in that form, which halves a cache of f16.
    ///
    /// The axis must be a multiple of 4.
    #[track_caller]
    pub fn pack_rows(self) -> Self {
        self.compose("pack_rows", &[], || self.apply(PackRows, &[]))
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct PackRows;

impl PackRows {
    /// The words that a row of `len` numbers takes.
    pub fn words(len: usize) -> usize {
        len / 4 + len.div_ceil(64)
    }

    /// The numbers in a row of so many words, if [`words`](Self::words) gives that many.
    pub fn len_of(words: usize) -> usize {
        4 * (words - words.div_ceil(17))
    }

    /// The numbers that rows stand for, which are packed if they are u32.
    pub fn unpacked(rows: &Array) -> Cow<'_, Array> {
        if rows.dtype != DType::U32 {
            return Cow::Borrowed(rows);
        }
        let last = rows.shape.len() - 1;
        let len = Self::len_of(rows.shape[last]);
        let numbers = rows.map_lines(last, |words| {
            let code = |at: usize| f64::from((words[at / 4].int() >> (at % 4 * 8)) as i8);
            let scale =
                |block: usize| f32::from_bits((words[len / 4 + block / 2].int() >> (block % 2 * 16) << 16) as u32);
            (0..len).map(|at| Scalar::Float(code(at) * f64::from(scale(at / 32)))).collect()
        });
        Cow::Owned(Array::new(DType::F32, &axes::resized(&rows.shape, last, len), numbers))
    }
}

impl Operation for PackRows {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Takes::Floats.check(inputs[0])?;
        match inputs[0].shape.split_last() {
            Some((&len, rows)) if len.is_multiple_of(4) => {
                Ok([TensorType::new(DType::U32, [rows, &[Self::words(len)]].concat())])
            }
            _ => Err(format!("its last axis must be a multiple of 4, and it is {}", inputs[0])),
        }
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        // It is rounded up, so that no code passes 127. A NaN counts as the largest number, and spoils its block.
        let scale = |block: &[Scalar]| {
            let peak = block.iter().map(|x| (x.float() as f32).abs().to_bits()).fold(1e-35_f32.to_bits(), u32::max);
            let bits = if peak < f32::INFINITY.to_bits() {
                (f32::from_bits(peak) * (1.0 / 127.0)).to_bits()
            } else {
                0x7fc0_0000
            };
            bits.div_ceil(1 << 16)
        };
        let pack = |row: &[Scalar]| {
            let scales = Vec::from_iter(row.chunks(32).map(scale));
            let code =
                |at: usize| (row[at].float() / f64::from(f32::from_bits(scales[at / 32] << 16)) + 0.5).floor() as i8;
            let codes =
                (0..row.len() / 4).map(|word| u32::from_le_bytes([0, 1, 2, 3].map(|byte| code(4 * word + byte) as u8)));
            let scales = scales.chunks(2).map(|pair| pair[0] | pair[pair.len() - 1] << 16);
            codes.chain(scales).map(|word| Scalar::Int(word.into())).collect()
        };
        Ok([inputs[0].map_lines(result.shape.len() - 1, pack)])
    }

    fn gradient(&self, _: &mut Backward) -> Checked<()> {
        Ok(())
    }
}
