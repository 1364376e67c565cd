//! The one error type.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A `node` is an operation and the line that made it, or a model file and its node.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants' docs cover their fields")]
pub enum Error {
    /// There is no GPU adapter, or none that matches the options.
    #[error("no GPU adapter: {reason}")]
    #[non_exhaustive]
    NoAdapter { reason: String },

    /// A tensor's data, dtype and shape do not agree.
    #[error("invalid tensor: {reason}")]
    #[non_exhaustive]
    Tensor { reason: String },

    /// An operation was given shapes, dtypes or axes that it cannot take.
    #[error("{node}: {reason}")]
    #[non_exhaustive]
    Graph { node: String, reason: String },

    /// A model breaks the rules of its format, or cannot take inputs of the shapes that it was given.
    /// One that is valid but needs more than tilewright has is [`Unsupported`](Self::Unsupported).
    #[error("{node} is invalid: {reason}")]
    #[non_exhaustive]
    InvalidModel { node: String, reason: String },

    /// An input of a run is missing, unknown, or of the wrong dtype or shape.
    #[error("input {name:?}: {reason}")]
    #[non_exhaustive]
    Input { name: String, reason: String },

    /// A run met a value that has no answer, such as an index past the end.
    #[error("{node}: {reason}")]
    #[non_exhaustive]
    Data { node: String, reason: String },

    /// An earlier run failed after it had begun to write the session's [`State`](crate::State).
    /// [`reset_state`](crate::Session::reset_state) lets it run again.
    #[error("the state must be reset, because a run that failed left it half updated. That run's error: {cause}")]
    #[non_exhaustive]
    StateSpoiled { cause: String },

    /// The request is valid, but needs an operator, a feature or a size that is lacking.
    #[error("{what} is not supported: {reason}")]
    #[non_exhaustive]
    Unsupported { what: String, reason: String },

    /// A file could not be read, or does not hold what it should.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    File { path: PathBuf, reason: String },

    /// A file could not be fetched.
    #[error("downloading {url}: {reason}")]
    #[non_exhaustive]
    Download { url: String, reason: String },

    /// A download was stopped by its [`Cancel`](crate::Cancel), or the future of [`unblock`](crate::unblock) was dropped.
    #[error("it was cancelled")]
    #[non_exhaustive]
    Cancelled,

    /// A shader did not compile, or the driver refused it. The device can still be used.
    #[error("the {kernel} shader did not compile: {reason}")]
    #[non_exhaustive]
    Shader { kernel: String, reason: String },

    /// More device memory is needed than the [budget](crate::GpuOptions::memory_budget) allows. `needed` counts
    /// what the `Gpu` already holds.
    #[error("{what} needs {needed} bytes of device memory, with what is in use, but the budget is {budget}")]
    #[non_exhaustive]
    OverBudget { what: String, needed: u64, budget: u64 },

    /// The device has no room left. It can still be used, for less.
    #[error("out of device memory while {doing}")]
    #[non_exhaustive]
    OutOfMemory { doing: String },

    /// The driver reset or removed the device. Open a new [`Gpu`](crate::Gpu).
    #[error("the GPU was lost: {reason}")]
    #[non_exhaustive]
    DeviceLost { reason: String },

    /// The device refused a command.
    #[error("the GPU failed while {doing}: {reason}")]
    #[non_exhaustive]
    Device { doing: String, reason: String },

    /// [`Request::read`](crate::Request::read) has to run the graph first. Pass this on with `?`.
    #[error("the source is waiting for a value from the device")]
    #[non_exhaustive]
    Pending,

    /// A source's own error, made by [`Error::custom`].
    #[error("{reason}")]
    #[non_exhaustive]
    Custom { reason: String },
}

impl Error {
    /// An error for a source to return, as when an input is longer than its model allows.
    pub fn custom(reason: impl Display) -> Self {
        Self::Custom { reason: reason.to_string() }
    }

    /// Names the device of an error that a device causes. Its kind stays.
    pub(crate) fn on(mut self, device: &str) -> Self {
        match &mut self {
            Self::OverBudget { what: text, .. } => *text = format!("on {device}, {text}"),
            Self::OutOfMemory { doing: text } | Self::Device { doing: text, .. } => *text += &format!(", on {device}"),
            Self::DeviceLost { reason: text } | Self::Shader { reason: text, .. } => {
                *text = format!("{device}: {text}")
            }
            _ => {}
        }
        self
    }

    /// An [`Error::File`], for code that reads a model's files.
    pub fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.to_owned(), reason: reason.to_string() }
    }

    /// An [`Error::Input`].
    pub fn input(name: &str, reason: impl Into<String>) -> Self {
        Self::Input { name: name.to_owned(), reason: reason.into() }
    }

    /// An [`Error::InvalidModel`].
    pub fn invalid_model(node: impl Display, reason: impl Display) -> Self {
        Self::InvalidModel { node: node.to_string(), reason: reason.to_string() }
    }

    /// An [`Error::Unsupported`].
    pub fn unsupported(what: impl Display, reason: impl Display) -> Self {
        Self::Unsupported { what: what.to_string(), reason: reason.to_string() }
    }

    /// An [`Error::Data`].
    pub fn data(node: impl Display, reason: impl Display) -> Self {
        Self::Data { node: node.to_string(), reason: reason.to_string() }
    }

    pub(crate) fn is_of_memory(&self) -> bool {
        matches!(self, Self::OutOfMemory { .. } | Self::OverBudget { .. })
    }

    /// A rule's reason is plain text. One that says "past the limit" is tilewright's lack, and not the model's fault.
    pub(crate) fn in_model(node: String, reason: String) -> Self {
        if reason.contains("past the limit") {
            Self::Unsupported { what: node, reason }
        } else {
            Self::InvalidModel { node, reason }
        }
    }
}
