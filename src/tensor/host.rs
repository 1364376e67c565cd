//! Tensors in host memory.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::checked::pod_read_unaligned as read;
use bytemuck::{NoUninit, Pod};
use half::{bf16, f16};

use super::{DType, Element, Scalar, checked_len};
use crate::error::{Error, Result};

/// A row-major array in host memory. It never changes, and its clones share their data.
///
/// ```
/// use tilewright::{DType, Tensor};
///
/// let t = Tensor::new([2, 2], [1.0_f32, 2.0, 3.0, 4.5])?;
/// assert_eq!(t.cast(DType::I32).as_slice::<i32>()?, [1, 2, 3, 4]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    pub(super) id: u64,
    dtype: DType,
    shape: Vec<usize>,
    data: Arc<dyn Data>,
}

/// A vector of any element type, which keeps its alignment.
trait Data: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: NoUninit + Send + Sync> Data for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// A number that no other tensor or file has.
pub(super) fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Aligned bytes, as a mapped buffer's are, are copied with no zeroing first.
fn collect<T: Pod>(bytes: &[u8]) -> Vec<T> {
    bytemuck::try_cast_slice(bytes).map_or_else(|_| bytemuck::pod_collect_to_vec(bytes), <[T]>::to_vec)
}

fn invalid(reason: String) -> Error {
    Error::Tensor { reason }
}

impl Tensor {
    /// A tensor of `shape` that holds `values` in row-major order.
    pub fn new<T: Element>(shape: impl AsRef<[usize]>, values: impl Into<Vec<T>>) -> Result<Self> {
        Self::checked(T::DTYPE, shape.as_ref(), values.into())
    }

    /// As [`new`](Self::new), for f64.
    pub fn new_f64(shape: impl AsRef<[usize]>, values: impl Into<Vec<f64>>) -> Result<Self> {
        Self::checked(DType::F64, shape.as_ref(), values.into())
    }

    fn checked<T: NoUninit + Send + Sync>(dtype: DType, shape: &[usize], values: Vec<T>) -> Result<Self> {
        let len = checked_len(shape).map_err(invalid)?;
        if values.len() != len {
            return Err(invalid(format!("shape {shape:?} takes {len} values, not {}", values.len())));
        }
        Ok(Self::of(dtype, shape, values))
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::holding(&[], vec![value])
    }

    /// A tensor copied from little-endian bytes. A bool is one byte.
    pub fn from_bytes(dtype: DType, shape: impl AsRef<[usize]>, bytes: &[u8]) -> Result<Self> {
        let shape = shape.as_ref();
        let expected = checked_len(shape).map_err(invalid)? as u64 * dtype.size() as u64;
        if bytes.len() as u64 != expected {
            return Err(invalid(format!("{dtype} {shape:?} takes {expected} bytes, not {}", bytes.len())));
        }
        Ok(match dtype {
            DType::F64 => Self::of::<f64>(dtype, shape, collect(bytes)),
            DType::F32 => Self::holding::<f32>(shape, collect(bytes)),
            DType::F16 => Self::holding::<f16>(shape, collect(bytes)),
            DType::BF16 => Self::holding::<bf16>(shape, collect(bytes)),
            DType::I8 => Self::holding::<i8>(shape, collect(bytes)),
            DType::U8 => Self::holding(shape, bytes.to_vec()),
            DType::I32 => Self::holding::<i32>(shape, collect(bytes)),
            DType::U32 => Self::holding::<u32>(shape, collect(bytes)),
            DType::I64 => Self::holding::<i64>(shape, collect(bytes)),
            DType::Bool => Self::holding(shape, bytes.iter().map(|&byte| byte != 0).collect()),
        })
    }

    fn holding<T: Element>(shape: &[usize], values: Vec<T>) -> Self {
        Self::of(T::DTYPE, shape, values)
    }

    fn of<T: NoUninit + Send + Sync>(dtype: DType, shape: &[usize], values: Vec<T>) -> Self {
        Self { id: fresh_id(), dtype, shape: shape.to_vec(), data: Arc::new(values) }
    }

