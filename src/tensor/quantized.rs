//! A quantised weight whose codes, scales and zero points are apart, as in ONNX, as one packed constant.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::repack::Records;
use super::{Blockwise, Constant, DType, Format, Levels, WeightKey};
use crate::error::Result;

/// A matrix of numbers that lies in a constant.
#[derive(Clone, Hash)]
pub(crate) struct Grid {
    pub source: Constant,
    /// Of each number. Where a byte has several, the first is in its lowest bits.
    pub bits: usize,
    /// The numbers from one row to the next, and from one column to the next.
    pub steps: [usize; 2],
}

/// A matrix whose rows are blocks. Signed codes and zero points are i8, whatever their range.
#[derive(Clone, Hash)]
pub(crate) struct Quantized {
    pub shape: [usize; 2],
    pub levels: Levels,
    pub codes: Grid,
    /// The elements that share a scale and a zero point. If the scales have no step between rows, blocks run on across those.
    pub block: usize,
    pub scales: Grid,
    pub zeros: Option<Grid>,
}

/// Some of a grid's bytes.
struct Span<'a> {
    grid: &'a Grid,
    start: usize,
    bytes: Cow<'a, [u8]>,
}

impl Grid {
    /// For a source that has an element for each number.
    pub fn of_elements(source: Constant, steps: [usize; 2]) -> Self {
        Self { bits: 8 * source.dtype().size(), source, steps }
    }

    fn index(&self, [row, column]: [usize; 2]) -> u64 {
        row as u64 * self.steps[0] as u64 + column as u64 * self.steps[1] as u64
    }

    /// The elements of the source from one number to another.
    fn elements(&self, [first, last]: [[usize; 2]; 2]) -> Range<usize> {
        let element = |place| (self.index(place) * self.bits as u64 / (8 * self.source.dtype().size() as u64)) as usize;
        element(first)..element(last) + 1
    }

    fn span(&self, corners: [[usize; 2]; 2]) -> Result<Span<'_>> {
        let elements = self.elements(corners);
        Ok(Span { grid: self, start: elements.start * self.source.dtype().size(), bytes: self.source.bytes(elements)? })
    }
}

impl Span<'_> {
    /// The bytes from a number on, and where it starts in the first.
    fn at(&self, place: [usize; 2]) -> (&[u8], usize) {
        let bit = self.grid.index(place) * self.grid.bits as u64;
        (&self.bytes[(bit / 8) as usize - self.start..], (bit % 8) as usize)
    }

    /// Fills `codes` with those of a row from a place on, as unsigned numbers of `bits`.
    fn codes(&self, place: [usize; 2], bits: usize, codes: &mut [u8]) {
        let ((bytes, first), step) = (self.at(place), self.grid.steps[1] * self.grid.bits);
        let (mask, sign) = (u8::MAX >> (8 - bits), u8::from(self.grid.source.dtype() == DType::I8) << (bits - 1));
        for (code, bit) in codes.iter_mut().zip((first..).step_by(step.max(1))) {
            *code = (bytes[bit / 8] >> (bit % 8) & mask) ^ sign;
        }
    }
}

impl Quantized {
    /// The place of an element's scale and zero point.
    fn block_of(&self, [row, column]: [usize; 2]) -> [usize; 2] {
        [row, if self.scales.steps[0] == 0 { row * self.shape[1] + column } else { column } / self.block]
    }

