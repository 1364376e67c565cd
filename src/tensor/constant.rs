//! Handles to weights, wherever their bytes lie.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use super::host::fresh_id;
use super::{DType, Format, Tensor, checked_len};
use crate::error::{Error, Result};

/// Names a weight by the constants that it comes from and all that is done to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WeightKey([u64; 2]);

impl WeightKey {
    pub fn of(recipe: &impl Hash) -> Self {
        Self([0_u8, 1].map(|half| {
            let mut hasher = DefaultHasher::new();
            (half, recipe).hash(&mut hasher);
            hasher.finish()
        }))
    }
}

/// Bytes that stay where they are, as in a file, until they are uploaded.
pub(crate) trait Store: Send + Sync {
    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>>;

    /// Waits for the bytes that reads have missed, and says whether any came.
    fn arrival(&self) -> Arrival<'_>;
}

pub(crate) type Arrival<'a> = Pin<Box<dyn Future<Output = bool> + Send + 'a>>;

/// A handle to a weight: a dtype, a shape and a range of bytes in memory or in a file.
///
/// Clones are the same weight. A session uploads it once, however many of its graphs use it.
#[derive(Clone)]
pub struct Constant {
    pub(crate) key: WeightKey,
    pub(super) dtype: DType,
    pub(super) format: Option<Format>,
    pub(super) shape: Vec<usize>,
    pub(super) offset: u64,
    pub(super) bytes: Bytes,
}

#[derive(Clone)]
pub(super) enum Bytes {
    Host(Tensor),
    Stored(Arc<dyn Store>),
    /// Each element is its own position.
    Count,
}

