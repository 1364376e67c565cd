//! What `generate`, `chat` and `bench` share: how a language model is named, loaded and sampled.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use tilewright::{Checkpoint, Format, GenerateOptions, Gpu, LanguageModel, LanguageOptions, StopReason};

use crate::model::{Precision, Within, is_repository, progress_bar};
use crate::{Result, with};

/// What `generate` and `chat` both take.
#[derive(Args)]
pub struct Speaker {
    /// A GGUF file, a folder, or a name on the hub such as HuggingFaceTB/SmolLM2-135M-Instruct
    pub model: PathBuf,
    /// Instructions that come before the conversation
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub system: Option<String>,
    #[command(flatten)]
    pub loading: Loading,
    /// With f16, the cache is f16 and prompts are read on tensor cores [default: f16, unless the weights are f32]
    #[arg(long, value_enum)]
    pub precision: Option<Precision>,
    #[command(flatten)]
    pub within: Within,
    #[command(flatten, next_help_heading = "Sampling")]
    pub sampling: Sampling,
}

#[derive(Args)]
pub struct Loading {
    /// Pack a float model's weights as they load
    #[arg(long, value_enum, value_name = "FORMAT")]
    quantize: Option<Quantize>,
    /// The most tokens in the prompt and the answer, which the cache may grow to [default: the model's own]
    #[arg(long, value_name = "N")]
    pub context: Option<usize>,
    /// How keys and values are kept. q8_0 takes about half the memory of f16 [default: as the precision]
    #[arg(long, value_enum, value_name = "FORMAT")]
    cache_format: Option<CacheFormat>,
}

#[derive(Clone, Copy, ValueEnum)]
enum CacheFormat {
    #[value(alias = "F16")]
    F16,
    #[value(name = "q8_0", alias = "Q8_0")]
    Eight,
}

#[derive(Clone, Copy, ValueEnum)]
enum Quantize {
    #[value(name = "q8_0", alias = "Q8_0")]
    Eight,
    #[value(name = "q4_0", alias = "Q4_0")]
    Four,
}

#[derive(Args)]
pub struct Sampling {
    /// The most new tokens [default: until the model stops, or the context is full]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// 0 always takes the likeliest token [default: the model's, or 0.7]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Keep this many of the likeliest tokens, or with 0 all [default: the model's, or 40]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Keep the likeliest tokens, until their chances add up to this [default: the model's, or 0.95]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// Keep the tokens with this share of the likeliest one's chance [default: the model's, or 0]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    min_p: Option<f32>,
    /// Above 1, recent tokens become less likely [default: the model's, or 1, which is off]
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    repeat_penalty: Option<f32>,
    /// How many tokens count as recent [default: the model's, or 64]
    #[arg(long, value_name = "N")]
    repeat_window: Option<usize>,
    /// Makes the draws repeat [default: a new one each time]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl Sampling {
    /// A number out of its range is wrong usage, which ends the process.
    pub fn options(&self) -> GenerateOptions {
        let mut options = with(GenerateOptions::default(), self.max_tokens, GenerateOptions::max_tokens);
        options = with(options, self.temperature, GenerateOptions::temperature);
        options = with(options, self.top_k, GenerateOptions::top_k);
        options = with(options, self.top_p, GenerateOptions::top_p);
        options = with(options, self.min_p, GenerateOptions::min_p);
        options = with(options, self.repeat_penalty, GenerateOptions::repeat_penalty);
        options = with(options, self.repeat_window, GenerateOptions::repeat_window);
        options = with(options, self.seed, GenerateOptions::seed);
        if let Err(error) = options.validate() {
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{error}\n")).exit();
        }
        options
    }
}

pub fn checkpoint(model: &Path, within: &Within) -> Result<Checkpoint> {
    Ok(match &within.file {
        _ if !is_repository(model) => Checkpoint::open(model),
        Some(file) => Checkpoint::from_gguf(&within.repository(model).weights_file(file)?),
        None => Checkpoint::from_repository(&mut within.repository(model)),
    }?)
}

/// The same tokens each time, to measure with.
pub fn random_text(checkpoint: &Checkpoint, len: usize) -> Result<Vec<u32>> {
    let (limit, mut rng) = (checkpoint.context_limit(), fastrand::Rng::with_seed(0));
    if len > limit {
        return Err(format!("that takes {len} tokens, and the model's limit is {limit}").into());
    }
    Ok((0..len).map(|_| rng.u32(..checkpoint.vocabulary_len() as u32)).collect())
}

