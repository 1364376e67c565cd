//! The graph of one run: the forward pass, the backward pass and the update. Which of the inputs below it has says how
//! far it goes.

use std::collections::HashMap;

use super::parameters::{Bucket, Parameters, Part};
use super::{Forward, TrainOptions};
use crate::error::{Error, Result};
use crate::ir::{Graph, Value};
use crate::runtime::session::Request;
use crate::tensor::DType;

pub(super) const LOSS: &str = "loss";
/// The output of an update, before any clipping. If it is not finite, nothing has changed.
pub(super) const GRADIENT_NORM: &str = "training: gradient norm";

/// The number of a batch that is learnt from, and what its loss is multiplied by.
pub(super) const BATCH: &str = "training: batch";
pub(super) const LOSS_SCALE: &str = "training: loss scale";
/// Whether the gradients of earlier batches count. An update has it only if they do.
pub(super) const HAS_EARLIER: &str = "training: has earlier";
/// Makes the gradients outputs, each named as its bucket's state. An update may be given those as inputs, in place of a batch.
pub(super) const GIVES_GRADIENTS: &str = "training: gives gradients";
/// The [`Rates`] of an update, in their order.
pub(super) const RATES: &str = "training: rates";

/// What changes from one update to the next, and so is data.
struct Rates<'g> {
    /// From the sum of the scaled gradients to their mean.
    unscale: Value<'g>,
    /// With AdamW's correction of the first moments' bias.
    step_size: Value<'g>,
    /// What AdamW's weight decay leaves.
    kept: Value<'g>,
    /// Its correction of the second moments' roots.
    correction: Value<'g>,
}

pub(super) type Model = dyn FnMut(&mut Forward<'_>) -> Result<()> + Send;

pub(super) fn graph(
    model: &mut Model,
    parameters: &Parameters,
    options: &TrainOptions,
    request: &Request,
) -> Result<Graph> {
    let g = Graph::new();
    g.set_precision(options.precision);
    let given = |name: &str| Some(g.input(name, request.dtype(name).ok()?, request.shape(name).ok()?));
    let (batch, (weights, values)) = (given(BATCH), parameters.declare(&g));
    let buckets = Vec::from_iter(parameters.buckets_with(Part::Gradients));
    let update = |rates, gradients, is_sound| update(options, rates, &buckets, &weights, gradients, is_sound);
    if let Some(gradients) = buckets.iter().map(|own| given(&own.state_name(Part::Gradients))).collect() {
        _ = update(given(RATES).expect("gradients come with rates"), gradients, None);
        return Ok(g);
    }
    let random = g.random(options.seed).at_step(batch.unwrap_or_else(|| g.number(DType::I64, -1.0)));
    let mut forward =
        Forward { request, inputs: HashMap::new(), parameters: values, random, is_training: batch.is_some() };
    model(&mut forward)?;
    g.validate()?;
    let Some(loss_scale) = given(LOSS_SCALE) else { return Ok(g) };
    let outputs = g.declared_outputs();
    let loss = outputs.iter().find_map(|(name, own)| (name == LOSS).then_some(*own));
    let loss = loss.ok_or_else(|| Error::input(LOSS, "the model must have an output of that name"))?;
    let totals = outputs.iter().map(|(_, own)| own.cast(DType::F32).sum(..));
    let has_failed = totals.reduce(|a, b| a + b).expect("the loss is one").has_failed();
    let is_sound = is_finite(loss.sum(..)) & !has_failed;

    let (has_earlier, rates, gives_gradients) = (given(HAS_EARLIER), given(RATES), given(GIVES_GRADIENTS).is_some());
    let mut gradients = backward(loss, loss_scale, &buckets, &forward.parameters)?;
    for (bucket, own) in buckets.iter().zip(&mut gradients) {
        let name = bucket.state_name(Part::Gradients);
        if let Some(has_earlier) = has_earlier {
            let earlier = bucket.state(&g, Part::Gradients);
            *own += has_earlier.select(earlier, 0.0);
            if rates.is_none() && !gives_gradients {
                g.assign(&name, has_failed.select(earlier, *own));
            }
        }
        if gives_gradients {
            g.output(&name, *own);
        }
    }
    let is_sound = rates.map_or(is_sound, |rates| update(rates, gradients, Some(is_sound)));
    for (bucket, &old) in parameters.buckets.iter().zip(&weights).filter(|(own, _)| own.is_statistic) {
        let new = bucket.joined(&g, bucket.members.iter().map(|own| Some(forward.parameters[own.name.as_str()])));
        g.assign(&bucket.state_name(Part::Weights), is_sound.select(new, old));
    }
    if cfg!(not(target_family = "wasm")) && gives_gradients { g.hastened() } else { Ok(g) }
}

/// Gives whether it takes effect.
fn update<'g>(
    options: &TrainOptions,
    rates: Value<'g>,
    buckets: &[&Bucket],
    weights: &[Value<'g>],
    gradients: Vec<Value<'g>>,
    is_sound: Option<Value<'g>>,
) -> Value<'g> {
    let (g, [unscale, step_size, kept, correction]) = (rates.graph(), [0, 1, 2, 3].map(|place| rates.at(0, place)));
    let squares = g.concat(0, gradients.iter().map(|&own| (own * own).sum(..).unsqueeze(0)));
    let norm = squares.sum(..).sqrt() * unscale;
    let norm = is_sound.map_or(norm, |own| own.select(norm, f32::NAN));
    g.output(GRADIENT_NORM, norm);
    let unscale = options.clip_norm.map_or(unscale, |largest| unscale * (largest / (norm + 1e-6)).minimum(1.0));
    let update = Update { options, rates: Rates { unscale, step_size, kept, correction }, is_sound: is_finite(norm) };
    for ((bucket, &weights), gradients) in buckets.iter().zip(weights).zip(gradients) {
        update.apply(bucket, weights, gradients);
    }
    update.is_sound
}

