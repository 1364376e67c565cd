//! A text, or a pair of them, as the tokens that an encoder reads.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use serde_json::Value as Json;
use tokenizers::{
    Encoding, ModelWrapper, PostProcessor, Tokenizer, TruncationDirection, TruncationParams, truncate_encodings,
};
use unicode_categories::UnicodeCategories;

use super::vocabulary;
use crate::models::tokenizer_json;
use crate::{Error, Repository, Result, unblock};

/// The scripts with no spaces between words: Thai, Lao, Burmese, Khmer, kana and Han.
const UNSPACED: [RangeInclusive<char>; 5] = [
    '\u{e00}'..='\u{eff}',
    '\u{1000}'..='\u{109f}',
    '\u{1780}'..='\u{17ff}',
    '\u{3040}'..='\u{9fff}',
    '\u{20000}'..='\u{3ffff}',
];

#[derive(Clone)]
pub(in crate::models) struct TextTokenizer {
    tokenizer: Arc<Tokenizer>,
    pub padding: u32,
    pub lowercases: bool,
    /// With the marks that the tokenizer adds.
    pub most_tokens: usize,
}

pub(in crate::models) struct Tokens {
    pub ids: Vec<u32>,
    pub types: Vec<u32>,
    /// Where the text's own are, between the marks.
    pub own: Range<usize>,
    /// Those that were past the limit.
    pub dropped: usize,
}

/// A text of any length, in parts that overlap.
pub(in crate::models) struct Windows {
    pub parts: Vec<Tokens>,
    /// For each token of the text.
    pub pieces: Vec<Piece>,
}

pub(in crate::models) struct Piece {
    pub bytes: Range<usize>,
    pub starts_word: bool,
    /// The part in which it has the most around it, and its place there.
    pub part: usize,
    pub place: usize,
}

fn refusal(error: tokenizers::Error) -> Error {
    Error::input("text", format!("the tokenizer refuses it: {error}"))
}

