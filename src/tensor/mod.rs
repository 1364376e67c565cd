//! Dtypes, shapes, strided views, and tensors on the host.

mod constant;
mod dtype;
mod format;
mod host;
mod info;
mod layout;
mod pieces;
mod quantized;
mod repack;
mod scalar;
mod sparse;

pub use constant::Constant;
pub(crate) use constant::{Arrival, Store, WeightKey};
pub use dtype::{DType, Element, Precision};
pub(crate) use format::Levels;
pub use format::{Blockwise, Format};
pub use host::Tensor;
pub use info::{Dim, TensorInfo};
pub(crate) use layout::Layout;
pub(crate) use pieces::pieces;
#[cfg(feature = "onnx")]
pub(crate) use quantized::{Grid, Quantized};
pub(crate) use scalar::Scalar;
pub use sparse::SparseMatrix;

/// Shaders index with 32 bits, and strides have a sign.
const MAX_ELEMENTS: usize = i32::MAX as usize;
const MAX_RANK: usize = 16;

/// The number of elements in `shape`, or why no tensor can have it.
pub(crate) fn checked_len(shape: &[usize]) -> Result<usize, String> {
    if shape.len() > MAX_RANK {
        return Err(format!("a rank of {} is past the limit of {MAX_RANK}", shape.len()));
    }
    // An empty tensor's other axes are bounded too, since its strides are their products.
    let bound = shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size.max(1)));
    match bound {
        Some(..=MAX_ELEMENTS) => Ok(shape.iter().product()),
        _ => Err(format!("shape {shape:?} is past the limit of {MAX_ELEMENTS} elements")),
    }
}
