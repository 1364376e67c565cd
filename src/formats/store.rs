//! Files whose bytes stay where they are until they are uploaded.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Error, Result};
use crate::tensor::Store;

struct Opened<R> {
    path: PathBuf,
    reader: Mutex<R>,
}

impl<R: Read + Seek + Send> Store for Opened<R> {
    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut reader = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = vec![0; len];
        let read = reader.seek(SeekFrom::Start(offset)).and_then(|_| reader.read_exact(&mut bytes));
        read.map_err(|error| Error::file(&self.path, format!("reading {len} bytes at {offset}: {error}")))?;
        Ok(bytes)
    }
}

/// `path` is only for messages.
pub(crate) fn of(path: &Path, reader: impl Read + Seek + Send + 'static) -> Arc<dyn Store> {
    Arc::new(Opened { path: path.to_owned(), reader: Mutex::new(reader) })
}

/// A file and its length.
pub(crate) fn open(path: &Path) -> Result<(Arc<dyn Store>, u64)> {
    let (file, len) = open_file(path)?;
    Ok((of(path, file), len))
}

pub(crate) fn open_file(path: &Path) -> Result<(File, u64)> {
    let metadata = std::fs::metadata(path).map_err(|error| Error::file(path, error))?;
    if !metadata.is_file() {
        return Err(Error::file(path, if metadata.is_dir() { "it is a folder" } else { "it is not a plain file" }));
    }
    Ok((File::open(path).map_err(|error| Error::file(path, error))?, metadata.len()))
}
