//! Writes a file whole, or not at all.

use std::io::{self, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::error::{Error, Result};

/// The file appears once `fill` has succeeded. On Linux it has no name until then, so a killed process leaves nothing.
pub(crate) fn save_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let (folder, failed) = (path.parent().unwrap_or(path), |error: io::Error| Error::file(path, error));
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::file(folder, format!("it cannot be made a folder: {error}")))?;
    let mut file = AtomicWriteFile::open(path).map_err(failed)?;
    fill(&mut file)?;
    file.commit().map_err(failed)
}

pub(crate) fn save(path: &Path, text: &str) -> Result<()> {
    save_with(path, |file| file.write_all(text.as_bytes()).map_err(|error| Error::file(path, error)))
}
