//! Reverse-mode differentiation. Each operation's own rule stands beside its definition.

mod backward;
mod tape;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::backward::Backward;
use self::tape::Tape;
use super::{Graph, NodeId, Op, Takes, Value, ValueId};
use crate::tensor::{Constant, WeightKey};

/// What a graph keeps for training, beside its program.
#[derive(Debug, Default)]
pub(super) struct Annotations {
    /// By the view that each is for.
    rules: HashMap<NodeId, CustomRule>,
    /// In order, and apart.
    recomputed: Vec<Range<NodeId>>,
    /// By each copy that a backward pass has made, to recompute a node.
    originals: HashMap<NodeId, NodeId>,
    /// What stands for some constants.
    pub substitutes: HashMap<WeightKey, ValueId>,
}

type Rule = dyn for<'g> Fn(Value<'g>, &[Value<'g>]) -> Vec<Value<'g>> + Send + Sync;

#[derive(Clone)]
struct CustomRule {
    inputs: Vec<ValueId>,
    rule: Arc<Rule>,
}

impl fmt::Debug for CustomRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CustomRule")
    }
}

/// # Gradients
impl Graph {
    /// The gradient of `loss`, which is one float, by each of `values`. Each has its value's dtype and shape, and is zeros
    /// if the loss does not depend on it.
    ///
    /// They are values like any other, so they fuse, and can be differentiated again. That by a constant counts every use
    /// of the same weight. An operation on the way that has no rule is a mistake in the graph.
    ///
    /// ```
    /// use tilewright::{DType, Gpu, Graph, Tensor};
    ///
    /// let g = Graph::new();
    /// let x = g.input("x", DType::F32, [2]);
    /// g.output("slope", g.gradients((x * x).sum(..), &[x])[0]);
    ///
    /// let outputs = Gpu::new()?.compile(g)?.run(&[("x", &Tensor::new([2], [1.0_f32, -3.0])?)])?;
    /// assert_eq!(outputs["slope"].as_slice::<f32>()?, [2.0, -6.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    #[track_caller]
    pub fn gradients<'g>(&'g self, loss: Value<'g>, values: &[Value<'g>]) -> Vec<Value<'g>> {
        let found = self.gradients_if_any(loss, values).into_iter().zip(values);
        found.map(|(own, value)| own.unwrap_or_else(|| value.zeros_like())).collect()
    }

    /// The same, with None where the loss does not depend on a value.
    #[track_caller]
    pub(crate) fn gradients_if_any<'g>(&'g self, loss: Value<'g>, values: &[Value<'g>]) -> Vec<Option<Value<'g>>> {
        let (all, mut found) = ([&[loss], values].concat(), vec![None; values.len()]);
        self.compose("gradients", &all, || {
            all.iter().try_for_each(|own| Takes::Floats.check(&own.of()))?;
            if loss.len() != 1 {
                return Err(format!("the loss must be one number, not {}: take its mean", loss.of()));
            }
            let uses = self.uses_of(&values.iter().map(|own| own.id()).collect::<Result<Vec<_>, _>>()?);
            let seed = self.number(loss.dtype(), 1.0).reshape(loss.shape());
            let mut gradients = Tape::new(self, &uses.concat()).run(&[(loss, seed)])?.into_iter();
            for ((total, uses), value) in found.iter_mut().zip(uses).zip(values) {
                let own = gradients.by_ref().take(uses.len()).flatten();
                *total = own.map(|own| own.reshape(value.shape())).reduce(|a, b| a + b);
            }
            Ok([])
        });
        found
    }

    /// For each value, all that are the same weight, or else itself.
    fn uses_of(&self, values: &[ValueId]) -> Vec<Vec<ValueId>> {
        let (program, mut uses) = (self.program(), HashMap::<_, Vec<ValueId>>::new());
        let key = |node: NodeId| if let Op::Constant(own) = &program.nodes[node].op { Some(own.key) } else { None };
        for (node, key) in (0..program.nodes.len()).filter_map(|node| Some((node, key(node)?))) {
            uses.entry(key).or_default().push(ValueId { node, result: 0 });
        }
        values.iter().map(|&own| key(own.node).map_or(vec![own], |key| uses[&key].clone())).collect()
    }

    /// Gives what `layers` builds. A backward pass computes the values within it again, so that they need not be kept.
    /// That is also called gradient checkpointing. Random numbers are drawn alike both times.
    pub fn recompute<T>(&self, layers: impl FnOnce() -> T) -> T {
        let start = self.program().nodes.len();
        let built = layers();
        let end = self.program().nodes.len();
        let ranges = &mut self.annotations_mut().recomputed;
        ranges.truncate(ranges.partition_point(|inner| inner.start < start));
        ranges.push(start..end);
        built
    }

    /// Makes [`constant`](Self::constant) give `value` for this weight from now on. So a model that is then built or
    /// [applied](crate::OnnxModel::apply) has trained weights in place of its own.
    #[track_caller]
    pub fn substitute<'g>(&'g self, weight: &Constant, value: Value<'g>) {
        self.compose("substitute", &[value], || {
            if value.shape() != weight.shape() {
                return Err(format!("{} cannot stand for a weight of shape {:?}", value.of(), weight.shape()));
            }
            self.annotations_mut().substitutes.insert(weight.key, value.id()?);
            Ok([])
        });
    }
}

