//! Whisper on a device.

use std::fmt;
use std::path::Path;

use super::vocabulary::Vocabulary;
use super::{TranscribeOptions, Transcript, Transcription, Whisper};
use crate::models::kind::ModelKind;
use crate::models::options::ModelOptions;
use crate::models::watch::Watch;
use crate::{Audio, Gpu, Progress, Repository, Result, Session};

/// Turns speech into text with timestamps, by a Whisper of any size.
///
/// ```no_run
/// use tilewright::{Audio, Gpu, Transcriber};
///
/// let mut whisper = Transcriber::open(&Gpu::new()?, "openai/whisper-base")?;
/// println!("{}", whisper.transcribe(Audio::open("talk.mp3")?, &Default::default())?.text);
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct Transcriber {
    pub(super) session: Session,
    pub(super) vocabulary: Vocabulary,
    /// In samples.
    pub(super) window: usize,
    pub(super) most_tokens: usize,
    pub(super) watch: Watch,
}

impl Transcriber {
    /// Loads a folder or a name on the hub, with the usual options.
    pub fn open(gpu: &Gpu, folder_or_name: impl AsRef<Path>) -> Result<Self> {
        Self::from_repository(gpu, &mut Repository::new(folder_or_name), &ModelOptions::default())
    }

    /// Reads a repository's settings and vocabulary, and its safetensors or else the weights of its ONNX export.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &ModelOptions) -> Result<Self> {
        ModelKind::Transcriber.expect(repository)?;
        let mut model = Whisper::open(repository, options.file.as_deref())?;
        model.precision = options.load.chosen_precision();
        let (vocabulary, window, most_tokens) = (model.vocabulary.clone(), model.window(), model.most_tokens());
        let session = gpu.compile_source(move |request| model.graph(request));
        Ok(Self { session, vocabulary, window, most_tokens, watch: Watch::default() })
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled, and after each window of a recording.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.session.on_progress(self.watch.share(listener));
    }

    /// All that is said in `audio`.
    #[cfg(not(target_family = "wasm"))]
    pub fn transcribe(&mut self, audio: Audio, options: &TranscribeOptions) -> Result<Transcript> {
        crate::block_on(self.transcribe_async(audio, options))
    }

    /// The async form of [`transcribe`](Self::transcribe).
    pub async fn transcribe_async(&mut self, audio: Audio, options: &TranscribeOptions) -> Result<Transcript> {
        let mut segments = self.segments(audio, options)?;
        while segments.next_async().await.transpose()?.is_some() {}
        Ok(segments.transcript().clone())
    }

    /// The same, with each segment as soon as it is ready.
    pub fn segments(&mut self, audio: Audio, options: &TranscribeOptions) -> Result<Transcription<'_>> {
        if self.session.state().validate().is_err() {
            self.session.reset_state();
        }
        Transcription::new(self, audio, options)
    }
}

impl fmt::Debug for Transcriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcriber").field("model", &self.session).finish_non_exhaustive()
    }
}
