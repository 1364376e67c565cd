//! A matmul whose rows each pick a matrix, as a mixture of experts needs. A *pair* is a row with its index.
//!
//! A few pairs are a batch of matvecs. Many are a grouped GEMM: a first launch sorts them by their matrix, and gives each
//! tile of rows to one matrix.

use super::{BatchedGemm, FEW_ROWS, Gemm};
use crate::ir::{GatherMatMul, out_of_range};
use crate::kernels::Storage;
use crate::kernels::prelude::*;

/// The most matrices and pairs that one workgroup sorts.
const MOST_MATRICES: usize = 1024;
const MOST_PAIRS: usize = 1 << 20;

pub(in crate::kernels) fn lower(cx: &mut Lowering, inputs: &[Operand], result: &TensorType) -> Operand {
    match *inputs[1].shape() {
        [extent, (1..), _] => {
            let inputs = [inputs[0].clone(), inputs[1].clone(), cx.indices(&inputs[2])];
            cx.push(IndexedGemm { gemm: Gemm::default(), first: 0, extent }, &inputs, result)
        }
        _ => cx.push(Expr::number(Scalar::Int(0), result.dtype), &[], result),
    }
}

/// Its inputs are a [`GatherMatMul`]'s, and then any norm's weight. It has the matrices from `first` on, of `extent`, and a
/// row that names another gives zeros.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct IndexedGemm {
    pub gemm: Gemm,
    first: usize,
    extent: usize,
}

impl IndexedGemm {
    /// Grouping pays once a matrix has a row on average.
    pub(super) fn groups(self, pairs: usize) -> bool {
        (self.extent.max(FEW_ROWS) + 1..=MOST_PAIRS).contains(&pairs) && self.extent <= MOST_MATRICES
    }
}

impl Kernel for IndexedGemm {
    fn properties(&self, node: &Node) -> Properties {
        let range_fault = Some(out_of_range(0, self.extent));
        Properties { stores_into_state: false, extra_bindings: 1, range_fault, ..self.gemm.properties(node) }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (indices, matrices) = (site.input(2), self.first..self.first + site.node.inputs[1].shape()[0]);
        let picks = Picks { is_grouped: self.groups(indices.layout.len()), indices, matrices, extent: self.extent };
        self.gemm.launches_of(site, |rows| BatchedGemm::indexed(rows, site.input(1), picks))
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let operands = self.gemm.prepared(inputs, self.groups(inputs[2].len()));
        GatherMatMul(result.dtype).evaluate_part(&operands, self.first, self.extent)
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        let last = node.shape.len() - 1;
        match (input, axis) {
            (1, 2) => Cut::Along(last),
            (0 | 2, _) if axis < last => Cut::Along(axis),
            _ => Cut::Joined(Function::Add),
        }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        Some(match axis {
            Axis::Result(_) => node.narrowed(axis, range),
            Axis::Input(1, 0) => {
                Node { op: Self { first: self.first + range.start, ..*self }.into(), ..node.narrowed(axis, range) }
            }
            Axis::Input(..) => {
                node.narrowed(Axis::Input(0, node.shape.len() - 1), range.clone()).narrowed(Axis::Input(1, 1), range)
            }
        })
    }
}

/// How the rows of a matmul pick their matrices: see `shaders/parts/picks.wgsl`.
pub(in crate::kernels) struct Picks {
    indices: BufferView,
    /// Those that are bound, of `extent`.
    matrices: Range<usize>,
    extent: usize,
    pub(super) is_grouped: bool,
}

impl Picks {
    /// The rows of matrices that are not bound make one more.
    pub(super) fn groups(&self) -> usize {
        self.matrices.len() + usize::from(self.matrices.len() < self.extent)
    }

    /// The most tiles of so many rows that grouped pairs can need.
    pub(super) fn most_tiles(&self, rows: usize) -> usize {
        (self.indices.layout.len() / rows + self.groups()).min(self.indices.layout.len())
    }

    /// What `shaders/group_rows.wgsl` leaves.
    fn table(&self, site: &Site, tile_rows: usize) -> BufferView {
        let layout = Layout::contiguous(&[3 * self.most_tiles(tile_rows) + self.indices.layout.len()]);
        BufferView { target: Target::Groups, storage: Storage::of(DType::U32, site.capabilities), layout }
    }

    fn pass_indices_to(&self, launch: &mut Launch) {
        launch.shader.reports = true;
        launch.define("index_type", register(self.indices.dtype()));
        launch.uniform("first_matrix", self.matrices.start);
        launch.uniform("extent", self.extent);
        launch.read("indices", &self.indices, 1);
        launch.locate("indices", &self.indices.layout);
    }

    /// Completes the first of a matmul's launches, and puts any grouping before it.
    pub(super) fn pass_to(&self, launches: &mut Launches, site: &Site, tile_rows: usize) {
        let (matmul, pairs, count) = (&mut launches.list[0], self.indices.layout.len(), self.matrices.len());
        let stack = site.input(1);
        matmul.bytes -=
            stack.storage.data_bytes(stack.layout.distinct_len()) / count as u64 * count.saturating_sub(pairs) as u64;
        matmul.summary += &format!(", picked from {count}");
        matmul.uniform("matrices", count);
        if !self.is_grouped {
            return self.pass_indices_to(matmul);
        }
        let (table, tiles) = (self.table(site, tile_rows), self.most_tiles(tile_rows));
        matmul.uniform("most_tiles", tiles);
        matmul.read("groups", &table, 1);

        let mut grouping =
            Launch::new(template!("group_rows"), format!("{pairs} rows by {count} matrices"), 1, pairs, 64);
        grouping.only_prepares = true;
        grouping.define("tile_rows", tile_rows);
        grouping.define("most_matrices", MOST_MATRICES);
        for (name, value) in [("matrices", count), ("pairs", pairs), ("most_tiles", tiles)] {
            grouping.uniform(name, value);
        }
        self.pass_indices_to(&mut grouping);
        grouping.write(&table, 1);
        launches.list.insert(0, grouping);
        launches.scratch.push(table);
    }
}
