//! A model's tensors, as handles to where their bytes lie.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::call::size;
use super::fault::{Outcome, invalid};
use super::types::Narrow;
use super::{proto, types};
use crate::error::{Error, Result};
use crate::io::formats::File;
use crate::support::paths::{lies_with, stays_inside};
use crate::tensor::{Constant, DType, Scalar, Store, Tensor, checked_len};

/// A tensor of up to this many elements is kept on the host, where every plan may read it.
const SMALL: usize = 4096;

/// Finds a file of external data, by a path that is relative to the model's folder and stays in it.
pub(super) type Locate<'a> = &'a mut dyn FnMut(&str) -> Result<File>;

pub(super) struct Reader<'a> {
    model: Arc<File>,
    /// Where the model's bytes are in memory while it is read.
    addresses: Range<usize>,
    locate: Locate<'a>,
    files: HashMap<String, Arc<File>>,
    /// See [`Constant::on_host`].
    unread: &'a mut Option<Error>,
}

impl<'a> Reader<'a> {
    pub fn new(model: File, bytes: &[u8], locate: Locate<'a>, unread: &'a mut Option<Error>) -> Self {
        let addresses = bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len();
        Self { model: Arc::new(model), addresses, locate, files: HashMap::new(), unread }
    }

    /// One of a [narrow](Narrow) type is widened as it is read.
    pub fn constant(&mut self, tensor: &proto::Tensor) -> Outcome<Constant> {
        let shape = shape(&tensor.dims)?;
        match Narrow::of(tensor.element.into()) {
            None => self.bytes(tensor),
            Some(Narrow { bits: 16, .. }) if !tensor.words.is_empty() => {
                checked_len(&shape)?;
                from_fields(tensor, DType::I32, &shape)
            }
            Some(Narrow { bits, is_signed }) => {
                let widened = self.bytes(tensor)?.widened(bits, is_signed, shape);
                Ok(if widened.len() <= SMALL { widened.on_host(self.unread) } else { widened })
            }
        }
    }

    /// The same, but one of a narrow type is given as its bytes.
    pub fn bytes(&mut self, tensor: &proto::Tensor) -> Outcome<Constant> {
        let shape = shape(&tensor.dims)?;
        let len = checked_len(&shape)? as u64;
        match Narrow::of(tensor.element.into()) {
            Some(own) => self.read(tensor, DType::U8, vec![size((len * own.bits as u64).div_ceil(8) as i64)?]),
            None => self.read(tensor, types::dtype(tensor.element.into())?, shape),
        }
    }

    /// It reads as a dense tensor. A matmul by it is sparse where that is faster, as for any weight.
    pub fn sparse(&mut self, tensor: &proto::SparseTensor) -> Outcome<Constant> {
        let (Some(values), Some(indices)) = (&tensor.values, &tensor.indices) else {
            return invalid("it lacks its values or its indices");
        };
        types::dtype(values.element.into())?;
        let (values, indices) = (self.constant(values)?, self.constant(indices)?.read()?);
        let (shape, count) = (shape(&tensor.dims)?, values.len());
        let len = checked_len(&shape)?;
        // An index is one position, or one for each axis.
        let sizes = if indices.shape() == [count] { &[len][..] } else { &shape };
        if indices.shape() != [count] && indices.shape() != [count, shape.len()] {
            return invalid(format!("indices of {:?} do not suit {count} values in {shape:?}", indices.shape()));
        }
        let position = |index: &[i64]| {
            let inside = |at: i64, size: usize| usize::try_from(at).ok().filter(|&at| at < size);
            index.iter().zip(sizes).try_fold(0, |before, (&at, &size)| Some(before * size + inside(at, size)?))
        };
        let positions: Option<Vec<usize>> = indices.as_slice()?.chunks(sizes.len().max(1)).map(position).collect();
        let Some(positions) = positions.filter(|own| own.len() == count && own.is_sorted_by(|a, b| a < b)) else {
            return invalid(format!("its indices must name {count} places in {shape:?}, in order"));
        };
        let constant = Constant::scattered(values, positions, shape);
        Ok(if len <= SMALL { constant.on_host(self.unread) } else { constant })
    }

