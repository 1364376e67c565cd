//! A language model's files, read with no device.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use xxhash_rust::xxh3::Xxh3;

use super::GenerateOptions;
use super::grammar::Vocabulary;
use crate::models::architectures::{self, Architecture};
use crate::models::layers::Model;
use crate::models::loader::{Findings, Loader, Placement};
use crate::models::lora::Lora;
use crate::models::settings::{ConfigFile, Settings};
use crate::models::tokenizer::{Tokenizer, gguf_end_tokens};
use crate::{Repository, Result, Weights};

/// A language model's configuration, its tokenizer, and handles to its weights. It needs no device.
#[derive(Clone)]
pub struct Checkpoint {
    name: &'static str,
    pub(in crate::models) architecture: Arc<dyn Architecture>,
    pub(in crate::models) findings: Findings,
    /// A model runs on token ids without one, so this is an error only for whoever asks for it.
    pub(super) tokenizer: Result<Tokenizer>,
    pub(super) end_tokens: Vec<u32>,
    /// What its files say of sampling.
    pub(super) sampling: GenerateOptions,
    /// See [`Placement::embeds`].
    pub(super) embeds: bool,
    weights: Weights,
    on_demand: Arc<OnDemand>,
}

/// What takes a while to find, and few callers need.
#[derive(Default)]
struct OnDemand {
    vocabulary: OnceLock<Result<Vocabulary>>,
    fingerprint: OnceLock<u64>,
}

impl Checkpoint {
    /// Reads a GGUF file, or else a folder or a name on the hub, as [`from_repository`](Self::from_repository) does.
    pub fn open(model: impl AsRef<Path>) -> Result<Self> {
        let path = model.as_ref();
        if path.is_file() || !path.exists() && path.extension().is_some_and(|own| own.eq_ignore_ascii_case("gguf")) {
            return Self::from_gguf(&Weights::open(path)?);
        }
        Self::from_repository(&mut Repository::new(path))
    }

    /// Reads a model as transformers saves it: `config.json`, `tokenizer.json` and safetensors. In a folder
    /// without those, it reads the only GGUF file.
    pub fn from_repository(repository: &mut Repository) -> Result<Self> {
        Self::read_repository(repository, false)
    }

    pub(in crate::models) fn read_repository(repository: &mut Repository, embeds: bool) -> Result<Self> {
        let Some(file) = repository.find("config.json")? else {
            return only_gguf(repository).and_then(|name| Self::read_gguf(&repository.weights_file(&name)?, embeds));
        };
        let config = ConfigFile::of(&file)?;
        let settings = config.settings();
        let architecture = architectures::configure(&settings)?;
        let (tokenizer, generation) =
            (Tokenizer::from_repository(repository), repository.optional_json("generation_config.json")?);
        let generation_path = file.path().with_file_name("generation_config.json");
        let mut end_tokens: Vec<u32> = tokenizer.iter().filter_map(Tokenizer::end_token).collect();
        // Older models have these settings in `config.json`.
        let generation =
            generation.as_object().map_or(settings.clone(), |own| Settings::new(&generation_path, Some(own)));
        for settings in [&settings, &settings.text_part(), &generation] {
            end_tokens.extend(
                settings.numbers("eos_token_id")?.into_iter().flatten().filter(|&id| id >= 0.0).map(|id| id as u32),
            );
        }
        let sampling = GenerateOptions::from_transformers(&generation)?;
        // These come last: they are a long download, and a cache that has them counts as whole.
        Self::new(architecture, tokenizer, end_tokens, sampling, repository.weights()?, embeds)
    }

    /// Takes the model that a GGUF file holds, with its own tokenizer and chat template.
    pub fn from_gguf(weights: &Weights) -> Result<Self> {
        Self::read_gguf(weights, false)
    }

    pub(in crate::models) fn read_gguf(weights: &Weights, embeds: bool) -> Result<Self> {
        let metadata = Settings::of_gguf(weights);
        if metadata.get("general.architecture").is_none() {
            return Err(metadata.invalid("it names no architecture. For safetensors, give the folder with config.json"));
        }
        let is_split = metadata.count("split.count")? > Some(1);
        if is_split && metadata.count("split.tensors.count")?.is_some_and(|all| all != weights.tensors().count()) {
            return Err(
                metadata.invalid("some of its shards are missing. They must be named as NAME-00001-of-00003.gguf")
            );
        }
        let architecture = architectures::configure(&metadata)?;
        let tokenizer = Tokenizer::from_gguf(&metadata);
        let mut end_tokens = gguf_end_tokens(&metadata);
        end_tokens.extend(tokenizer.iter().filter_map(Tokenizer::end_token));
        end_tokens.sort_unstable();
        end_tokens.dedup();
        let sampling = GenerateOptions::from_gguf(&metadata)?;
        Self::new(architecture, tokenizer, end_tokens, sampling, weights.clone(), embeds)
    }

