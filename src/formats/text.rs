//! Text files, such as a model's settings.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Result};

/// What a file holds, without the byte order mark that some editors add.
pub(crate) fn parsed<T: FromStr<Err: Display>>(path: &Path) -> Result<T> {
    let text = std::fs::read_to_string(path).map_err(|error| Error::file(path, error))?;
    text.trim_start_matches('\u{feff}').parse().map_err(|error| Error::file(path, error))
}
