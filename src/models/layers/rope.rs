//! Rotary position embeddings, for the layers that share one set of frequencies.

use std::sync::Arc;

use super::{Cache, Linear, RmsNorm};
use crate::models::config::RopeConfig;
use crate::models::loader::{Loader, on_host};
use crate::{Constant, DType, Result, Tensor, Value};

/// Clones share the angles of a run's tokens, which are computed once.
#[derive(Clone)]
pub(in crate::models) struct Rope {
    /// `[frequency or amplitude, keys or values, 1, pairs]`. Values do not rotate, and nor does a pair with no frequency.
    table: Arc<Constant>,
    pub head_dim: usize,
    /// How far apart the two of a pair lie in the file, if they are no neighbours.
    gap: Option<usize>,
}

impl Rope {
    /// That of the layers with full attention, or of all.
    pub fn load(loader: &mut Loader) -> Result<Self> {
        let config = &loader.config.rope;
        let (rotated, factors) = (config.frequencies.len(), divisors(loader, config)?);
        if factors.len() != rotated || !factors.iter().all(|&factor| factor > 0.0) {
            return Err(loader.invalid(&format!("its RoPE needs {rotated} positive factors")));
        }
        Self::new(config, factors)
    }

    /// That of the layers with a sliding window, and then that of the others.
    pub fn load_both(loader: &mut Loader) -> Result<[Self; 2]> {
        let global = Self::load(loader)?;
        let local = loader.config.local_rope.as_ref().map(|own| Self::new(own, vec![1.0; own.frequencies.len()]));
        Ok([local.unwrap_or(Ok(global.clone()))?, global])
    }

    fn new(config: &RopeConfig, factors: Vec<f64>) -> Result<Self> {
        let (head_dim, rotated) = (config.head_dim, config.frequencies.len());
        let mut table = [vec![0.0; head_dim], vec![1.0; head_dim]].concat();
        for (pair, (frequency, factor)) in config.frequencies.iter().zip(factors).enumerate() {
            (table[pair], table[head_dim + pair]) = ((frequency / factor) as f32, config.amplitude as f32);
        }
        let table = Arc::new(Tensor::new([2, 2, 1, head_dim / 2], table)?.into());
        Ok(Self { table, head_dim, gap: (!config.is_interleaved).then_some(rotated) })
    }

    /// Reorders the rows of each head so that each pair is two neighbours, which a matmul's epilogue can rotate. Done to
    /// both the queries and the keys, that changes no score.
    pub(super) fn interleave(&self, linear: &mut Linear, norm: Option<&mut RmsNorm>) -> Result<()> {
        let (Some(gap), head_dim) = (self.gap, self.head_dim) else { return Ok(()) };
        let pick = move |row: usize| match row % head_dim {
            own if own < 2 * gap => (0, row - own + own / 2 + own % 2 * gap),
            _ => (0, row),
        };
        *linear = Linear::from_outputs(&[linear], linear.outputs(), pick)?;
        norm.map_or(Ok(()), |norm| Constant::from_rows(&[&norm.weight], head_dim, pick).map(|own| norm.weight = own))
    }

    /// `x` is `[tokens, 1, heads, head_dim]`, or has keys and then values on its second axis.
    pub(super) fn apply<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        let (g, positions, tokens) = (x.graph(), cache.positions, x.dim(0));
        let tables = cache.angles.entry(Arc::as_ptr(&self.table).addr()).or_insert_with(|| {
            let [frequency, amplitude] = [0, 1].map(|row| g.constant(&*self.table).slice(0, row..=row));
            // Computing the angles twice takes less time than storing them.
            let angles = || positions.of_tokens(tokens).cast(DType::F32).reshape([tokens, 1, 1, 1]) * frequency;
            [angles().cos() * amplitude, angles().sin() * amplitude]
        });
        let [cos, sin] = tables.map(|table| table.slice(1, ..x.dim(1)));
        x.rope(cos, sin, true)
    }
}

/// One for each frequency. A GGUF file has Llama 3's scaling, and LongRoPE's two, as tensors of them.
///
/// As in llama.cpp, LongRoPE goes by the context that the model is loaded with, so that a cache stays valid as it grows.
fn divisors(loader: &mut Loader, config: &RopeConfig) -> Result<Vec<f64>> {
    let (rotated, is_long) = (config.frequencies.len(), loader.placement.context as f64 > config.original_context);
    let mut found = config.divisors.as_ref().map(|both| both[usize::from(is_long)].clone());
    for (name, applies) in [("rope_factors_short", !is_long), ("rope_factors_long", is_long), ("rope_freqs", true)] {
        let stored = loader.has([name; 2]).then(|| loader.vector([name; 2], rotated)).transpose()?;
        let numbers = stored.filter(|_| applies).as_ref().and_then(on_host);
        found = numbers.map(|own| own.into_iter().map(f64::from).collect()).or(found);
    }
    Ok(found.unwrap_or(vec![1.0; rotated]))
}
