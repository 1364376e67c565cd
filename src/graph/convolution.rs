//! Convolutions. They take and give `[batch, channels, positions..]`, as views of arrays whose
//! channels come last.

use super::builder::common_dtype;
use super::elementwise::Takes;
use super::{Border, Checked, Node, Op, Reduction, Value, Window};
use crate::tensor::checked_len;

/// # Convolution
impl Value<'_> {
    /// The convolution of `[batch, channels, positions..]` with `[filters, channels / groups, taps..]`,
    /// over any number of axes, as PyTorch defines it. The weight's shape says how many groups there are.
    ///
    /// A bias, a batch norm, a residual and an activation after it cost no dispatch.
    #[track_caller]
    pub fn conv(self, weight: Self, window: &Window) -> Self {
        self.compose("conv", &[weight], || {
            let (shape, filter) = (self.shape(), weight.shape());
            let (&[batch, channels, ..], &[filters, depth, ref taps @ ..]) = (&shape[..], &filter[..]) else {
                return Err(format!("{shape:?} and {filter:?} each need at least three axes"));
            };
            Takes::Factors.check_value(self)?;
            let (slides, positions) = window.over(&shape, taps)?;
            let groups = channels.checked_div(depth).filter(|&groups| groups > 0 && groups * depth == channels);
            let Some(groups) = groups.filter(|&groups| filters % groups == 0) else {
                return Err(format!("the channels of {shape:?} do not fall into groups for a weight of {filter:?}"));
            };
            let result = [&[batch], &positions[..], &[filters]].concat();
            checked_len(&result)?;
            let (image, taps) = (self.move_axis(1, -1), taps.iter().product::<usize>());
            let pixels = [&[batch], &shape[2..]].concat();
            let with_channels = |channels: &[usize]| [&pixels, channels].concat();

            let is_pointwise =
                taps == 1 && positions == shape[2..] && slides.iter().all(|s| (s.stride, s.before) == (1, 0));
            let convolved = if is_pointwise && groups == 1 {
                let rows = image.reshape([batch, positions.iter().product(), channels]);
                rows.matmul(weight.reshape([filters, channels]).transpose(0, 1)).reshape(result)
            } else if depth == 1 && groups > 1 {
                let repeated = image.unsqueeze(-1).broadcast_to(with_channels(&[channels, filters / groups]));
                let weight = weight.reshape([filters, taps]).transpose(0, 1).contiguous().settled();
                repeated.reshape(with_channels(&[filters])).windows(
                    Op::Pool(Reduction::Sum, slides),
                    &[weight],
                    &result,
                )
            } else {
                // Whole vectors of channels, side by side in memory.
                let spare = depth.next_multiple_of(4) - depth;
                let is_ready = image.operand().is_ok_and(|image| image.layout.strides.last() == Some(&1));
                let image = if is_ready { image } else { image.contiguous() };
                let image = image.reshape(with_channels(&[groups, depth])).pad(-1, 0, spare, Border::Zeros);
                let weight = weight.reshape([groups, filters / groups, depth, taps]).permute([0, 3, 2, 1]);
                let weight = weight.pad(2, 0, spare, Border::Zeros).contiguous().settled();
                let weight = weight.reshape([groups, taps * (depth + spare), filters / groups]);
                let image = image.reshape(with_channels(&[groups * (depth + spare)]));
                image.windows(Op::Conv(slides), &[weight], &result)
            };
            Ok(convolved.move_axis(-1, 1))
        })
    }

    /// The transposed convolution of `[batch, channels, positions..]` with
    /// `[channels, filters / groups, taps..]`, as PyTorch defines it. The window's padding is cut off
    /// the result, so PyTorch's output padding is less padding after the end.
    #[track_caller]
    pub fn conv_transpose(self, weight: Self, groups: usize, window: &Window) -> Self {
        self.compose("conv_transpose", &[weight], || self.conv_by_phases(weight, groups, window))
    }

    /// With a stride of `s`, every `s`th result meets the same taps. Each such *phase* is an ordinary
    /// convolution, so one with `s` times the filters does no work on inserted zeros.
    fn conv_by_phases(self, weight: Self, groups: usize, window: &Window) -> Checked<Self> {
        let (shape, filter) = (self.shape(), weight.shape());
        if shape.len() < 3
            || filter.len() != shape.len()
            || filter[0] != shape[1]
            || groups == 0
            || shape[1] % groups != 0
        {
            return Err(format!("a weight of {filter:?} does not suit {shape:?} in {groups} groups"));
        }
        let (slides, axes) = (window.slides(&filter[2..])?, shape.len() - 2);
        let (depth, filters) = (shape[1] / groups, filter[1]);
        let mut weight = weight.reshape([&[groups, depth], &filter[1..]].concat());
        let (mut inner, mut kept) = (Window::default(), Vec::new());
        for (axis, &(slide, after)) in slides.iter().enumerate() {
            // Axis 3 holds this axis's taps. They leave it as a last axis of taps and a first one of phases.
            let (size, taps) = (shape[2 + axis] as isize, slide.reach().div_ceil(slide.stride));
            let mut spaced =
                weight.move_axis(3 + axis as isize, -1).unsqueeze(-1).pad(-1, 0, slide.dilation - 1, Border::Zeros);
            let leading = spaced.shape().into_iter().take(2 + axes + axis).collect::<Vec<_>>();
            spaced = spaced.reshape([&leading[..], &[slide.taps * slide.dilation]].concat()).slice(-1, ..slide.reach());
            spaced = spaced.pad(-1, 0, taps * slide.stride - slide.reach(), Border::Zeros);
            let split = spaced.reshape([&leading[..], &[taps, slide.stride]].concat());
            weight = split.step_by(-2, -1).move_axis(-1, 1 + axis as isize);

            let stride = slide.stride as isize;
            let (start, end) = (slide.before, (size - 1) * stride + slide.reach() as isize - after);
            if end <= start {
                return Err(format!("the padding leaves nothing of the result on axis {} of {shape:?}", axis + 2));
            }
            let (first, last) = (start.div_euclid(stride), (end - 1).div_euclid(stride));
            inner.before.push(taps as isize - 1 - first);
            inner.after.push(last + 1 - size);
            kept.push(start - first * stride..end - first * stride);
        }
        let phases: Vec<usize> = slides.iter().map(|(slide, _)| slide.stride).collect();
        let taps: Vec<usize> = slides.iter().map(|(slide, _)| slide.reach().div_ceil(slide.stride)).collect();
        let all_filters = checked_len(&[&[groups, filters], &phases[..]].concat())?;
        let weight =
            weight.transpose(1 + axes as isize, 2 + axes as isize).reshape([&[all_filters, depth], &taps[..]].concat());
        let convolved = self.conv(weight.settled(), &inner).move_axis(1, -1);

        let blocks: Vec<usize> = (0..axes).map(|axis| convolved.dim(1 + axis as isize)).collect();
        let mut woven = convolved.reshape([&shape[..1], &blocks, &[groups], &phases, &[filters]].concat());
        for axis in 0..axes as isize {
            woven = woven.move_axis(2 + axes as isize + axis, 2 + 2 * axis);
        }
        let sizes: Vec<usize> = blocks.iter().zip(&phases).map(|(blocks, phases)| blocks * phases).collect();
        let whole = woven.reshape([&shape[..1], &sizes, &[groups * filters]].concat()).move_axis(-1, 1);
        Ok(kept.into_iter().zip(2..).fold(whole, |result, (range, axis)| result.slice(axis, range)))
    }

    /// A node that slides windows over this, whose channels come last.
    pub(super) fn windows(self, op: Op, weight: &[Self], shape: &[usize]) -> Self {
        self.graph.build("windows", &[&[self], weight].concat(), |program, operands, origin| {
            let dtype = common_dtype(program, operands)?;
            checked_len(shape)?;
            Ok(program.push(Node::new(op, operands.to_vec(), dtype, shape, origin)))
        })
    }
}
