//! What a model says of an input or an output.

use std::fmt;

use super::{DType, Format};

/// An input, an output or a weight, as its model declares it. It prints as `f32 [batch, 384]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name.
    pub name: String,
    /// None if the model does not say, or names a type that tilewright lacks.
    pub dtype: Option<DType>,
    /// None if the model does not even give the rank.
    pub shape: Option<Vec<Dim>>,
    /// How a weight is packed, if it is.
    pub format: Option<Format>,
    /// What stands for a dtype that is None.
    pub(crate) other_type: String,
}

/// The size of one axis of a [`TensorInfo`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// Any size, with the model's name for it, such as `batch`.
    Named(String),
    /// Any size.
    Any,
}

impl TensorInfo {
    /// The name of its format or dtype, or of the type that tilewright lacks, such as `string`.
    pub fn type_name(&self) -> String {
        let packed = self.format.map(|format| format.to_string());
        packed.or(self.dtype.map(|dtype| dtype.to_string())).unwrap_or_else(|| self.other_type.clone())
    }

    pub(crate) fn fixed(name: &str, dtype: DType, shape: &[usize]) -> Self {
        let shape = Some(shape.iter().copied().map(Dim::Fixed).collect());
        Self { name: name.to_owned(), dtype: Some(dtype), shape, format: None, other_type: String::new() }
    }

    pub(crate) fn admits(&self, dtype: DType, shape: &[usize]) -> bool {
        let fits = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
        self.dtype.is_none_or(|own| own == dtype)
            && self.shape.as_ref().is_none_or(|dims| dims.len() == shape.len() && dims.iter().zip(shape).all(fits))
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims = self.shape.as_ref().map(|dims| dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "));
        write!(f, "{} [{}]", self.type_name(), dims.as_deref().unwrap_or(".."))
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.escape_debug().fmt(f),
            Self::Any => f.write_str("?"),
        }
    }
}
