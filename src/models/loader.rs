//! Gives layers their tensors, each checked against its shape and packed as the options say.

use std::collections::{BTreeSet, HashMap};

use super::config::Config;
use crate::{Constant, DType, Error, Format, Result, Weights};

/// A name in GGUF, and in transformers.
pub(super) type Names = [&'static str; 2];

/// What files hold beside the model: tables that are computed anew, and scales for 8-bit activations.
const IGNORED: [&str; 7] =
    [".inv_freq", ".activation_scale", ".input_scale", ".input_scale_ub", ".k_scale", ".v_scale", ".kv_scale"];

/// The parts of a model that see or hear.
const TOWERS: [&str; 2] = ["vision_tower.", "multi_modal_projector."];

/// How the weights are to lie on a device. By default they stay as they are.
#[derive(Clone, Copy, Default)]
pub(super) struct Placement {
    pub quantize: Option<Format>,
    pub half_precision: bool,
    /// How many numbers for each token of a KV cache fit in one binding.
    pub cache_width: usize,
    /// The most tokens that it will read.
    pub context: usize,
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
}

pub(super) struct Loader<'a> {
    weights: &'a Weights,
    pub config: &'a Config,
    pub placement: Placement,
    /// What the names in the current layer start with.
    prefix: String,
    unread: BTreeSet<&'a str>,
    findings: Findings,
    /// The first vector that could not be read. All are asked for first, so that a browser fetches their bytes together.
    failure: Option<Error>,
}

impl<'a> Loader<'a> {
    pub fn new(weights: &'a Weights, config: &'a Config, placement: Placement, earlier: &Findings) -> Self {
        let is_in_tower = |name: &str| TOWERS.iter().any(|own| name.trim_start_matches("model.").starts_with(own));
        let is_ignored =
            |name: &str| IGNORED.iter().any(|end| name.ends_with(end)) || config.has_towers && is_in_tower(name);
        let unread = weights.names().filter(|name| !is_ignored(name)).collect();
        let findings = Findings { vectors: earlier.vectors.clone(), ..Findings::default() };
        Self { weights, config, placement, prefix: String::new(), unread, findings, failure: None }
    }

