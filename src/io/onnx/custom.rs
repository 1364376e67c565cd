//! Operators that users define.

use std::collections::HashMap;
use std::sync::Arc;

use super::call::{Call, Held};
use super::fault::{Fault, Outcome};
use crate::error::{Error, Result};
use crate::ir::{Graph, Value};

type Body = dyn for<'g> Fn(&OnnxNode<'_, 'g>) -> Result<Vec<Value<'g>>> + Send + Sync;

/// By their names, with the domain in front.
#[derive(Clone, Default)]
pub(super) struct Registry(HashMap<String, Arc<Body>>);

impl Registry {
    pub fn insert(&mut self, name: &str, body: Arc<Body>) {
        self.0.insert(name.strip_prefix("ai.onnx.").filter(|own| !own.contains('.')).unwrap_or(name).to_owned(), body);
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn run<'g>(&self, name: &str, call: Call<'_, 'g>) -> Outcome<Vec<Held<Value<'g>>>> {
        match self.0[name](&OnnxNode(call)) {
            Ok(results) => Ok(results.into_iter().map(Held::Tensor).collect()),
            Err(Error::Custom { reason }) => Err(Fault::Invalid(reason)),
            Err(error) => Err(error.into()),
        }
    }
}

impl std::fmt::Debug for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

/// A node of a model, as an operator that was [registered](crate::LoadOptions::operator) sees it.
///
/// An attribute is `None` if the node lacks it, and an error if it has another type.
pub struct OnnxNode<'a, 'g>(Call<'a, 'g>);

impl<'a, 'g> OnnxNode<'a, 'g> {
    /// The graph that the model is becoming.
    pub fn graph(&self) -> &'g Graph {
        self.0.g
    }

    /// How many inputs the node lists, with any that it leaves empty.
    pub fn input_count(&self) -> usize {
        self.0.inputs.len()
    }

    /// An input that the node must have.
    pub fn input(&self, index: usize) -> Result<Value<'g>> {
        told(self.0.input(index))
    }

    /// An input that the node may leave out.
    pub fn optional_input(&self, index: usize) -> Result<Option<Value<'g>>> {
        told(self.0.optional(index))
    }

    /// An attribute that is an integer.
    pub fn int(&self, name: &str) -> Result<Option<i64>> {
        told(self.0.maybe_int(name))
    }

    /// An attribute that is a float.
    pub fn float(&self, name: &str) -> Result<Option<f32>> {
        told(self.0.maybe_float(name))
    }

    /// An attribute that is a string.
    pub fn text(&self, name: &str) -> Result<Option<&'a str>> {
        told(self.0.maybe_text(name))
    }

    /// An attribute that is a list of integers.
    pub fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        told(self.0.ints(name))
    }

    /// An attribute that is a list of floats.
    pub fn floats(&self, name: &str) -> Result<Option<Vec<f32>>> {
        told(self.0.floats(name))
    }
}

/// The node's name is added once the operator has returned.
fn told<T>(outcome: Outcome<T>) -> Result<T> {
    outcome.map_err(|fault| match fault {
        Fault::Invalid(reason) | Fault::Unsupported(reason) => Error::custom(reason),
        Fault::Other(error) => error,
    })
}
