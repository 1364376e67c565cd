//! Gemma 3: a Gemma 2 with QK norm in place of soft caps, and five local layers to each global one, with their own RoPE.

use super::gemma2::{Gemma, Generation, softcap};
use super::*;

pub(super) const DEFAULTS: Defaults =
    Defaults { context: 131_072, rope_theta: 1e6, local_rope_theta: Some(1e4), ..gemma2::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let mut gemma = Gemma::read(settings, &DEFAULTS, Generation { period: 6, gguf_window: 0, layers_in_27b: 62 })?;
    gemma.llama.has_qk_norm = true;
    // transformers applies it only in a model without towers.
    let softcap = softcap(settings, "final_logit_softcapping", 0.0)?.filter(|_| !gemma.config().has_towers);
    Ok(Arc::new(Gemma { softcap, ..gemma }))
}