    /// Casts each of `values`, which must fill `shape`, to `dtype`.
    pub(crate) fn from_scalars(dtype: DType, shape: &[usize], values: impl Iterator<Item = Scalar>) -> Self {
        let values = values.map(|value| value.cast(dtype));
        match dtype {
            DType::F64 => Self::of(dtype, shape, values.map(Scalar::float).collect()),
            DType::F32 => Self::holding(shape, values.map(|x| x.float() as f32).collect()),
            DType::F16 => Self::holding(shape, values.map(|x| f16::from_f64(x.float())).collect()),
            DType::BF16 => Self::holding(shape, values.map(|x| bf16::from_f64(x.float())).collect()),
            DType::I8 => Self::holding(shape, values.map(|x| x.int() as i8).collect()),
            DType::U8 => Self::holding(shape, values.map(|x| x.int() as u8).collect()),
            DType::I32 => Self::holding(shape, values.map(|x| x.int() as i32).collect()),
            DType::U32 => Self::holding(shape, values.map(|x| x.int() as u32).collect()),
            DType::I64 => Self::holding(shape, values.map(Scalar::int).collect()),
            DType::Bool => Self::holding(shape, values.map(|x| x.int() != 0).collect()),
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, if `T` is their type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.bytes_of(T::DTYPE).map(bytemuck::checked::cast_slice)
    }

    /// The elements, if they are f64.
    pub fn as_f64_slice(&self) -> Result<&[f64]> {
        self.bytes_of(DType::F64).map(bytemuck::cast_slice)
    }

    fn bytes_of(&self, dtype: DType) -> Result<&[u8]> {
        if dtype != self.dtype {
            return Err(invalid(format!("it holds {}, but was read as {dtype}", self.dtype)));
        }
        Ok(self.as_bytes())
    }

    /// A copy of the elements, if `T` is their type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.as_slice().map(<[T]>::to_vec)
    }

    /// The elements as little-endian bytes.
    pub fn as_bytes(&self) -> &[u8] {
        self.data.bytes()
    }

    /// The same values in another dtype, by the rules of [`Value::cast`](crate::Value::cast).
    #[must_use]
    pub fn cast(&self, dtype: DType) -> Self {
        if dtype == self.dtype { self.clone() } else { Self::from_scalars(dtype, &self.shape, self.scalars()) }
    }

    pub(crate) fn get(&self, index: usize) -> Scalar {
        let size = self.dtype.size();
        let bytes = &self.as_bytes()[index * size..][..size];
        match self.dtype {
            DType::F64 => Scalar::Float(read(bytes)),
            DType::F32 => Scalar::Float(read::<f32>(bytes).into()),
            DType::F16 => Scalar::Float(read::<f16>(bytes).into()),
            DType::BF16 => Scalar::Float(read::<bf16>(bytes).into()),
            DType::I8 => Scalar::Int(read::<i8>(bytes).into()),
            DType::I32 => Scalar::Int(read::<i32>(bytes).into()),
            DType::U32 => Scalar::Int(read::<u32>(bytes).into()),
            DType::I64 => Scalar::Int(read(bytes)),
            DType::U8 | DType::Bool => Scalar::Int(bytes[0].into()),
        }
    }

    pub(crate) fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> {
        (0..self.shape.iter().product()).map(|index| self.get(index))
    }
}

/// Equal in dtype, in shape and in every element. A NaN equals nothing.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape) && self.scalars().eq(other.scalars())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        write!(f, "{} {:?} ", self.dtype, self.shape)?;
        let mut list = f.debug_list();
        for value in self.scalars().take(SHOWN) {
            match value {
                Scalar::Float(x) if self.dtype == DType::F64 => list.entry(&x),
                Scalar::Float(x) => list.entry(&(x as f32)),
                Scalar::Int(x) if self.dtype == DType::Bool => list.entry(&(x != 0)),
                Scalar::Int(x) => list.entry(&x),
            };
        }
        if self.scalars().len() > SHOWN { list.finish_non_exhaustive() } else { list.finish() }
    }
}
