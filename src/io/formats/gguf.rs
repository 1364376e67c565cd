//! Reads the header of a GGUF file: its metadata, and where its tensors lie.

use std::fmt::Display;

use serde_json::{Map, Value as Json};

use super::File;
use super::header::{Header, Stored};
use crate::error::{Error, Result};
use crate::tensor::{DType, Format, Store};

pub(super) const MAGIC: &[u8] = b"GGUF";

/// A large vocabulary takes 15 MB, in a million values.
const LONGEST_HEADER: u64 = 256 << 20;
const MOST_VALUES: u64 = 1 << 22;
const MOST_TENSORS: u64 = 1 << 16;
const MOST_AXES: u32 = 16;
const DEEPEST_ARRAY: usize = 8;
/// The bytes that are read at a time.
const WINDOW: u64 = 1 << 20;

pub(super) fn read(file: &File, header: &mut Header) -> Result<()> {
    let mut reader = Reader { file, at: MAGIC.len() as u64, window: Vec::new(), window_start: 0, values: 0 };
    match reader.u32()? {
        2 | 3 => {}
        swapped if matches!(swapped.swap_bytes(), 2 | 3) => return Err(reader.error("it is big-endian")),
        other => return Err(reader.error(format!("it is of version {other}, and only 2 and 3 are supported"))),
    }
    let (tensors, entries) = (reader.u64()?, reader.count()?);
    if tensors > MOST_TENSORS {
        return Err(reader.error(format!("{tensors} tensors are past the limit of {MOST_TENSORS}")));
    }
    let entry = |_| Ok((reader.text()?, reader.u32().and_then(|kind| reader.value(kind, 0))?));
    let metadata: Map<String, Json> = (0..entries).map(entry).collect::<Result<_>>()?;
    if metadata.len() as u64 != entries {
        return Err(reader.error("it has a key twice"));
    }
    let tensors: Vec<_> = (0..tensors).map(|_| reader.tensor()).collect::<Result<_>>()?;

    let alignment = metadata.get("general.alignment").map_or(Some(32), Json::as_u64);
    let data = alignment.and_then(|alignment| reader.at.checked_next_multiple_of(alignment));
    let data = data.ok_or_else(|| reader.error("its general.alignment is not a positive integer"))?;
    if let Some((name, ..)) = tensors.iter().find(|(.., offset)| !offset.is_multiple_of(alignment.unwrap_or(1))) {
        return Err(reader.error(format!("the offset of {name:?} is not aligned")));
    }
    // Of several shards, the first has the model's metadata.
    for (key, value) in metadata {
        header.metadata.entry(key).or_insert(value);
    }
    tensors.into_iter().try_for_each(|(name, shape, stored, offset)| {
        file.add(header, &name, stored, shape, data.saturating_add(offset))
    })
}

struct Reader<'a> {
    file: &'a File,
    at: u64,
    window: Vec<u8>,
    window_start: u64,
    /// How many the counts so far have promised.
    values: u64,
}

