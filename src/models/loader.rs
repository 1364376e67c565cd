//! Gives layers their tensors, each checked against its shape and packed as the options say.

use std::collections::{BTreeSet, HashMap};

use super::config::Config;
use super::lora::{Lora, LowRank};
use super::parameters::half_as_f32;
use crate::{Constant, DType, Error, Format, Result, Tensor, Weights};

/// A name in GGUF, and in transformers. A tensor is called so, with or without `.weight` after that.
pub(super) type Names<'a> = [&'a str; 2];

/// What files hold beside the model: tables that are computed anew, and scales for 8-bit activations.
const IGNORED: [&str; 7] =
    [".inv_freq", ".activation_scale", ".input_scale", ".input_scale_ub", ".k_scale", ".v_scale", ".kv_scale"];

/// The parts of a model that see or hear.
const TOWERS: [&str; 7] = [
    "vision_tower.",
    "multi_modal_projector.",
    "visual.",
    "audio_tower.",
    "embed_vision.",
    "embed_audio.",
    "vision_embedder.",
];

/// How the weights are to lie on a device. By default they stay as they are.
#[derive(Clone, Copy, Default)]
pub(super) struct Placement {
    pub quantize: Option<Format>,
    pub half_precision: bool,
    /// The most tokens that it will read.
    pub context: usize,
    /// Whether it gives hidden states in place of logits, and so needs no head.
    pub embeds: bool,
}

/// What one load finds out, and the next need not read again.
#[derive(Clone, Default)]
pub(super) struct Findings {
    /// Vectors are small, so they are kept on the host, as f32.
    vectors: HashMap<String, Constant>,
    /// How the layers' matrices are stored, in the order in which they were asked for. None is f32.
    pub formats: Vec<Option<Format>>,
    /// The rows of the embedding table.
    pub vocabulary: usize,
    /// What the weights take on a device.
    pub bytes: u64,
    /// The parts of that for each layer, and for the embedding table.
    pub layer_bytes: Vec<u64>,
    pub table_bytes: u64,
    /// Whether the head is that table.
    pub is_tied: bool,
    /// The part, beside the table, from which each layer gets an embedding of its own.
    pub layer_table_bytes: u64,
    /// The first layer whose keys a later one reads. Those must lie on one device.
    pub first_shared: Option<usize>,
    /// The most numbers that a layer computes for one token at once.
    pub widest: usize,
    /// The longest sliding window.
    pub window: Option<usize>,
    /// Whether a layer has a state in place of keys and values.
    pub is_recurrent: bool,
    /// How many experts each token picks, and from how many.
    pub experts: Option<[usize; 2]>,
    /// The linear layers that a new LoRA changes: each one's layer, its name in transformers and its shape.
    pub adaptable: Vec<(usize, String, [usize; 2])>,
}

pub(super) struct Loader<'a> {
    weights: &'a Weights,
    pub config: &'a Config,
    pub placement: Placement,
    /// What the names in the current layer start with.
    prefix: String,
    layer: Option<usize>,
    unread: BTreeSet<&'a str>,
    pub findings: Findings,
    /// The first vector that could not be read. All are asked for first, so that a browser fetches their bytes together.
    failure: Option<Error>,
    /// A LoRA, with the matrices that no layer has taken yet.
    pub adapter: Option<Lora>,
    /// Whether a layer orders its rows otherwise in GGUF, in a way that is not undone for a LoRA.
    pub adapter_must_match_format: bool,
}

impl<'a> Loader<'a> {
    pub fn new(weights: &'a Weights, config: &'a Config, placement: Placement, earlier: &Findings) -> Self {
        let is_in_tower = |name: &str| TOWERS.iter().any(|own| name.trim_start_matches("model.").starts_with(own));
        let is_draft = |name: &str| {
            let layer = name.strip_prefix("blk.").and_then(|rest| rest.split('.').next()?.parse().ok());
            name.starts_with("mtp.")
                || layer.is_some_and(|own| (config.layers..config.layers + config.draft_layers).contains(&own))
        };
        let is_ignored = |name: &str| {
            IGNORED.iter().any(|end| name.ends_with(end)) || config.has_towers && is_in_tower(name) || is_draft(name)
        };
        let unread = weights.names().filter(|name| !is_ignored(name)).collect();
        let findings = Findings { vectors: earlier.vectors.clone(), ..Findings::default() };
        Self {
            weights,
            config,
            placement,
            prefix: String::new(),
            layer: None,
            unread,
            findings,
            failure: None,
            adapter: None,
            adapter_must_match_format: false,
        }
    }

