//! The backward pass of flash attention. One node gives the gradient by the queries, and another those by the keys and the
//! values, so that each sum has one owner and needs no atomics.

use crate::ir::{AttentionGradient, Concat, ScaledDotProduct};
use crate::kernels::attention::{pass_causal, read_matrices};
use crate::kernels::matmul::split_k;
use crate::kernels::prelude::*;

/// See `shaders/attention_gradient.wgsl`.
const OWN_ROWS: usize = 64;
const OTHER_ROWS: usize = 32;
const ACROSS: usize = 8;

pub(in crate::kernels) fn lower(
    cx: &mut Lowering,
    AttentionGradient(op): &AttentionGradient,
    x: &[Operand],
) -> Vec<Operand> {
    let (last, [head_dim, value_dim]) = (x[0].layout.rank() - 1, [0, 2].map(|own| x[own].dim_from_last(0)));
    let (scores, mut inputs) = (axes::resized(x[0].shape(), last, x[1].dim_from_last(1)), x.to_vec());
    inputs[3..3 + usize::from(op.has_mask)].iter_mut().for_each(|mask| *mask = mask.broadcast(&scores));
    let mut push = |by_keys: bool, shape: Vec<usize>| {
        cx.push(FlashBackward { attention: op.clone(), by_keys }, &inputs, &TensorType::new(DType::F32, shape))
    };
    let (queries, both) =
        (push(false, x[0].shape().into()), push(true, axes::resized(x[1].shape(), last, head_dim + value_dim)));
    vec![queries, both.narrowed(last, 0..head_dim), both.narrowed(last, head_dim..head_dim + value_dim)]
}

/// Its inputs are those of an [`AttentionGradient`], with any mask broadcast.
#[derive(Clone, Debug, Hash)]
pub(crate) struct FlashBackward {
    attention: ScaledDotProduct,
    /// Whether it gives the gradients by each key and its value, side by side.
    by_keys: bool,
}

impl FlashBackward {
    /// Whether an axis of an input counts the keys or the queries, if either.
    fn counts_keys(&self, node: &Node, input: usize, axis: usize) -> Option<bool> {
        let is_mask = input == 3 && self.attention.has_mask;
        match node.shape.len() - axis {
            _ if self.is_position(node, input) => None,
            2 => Some((1..3).contains(&input)),
            1 if is_mask => Some(true),
            _ => None,
        }
    }

    fn is_position(&self, node: &Node, input: usize) -> bool {
        input + 3 == node.inputs.len() && self.attention.causal.is_some_and(|own| own.has_position)
    }
}

