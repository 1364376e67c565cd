//! Non-maximum suppression, with a workgroup for each class.

use super::prelude::*;
use crate::ir::Suppress;

/// A thread's loops are limited, so a long list of candidates is taken in parts.
pub(super) fn lower(cx: &mut Lowering, x: &[Operand], result: &TensorType) -> Operand {
    let (count, most) = (x[1].shape()[2], result.shape[2]);
    let at_once = THREADS * (MOST_TRIPS / (most + most / 8 + 2 * THREADS));
    (0..count).step_by(at_once).fold(x[2].clone(), |kept, first| {
        let candidates = x[1].narrowed(2, first..count.min(first + at_once));
        cx.push(Suppress, &[x[0].clone(), candidates, kept, x[3].clone()], result)
    })
}

impl Kernel for Suppress {
    fn properties(&self, _: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::None,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::Fixed,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let ([_, classes, most], candidates) = ([0, 1, 2].map(|axis| site.node.shape[axis]), site.input(1).layout);
        let summary = format!("at most {most} of {:?}", candidates.shape);
        let mut launch =
            Launch::new(template!("suppress"), summary, site.node.len() / most, candidates.len(), most / 4 + 1);
        launch.uniform("classes", classes);
        launch.uniform("box_count", site.input(0).layout.shape[1]);
        launch.uniform("count", candidates.shape[2]);
        launch.uniform("most", most);
        for (index, name) in ["boxes", "candidates", "before", "limit"].into_iter().enumerate() {
            launch.read(name, &site.input(index), 1);
            launch.locate(name, &site.input(index).layout);
        }
        launch.write(&site.output(), 1);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[kept]| kept)
    }

    fn cut(&self, _: &Node, input: usize, axis: usize) -> Cut {
        Cut::along_if(axis == 0 || axis == 1 && input > 0, axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        (axis != Axis::Result(2)).then(|| node.narrowed(axis, range))
    }
}
