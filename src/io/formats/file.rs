//! Files whose bytes stay where they are until they are needed.

use std::fmt::Display;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Error, Result};
use crate::tensor::{Arrival, Store};

/// The bytes of a file that an app holds itself, as in an archive or a browser: see
/// [`Repository::with_files`](crate::Repository::with_files).
///
/// Where bytes take time to come, `read` may fetch them in the background and fail meanwhile. An upload of
/// weights then waits for their [`arrival`](Self::arrival). Any other call fails, and can be made again.
pub trait Contents: Send + Sync {
    /// The number of bytes.
    fn size(&self) -> u64;

    /// Fills `bytes` from `offset` on.
    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;

    /// Waits for the bytes that reads have missed, and says whether any came.
    fn arrival(&self) -> Pin<Box<dyn Future<Output = bool> + Send + '_>> {
        Box::pin(async { false })
    }
}

struct Seeking<R>(Mutex<R>, u64);

impl<R: Read + Seek + Send> Contents for Seeking<R> {
    fn size(&self) -> u64 {
        self.1
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut reader = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reader.seek(SeekFrom::Start(offset)).and_then(|_| reader.read_exact(bytes))
    }
}

/// One of a [`Repository`](crate::Repository)'s files, which is open.
#[derive(Clone)]
pub struct File {
    /// Unless it is on disk, this is only for messages.
    pub(crate) path: PathBuf,
    pub(crate) is_on_disk: bool,
    /// Whether each read is a request to the hub, which suits only a header.
    pub(crate) is_remote: bool,
    contents: Arc<dyn Contents>,
}

impl File {
    /// Opens a file on disk.
    pub fn open(path: &Path) -> Result<Self> {
        let metadata = std::fs::metadata(path).map_err(|error| Error::file(path, error))?;
        if !metadata.is_file() {
            return Err(Error::file(path, if metadata.is_dir() { "it is a folder" } else { "it is not a plain file" }));
        }
        let file = std::fs::File::open(path).map_err(|error| Error::file(path, error))?;
        Ok(Self { is_on_disk: true, ..Self::of(path, Arc::new(Seeking(Mutex::new(file), metadata.len()))) })
    }

    pub(crate) fn of(path: impl Into<PathBuf>, contents: Arc<dyn Contents>) -> Self {
        Self { path: path.into(), is_on_disk: false, is_remote: false, contents }
    }

    /// What stands for a remote file's tensors.
    #[cfg(feature = "weights")]
    pub(crate) fn unreadable(&self) -> Self {
        struct Unread;
        impl Contents for Unread {
            fn size(&self) -> u64 {
                0
            }

            fn read(&self, _: u64, _: &mut [u8]) -> io::Result<()> {
                Err(io::Error::other("only its header was downloaded"))
            }
        }
        Self::of(&self.path, Arc::new(Unread))
    }

    pub(crate) fn in_memory(name: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        let len = bytes.as_ref().len() as u64;
        Self::of(name, Arc::new(Seeking(Mutex::new(io::Cursor::new(bytes)), len)))
    }

    pub(crate) fn len(&self) -> u64 {
        self.contents.size()
    }

    pub(crate) fn error(&self, reason: impl Display) -> Error {
        Error::file(&self.path, reason)
    }

    pub(crate) fn reaches(&self, needed: u64) -> Result<()> {
        match self.len() {
            len if len < needed => {
                Err(self.error(format!("the file is cut short: it has {len} bytes, and needs at least {needed}")))
            }
            _ => Ok(()),
        }
    }

    /// Where it is. For one that is not on disk, this is only a name for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For a file whose format has no mark of its own.
    pub(crate) fn refuse_stand_in(self) -> Result<Self> {
        match stand_in(&self.read(0, self.len().min(32) as usize)?) {
            Some(what) => Err(self.error(what)),
            None => Ok(self),
        }
    }

