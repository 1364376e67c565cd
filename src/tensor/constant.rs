//! Handles to weights, wherever their bytes lie.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::host::fresh_id;
use super::{DType, Tensor};
use crate::error::Result;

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
}

/// A handle to a weight: a dtype, a shape and a range of bytes in memory or in a file.
///
/// Clones are the same weight. A session uploads it once, however many of its graphs use it.
#[derive(Clone)]
pub struct Constant {
    pub(crate) key: WeightKey,
    dtype: DType,
    shape: Vec<usize>,
    offset: u64,
    bytes: Bytes,
}

#[derive(Clone)]
enum Bytes {
    Host(Tensor),
    Stored(Arc<dyn Store>),
}

impl Constant {
    #[cfg_attr(not(any(feature = "safetensors", feature = "onnx")), allow(dead_code))]
    pub(crate) fn stored(store: Arc<dyn Store>, offset: u64, dtype: DType, shape: Vec<usize>) -> Self {
        Self { key: WeightKey::of(&fresh_id()), dtype, shape, offset, bytes: Bytes::Stored(store) }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Reads the values into host memory.
    pub fn read(&self) -> Result<Tensor> {
        Tensor::from_bytes(self.dtype, &self.shape, &self.bytes(0..self.len())?)
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// A run of the elements, as a constant of its own.
    pub(crate) fn part(&self, elements: Range<usize>) -> Self {
        let key = WeightKey::of(&(self.key, &elements));
        Self { key, shape: vec![elements.len()], offset: self.offset_of(elements.start), ..self.clone() }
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
        let (offset, len) = (self.offset_of(elements.start), elements.len() * self.dtype.size());
        match &self.bytes {
            Bytes::Host(tensor) => Ok(tensor.as_bytes()[offset as usize..][..len].into()),
            Bytes::Stored(store) => store.read(offset, len).map(Cow::Owned),
        }
    }

    fn offset_of(&self, element: usize) -> u64 {
        self.offset + element as u64 * self.dtype.size() as u64
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Self {
        let (key, dtype, shape) = (WeightKey::of(&tensor.id), tensor.dtype(), tensor.shape().to_vec());
        Self { key, dtype, shape, offset: 0, bytes: Bytes::Host(tensor) }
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
        write!(f, "Constant({} {:?})", self.dtype, self.shape)
    }
}
