//! The tensors of a safetensors or GGUF file, and of its other shards.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;

use super::header::Header;
use super::{File, gguf, safetensors};
use crate::error::{Error, Result};
use crate::support::paths::stays_inside;
use crate::tensor::{Constant, Store, Tensor, TensorInfo, checked_len};

/// The tensors of a safetensors or GGUF file, as handles. Their bytes are read when they are uploaded.
///
/// ```no_run
/// use tilewright::{Graph, Weights};
///
/// let weights = Weights::open("model.safetensors")?;
/// let g = Graph::new();
/// let table = g.constant(weights.get("embeddings.weight")?);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone)]
pub struct Weights {
    path: PathBuf,
    header: Arc<Header>,
}

impl Weights {
    /// Opens a file, which stays open for as long as any of its handles lives.
    ///
    /// For a model in shards, give its `model.safetensors.index.json`, or any of its GGUF files.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(File::open(path.as_ref())?, &mut |shard| File::open(&path.as_ref().with_file_name(shard)))
    }

    /// Reads a file that is already in memory, as from `include_bytes!`.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        Self::open_with(File::in_memory("weights in memory", bytes), &mut |_| unreachable!("that is no shard's name"))
    }

    /// Writes a safetensors file, whole or not at all.
    #[cfg(not(target_family = "wasm"))]
    pub fn save(
        path: impl AsRef<Path>,
        tensors: &[(impl AsRef<str>, Tensor)],
        metadata: &[(&str, &str)],
    ) -> Result<()> {
        crate::support::saving::save(path.as_ref(), Self::encode(tensors, metadata)?)
    }

    /// The bytes of a safetensors file.
    pub fn encode(tensors: &[(impl AsRef<str>, Tensor)], metadata: &[(&str, &str)]) -> Result<Vec<u8>> {
        safetensors::encode(tensors.iter().map(|(name, tensor)| (name.as_ref(), tensor)), metadata)
    }

    /// `beside` finds a shard by its name.
    pub(crate) fn open_with(file: File, beside: &mut dyn FnMut(&str) -> Result<File>) -> Result<Self> {
        let mut header = Header::default();
        match shards(&file)? {
            Some(names) => names.iter().try_for_each(|name| read(&beside(name)?, &mut header))?,
            None => read(&file, &mut header)?,
        }
        Ok(Self { path: file.path, header: Arc::new(header) })
    }

    /// The tensor called `name`. Each call gives the same weight.
    pub fn get(&self, name: &str) -> Result<Constant> {
        let constant = self.handle(name)?;
        checked_len(constant.shape())
            .map_err(|reason| Error::file(&self.path, format!("tensor {name:?}: {reason}")))?;
        Ok(constant)
    }

    /// A range of a tensor's first axis. The whole may have up to 2³² elements, which is twice what a graph takes.
    pub fn rows(&self, name: &str, rows: Range<usize>) -> Result<Constant> {
        let whole = self.handle(name)?;
        let Some((_, row)) = whole.shape().split_first().filter(|(len, _)| rows.start <= rows.end && rows.end <= **len)
        else {
            return Err(Error::file(&self.path, format!("tensor {name:?}: {whole:?} has no rows {rows:?}")));
        };
        let width: usize = row.iter().product();
        whole
            .format()
            .map_or(Ok(()), |format| format.check_rows(&[width]))
            .map_err(|reason| Error::Tensor { reason })?;
        whole.part(rows.start * width..rows.end * width).reshape([&[rows.len()], row].concat())
    }

    /// False if [only headers](crate::Repository::headers_only) were downloaded. Its tensors can then not be read.
    pub fn has_bytes(&self) -> bool {
        !self.header.lacks_bytes
    }

    fn handle(&self, name: &str) -> Result<Constant> {
        let tensors = &self.header.tensors;
        match tensors.get(name) {
            Some((_, Ok(constant))) => Ok(constant.clone()),
            Some((_, Err(reason))) => Err(Error::file(&self.path, format!("tensor {name:?}: {reason}"))),
            None => Err(Error::file(&self.path, format!("none of its {} tensors is called {name:?}", tensors.len()))),
        }
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.header.tensors.keys().map(String::as_str)
    }

    /// Each tensor's name, type and shape, sorted by name.
    pub fn tensors(&self) -> impl Iterator<Item = &TensorInfo> {
        self.header.tensors.values().map(|(info, _)| info)
    }

    /// Each key of the file's metadata, with its value as JSON.
    pub fn metadata(&self) -> impl Iterator<Item = (&str, String)> {
        self.header.metadata.iter().map(|(key, value)| (key.as_str(), value.to_string()))
    }

    /// The file that it was opened by. For one that is not on disk, this is only a name for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its [`metadata`](Self::metadata), as `serde_json` holds it.
    pub fn metadata_json(&self) -> &serde_json::Map<String, Json> {
        &self.header.metadata
    }
}

fn read(file: &File, header: &mut Header) -> Result<()> {
    let is_gguf = file.len() >= 4 && file.read(0, 4)? == gguf::MAGIC;
    if is_gguf { gguf::read(file, header) } else { safetensors::read(file, header) }
}

/// The names of all the shards, if `file` is an index or is named as one of several GGUF files.
fn shards(file @ File { path, .. }: &File) -> Result<Option<BTreeSet<String>>> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return Ok(path.file_name().and_then(|name| numbered_shards(name.to_str()?)));
    }
    let index = file.json()?;
    let name = |name: &Json| name.as_str().filter(|name| stays_inside(name)).map(str::to_owned);
    let names: Option<BTreeSet<_>> = index["weight_map"].as_object().and_then(|map| map.values().map(name).collect());
    names
        .map(Some)
        .ok_or_else(|| file.error("it has no weight_map of files beside it. For a whole model, give its folder"))
}

/// From `NAME-00001-of-00003.gguf`.
fn numbered_shards(name: &str) -> Option<BTreeSet<String>> {
    let (name, extension) = name.rsplit_once('.').filter(|(_, extension)| extension.eq_ignore_ascii_case("gguf"))?;
    let (own, count) = name.rsplit_once("-of-")?;
    let number = |digits: &str| digits.parse::<u16>().ok().filter(|&number| number > 0 && digits.len() == 5);
    let (stem, _) = own.rsplit_once('-').filter(|(_, own)| number(own).is_some())?;
    Some((1..=number(count)?).map(|own| format!("{stem}-{own:05}-of-{count}.{extension}")).collect())
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Weights({} tensors of {})", self.header.tensors.len(), self.path.display())
    }
}