    /// Refuses a file with a tensor that nothing asked for, since leaving that out would change the result.
    pub fn finish(self, architecture: &str) -> Result<Findings> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if let Some(adapter) = &self.adapter {
            adapter.finish(self.adapter_must_match_format.then_some(self.config.is_gguf))?;
        }
        match self.unread.first() {
            Some(name) => {
                Err(Error::unsupported(self.tensor(name), format!("a {architecture} model has no use for it")))
            }
            None => Ok(self.findings),
        }
    }

    /// What `load` makes of each layer's number. The names that it asks for are within that layer.
    pub fn layers<T>(&mut self, mut load: impl FnMut(&mut Self, usize) -> Result<T>) -> Result<Vec<T>> {
        let count = self.config.layers;
        let layer = |index| {
            self.prefix = format!("{}.{index}.", if self.config.is_gguf { "blk" } else { "model.layers" });
            self.layer = Some(index);
            let before = self.findings.bytes;
            load(self, index).inspect(|_| self.findings.layer_bytes.push(self.findings.bytes - before))
        };
        let layers = (0..count).map(layer).collect();
        (self.prefix, self.layer) = Default::default();
        layers
    }

    /// Whether the file has a weight of this name.
    pub fn has(&self, names: Names) -> bool {
        self.holds(&self.weight_name(names))
    }

    fn holds(&self, name: &str) -> bool {
        self.unread.contains(name) || self.weights.get(name).is_ok()
    }

    /// Lets the file have a weight that the model's own code does not use either.
    pub fn pass_over(&mut self, names: Names) {
        for name in [self.weight_name(names), self.name(names, ".scale"), self.name(names, ".bias")] {
            self.unread.remove(name.as_str());
        }
    }

    /// A weight that is a vector, such as a norm's.
    pub fn vector(&mut self, names: Names, len: usize) -> Result<Constant> {
        self.small(names, &[len])
    }

    /// Any weight that is small enough to keep on the host.
    pub fn small(&mut self, names: Names, shape: &[usize]) -> Result<Constant> {
        self.named_small(self.weight_name(names), shape)
    }

    /// A matrix's bias, if the file has it. transformers passes over one unless the architecture `adds` it, and
    /// llama.cpp adds any.
    pub fn bias(&mut self, names: Names, shape: &[usize], adds: bool) -> Result<Option<Constant>> {
        let name = [".bias", "_bias"].map(|end| self.name(names, end)).into_iter().find(|name| self.holds(name));
        let bias = name.map(|name| self.named_small(name, shape)).transpose()?;
        Ok(bias.filter(|_| adds || self.config.is_gguf))
    }

    /// A factor for each of `count` matrices, if a GGUF file has those. NVFP4 needs them.
    pub fn factors(&mut self, names: Names, count: usize) -> Result<Option<Constant>> {
        let name = Some(self.name(names, ".scale")).filter(|name| self.config.is_gguf && self.holds(name));
        name.map(|name| self.named_small(name, &[count])).transpose()
    }

    /// One of a layer's matrices, or a stack of them as one matrix with all of their rows. It reads as f32.
    pub fn matrix(&mut self, names: Names, shape: &[usize]) -> Result<Constant> {
        let matrix = self.stored_matrix(&self.weight_name(names), shape)?;
        self.findings.formats.push(matrix.format());
        self.packed(matrix, self.placement.quantize)
    }

    /// One that is never quantised, because it is small and its errors count for much, as a router's do.
    pub fn fine_matrix(&mut self, names: Names, shape: [usize; 2]) -> Result<Constant> {
        let matrix = self.stored_matrix(&self.weight_name(names), &shape)?;
        self.packed(matrix, None)
    }

    /// A matrix with a row for each token: the embedding table, or the head. Those lose too much at four bits.
    pub fn vocabulary_matrix(&mut self, names: Names) -> Result<Constant> {
        let name = self.weight_name(names);
        if self.findings.vocabulary == 0 {
            self.findings.vocabulary = self.weights.get(&name)?.shape().first().copied().unwrap_or(0).max(1);
        }
        let matrix = self.stored_matrix(&name, &[self.findings.vocabulary, self.config.hidden_size])?;
        self.packed(matrix, self.placement.quantize.map(|_| Format::Q8_0))
    }

    /// Another with a row for each token, in as many ranges of its rows as a graph needs for one so large.
    pub fn vocabulary_parts(&mut self, names: Names, width: usize) -> Result<Vec<Constant>> {
        let (name, len) = (self.weight_name(names), self.findings.vocabulary);
        let step = len.div_ceil(len.div_ceil((i32::MAX as usize / width).max(1)));
        let part = |first: usize| {
            let part = self.weights.rows(&name, first..len.min(first + step))?;
            let part = half_as_f32(self.checked(&name, part, &[step.min(len - first), width])?)?;
            self.packed(part, self.placement.quantize.map(|_| Format::Q8_0))
        };
        (0..len).step_by(step).map(part).collect()
    }

    /// Notes a linear layer, unless it is an expert's or is outside the layers.
    pub fn note_adaptable(&mut self, [gguf, transformers]: Names, shape: &[usize]) {
        if let (Some(layer), &[outputs, inputs], false) = (self.layer, shape, gguf.is_empty()) {
            // A layer may take one matrix twice, for its keys and its values.
            let (all, own) = (&mut self.findings.adaptable, (layer, transformers.into(), [outputs, inputs]));
            if !all.iter().rev().take_while(|earlier| earlier.0 == layer).any(|earlier| *earlier == own) {
                all.push(own);
            }
        }
    }

    /// What a LoRA adds to a matrix of this shape, if it changes that.
    pub fn low_rank(&mut self, names: Names, shape: &[usize]) -> Result<Option<LowRank>> {
        self.adapter.as_mut().map_or(Ok(None), |adapter| adapter.take(self.layer, names, shape, self.config))
    }

    pub fn invalid(&self, reason: &str) -> Error {
        Error::file(self.weights.path(), reason)
    }

    fn weight_name(&self, names: Names) -> String {
        let bare = self.name(names, "");
        // MXFP4 is a tensor of codes, and one of exponents.
        let found = [bare, self.name(names, "_blocks")].into_iter().find(|name| self.holds(name));
        found.unwrap_or_else(|| self.name(names, ".weight"))
    }

    fn name(&self, [gguf, transformers]: Names, end: &str) -> String {
        let name = format!("{}{}{end}", self.prefix, if self.config.is_gguf { gguf } else { transformers });
        // transformers has saved the language model of one with towers in two ways, and one with no head in a third.
        let within = |prefix| name.replacen("model.", prefix, 1);
        let moved = || [format!("language_model.{name}"), within("model.language_model."), within("")];
        (!self.config.is_gguf).then(moved).into_iter().flatten().find(|own| self.holds(own)).unwrap_or(name)
    }

    /// For messages.
    fn tensor(&self, name: &str) -> String {
        format!("{}: the tensor {name:?}", self.weights.path().display())
    }

    /// Gives it `shape`, which it must have but for axes of one.
    fn checked(&mut self, name: &str, constant: Constant, shape: &[usize]) -> Result<Constant> {
        self.unread.remove(name);
        if !matches!(constant.dtype(), DType::F32 | DType::F16 | DType::BF16) {
            let what = format!("{}: the {} tensor {name:?}", self.weights.path().display(), constant.dtype());
            let reason = "a model's weights must be floats of up to 32 bits, or GGUF's blocks";
            return Err(Error::unsupported(what, reason));
        }
        if !constant.shape().iter().filter(|&&size| size != 1).eq(shape.iter().filter(|&&size| size != 1)) {
            let reason = format!("its shape is {:?}, but the configuration makes it {shape:?}", constant.shape());
            return Err(Error::invalid_model(self.tensor(name), reason));
        }
        if shape.contains(&0) {
            return Err(Error::invalid_model(self.tensor(name), "it is empty"));
        }
        constant.reshape(shape)
    }

    fn named_small(&mut self, name: String, shape: &[usize]) -> Result<Constant> {
        let stored = self.checked(&name, self.weights.get(&name)?, shape)?;
        self.findings.bytes += 4 * shape.iter().product::<usize>() as u64;
        if !self.findings.vectors.contains_key(&name) && self.weights.has_bytes() {
            match stored.read() {
                Ok(vector) => _ = self.findings.vectors.insert(name.clone(), vector.cast(DType::F32).into()),
                Err(error) => _ = self.failure.get_or_insert(error),
            }
        }
        self.findings.vectors.get(&name).cloned().map_or_else(|| half_as_f32(stored), Ok)
    }

    /// It has taken in any scales.
    fn stored_matrix(&mut self, name: &str, shape: &[usize]) -> Result<Constant> {
        let mut stored = self.weights.get(name)?;
        if let Some(exponents) = name.strip_suffix("_blocks").map(|stem| format!("{stem}_scales")) {
            self.unread.remove(exponents.as_str());
            stored = self.blaming(name, Constant::from_mxfp4(&stored, &self.weights.get(&exponents)?))?;
        }
        let (matrix, columns) = (self.checked(name, stored, shape)?, shape[shape.len() - 1]);
        let rows = shape[..shape.len() - 1].iter().product();
        let matrix = matrix.reshape([rows, columns])?;
        let scales = ["scale", "scale_inv"].map(|end| format!("{name}_{end}"));
        let Some(scales) = scales.iter().find(|name| self.unread.remove(name.as_str())) else {
            return half_as_f32(matrix);
        };
        let scales = self.weights.get(scales)?;
        let tile = match *scales.shape() {
            ref all if all.iter().all(|&size| size == 1) => [rows, columns],
            [len] | [len, 1] if len == rows => [1, columns],
            _ => self.config.scale_tile.unwrap_or([1, columns]),
        };
        self.blaming(name, matrix.with_scales(&scales, tile))
    }

    fn blaming(&self, name: &str, made: Result<Constant>) -> Result<Constant> {
        made.map_err(|error| match error {
            Error::Tensor { reason, .. } => Error::invalid_model(self.tensor(name), reason),
            other => other,
        })
    }

    /// A matrix whose rows do not fill the blocks of `quantize` is not quantised.
    fn packed(&mut self, matrix: Constant, quantize: Option<Format>) -> Result<Constant> {
        let packed = match quantize.and_then(|format| matrix.pack(format).ok()) {
            Some(quantised) => quantised,
            None if self.placement.half_precision && matrix.format().is_none() => matrix.pack(Format::F16)?,
            None => matrix,
        };
        let (len, bytes) = packed.format().map_or((1, 4), |format| (format.block_len(), format.block_bytes()));
        self.findings.bytes += (packed.shape().iter().product::<usize>() / len) as u64 * bytes as u64;
        Ok(packed)
    }
}

/// What `change` makes of each number of a [vector](Loader::vector).
pub(super) fn mapped(vector: Constant, change: impl Fn(f32) -> f32) -> Result<Constant> {
    let Some(numbers) = on_host(&vector) else { return Ok(vector) };
    Ok(Tensor::new(vector.shape(), Vec::from_iter(numbers.into_iter().map(change)))?.into())
}

/// The numbers of a [vector](Loader::vector). If they cannot be read, its loader says so in the end.
pub(super) fn on_host(vector: &Constant) -> Option<Vec<f32>> {
    vector.read().and_then(|own| own.to_vec()).ok()
}