impl TextTokenizer {
    pub fn from_repository(repository: &mut Repository) -> Result<Self> {
        let (model, config) =
            (repository.optional_json("config.json")?, repository.optional_json("tokenizer_config.json")?);
        let (description, path) = match vocabulary::description(repository, &model, &config) {
            Err(Error::File { .. })
                if let Some(name) = model["architectures"][0].as_str()
                    && repository.optional_file("tokenizer.json")?.is_none()
                    && repository.optional_file("preprocessor_config.json")?.is_some() =>
            {
                let reason = "it takes images or sound, and is no classifier of images or Whisper. \
                    Its ONNX export would run by `tilewright run`, or `Gpu::load`";
                return Err(Error::unsupported(format!("a {name}"), reason));
            }
            other => other?,
        };
        let mut tokenizer = tokenizer_json::parse(&description).map_err(|reason| Error::file(&path, reason))?;
        let padding = tokenizer.get_padding().map(|own| own.pad_id).or(tokenizer.token_to_id("<pad>")).unwrap_or(0);
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| Error::file(&path, error))?;
        let limits = [&config["model_max_length"], &model["max_position_embeddings"]].map(Json::as_u64);
        // A tokenizer with no limit has a huge one.
        let most_tokens = limits.into_iter().flatten().filter(|&own| own < 1 << 20).min().unwrap_or(512) as usize;
        Ok(Self { tokenizer: tokenizer.into(), padding, lowercases: false, most_tokens })
    }

    /// With these `marks` before and after each text, if there are any.
    #[cfg(feature = "llm")]
    pub fn with_marks(mut tokenizer: Tokenizer, marks: [Option<u32>; 2], most_tokens: usize) -> Result<Self> {
        let given = Vec::from_iter(["first", "last"].into_iter().zip(marks).filter_map(|(name, id)| Some((name, id?))));
        let pieces = [marks[0].map(|_| "first"), Some("$A"), marks[1].map(|_| "last")];
        let mut builder = tokenizers::processors::template::TemplateProcessing::builder();
        let template = builder.try_single(Vec::from_iter(pieces.into_iter().flatten())).map_err(Error::custom)?;
        tokenizer.with_post_processor(Some(template.special_tokens(given).build().map_err(Error::custom)?));
        Ok(Self { tokenizer: tokenizer.into(), padding: 0, lowercases: false, most_tokens })
    }

    /// With no marks, and no limit.
    fn split(&self, text: &str) -> Result<Encoding> {
        let lowered = self.lowercases.then(|| text.to_lowercase());
        self.tokenizer.encode(lowered.as_deref().unwrap_or(text), false).map_err(refusal)
    }

    fn room(&self, is_pair: bool) -> usize {
        let marks = self.tokenizer.get_post_processor().map_or(0, |own| own.added_tokens(is_pair));
        self.most_tokens.saturating_sub(marks)
    }

    pub fn encode(&self, text: &str) -> Result<Tokens> {
        self.join(self.split(text)?, None)
    }

    /// What `work` makes of each text. It takes about as long as a large GPU takes to encode them, so all cores do it.
    pub async fn each<T: Send + 'static>(
        &self,
        texts: &[impl AsRef<str>],
        work: impl Fn(&Self, &str) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (own, texts) = (self.clone(), Vec::from_iter(texts.iter().map(|text| text.as_ref().to_owned())));
        unblock(async move || {
            #[cfg(not(target_family = "wasm"))]
            let texts = tokenizers::parallelism::MaybeParallelRefIterator::maybe_par_iter_cond(&texts, texts.len() > 8);
            #[cfg(target_family = "wasm")]
            let texts = texts.iter();
            texts.map(|text| work(&own, text)).collect()
        })
        .await
    }

    /// Each of `seconds`, after `first`.
    pub async fn pairs(&self, first: &str, seconds: &[impl AsRef<str>]) -> Result<Vec<Tokens>> {
        let mut first = self.each(&[first], Self::split).await?.remove(0);
        // It is copied for each, so little is kept of what cannot be read.
        first.truncate(self.most_tokens.saturating_mul(8), 0, TruncationDirection::Right);
        first.take_overflowing();
        self.each(seconds, move |own, second| own.join(first.clone(), Some(own.split(second)?))).await
    }

    /// Cuts the end off the longer until they fit, and adds the marks.
    fn join(&self, first: Encoding, second: Option<Encoding>) -> Result<Tokens> {
        let len = |first: &Encoding, second: &Option<Encoding>| first.len() + second.as_ref().map_or(0, Encoding::len);
        let (whole, limit) =
            (len(&first, &second), TruncationParams { max_length: self.room(second.is_some()), ..Default::default() });
        let (mut first, mut second) = truncate_encodings(first, second, &limit).map_err(refusal)?;
        second.iter_mut().chain([&mut first]).for_each(|own| _ = own.take_overflowing());
        let dropped = whole - len(&first, &second);
        let all = self.tokenizer.post_process(first, second, true).map_err(refusal)?;
        let marks = all.get_special_tokens_mask();
        let own = marks.iter().position(|&own| own == 0).unwrap_or(0)
            ..marks.iter().rposition(|&own| own == 0).map_or(0, |last| last + 1);
        Ok(Tokens { ids: all.get_ids().into(), types: all.get_type_ids().into(), own, dropped })
    }

    pub fn windows(&self, text: &str) -> Result<Windows> {
        let (mut first, room) = (self.split(text)?, self.room(false));
        let (spans, words, overlap) = (first.get_offsets().to_vec(), first.get_word_ids().to_vec(), room / 4);
        if room == 0 {
            return Err(Error::input("text", "the model's limit leaves no room for it"));
        }
        first.truncate(room, overlap, TruncationDirection::Right);
        let others = first.take_overflowing();
        let parts = [first].into_iter().chain(others).map(|own| self.join(own, None)).collect::<Result<Vec<_>>>()?;
        let is_word_piece = matches!(self.tokenizer.get_model(), ModelWrapper::WordPiece(_));
        let piece = |(index, &(start, end)): (usize, &(usize, usize))| {
            let part = (index.saturating_sub(overlap / 2) / (room - overlap)).min(parts.len() - 1);
            let is_in_word = || if is_word_piece { words[index] == words[index - 1] } else { is_in_word(text, start) };
            let goes_on = index > 0 && (start < spans[index - 1].1 || is_in_word());
            let place = parts[part].own.start + index - part * (room - overlap);
            Piece { bytes: start..end, starts_word: !goes_on, part, place }
        };
        Ok(Windows { pieces: spans.iter().enumerate().map(piece).collect(), parts })
    }
}

/// Whether a word goes on at this byte. Only WordPiece's own words will do: other tokenizers may take a whole sentence of
/// Chinese for one, or end one at each vowel sign.
fn is_in_word(text: &str, at: usize) -> bool {
    let is_letter = |c: char| (c.is_alphanumeric() || c.is_mark()) && !UNSPACED.iter().any(|own| own.contains(&c));
    text.split_at_checked(at).is_some_and(|(before, after)| before.ends_with(is_letter) && after.starts_with(is_letter))
}
