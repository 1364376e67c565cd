//! Writes a file whole, or not at all.

use std::io::Write;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::error::{Error, Result};

/// On Linux the file has no name until it is whole, so a killed process leaves nothing.
pub(crate) fn save(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::file(folder, format!("it cannot be made a folder: {error}")))?;
    let write = |mut file: AtomicWriteFile| file.write_all(contents.as_ref()).and_then(|()| file.commit());
    AtomicWriteFile::open(path).and_then(write).map_err(|error| Error::file(path, error))
}
