//! Writes what a command makes.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::Result;

/// For a refusal before the work, rather than after it.
pub fn check_folder(path: &Path) -> Result {
    match path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        Some(folder) => Err(format!("writing {}: there is no folder {}", path.display(), folder.display()).into()),
        None => Ok(()),
    }
}

/// The file has another name until it is whole.
pub fn write(path: &Path, bytes: &[u8]) -> Result {
    check_folder(path)?;
    let save = || -> io::Result<()> {
        // Renaming would replace a device or a pipe.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return std::fs::write(path, bytes);
        }
        let mut partial =
            tempfile::Builder::new().make_in(path.parent().unwrap_or(path), |path| File::create_new(path))?;
        partial.write_all(bytes)?;
        Ok(partial.persist(path).map(drop)?)
    };
    Ok(save().map_err(|error| format!("writing {}: {}", path.display(), error.kind()))?)
}
