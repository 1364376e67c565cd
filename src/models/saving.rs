//! Writes a file whole, or not at all. The crate's own helper for that is not public, so these models cannot call it.

use std::io::Write;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = |mut file: AtomicWriteFile| file.write_all(bytes).and_then(|()| file.commit());
    AtomicWriteFile::open(path).and_then(write).map_err(|error| Error::file(path, error))
}
