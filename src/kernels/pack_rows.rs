//! Rounds rows to 8 bits, with a thread for each word of the result.

use super::prelude::*;
use crate::ir::PackRows;

impl Kernel for PackRows {
    fn properties(&self, _: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::None,
            stores_into_state: true,
            extra_bindings: 0,
            dtypes: Dtypes::NoF64,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (input, len) = (site.input(0), site.node.len());
        let (rows, row) = input.layout.split_at(input.layout.rank() - 1);
        let (summary, lanes) =
            (format!("{} {:?}", input.dtype(), input.layout.shape), lanes_if(input.layout.has_vector_rows(4)));
        let mut launch = Launch::new(template!("pack_rows"), summary, len.div_ceil(THREADS), len, 8);
        launch.define("lanes", lanes);
        launch.uniform("len", len);
        launch.uniform("words", len / rows.len());
        launch.uniform("quads", row.len() / 4);
        launch.stride("step", row.strides[0]);
        launch.read("input", &input, lanes);
        launch.locate("row", &rows);
        launch.epilogue(site.epilogue(), 1);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[words]| words)
    }

    fn cut(&self, node: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis + 1 < node.shape.len(), axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        (axis != Axis::Result(node.shape.len() - 1)).then(|| node.narrowed(axis, range))
    }
}
