//! Writes a block over an array, at a position that is data. For a state, that is done in place.

use super::prelude::*;
use crate::ir::Update;

pub(super) fn lower(cx: &mut Lowering, &Update(axis): &Update, inputs: &[Operand], result: &TensorType) -> Operand {
    cx.push(BlockUpdate { axis, first: 0, extent: result.shape[axis] }, inputs, result)
}

/// Its inputs are the target, the position and the block. The target holds an axis of `extent` from `first` on, and the
/// rest of the block is left out.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct BlockUpdate {
    pub axis: usize,
    pub first: usize,
    pub extent: usize,
}

impl BlockUpdate {
    /// What a kernel binds further, to store its result as the block of an update: the position and the status word.
    pub const BINDINGS_OF_SHIFT: usize = 2;
}

impl Kernel for BlockUpdate {
    fn properties(&self, node: &Node) -> Properties {
        let whole = axes::resized(&node.shape, self.axis, self.extent);
        Properties {
            flops: 0,
            fusion: Fusion::None,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::Fixed,
            summed_terms: 0,
            range_fault: Some(Update(self.axis).misfit(node.inputs[2].shape(), &whole)),
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (block, (place, shift)) = (site.input(2), site.place_of_block(site.id, true));
        let (axis, len) = (self.axis, block.layout.len());
        // An empty block's position is checked too.
        let groups = len.div_ceil(THREADS).max(1);
        let mut launch = Launch::new(template!("update"), site.summary_on(place.dtype(), axis), groups, len, 2);
        launch.define("index_type", register(shift.position.dtype()));
        launch.uniform("len", len);
        launch.uniform("first_row", self.first);
        launch.uniform("rows", site.node.shape[axis]);
        launch.uniform("block_rows", block.layout.shape[axis].max(1));
        let is_scattered = Update::is_scattered(shift.position.layout.len());
        launch.stride("position_step", if is_scattered { shift.position.layout.strides[0] } else { 0 });
        launch.uniform("rows_of_position", if is_scattered { 1 } else { block.layout.shape[axis].max(1) });
        launch.shift_by(&shift);
        launch.read("block", &block, 1);
        launch.locate("block", &block.layout);
        launch.write(&place, 1);
        launch.locate("output", &place.layout);
        let copy = (site.destination == Destination::Own).then(|| super::map::copy(site, &site.node.inputs[0]));
        Ok(copy.into_iter().chain([launch]).into())
    }

    fn reference(&self, inputs: &[Array], _: &TensorType) -> Checked<Vec<Scalar>> {
        Update(self.axis).evaluate_part(inputs, self.first, self.extent)
    }

    fn cut(&self, _: &Node, input: usize, axis: usize) -> Cut {
        Cut::along_if(input == 0 || input == 2 && axis != self.axis, axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let first = self.first + if axis == Axis::Result(self.axis) { range.start } else { 0 };
        Some(Node { op: Self { first, ..*self }.into(), ..node.narrowed(axis, range) })
    }
}
