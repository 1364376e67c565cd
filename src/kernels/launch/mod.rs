//! One shader with its buffers, uniforms and grid, and the steps that every kernel builds one with.

pub(super) mod cooperative;
mod site;
mod team;
mod window;

pub(crate) use self::site::{Destination, Site, storage};
pub(super) use self::team::Team;
pub(super) use self::window::{Windows, narrow_windows};
use super::device::{Decision, Form, Storage};
use super::schedule::{Expr, Step, Term};
use super::shader::{Binding, EpilogueForm, Parameter, Shader, Spread, Template};
use crate::ir::{Function, NodeId};
use crate::tensor::{DType, Layout};

/// The threads in a workgroup, in every shader that does not choose its own number.
pub(super) const THREADS: usize = 256;

/// The most loop trips that one thread may make. lavapipe silently ends its loops after 65,535.
pub(crate) const MOST_TRIPS: usize = 60_000;

/// A buffer, before the plan has given it a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Node(NodeId),
    /// What a node's first launch leaves for its second.
    Partials,
    /// A matmul's first operand, once it is rounded to 8 bits or staged.
    Rounded,
    /// The order of a grouped GEMM's rows.
    Groups,
    /// A state, and a piece of it.
    State(usize, usize),
}

/// A strided view of a buffer.
#[derive(Clone, Debug)]
pub(crate) struct BufferView {
    pub target: Target,
    pub storage: Storage,
    pub layout: Layout,
}

impl BufferView {
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    pub fn bytes(&self) -> u64 {
        self.storage.buffer_bytes(self.layout.len())
    }

    /// Whether it can be read or written two or four elements at a time.
    pub fn has_vectors(&self, lanes: usize) -> bool {
        let has_loader = lanes == 4 || matches!(self.storage.form, Form::Native | Form::Wide);
        has_loader && self.dtype().size() < 8 && self.layout.has_vectors(lanes)
    }
}

/// An epilogue with its buffers: an expression of each computed value and of further inputs, then a store.
pub(crate) struct BoundEpilogue {
    pub expr: Expr,
    pub inputs: Vec<BufferView>,
    pub output: BufferView,
    /// See [`Epilogue::joins_pairs`](super::schedule::Epilogue::joins_pairs).
    pub joins_pairs: bool,
    pub shift: Option<Shift>,
}

/// Moves a store along an axis, by a position that is data: see `shaders/parts/position.wgsl`.
pub(crate) struct Shift {
    pub position: BufferView,
    pub last_position: usize,
    pub stride: isize,
    /// Whether a position past the last fails the run. Nothing is stored there in any case.
    pub reports: bool,
}

impl BoundEpilogue {
    pub fn new(expr: Expr, inputs: Vec<BufferView>, output: BufferView) -> Self {
        Self { expr, inputs, output, joins_pairs: false, shift: None }
    }

    pub fn storing(output: BufferView) -> Self {
        Self::new(Expr::of(Term::Result, output.dtype()), Vec::new(), output)
    }
}

/// All that computes one node, in order.
#[derive(Default)]
pub(crate) struct Launches {
    pub list: Vec<Launch>,
    /// The buffers that only they use.
    pub scratch: Vec<BufferView>,
    /// Where there were several ways to run it.
    pub decision: Option<Decision>,
}

impl<T: IntoIterator<Item = Launch>> From<T> for Launches {
    fn from(list: T) -> Self {
        Self { list: list.into_iter().collect(), ..Self::default() }
    }
}

/// A shader with its buffers, uniforms and number of workgroups. The planner may cut it into several dispatches.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    /// What a profile calls it. It starts as its template's name.
    pub name: String,
    pub shader: Shader,
    /// A value for each of the shader's uniforms.
    pub uniforms: Vec<u32>,
    /// A buffer for each of the shader's bindings.
    pub targets: Vec<Target>,
    pub groups: usize,
    /// How many times it runs in a row, with the same uniforms.
    pub repeats: usize,
    /// An estimate of the time that each takes, in the multiply-adds that would take as long.
    pub work: u64,
    /// What it does, for a printed plan.
    pub summary: String,
    /// For a profile: its arithmetic, and the bytes that it must read and write at least once.
    pub flops: u64,
    pub bytes: u64,
    /// Whether the node's arithmetic is a later launch's.
    pub only_prepares: bool,
    pub exact: Option<Exact>,
}

