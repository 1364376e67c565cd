//! Writes a plan and its shaders to a folder, for a person to read.

use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use crate::compile::Plan;
use crate::error::Result;
use crate::support::saving;

/// Files are named by their contents, so that runs and sessions can share a folder.
pub(super) fn write(plan: &Plan, kind: &str, folder: &Path) -> Result<()> {
    let save = |kind: &str, extension: &str, text: &str| {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(text) as u32;
        let name = format!("{kind}-{hash:08x}.{extension}");
        saving::save(&folder.join(&name), text).map(|()| name)
    };
    let mut text = format!("{plan}\nshaders:\n");
    for (index, dispatch) in plan.dispatches.iter().enumerate() {
        let file = save(dispatch.shader.template.name, "wgsl", &dispatch.shader.source()?)?;
        _ = writeln!(text, "{index:>4}  {file}, for {}", plan.describe(index).nodes.join(", "));
    }
    save(kind, "txt", &text).map(drop)
}
