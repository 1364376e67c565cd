//! The gated delta rule. One token takes one launch. For more, a first launch solves every chunk of them at once, and a
//! second carries the state from chunk to chunk.

use super::prelude::*;
use crate::ir::DeltaRule;

/// The tokens in a chunk, and the numbers that `shaders/delta_rule_chunks.wgsl` leaves for it.
const CHUNK: usize = 16;
const RECORD: usize = 2 * CHUNK * (CHUNK + 1) + 4;
/// The most tokens in one node, which bounds a thread's loop and a dispatch's time.
const MOST_TOKENS: usize = 2048;

pub(super) fn lower(cx: &mut Lowering, op: DeltaRule, inputs: &[Operand], result: &TensorType) -> Vec<Operand> {
    let (axis, key_dim) = (result.shape.len() - 2, inputs[0].dim_from_last(0));
    let (tokens, mut state, mut outputs) = (result.shape[axis], inputs[5].clone(), Vec::new());
    for first in (0..tokens).step_by(MOST_TOKENS) {
        let len = MOST_TOKENS.min(tokens - first);
        let own = Vec::from_iter(inputs[..5].iter().map(|x| x.narrowed(axis, first..first + len)).chain([state]));
        let both = cx.push(op, &own, &TensorType::new(result.dtype, axes::resized(&result.shape, axis, len + key_dim)));
        outputs.push(both.narrowed(axis, 0..len));
        state = both.narrowed(axis, len..len + key_dim);
    }
    vec![if outputs.len() > 1 { cx.push(crate::ir::Concat(axis), &outputs, result) } else { outputs.remove(0) }, state]
}

/// It gives `[.., tokens + key_dim, value_dim]`: the outputs, and then the state.
impl Kernel for DeltaRule {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: 6 * node.inputs[2].layout.len() as u64 * node.inputs[0].dim_from_last(0) as u64,
            fusion: Fusion::None,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::NoF64,
            summed_terms: node.inputs[0].dim_from_last(0),
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (&[ref batch @ .., tokens, key_dim], value_dim) =
            (site.node.inputs[0].shape(), site.node.inputs[2].dim_from_last(0))
        else {
            unreachable!("its queries are matrices")
        };
        let (heads, chunks) = (batch.iter().product::<usize>(), tokens.div_ceil(CHUNK));
        // A workgroup's columns of the state must fit in its memory.
        let across = if key_dim > 128 { 2 } else { 4 };
        let strips = value_dim.div_ceil(4 * across);
        let launch = |template, groups, inputs: &[usize]| {
            let summary = format!("{heads} of {tokens}x{key_dim}x{value_dim}");
            let mut launch = Launch::new(template, summary, groups, site.node.len(), 2 + key_dim / 8);
            launch.define("key_quads", key_dim.div_ceil(4));
            launch.define("across", across);
            launch.define("record", RECORD);
            launch.define("normalizes", self.normalizes);
            launch.define("recalls", self.recalls);
            let (scale, epsilon) = ((key_dim as f32).powf(-0.5).to_bits() as usize, Self::EPSILON.to_bits() as usize);
            let sizes = [("tokens", tokens), ("chunks", chunks), ("strips", strips), ("key_dim", key_dim)];
            for (name, value) in
                sizes.into_iter().chain([("value_dim", value_dim), ("scale", scale), ("epsilon", epsilon)])
            {
                launch.uniform(name, value);
            }
            let operands: Parameter = inputs.iter().map(|&input| read(&mut launch, site, input)).collect();
            launch.define("operands", operands);
            launch
        };
        let lanes = lanes_if(value_dim.is_multiple_of(4));
        if tokens == 1 {
            let mut step = launch(template!("delta_rule_step"), heads * strips, &[0, 1, 2, 3, 4, 5]);
            step.epilogue(site.epilogue(), lanes);
            return Ok([step].into());
        }
        let records = site.partials_of([heads * chunks, RECORD], DType::F32)?;
        let mut solve =
            Launch { only_prepares: true, ..launch(template!("delta_rule_chunks"), heads * chunks, &[0, 1, 3, 4]) };
        solve.write(&records, 1);
        let mut scan = launch(template!("delta_rule_scan"), heads * strips, &[0, 1, 2, 5]);
        scan.read("records", &records, 4);
        scan.epilogue(site.epilogue(), lanes);
        Ok(Launches { list: vec![solve, scan], scratch: vec![records], decision: None })
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let ([outputs, states], axis) = (self.evaluate(inputs, result)?, result.shape.len() - 2);
        let parts = [(outputs, 2), (states, 5)].map(|(own, like)| Array::new(DType::F32, &inputs[like].shape, own));
        crate::ir::Concat(axis).evaluate(&parts, result).map(|[both]| both)
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        let rank = node.shape.len();
        Cut::along_if(axis < rank - 2 || axis == rank - 1 && matches!(input, 2 | 5), axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        (axis != Axis::Result(node.shape.len() - 2)).then(|| node.narrowed(axis, range))
    }
}

/// Binds an input as `shaders/parts/delta_rule.wgsl` reads it. A gate is a matrix of one column.
fn read(launch: &mut Launch, site: &Site, input: usize) -> Parameter {
    let (name, view) = (["queries", "keys", "values", "decay", "beta", "state"][input], site.input(input));
    let (batch, matrix) = view.layout.split_at(site.node.shape.len() - 2);
    let lanes = lanes_if(matrix.rank() == 2 && view.layout.has_vector_rows(4));
    for ((size, stride), axis) in matrix.axes().chain([(1, 0)]).zip(["row", "column"]) {
        launch.uniform(format!("{name}_{axis}s"), size);
        launch.stride(format!("{name}_{axis}_step"), stride);
    }
    launch.read(name, &view, lanes);
    launch.locate(name, &batch);
    record! { name, lanes }
}
