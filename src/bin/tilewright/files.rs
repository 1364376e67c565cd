//! The names of files, and writing what a command makes.

use std::io::{self, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::Result;

pub fn has_extension(path: &Path, any_of: &[&str]) -> bool {
    path.extension().is_some_and(|own| any_of.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

/// For a refusal before the work, rather than after it.
pub fn check_folder(path: &Path) -> Result {
    let names_a_folder = path.to_string_lossy().ends_with(std::path::is_separator);
    let folder = if names_a_folder { Some(path) } else { path.parent() };
    match folder.filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        Some(folder) => Err(format!("writing {}: there is no folder {}", path.display(), folder.display()).into()),
        None => Ok(()),
    }
}

/// The file appears only when it is whole. A link is followed.
pub fn write(path: &Path, bytes: &[u8]) -> Result {
    check_folder(path)?;
    let save = || -> io::Result<()> {
        // Renaming would replace a device or a pipe.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return std::fs::write(path, bytes);
        }
        let mut file = AtomicWriteFile::open(if path.is_symlink() { path.canonicalize()? } else { path.into() })?;
        file.write_all(bytes)?;
        file.commit()
    };
    Ok(save().map_err(|error| format!("writing {}: {}", path.display(), error.kind()))?)
}
