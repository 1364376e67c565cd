//! A model's files, in a folder or on the hub.

#[cfg(feature = "hub")]
mod cache;
#[cfg(feature = "hub")]
mod download;

use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::paths::stays_inside;
use crate::progress::{Listener, Progress};

/// The files of a model: a folder, or a name on the Hugging Face hub such as `Xenova/all-MiniLM-L6-v2`.
///
/// A file from the hub is downloaded when it is first asked for, into the cache that Hugging Face's own
/// tools use. What is in that cache is used without asking the hub for anything newer.
///
/// ```no_run
/// use tilewright::{Gpu, Repository};
///
/// let model = Repository::new("Xenova/all-MiniLM-L6-v2").onnx()?;
/// let session = Gpu::new()?.load_with(&model, &Default::default())?;
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct Repository {
    place: PathBuf,
    revision: String,
    #[cfg_attr(not(feature = "hub"), allow(dead_code))]
    listener: Listener,
}

impl Repository {
    /// A folder, if there is one at that path, and otherwise a name on the hub.
    pub fn new(folder_or_name: impl AsRef<Path>) -> Self {
        Self { place: folder_or_name.as_ref().to_owned(), revision: "main".into(), listener: Box::new(|_| {}) }
    }

    /// A branch, tag or commit on the hub, in place of `main`.
    #[must_use]
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: revision.into(), ..self }
    }

    /// Calls `listener` while a file is downloaded.
    #[must_use]
    pub fn on_progress(self, listener: impl FnMut(Progress) + Send + 'static) -> Self {
        Self { listener: Box::new(listener), ..self }
    }

    /// Where one of its files is, such as `onnx/model.onnx`.
    pub fn file(&mut self, name: &str) -> Result<PathBuf> {
        self.find(name)?.ok_or_else(|| self.lacks(&format!("file {name:?}")))
    }

    pub(crate) fn lacks(&self, what: &str) -> Error {
        let place =
            if self.place.is_dir() { "the folder has" } else { "there is no such folder, and on the hub it has" };
        Error::file(&self.place, format!("{place} no {what}"))
    }

    /// Reads its `onnx/model.onnx`, or else its `model.onnx`.
    #[cfg(feature = "onnx")]
    pub fn onnx(&mut self) -> Result<crate::OnnxModel> {
        let name = self.first_of(["onnx/model.onnx", "model.onnx"])?;
        self.onnx_file(name)
    }

    /// Reads one of its ONNX files, with any external data.
    #[cfg(feature = "onnx")]
    pub fn onnx_file(&mut self, name: &str) -> Result<crate::OnnxModel> {
        crate::OnnxModel::open_with(&self.file(name)?, &mut |data| self.file_beside(name, data))
    }

    /// Reads the headers of its `model.safetensors`, or of all the shards of that.
    #[cfg(feature = "weights")]
    pub fn weights(&mut self) -> Result<crate::Weights> {
        let name = self.first_of(["model.safetensors", "model.safetensors.index.json"])?;
        self.weights_file(name)
    }

    /// Reads the header of one of its safetensors or GGUF files, with any other shards.
    #[cfg(feature = "weights")]
    pub fn weights_file(&mut self, name: &str) -> Result<crate::Weights> {
        crate::Weights::open_with(&self.file(name)?, &mut |shard| self.file_beside(name, shard))
    }

    #[cfg(any(feature = "onnx", feature = "weights"))]
    fn file_beside(&mut self, name: &str, other: &str) -> Result<PathBuf> {
        let folder = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        self.file(&format!("{folder}{}", other.trim_start_matches("./")))
    }

    #[cfg(any(feature = "onnx", feature = "weights"))]
    fn first_of(&mut self, names: [&'static str; 2]) -> Result<&'static str> {
        for name in names {
            if self.optional_file(name)?.is_some() {
                return Ok(name);
            }
        }
        // Offline, this says so.
        self.find(names[0])?;
        Err(self.lacks(&format!("{}. Name the file to use", names.join(" or "))))
    }

    /// One of its JSON files, or null if it has none of that name.
    #[cfg(any(feature = "text", feature = "llm"))]
    pub(crate) fn optional_json(&mut self, name: &str) -> Result<serde_json::Value> {
        self.optional_file(name)?.map_or(Ok(serde_json::Value::Null), |path| crate::formats::text::parsed(&path))
    }

    /// As [`file`](Self::file), for one that a model may lack. An offline cache that another tool
    /// filled has only what that tool wanted, so there a missing one is taken not to exist.
    #[cfg(any(feature = "onnx", feature = "weights"))]
    pub(crate) fn optional_file(&mut self, name: &str) -> Result<Option<PathBuf>> {
        match self.find(name) {
            #[cfg(feature = "hub")]
            Err(Error::Download { .. }) if download::is_offline() => Ok(None),
            found => found,
        }
    }

    fn find(&mut self, name: &str) -> Result<Option<PathBuf>> {
        if !stays_inside(name) {
            return Err(Error::file(&self.place, format!("{name:?} is not the path of a file inside it")));
        }
        if self.place.is_dir() {
            return Ok(Some(self.place.join(name)).filter(|path| path.exists()));
        }
        self.fetch(name)
    }

    #[cfg(feature = "hub")]
    fn fetch(&mut self, name: &str) -> Result<Option<PathBuf>> {
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let model = self.place.to_str().filter(|model| !self.place.exists() && model.splitn(2, '/').all(is_word));
        let model = model.ok_or_else(|| {
            Error::file(&self.place, "it is neither a folder nor a name on the hub, such as owner/model")
        })?;
        if !stays_inside(&self.revision) {
            return Err(Error::file(&self.place, format!("{:?} is not a revision", self.revision)));
        }
        cache::Cache::of(model)?.fetch(&self.revision, name, &mut self.listener)
    }

    #[cfg(not(feature = "hub"))]
    fn fetch(&mut self, _: &str) -> Result<Option<PathBuf>> {
        Err(Error::file(&self.place, "there is no such folder, and the `hub` feature is off"))
    }
}

impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Repository({} at {})", self.place.display(), self.revision)
    }
}
