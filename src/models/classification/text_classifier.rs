//! A label for a whole text.

use std::path::Path;

use super::Label;
use super::scorer::{Scorer, warn_of_dropped};
use crate::models::kind::ModelKind;
use crate::models::text::TextOptions;
use crate::{Gpu, Progress, Repository, Result, unblock};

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
        Self::from_repository(gpu, &mut Repository::new(folder_or_name), &TextOptions::default())
    }

    /// Reads a repository's tokenizer, settings and model.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &TextOptions) -> Result<Self> {
        Scorer::load(gpu, repository, options, ModelKind::TextClassifier).map(Self)
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.0.encoder.session.on_progress(listener);
    }

    /// All labels for each text, the best first. A text past the model's limit loses its end, with a warning in the log.
    #[cfg(not(target_family = "wasm"))]
    pub fn classify(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<Label>>> {
        crate::block_on(self.classify_async(texts))
    }

    /// The async form of [`classify`](Self::classify).
    pub async fn classify_async(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<Label>>> {
        let (tokenizer, texts) =
            (self.0.tokenizer.clone(), Vec::from_iter(texts.iter().map(|own| own.as_ref().to_owned())));
        let texts: Vec<_> =
            unblock(async move || texts.iter().map(|own| tokenizer.encode(own)).collect::<Result<_>>()).await?;
        warn_of_dropped("text", &texts);
        Ok(self.0.logits(&texts).await?.iter().map(|own| self.0.labels.ranked(&own.values)).collect())
    }
}