impl Constant {
    /// A weight that stays packed on the device, from its blocks in row-major order.
    ///
    /// Any operation takes it, and reads it as f32. A matmul is fastest where its rows are the columns of
    /// the result, as in `x.matmul(w.transpose(0, 1))`.
    ///
    /// ```
    /// use tilewright::{Constant, Format};
    ///
    /// // A scale of 0.5, as an f16, and 32 codes of 3.
    /// let w = Constant::from_blocks(Format::Q8_0, [1, 32], [&[0, 0x38][..], &[3; 32]].concat())?;
    /// assert_eq!(w.read()?.as_slice::<f32>()?, [1.5; 32]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn from_blocks(format: Format, shape: impl AsRef<[usize]>, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let (shape, bytes) = (shape.as_ref().to_vec(), bytes.into());
        let len = format.check_rows(&shape).and(checked_len(&shape)).map_err(|reason| Error::Tensor { reason })?;
        if bytes.len() as u64 != format.bytes(len) {
            let reason = format!("{format} {shape:?} takes {} bytes, not {}", format.bytes(len), bytes.len());
            return Err(Error::Tensor { reason });
        }
        Ok(Self { shape, ..Tensor::new([bytes.len()], bytes)?.into() }.in_format(Some(format)))
    }

    pub(crate) fn stored(store: Arc<dyn Store>, offset: u64, dtype: DType, shape: Vec<usize>) -> Self {
        Self { key: WeightKey::of(&fresh_id()), dtype, format: None, shape, offset, bytes: Bytes::Stored(store) }
    }

    /// The i32s `0..len`, which take no memory, here or on the device.
    pub(crate) fn count(len: usize) -> Self {
        let key = WeightKey::of(&("count", len));
        Self { key, dtype: DType::I32, format: None, shape: vec![len], offset: 0, bytes: Bytes::Count }
    }

    pub(crate) fn is_count(&self) -> bool {
        matches!(self.bytes, Bytes::Count)
    }

    /// Another weight, whose blocks these bytes are.
    #[cfg(feature = "onnx")]
    pub(crate) fn as_blocks(&self, format: Format, shape: Vec<usize>) -> Self {
        Self { key: WeightKey::of(&(self, format)), shape, ..self.clone() }.in_format(Some(format))
    }

    /// Takes the same bytes to be blocks of `format`, if there is one.
    pub(crate) fn in_format(self, format: Option<Format>) -> Self {
        Self { dtype: if format.is_some() { DType::F32 } else { self.dtype }, format, ..self }
    }

    /// The type of the elements, which for a packed constant is f32.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// How it is packed, if it is.
    pub fn format(&self) -> Option<Format> {
        self.format
    }

    /// The format that its bytes are in, whether or not it is read as f32.
    pub(crate) fn encoding(&self) -> Option<Format> {
        match self.dtype {
            DType::F16 => Some(Format::F16),
            DType::BF16 => Some(Format::BF16),
            _ => self.format,
        }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The same weight, in another shape. A packed one's rows must still be whole blocks.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref().to_vec();
        let len = self.format.map_or(Ok(()), |format| format.check_rows(&shape)).and(checked_len(&shape));
        let reason = match len {
            Ok(len) if len == self.len() => return Ok(Self { shape, ..self.clone() }),
            other => other.err().unwrap_or("their sizes differ".into()),
        };
        Err(Error::Tensor { reason: format!("cannot reshape {self:?} to {shape:?}: {reason}") })
    }

    /// Reads the values into host memory.
    pub fn read(&self) -> Result<Tensor> {
        match self.format {
            Some(_) => Tensor::new(&self.shape, self.floats(0..self.len())?),
            None => Tensor::from_bytes(self.dtype, &self.shape, &self.bytes(0..self.len())?),
        }
    }

    /// The same values, on the host. If they cannot be read, this notes why and stands in for them. A loader
    /// can so ask for all that it needs before it fails, and bytes that come later are fetched together.
    pub(crate) fn on_host(self, failure: &mut Option<Error>) -> Self {
        self.read().map_err(|error| _ = failure.get_or_insert(error)).map_or(self, Self::from)
    }

    /// Some of the elements of a constant of floats.
    pub(crate) fn floats(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let Some(format) = self.encoding() else {
            return Tensor::from_bytes(self.dtype, [elements.len()], &self.bytes(elements)?)?.cast(DType::F32).to_vec();
        };
        let before = elements.start % format.block_len();
        let blocks = self.bytes(elements.start - before..elements.end.next_multiple_of(format.block_len()))?;
        Ok(format.decode(&blocks)[before..][..elements.len()].to_vec())
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// A run of whole blocks, as a constant of its own.
    pub(crate) fn part(&self, elements: Range<usize>) -> Self {
        let key = WeightKey::of(&(self.key, &elements));
        Self { key, shape: vec![elements.len()], offset: self.offset + self.bytes_of(elements.start), ..self.clone() }
    }

    /// A folded constant, which is the same weight each time that it is folded.
    pub(crate) fn folded(tensor: Tensor, key: WeightKey) -> Self {
        Self { key, ..tensor.into() }
    }

    /// A table that is computed for each graph, and is the same weight whenever its values are.
    pub(crate) fn by_value(tensor: Tensor) -> Self {
        let key = WeightKey::of(&(tensor.dtype(), tensor.shape(), tensor.as_bytes()));
        Self::folded(tensor, key)
    }

    pub(crate) fn bytes(&self, elements: Range<usize>) -> Result<Cow<'_, [u8]>> {
        let (offset, len) = (self.offset + self.bytes_of(elements.start), self.bytes_of(elements.len()) as usize);
        match &self.bytes {
            Bytes::Host(tensor) => Ok(tensor.as_bytes()[offset as usize..][..len].into()),
            Bytes::Stored(store) => store.read(offset, len).map(Cow::Owned),
            Bytes::Count => Ok(elements.flat_map(|position| (position as i32).to_le_bytes()).collect()),
        }
    }

    /// Tries `read` again for as long as bytes of this constant arrive that it has missed.
    pub(crate) async fn patiently<T>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            match read() {
                Err(_) if self.arrival().await => {}
                outcome => return outcome,
            }
        }
    }

    /// See [`Store::arrival`].
    pub(crate) async fn arrival(&self) -> bool {
        let Bytes::Stored(store) = &self.bytes else { return false };
        store.arrival().await
    }

    /// The bytes of `len` of its elements.
    pub(crate) fn bytes_of(&self, len: usize) -> u64 {
        self.format.map_or(len as u64 * self.dtype.size() as u64, |format| format.bytes(len))
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Self {
        let (key, dtype, shape) = (WeightKey::of(&tensor.id), tensor.dtype(), tensor.shape().to_vec());
        Self { key, dtype, format: None, shape, offset: 0, bytes: Bytes::Host(tensor) }
    }
}

impl From<&Tensor> for Constant {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

impl From<&Constant> for Constant {
    fn from(constant: &Constant) -> Self {
        constant.clone()
    }
}

/// Hashes which weight this is, not its values.
impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stored = self.format.map_or(self.dtype.to_string(), |format| format.to_string());
        write!(f, "Constant({stored} {:?})", self.shape)
    }
}
