//! A label for a whole text.

use std::path::Path;

use super::scorer::{Scorer, warn_of_dropped};
use crate::models::kind::ModelKind;
use crate::models::labels::Label;
use crate::models::options::ModelOptions;
use crate::models::text::TextTokenizer;
use crate::{Cancel, Gpu, Progress, Repository, Result};

/// A text encoder with a head for the whole text, such as one for sentiment.
///
/// ```no_run
/// use tilewright::{Gpu, TextClassifier};
///
/// let mut classifier = TextClassifier::open(&Gpu::new()?, "distilbert/distilbert-base-uncased-finetuned-sst-2-english")?;
/// println!("{}", classifier.classify(&["What a fine day."])?[0][0].label);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Debug)]
pub struct TextClassifier(Scorer);

impl TextClassifier {
    /// Loads a folder or a name on the hub, with the usual options.
    pub fn open(gpu: &Gpu, folder_or_name: impl AsRef<Path>) -> Result<Self> {
        Self::from_repository(gpu, &mut Repository::new(folder_or_name), &ModelOptions::default())
    }

    /// Reads a repository's tokenizer, settings and model.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &ModelOptions) -> Result<Self> {
        Scorer::load(gpu, repository, options, ModelKind::TextClassifier).map(Self)
    }

    /// Lets another thread stop the calls that follow, between two batches. They then give
    /// [`Error::Cancelled`](crate::Error::Cancelled), until it has a new switch.
    pub fn set_cancel(&mut self, cancel: &Cancel) {
        self.0.watch.cancel = cancel.clone();
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled, and between batches.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.0.encoder.session.on_progress(self.0.watch.share(listener));
    }

    /// All labels for each text, the best first. A text past the model's limit loses its end, with a warning in the log.
    #[cfg(not(target_family = "wasm"))]
    pub fn classify(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<Label>>> {
        crate::block_on(self.classify_async(texts))
    }

    /// The async form of [`classify`](Self::classify).
    pub async fn classify_async(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<Label>>> {
        let texts = self.0.tokenizer.each(texts, TextTokenizer::encode).await?;
        warn_of_dropped("text", &texts);
        Ok(self.0.logits(&texts).await?.iter().map(|own| self.0.labels.ranked(&own.values)).collect())
    }
}
