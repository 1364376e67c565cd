//! Runs in f32 the kernels that have no f64 form: those that multiply and accumulate.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    if schedule.nodes.iter().all(|node| node.dtype != DType::F64) {
        return Ok(());
    }
    let narrowed = |dtype| if dtype == DType::F64 { DType::F32 } else { dtype };
    schedule.rebuild(|schedule, _, mut node| {
        if !matches!(node.dtypes(), Some(Dtypes::NoF64 | Dtypes::TensorCores)) {
            return schedule.push(node);
        }
        for input in &mut node.inputs {
            // The array is cast, and not the view, which may be a far larger broadcast.
            let Node { dtype, ref shape, .. } = schedule.nodes[input.node];
            let array = Operand { node: input.node, layout: Layout::contiguous(shape) };
            input.node = schedule.cast(array, narrowed(dtype), node.origin).node;
        }
        if let Op::Attention(attention) = &mut node.op {
            attention.score.steps.iter_mut().for_each(|step| step.dtype = narrowed(step.dtype));
        }
        let (dtype, origin) = (node.dtype, node.origin);
        let result = schedule.push(Node { dtype: narrowed(dtype), ..node });
        schedule.cast(result, dtype, origin)
    });
    Ok(())
}
