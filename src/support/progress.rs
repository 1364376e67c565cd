//! Reports on work that takes long.

/// How far a task has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done.
    pub task: Task,
    /// How much of it is done. It starts at 0 and ends at `total`.
    pub done: u64,
    /// How much there is to do.
    pub total: u64,
}

/// Work that reports its progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Fetching one file, counted in bytes.
    Downloading,
    /// Putting a plan's weights on the device, counted in bytes.
    Uploading,
    /// Compiling a plan's pipelines, counted one by one.
    Compiling,
    /// Working through more texts or images than fit one batch, counted one by one.
    Running,
    /// Turning a recording into text, counted in its milliseconds. If its length is not known, the total grows.
    Transcribing,
}

impl Progress {
    /// A report on work of your own.
    pub fn new(task: Task, done: u64, total: u64) -> Self {
        Self { task, done, total }
    }
}

pub(crate) type Listener = Box<dyn FnMut(Progress) + Send>;