    /// Refuses a file with a tensor that nothing asked for, since leaving that out would change the result.
    pub fn finish(self, architecture: &str) -> Result<Findings> {
        self.failure.clone().map_or(Ok(()), Err)?;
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
            load(self, index)
        };
        let layers = (0..count).map(layer).collect();
        self.prefix.clear();
        layers
    }

    /// Whether the file has a weight of this name.
    pub fn has(&self, names: Names) -> bool {
        self.holds(&self.name(names, "weight"))
    }

    fn holds(&self, name: &str) -> bool {
        self.unread.contains(name) || self.weights.get(name).is_ok()
    }

    /// A weight that is a vector, such as a norm's.
    pub fn vector(&mut self, names: Names, len: usize) -> Result<Constant> {
        self.named_vector(self.name(names, "weight"), len)
    }

    /// A matrix's bias, if the file has it. transformers passes over one unless the architecture `adds` it, and
    /// llama.cpp adds any.
    pub fn bias(&mut self, names: Names, len: usize, adds: bool) -> Result<Option<Constant>> {
        let name = self.name(names, "bias");
        let bias = self.holds(&name).then(|| self.named_vector(name, len)).transpose()?;
        Ok(bias.filter(|_| adds || self.config.is_gguf))
    }

    /// One of a layer's matrices. It reads as f32.
    pub fn matrix(&mut self, names: Names, shape: [usize; 2]) -> Result<Constant> {
        let matrix = self.stored_matrix(&self.name(names, "weight"), shape)?;
        self.findings.formats.push(matrix.format());
        self.packed(matrix, self.placement.quantize)
    }

    /// A matrix with a row for each token: the embedding table, or the head. Those lose too much at four bits.
    pub fn vocabulary_matrix(&mut self, names: Names) -> Result<Constant> {
        let name = self.name(names, "weight");
        if self.findings.vocabulary == 0 {
            self.findings.vocabulary = self.weights.get(&name)?.shape().first().copied().unwrap_or(0).max(1);
        }
        let matrix = self.stored_matrix(&name, [self.findings.vocabulary, self.config.hidden_size])?;
        self.packed(matrix, self.placement.quantize.map(|_| Format::Q8_0))
    }

    pub fn invalid(&self, reason: &str) -> Error {
        Error::file(self.weights.path(), reason)
    }

    fn name(&self, [gguf, transformers]: Names, part: &str) -> String {
        let name = format!("{}{}.{part}", self.prefix, if self.config.is_gguf { gguf } else { transformers });
        // Beside towers, transformers has saved the language model in two ways.
        let moved = || [format!("language_model.{name}"), name.replacen("model.", "model.language_model.", 1)];
        self.config.has_towers.then(moved).into_iter().flatten().find(|own| self.holds(own)).unwrap_or(name)
    }

    /// For messages.
    fn tensor(&self, name: &str) -> String {
        format!("{}: the tensor {name:?}", self.weights.path().display())
    }

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Constant> {
        let constant = self.weights.get(name)?;
        self.unread.remove(name);
        if !matches!(constant.dtype(), DType::F32 | DType::F16 | DType::BF16) {
            let what = format!("{}: the {} tensor {name:?}", self.weights.path().display(), constant.dtype());
            let reason = "a model's weights must be floats of up to 32 bits, or GGUF's blocks";
            return Err(Error::unsupported(what, reason));
        }
        let reason = || format!("its shape is {:?}, but the configuration makes it {shape:?}", constant.shape());
        if constant.shape() == shape { Ok(constant) } else { Err(Error::invalid_model(self.tensor(name), reason())) }
    }

    fn named_vector(&mut self, name: String, len: usize) -> Result<Constant> {
        let stored = self.floats(&name, &[len])?;
        if !self.findings.vectors.contains_key(&name) {
            match stored.read() {
                Ok(vector) => _ = self.findings.vectors.insert(name.clone(), vector.cast(DType::F32).into()),
                Err(error) => _ = self.failure.get_or_insert(error),
            }
        }
        Ok(self.findings.vectors.get(&name).cloned().unwrap_or(stored))
    }

    /// It has taken in any scales.
    fn stored_matrix(&mut self, name: &str, shape @ [rows, columns]: [usize; 2]) -> Result<Constant> {
        let matrix = self.floats(name, &shape)?;
        let scales = ["scale", "scale_inv"].map(|end| format!("{name}_{end}"));
        let Some(scales) = scales.iter().find(|name| self.unread.remove(name.as_str())) else {
            return match matrix.dtype() {
                DType::F16 => matrix.pack(Format::F16),
                DType::BF16 => matrix.pack(Format::BF16),
                _ => Ok(matrix),
            };
        };
        let scales = self.weights.get(scales)?;
        let tile = match *scales.shape() {
            ref all if all.iter().all(|&size| size == 1) => [rows, columns],
            [len] | [len, 1] if len == rows => [1, columns],
            _ => self.config.scale_tile.unwrap_or([1, columns]),
        };
        matrix.with_scales(&scales, tile).map_err(|error| match error {
            Error::Tensor { reason, .. } => Error::invalid_model(self.tensor(name), reason),
            other => other,
        })
    }

    /// A matrix whose rows do not fill the blocks of `quantize` is not quantised.
    fn packed(&self, matrix: Constant, quantize: Option<Format>) -> Result<Constant> {
        match quantize.and_then(|format| matrix.pack(format).ok()) {
            Some(quantised) => Ok(quantised),
            None if self.placement.half_precision && matrix.format().is_none() => matrix.pack(Format::F16),
            None => Ok(matrix),
        }
    }
}

/// The numbers of a [vector](Loader::vector). If they cannot be read, its loader says so in the end.
pub(super) fn on_host(vector: &Constant) -> Option<Vec<f32>> {
    vector.read().and_then(|own| own.to_vec()).ok()
}
