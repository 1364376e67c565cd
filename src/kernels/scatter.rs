//! Scatter without atomics, so that every dtype works and the result never varies. The updates are sorted by position, and
//! each element of the result then looks up its own.

use super::gather::lines;
use super::prelude::*;
use crate::ir::{Scatter, out_of_range};

/// The most updates that one thread may have to join.
const MOST_JOINED: usize = 1 << MOST_TRIPS.ilog2();

pub(super) fn lower(cx: &mut Lowering, op: &Scatter, inputs: &[Operand], result: &TensorType) -> Result<Operand> {
    let (axis, count) = (op.axis, inputs[1].shape()[op.axis]);
    let positions = positions(cx, &inputs[1], result.shape[axis])?;
    cx.check(checked_len(&axes::resized(&result.shape, axis, count)))?;
    let updates = inputs[2].broadcast(&axes::resized(&result.shape, axis, count));
    let at_once = if op.join.is_some() { MOST_JOINED } else { count.max(1) };
    Ok((0..count).step_by(at_once).fold(inputs[0].clone(), |target, first| {
        let [positions, updates] = [&positions, &updates].map(|x| x.narrowed(axis, first..count.min(first + at_once)));
        let order = super::sort::order(cx, &positions, axis, false).broadcast(updates.shape());
        cx.push(SortedScatter(op.clone()), &[target, positions.broadcast(updates.shape()), updates, order], result)
    }))
}

/// Indices as i32s that count from the start. Whatever is out of range stays so.
pub(super) fn positions(cx: &mut Lowering, indices: &Operand, size: usize) -> Result<Operand> {
    cx.expand(std::slice::from_ref(indices), &|x| {
        let narrowed = x[0].cast(DType::I64).clamp(-(size as i64) - 1, size).cast(DType::I32);
        Ok(narrowed.less(0).select(narrowed + size, narrowed))
    })
}

/// Its inputs are the target, the i32 positions, the updates, and the order that sorts the positions.
#[derive(Clone, Debug, Hash)]
pub(crate) struct SortedScatter(Scatter);

impl Kernel for SortedScatter {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::Any,
            summed_terms: 0,
            range_fault: Some(out_of_range(self.0.axis, node.shape[self.0.axis])),
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let Scatter { axis, join } = self.0;
        let (before, len, count) = (site.input(0), site.node.len(), site.input(1).layout.shape[axis]);
        // Updates that meet in one element are added by one thread.
        let times = 3
            + count.max(1).ilog2() as usize
            + site.input(2).layout.len().div_ceil(len).saturating_mul(if join.is_some() { 16 } else { 1 });
        let mut launch =
            Launch::new(template!("scatter"), site.summary_on(before.dtype(), axis), len.div_ceil(THREADS), len, times);
        launch.shader.reports = true;
        launch.define("join", join.map(|join| format!("{}_{}", join.name(), register(before.dtype()))));
        launch.uniform("len", len);
        launch.uniform("count", count);
        launch.uniform("size", site.node.shape[axis]);
        launch.uniform("inner", site.node.shape[axis + 1..].iter().product());
        launch.read("before", &before, 1);
        launch.locate("before", &before.layout);
        for (name, view) in [("positions", site.input(1)), ("updates", site.input(2)), ("order", site.input(3))] {
            launch.read(name, &view, 1);
            launch.locate(name, &lines(site, &view.layout, axis));
            launch.stride(format!("{name}_step"), view.layout.strides[axis]);
        }
        launch.epilogue(site.epilogue(), 1);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        // These positions count from the start already, so a negative one is out of range.
        let mut operands = inputs[..3].to_vec();
        operands[1].elements.iter_mut().filter(|own| own.int() < 0).for_each(|own| *own = Scalar::Int(i64::MAX));
        self.0.evaluate(&operands, result).map(|[scattered]| scattered)
    }

    fn cut(&self, _: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis != self.0.axis, axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        (axis != Axis::Result(self.0.axis)).then(|| node.narrowed(axis, range))
    }
}
