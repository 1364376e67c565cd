//! A model's files, in a folder or on the hub.

#[cfg(feature = "hub")]
mod cache;
#[cfg(feature = "hub")]
mod download;
#[cfg(feature = "hub")]
mod environment;
#[cfg(feature = "hub")]
mod http;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "hub")]
mod ranges;
#[cfg(feature = "hub")]
mod remote;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::error::{Error, Result};
use crate::io::formats::{Contents, File};
use crate::support::cancel::Cancel;
use crate::support::paths::stays_inside;
use crate::support::progress::{Listener, Progress};

/// The files of a model: a folder, or a name on the Hugging Face hub such as `Xenova/all-MiniLM-L6-v2`.
///
/// A file from the hub is downloaded when it is first asked for, into the cache that Hugging Face's own
/// tools use. What is in that cache is used without asking the hub for anything newer, unless it is told to
/// [`refresh`](Self::refresh). A download that was interrupted goes on from where it stopped.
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
    options: HubOptions,
    listener: Listener,
    own_files: Option<Box<Finder>>,
    other_models: Option<Box<Opener>>,
    /// How much a file that may be lacking is needed.
    optional: Need,
    #[cfg(feature = "hub")]
    hub: Option<hub::Hub>,
}

type Finder = dyn FnMut(&str) -> io::Result<Option<Arc<dyn Contents>>> + Send;
type Opener = dyn FnMut(&str) -> Repository + Send;

/// What is None is left to the environment.
#[derive(Clone, Default)]
struct HubOptions {
    revision: Option<String>,
    offline: Option<bool>,
    cache_folder: Option<PathBuf>,
    token: Option<String>,
    refresh: bool,
    headers_only: bool,
    cancel: Cancel,
}

impl HubOptions {
    fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    /// The model may lack it.
    Optional,
    /// The model itself may be gone, or closed to us.
    IfAccessible,
    /// It is worth no failure or wait, even if the model is known to have it.
    #[cfg_attr(not(feature = "text"), allow(dead_code))]
    Hint,
}

impl Repository {
    /// A folder, if there is one at that path, and otherwise a name on the hub.
    pub fn new(folder_or_name: impl AsRef<Path>) -> Self {
        Self {
            place: folder_or_name.as_ref().to_owned(),
            options: HubOptions::default(),
            listener: Box::new(|_| {}),
            own_files: None,
            other_models: None,
            optional: Need::Optional,
            #[cfg(feature = "hub")]
            hub: None,
        }
    }

    /// Files that the app holds itself. `find` gives one by its path, if there is one. `name` is for messages.
    pub fn with_files(
        name: &str,
        find: impl FnMut(&str) -> io::Result<Option<Arc<dyn Contents>>> + Send + 'static,
    ) -> Self {
        Self { own_files: Some(Box::new(find)), ..Self::new(name) }
    }

    /// For an app that fetches from the hub itself: `open` gives another model's files by its name there. An
    /// [`Embedder`](crate::Embedder) looks in the model that this one was exported from for settings that it lacks.
    #[must_use]
    pub fn with_other_models(self, open: impl FnMut(&str) -> Self + Send + 'static) -> Self {
        Self { other_models: Some(Box::new(open)), ..self }
    }

    /// A branch, tag or commit on the hub, in place of `main`.
    #[must_use]
    pub fn revision(self, revision: impl Into<String>) -> Self {
        self.changed(|options| options.revision = Some(revision.into()))
    }

    /// Whether to use only the cache. By default, `HF_HUB_OFFLINE` or `TRANSFORMERS_OFFLINE` says.
    #[must_use]
    pub fn offline(self, offline: bool) -> Self {
        self.changed(|options| options.offline = Some(offline))
    }

    /// Whether to ask the hub for the revision's newest commit. Files that have not changed are not downloaded again.
    #[must_use]
    pub fn refresh(self, refresh: bool) -> Self {
        self.changed(|options| options.refresh = refresh)
    }

    /// Whether to download only the header of a safetensors or GGUF file that is not in the cache. That is enough for a
    /// [`Checkpoint`](crate::Checkpoint) to say whether the model runs and what memory it needs, but not to run it.
    #[must_use]
    pub fn headers_only(self, headers_only: bool) -> Self {
        self.changed(|options| options.headers_only = headers_only)
    }

