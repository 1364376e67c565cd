//! A trainer's state as a safetensors file: see `docs/training.md`.

use std::str::FromStr;

use super::Trainer;
use super::parameters::{Parameter, Part};
use super::trainer::Counts;
use crate::error::{Error, Result};
use crate::io::formats::Weights;
use crate::runtime::session::State;

const VERSION_KEY: &str = "tilewright.checkpoint";
const VERSION: &str = "1";

/// The blocking calls.
#[cfg(not(target_family = "wasm"))]
impl Trainer {
    /// Writes a checkpoint, whole or not at all: the parameters by their names, the optimiser's moments and its counts.
    /// `notes` are your own, and become its [metadata](Weights::metadata).
    pub fn save(&self, path: impl AsRef<std::path::Path>, notes: &[(&str, &str)]) -> Result<()> {
        crate::support::saving::save(path.as_ref(), crate::block_on(self.to_bytes_async(notes))?)
    }

    /// Goes on from a checkpoint of the same parameters and optimiser, as if it had never stopped. The options and the
    /// learning rate stay this trainer's own. After an error, nothing has changed.
    pub fn restore(&mut self, checkpoint: &Weights) -> Result<()> {
        crate::block_on(self.restore_async(checkpoint))
    }
}

impl Trainer {
    /// What [`save`](Self::save) writes.
    pub async fn to_bytes_async(&self, notes: &[(&str, &str)]) -> Result<Vec<u8>> {
        self.counts.check()?;
        self.parameters.upload(self.session.state()).await?;
        let mut tensors = Vec::new();
        for part in self.parts(self.counts) {
            let own = self.parameters.read(self.session.state(), part).await?;
            tensors.extend(own.into_iter().map(|(name, tensor)| (stored_name(part, &name), tensor)));
        }
        let Counts { steps, updates, batches, waiting, waiting_loss, loss_scale, calm, .. } = self.counts;
        let own = [
            (VERSION_KEY, VERSION.into()),
            ("tilewright.optimizer", self.optimizer().into()),
            ("tilewright.steps", steps.to_string()),
            ("tilewright.updates", updates.to_string()),
            ("tilewright.batches", batches.to_string()),
            ("tilewright.waiting", waiting.to_string()),
            ("tilewright.waiting_loss", waiting_loss.to_string()),
            ("tilewright.loss_scale", loss_scale.to_string()),
            ("tilewright.calm", calm.to_string()),
        ];
        let metadata = notes.iter().copied().chain(own.iter().map(|(key, value): &(_, String)| (*key, value.as_str())));
        Weights::encode(&tensors, &Vec::from_iter(metadata))
    }

    /// The async form of [`restore`](Self::restore).
    pub async fn restore_async(&mut self, checkpoint: &Weights) -> Result<()> {
        let refusal = |reason: String| Error::file(checkpoint.path(), reason);
        match setting::<String>(checkpoint, "checkpoint").ok() {
            Some(version) if version == VERSION => {}
            Some(other) => {
                return Err(refusal(format!("it is a checkpoint of version {other}, which needs a later tilewright")));
            }
            None => {
                return Err(refusal("it is no checkpoint. To start from its weights, make a trainer of them".into()));
            }
        }
        let (optimizer, own) = (setting::<String>(checkpoint, "optimizer")?, self.optimizer());
        if optimizer != own {
            return Err(refusal(format!("it is a checkpoint of {optimizer}, and this trainer has {own}")));
        }
        let counts = Counts {
            steps: setting(checkpoint, "steps")?,
            updates: setting(checkpoint, "updates")?,
            batches: setting(checkpoint, "batches")?,
            waiting: setting(checkpoint, "waiting")?,
            waiting_loss: setting(checkpoint, "waiting_loss")?,
            loss_scale: setting(checkpoint, "loss_scale")?,
            calm: setting(checkpoint, "calm")?,
            is_unsettled: false,
        };
        let Counts { steps, updates, batches, waiting, loss_scale, calm, .. } = counts;
        if [steps, updates, batches, waiting, calm].iter().any(|&own| own > i64::MAX as u64)
            || !(1.0..f32::MAX).contains(&loss_scale)
        {
            return Err(refusal("its counts are damaged".into()));
        }
        let (state, mut unread) = (State::new(self.session.gpu()), checkpoint.names().count());
        for part in self.parts(counts) {
            let find = |Parameter { name, initial, .. }: &Parameter| match checkpoint.get(&stored_name(part, name))? {
                found if found.shape() == initial.shape() => Ok(found),
                other => Err(refusal(format!("its {name:?} is {:?}, not {:?}", other.shape(), initial.shape()))),
            };
            self.parameters.write(&state, part, find).await?;
            unread -= self.parameters.buckets_with(part).map(|own| own.members.len()).sum::<usize>().min(unread);
        }
        if unread > 0 {
            return Err(refusal(format!("{unread} of its tensors belong to no parameter of this trainer")));
        }
        self.session.set_state(&state).map(|()| self.counts = counts)
    }

    fn optimizer(&self) -> &'static str {
        match (self.options.is_adam, self.options.betas[0] > 0.0) {
            (true, _) => "AdamW",
            (false, true) => "SGD with momentum",
            (false, false) => "SGD",
        }
    }

    /// Those that it has after so many steps.
    fn parts(&self, counts: Counts) -> Vec<Part> {
        let (is_adam, has_begun) = (self.options.is_adam, counts.steps > 0);
        let all = [
            (Part::Weights, true),
            (Part::FirstMoments, has_begun && (is_adam || self.options.betas[0] > 0.0)),
            (Part::SecondMoments, has_begun && is_adam),
            (Part::Gradients, counts.waiting > 0),
        ];
        all.into_iter().filter_map(|(part, has)| has.then_some(part)).collect()
    }
}

fn stored_name(part: Part, parameter: &str) -> String {
    if part == Part::Weights { parameter.into() } else { format!("tilewright.{}.{parameter}", part.name()) }
}

fn setting<T: FromStr>(checkpoint: &Weights, name: &str) -> Result<T> {
    let found =
        checkpoint.metadata_json().get(&format!("tilewright.{name}")).and_then(|own| own.as_str()?.parse().ok());
    found.ok_or_else(|| Error::file(checkpoint.path(), format!("its count of {name} is missing or damaged")))
}
