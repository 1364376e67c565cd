//! Users' own WGSL, as operations.

use super::kernel::Slot;
use super::{CustomKernel, Formula, KernelCall};
use crate::ir::{Array, Backward, Checked, Function, Graph, Operation, Takes, TensorType, Value, ValueOrNumber};
use crate::tensor::{Scalar, checked_len};

impl<'g> Value<'g> {
    /// Applies a formula to floats. This is its first argument, and `others` are the rest. They broadcast.
    #[track_caller]
    pub fn formula(self, formula: Formula, others: &[ValueOrNumber<'g>]) -> Self {
        let (name, operands) = (formula.name(), [&[self.into()], others].concat());
        if operands.len() != formula.arguments() {
            let reason = format!("it takes {} arguments, but is given {}", formula.arguments(), operands.len());
            return self.compose(name, &[], || Err(reason));
        }
        self.map(name, Function::Formula(formula), Takes::Floats, &operands)
    }
}

impl Graph {
    /// The result of a custom kernel. Nothing fuses with it, and an input that is a view is copied first.
    #[track_caller]
    pub fn kernel<'g>(&'g self, kernel: &CustomKernel, inputs: &[Value<'g>], call: &KernelCall) -> Value<'g> {
        self.compose("kernel", inputs, || {
            let node = || {
                let (shape, grid, uniform) = (call.shape.clone(), call.grid()?, call.uniform(kernel)?);
                self.apply(Custom { kernel: kernel.clone(), shape, grid, uniform, is_zeroed: call.is_zeroed }, inputs)
            };
            node().map_err(|reason| format!("{}: {reason}", kernel.0.name))
        })[0]
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Custom {
    pub kernel: CustomKernel,
    shape: Vec<usize>,
    pub grid: [usize; 3],
    pub uniform: Vec<u32>,
    pub is_zeroed: bool,
}

impl Operation for Custom {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (slots, output) = (&self.kernel.0.inputs, &self.kernel.0.output);
        if inputs.len() != slots.len() {
            return Err(format!("it binds {} inputs, but is given {}", slots.len(), inputs.len()));
        }
        let is_empty = checked_len(&self.shape)? == 0;
        for (slot @ Slot { name, dtype, .. }, input) in slots.iter().zip(inputs) {
            if input.dtype != *dtype || input.len() == 0 && !is_empty {
                return Err(format!("{name} takes one or more {dtype}, not {input}"));
            }
            fills_vectors(slot, &input.shape)?;
        }
        fills_vectors(output, &self.shape).map(|()| [TensorType::new(output.dtype, &*self.shape)])
    }

    fn evaluate(&self, _: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        Err("only a device runs WGSL".into())
    }

    fn gradient(&self, _: &mut Backward) -> Checked<()> {
        Err(format!("the kernel {:?} has none, until `with_gradient` gives it a rule", self.kernel.0.name))
    }
}

fn fills_vectors(Slot { name, lanes, .. }: &Slot, shape: &[usize]) -> Checked<()> {
    let fills = shape.iter().product::<usize>().is_multiple_of(*lanes);
    if fills { Ok(()) } else { Err(format!("{name} holds vectors of {lanes}, which {shape:?} does not fill")) }
}
