//! A stable merge sort, in which each element finds its place by counting and searching.

use super::prelude::*;
use crate::ir::{TopK, sorted_order};

/// The elements that the first round sorts, by counting.
const FIRST_RUN: usize = 64;
/// The runs that each later round merges into one.
const WAYS: usize = 8;

pub(super) fn lower(cx: &mut Lowering, &TopK { axis, k, descending }: &TopK, x: &Operand) -> [Operand; 2] {
    let indices = order(cx, x, axis, descending).narrowed(axis, 0..k);
    [super::gather::lower_elements(cx, axis, x, &indices), indices]
}

/// The i32 indices that sort an axis.
pub(super) fn order(cx: &mut Lowering, x: &Operand, axis: usize, descending: bool) -> Operand {
    let swap = axes::swapping(axis, x.layout.rank() - 1, x.layout.rank());
    let (mut run, mut inputs) = (1, vec![x.permuted(&swap)]);
    loop {
        let ways = if run == 1 { FIRST_RUN } else { WAYS };
        let order =
            cx.push(MergeSort { descending, run, ways }, &inputs, &TensorType::new(DType::I32, inputs[0].shape()));
        run = run.saturating_mul(ways);
        if run >= x.shape()[axis] {
            return order.permuted(&swap);
        }
        inputs.splice(1.., [order]);
    }
}

/// One round: the i32 order that sorts each block of `run * ways` along the last axis. Unless `run` is 1, a second input is
/// the order that sorts each run.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct MergeSort {
    descending: bool,
    run: usize,
    ways: usize,
}

impl Kernel for MergeSort {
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
        let Self { descending, run, ways } = *self;
        let (keys, len, last) = (site.input(0), site.node.len(), site.node.shape.len() - 1);
        let (length, loads) = (site.node.shape[last], ways * (1 + run.ilog2() as usize));
        let summary = format!("{} {:?}, runs of {run}", keys.dtype(), site.node.shape);
        let mut launch = Launch::new(template!("sort"), summary, len.div_ceil(THREADS), len, loads);
        launch.define("type", register(keys.dtype()));
        launch.define("descending", descending);
        launch.define("has_order", run > 1);
        launch.uniform("len", len);
        launch.uniform("length", length);
        launch.uniform("run", run);
        launch.uniform("block", run.saturating_mul(ways).min(length));
        for (name, input) in ["keys", "order"].into_iter().zip(&site.node.inputs) {
            launch.read(name, &site.view(input), 1);
            launch.locate(name, &input.layout.split_at(last).0);
            launch.stride(format!("{name}_step"), input.layout.strides[last]);
        }
        launch.write(&site.output(), 1);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let (block, mut order) = (self.run.saturating_mul(self.ways), Vec::new());
        for (number, keys) in
            inputs[0].chunks(result.shape[result.shape.len() - 1]).flat_map(|row| row.chunks(block).enumerate())
        {
            let place = |index: usize| Scalar::Int((number * block + index) as i64);
            order.extend(sorted_order(keys, self.descending).into_iter().map(place));
        }
        Ok(order)
    }

    fn cut(&self, node: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis + 1 < node.shape.len(), axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        (axis != Axis::Result(node.shape.len() - 1)).then(|| node.narrowed(axis, range))
    }
}