/// # Gradients
impl<'g> Value<'g> {
    /// The same value, through which no gradient flows.
    #[track_caller]
    pub fn stop_gradient(self) -> Self {
        self.with_gradient(&[], |_, _| Vec::new())
    }

    /// The same value, with a gradient of your own. That is how a [formula](Self::formula) or a [kernel](Graph::kernel)
    /// gets one.
    ///
    /// `rule` is given the gradient by this value, and `inputs`. It gives the gradient by each of those, in order. Any
    /// that it leaves off the end are only there to be read.
    ///
    /// ```
    /// use tilewright::{DType, Formula, Graph};
    ///
    /// let softsign = Formula::new("softsign", &["x"], "x / (1.0 + abs(x))")?;
    /// let g = Graph::new();
    /// let x = g.input("x", DType::F32, [8]);
    /// let y = x.formula(softsign, &[]).with_gradient(&[x], |dy, x| vec![dy / (x[0].abs() + 1.0).pow(2.0)]);
    /// g.output("slope", g.gradients(y.sum(..), &[x])[0]);
    /// g.validate()?;
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    #[track_caller]
    pub fn with_gradient(
        self,
        inputs: &[Self],
        rule: impl for<'a> Fn(Value<'a>, &[Value<'a>]) -> Vec<Value<'a>> + Send + Sync + 'static,
    ) -> Self {
        self.compose("with_gradient", inputs, || {
            let (same, inputs) = (self.reshape(self.shape()), inputs.iter().map(|own| own.id()));
            let rule = CustomRule { inputs: inputs.collect::<Result<_, _>>()?, rule: Arc::new(rule) };
            self.graph.annotations_mut().rules.insert(same.id()?.node, rule);
            Ok(same)
        })
    }

    pub(crate) fn zeros_like(self) -> Self {
        self.graph.zeros(self.dtype(), self.shape())
    }

    /// Undoes a broadcast from `shape`, by adding up what that repeats.
    pub(crate) fn sum_to(self, shape: &[usize]) -> Self {
        let (own, added) = (self.shape(), self.rank().saturating_sub(shape.len()));
        let is_repeated = |&axis: &usize| own[axis] != 1 && (axis < added || shape[axis - added] == 1);
        let axes = Vec::from_iter((0..own.len()).filter(is_repeated).map(|axis| axis as isize));
        if axes.is_empty() { self } else { self.sum(axes) }.reshape(shape)
    }
}
