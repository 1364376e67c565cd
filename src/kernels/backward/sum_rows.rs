//! The gradient of a gather, such as an embedding's, as a segmented sum with no atomics. The indices are sorted, and each row
//! of the result then looks up its own.

use crate::ir::SumRows;
use crate::kernels::prelude::*;
use crate::kernels::{scatter, sort};

const LARGEST_TEAM: usize = 64;
/// The most rows that one node adds up, since they may all go to one team.
const MOST_AT_ONCE: usize = LARGEST_TEAM << MOST_TRIPS.ilog2();

pub(in crate::kernels) fn lower(
    cx: &mut Lowering,
    op: &SumRows,
    x: &[Operand],
    result: &TensorType,
) -> Result<Operand> {
    let (positions, count) = (scatter::positions(cx, &x[1], op.0)?, x[1].layout.len());
    let part = |first: usize| {
        let range = first..count.min(first + MOST_AT_ONCE);
        let (values, positions) = (x[0].narrowed(1, range.clone()), positions.narrowed(0, range));
        let order = sort::order(cx, &positions, 0, false);
        cx.push(SegmentSum { first_row: 0, first_value: 0 }, &[values, positions, order], result)
    };
    let parts = Vec::from_iter((0..count).step_by(MOST_AT_ONCE).map(part));
    cx.expand(&parts, &|all| Ok(all[1..].iter().fold(all[0], |a, &b| a + b)))
}

/// Its inputs are the values `[outer, _, inner]`, their i32 rows of the result, and the order that sorts those. The values
/// and the result each start at some number on their middle axis, and the rest takes no part.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct SegmentSum {
    first_row: usize,
    first_value: usize,
}

impl Kernel for SegmentSum {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: node.inputs[0].layout.len() as u64,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::NoF64,
            summed_terms: node.inputs[1].layout.len(),
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (values, len, &[_, rows, inner]) = (site.input(0), site.node.len(), &site.node.shape[..]) else {
            unreachable!()
        };
        let (count, lanes) = (site.node.inputs[1].layout.len(), lanes_if(values.layout.has_vector_rows(4)));
        // Padding gives one row far more than its share.
        let team = Team::interleaved((count / rows / 8).max(count / 512).clamp(1, LARGEST_TEAM), 1);
        let (summary, groups) = (site.summary_on(values.dtype(), 1), (len / lanes).div_ceil(team.per_group()));
        let mut launch = Launch::new(template!("sum_rows"), summary, groups, len * team.size + values.layout.len(), 2);
        launch.uniform("len", len);
        launch.uniform("rows", rows);
        launch.uniform("inner", inner);
        launch.uniform("count", count);
        launch.uniform("first_row", self.first_row);
        launch.uniform("first_value", self.first_value);
        launch.uniform("value_count", values.layout.shape[1]);
        launch.uniform("values_start", values.layout.offset);
        for (name, stride) in ["outer_step", "value_step", "inner_step"].into_iter().zip(&values.layout.strides) {
            launch.stride(name, *stride);
        }
        team.pass_to(&mut launch, site.capabilities);
        launch.read("values", &values, lanes);
        for (name, view) in [("positions", site.input(1)), ("order", site.input(2))] {
            launch.read(name, &view, 1);
            launch.locate(name, &view.layout);
        }
        launch.epilogue(site.epilogue(), lanes);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let own = |row: &Scalar| Some(row.int() - self.first_row as i64).filter(|&row| row >= 0).unwrap_or(i64::MAX);
        let rows = Vec::from_iter(inputs[1][self.first_value..].iter().map(own).map(Scalar::Int));
        let operands = [inputs[0].clone(), Array::new(DType::I64, &[rows.len()], rows)];
        SumRows(result.shape[1]).evaluate(&operands, result).map(|[sums]| sums)
    }

    fn cut(&self, _: &Node, input: usize, axis: usize) -> Cut {
        if (input, axis) == (0, 1) { Cut::Joined(Function::Add) } else { Cut::along_if(input == 0, axis) }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let start = |own: Axis| if axis == own { range.start } else { 0 };
        let first_row = self.first_row + start(Axis::Result(1));
        let op = Self { first_row, first_value: self.first_value + start(Axis::Input(0, 1)) }.into();
        Some(Node { op, ..node.narrowed(axis, range) })
    }
}
