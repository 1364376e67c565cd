//! How well documents answer a query.

use std::path::Path;

use super::scorer::{Scorer, warn_of_dropped};
use crate::models::kind::ModelKind;
use crate::models::options::ModelOptions;
use crate::{Cancel, Gpu, Progress, Repository, Result};

/// A cross-encoder, which reads a query together with each document.
///
/// ```no_run
/// use tilewright::{Gpu, Reranker};
///
/// let mut reranker = Reranker::open(&Gpu::new()?, "cross-encoder/ms-marco-MiniLM-L6-v2")?;
/// let scores = reranker.rerank("Where do cats sleep?", &["Cats nap in the sun.", "Rates rose."])?;
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Debug)]
pub struct Reranker(Scorer);

impl Reranker {
    /// Loads a folder or a name on the hub, with the usual options.
    pub fn open(gpu: &Gpu, folder_or_name: impl AsRef<Path>) -> Result<Self> {
        Self::from_repository(gpu, &mut Repository::new(folder_or_name), &ModelOptions::default())
    }

    /// Reads a repository's tokenizer, settings and model.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &ModelOptions) -> Result<Self> {
        Scorer::load(gpu, repository, options, ModelKind::Reranker).map(Self)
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

    /// A logit for each document, in their order. The higher, the better it answers.
    ///
    /// Where a pair is past the model's limit, the longer text loses its end, with a warning in the log.
    #[cfg(not(target_family = "wasm"))]
    pub fn rerank(&mut self, query: &str, documents: &[impl AsRef<str>]) -> Result<Vec<f32>> {
        crate::block_on(self.rerank_async(query, documents))
    }

    /// The async form of [`rerank`](Self::rerank).
    pub async fn rerank_async(&mut self, query: &str, documents: &[impl AsRef<str>]) -> Result<Vec<f32>> {
        let pairs = self.0.tokenizer.pairs(query, documents).await?;
        warn_of_dropped("the query with document", &pairs);
        Ok(self.0.logits(&pairs).await?.iter().map(|own| own.values[0]).collect())
    }
}