/// A custom kernel is dispatched as it is, and sees no more of a buffer than its tensor.
#[derive(Clone, Debug)]
pub(crate) struct Exact {
    pub grid: [u32; 3],
    /// Of each binding.
    pub bytes: Vec<u64>,
}

/// Moving an element through memory takes about as long as this many multiply-adds.
const WORK_PER_ELEMENT: u64 = 32;

/// The same for one value of an expression.
pub(super) fn work_of(expr: &Expr) -> u64 {
    use Function::{Cos, Normal, Philox, Pow, Sin, Uniform};
    let each = |step: &Step| match step.term {
        Term::Apply(..) if step.dtype == DType::F64 => 256,
        Term::Apply(Sin | Cos | Pow | Philox | Uniform | Normal, _) => 128,
        Term::Apply(..) => 8,
        _ => 0,
    };
    expr.steps.iter().map(each).sum::<u64>() + 1536 * expr.loops() as u64
}

impl Launch {
    /// The uniforms that the plan sets for each dispatch. They come first.
    const PLANNED: [&'static str; 4] = ["first_group", "end_group", "grid_width", "error_code"];

    /// A launch whose time goes into moving `elements` so many `times`.
    pub(super) fn new(template: Template, summary: String, groups: usize, elements: usize, times: usize) -> Self {
        let shader = Shader { template, uniforms: Self::PLANNED.map(String::from).into(), ..Shader::default() };
        let work = elements as u64 * times as u64 * WORK_PER_ELEMENT;
        let (name, uniforms) = (template.name.into(), vec![0; Self::PLANNED.len()]);
        let mut launch = Self { name, shader, uniforms, groups, repeats: 1, work, summary, ..Self::default() };
        // See `infinity` in `shaders/library/float.wgsl`.
        launch.uniform("infinity_bits", f32::INFINITY.to_bits() as usize);
        launch
    }

    pub(super) fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// The uniforms of the dispatch that runs a range of the workgroups.
    pub fn uniforms_for(&self, groups: std::ops::Range<usize>, grid_width: usize, error_code: usize) -> Vec<u32> {
        let planned = [groups.start, groups.end, grid_width, error_code].map(|value| value as u32);
        [&planned, &self.uniforms[planned.len()..]].concat()
    }

    /// Sets a variable of the template. Each new value costs a pipeline.
    pub(super) fn define(&mut self, name: &'static str, value: impl Into<Parameter>) {
        self.shader.parameters.push((name, value.into()));
    }

    /// Sets a field of the uniform.
    pub(super) fn uniform(&mut self, name: impl Into<String>, value: usize) {
        self.shader.uniforms.push(name.into());
        self.uniforms.push(value as u32);
    }

    /// Sets a field of the uniform to a number that may be negative.
    pub(super) fn stride(&mut self, name: impl Into<String>, stride: isize) {
        self.uniform(name, stride as usize);
    }

    /// Sets `NAME_low` and `NAME_high`.
    pub(super) fn bits(&mut self, name: &str, bits: u64) {
        self.uniform(format!("{name}_low"), bits as u32 as usize);
        self.uniform(format!("{name}_high"), (bits >> 32) as usize);
    }

    /// Gives the shader `load_NAME`, which reads `lanes` elements at a position.
    pub(super) fn read(&mut self, name: &str, view: &BufferView, lanes: usize) {
        self.bind(name, view, lanes, false);
    }

    /// Gives the shader `store_output`, which writes `lanes` elements at a position.
    pub(super) fn write(&mut self, view: &BufferView, lanes: usize) {
        self.bind("output", view, lanes, true);
    }

    pub(super) fn bind(&mut self, name: &str, view: &BufferView, lanes: usize, writes: bool) {
        self.shader.bindings.push(Binding { name: name.to_owned(), storage: view.storage, lanes, writes });
        self.targets.push(view.target);
        self.bytes += view.storage.data_bytes(view.layout.distinct_len());
    }

    /// Gives the shader `locate_NAME`, which finds the position of an index in `layout`.
    pub(super) fn locate(&mut self, name: &str, layout: &Layout) {
        let layout = layout.merged();
        self.uniform(format!("{name}_offset"), layout.offset);
        for (axis, (size, stride)) in layout.axes().rev().enumerate() {
            if axis + 1 < layout.rank() {
                self.uniform(format!("{name}_size{axis}"), size);
            }
            self.stride(format!("{name}_stride{axis}"), stride);
        }
        self.shader.locators.push((name.to_owned(), layout.rank()));
    }

    /// Moves an expression's numbers to the uniform, so that they cost no pipeline, and notes its formulas.
    pub(super) fn take_scalars(&mut self, expr: &mut Expr, prefix: &str) {
        for formula in expr.formulas() {
            if !self.shader.formulas.contains(&formula) {
                self.shader.formulas.push(formula);
            }
        }
        for (index, step) in expr.steps.iter_mut().enumerate() {
            if let Term::Scalar(bits) = &mut step.term {
                self.bits(&format!("{prefix}{index}"), std::mem::take(bits));
            }
        }
    }

    /// Gives the shader its `epilogue` function. It is only called at multiples of `lanes`, which is 1, 2 or 4.
    pub(super) fn epilogue(&mut self, epilogue: BoundEpilogue, lanes: usize) {
        let BoundEpilogue { mut expr, inputs, output, joins_pairs, shift } = epilogue;
        assert!(lanes > 1 || !expr.has(&Term::Neighbour), "the passes pair only what a thread holds together");
        let spread = |view: &BufferView| match lanes {
            _ if joins_pairs => (Spread::Scattered, 1),
            2.. if view.has_vectors(lanes) => (Spread::Vector, lanes),
            2.. if view.layout.has_repeats(lanes) => (Spread::Repeated, 1),
            _ => (Spread::Scattered, 1),
        };
        for (index, input) in inputs.iter().enumerate() {
            let name = format!("in{index}");
            self.read(&name, input, spread(input).1);
            self.locate(&name, &input.layout);
        }
        shift.iter().for_each(|shift| self.shift_by(shift));
        let keeps_vectors = shift.as_ref().is_none_or(|shift| shift.stride % 4 == 0);
        let (output_spread, output_lanes) = if keeps_vectors { spread(&output) } else { (Spread::Scattered, 1) };
        self.write(&output, output_lanes);
        self.locate("output", &output.layout);
        self.take_scalars(&mut expr, "scalar");
        self.work = self.work.saturating_add(output.layout.len() as u64 * work_of(&expr));
        for function in expr.functions() {
            self.summary += ", ";
            self.summary += function.name();
        }
        let inputs = inputs.iter().map(|input| spread(input).0).collect();
        let position = shift.map(|shift| shift.position.dtype());
        self.shader.epilogue = Some(EpilogueForm { expr, lanes, inputs, output: output_spread, joins_pairs, position });
    }

    pub(super) fn shift_by(&mut self, Shift { position, last_position, stride, reports }: &Shift) {
        self.shader.reports |= reports;
        self.uniform("position_offset", position.layout.offset);
        self.uniform("last_position", *last_position);
        self.stride("position_stride", *stride);
        self.read("position", position, 1);
    }
}

/// Four elements at a time where they are `aligned`, and otherwise one.
pub(super) fn lanes_if(aligned: bool) -> usize {
    if aligned { 4 } else { 1 }
}
