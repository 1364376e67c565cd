//! The memory that a model needs, and which of its layers each of several devices gets. That needs no device.

use std::ops::Range;

use super::checkpoint::Checkpoint;
use super::options::LanguageOptions;
use super::setup::Setup;
use crate::models::layers::{Cache, Kept, Positions};
use crate::models::loader::Findings;
use crate::{Error, Graph, Result};

/// The device memory that a language model needs, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LanguageMemory {
    /// Its weights, as they are packed.
    pub weights: u64,
    /// Its cache, once the context is full. An adapter without f16 takes twice as much for keys and values of f16.
    pub cache: u64,
    /// A generous estimate of what a chunk of a prompt needs while it is read.
    pub activations: u64,
}

impl LanguageMemory {
    /// The three together.
    pub fn total(self) -> u64 {
        self.weights + self.cache + self.activations
    }
}

/// One device's part of a language model that is [split](crate::LanguageModel::split).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LanguageShare {
    /// Its layers. The first device also has the embedding table, and the last has the head.
    pub layers: Range<usize>,
    /// What it needs.
    pub memory: LanguageMemory,
    /// The tensors of the cache that it and the devices before it hold.
    pub(super) tensors_end: usize,
}

impl Checkpoint {
    /// What it needs with these options, on one device. That follows from the headers of its files.
    pub fn memory(&self, options: &LanguageOptions) -> Result<LanguageMemory> {
        Ok(self.split(&LanguageOptions { split: None, ..options.clone() }, &[None])?[0].memory)
    }

    /// How it is split over devices with room for so many bytes each, where that is known. Unless the options have a
    /// [split](LanguageOptions::split), each gets weights in proportion to its room, or else the same.
    pub fn split(&self, options: &LanguageOptions, room: &[Option<u64>]) -> Result<Vec<LanguageShare>> {
        let Setup { placement, rules, form } = Setup::new(self, options, true)?;
        let ((model, findings), g) = (self.load(placement, None)?, Graph::new());
        let first = g.arange(1);
        let mut cache = Cache::new(form, Positions { first, rows: [first; 2], last: None, shift: None, lengths: None });
        _ = model.logits(model.hidden_states(first, &mut cache, None));
        g.validate()?;
        let each_token = 2 * findings.widest as u64 + 8 * self.architecture.config().hidden_size as u64;
        // The last term is for the partial sums of split matmuls.
        let activations =
            4 * (rules.chunk as u64 * each_token + 8 * findings.vocabulary as u64) + findings.bytes.min(32 << 20);
        let kept = |end: usize| end.checked_sub(1).map_or(Kept::default(), |last| cache.after_layers[last]);
        let share = |layers: Range<usize>| {
            let (weights, cache) =
                (weight_bytes(&findings, &layers), kept(layers.end).bytes - kept(layers.start).bytes);
            LanguageShare {
                tensors_end: kept(layers.end).tensors,
                layers,
                memory: LanguageMemory { weights, cache, activations },
            }
        };
        Ok(layer_ranges(&findings, options, room)?.into_iter().map(share).collect())
    }
}

fn weight_bytes(findings: &Findings, layers: &Range<usize>) -> u64 {
    let Findings { bytes, layer_bytes, table_bytes, layer_table_bytes, is_tied, .. } = findings;
    let head = bytes - layer_bytes.iter().sum::<u64>() - table_bytes - layer_table_bytes;
    let is_last = layers.end == layer_bytes.len();
    let has_table = layers.start == 0 || is_last && *is_tied || *layer_table_bytes > 0;
    let ends = u64::from(has_table) * table_bytes + u64::from(is_last) * head;
    layer_bytes[layers.clone()].iter().sum::<u64>() + layer_table_bytes + ends
}

fn layer_ranges(findings: &Findings, options: &LanguageOptions, room: &[Option<u64>]) -> Result<Vec<Range<usize>>> {
    let (layers, devices) = (findings.layer_bytes.len(), room.len());
    let last_border = findings.first_shared.unwrap_or(layers.saturating_sub(1));
    if !(1..=last_border + 1).contains(&devices) {
        let why = findings
            .first_shared
            .map_or(String::new(), |own| format!(", and those from layer {own} on share their keys"));
        return Err(Error::unsupported(
            format!("splitting this model over {devices} devices"),
            format!("it has {layers} layers{why}"),
        ));
    }
    let known: Option<Vec<f64>> = room.iter().map(|own| own.map(|bytes| bytes.max(1) as f64)).collect();
    let shares = options.split.clone().or(known).unwrap_or(vec![1.0; devices]);
    if shares.len() != devices || !shares.iter().all(|own| own.is_finite() && *own > 0.0) {
        return Err(Error::input(
            "split",
            format!("it needs as many positive numbers as there are devices, {devices}, not {shares:?}"),
        ));
    }
    let cost = |own: Range<usize>| {
        if options.split.is_some() { own.len() as f64 } else { weight_bytes(findings, &own) as f64 }
    };
    let (mut ranges, mut start) = (Vec::new(), 0);
    for device in 0..devices - 1 {
        // The fuller of this device and the rest together is to be as empty as it can.
        let rest: f64 = shares[device + 1..].iter().sum();
        let load = |&end: &usize| (cost(start..end) / shares[device]).max(cost(end..layers) / rest);
        let ends = start + 1..=last_border - (devices - 2 - device);
        let end = ends.min_by(|a, b| load(a).total_cmp(&load(b))).expect("a layer is left for each");
        ranges.push(std::mem::replace(&mut start, end)..end);
    }
    ranges.push(start..layers);
    Ok(ranges)
}
