//! The cache that Hugging Face's tools share. In a model's folder:
//!
//! - `refs/REVISION` holds a commit;
//! - `blobs/ETAG` holds the bytes of a file, and `blobs/ETAG.incomplete` those of a download so far;
//! - `snapshots/COMMIT/FILE` is a link to a blob;
//! - `.no_exist/COMMIT/FILE` says that the commit has no such file;
//! - `trees/COMMIT.json`, which `snapshot_download` writes, lists the files that it has.
//!
//! Whoever downloads a blob holds a lock on `.locks/MODEL/ETAG.lock`, beside that folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest;

use super::download::{disk_failure, download, hex};
use super::http::{Client, Failure, TICK};
use super::remote::Remote;
use crate::support::progress::Listener;
use crate::support::saving::save;

/// One model's part of the cache.
pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

/// What the cache knows of a file.
pub(super) enum Entry {
    At(PathBuf),
    /// The model has it, and the cache does not.
    Missing,
    Absent,
    Unknown,
}

impl Cache {
    pub fn new(root: &Path, model: &str) -> Self {
        let name = format!("models--{}", model.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub fn commit(&self, revision: &str) -> Option<String> {
        let named = fs::read_to_string(self.folder.join("refs").join(revision)).ok().map(|own| own.trim().to_owned());
        named.into_iter().chain([revision.to_owned()]).find(|commit| is_hash(commit) && commit.len() == 40)
    }

    /// If the cache cannot be written, that only costs asking the hub again.
    pub fn set_commit(&self, revision: &str, commit: &str) {
        if revision != commit {
            _ = save(&self.folder.join("refs").join(revision), commit);
        }
    }

    fn path(&self, part: &str, commit: &str, name: &str) -> PathBuf {
        self.folder.join(part).join(commit).join(name)
    }

    pub fn entry(&self, commit: &str, name: &str) -> Entry {
        let snapshot = self.path("snapshots", commit, name);
        if snapshot.is_file() {
            return Entry::At(snapshot);
        }
        match self.lists(commit, name) {
            Some(true) => Entry::Missing,
            Some(false) => Entry::Absent,
            None if self.path(".no_exist", commit, name).is_file() => Entry::Absent,
            None => Entry::Unknown,
        }
    }

    fn lists(&self, commit: &str, name: &str) -> Option<bool> {
        let tree = fs::read(self.folder.join("trees").join(format!("{commit}.json"))).ok()?;
        let tree: serde_json::Value = serde_json::from_slice(&tree).ok()?;
        Some(tree["files"].as_object().filter(|_| tree["format_version"] == 1)?.contains_key(name))
    }

    pub fn note_absence(&self, commit: &str, name: &str) {
        _ = save(&self.path(".no_exist", commit, name), "");
    }

    pub fn has_weights(&self, commit: &str) -> bool {
        has_weights(&self.path("snapshots", commit, ""))
    }

    pub fn store(
        &self,
        client: &Client,
        remote: &Remote,
        [commit, name]: [&str; 2],
        listener: &mut Listener,
    ) -> Result<PathBuf, Failure> {
        let snapshot = self.path("snapshots", commit, name);
        let etag = remote.etag.as_ref().filter(|etag| is_hash(etag));
        let unnamed = || hex(digest::digest(&digest::SHA256, format!("{commit}/{name}").as_bytes()));
        let (key, blobs) = (etag.cloned().unwrap_or_else(unnamed), self.folder.join("blobs"));
        let is_linked = cfg!(unix) && etag.is_some();
        let path = if is_linked { blobs.join(&key) } else { snapshot.clone() };
        if !path.is_file() {
            let _lock = self.lock(&key, client)?;
            for folder in [&blobs, snapshot.parent().unwrap_or(&blobs)] {
                fs::create_dir_all(folder).map_err(disk_failure(folder))?;
            }
            // Another process may have had the lock for this very file.
            if !path.is_file() {
                download(client, remote, [&blobs.join(format!("{key}.incomplete")), &path], listener)?;
            }
        }
        if is_linked {
            let up = std::iter::repeat_n("..", 1 + Path::new(name).components().count());
            link(&PathBuf::from_iter(up.chain(["blobs", &key])), &snapshot).map_err(disk_failure(&snapshot))?;
        }
        Ok(snapshot)
    }

    fn lock(&self, key: &str, client: &Client) -> Result<File, Failure> {
        let path = self.locks.join(format!("{key}.lock"));
        let file = fs::create_dir_all(&self.locks).and_then(|()| File::create(&path)).map_err(disk_failure(&path))?;
        // Any other error means a disk that has no locks.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            client.sleep(TICK)?;
        }
        Ok(file)
    }
}

fn has_weights(folder: &Path) -> bool {
    folder.read_dir().into_iter().flatten().flatten().any(|entry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => has_weights(&entry.path()),
        _ => {
            entry.path().extension().is_some_and(|own| ["onnx", "safetensors", "gguf"].iter().any(|kind| own == *kind))
        }
    })
}

/// What a server names becomes a part of a path, so it is held to this.
pub(super) fn is_hash(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    // Another process may be making the same link.
    let is_there = || fs::read_link(path).is_ok_and(|own| own == target);
    if !is_there() {
        _ = fs::remove_file(path);
    }
    std::os::unix::fs::symlink(target, path).or_else(|error| if is_there() { Ok(()) } else { Err(error) })
}

#[cfg(not(unix))]
fn link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
