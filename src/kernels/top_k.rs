//! The largest or smallest few of short rows of floats, such as a router's, in one dispatch.

use super::prelude::*;
use crate::ir::TopK;

/// The elements and their indices are two nodes, so that neither waits for the other.
pub(super) fn lower(cx: &mut Lowering, op: &TopK, x: &Operand) -> [Operand; 2] {
    let (&TopK { axis, k, descending }, rank, dtype) = (op, x.layout.rank(), cx.dtype(x));
    if !dtype.is_float() || dtype == DType::F64 || x.shape()[axis] > THREADS || k == x.shape()[axis] {
        return super::sort::lower(cx, op, x);
    }
    let swap = axes::swapping(axis, rank - 1, rank);
    let rows = [x.permuted(&swap)];
    [(true, dtype), (false, DType::I32)].map(|(gives_keys, dtype)| {
        let result = TensorType::new(dtype, axes::resized(rows[0].shape(), rank - 1, k));
        cx.push(ShortTopK { descending, gives_keys }, &rows, &result).permuted(&swap)
    })
}

/// Along the last axis. It gives the elements, or else their indices.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct ShortTopK {
    descending: bool,
    gives_keys: bool,
}

impl Kernel for ShortTopK {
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
        let (keys, last) = (site.input(0), site.node.shape.len() - 1);
        let ((rows, row), k) = (keys.layout.split_at(last), site.node.shape[last]);
        let summary = format!("{k} of {} {:?}", keys.dtype(), keys.layout.shape);
        let groups = rows.len().div_ceil(THREADS / row.len());
        let mut launch = Launch::new(template!("top_k"), summary, groups, keys.layout.len(), row.len().div_ceil(8));
        launch.define("descending", self.descending);
        launch.define("gives_keys", self.gives_keys);
        launch.uniform("rows", rows.len());
        launch.uniform("length", row.len());
        launch.uniform("k", k);
        launch.stride("keys_step", row.strides[0]);
        launch.read("keys", &keys, 1);
        launch.locate("keys", &rows);
        launch.write(&site.output(), 1);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let axis = result.shape.len() - 1;
        let [keys, indices] =
            TopK { axis, k: result.shape[axis], descending: self.descending }.evaluate(inputs, result)?;
        Ok(if self.gives_keys { keys } else { indices })
    }

    fn cut(&self, node: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis + 1 < node.shape.len(), axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        (axis != Axis::Result(node.shape.len() - 1)).then(|| node.narrowed(axis, range))
    }
}
