//! What the start of a file of weights says.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::File;
use crate::error::Result;
use crate::tensor::{Constant, DType, Format, TensorInfo, checked_len};

#[derive(Default)]
pub(super) struct Header {
    /// A tensor that cannot be used is an error only for whoever asks for it.
    pub tensors: BTreeMap<String, (TensorInfo, Result<Constant, String>)>,
    pub metadata: Map<String, Json>,
}

/// How a tensor's elements are stored.
pub(super) enum Stored {
    Plain(DType),
    Packed(Format),
    /// By its name.
    Other(String),
}

impl File {
    /// Adds a tensor whose bytes start at `offset`.
    pub(super) fn add(
        &self,
        header: &mut Header,
        name: &str,
        stored: Stored,
        shape: Vec<usize>,
        offset: u64,
    ) -> Result<()> {
        let info = |dtype| TensorInfo::fixed(name, dtype, &shape);
        let handle = |dtype| Constant::stored(Arc::new(self.clone()), offset, dtype, shape.clone());
        let (info, constant) = match stored {
            Stored::Plain(dtype) => (info(dtype), Ok(handle(dtype))),
            Stored::Packed(format) => (
                TensorInfo { format: Some(format), ..info(DType::F32) },
                format.check_rows(&shape).map(|()| handle(DType::F32).in_format(Some(format))),
            ),
            Stored::Other(other_type) => {
                let reason = format!("its type is {other_type}, which is not supported");
                (TensorInfo { dtype: None, other_type, ..info(DType::F32) }, Err(reason))
            }
        };
        let constant = checked_len(&shape).and(constant);
        if let Ok(constant) = &constant {
            self.reaches(offset.saturating_add(constant.bytes_of(constant.len())))?;
        }
        match header.tensors.insert(name.to_owned(), (info, constant)) {
            Some(_) => Err(self.error(format!("there are two tensors called {name:?}"))),
            None => Ok(()),
        }
    }
}
