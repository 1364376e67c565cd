//! SmolLM3: a Llama in which every fourth layer has no position embedding (NoPE).

use super::llama::Llama;
use super::*;

const DEFAULTS: Defaults =
    Defaults { kv_heads: Some(4), context: 32768, rope_theta: 2e6, is_tied: true, ..llama::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?;
    let (list, interval) =
        (settings.numbers("no_rope_layers")?, settings.count("no_rope_layer_interval")?.unwrap_or(4));
    // In spite of its name, that list has a 1 for each layer with RoPE.
    let listed = |layer: usize| Some(*list.as_ref()?.get(layer)? != 0.0);
    let has_rope = Vec::from_iter(
        (0..llama.config.layers).map(|layer| listed(layer).unwrap_or(!(layer + 1).is_multiple_of(interval))),
    );
    let is_on = settings.is_on("use_sliding_window")?;
    let windows = llama.config.windows(settings, None, |layer, listed| listed.unwrap_or(is_on && !has_rope[layer]))?;
    Ok(Arc::new(Llama { windows, has_rope, ..llama }))
}