impl Kernel for FlashBackward {
    fn properties(&self, node: &Node) -> Properties {
        let [queries, keys] = [0, 1].map(|own| node.inputs[own].dim_from_last(1));
        let seen = keys - self.attention.causal.map_or(0, |_| queries.min(keys) / 2);
        Properties {
            flops: node.inputs[0].layout.len() as u64 * seen as u64 * if self.by_keys { 8 } else { 6 },
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::NoF64,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (ScaledDotProduct { scale, softcap, has_mask, causal, .. }, inputs) =
            (self.attention.clone(), &site.node.inputs);
        let ([m, n], sizes) =
            ([0, 1].map(|own| inputs[own].dim_from_last(1)), [0, 2].map(|own| inputs[own].dim_from_last(0)));
        let ((own, others), quads) = (if self.by_keys { (n, m) } else { (m, n) }, sizes.map(|size| size.div_ceil(4)));
        let widest = if self.by_keys { quads[0].max(quads[1]) } else { quads[0] };
        let own_quads = if widest > ACROSS && !site.capabilities.compiles_slowly() { 2 } else { 1 };
        let (batches, tiles) = (inputs[0].layout.len() / (m * sizes[0]), own.div_ceil(OWN_ROWS));
        let (slices, steps) = (widest.div_ceil(ACROSS * own_quads), others.div_ceil(OTHER_ROWS));
        // The other rows are split to fill the device, and to keep each thread's loops short.
        let wanted = (4 * site.capabilities.compute_units / (batches * tiles * slices)).min(steps / 2);
        let needed = steps.div_ceil(MOST_TRIPS / (2 * (quads[0] + quads[1]) + 3 * OTHER_ROWS));
        let splits = wanted.min(site.room_for_partials(DType::F32)).max(needed);

        let by = if self.by_keys { "keys" } else { "queries" };
        let summary = format!("{} {batches} of {m}x{n}x{}, by the {by}", site.input(0).dtype(), sizes[0]);
        let mut launch = Launch::new(template!("attention_gradient"), summary, batches * tiles * slices * splits, 0, 0);
        launch.work =
            (batches * tiles * slices * OWN_ROWS) as u64 * others as u64 * 8 * (quads[0] + quads[1] + 16) as u64;
        launch.define("by_keys", self.by_keys);
        launch.define("own_quads", own_quads);
        launch.define("is_capped", softcap.is_some());
        launch.define("mask", has_mask.then(|| register(site.input(3).dtype())));
        launch.uniform("scale", scale.to_bits() as usize);
        launch.uniform("softcap", softcap.unwrap_or(1.0).to_bits() as usize);
        launch.uniform("len", site.node.len());
        launch.uniform("tiles", tiles);
        launch.uniform("slices", slices);
        launch.uniform("splits", splits);
        let position = causal.filter(|own| own.has_position).map(|_| site.input(inputs.len() - 3));
        pass_causal(&mut launch, causal, position.as_ref());
        if let Some(position) = position {
            launch.read("first_position", &position, 1);
            launch.locate("first_position", &position.layout);
        }
        for (name, input) in [("queries", 0), ("keys", 1), ("values", 2), ("gradient", inputs.len() - 2)] {
            let lanes = lanes_if(inputs[input].layout.has_vector_rows(4));
            launch.define(name, record! { name, lanes });
            read_matrices(&mut launch, name, &site.input(input), lanes);
        }
        read_matrices(&mut launch, "statistics", &site.input(inputs.len() - 1), 1);
        if has_mask {
            read_matrices(&mut launch, "mask", &site.input(3), 1);
        }
        let lanes = lanes_if(sizes.iter().all(|size| size.is_multiple_of(4)));
        if splits == 1 {
            launch.epilogue(site.epilogue(), lanes);
            return Ok([launch].into());
        }
        let partials = site.partials(splits, DType::F32)?;
        launch.epilogue(BoundEpilogue::storing(partials.clone()), lanes);
        Ok(Launches { list: vec![launch, split_k::sum(site, &partials)], scratch: vec![partials], decision: None })
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let [queries, keys, values] = AttentionGradient(self.attention.clone()).evaluate(inputs, result)?;
        let both = [(1, keys), (2, values)].map(|(input, own)| Array::new(result.dtype, &inputs[input].shape, own));
        if self.by_keys {
            Concat(result.shape.len() - 1).evaluate(&both, result).map(|[both]| both)
        } else {
            Ok(queries)
        }
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        match self.counts_keys(node, input, axis) {
            Some(keys) if keys == self.by_keys => Cut::Along(node.shape.len() - 2),
            Some(_) => Cut::Joined(Function::Add),
            None => Cut::along_if(axis + 2 < node.shape.len() && !self.is_position(node, input), axis),
        }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let (last, start) = (node.shape.len() - 1, range.start as isize);
        let (part, cuts_keys) = match axis {
            Axis::Result(own) if own == last => return None,
            Axis::Result(own) if own < last - 1 => return Some(node.narrowed(axis, range)),
            Axis::Result(_) => (node.narrowed(axis, range), self.by_keys),
            Axis::Input(..) => {
                let all = (0..node.inputs.len()).flat_map(|input| [(input, last - 1), (input, last)]);
                let summed = all.filter(|&(input, axis)| self.counts_keys(node, input, axis) == Some(!self.by_keys));
                let narrow = |part: Node, (input, axis)| part.narrowed(Axis::Input(input, axis), range.clone());
                (summed.fold(node.clone(), narrow), !self.by_keys)
            }
        };
        let causal = self.attention.causal.map(|own| own.shifted(if cuts_keys { -start } else { start }));
        Some(Node { op: Self { attention: ScaledDotProduct { causal, ..self.attention }, ..*self }.into(), ..part })
    }
}
