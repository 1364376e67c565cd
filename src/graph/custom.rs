//! Users' own WGSL, as operations.

use super::builder::describe;
use super::elementwise::Takes;
use super::{Checked, Function, Graph, Node, Op, Value, ValueOrNumber};
use crate::ir::custom::{CustomKernel, Formula, KernelCall, Slot};
use crate::tensor::checked_len;

impl<'g> Value<'g> {
    /// Applies a formula to floats. This is its first argument, and `others` are the rest. They broadcast.
    #[track_caller]
    pub fn formula(self, formula: Formula, others: &[ValueOrNumber<'g>]) -> Self {
        let (name, sides) = (formula.name(), [&[self.into()], others].concat());
        if sides.len() != formula.arguments() {
            let reason = format!("it takes {} arguments, but is given {}", formula.arguments(), sides.len());
            return self.derive(name, |_, _, _| Err(reason));
        }
        self.map(name, Function::Formula(formula), Takes::Floats, &sides)
    }
}

impl Graph {
    /// The result of a custom kernel. Nothing fuses with it, and an input that is a view is copied first.
    #[track_caller]
    pub fn kernel<'g>(&'g self, kernel: &CustomKernel, inputs: &[Value<'g>], call: &KernelCall) -> Value<'g> {
        self.build("kernel", inputs, |program, operands, origin| {
            let (slots, output) = (&kernel.0.inputs, &kernel.0.output);
            let op = || {
                if operands.len() != slots.len() {
                    return Err(format!("it binds {} inputs, but is given {}", slots.len(), operands.len()));
                }
                let is_empty = checked_len(&call.shape)? == 0;
                for (slot, operand) in slots.iter().zip(operands) {
                    if program.dtype(operand) != slot.dtype || operand.layout.len() == 0 && !is_empty {
                        let Slot { name, dtype, .. } = slot;
                        return Err(format!("{name} takes one or more {dtype}, not {}", describe(program, operand)));
                    }
                    fills_vectors(slot, operand.shape())?;
                }
                fills_vectors(output, &call.shape)?;
                let (grid, uniform) = (call.grid()?, call.uniform(kernel)?);
                Ok(Op::Custom { kernel: kernel.clone(), grid, uniform, is_zeroed: call.is_zeroed })
            };
            let op = op().map_err(|reason| format!("{}: {reason}", kernel.0.name))?;
            Ok(program.push(Node::new(op, operands.to_vec(), output.dtype, &call.shape, origin)))
        })
    }
}

fn fills_vectors(Slot { name, lanes, .. }: &Slot, shape: &[usize]) -> Checked<()> {
    let fills = shape.iter().product::<usize>().is_multiple_of(*lanes);
    if fills { Ok(()) } else { Err(format!("{name} holds vectors of {lanes}, which {shape:?} does not fill")) }
}