    /// None if there is no format for it, or its sources are too short.
    pub fn packed(self) -> Option<Constant> {
        let last = [self.shape[0].checked_sub(1)?, self.shape[1].checked_sub(1)?];
        super::checked_len(&self.shape).ok()?;
        let reaches = |grid: &Grid, last| {
            (grid.index(last) + 1) * grid.bits as u64 <= 8 * grid.source.bytes_of(grid.source.len())
        };
        let is_float = |grid: &Grid| matches!(grid.source.dtype(), DType::F16 | DType::F32);
        let is_integer = |grid: &Grid| matches!(grid.source.dtype(), DType::I8 | DType::U8);
        let zero_bytes = match &self.zeros {
            Some(zeros) if !reaches(zeros, self.block_of(last)) => return None,
            Some(zeros) if is_integer(zeros) => 1,
            Some(zeros) => is_float(zeros).then_some(4)?,
            None => 0,
        };
        // A longer block is kept as several, and so is one that a row ends in.
        let len = 1 << (self.block | self.shape[1] | 256).trailing_zeros();
        let is_sound = reaches(&self.codes, last) && reaches(&self.scales, self.block_of(last));
        if len < 16 || !is_sound || !is_integer(&self.codes) || !is_float(&self.scales) {
            return None;
        }
        let blockwise = Blockwise { levels: self.levels, len, scale_bytes: self.scales.bits as u8 / 8, zero_bytes };
        let (key, shape, format) = (WeightKey::of(&self), self.shape.into(), Format::Blockwise(blockwise));
        let sources =
            [&self.codes, &self.scales].into_iter().chain(&self.zeros).map(|own| own.source.clone()).collect();
        // Where rows lie across the source, each needs nearly all of it. So that is held until the last is made.
        let held = Mutex::new(None::<Self>);
        let make = move |_: &[Constant], blocks: Range<usize>, bytes: &mut Vec<u8>| {
            if self.codes.steps[1] == 1 {
                return self.append(blockwise, blocks, bytes);
            }
            let mut held = held.lock().unwrap_or_else(PoisonError::into_inner);
            let whole = held.take().map_or_else(|| self.on_host(), Ok)?;
            whole.append(blockwise, blocks.clone(), bytes)?;
            *held = (blocks.end * usize::from(len) < self.shape[0] * self.shape[1]).then_some(whole);
            Ok(())
        };
        let store = Arc::new(Records { sources, size: format.block_bytes() as u64, make });
        Some(Constant { key, ..Constant::stored(store, 0, DType::F32, shape) }.in_format(Some(format)))
    }

    fn on_host(&self) -> Result<Self> {
        let mut own = self.clone();
        for grid in [&mut own.codes, &mut own.scales].into_iter().chain(&mut own.zeros) {
            grid.source = grid.source.read()?.into();
        }
        Ok(own)
    }

    fn append(&self, format: Blockwise, blocks: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        let (len, bits, width) = (usize::from(format.len), self.levels.bits(), self.shape[1]);
        let place = |block: usize| [block * len / width, block * len % width];
        let corners = [[place(blocks.start)[0], 0], [place(blocks.end.max(1) - 1)[0], width - 1]];
        // All are asked for before any fails, so that a browser fetches them together.
        let (codes, scales) = (self.codes.span(corners), self.scales.span(corners.map(|own| self.block_of(own))));
        let zeros = self.zeros.as_ref().map(|zeros| zeros.span(corners.map(|own| self.block_of(own)))).transpose()?;
        let (codes, scales, mut block) = (codes?, scales?, vec![0; len]);
        for place in blocks.map(place) {
            bytes.extend(&scales.at(self.block_of(place)).0[..format.scale_bytes.into()]);
            match &zeros {
                Some(zeros) if format.zero_bytes == 1 => {
                    zeros.codes(self.block_of(place), bits, &mut block[..1]);
                    bytes.push(block[0]);
                }
                Some(zeros) => match *zeros.at(self.block_of(place)).0 {
                    [a, b, ..] if zeros.grid.bits == 16 => {
                        bytes.extend(half::f16::from_le_bytes([a, b]).to_f32().to_le_bytes())
                    }
                    ref own => bytes.extend(&own[..4]),
                },
                None => {}
            }
            codes.codes(place, bits, &mut block);
            // bitsandbytes has the first of two in the high bits.
            if self.levels.table().is_some() {
                block.chunks_mut(2).for_each(<[u8]>::reverse);
            }
            format.pack(&block, bytes);
        }
        Ok(())
    }
}

impl Constant {
    /// These bytes as integers of 2, 4 or 16 `bits`, each in the next dtype that there is.
    pub(crate) fn widened(self, bits: usize, is_signed: bool, shape: Vec<usize>) -> Self {
        let dtype = if bits > 8 {
            DType::I32
        } else if is_signed {
            DType::I8
        } else {
            DType::U8
        };
        let make = move |sources: &[Self], elements: Range<usize>, bytes: &mut Vec<u8>| {
            let [start, end] = [elements.start, elements.end].map(|element| element as u64 * bits as u64);
            let narrow = sources[0].bytes((start / 8) as usize..end.div_ceil(8) as usize)?;
            for bit in (start % 8..).step_by(bits).take(elements.len()) {
                let [low, high] = [bit, bit + bits as u64 - 1].map(|bit| narrow[(bit / 8) as usize]);
                let top = u32::from(u16::from_le_bytes([low, high]) >> (bit % 8)) << (32 - bits);
                let number = if is_signed { (top as i32 >> (32 - bits)) as u32 } else { top >> (32 - bits) };
                bytes.extend(&number.to_le_bytes()[..dtype.size()]);
            }
            Ok(())
        };
        Self::stored(Arc::new(Records { sources: vec![self], size: dtype.size() as u64, make }), 0, dtype, shape)
    }
}
