//! The gradient of a convolution by its filter, as an implicit GEMM that sums over the windows.

use crate::ir::{FilterGradient, WindowAxis, filter_gradient};
use crate::kernels::conv::Geometry;
use crate::kernels::matmul::{BatchedGemm, multiply};
use crate::kernels::prelude::*;

/// The most taps, and windows on one axis, up to which the loader can divide by multiplying.
const LONGEST: usize = 1 << 20;

pub(in crate::kernels) fn lower(
    cx: &mut Lowering,
    op: &FilterGradient,
    x: &[Operand],
    result: &TensorType,
) -> Result<Operand> {
    let conv = Geometry::of(cx, &op.window, x[0].shape(), &result.shape)?;
    let Geometry { groups, in_group, filters, taps, .. } = conv;
    let (image, dy) = (x[0].permuted(&conv.order), x[1].permuted(&conv.order));
    if conv.is_pointwise() {
        return cx.expand(&[image, dy], &|x| {
            let [image, dy] = [x[0], x[1]].map(|own| own.reshape([own.len() / own.dim(-1), own.dim(-1)]));
            Ok(dy.transpose(0, 1).matmul(image).reshape(&result.shape))
        });
    }
    let image = if image.layout.strides.last() == Some(&1) { image } else { cx.contiguous(&image) };
    let (dy, sums) = (cx.contiguous(&dy), TensorType::new(result.dtype, [groups, taps * in_group, filters / groups]));
    let sums = cx.push(FilterGemm(conv.window), &[image, dy], &sums);
    let sums = cx.reshape(&sums, &[groups, taps, in_group, filters / groups]).permuted(&[0, 3, 2, 1]);
    Ok(cx.reshape(&sums, &result.shape))
}

/// Its inputs are the image and the gradient by its windows, each as `[batch, positions.., channels]`. The second's windows
/// are evenly spaced. It gives `[groups, taps * channels, filters]`, with those of one group.
#[derive(Clone, Debug, Hash)]
pub(crate) struct FilterGemm(Vec<WindowAxis>);

impl Kernel for FilterGemm {
    fn properties(&self, node: &Node) -> Properties {
        let k = node.inputs[1].layout.len() / node.inputs[1].dim_from_last(0);
        Properties::of_implicit_gemm(node, k)
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (dy, &[groups, _, filters]) = (site.input(1), &site.node.shape[..]) else { unreachable!() };
        let mut windows = Windows::with_counts(site.input(0), &self.0, groups, &dy.layout.shape);
        windows.lie_along_k = true;
        let longest = dy.layout.shape[1..=self.0.len()].iter().copied().fold(windows.taps(), usize::max);
        if longest > LONGEST {
            return Err(
                site.unsupported(format!("{longest} taps or windows in a line are past the limit of {LONGEST}"))
            );
        }
        let layout = dy.layout.reshaped(&[windows.count(), groups, filters]).expect("its windows are evenly spaced");
        let dy = BufferView { layout: layout.permuted(&[1, 0, 2]), ..dy };
        multiply(site, "filter_gradient", BatchedGemm::filter_gradient(windows, dy), None)
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        Ok(filter_gradient(&self.0, result.shape[0], &inputs[0], &inputs[1]))
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        match axis <= self.0.len() {
            true => Cut::Joined(Function::Add),
            false => Cut::along_if(input == 1 && node.shape[0] == 1, 2),
        }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let (mut part, mut window) = (node.narrowed(axis, range.clone()), self.0.clone());
        match axis {
            Axis::Result(_) if part.shape == node.shape => {}
            Axis::Result(own) if own < 2 || node.shape[0] > 1 => return None,
            Axis::Result(_) => {}
            Axis::Input(input, 0) => part = part.narrowed(Axis::Input(1 - input, 0), range),
            // What is cut off the image counts as padding.
            Axis::Input(0, axis) => window[axis - 1].before += range.start as isize,
            Axis::Input(_, axis) => window[axis - 1].before -= (range.start * window[axis - 1].stride) as isize,
        }
        Some(Node { op: Self(window).into(), ..part })
    }
}
