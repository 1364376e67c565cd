//! Values that come from no input or weight.

use crate::ir::{Checked, Graph, Value};
use crate::tensor::{Constant, DType, Scalar, Tensor, checked_len};

/// The longest count that is a table. Work on one is then folded on the host.
const TABLE: usize = 4096;
/// The most entries in a table that is made on the host.
const LONGEST_TABLE: usize = 1 << 26;

pub(crate) fn check_table(shape: &[usize]) -> Checked<()> {
    match checked_len(shape)? {
        ..=LONGEST_TABLE => Ok(()),
        len => Err(format!("it takes {len} positions on one axis, past the limit of {LONGEST_TABLE}")),
    }
}

impl Graph {
    /// The i32 vector `0, 1, .., len - 1`.
    #[track_caller]
    pub fn arange(&self, len: usize) -> Value<'_> {
        self.compose("arange", &[], || {
            Ok([match checked_len(&[len])? {
                ..=TABLE => self.table(DType::I32, (0..len as i64).map(Scalar::Int)),
                _ => self.constant(Constant::count(len)),
            }])
        })[0]
    }

    pub(crate) fn zeros(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Value<'_> {
        self.number(dtype, 0.0).broadcast_to(shape)
    }

    /// A vector that was computed from shapes.
    pub(crate) fn table(&self, dtype: DType, values: impl Iterator<Item = Scalar>) -> Value<'_> {
        let values: Vec<Scalar> = values.collect();
        self.constant(Constant::by_value(Tensor::from_scalars(dtype, &[values.len()], values.into_iter())))
    }
}
