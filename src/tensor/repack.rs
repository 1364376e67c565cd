//! Constants that are made of others on the host, a chunk at a time, as they are uploaded.

use std::ops::Range;
use std::sync::Arc;

use super::{Arrival, Constant, DType, Format, Store, WeightKey};
use crate::error::{Error, Result};

/// Records of one size, which `make` appends for a range of their numbers.
pub(super) struct Records<F> {
    pub sources: Vec<Constant>,
    pub size: u64,
    pub make: F,
}

impl<F: Fn(&[Constant], Range<usize>, &mut Vec<u8>) -> Result<()> + Send + Sync> Store for Records<F> {
    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let (size, mut bytes) = (self.size.max(1), Vec::with_capacity(len));
        (self.make)(
            &self.sources,
            (offset / size) as usize..(offset + len as u64).div_ceil(size) as usize,
            &mut bytes,
        )?;
        bytes.drain(..(offset % size) as usize);
        bytes.truncate(len);
        Ok(bytes)
    }

    fn arrival(&self) -> Arrival<'_> {
        Box::pin(async {
            for source in &self.sources {
                if source.arrival().await {
                    return true;
                }
            }
            false
        })
    }
}

impl Constant {
    /// These floats as a [packed](Self::from_blocks) constant, in `F16`, `BF16`, `Q8_0` or `Q4_0`. They are
    /// packed as they are uploaded. An f16 constant is already `F16`, so that only makes it read as f32.
    pub fn pack(&self, format: Format) -> Result<Self> {
        let key = WeightKey::of(&(self.key, format));
        if self.encoding() == Some(format) {
            return Ok(Self { key, ..self.clone() }.in_format(Some(format)));
        }
        let what = format!("packing {self:?} as {format}");
        let refusal = |reason: &str| Error::unsupported(&what, reason);
        let encode = format.encoder().ok_or_else(|| refusal("only f16, bf16, q8_0 and q4_0 can be written"))?;
        if !self.dtype().is_float() {
            return Err(refusal("it does not hold floats"));
        }
        format.check_rows(self.shape()).map_err(|reason| refusal(&reason))?;
        let len = format.block_len();
        let make = move |sources: &[Self], blocks: Range<usize>, bytes: &mut Vec<u8>| {
            sources[0].floats(blocks.start * len..blocks.end * len)?.chunks(len).for_each(|block| encode(block, bytes));
            Ok(())
        };
        let store = Arc::new(Records { sources: vec![self.clone()], size: format.block_bytes() as u64, make });
        Ok(Self { key, ..Self::stored(store, 0, DType::F32, self.shape().to_vec()) }.in_format(Some(format)))
    }

