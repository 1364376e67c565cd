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
    /// Whether a file [is not to be read](File::is_remote) any further.
    pub lacks_bytes: bool,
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
        header.lacks_bytes |= self.is_remote;
        let store = Arc::new(if self.is_remote { self.unreadable() } else { self.clone() });
        let handle = |dtype| Constant::stored(store.clone(), offset, dtype, shape.clone());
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
        // One that is too large as a whole can still be taken by its rows.
        let len = shape.iter().try_fold(1_u32, |len, &size| len.checked_mul(u32::try_from(size.max(1)).ok()?));
        let constant = if len.is_some() { constant } else { checked_len(&shape).and(constant) };
        if let Ok(constant) = &constant {
            self.reaches(offset.saturating_add(constant.bytes_of(constant.len())))?;
        }
        match header.tensors.insert(name.to_owned(), (info, constant)) {
            Some(_) => Err(self.error(format!("there are two tensors called {name:?}"))),
            None => Ok(()),
        }
    }
}
