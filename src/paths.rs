//! Names of files that come from other files, or from a server.

use std::path::{Component, Path};

pub(crate) fn stays_inside(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}
