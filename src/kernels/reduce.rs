//! Reductions and argmax, of the trailing axes of a view: those that the result lacks.

use super::prelude::*;
use crate::ir::{Reduce, Reduction};
use crate::support::order::sort_indices;

/// The most elements that one thread joins in a row's first dispatch. It bounds the rounding of a sum.
const LONGEST_SHARE: usize = 1024;
/// A second dispatch pays only when it takes shares longer than this off each thread.
const SHORT_SHARE: usize = 64;

pub(super) fn lower(cx: &mut Lowering, op: &Reduce, x: &Operand, result: &TensorType) -> Operand {
    // An index counts through the axes in their order. Anything else may read them as they lie.
    let mut reduced = op.axes.clone();
    if !op.reduction.finds_index() {
        sort_indices(&mut reduced, |axis| std::cmp::Reverse(x.layout.strides[axis].abs()));
    }
    cx.push(op.reduction, &[x.permuted(&[op.kept(x.layout.rank()), reduced].concat())], result)
}

impl Kernel for Reduction {
    fn properties(&self, node: &Node) -> Properties {
        let len = node.inputs[0].layout.len();
        Properties {
            flops: len as u64,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::Any,
            summed_terms: if *self == Self::Sum { len / node.len().max(1) } else { 0 },
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (input, reduction) = (site.input(0), *self);
        let (rows, along) = input.layout.split_at(site.node.shape.len());
        let mut first = Stage::new(site, reduction, input, rows, along);
        let partial = if reduction.finds_index() { DType::U32 } else { first.input.dtype().widened() };

        let share = first.length.div_ceil(first.team.size);
        let to_fill_device = site.capabilities.groups_to_fill() / first.groups_per_run();
        let wanted =
            if share > SHORT_SHARE { to_fill_device.min(share / 16).min(site.room_for_partials(partial)) } else { 1 };
        let runs = wanted.max(share.div_ceil(LONGEST_SHARE));
        if runs <= 1 {
            return Ok([first.launch(site, site.epilogue())].into());
        }
        first.run_length = share.div_ceil(runs) * first.team.size;
        let partials = site.partials(first.runs(), partial)?;
        let launch = first.launch(site, BoundEpilogue::storing(partials.clone()));
        let mut second = Stage::over_partials(site, reduction, &partials);
        if reduction.finds_index() {
            let Stage { input, rows, along, .. } = first;
            second = Stage { input, rows, along, candidates: Some(second.input), ..second };
        }
        let list = vec![launch, second.launch(site, site.epilogue())];
        Ok(Launches { list, scratch: vec![partials], decision: None })
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let all = Reduce { reduction: *self, axes: (result.shape.len()..inputs[0].shape.len()).collect() };
        all.evaluate(inputs, result).map(|[reduced]| reduced)
    }

    fn cut(&self, node: &Node, _: usize, axis: usize) -> Cut {
        let is_kept = axis < node.shape.len();
        if is_kept || self.finds_index() { Cut::along_if(is_kept, axis) } else { Cut::Joined(self.function()) }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        Some(node.narrowed(axis, range))
    }
}

/// Adds up each column of `partials`, and ends the node.
pub(super) fn sum_partials(site: &Site, partials: &BufferView) -> Launch {
    Stage::over_partials(site, Reduction::Sum, partials).launch(site, site.epilogue())
}

struct Stage {
    reduction: Reduction,
    input: BufferView,
    /// Where each row starts, and where its elements lie from there.
    rows: Layout,
    along: Layout,
    /// The indices to compare, in the second stage of an argmax.
    candidates: Option<BufferView>,
    length: usize,
    run_length: usize,
    team: Team,
}

impl Stage {
    fn new(site: &Site, reduction: Reduction, input: BufferView, rows: Layout, along: Layout) -> Self {
        let length = along.len();
        let innermost = |layout: &Layout| layout.merged().strides.last().map(|stride| stride.abs());
        let team = if rows.len() > 1 && innermost(&rows) < innermost(&along) {
            let to_fill_device = THREADS * site.capabilities.groups_to_fill() / rows.len();
            let size = (length / 8).min(to_fill_device.max(length / LONGEST_SHARE));
            Team::interleaved(size, rows.len().min(32))
        } else {
            Team::side_by_side(length / 8)
        };
        Self { reduction, input, rows, along, candidates: None, length, run_length: length.max(1), team }
    }

    fn over_partials(site: &Site, reduction: Reduction, partials: &BufferView) -> Self {
        let (along, rows) = partials.layout.split_at(1);
        Self::new(site, reduction, partials.clone(), rows, along)
    }

    fn runs(&self) -> usize {
        self.length.div_ceil(self.run_length).max(1)
    }

    fn groups_per_run(&self) -> usize {
        self.rows.len().div_ceil(self.team.per_group())
    }

    fn launch(&self, site: &Site, epilogue: BoundEpilogue) -> Launch {
        let (dtype, rows, length) = (self.input.dtype(), self.rows.len(), self.length);
        let summary = format!("{} {dtype} [{rows}, {length}]", self.reduction.name());
        let mut launch = Launch::new(template!("reduce"), summary, self.runs() * self.groups_per_run(), rows, length);
        launch.define("type", register(dtype));
        launch.define("function", self.reduction.function().name());
        launch.define("finds_index", self.reduction.finds_index());
        launch.define("has_candidates", self.candidates.is_some());
        launch.uniform("rows", rows);
        launch.uniform("length", length);
        launch.uniform("run_length", self.run_length);
        launch.uniform("groups_per_run", self.groups_per_run());
        launch.bits("identity", self.reduction.identity(dtype).to_bits(dtype));
        self.team.pass_to(&mut launch, site.capabilities);
        launch.read("input", &self.input, 1);
        if let Some(candidates) = &self.candidates {
            launch.read("candidates", candidates, 1);
        }
        launch.locate("rows", &self.rows);
        launch.locate("along", &self.along);
        launch.epilogue(epilogue, 1);
        launch.named(self.reduction.name())
    }
}
