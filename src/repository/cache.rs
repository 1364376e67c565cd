//! The cache that Hugging Face's tools share. In a model's folder:
//!
//! - `refs/REVISION` holds a commit;
//! - `blobs/ETAG` holds the bytes of a file;
//! - `snapshots/COMMIT/FILE` is a link to a blob;
//! - `.no_exist/COMMIT/FILE` says that the commit has no such file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::download::Remote;
use super::http::variable;
use crate::error::{Error, Result};
use crate::progress::Listener;
use crate::saving::save;

pub(super) struct Cache<'a> {
    model: &'a str,
    folder: PathBuf,
    token: Option<String>,
}

impl<'a> Cache<'a> {
    pub fn of(model: &'a str) -> Result<Self> {
        let path = |name| variable(name).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or(caches.map(|caches| caches.join("huggingface")));
        let root =
            path("HF_HUB_CACHE").or(path("HUGGINGFACE_HUB_CACHE")).or(home.as_ref().map(|home| home.join("hub")));
        let root = root
            .ok_or_else(|| Error::file(Path::new(model), "there is no home folder to download it to: set HF_HOME"))?;
        let saved = path("HF_TOKEN_PATH")
            .or(home.map(|home| home.join("token")))
            .and_then(|path| fs::read_to_string(path).ok());
        let token = variable("HF_TOKEN").or(saved).map(|token| token.trim().to_owned()).filter(|own| !own.is_empty());
        Ok(Self { model, folder: root.join(format!("models--{}", model.replace('/', "--"))), token })
    }

    /// None if the model has no such file.
    pub fn fetch(&self, revision: &str, name: &str, listener: &mut Listener) -> Result<Option<PathBuf>> {
        let reference = self.folder.join("refs").join(revision);
        let known = fs::read_to_string(&reference).ok().map(|commit| commit.trim().to_owned());
        let commit =
            known.into_iter().chain([revision.to_owned()]).find(|commit| is_hash(commit) && commit.len() == 40);
        let within = |part: &str, commit: &str| self.folder.join(part).join(commit).join(name);
        match commit.as_deref() {
            Some(commit) if within("snapshots", commit).is_file() => return Ok(Some(within("snapshots", commit))),
            Some(commit) if within(".no_exist", commit).is_file() => return Ok(None),
            _ => {}
        }
        // All of a model's files come from one commit.
        let mut remote = Remote::find(self.model, commit.as_deref().unwrap_or(revision), name, self.token.as_deref())?;
        // A 404 that names no commit may be a proxy's, so it is not remembered.
        let Some(commit) = remote.commit.take().filter(|commit| is_hash(commit)).map(|named| commit.unwrap_or(named))
        else {
            return if remote.exists {
                Err(remote.error("the answer names no commit, so it may be a proxy's page and not the hub's"))
            } else {
                Ok(None)
            };
        };
        if commit != revision {
            save(&reference, &commit)?;
        }
        if !remote.exists {
            return save(&within(".no_exist", &commit), "").map(|()| None);
        }
        let snapshot = within("snapshots", &commit);
        match remote.etag.take().filter(|etag| cfg!(unix) && is_hash(etag)) {
            Some(etag) => {
                let blob = self.folder.join("blobs").join(&etag);
                if !blob.is_file() {
                    remote.download(&blob, listener)?;
                }
                let to_blob = PathBuf::from_iter(
                    std::iter::repeat_n("..", 1 + Path::new(name).components().count()).chain(["blobs", &etag]),
                );
                link(&to_blob, &snapshot).map_err(|error| Error::file(&snapshot, error))?;
            }
            None => remote.download(&snapshot, listener)?,
        }
        Ok(Some(snapshot))
    }
}

/// What a server names becomes a part of a path, so it is held to this.
fn is_hash(text: &str) -> bool {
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
