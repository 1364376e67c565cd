//! What `generate`, `chat`, `serve` and `bench` share: how a language model is named and loaded.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::Value as Json;
use tilewright::{
    Chat, Checkpoint, Error, Format, GenerateOptions, Gpu, Group, LanguageModel, LanguageOptions, Lora, Message,
    ModelKind,
};

use crate::model::{Precision, Within, is_repository, progress_bar};
use crate::sampling::Sampling;
use crate::{Result, with};

/// What `generate` and `chat` both take.
#[derive(Args)]
pub struct Speaker {
    /// A GGUF file, a folder, or a name on the hub such as HuggingFaceTB/SmolLM2-135M-Instruct
    pub model: PathBuf,
    /// Instructions that come before the conversation
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub system: Option<String>,
    /// A variable of the chat template, such as enable_thinking=false. It may be given several times
    #[arg(long = "variable", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, Json)>,
    #[command(flatten)]
    pub loading: Loading,
    #[command(flatten)]
    pub extras: Extras,
    /// With f16, the cache is f16 and prompts are read on tensor cores [default: f16, unless the weights are f32]
    #[arg(long, value_enum)]
    pub precision: Option<Precision>,
    #[command(flatten)]
    pub within: Within,
    #[command(flatten, next_help_heading = "Sampling")]
    pub sampling: Sampling,
}

impl Speaker {
    /// All that comes before the user's first message.
    pub fn beginning(&self) -> Chat {
        let mut chat = Chat::new(Vec::from_iter(self.system.as_ref().map(Message::system)));
        chat.variables.extend(self.variables.iter().cloned());
        chat
    }
}

/// A value that is not JSON is a text.
fn variable(text: &str) -> std::result::Result<(String, Json), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it must be like enable_thinking=false")?;
    let is_flag = ["True", "False"].contains(&value);
    Ok((name.into(), if is_flag { Ok((value == "True").into()) } else { value.parse() }.unwrap_or(value.into())))
}

/// What may run beside a model.
#[derive(Args)]
pub struct Extras {
    /// A LoRA adapter: a GGUF file, or PEFT's folder or name on the hub
    #[arg(long, value_name = "PATH")]
    lora: Option<PathBuf>,
    /// A small model with the same tokenizer, whose guesses speed up decoding
    #[arg(long, value_name = "MODEL")]
    draft: Option<PathBuf>,
    /// Guess from the text so far, which speeds up an answer that quotes it
    #[arg(long, conflicts_with = "draft")]
    draft_ngrams: bool,
}

impl Extras {
    pub fn is_given(&self) -> bool {
        self.lora.is_some() || self.draft.is_some()
    }

    /// Reads their files. What it gives adds them to a model and its options.
    pub fn open(&self) -> Result<impl Fn(&Gpu, LanguageModel, GenerateOptions) -> tilewright::Result<Ready> + use<>> {
        let lora = self.lora.as_ref().map(Lora::open).transpose()?;
        let draft = self.draft.as_ref().map(|path| checkpoint(path, &Within::default())).transpose()?;
        let by_ngrams = self.draft_ngrams;
        Ok(move |gpu: &Gpu, model: LanguageModel, options: GenerateOptions| {
            let draft =
                draft.as_ref().map(|own| LanguageModel::new(gpu, own, &LanguageOptions::default())).transpose()?;
            let options = with(
                if by_ngrams { options.draft_ngrams() } else { options },
                draft.as_ref(),
                GenerateOptions::draft_model,
            );
            Ok((lora.as_ref().map(|lora| model.with_lora(lora)).unwrap_or(Ok(model))?, options))
        })
    }
}

type Ready = (LanguageModel, GenerateOptions);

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
    /// Each adapter's share of the layers, as in 3,1 [default: by their memory budgets, or else their memory]
    #[arg(long, value_name = "SHARES", value_delimiter = ',')]
    pub split: Option<Vec<f64>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum CacheFormat {
    #[value(alias = "F16")]
    F16,
    #[value(name = "q8_0", alias = "Q8_0")]
    Eight,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Quantize {
    #[value(name = "q8_0", alias = "Q8_0")]
    Eight,
    #[value(name = "q4_0", alias = "Q4_0")]
    Four,
}

impl From<Quantize> for Format {
    fn from(flag: Quantize) -> Self {
        if let Quantize::Eight = flag { Self::Q8_0 } else { Self::Q4_0 }
    }
}

pub fn checkpoint(model: &Path, within: &Within) -> Result<Checkpoint> {
    Ok(match &within.file {
        _ if !is_repository(model) => Checkpoint::open(model),
        Some(file) => Checkpoint::from_gguf(&within.repository(model).weights_file(file)?),
        None => Checkpoint::from_repository(&mut within.repository(model)).map_err(|error| match error {
            Error::Unsupported { .. } => {
                within.job_kind(model).map_or(error, |own| own.refusal(ModelKind::LanguageModel))
            }
            other => other,
        }),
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
        self.quantize.is_some() || self.context.is_some() || self.cache_format.is_some() || self.split.is_some()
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
        let cache = |own| if let CacheFormat::Eight = own { Format::Q8_0 } else { Format::F16 };
        let mut options = with(LanguageOptions::default(), context, LanguageOptions::context);
        options = with(options, precision.map(Into::into), LanguageOptions::precision);
        options = with(options, self.cache_format.map(cache), LanguageOptions::cache_format);
        options = with(options, self.split.clone(), LanguageOptions::split);
        with(options, self.quantize.map(Into::into), LanguageOptions::quantize)
    }

    pub fn load(
        &self,
        group: &Group,
        checkpoint: &Checkpoint,
        precision: Option<Precision>,
        wanted: Option<usize>,
    ) -> Result<LanguageModel> {
        Ok(LanguageModel::split(group, checkpoint, &self.options(checkpoint, precision, wanted))?)
    }
}

/// Shows the loading, so that it is not counted as generating and draws nothing into the text.
pub fn warm_up(
    model: &mut LanguageModel,
    prompt: &[u32],
    options: &GenerateOptions,
) -> tilewright::Result<tilewright::Plan> {
    model.on_progress(progress_bar());
    let plan = model.warm_up(prompt, options);
    model.on_progress(|_| {});
    plan
}
