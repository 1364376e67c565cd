//! Reads the header of a safetensors file, and leaves the tensors where they lie.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use safetensors::Dtype;
use safetensors::tensor::Metadata;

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

struct Opened<R> {
    path: PathBuf,
    reader: Mutex<R>,
}

fn file_error(path: &Path, reason: impl Display) -> Error {
    Error::File { path: path.to_owned(), reason: reason.to_string() }
}

impl<R: Read + Seek + Send> Store for Opened<R> {
    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut reader = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = vec![0; len];
        let read = reader.seek(SeekFrom::Start(offset)).and_then(|_| reader.read_exact(&mut bytes));
        read.map_err(|error| file_error(&self.path, format!("reading {len} bytes at {offset}: {error}")))?;
        Ok(bytes)
    }
}

impl Weights {
    /// Opens a file, which stays open for as long as any of its handles lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| file_error(path, error))?;
        let len = file.metadata().map_err(|error| file_error(path, error))?.len();
        Self::parse(path, file, len)
    }

    /// Reads a file that is already in memory, as from `include_bytes!`.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        let len = bytes.as_ref().len() as u64;
        Self::parse(Path::new("safetensors data"), std::io::Cursor::new(bytes), len)
    }

    fn parse(path: &Path, reader: impl Read + Seek + Send + 'static, len: u64) -> Result<Self> {
        let store: Arc<dyn Store> = Arc::new(Opened { path: path.to_owned(), reader: Mutex::new(reader) });
        let foreign = |why: &dyn Display| file_error(path, format!("not a safetensors file: {why}"));
        let cut_short =
            |needed: u64| file_error(path, format!("the file is cut short: it has {len} of {needed} bytes"));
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
            Some(Err(reason)) => Err(file_error(&self.path, format!("tensor {name:?}: {reason}"))),
            None => {
                Err(file_error(&self.path, format!("none of its {} tensors is called {name:?}", self.tensors.len())))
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
        Dtype::I32 => DType::I32,
        Dtype::U32 => DType::U32,
        Dtype::I64 => DType::I64,
        Dtype::BOOL => DType::Bool,
        other => return Err(format!("its dtype is {other}, and only F32, F16, I32, U32, I64 and BOOL are supported")),
    })
}
