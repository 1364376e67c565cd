//! Softmax and norms along the last axis, on rows that fit in a workgroup's registers.

use super::FEW_ROWS;
use super::prelude::*;
use crate::ir::{Normalize, Normalizer};

/// The elements that a thread holds, unless the row is too long for that.
const HELD: usize = 16;
/// The longest row that one workgroup holds.
const LONGEST_ROW: usize = 16384;
/// Up to this many rows, a workgroup for each leaves most of a device idle.
const FEW_GROUPS: usize = 64;

pub(super) fn lower(cx: &mut Lowering, op: &Normalize, x: &Operand) -> Result<Operand> {
    let (normalizer, axes, shape, dtype) = (op.normalizer, &op.axes, x.shape(), cx.dtype(x));
    if axes.len() == 1 {
        let order = axes::swapping(axes.start, shape.len() - 1, shape.len());
        let rows = x.permuted(&order);
        return Ok(cx
            .push(normalizer, std::slice::from_ref(&rows), &TensorType::new(dtype, rows.shape()))
            .permuted(&order));
    }
    let (outer, length) = (&shape[..axes.start], shape[axes.clone()].iter().product::<usize>());
    let rows = TensorType::new(dtype, [outer, &[length]].concat());
    let normalized = match by_channel(cx, x, outer, length) {
        // Reductions read a long group where it lies.
        Some(groups) if length > LONGEST_ROW => cx.expand(&[groups], &|x| {
            let (wide, kept) = (x[0].widened(), [outer, &[1, 1]].concat());
            // Taking the first element off keeps the digits of a group that is far from zero.
            let shifted = wide - wide.slice(-2, ..1).slice(-1, ..1);
            let centred = shifted - shifted.mean([-2, -1]).reshape(&kept);
            let variance = (centred * centred).mean([-2, -1]).reshape(&kept);
            Ok((centred * (variance + normalizer.epsilon()).rsqrt()).cast(dtype))
        })?,
        // A row's order does not matter, so a pixel's channels stay side by side, and are moved as vectors.
        Some(groups) => {
            let order = axes::swapping(outer.len(), outer.len() + 1, outer.len() + 2);
            let by_pixel = groups.permuted(&order);
            let input = cx.reshape(&by_pixel, &rows.shape);
            let normalized = cx.push(normalizer, &[input], &rows);
            cx.reshape(&normalized, by_pixel.shape()).permuted(&order)
        }
        None => {
            let input = cx.reshape(x, &rows.shape);
            cx.push(normalizer, &[input], &rows)
        }
    };
    Ok(cx.reshape(&normalized, shape))
}

/// For a group norm of an image whose channels come last: its groups, as `[outer.., channels, pixels]`. An exporter
/// flattens those first, so this looks through the copy that that takes.
fn by_channel(cx: &Lowering, x: &Operand, outer: &[usize], length: usize) -> Option<Operand> {
    let node = &cx.schedule.nodes[x.node];
    let is_copy = matches!(&node.op, Op::Map(expr) if *expr == Expr::of(Term::Input(0), node.dtype));
    let image = if is_copy && cx.schedule.is_whole(x) { &node.inputs[0] } else { x };
    let (pixels, stride) = image.layout.merged().axes().next_back()?;
    let channels = Some(length).filter(|length| stride > 1 && length.is_multiple_of(pixels))? / pixels;
    Some(image.viewed(image.layout.reshaped(&[outer, &[channels, pixels]].concat())?))
}

/// Whether the kernel can compute a node, and is the fastest way to.
pub(crate) fn suits(node: &Node, capabilities: &Capabilities) -> bool {
    let (rows, row) = node.inputs[0].layout.split_at(node.shape.len() - 1);
    // Where a row lies across memory, a workgroup must take several to read whole runs, and has no room for long ones.
    let lies_across = rows.merged().strides.last() == Some(&1) && row.strides[0] != 1;
    row.len() <= LONGEST_ROW.min(capabilities.binding_elements(DType::F32))
        && !(lies_across && row.len() > 1024 && node.len() >= 1 << 21)
        && (node.dtype != DType::F64 || node.len() == 0)
}

impl Kernel for Normalizer {
    fn properties(&self, node: &Node) -> Properties {
        // What follows a few long rows, as a group norm has, is faster in a dispatch of its own.
        let length = node.inputs[0].dim_from_last(0);
        let has_few_groups = matches!(self, Self::LayerNorm { .. })
            && length > HELD * THREADS
            && (FEW_ROWS + 1..=FEW_GROUPS).contains(&(node.len() / length));
        Properties {
            flops: 5 * node.len() as u64,
            fusion: if has_few_groups {
                Fusion::None
            } else {
                Fusion::pairs_if(node.inputs[0].layout.has_vector_rows(4))
            },
            stores_into_state: true,
            extra_bindings: 0,
            dtypes: Dtypes::Any,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let input = site.input(0);
        let (rows, row) = input.layout.split_at(input.layout.rank() - 1);
        let (length, stride) = (row.shape[0], row.strides[0]);
        let lanes = lanes_if(input.layout.has_vector_rows(4));
        // A thread runs the epilogue for each chunk in turn. That of RoPE outlasts the norm, as does any over a few rows.
        let rotates = site.node.epilogue.as_ref().is_some_and(|epilogue| epilogue.expr.has(&Term::Neighbour));
        let fewest = if rotates || site.node.len() <= FEW_GROUPS * THREADS { 4 } else { HELD };
        let held = length.div_ceil(THREADS).next_power_of_two().max(fewest);
        let team = match rows.merged().strides.last() {
            Some(1) if stride != 1 => Team::interleaved(length.div_ceil(held), 1),
            // Even a short row gets a few threads, so that neighbours read neighbours.
            _ => Team::side_by_side(length.div_ceil(held).max((length / lanes).min(4))),
        };

        let summary = format!("{} {} {:?}", self.name(), input.dtype(), site.node.shape);
        let mut launch =
            Launch::new(template!("normalize"), summary, rows.len().div_ceil(team.per_group()), site.node.len(), 2);
        launch.define("kind", self.name());
        launch.define("chunks", held / lanes);
        launch.uniform("rows", rows.len());
        launch.uniform("length", length);
        launch.stride("stride", stride);
        launch.uniform("epsilon", self.epsilon().to_bits() as usize);
        team.pass_to(&mut launch, site.capabilities);
        launch.read("input", &input, lanes);
        launch.locate("rows", &rows);
        launch.epilogue(site.epilogue(), lanes);
        Ok([launch.named(self.name())].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        Ok(inputs[0].chunks(result.shape[result.shape.len() - 1]).flat_map(|row| self.of(row)).collect())
    }

    fn cut(&self, node: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis + 1 < node.shape.len(), axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        Some(node.narrowed(axis, range))
    }
}
