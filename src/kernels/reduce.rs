//! Reductions and argmax, of the trailing axes of a view: those that the result lacks.

use super::prelude::*;
use crate::ir::{Reduce, Reduction};
use crate::support::IS_WEB_CORE;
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
        launches(site, *self, None)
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

/// A sum of an f32 expression, which is never stored. Its inputs have one shape, and the first is the largest.
#[derive(Clone, Debug, Hash)]
pub(crate) struct MapReduce(pub Expr);

impl Kernel for MapReduce {
    fn properties(&self, node: &Node) -> Properties {
        let plain = Reduction::Sum.properties(node);
        Properties { flops: plain.flops * (1 + self.0.functions().count() as u64), ..plain }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        launches(site, Reduction::Sum, Some(&self.0))
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let terms = TensorType::new(DType::F32, &*inputs[0].shape);
        Reduction::Sum.reference(&[Array::new(terms.dtype, &terms.shape, self.0.reference(inputs, &terms)?)], result)
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        Reduction::Sum.cut(node, input, axis)
    }

    /// It is made after all splitting.
    fn part(&self, _: &Node, _: Axis, _: Range<usize>) -> Option<Node> {
        None
    }
}

fn launches(site: &Site, reduction: Reduction, prologue: Option<&Expr>) -> Result<Launches> {
    let input = site.input(0);
    let (rows, along) = input.layout.split_at(site.node.shape.len());
    let mut first = Stage { prologue: prologue.cloned(), ..Stage::new(site, reduction, input, rows, along) };
    let partial = if reduction.finds_index() { DType::U32 } else { first.dtype().widened() };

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
    /// What is made of the node's inputs, before that is reduced.
    prologue: Option<Expr>,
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
        Self {
            reduction,
            input,
            rows,
            along,
            candidates: None,
            prologue: None,
            length,
            run_length: length.max(1),
            team,
        }
    }

    fn over_partials(site: &Site, reduction: Reduction, partials: &BufferView) -> Self {
        let (along, rows) = partials.layout.split_at(1);
        Self::new(site, reduction, partials.clone(), rows, along)
    }

    /// Of what it reduces.
    fn dtype(&self) -> DType {
        if self.prologue.is_some() { DType::F32 } else { self.input.dtype() }
    }

    fn runs(&self) -> usize {
        self.length.div_ceil(self.run_length).max(1)
    }

    fn groups_per_run(&self) -> usize {
        self.rows.len().div_ceil(self.team.per_group())
    }

    fn launch(&self, site: &Site, epilogue: BoundEpilogue) -> Launch {
        let (dtype, rows, length) = (self.dtype(), self.rows.len(), self.length);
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
        launch.define("prologue", self.prologue.is_some());
        if let Some(expr) = self.prologue.as_ref().filter(|_| !IS_WEB_CORE) {
            pass_prologue(&mut launch, site, expr.clone());
        }
        launch.epilogue(epilogue, 1);
        launch.named(self.reduction.name())
    }
}

/// The first input is bound already.
fn pass_prologue(launch: &mut Launch, site: &Site, mut expr: Expr) {
    for input in 1..site.node.inputs.len() {
        let (view, name) = (site.input(input), format!("term{input}"));
        let (rows, along) = view.layout.split_at(site.node.shape.len());
        launch.read(&name, &view, 1);
        launch.locate(&format!("{name}_rows"), &rows);
        launch.locate(&format!("{name}_along"), &along);
    }
    launch.take_scalars(&mut expr, "prologue");
    launch.summary += &format!(" of {}", Vec::from_iter(expr.functions().map(Function::name)).join(", "));
    launch.work =
        launch.work * site.node.inputs.len() as u64 + site.node.inputs[0].layout.len() as u64 * work_of(&expr);
    launch.define("others", (1..site.node.inputs.len()).collect::<Parameter>());
    launch.define("steps", calls(&expr, "prologue"));
}
