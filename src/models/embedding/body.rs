//! The model of an embedder, before the pooling.

use super::EmbedOptions;
use super::output::{self, SCORES, not_an_embedding};
use super::settings::Settings;
use crate::models::encoders::Head;
use crate::models::kind::ModelKind;
use crate::models::text::{Encoder, Group, Tokens};
use crate::{DeviceTensor, Error, Gpu, Input, Repository, Result};

/// What gives a vector for each token, or for each text.
pub(super) enum Body {
    Encoder(Box<Encoder>),
    #[cfg(feature = "llm")]
    Decoder(Box<crate::LanguageModel>),
}

impl Body {
    /// A decoder's have the shape of the tokens that are pooled.
    #[cfg_attr(not(feature = "llm"), allow(unused_variables))]
    pub fn groups(&self, texts: &[Tokens], settings: &Settings) -> Vec<Group> {
        match self {
            Self::Encoder(encoder) => encoder.groups(texts),
            #[cfg(feature = "llm")]
            Self::Decoder(_) => {
                let most = if settings.poolings == [super::Pooling::Last] { 1 } else { usize::MAX };
                let alone =
                    |(at, own): (usize, &Tokens)| Group { texts: vec![at], shape: [1, own.ids.len().min(most)] };
                texts.iter().enumerate().map(alone).collect()
            }
        }
    }

    pub async fn run(&mut self, texts: &[Tokens], group: &Group, settings: &Settings) -> Result<Box<dyn Input>> {
        match self {
            Self::Encoder(encoder) => {
                let hidden = encoder.run(texts, group).await?;
                check_shape(&hidden, group.shape[0], &encoder.output, settings).map(|()| Box::new(hidden) as _)
            }
            #[cfg(feature = "llm")]
            Self::Decoder(model) => {
                let hidden = model.logits_async(&texts[group.texts[0]].ids, group.shape[1]).await?;
                Ok(Box::new(crate::Tensor::new([1, group.shape[1], hidden.shape()[1]], hidden.to_vec::<f32>()?)?))
            }
        }
    }

    pub fn load(
        gpu: &Gpu,
        repository: &mut Repository,
        settings: &Settings,
        options: &EmbedOptions,
        padding: u32,
    ) -> Result<Self> {
        #[cfg(feature = "llm")]
        if let Some(decoder) = super::decoder::load(gpu, repository, settings, options)? {
            return Ok(decoder);
        }
        // An export may have left its head behind, so only its outputs tell.
        if !options.encoder.is_export(repository)? {
            ModelKind::Embedder.expect(repository)?;
            if settings.poolings.is_empty() {
                return Err(no_pooling(settings));
            }
        }
        let has_prompt = options.prompt.is_some() || !settings.prompts.is_empty();
        let prefers_tokens = options.pooling.is_some() || has_prompt && !settings.pools_prompt;
        let encoder = Encoder::load(gpu, repository, &options.encoder, Head::None, padding, |outputs| {
            let chosen = output::choose(outputs, settings, prefers_tokens)?;
            let is_of_tokens = chosen.shape.as_ref().is_some_and(|shape| shape.len() == 3);
            if is_of_tokens && settings.poolings.is_empty() { Err(no_pooling(settings)) } else { Ok(chosen) }
        });
        Ok(Self::Encoder(Box::new(encoder?)))
    }
}

fn check_shape(hidden: &DeviceTensor, rows: usize, output: &str, settings: &Settings) -> Result<()> {
    match *hidden.shape() {
        [_, 1] | [_, _, 1] => Err(not_an_embedding(output, SCORES)),
        [_, _, _] if settings.poolings.is_empty() => Err(no_pooling(settings)),
        [own, _] | [own, _, _] if own == rows => Ok(()),
        ref shape => Err(not_an_embedding(
            output,
            &format!("its shape is {shape:?}, so it is not a vector for each text or token"),
        )),
    }
}

pub(super) fn no_pooling(settings: &Settings) -> Error {
    let remedy = match &settings.out_of_reach {
        Some(origin) => format!(
            "Those of {origin} may, but they are not cached and the hub cannot be asked. Load it once online, or give"
        ),
        None => "Its card may. Give".into(),
    };
    let options =
        "--pooling mean|first|last, or in Rust `EmbedOptions::pooling`, or in JavaScript the option `pooling`";
    Error::input(
        "pooling",
        format!("the model's files do not say how its tokens' vectors become one. {remedy} {options}"),
    )
}
