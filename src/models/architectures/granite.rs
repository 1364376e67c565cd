//! Granite, dense or with experts: a Llama with multipliers on its embeddings, its scores, what it adds to the residual, and its logits.

use super::llama::Llama;
use super::*;

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    with_multipliers(settings, Llama::read(settings, &llama::DEFAULTS)?)
}

pub(super) fn configure_moe(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    with_multipliers(settings, Llama::read(settings, &llama::DEFAULTS)?.with_experts(settings, 8, 2)?)
}

fn with_multipliers(settings: &Settings, mut llama: Llama) -> Result<Arc<dyn Architecture>> {
    llama.windows = llama.config.windows(settings, None, |_, _| false)?;
    // In GGUF, a zero stands for none.
    let number = |names| {
        let given = settings.number(settings.key(names))?;
        Result::Ok(given.filter(|&own| own > 0.0 || !settings.is_gguf).map(|own| own as f32))
    };
    llama.scores.scale = number(["attention.scale", "attention_multiplier"])?.or((!settings.is_gguf).then_some(1.0));
    llama.has_rope.fill(settings.flag("rope.scaling.finetuned")? != Some(false));
    let multipliers = Multipliers {
        embeddings: number(["embedding_scale", "embedding_multiplier"])?.unwrap_or(1.0),
        residual: number(["residual_scale", "residual_multiplier"])?.unwrap_or(1.0),
        logits: 1.0 / number(["logit_scale", "logits_scaling"])?.unwrap_or(1.0),
    };
    if !multipliers.logits.is_finite() {
        return Err(settings.invalid("its logits_scaling is 0"));
    }
    Ok(Arc::new(Granite(llama, multipliers)))
}

#[derive(Clone, Copy)]
struct Multipliers {
    embeddings: f32,
    residual: f32,
    logits: f32,
}

/// An architecture, a decoder or a layer, with its multipliers.
struct Granite<T>(T, Multipliers);

impl Architecture for Granite<Llama> {
    fn config(&self) -> &Config {
        &self.0.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let (Self(llama, multipliers), rope) = (self, Rope::load(loader)?);
        let decoder =
            Decoder::load(loader, |loader, index| Ok(Granite(llama.layer(loader, index, &rope)?, *multipliers)));
        Ok(Box::new(Granite(decoder?, *multipliers)))
    }
}

impl<L: Layer> Model for Granite<Decoder<L>> {
    fn hidden_states<'g>(&self, tokens: Value<'g>, cache: &mut Cache<'g>, wanted: Option<Value<'g>>) -> Value<'g> {
        let Self(decoder, multipliers) = self;
        decoder.forward(decoder.embed(tokens) * multipliers.embeddings, cache, wanted)
    }

    fn logits<'g>(&self, hidden: Value<'g>) -> Value<'g> {
        self.0.head.forward(hidden) * self.1.logits
    }
}

impl Layer for Granite<PreNormLayer> {
    fn attend<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        let Self(layer, multipliers) = self;
        x + layer.mixer.forward(layer.mixer_norm.forward(x), cache) * multipliers.residual
    }

    fn feed_forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        let Self(layer, multipliers) = self;
        x + layer.mlp.forward(layer.mlp_norm.forward(x)) * multipliers.residual
    }
}
