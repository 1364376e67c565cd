//! A model as a flat list of steps over numbered slots. Functions are inlined, and control flow is
//! jumps, so a trace can stop at any step and go on from there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::call::Attributes;
use super::operators::Operator;
use crate::tensor::{Constant, TensorInfo};

pub(super) type Slot = usize;

#[derive(Default)]
pub(super) struct Script {
    /// The file, for messages.
    pub name: String,
    pub steps: Vec<Statement>,
    /// The inputs are in the first slots.
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub output_slots: Vec<Slot>,
    /// The tensors that the file stores, in its order.
    pub weights: Vec<TensorInfo>,
    pub constants: HashMap<Slot, Constant>,
    /// See [`OnnxModel::constants`](super::OnnxModel::constants).
    pub names: Vec<(String, Slot)>,
    /// For each slot, the last step before which it may still be needed.
    pub last_needed: Vec<usize>,
    /// What the trips of loops hand on, and the sequences that they collect.
    pub carried: Vec<Slot>,
    pub collected: Vec<Slot>,
    pub labels: Arc<[String]>,
    /// How many nodes have each operator.
    pub operators: BTreeMap<String, usize>,
    /// All that the model needs and tilewright lacks.
    pub missing: BTreeSet<String>,
    /// The same, for what a user's operator could supply: each lack, with the operator's name.
    pub suppliable: Vec<(String, String)>,
}

pub(super) struct Statement {
    pub label: usize,
    pub action: Action,
    /// None for an optional one that is left out.
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
}

pub(super) enum Action {
    Apply {
        /// What a user may have registered it as. The compiler's own steps have none.
        name: Option<String>,
        /// None where only a user's operator will do.
        operator: Option<&'static Operator>,
        opset: i64,
        attributes: Attributes,
    },
    /// Gives each output its input, all at once.
    Move,
    /// Adds the second input, with a new first axis, to the sequence in the first, in place.
    Append,
    /// Goes to a step, unless there is an input and it is true.
    JumpUnless(usize),
    /// Refuses a loop that would pass the limit on trips, from a condition that never changes and any count.
    Foresee,
    /// Goes back to the top of a loop, and forgets the slots that are its body's.
    Repeat { top: usize, first_inner_slot: Slot },
}