    /// Where the cache is, in place of `HF_HUB_CACHE` or `~/.cache/huggingface/hub`.
    #[must_use]
    pub fn cache_folder(self, folder: impl Into<PathBuf>) -> Self {
        self.changed(|options| options.cache_folder = Some(folder.into()))
    }

    /// The token for a private or gated model, in place of `HF_TOKEN` or the saved one.
    #[must_use]
    pub fn token(self, token: impl Into<String>) -> Self {
        self.changed(|options| options.token = Some(token.into()))
    }

    /// Lets another thread stop a download, which then gives [`Error::Cancelled`]. What has arrived is kept.
    #[must_use]
    pub fn cancel(self, cancel: &Cancel) -> Self {
        self.changed(|options| options.cancel = cancel.clone())
    }

    fn changed(mut self, change: impl FnOnce(&mut HubOptions)) -> Self {
        change(&mut self.options);
        #[cfg(feature = "hub")]
        self.hub.take();
        self
    }

    /// Calls `listener` while a file is downloaded.
    #[must_use]
    pub fn on_progress(self, listener: impl FnMut(Progress) + Send + 'static) -> Self {
        Self { listener: Box::new(listener), ..self }
    }

    /// Where one of its files is on disk, such as `onnx/model.onnx`.
    pub fn file(&mut self, name: &str) -> Result<PathBuf> {
        let file = self.open(name).inspect(|_| self.finish())?;
        if file.is_on_disk { Ok(file.path) } else { Err(file.error("it is not on disk")) }
    }

    /// Opens one of its files, wherever it lies.
    pub fn open(&mut self, name: &str) -> Result<File> {
        self.find(name)?.ok_or_else(|| self.lacks(&format!("file {name:?}")))
    }

    /// The error that says that it has no `what`, and where that was looked for.
    pub fn lacks(&self, what: &str) -> Error {
        let place = match self.own_files {
            Some(_) => "it has",
            None if self.place.is_dir() => "the folder has",
            None => "there is no such folder, and on the hub it has",
        };
        Error::file(&self.place, format!("{place} no {what}"))
    }

    /// The sorted names in a folder that end so, in any case. The hub's are not listed.
    pub fn names_ending(&self, end: &str) -> Vec<String> {
        if cfg!(target_family = "wasm") || self.own_files.is_some() {
            return Vec::new();
        }
        let names = self.place.read_dir().into_iter().flatten().flatten().flat_map(|own| own.file_name().into_string());
        // macOS leaves a hidden twin of each file on other systems' disks.
        let mut names =
            Vec::from_iter(names.filter(|own| own.to_ascii_lowercase().ends_with(end) && !own.starts_with('.')));
        names.sort();
        names
    }

    /// Reads its `onnx/model.onnx`, or else its `model.onnx`, or else a folder's only ONNX file.
    #[cfg(feature = "onnx")]
    pub fn onnx(&mut self) -> Result<crate::OnnxModel> {
        let name = self.first_of(["onnx/model.onnx", "model.onnx"], ".onnx")?;
        self.onnx_file(&name)
    }

    /// Reads one of its ONNX files, with any external data.
    #[cfg(feature = "onnx")]
    pub fn onnx_file(&mut self, name: &str) -> Result<crate::OnnxModel> {
        crate::OnnxModel::open_with(self.open(name)?, &mut |data| self.file_beside(name, data))
            .inspect(|_| self.finish())
    }

    /// Reads the headers of its `model.safetensors`, or of all the shards of that, or else of a folder's only such file.
    #[cfg(feature = "weights")]
    pub fn weights(&mut self) -> Result<crate::Weights> {
        let name = self.first_of(["model.safetensors", "model.safetensors.index.json"], ".safetensors")?;
        self.weights_file(&name)
    }

    /// Reads the header of one of its safetensors or GGUF files, with any other shards.
    #[cfg(feature = "weights")]
    pub fn weights_file(&mut self, name: &str) -> Result<crate::Weights> {
        crate::Weights::open_with(self.open(name)?, &mut |shard| self.file_beside(name, shard))
            .inspect(|_| self.finish())
    }

    fn file_beside(&mut self, name: &str, other: &str) -> Result<File> {
        let folder = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        self.open(&format!("{folder}{}", other.trim_start_matches("./")))
    }