    fn read(&mut self, tensor: &proto::Tensor, dtype: DType, shape: Vec<usize>) -> Outcome<Constant> {
        let bytes = shape.iter().product::<usize>() as u64 * dtype.size() as u64;
        let constant = if tensor.is_external {
            let (store, offset) = self.external(tensor, bytes)?;
            Constant::stored(store, offset, dtype, shape)
        } else if tensor.raw.is_empty() {
            return from_fields(tensor, dtype, &shape);
        } else if tensor.raw.len() as u64 != bytes {
            return invalid(format!(
                "its shape {:?} takes {bytes} bytes, but it has {}",
                tensor.dims,
                tensor.raw.len()
            ));
        } else if self.addresses.contains(&tensor.raw.as_ptr().addr()) && bytes > (SMALL * dtype.size()) as u64 {
            let offset = tensor.raw.as_ptr().addr() - self.addresses.start;
            Constant::stored(self.model.clone(), offset as u64, dtype, shape)
        } else {
            return Ok(Tensor::from_bytes(dtype, shape, &tensor.raw)?.into());
        };
        Ok(if constant.len() <= SMALL { constant.on_host(self.unread) } else { constant })
    }

    fn external(&mut self, tensor: &proto::Tensor, bytes: u64) -> Outcome<(Arc<dyn Store>, u64)> {
        let entry = |key: &str| tensor.external.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
        let number = |key, default: u64| {
            entry(key)
                .map_or(Ok(default), |text| text.parse().map_err(|_| format!("its {key} {text:?} is not a number")))
        };
        let (location, offset, length) =
            (entry("location").unwrap_or_default(), number("offset", 0)?, number("length", bytes)?);
        if !stays_inside(location.trim_start_matches("./")) {
            return invalid(format!("its data is at {location:?}, which is not in the model's folder"));
        }
        if length != bytes && length != 0 {
            return invalid(format!("its shape {:?} takes {bytes} bytes, but it has {length}", tensor.dims));
        }
        if !self.files.contains_key(location) {
            // Bytes that an app holds may not be at hand yet.
            let looked_at = |file: File| if file.is_on_disk { file.refuse_stand_in() } else { Ok(file) };
            let file = (self.locate)(location).and_then(looked_at).map_err(|error| match error {
                Error::File { path, reason } => {
                    // Files that an app holds may have no folder to name.
                    let path = if path.as_os_str().is_empty() { location.into() } else { path };
                    Error::file(&path, format!("the model keeps its weights here, but: {reason}"))
                }
                other => other,
            })?;
            if cfg!(not(target_family = "wasm")) && file.is_on_disk && !lies_with(&self.model.path, &file.path) {
                return invalid(format!("its data is at {location:?}, which is a link out of the model's folder"));
            }
            self.files.insert(location.to_owned(), Arc::new(file));
        }
        self.files[location].reaches(offset.saturating_add(bytes))?;
        Ok((self.files[location].clone(), offset))
    }
}

pub(super) fn shape(dims: &[i64]) -> Outcome<Vec<usize>> {
    let sizes: Result<_, _> = dims.iter().map(|&size| usize::try_from(size)).collect();
    sizes.or_else(|_| invalid(format!("its shape {dims:?} has a size out of range")))
}

fn from_fields(tensor: &proto::Tensor, dtype: DType, shape: &[usize]) -> Outcome<Constant> {
    let words = tensor.words.iter();
    match dtype {
        DType::F64 => listed(dtype, shape, tensor.doubles.iter().copied().map(Scalar::Float)),
        DType::F32 => listed(dtype, shape, tensor.floats.iter().map(|&x| Scalar::Float(x.into()))),
        DType::F16 => listed(dtype, shape, words.map(|&bits| Scalar::Float(half::f16::from_bits(bits as u16).into()))),
        DType::BF16 => {
            listed(dtype, shape, words.map(|&bits| Scalar::Float(half::bf16::from_bits(bits as u16).into())))
        }
        DType::I64 => listed(dtype, shape, tensor.longs.iter().map(|&x| Scalar::Int(x))),
        DType::U32 => listed(dtype, shape, tensor.unsigned.iter().map(|&x| Scalar::Int(x as i64))),
        _ => listed(dtype, shape, words.map(|&x| Scalar::Int(x.into()))),
    }
}

fn listed(dtype: DType, shape: &[usize], values: impl ExactSizeIterator<Item = Scalar>) -> Outcome<Constant> {
    match shape.iter().product::<usize>() {
        len if len == values.len() => Ok(Tensor::from_scalars(dtype, shape, values).into()),
        len => invalid(format!("its shape {shape:?} takes {len} values, but it has {}", values.len())),
    }
}
