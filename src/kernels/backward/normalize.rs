//! The gradient of a softmax or a norm along the last axis, on rows that fit in a workgroup's registers.

use crate::ir::NormalizeGradient;
use crate::kernels::prelude::*;

/// The elements of each input that a thread holds.
const HELD: usize = NormalizeGradient::LONGEST_ROW / THREADS;

impl Kernel for NormalizeGradient {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: 10 * node.len() as u64,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::NoF64,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (last, name) = (site.node.shape.len() - 1, format!("{}_gradient", self.0.name()));
        let (views, length) = ([site.input(0), site.input(1)], site.node.shape[last]);
        let (rows, lanes) = (site.node.len() / length, lanes_if(views.iter().all(|own| own.layout.has_vector_rows(4))));
        let team = Team::side_by_side(length.div_ceil(HELD).max((length / lanes).min(4)));
        let summary = format!("{} {:?}", views[0].dtype(), site.node.shape);
        let mut launch =
            Launch::new(template!("normalize_gradient"), summary, rows.div_ceil(team.per_group()), site.node.len(), 3);
        launch.define("kind", self.0.name());
        launch.define("chunks", HELD / lanes);
        launch.uniform("rows", rows);
        launch.uniform("length", length);
        launch.uniform("epsilon", self.0.epsilon().to_bits() as usize);
        team.pass_to(&mut launch, site.capabilities);
        for (name, view) in ["given", "gradient"].into_iter().zip(&views) {
            launch.read(name, view, lanes);
            launch.locate(name, &view.layout.split_at(last).0);
            launch.stride(format!("{name}_step"), view.layout.strides[last]);
        }
        launch.epilogue(site.epilogue(), lanes);
        Ok([launch.named(&name)].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[gradient]| gradient)
    }

    fn cut(&self, node: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis + 1 < node.shape.len(), axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        Some(node.narrowed(axis, range))
    }
}
