//! Copies several views into one array, in one launch for as many as the bindings allow.

use super::memory_order;
use super::prelude::*;
use crate::ir::Concat;

/// The result lies in memory as its largest part does.
pub(super) fn lower(cx: &mut Lowering, &Concat(axis): &Concat, inputs: &[Operand], result: &TensorType) -> Operand {
    let order = memory_order(inputs);
    let parts = Vec::from_iter(inputs.iter().map(|part| part.permuted(&order)));
    let result = TensorType::new(result.dtype, Layout::contiguous(&result.shape).permuted(&order).shape);
    cx.push(Concat(axes::place_in(&order, axis)), &parts, &result).unpermuted(&order)
}

impl Kernel for Concat {
    fn properties(&self, _: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::None,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::Any,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (axis, output) = (self.0, site.output());
        let mut start = 0;
        let mut parts: Vec<(BufferView, Layout)> = Vec::new();
        for part in site.node.inputs.iter().filter(|part| part.layout.len() > 0) {
            let end = start + part.shape()[axis];
            parts.push((site.view(part), output.layout.narrowed(axis, start..end)));
            start = end;
        }
        let copy = |parts: &[(BufferView, Layout)]| {
            let lanes = lanes_if(parts.iter().all(|(part, place)| part.has_vectors(4) && place.has_vectors(4)));
            let len: usize = parts.iter().map(|(part, _)| part.layout.len()).sum();
            let mut launch = Launch::new(template!("concat"), site.summary_on(output.dtype(), axis), 0, len, 2);
            launch.define("parts", (0..parts.len()).map(|index| format!("part{index}")).collect::<Parameter>());
            launch.define("lanes", lanes);
            for (index, (part, place)) in parts.iter().enumerate() {
                let name = format!("part{index}");
                launch.uniform(format!("{name}_len"), part.layout.len());
                launch.uniform(format!("{name}_first_group"), launch.groups);
                launch.groups += part.layout.len().div_ceil(THREADS * lanes);
                launch.uniform(format!("{name}_end_group"), launch.groups);
                launch.read(&name, part, lanes);
                launch.locate(&name, &part.layout);
                launch.locate(&format!("{name}_place"), place);
            }
            launch.write(&output, lanes);
            launch
        };
        Ok(parts.chunks(site.capabilities.storage_buffers - 1).map(copy).into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[joined]| joined)
    }

    fn cut(&self, _: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis != self.0, axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let (mut part, mut before) = (node.narrowed(axis, range.clone()), 0);
        for input in part.inputs.iter_mut().filter(|_| axis == Axis::Result(self.0)) {
            let size = input.shape()[self.0];
            let [start, end] = [range.start, range.end].map(|bound| bound.saturating_sub(before).min(size));
            (*input, before) = (input.narrowed(self.0, start..end), before + size);
        }
        Some(part)
    }
}