    fn first_of(&mut self, names: [&str; 2], extension: &str) -> Result<String> {
        for name in names {
            if self.optional_file(name)?.is_some() {
                return Ok(name.to_owned());
            }
        }
        if let [only] = &self.names_ending(extension)[..] {
            return Ok(only.clone());
        }
        // If the hub could not be asked, this says so.
        self.find(names[0])?;
        let advice = match self.names_ending("pytorch_model.bin").is_empty() {
            true => "Name the file to use",
            false => "Its pytorch_model.bin is a PyTorch pickle; export it as ONNX or safetensors",
        };
        Err(self.lacks(&format!("{}. {advice}", names.join(" or "))))
    }

    /// One of its JSON files, or null if it has none of that name.
    #[cfg(feature = "weights")]
    pub fn optional_json(&mut self, name: &str) -> Result<serde_json::Value> {
        self.optional_file(name)?.map_or(Ok(serde_json::Value::Null), |file| file.json())
    }

    /// As [`find`](Self::find), for one that a model may well lack. A cache that another tool filled has no record of
    /// that, so if the hub cannot be asked, one that is not there is taken not to exist.
    pub fn optional_file(&mut self, name: &str) -> Result<Option<File>> {
        self.look_for(name, self.optional)
    }

    /// As [`open`](Self::open), but None if it is known to have no such file.
    pub fn find(&mut self, name: &str) -> Result<Option<File>> {
        self.look_for(name, Need::Required)
    }

    /// Another model on the hub, if this one is from there. A folder never leads to the network.
    pub fn other_model(&mut self, name: &str) -> Option<Self> {
        #[cfg(feature = "hub")]
        if let Some(hub) = &self.hub {
            return Some(Self { hub: Some(hub.other(name)?), optional: Need::IfAccessible, ..Self::new(name) });
        }
        self.other_models.as_mut().map(|open| open(name))
    }

    /// Its `README.md`, unless that is not to be had at once.
    #[cfg(feature = "text")]
    pub fn card(&mut self) -> Result<String> {
        Ok(self.look_for("README.md", Need::Hint)?.and_then(|file| file.text().ok()).unwrap_or_default())
    }

    /// Whether a file was taken not to exist because the hub could not be asked.
    pub fn has_assumed(&self) -> bool {
        #[cfg(feature = "hub")]
        if let Some(hub) = &self.hub {
            return hub.has_assumed;
        }
        false
    }

    /// Whether it can lead to [other models](Self::other_model).
    pub fn has_other_models(&self) -> bool {
        self.is_on_hub() || self.other_models.is_some()
    }

    fn look_for(&mut self, name: &str, need: Need) -> Result<Option<File>> {
        if !stays_inside(name) {
            return Err(Error::file(&self.place, format!("{name:?} is not the path of a file inside it")));
        }
        let path = self.place.join(name);
        if let Some(find) = &mut self.own_files {
            return Ok(find(name).map_err(|error| Error::file(&path, error))?.map(|own| File::of(path, own)));
        }
        match self.place.metadata().ok().filter(|_| !self.is_on_hub()) {
            Some(folder) if folder.is_dir() => path.exists().then(|| File::open(&path)).transpose(),
            Some(_) => Err(Error::file(&self.place, "it is a file. Give the model's folder")),
            None => self.fetch(name, need),
        }
    }
}

#[cfg(feature = "hub")]
impl Repository {
    /// Whether it has been found to be.
    fn is_on_hub(&self) -> bool {
        self.hub.is_some()
    }

    fn finish(&mut self) {
        self.hub.iter_mut().for_each(hub::Hub::finish);
    }

    fn fetch(&mut self, name: &str, need: Need) -> Result<Option<File>> {
        let hub = self.hub.take().map_or_else(|| hub::Hub::open(&self.place, &self.options), Ok)?;
        self.hub.insert(hub).fetch(name, need, &mut self.listener)
    }
}

#[cfg(not(feature = "hub"))]
impl Repository {
    fn is_on_hub(&self) -> bool {
        false
    }

    fn finish(&mut self) {}

    fn fetch(&mut self, _: &str, _: Need) -> Result<Option<File>> {
        Err(Error::file(&self.place, "there is no such folder, and the `hub` feature is off"))
    }
}

impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Repository({} at {})", self.place.display(), self.options.revision())
    }
}
