//! Packs a model's weights, and puts their rows in the order in which the kernels can fuse most.
//!
//! A product's epilogue sees neighbouring columns. So each rotary pair becomes two neighbours, which
//! changes no score, and each gate goes beside the value that it gates.

use super::config::{Config, LayerConfig};
use super::parameters::{LayerParameters, Linear};
use crate::error::Result;
use crate::tensor::{Constant, Format};

pub(super) struct Layer {
    pub config: LayerConfig,
    pub attention_norm: Constant,
    pub queries: Linear,
    pub keys_and_values: Both,
    pub head_norms: Option<[Constant; 2]>,
    pub output: Linear,
    pub feed_forward_norm: Constant,
    pub gate_and_up: Both,
    pub down: Linear,
}

/// Two products of one input, which are one if their weights are stored alike.
#[allow(clippy::large_enum_variant, reason = "a layer has only two")]
pub(super) enum Both {
    Joined(Linear),
    Apart([Linear; 2]),
}

/// What to make of float matrices.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    pub quantize: Option<Format>,
    pub half_precision: bool,
}

impl Packing {
    pub fn matrix(self, matrix: &Constant) -> Result<Constant> {
        match (self.quantize, matrix.format()) {
            (Some(wanted), _) if wanted.check_rows(matrix.shape()).is_ok() => matrix.pack(wanted),
            (_, None) if self.half_precision => matrix.pack(Format::F16),
            _ => Ok(matrix.clone()),
        }
    }

    pub fn linear(self, linear: &Linear) -> Result<Linear> {
        Ok(Linear { weight: self.matrix(&linear.weight)?, bias: linear.bias.clone() })
    }

    /// For the embedding table and the head, which lose too much at four bits.
    pub fn for_vocabulary(self) -> Self {
        Self { quantize: self.quantize.map(|own| if own == Format::Q4_0 { Format::Q8_0 } else { own }), ..self }
    }
}

impl Layer {
    /// `joins_cache` is whether one buffer can hold both the keys and the values.
    pub fn new(
        own: &LayerParameters,
        index: usize,
        config: &Config,
        packing: Packing,
        joins_cache: bool,
    ) -> Result<Self> {
        let in_pairs = |linear: &Linear| Result::Ok(packing.linear(linear)?.map(|rows| paired(rows, config)));
        let cached = [in_pairs(&own.keys)?, packing.linear(&own.values)?];
        let shared = config.shared_heads * config.depth;
        Ok(Self {
            config: config.layers[index],
            attention_norm: own.attention_norm.clone(),
            queries: in_pairs(&own.queries)?,
            keys_and_values: match joins_cache && own.head_norms.is_none() {
                true => Both::new(cached, |row| (row / shared, row % shared)),
                false => Both::Apart(cached),
            },
            head_norms: own.head_norms.as_ref().map(|gains| gains.each_ref().map(|gain| paired(gain, config))),
            output: packing.linear(&own.output)?,
            feed_forward_norm: own.feed_forward_norm.clone(),
            gate_and_up: Both::new([packing.linear(&own.gate)?, packing.linear(&own.up)?], |row| (row % 2, row / 2)),
            down: packing.linear(&own.down)?,
        })
    }
}

/// The rows of each head, with each rotary pair side by side.
fn paired(rows: &Constant, Config { rotary, depth, .. }: &Config) -> Constant {
    let pairs = rotary.frequencies.len();
    let source = |row: usize| match row % depth {
        own if own < 2 * pairs => (0, row - own + own / 2 + own % 2 * pairs),
        _ => (0, row),
    };
    match rotary.pairs_are_neighbours {
        true => rows.clone(),
        false => Constant::from_rows(&[rows], (0..rows.shape()[0]).map(source).collect()).expect("it is like itself"),
    }
}

impl Linear {
    fn map(&self, change: impl Fn(&Constant) -> Constant) -> Self {
        Self { weight: change(&self.weight), bias: self.bias.as_ref().map(change) }
    }
}

impl Both {
    /// `source` says which row of which of the two each joined row is.
    fn new([a, b]: [Linear; 2], source: impl Fn(usize) -> (usize, usize)) -> Self {
        let join = |a: &Constant, b| Constant::from_rows(&[a, b], (0..2 * a.shape()[0]).map(&source).collect());
        let bias = match (&a.bias, &b.bias) {
            (None, None) => Some(None),
            (Some(a), Some(b)) => join(a, b).map(Some),
            _ => None,
        };
        match join(&a.weight, &b.weight).zip(bias) {
            Some((weight, bias)) => Self::Joined(Linear { weight, bias }),
            None => Self::Apart([a, b]),
        }
    }
}