    /// A constant of `len` rows, each of which is a row of one of `sources`. `pick` gives that source and the row's
    /// number there. So weights are joined or reordered as they are uploaded, and stay packed.
    ///
    /// The sources must have one dtype, format and shape of row. A vector's rows are its elements. Rows that are near
    /// each other here should be so in their source, since all between them is read. The same rows give the same weight.
    pub fn from_rows(
        sources: &[&Self],
        len: usize,
        pick: impl Fn(usize) -> (usize, usize) + Send + Sync + 'static,
    ) -> Result<Self> {
        let refusal = |reason: &str| Error::Tensor { reason: format!("cannot take rows of {sources:?}: {reason}") };
        let form = |source: &&Self| Some((source.dtype(), source.format(), source.shape().get(1..)?.to_vec()));
        let shared =
            sources.first().and_then(form).filter(|first| sources.iter().all(|own| form(own).as_ref() == Some(first)));
        let (dtype, format, row_shape) =
            shared.ok_or_else(|| refusal("they do not have rows that are stored alike"))?;
        let (shape, width) = ([&[len], &row_shape[..]].concat(), row_shape.iter().product::<usize>());
        super::checked_len(&shape).map_err(|reason| refusal(&reason))?;
        format.map_or(Ok(()), |format| format.check_rows(&[width])).map_err(|reason| refusal(&reason))?;
        // There may be millions, so they are mixed more cheaply than a key is.
        let picks = (0..len).map(&pick).try_fold(0_u64, |mixed, (source, row)| {
            let mixed =
                (mixed ^ ((source as u64) << 32 | row as u64)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (row < sources.get(source)?.shape()[0]).then_some(mixed ^ mixed >> 29)
        });
        let key = WeightKey::of(&(sources, &shape, picks.ok_or_else(|| refusal("a row is out of range"))?));
        let (size, sources) = (sources[0].bytes_of(width) as usize, sources.iter().copied().cloned().collect());
        let make = move |sources: &[Self], wanted: Range<usize>, bytes: &mut Vec<u8>| {
            let (wanted, mut spans) = (Vec::from_iter(wanted.map(&pick)), Vec::new());
            for (index, source) in sources.iter().enumerate() {
                let own = || wanted.iter().filter(|(of, _)| *of == index).map(|&(_, row)| row);
                let (start, end) = (own().min().unwrap_or(0), own().max().map_or(0, |last| last + 1));
                spans
                    .push((start, if start < end { source.bytes(start * width..end * width)? } else { [][..].into() }));
            }
            for (source, row) in wanted {
                let (start, span) = &spans[source];
                bytes.extend_from_slice(&span[(row - start) * size..][..size]);
            }
            Ok(())
        };
        let store = Arc::new(Records { sources, size: size as u64, make });
        Ok(Self { key, ..Self::stored(store, 0, dtype, shape) }.in_format(format))
    }

    /// Zeros, but for `values` at `positions`, which must rise.
    pub(crate) fn scattered(values: Self, positions: Vec<usize>, shape: Vec<usize>) -> Self {
        let (dtype, size) = (values.dtype(), values.dtype().size());
        let make = move |sources: &[Self], wanted: Range<usize>, bytes: &mut Vec<u8>| {
            let [first, end] = [wanted.start, wanted.end].map(|bound| positions.partition_point(|&at| at < bound));
            bytes.resize(wanted.len() * size, 0);
            for (at, value) in positions[first..].iter().zip(sources[0].bytes(first..end)?.chunks(size)) {
                bytes[(at - wanted.start) * size..][..size].copy_from_slice(value);
            }
            Ok(())
        };
        Self::stored(Arc::new(Records { sources: vec![values], size: size as u64, make }), 0, dtype, shape)
    }

    /// An `MXFP4` weight `[.., 32 × blocks]`, as safetensors files have it: the u8 `codes` are `[.., blocks, 16]`, with the
    /// earlier of two in the low bits, and the u8 `exponents` are `[.., blocks]`.
    pub fn from_mxfp4(codes: &Self, exponents: &Self) -> Result<Self> {
        const FORMAT: Format = Format::MXFP4;
        let fits = codes.shape().split_last() == Some((&16, exponents.shape()));
        let are_bytes = [codes, exponents].iter().all(|own| own.dtype() == DType::U8);
        let Some((blocks, rows)) = exponents.shape().split_last().filter(|_| fits && are_bytes) else {
            return Err(Error::Tensor { reason: format!("{codes:?} is not 16 bytes for each byte of {exponents:?}") });
        };
        let shape = [rows, &[blocks.saturating_mul(FORMAT.block_len())]].concat();
        super::checked_len(&shape).map_err(|reason| Error::Tensor { reason })?;
        let make = |sources: &[Self], blocks: Range<usize>, bytes: &mut Vec<u8>| {
            let codes = sources[0].bytes(blocks.start * 16..blocks.end * 16)?;
            for (&exponent, block) in sources[1].bytes(blocks)?.iter().zip(codes.chunks(16)) {
                // Here a byte has a code from each half of the block.
                let code = |at: usize| block[at / 2] >> (at % 2 * 4) & 15;
                bytes.push(exponent);
                bytes.extend((0..16).map(|at| code(at) | code(at + 16) << 4));
            }
            Ok(())
        };
        let store =
            Records { sources: vec![codes.clone(), exponents.clone()], size: FORMAT.block_bytes() as u64, make };
        let key = WeightKey::of(&(FORMAT, codes, exponents));
        Ok(Self { key, ..Self::stored(Arc::new(store), 0, DType::F32, shape) }.in_format(Some(FORMAT)))
    }

    /// This matrix of `F8_E4M3` with its scales, as `F8_Scaled`. Each scale is for a tile of so many rows and columns.
    pub fn with_scales(&self, scales: &Self, tile: [usize; 2]) -> Result<Self> {
        self.scaled(scales, tile).map_err(|reason| Error::Tensor { reason })
    }

    fn scaled(&self, scales: &Self, [rows, columns]: [usize; 2]) -> Result<Self, String> {
        const FORMAT: Format = Format::F8_Scaled;
        let (&[height, width], len) = (self.shape(), FORMAT.block_len()) else { return Err("it is no matrix".into()) };
        FORMAT.check_rows(&[width]).and(FORMAT.check_rows(&[columns]))?;
        let across = width.div_ceil(columns.max(1));
        let is_a_scale_each = rows.min(columns) > 0 && scales.len() == height.div_ceil(rows) * across;
        if self.format() != Some(Format::F8_E4M3) || !scales.dtype().is_float() || !is_a_scale_each {
            return Err(format!("{scales:?} is not a scale for each {rows} by {columns} of an f8_e4m3 matrix"));
        }
        let make = move |sources: &[Self], blocks: Range<usize>, bytes: &mut Vec<u8>| {
            let (codes, scales) = (&sources[0], &sources[1]);
            let (elements, scales) = (blocks.start * len..blocks.end * len, scales.floats(0..scales.len())?);
            for (at, block) in elements.clone().step_by(len).zip(codes.bytes(elements)?.chunks(len)) {
                bytes.extend(scales[at / width / rows * across + at % width / columns].to_le_bytes());
                bytes.extend_from_slice(block);
            }
            Ok(())
        };
        let store =
            Arc::new(Records { sources: vec![self.clone(), scales.clone()], size: FORMAT.block_bytes() as u64, make });
        let key = WeightKey::of(&(FORMAT, self, scales, rows, columns, width));
        Ok(Self { key, ..Self::stored(store, 0, DType::F32, self.shape().to_vec()) }.in_format(Some(FORMAT)))
    }
}