    pub(crate) fn whole(&self) -> Result<Vec<u8>> {
        const LONGEST: u64 = 1 << 30;
        match self.len() {
            len @ ..=LONGEST => self.read(0, len as usize),
            len => Err(self.error(format!("its {len} bytes are past the limit of {LONGEST} for reading at once"))),
        }
    }

    /// Its text, which is the same whichever editor saved it: UTF-8 or marked UTF-16, with either kind of line end. A Git
    /// LFS pointer or a web page in its place is an error.
    #[cfg(any(feature = "weights", feature = "text"))]
    pub fn text(&self) -> Result<String> {
        self.clone().refuse_stand_in()?.decoded()
    }

    #[cfg(any(feature = "weights", feature = "text"))]
    fn decoded(&self) -> Result<String> {
        let bytes = self.whole()?;
        // encoding_rs's own decoder would add the tables of all legacy encodings to the browser package.
        let (encoding, mark) = encoding_rs::Encoding::for_bom(&bytes).unwrap_or((encoding_rs::UTF_8, 0));
        let unit = if encoding == encoding_rs::UTF_16LE { u16::from_le_bytes } else { u16::from_be_bytes };
        let text = match bytes[mark..].as_chunks() {
            _ if encoding == encoding_rs::UTF_8 => String::from_utf8(bytes[mark..].into()).ok(),
            (pairs, []) => String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).ok(),
            _ => None,
        };
        let text = text.ok_or_else(|| {
            let sound = bytes.utf8_chunks().next().map_or("", |own| own.valid());
            self.error(match sound.matches('\n').count() {
                0 => format!("not UTF-8 text: {}", what_starts_with(&bytes)),
                lines => format!("line {} is not UTF-8 text", lines + 1),
            })
        })?;
        Ok(text.replace("\r\n", "\n"))
    }

    /// Its text as JSON. An error quotes the line.
    #[cfg(any(feature = "weights", feature = "text"))]
    pub fn json(&self) -> Result<serde_json::Value> {
        let text = self.decoded()?;
        let is_json = text.trim_start().starts_with(['{', '[']);
        text.parse().map_err(|error: serde_json::Error| match is_json || text.is_empty() {
            true => {
                self.error(match text.lines().nth(error.line().saturating_sub(1)).filter(|line| line.len() < 100) {
                    Some(line) => format!("{error}: {:?}", line.trim()),
                    None => error.to_string(),
                })
            }
            false => self.error(format!("not a JSON file: {}", what_starts_with(text.as_bytes()))),
        })
    }
}

impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "File({})", self.path.display())
    }
}

impl Store for File {
    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let read = self.contents.read(offset, &mut bytes);
        read.map_err(|error| self.error(format!("reading {len} bytes at {offset}: {error}")))?;
        Ok(bytes)
    }

    fn arrival(&self) -> Arrival<'_> {
        self.contents.arrival()
    }
}

/// What a failed clone or download leaves in a file's place.
fn stand_in(start: &[u8]) -> Option<&'static str> {
    let start = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start().to_ascii_lowercase();
    if start.starts_with(b"version https://git-lfs") {
        return Some("it is a Git LFS pointer; `git lfs pull` fetches the file");
    }
    (start.starts_with(b"<!doctype html") || start.starts_with(b"<html")).then_some("it is a web page")
}

/// What a file is, that is not of the format that was expected.
pub(crate) fn what_starts_with(bytes: &[u8]) -> String {
    match &bytes[..bytes.len().min(24)] {
        [] => "it is empty".into(),
        start if let Some(what) = stand_in(start) => what.into(),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "it is a safetensors file, which has weights but no graph".into(),
        start if start.trim_ascii_start().starts_with(b"<") => "it is a web page".into(),
        start if start.starts_with(b"GGUF") => "it is a GGUF file, which loads as a language model".into(),
        [b'P', b'K', ..] | [0x80, 2..=5, ..] => {
            "it is a PyTorch checkpoint or another archive; export it as ONNX or safetensors".into()
        }
        [8, 3..=20, ..] => "it looks like an ONNX file".into(),
        start => format!("it starts with \"{}\"", start.escape_ascii()),
    }
}
