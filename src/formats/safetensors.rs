//! Reads the header of a safetensors file, and leaves the tensors where they lie.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::store;
use crate::error::{Error, Result};
use crate::tensor::{Constant, DType, Store, checked_len};

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// The tensors of a safetensors file, as handles. Their bytes are read when they are uploaded.
///
/// ```no_run
/// use tilewright::{Graph, Weights};
///
/// let weights = Weights::open("model.safetensors")?;
/// let g = Graph::new();
/// let table = g.constant(weights.get("embeddings.weight")?);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Weights {
    path: PathBuf,
    /// A tensor that cannot be used is an error only for whoever asks for it.
    tensors: BTreeMap<String, Result<Constant, String>>,
}

impl Weights {
    /// Opens a file, which stays open for as long as any of its handles lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (store, len) = store::open(path.as_ref())?;
        Self::parse(path.as_ref(), store, len)
    }

    /// Reads a file that is already in memory, as from `include_bytes!`.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        let len = bytes.as_ref().len() as u64;
        let path = Path::new("safetensors data");
        Self::parse(path, store::of(path, std::io::Cursor::new(bytes)), len)
    }

    fn parse(path: &Path, store: Arc<dyn Store>, len: u64) -> Result<Self> {
        let foreign = |why: &dyn Display| Error::file(path, format!("not a safetensors file: {why}"));
        let cut_short =
            |needed: u64| Error::file(path, format!("the file is cut short: it has {len} of {needed} bytes"));
        if len < 8 {
            return Err(foreign(&format!("it has only {len} bytes")));
        }
        let start = store.read(0, len.min(24) as usize)?;
        let header_len: u64 = bytemuck::pod_read_unaligned(&start[..8]);
        if header_len > LONGEST_HEADER {
            return Err(foreign(&format!("it starts with \"{}\"", start.escape_ascii())));
        }
        let data = 8 + header_len;
        if data > len {
            return Err(cut_short(data));
        }
        let header: Metadata =
            serde_json::from_slice(&store.read(8, header_len as usize)?).map_err(|error| foreign(&error))?;
        let needed = data.saturating_add(header.data_len() as u64);
        if needed > len {
            return Err(cut_short(needed));
        }
        let handle = |info: &safetensors::tensor::TensorInfo| {
            checked_len(&info.shape)?;
            Ok(Constant::stored(
                Arc::clone(&store),
                data + info.data_offsets.0 as u64,
                dtype(info.dtype)?,
                info.shape.clone(),
            ))
        };
        let tensors = header.tensors().into_iter().map(|(name, info)| (name, handle(info))).collect();
        Ok(Self { path: path.to_owned(), tensors })
    }

    /// The tensor called `name`. Each call gives the same weight.
    pub fn get(&self, name: &str) -> Result<Constant> {
        match self.tensors.get(name) {
            Some(Ok(constant)) => Ok(constant.clone()),
            Some(Err(reason)) => Err(Error::file(&self.path, format!("tensor {name:?}: {reason}"))),
            None => {
                Err(Error::file(&self.path, format!("none of its {} tensors is called {name:?}", self.tensors.len())))
            }
        }
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }
}

fn dtype(dtype: Dtype) -> Result<DType, String> {
    Ok(match dtype {
        Dtype::F32 => DType::F32,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::I8 => DType::I8,
        Dtype::U8 => DType::U8,
        Dtype::I32 => DType::I32,
        Dtype::U32 => DType::U32,
        Dtype::I64 => DType::I64,
        Dtype::BOOL => DType::Bool,
        other => {
            return Err(format!(
                "its dtype is {other}, and only F32, F16, BF16, I8, U8, I32, U32, I64 and BOOL are supported"
            ));
        }
    })
}
