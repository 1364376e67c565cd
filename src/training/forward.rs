//! What a model's forward pass is built with.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::ir::{Graph, Value};
use crate::ops::Random;
use crate::runtime::session::Request;
use crate::runtime::session::source::find;

/// How the names start of the inputs that the trainer adds to a batch. An error does not list them.
const OWN: &str = "training: ";

/// One forward pass of a [`Trainer`](crate::Trainer)'s model, for one set of input shapes.
#[derive(Debug)]
pub struct Forward<'g> {
    pub(super) request: &'g Request,
    pub(super) inputs: HashMap<String, Value<'g>>,
    /// The running statistics are as the batch norms so far leave them.
    pub(super) parameters: HashMap<&'g str, Value<'g>>,
    pub(super) random: Random<'g>,
    pub(super) is_training: bool,
}

impl<'g> Forward<'g> {
    /// The graph that it is built in. Its [output](Graph::output) called `loss` is what training makes smaller.
    pub fn graph(&self) -> &'g Graph {
        self.random.key.graph()
    }

    /// One of the batch's inputs, or an error if it has none of that name.
    #[track_caller]
    pub fn input(&mut self, name: &str) -> Result<Value<'g>> {
        if !self.inputs.contains_key(name) {
            let mut batch = self.request.inputs.clone();
            batch.retain(|own| own.name == name || !own.name.starts_with(OWN));
            let given = find(&batch, name)?;
            let value = self.graph().input(name, given.dtype, &given.shape);
            self.inputs.insert(name.to_owned(), value);
        }
        Ok(self.inputs[name])
    }

    /// A parameter as it is now, in f32. [`Graph::constant`] gives the same for the weight that it started as, so a model
    /// that was written for inference trains unchanged.
    pub fn parameter(&self, name: &str) -> Result<Value<'g>> {
        self.parameters.get(name).copied().ok_or_else(|| Error::input(name, "the trainer has no such parameter"))
    }

    /// False in an [evaluation](crate::Trainer::evaluate).
    pub fn is_training(&self) -> bool {
        self.is_training
    }

    /// Random numbers that follow the [seed](crate::TrainOptions::seed) and the number of the batch.
    pub fn random(&mut self) -> &mut Random<'g> {
        &mut self.random
    }

    /// [Dropout](Random::dropout) while training, and otherwise `x` itself.
    #[track_caller]
    pub fn dropout(&mut self, x: Value<'g>, rate: f32) -> Value<'g> {
        if self.is_training { self.random.dropout(x, rate) } else { x }
    }

    /// PyTorch's batch norm, by the parameters `NAME.weight`, `NAME.bias`, `NAME.running_mean` and `NAME.running_var`.
    ///
    /// Training goes by the batch's own statistics, and moves the running ones towards them by `momentum`, which is
    /// usually 0.1. An evaluation goes by the running ones.
    #[track_caller]
    pub fn batch_norm(&mut self, name: &str, x: Value<'g>, momentum: f32, epsilon: f32) -> Result<Value<'g>> {
        let names = ["weight", "bias", "running_mean", "running_var"].map(|part| format!("{name}.{part}"));
        let [scale, bias, mean, variance] = names.each_ref().map(|own| self.parameter(own));
        let (scale, bias, running) = (scale?, bias?, [mean?, variance?]);
        if !self.is_training {
            return Ok(x.batch_norm(scale, bias, running[0], running[1], epsilon));
        }
        let ((y, mean, variance), count) = (x.batch_norm_training(scale, bias, epsilon), x.len() / x.dim(1).max(1));
        self.graph().validate()?;
        if count < 2 {
            return Err(Error::input(
                name,
                format!("to train, a batch norm needs two numbers a channel, not {:?}", x.shape()),
            ));
        }
        let unbiased = variance * (count as f64 / (count - 1) as f64);
        for ((name, old), new) in names[2..].iter().zip(running).zip([mean, unbiased]) {
            *self.parameters.get_mut(name.as_str()).expect("it was found") =
                old + (new.cast(old.dtype()) - old) * momentum;
        }
        Ok(y)
    }
}