impl Loading {
    pub fn is_given(&self) -> bool {
        self.quantize.is_some() || self.context.is_some() || self.cache_format.is_some()
    }

    /// Whether the model will have weights in blocks.
    pub fn packs(&self, checkpoint: &Checkpoint) -> bool {
        let weights = checkpoint.weights();
        let mut formats = weights.names().filter_map(|name| weights.get(name).ok()?.format());
        self.quantize.is_some() || formats.any(|format| format.block_len() > 1)
    }

    /// Unless a flag says otherwise, the context is any that is `wanted`, as far as the model allows.
    pub fn options(
        &self,
        checkpoint: &Checkpoint,
        precision: Option<Precision>,
        wanted: Option<usize>,
    ) -> LanguageOptions {
        let context = self.context.or(wanted.map(|wanted| wanted.min(checkpoint.context_limit())));
        let weights = |own| if let Quantize::Eight = own { Format::Q8_0 } else { Format::Q4_0 };
        let cache = |own| if let CacheFormat::Eight = own { Format::Q8_0 } else { Format::F16 };
        let mut options = with(LanguageOptions::default(), context, LanguageOptions::context);
        options = with(options, precision.map(Into::into), LanguageOptions::precision);
        options = with(options, self.cache_format.map(cache), LanguageOptions::cache_format);
        with(options, self.quantize.map(weights), LanguageOptions::quantize)
    }

    pub fn load(
        &self,
        gpu: &Gpu,
        checkpoint: &Checkpoint,
        precision: Option<Precision>,
        wanted: Option<usize>,
    ) -> Result<LanguageModel> {
        Ok(LanguageModel::new(gpu, checkpoint, &self.options(checkpoint, precision, wanted))?)
    }
}

/// Shows the loading, so that it is not counted as generating and draws nothing into the text.
pub fn warm_up(model: &mut LanguageModel, prompt: &[u32], options: &GenerateOptions) -> Result<tilewright::Plan> {
    model.on_progress(progress_bar());
    let plan = model.warm_up(prompt, options);
    model.on_progress(|_| {});
    Ok(plan?)
}

/// A generation that has ended.
pub struct Answer {
    pub text: String,
    pub tokens: Vec<u32>,
    pub stop: StopReason,
    /// The tokens of the prompt that were not in the cache.
    pub read: usize,
    /// Up to the first token, and from there to the last.
    pub prefill: Duration,
    pub decode: Duration,
}

impl Answer {
    /// Writes the text to `out` as it comes.
    pub fn generate(
        model: &mut LanguageModel,
        prompt: &[u32],
        options: &GenerateOptions,
        out: &mut impl Write,
    ) -> Result<Self> {
        let (start, mut prefill, mut text, mut tokens) = (Instant::now(), None, String::new(), Vec::new());
        let mut generation = model.generate(prompt, options)?;
        for token in &mut generation {
            let token = token?;
            prefill.get_or_insert_with(|| start.elapsed());
            out.write_all(token.text.as_bytes()).and_then(|()| out.flush())?;
            text += &token.text;
            tokens.push(token.id);
        }
        let (prefill, stop) =
            (prefill.unwrap_or_default(), generation.stop_reason().ok_or("the generation did not end")?);
        let read = if tokens.is_empty() { 0 } else { prompt.len() - generation.reused_tokens() };
        Ok(Self { text, tokens, stop, read, prefill, decode: start.elapsed() - prefill })
    }

    /// Tokens a second, for the prompt and for the tokens after the first.
    pub fn rates(&self) -> [f64; 2] {
        let rate = |tokens: usize, time: Duration| if tokens == 0 { 0.0 } else { tokens as f64 / time.as_secs_f64() };
        [rate(self.read, self.prefill), rate(self.tokens.len().saturating_sub(1), self.decode)]
    }

    pub fn report(&self, model: &LanguageModel, checkpoint: &Checkpoint) {
        if self.stop == StopReason::ContextFull {
            let context = model.context();
            let advice =
                if context < checkpoint.context_limit() { "See --context" } else { "That is the model's limit" };
            note!("note: the answer stopped because the context of {context} tokens is full. {advice}.");
        }
        let [prefill, decode] =
            self.rates().map(|rate| if rate > 0.0 { format!(" at {rate:.1} tokens/s") } else { String::new() });
        note!("tokens read: {}{prefill}; written: {}{decode}", self.read, self.tokens.len());
    }
}
