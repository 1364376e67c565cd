//! Runs in f32 the kernels that have no f64 form: those that multiply and accumulate.

use crate::error::Result;
use crate::graph::{Node, Op, Operand, Program};
use crate::kernels::capabilities::Capabilities;
use crate::tensor::{DType, Layout};

pub(super) fn run(program: &mut Program, _: &Capabilities) -> Result<()> {
    if program.nodes.iter().all(|node| node.dtype != DType::F64) {
        return Ok(());
    }
    let narrowed = |dtype| if dtype == DType::F64 { DType::F32 } else { dtype };
    program.rebuild(|program, _, mut node| {
        if !multiplies(&node) {
            return program.push(node);
        }
        for input in &mut node.inputs {
            // The array is cast, and not the view, which may be a far larger broadcast.
            let Node { dtype, ref shape, .. } = program.nodes[input.node];
            let array = Operand { node: input.node, layout: Layout::contiguous(shape) };
            input.node = program.cast(array, narrowed(dtype), node.origin).node;
        }
        if let Op::Attention { score, .. } = &mut node.op {
            score.steps.iter_mut().for_each(|step| step.dtype = narrowed(step.dtype));
        }
        let (dtype, origin) = (node.dtype, node.origin);
        let result = program.push(Node { dtype: narrowed(dtype), ..node });
        program.cast(result, dtype, origin)
    });
    Ok(())
}

fn multiplies(node: &Node) -> bool {
    match node.op {
        Op::MatMul | Op::Conv(_) | Op::Attention { .. } | Op::Sparse(_) | Op::Fourier(_) => true,
        // With weights, it is a depthwise convolution.
        Op::Pool(..) => node.inputs.len() > 1,
        _ => false,
    }
}
