//! A recurrence: one dispatch that is repeated for each step, or that takes many steps where a workgroup has every unit.

use std::hash::{Hash, Hasher};

use super::prelude::*;
use super::{FEW_ROWS, Storage};
use crate::ir::{Argument, Cell, Recurrence};

/// Up to this many units, one workgroup reads the weights in less time than a dispatch takes.
const UNITS_OF_ONE_GROUP: usize = 96;
/// The steps in one dispatch, which then takes a few milliseconds.
const MOST_TURNS: usize = 1024;
/// Past this many multiply-adds in a step, tiled matmuls gain more than their further dispatches cost.
const LARGEST_STEP: usize = 1 << 25;

/// Whether the kernel can compute a node, and is the fastest way to.
pub(crate) fn suits(node: &Node, capabilities: &Capabilities) -> bool {
    let (x, weight, batch) = (node.inputs[0].shape(), node.inputs[1].shape(), node.shape[1]);
    let whole = [x[2] * x[3], weight[1] * weight[2], node.shape[2] * node.shape[3]];
    whole.into_iter().all(|len| len <= capabilities.binding_elements(DType::F32))
        && (batch <= FEW_ROWS || batch * node.inputs[1].layout.len() <= LARGEST_STEP)
}

/// The cell's work, and the step of that which is each next state.
fn expression(cell: &Cell) -> (Expr, Vec<usize>) {
    let mut expr = Expr::default();
    let given = 0..2 * cell.gates + cell.next.len();
    let mut steps = Vec::from_iter(given.map(|index| expr.push(Term::Input(index), DType::F32)));
    for (op, inputs) in &cell.work {
        let mut inputs = inputs.iter();
        let arguments = op.arguments.iter().map(|argument| match *argument {
            Argument::Tensor(()) => steps[*inputs.next().expect("each tensor has an input")],
            Argument::Number(value, dtype) => expr.push_scalar(value, dtype),
        });
        let applied = Term::Apply(op.function, arguments.collect());
        steps.push(expr.push(applied, op.dtype));
    }
    (expr, cell.next.iter().map(|&value| steps[value]).collect())
}

impl Hash for Recurrence {
    fn hash<H: Hasher>(&self, state: &mut H) {
        expression(&self.0).hash(state);
    }
}

impl Kernel for Recurrence {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: 2 * node.inputs[0].layout.len() as u64 * node.shape[3] as u64,
            fusion: Fusion::None,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::Fixed,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let [x, weight, states] = [0, 1, 2].map(|index| site.input(index));
        let (&[layers, batch, _, size], steps) = (&site.node.shape[..], x.layout.shape[2]) else { unreachable!() };
        let lanes = lanes_if(weight.layout.has_vector_rows(4));
        let (rows, units, team, most_turns) = match size {
            ..=UNITS_OF_ONE_GROUP => {
                let units = size.next_power_of_two();
                let team = (THREADS / units).min(units.div_ceil(lanes));
                (1, units, team, MOST_TURNS.min(MOST_TRIPS / (size / team + team + 16)))
            }
            _ if batch == 1 => (1, 8, 32, 1),
            _ => (FEW_ROWS, 4, 32, 1),
        };
        let repeats = steps.div_ceil(most_turns).max(1);
        let (turns, groups) = (steps.div_ceil(repeats), layers * batch.div_ceil(rows) * size.div_ceil(units));

        let summary = format!("{} {layers} of {batch}x{size}, {} gates", weight.storage, self.0.gates);
        let mut launch = Launch::new(template!("recurrence"), summary, groups, 0, 0);
        let (mut expr, next) = expression(&self.0);
        launch.take_scalars(&mut expr, "scalar");
        launch.define("work", calls(&expr, "scalar"));
        launch.define("next", next.into_iter().collect::<Parameter>());
        for (name, value) in [("gates", self.0.gates), ("states", self.0.next.len()), ("lanes", lanes)] {
            launch.define(name, value);
        }
        for (name, value) in [("rows", rows), ("units", units), ("team", team)] {
            launch.define(name, value);
        }
        launch.uniform("batch", batch);
        launch.uniform("size", size);
        launch.uniform("steps", steps);
        for (name, view, lanes) in [("x", &x, 1), ("weight", &weight, lanes), ("states", &states, 1)] {
            let (lines, line) = view.layout.split_at(view.layout.rank() - 1);
            launch.read(name, view, lanes);
            launch.locate(name, &lines);
            launch.stride(format!("{name}_step"), line.strides[0]);
        }
        let storage = Storage::of(DType::U32, site.capabilities);
        let clocks = BufferView { target: Target::Partials, storage, layout: Layout::contiguous(&[groups]) };
        launch.bind("clocks", &clocks, 1, true);
        launch.write(&site.output(), 1);

        let mut start = Launch { only_prepares: true, bytes: states.bytes(), ..launch.clone() };
        start.summary += ", first states";
        start.uniform("turns", 0);
        launch.uniform("turns", turns);
        launch.summary += &format!(", {steps} steps");
        // A step waits on memory for a microsecond or more, whatever its size.
        launch.work = turns as u64 * (32 * batch as u64 * weight.layout.len() as u64 / rows as u64).max(1 << 24);
        Ok(Launches { list: vec![start, Launch { repeats, ..launch }], scratch: vec![clocks], decision: None })
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[all]| all)
    }

    fn cut(&self, _: &Node, input: usize, axis: usize) -> Cut {
        Cut::along_if(axis == 0 || axis == 1 && input != 1, axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        matches!(axis, Axis::Result(0 | 1)).then(|| node.narrowed(axis, range))
    }
}