    /// A first load checks every tensor, and reads the small ones.
    fn new(
        (name, architecture): (&'static str, Arc<dyn Architecture>),
        tokenizer: Result<Tokenizer>,
        end_tokens: Vec<u32>,
        sampling: GenerateOptions,
        weights: Weights,
        embeds: bool,
    ) -> Result<Self> {
        let (findings, on_demand) = Default::default();
        let own = Self { name, architecture, findings, tokenizer, end_tokens, sampling, embeds, weights, on_demand };
        Ok(Self { findings: own.load(Placement { embeds, ..Placement::default() }, None)?.1, ..own })
    }

    pub(in crate::models) fn load(
        &self,
        placement: Placement,
        lora: Option<&Lora>,
    ) -> Result<(Box<dyn Model>, Findings)> {
        let mut loader = Loader::new(&self.weights, self.architecture.config(), placement, &self.findings);
        loader.adapter = lora.cloned();
        Ok((self.architecture.load(&mut loader)?, loader.finish(self.name)?))
    }

    /// Its name for its kind of model, such as `llama` or `qwen3`.
    pub fn architecture(&self) -> &str {
        self.name
    }

    /// The most tokens that it was made to read.
    pub fn context_limit(&self) -> usize {
        self.architecture.config().context
    }

    /// That limit, unless it has LongRoPE, which is worse on short texts once it is set up for long ones. It is then the
    /// original context.
    pub fn usual_context(&self) -> usize {
        let rope = &self.architecture.config().rope;
        let has_long_rope = rope.divisors.is_some() || self.weights.get("rope_factors_long.weight").is_ok();
        if has_long_rope {
            (rope.original_context as usize).clamp(1, self.context_limit())
        } else {
            self.context_limit()
        }
    }

    /// For a mixture of experts: how many of them each token goes to, and how many there are.
    pub fn experts(&self) -> Option<[usize; 2]> {
        self.findings.experts
    }

    /// The number of tokens that it has logits for.
    pub fn vocabulary_len(&self) -> usize {
        self.findings.vocabulary
    }

    /// The numbers that it gives for each token.
    pub(super) fn output_len(&self) -> usize {
        if self.embeds { self.architecture.config().hidden_size } else { self.vocabulary_len() }
    }

    /// Its tokenizer, or why it has none.
    pub fn tokenizer(&self) -> Result<&Tokenizer> {
        self.tokenizer.as_ref().map_err(Clone::clone)
    }

    /// The tokens with which it ends a text.
    pub fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }

    /// Its tensors, as the files have them.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// A number that tells it from other models, and is the same for a copy of its files. It is a hash of each tensor's name,
    /// shape and middle row, so the first call reads those.
    pub fn fingerprint(&self) -> Result<u64> {
        if let Some(&known) = self.on_demand.fingerprint.get() {
            return Ok(known);
        }
        // Saved conversations hold this, so it must never change.
        let sample = |name: &str| {
            let Ok(whole) = self.weights.get(name) else { return Ok((Vec::new(), None)) };
            let part = match *whole.shape() {
                [rows @ 1..=usize::MAX, _, ..] => self.weights.rows(name, rows / 2..rows / 2 + 1)?,
                _ => whole.clone(),
            };
            Ok((whole.shape().to_vec(), Some(part.read()?)))
        };
        let (mut hasher, mut failure) = (Xxh3::new(), Ok(()));
        // All are asked for, so that a browser fetches their bytes together.
        for name in self.weights.names() {
            failure = failure.and(sample(name).map(|(shape, values)| {
                hasher.update(name.as_bytes());
                shape.iter().for_each(|&size| hasher.update(&(size as u64).to_le_bytes()));
                values.iter().for_each(|values| hasher.update(values.as_bytes()));
            }));
        }
        failure.map(|()| *self.on_demand.fingerprint.get_or_init(|| hasher.digest()))
    }

    /// Its tokens, as grammars see them.
    pub(super) fn vocabulary(&self) -> Result<&Vocabulary> {
        let made = || Vocabulary::new(self.tokenizer()?, self.vocabulary_len());
        self.on_demand.vocabulary.get_or_init(made).as_ref().map_err(Clone::clone)
    }
}

fn only_gguf(repository: &Repository) -> Result<String> {
    let is_first_shard = |name: &str| !name.contains("-of-0") || name.contains("-00001-of-");
    let mut names = repository.names_ending(".gguf");
    names.retain(|name| is_first_shard(name));
    match &names[..] {
        [only] => Ok(only.clone()),
        [] => Err(repository.lacks("config.json. If the model is a GGUF file, name the file to use")),
        _ => Err(repository.lacks(&format!("config.json. Name the file to use, of {names:?}"))),
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Checkpoint({} at {})", self.architecture(), self.weights.path().display())
    }
}