impl Reader<'_> {
    fn error(&self, reason: impl Display) -> Error {
        self.file.error(format!("its GGUF header cannot be read at byte {}: {reason}", self.at))
    }

    fn take(&mut self, len: u64) -> Result<&[u8]> {
        let (start, end) = (self.at, self.at.saturating_add(len));
        if end > LONGEST_HEADER {
            return Err(self.error(format!("{len} more bytes are past the limit of {LONGEST_HEADER}")));
        }
        if end > self.window_start + self.window.len() as u64 {
            self.file.reaches(end)?;
            self.window = self.file.read(start, len.max(WINDOW).min(self.file.len() - start) as usize)?;
            self.window_start = start;
        }
        self.at = end;
        Ok(&self.window[(start - self.window_start) as usize..][..len as usize])
    }

    fn number<T: bytemuck::Pod>(&mut self) -> Result<T> {
        self.take(size_of::<T>() as u64).map(bytemuck::pod_read_unaligned)
    }

    fn u32(&mut self) -> Result<u32> {
        self.number()
    }

    fn u64(&mut self) -> Result<u64> {
        self.number()
    }

    fn count(&mut self) -> Result<u64> {
        let count = self.u64()?;
        self.values = self.values.saturating_add(count);
        match self.values {
            ..=MOST_VALUES => Ok(count),
            values => Err(self.error(format!("{values} values are past the limit of {MOST_VALUES}"))),
        }
    }

    fn text(&mut self) -> Result<String> {
        let len = self.u64()?;
        Ok(String::from_utf8_lossy(self.take(len)?).into_owned())
    }

    fn value(&mut self, kind: u32, depth: usize) -> Result<Json> {
        Ok(match kind {
            0 => self.number::<u8>()?.into(),
            1 => self.number::<i8>()?.into(),
            2 => self.number::<u16>()?.into(),
            3 => self.number::<i16>()?.into(),
            4 => self.u32()?.into(),
            5 => self.number::<i32>()?.into(),
            // By way of its shortest digits, so that 1e-5 is shown as that. JSON has no infinity.
            6 => self.number::<f32>()?.clamp(f32::MIN, f32::MAX).to_string().parse::<f64>().ok().into(),
            7 => (self.number::<u8>()? != 0).into(),
            8 => self.text()?.into(),
            9 if depth == DEEPEST_ARRAY => {
                return Err(self.error(format!("its arrays are nested past the limit of {DEEPEST_ARRAY}")));
            }
            9 => {
                let (kind, count) = (self.u32()?, self.count()?);
                (0..count).map(|_| self.value(kind, depth + 1)).collect::<Result<_>>()?
            }
            10 => self.u64()?.into(),
            11 => self.number::<i64>()?.into(),
            12 => self.number::<f64>()?.into(),
            other => return Err(self.error(format!("{other} is not a type of value"))),
        })
    }

    fn tensor(&mut self) -> Result<(String, Vec<usize>, Stored, u64)> {
        let (name, rank) = (self.text()?, self.u32()?);
        if rank > MOST_AXES {
            return Err(self.error(format!("the {rank} axes of {name:?} are past the limit of {MOST_AXES}")));
        }
        let size = |_| Ok(usize::try_from(self.u64()?).unwrap_or(usize::MAX));
        let mut shape: Vec<usize> = (0..rank).map(size).collect::<Result<_>>()?;
        // The file lists the innermost axis first.
        shape.reverse();
        Ok((name, shape, stored(self.u32()?), self.u64()?))
    }
}

fn stored(number: u32) -> Stored {
    use Stored::{Other, Packed, Plain};

    match number {
        0 => Plain(DType::F32),
        1 => Plain(DType::F16),
        2 => Packed(Format::Q4_0),
        3 => Packed(Format::Q4_1),
        6 => Packed(Format::Q5_0),
        7 => Packed(Format::Q5_1),
        8 => Packed(Format::Q8_0),
        10 => Packed(Format::Q2_K),
        11 => Packed(Format::Q3_K),
        12 => Packed(Format::Q4_K),
        13 => Packed(Format::Q5_K),
        14 => Packed(Format::Q6_K),
        16 => Packed(Format::IQ2_XXS),
        17 => Packed(Format::IQ2_XS),
        18 => Packed(Format::IQ3_XXS),
        19 => Packed(Format::IQ1_S),
        20 => Packed(Format::IQ4_NL),
        21 => Packed(Format::IQ3_S),
        22 => Packed(Format::IQ2_S),
        23 => Packed(Format::IQ4_XS),
        24 => Plain(DType::I8),
        26 => Plain(DType::I32),
        27 => Plain(DType::I64),
        28 => Plain(DType::F64),
        29 => Packed(Format::IQ1_M),
        30 => Plain(DType::BF16),
        34 => Packed(Format::TQ1_0),
        35 => Packed(Format::TQ2_0),
        39 => Packed(Format::MXFP4),
        40 => Packed(Format::NVFP4),
        9 => Other("q8_1".into()),
        15 => Other("q8_k".into()),
        25 => Other("i16".into()),
        _ => Other(format!("number {number}")),
    }
}
