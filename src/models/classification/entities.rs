//! Names of people, places and the like, from a label for each token.

use std::ops::Range;
use std::path::Path;

use super::scorer::{Logits, Scorer};
use crate::models::kind::ModelKind;
use crate::models::labels::softmax;
use crate::models::options::ModelOptions;
use crate::models::text::{Piece, TextTokenizer, Windows};
use crate::{Cancel, Gpu, Progress, Repository, Result};

/// A text encoder with a head for each token, for named entity recognition.
///
/// ```no_run
/// use tilewright::{EntityFinder, Gpu};
///
/// let mut finder = EntityFinder::open(&Gpu::new()?, "dslim/bert-base-NER")?;
/// for entity in &finder.find(&["The Rhine flows through Basel."])?[0] {
///     println!("{}: {}", entity.label, entity.text);
/// }
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Debug)]
pub struct EntityFinder(Scorer);

/// Some whole words of a text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// Such as `LOC`, with no `B-` or `I-`.
    pub label: String,
    /// As the text spells it.
    pub text: String,
    /// The number of characters before it.
    pub start: usize,
    /// The same, for the character after it.
    pub end: usize,
    /// The same place in bytes, to slice a `str` by.
    pub bytes: Range<usize>,
    /// The mean of its words' probabilities.
    pub score: f32,
}

/// Neighbouring words of one kind.
struct Span {
    label: String,
    bytes: Range<usize>,
    scores: Vec<f32>,
}

impl EntityFinder {
    /// Loads a folder or a name on the hub, with the usual options.
    pub fn open(gpu: &Gpu, folder_or_name: impl AsRef<Path>) -> Result<Self> {
        Self::from_repository(gpu, &mut Repository::new(folder_or_name), &ModelOptions::default())
    }

    /// Reads a repository's tokenizer, settings and model.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &ModelOptions) -> Result<Self> {
        Scorer::load(gpu, repository, options, ModelKind::EntityFinder).map(Self)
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

    /// Those of each text, in their order. A word has the label of its first token. A text of any length is read, in
    /// windows that overlap.
    #[cfg(not(target_family = "wasm"))]
    pub fn find(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<Entity>>> {
        crate::block_on(self.find_async(texts))
    }

    /// The async form of [`find`](Self::find).
    pub async fn find_async(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<Entity>>> {
        let windows = self.0.tokenizer.each(texts, TextTokenizer::windows).await?;
        let (mut all, mut pieces) = (Vec::new(), Vec::new());
        for Windows { parts, pieces: own } in windows {
            pieces.push((all.len(), own));
            all.extend(parts);
        }
        let logits = self.0.logits(&all).await?;
        let spans = pieces.iter().map(|(first, pieces)| self.spans(pieces, &logits[*first..]));
        Ok(texts.iter().zip(spans).map(|(text, spans)| entities(text.as_ref(), spans)).collect())
    }

    fn spans(&self, pieces: &[Piece], parts: &[Logits]) -> Vec<Span> {
        let (mut spans, mut is_open) = (Vec::<Span>::new(), false);
        // A second space is a token, but no word.
        for word in
            pieces.chunk_by(|_, next| !next.starts_word).filter(|own| own.iter().any(|own| !own.bytes.is_empty()))
        {
            let (Logits { values, labels }, end) = (&parts[word[0].part], word[word.len() - 1].bytes.end);
            let scores = softmax(&values[word[0].place * labels..][..*labels]).into_iter().enumerate();
            let (index, score) = scores.rev().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
            // BIO tags, and those of BIOES and BILOU.
            let name = self.0.labels.name(index);
            let (tag, label) = name
                .split_once('-')
                .filter(|(tag, _)| tag.len() == 1 && "BIESLU".contains(tag))
                .unwrap_or(("I", &name));
            match spans.last_mut().filter(|last| is_open && last.label == label && "IEL".contains(tag)) {
                Some(last) => {
                    last.bytes.end = end;
                    last.scores.push(score);
                }
                None => spans.push(Span { label: label.into(), bytes: word[0].bytes.start..end, scores: vec![score] }),
            }
            is_open = "BI".contains(tag);
        }
        spans
    }
}

/// Leaves out what is no entity, and the space that a token may start with.
fn entities(text: &str, spans: Vec<Span>) -> Vec<Entity> {
    let (mut counted, mut start) = (0, 0);
    let entity = |Span { label, bytes, scores }| {
        let spelled = text.get(bytes.start.max(counted)..bytes.end)?.trim_start();
        let (first, spelled) = (bytes.end - spelled.len(), Some(spelled.trim_end()).filter(|own| !own.is_empty())?);
        start += text[std::mem::replace(&mut counted, first)..first].chars().count();
        let (end, score) = (start + spelled.chars().count(), scores.iter().sum::<f32>() / scores.len() as f32);
        Some(Entity { label, text: spelled.into(), start, end, bytes: first..first + spelled.len(), score })
    };
    spans.into_iter().filter(|span| span.label != "O").filter_map(entity).collect()
}