fn is_finite(x: Value<'_>) -> Value<'_> {
    x.abs().less(f32::INFINITY)
}

/// The gradient of each bucket.
fn backward<'g>(
    loss: Value<'g>,
    scale: Value<'g>,
    buckets: &[&Bucket],
    values: &HashMap<&str, Value<'g>>,
) -> Result<Vec<Value<'g>>> {
    let (g, names) =
        (loss.graph(), Vec::from_iter(buckets.iter().flat_map(|own| &own.members).map(|own| own.name.as_str())));
    let found =
        g.gradients_if_any(loss.cast(DType::F32) * scale, &Vec::from_iter(names.iter().map(|&own| values[own])));
    g.validate()?;
    match &Vec::from_iter(names.iter().zip(&found).filter(|(_, own)| own.is_none()).map(|(name, _)| name))[..] {
        [] => {}
        all if all.len() == names.len() => return Err(Error::input(LOSS, "it depends on none of the parameters")),
        all => log::warn!("the loss does not depend on {} of the parameters, such as {:?}", all.len(), all[0]),
    }
    let mut found = found.into_iter();
    Ok(buckets.iter().map(|own| own.joined(g, found.by_ref())).collect())
}

struct Update<'a, 'g> {
    options: &'a TrainOptions,
    rates: Rates<'g>,
    is_sound: Value<'g>,
}

impl<'g> Update<'_, 'g> {
    /// Each new value is one map of the old one, so that it is made in place.
    fn apply(&self, bucket: &Bucket, weights: Value<'g>, gradients: Value<'g>) {
        let TrainOptions { is_adam, betas: [first, second], epsilon, weight_decay, .. } = *self.options;
        let (g, Rates { unscale, step_size, kept, correction }) = (weights.graph(), &self.rates);
        let assign = |part, old: Value<'g>, new: Value<'g>| {
            let next = self.is_sound.select(new, old);
            g.assign(&bucket.state_name(part), next);
            next
        };
        let moment = |part, change: &dyn Fn(Value<'g>, Value<'g>) -> Value<'g>| {
            let old = bucket.state(g, part);
            assign(part, old, change(old, gradients * *unscale))
        };
        let new = if is_adam {
            let mean = moment(Part::FirstMoments, &|old, own| old + (own - old) * (1.0 - first));
            let squares = moment(Part::SecondMoments, &|old, own| old * second + own * own * (1.0 - second));
            weights * *kept - mean / (squares.sqrt() * *correction + epsilon) * *step_size
        } else {
            let decayed = |own: Value<'g>| if weight_decay > 0.0 { own + weights * weight_decay } else { own };
            let velocity = || moment(Part::FirstMoments, &|old, own| old * first + decayed(own));
            weights - if first > 0.0 { velocity() } else { decayed(gradients * *unscale) } * *step_size
        };
        _ = assign(Part::Weights, weights, new);
    }
}
