//! Reads the header of a safetensors file, and writes a whole one.

use std::collections::HashMap;
use std::fmt::Display;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};

use super::file::{File, what_starts_with};
use super::header::{Header, Stored};
use crate::error::{Error, Result};
use crate::tensor::{DType, Format, Store, Tensor};

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

pub(super) fn read(file: &File, header: &mut Header) -> Result<()> {
    let foreign = |why: &dyn Display| file.error(format!("not a safetensors or GGUF file: {why}"));
    if file.len() < 8 {
        return Err(foreign(&format!("it has only {} bytes", file.len())));
    }
    let start = file.read(0, file.len().min(24) as usize)?;
    let header_len: u64 = bytemuck::pod_read_unaligned(&start[..8]);
    if header_len > LONGEST_HEADER && start.get(8) == Some(&b'{') {
        return Err(file.error(format!("its header of {header_len} bytes is past the limit of {LONGEST_HEADER}")));
    }
    if header_len > LONGEST_HEADER || start.starts_with(b"PK\x03\x04") {
        return Err(foreign(&what_starts_with(&start)));
    }
    let data = 8 + header_len;
    file.reaches(data)?;
    let own: Metadata = serde_json::from_slice(&file.read(8, header_len as usize)?).map_err(|error| foreign(&error))?;
    file.reaches(data.saturating_add(own.data_len() as u64))?;
    header.metadata.extend(own.metadata().iter().flatten().map(|(key, value)| (key.clone(), value.as_str().into())));
    own.tensors().into_iter().try_for_each(|(name, info)| {
        file.add(header, &name, stored(info.dtype), info.shape.clone(), data + info.data_offsets.0 as u64)
    })
}

const PLAIN: [(Dtype, DType); 10] = [
    (Dtype::F64, DType::F64),
    (Dtype::F32, DType::F32),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::I8, DType::I8),
    (Dtype::U8, DType::U8),
    (Dtype::I32, DType::I32),
    (Dtype::U32, DType::U32),
    (Dtype::I64, DType::I64),
    (Dtype::BOOL, DType::Bool),
];

fn stored(dtype: Dtype) -> Stored {
    match (dtype, PLAIN.into_iter().find(|own| own.0 == dtype)) {
        (_, Some((_, own))) => Stored::Plain(own),
        (Dtype::F8_E4M3, _) => Stored::Packed(Format::F8_E4M3),
        (Dtype::F8_E5M2, _) => Stored::Packed(Format::F8_E5M2),
        (other, _) => Stored::Other(other.to_string().to_ascii_lowercase()),
    }
}

pub(super) fn encode<'a>(
    tensors: impl Iterator<Item = (&'a str, &'a Tensor)>,
    metadata: &[(&str, &str)],
) -> Result<Vec<u8>> {
    let (failed, mut views) =
        (|error: safetensors::SafeTensorError| Error::Tensor { reason: error.to_string() }, HashMap::new());
    for (name, tensor) in tensors {
        let (dtype, _) = PLAIN.into_iter().find(|own| own.1 == tensor.dtype()).expect("it has every dtype");
        let view = TensorView::new(dtype, tensor.shape().into(), tensor.as_bytes()).map_err(failed)?;
        if views.insert(name, view).is_some() || name == "__metadata__" {
            return Err(Error::input(name, "that name is taken"));
        }
    }
    let metadata = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    safetensors::serialize(views, Some(metadata)).map_err(failed)
}
