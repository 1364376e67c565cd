//! Names of files that come from other files, or from a server.

use std::path::{Component, Path};

pub(crate) fn stays_inside(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

/// Whether `file` is still with `model` once links are followed: in its folder, in the folder that it links to, or among
/// the blobs of the hub's cache that holds it. A link in an archive could otherwise make any file a weight.
pub(crate) fn lies_with(model: &Path, file: &Path) -> bool {
    let (Ok(named), Ok(real), Ok(file)) = (std::path::absolute(model), model.canonicalize(), file.canonicalize())
    else {
        return false;
    };
    let folder = named.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or(named);
    let is_cached = |snapshots: &&Path| {
        let owner = snapshots.parent().and_then(Path::file_name);
        snapshots.ends_with("snapshots") && owner.is_some_and(|name| name.as_encoded_bytes().starts_with(b"models--"))
    };
    // Its blobs are the model's own, or are shared by all models.
    let above =
        folder.ancestors().find(is_cached).into_iter().flat_map(|snapshots| snapshots.ancestors().skip(1).take(2));
    let blobs = above.map(|own| own.join("blobs"));
    blobs.chain([folder.clone(), real.with_file_name("")]).any(|root| file.starts_with(root))
}
