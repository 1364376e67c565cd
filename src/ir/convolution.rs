//! Convolutions of `[batch, channels, positions..]`.

use super::host::dot;
use super::window::taps;
use super::{Array, Backward, Checked, Operation, Takes, TensorType, Value, Window, WindowAxis, axes};
use crate::tensor::{Layout, Scalar};

/// # Convolution
impl Value<'_> {
    /// The convolution of `[batch, channels, positions..]` with `[filters, channels / groups, taps..]`,
    /// over any number of axes, as PyTorch defines it. The weight's shape says how many groups there are.
    ///
    /// A bias, a batch norm, a residual and an activation after it cost no dispatch.
    #[track_caller]
    pub fn conv(self, weight: Self, window: &Window) -> Self {
        self.compose("conv", &[weight], || self.apply(Conv(window.clone()), &[weight]))
    }

    /// The transposed convolution of `[batch, channels, positions..]` with
    /// `[channels, filters / groups, taps..]`, as PyTorch defines it. The window's padding is cut off
    /// the result, so PyTorch's output padding is less padding after the end.
    #[track_caller]
    pub fn conv_transpose(self, weight: Self, groups: usize, window: &Window) -> Self {
        self.compose("conv_transpose", &[weight], || {
            self.apply(ConvTranspose { groups, window: window.clone() }, &[weight])
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Conv(pub Window);

impl Conv {
    /// For an image of `shape`.
    pub(super) fn gradient_by_image<'g>(&self, dy: Value<'g>, weight: Value<'g>, shape: &[usize]) -> Value<'g> {
        dy.compose("conv", &[weight], || {
            let window = self.0.back_to(shape, &weight.shape()[2..])?;
            Ok(dy.conv_transpose(weight, shape[1] / weight.dim(1), &window))
        })
    }
}

impl Operation for Conv {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (shape, filter) = (&inputs[0].shape, &inputs[1].shape);
        let (&[batch, channels, ..], &[filters, in_group, ref taps @ ..]) = (&shape[..], &filter[..]) else {
            return Err(format!("{shape:?} and {filter:?} each need at least three axes"));
        };
        Takes::Factors.check(inputs[0])?;
        let (_, positions) = self.0.over(shape, taps)?;
        let groups = channels.checked_div(in_group).filter(|&groups| groups > 0 && groups * in_group == channels);
        if groups.is_none_or(|groups| filters % groups != 0) {
            return Err(format!("the channels of {shape:?} do not fall into groups for a weight of {filter:?}"));
        }
        Ok([TensorType::new(inputs[0].common_dtype(inputs)?, [&[batch, filters], &positions[..]].concat())])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let (window, _) = self.0.over(&inputs[0].shape, &inputs[1].shape[2..])?;
        let last = result.shape.len() - 1;
        let shape = Layout::contiguous(&result.shape).permuted(&axes::moving(1, last, last + 1)).shape;
        let sums = convolve(&window, &inputs[0].move_axis(1, last), &inputs[1].move_axis(1, last), &shape);
        Ok([Array::new(result.dtype, &shape, sums).move_axis(last, 1).elements])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([image, weight], dy) = at.operands();
        at.give(0, || self.gradient_by_image(dy, weight, &image.shape()))?;
        at.give(1, || FilterGradient::of(image, dy, weight, &self.0))
    }
}

/// With the channels last in the image, in the result, which has `shape`, and in the weight, which has a row for each filter.
pub(crate) fn convolve(window: &[WindowAxis], image: &Array, weight: &[Scalar], shape: &[usize]) -> Vec<Scalar> {
    let (channels, filters) = (image.shape[window.len() + 1], shape[window.len() + 1]);
    let in_group = weight.len() / filters / window.iter().map(|axis| axis.taps).product::<usize>();
    let mut sums = Vec::new();
    for place in 0..shape[..=window.len()].iter().product() {
        let taps = taps(window, &image.shape, shape, place);
        for (filter, weight) in weight.chunks(weight.len() / filters).enumerate() {
            let first = filter / (filters / (channels / in_group)) * in_group;
            let pairs = |&(tap, pixel): &(usize, usize)| {
                let inputs = image[pixel * channels + first..][..in_group].iter().copied();
                inputs.zip(weight[tap * in_group..].iter().copied())
            };
            sums.push(dot(taps.iter().flat_map(pairs), image.dtype));
        }
    }
    sums
}

#[derive(Clone, Debug)]
pub(crate) struct ConvTranspose {
    pub groups: usize,
    pub window: Window,
}

impl Operation for ConvTranspose {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (shape, filter, groups) = (&inputs[0].shape, &inputs[1].shape, self.groups);
        let suits = shape.len() >= 3 && filter.len() == shape.len() && filter[0] == shape[1];
        if !suits || shape[1].checked_rem(groups) != Some(0) || shape[1..].contains(&0) {
            return Err(format!("a weight of {filter:?} does not suit {shape:?} in {groups} groups"));
        }
        Takes::Factors.check(inputs[0])?;
        let mut result = vec![shape[0], groups.saturating_mul(filter[1])];
        for (axis, (along, after)) in (2..).zip(self.window.axes(&filter[2..])?) {
            let whole = (shape[axis] as i64 - 1) * along.stride as i64 + along.reach() as i64;
            result.push(match whole - along.before as i64 - after as i64 {
                ..=0 => return Err(format!("the padding leaves nothing of the result on axis {axis} of {shape:?}")),
                size => size.try_into().unwrap_or(usize::MAX),
            });
        }
        Ok([TensorType::new(inputs[0].common_dtype(inputs)?, result)])
    }

    /// Each pixel of the input is a window over the result, and adds to all that lies under it.
    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let (weight, last) = (&inputs[1], result.shape.len() - 1);
        let window = Vec::from_iter(self.window.axes(&weight.shape[2..])?.into_iter().map(|(along, _)| along));
        let (image, [channels, filters, count]) = (inputs[0].move_axis(1, last), weight.around(1));
        let mut sums = Array::new(result.dtype, &result.shape, vec![Scalar::Int(0); result.len()]).move_axis(1, last);
        for (place, pixel) in image.chunks(channels).enumerate() {
            for (tap, under) in taps(&window, &sums.shape, &image.shape, place) {
                for (group, filter) in (0..self.groups * filters).map(|index| (index / filters, index % filters)) {
                    let sum = &mut sums.elements[(under * self.groups + group) * filters + filter];
                    let own = group * channels / self.groups..(group + 1) * channels / self.groups;
                    let pairs = own.map(|channel| (pixel[channel], weight[(channel * filters + filter) * count + tap]));
                    *sum = dot(pairs.chain([(*sum, Scalar::Int(1))]), result.dtype);
                }
            }
        }
        Ok([sums.move_axis(last, 1).elements])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([image, weight], dy) = at.operands();
        at.give(0, || dy.conv(weight, &self.window))?;
        at.give(1, || FilterGradient::of(dy, image, weight, &self.window))
    }
}

/// The gradient of a convolution by a weight of this shape. Its inputs are the image, and the gradient by the result.
#[derive(Clone, Debug)]
pub(crate) struct FilterGradient {
    pub window: Window,
    shape: Vec<usize>,
}

impl FilterGradient {
    fn of<'g>(image: Value<'g>, dy: Value<'g>, weight: Value<'g>, window: &Window) -> Value<'g> {
        image.compose("conv", &[dy], || image.apply(Self { window: window.clone(), shape: weight.shape() }, &[dy]))
    }
}

impl Operation for FilterGradient {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([TensorType::new(inputs[0].dtype, &*self.shape)])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let ((window, _), last) = (self.window.over(&inputs[0].shape, &self.shape[2..])?, self.shape.len() - 1);
        let (groups, taps) = (inputs[0].shape[1] / self.shape[1], self.shape[2..].iter().product());
        let sums = filter_gradient(&window, groups, &inputs[0].move_axis(1, last), &inputs[1].move_axis(1, last));
        let shape = [groups, taps, self.shape[1], self.shape[0] / groups];
        Ok([Array::new(result.dtype, &shape, sums).permuted(&[0, 3, 2, 1]).elements])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([image, dy], weight) = at.operands();
        at.give(0, || Conv(self.window.clone()).gradient_by_image(dy, weight, &image.shape()))?;
        at.give(1, || image.conv(weight, &self.window))
    }
}

/// With the channels last in the image and in `dy`. It gives `[groups, taps, channels, filters]`, with those of one group.
pub(crate) fn filter_gradient(window: &[WindowAxis], groups: usize, image: &Array, dy: &Array) -> Vec<Scalar> {
    let [channels, filters] = [image, dy].map(|own| own.shape[window.len() + 1] / groups);
    let count: usize = window.iter().map(|axis| axis.taps).product();
    let mut sums = vec![0.0; groups * count * channels * filters];
    for (place, own) in dy.chunks(groups * filters).enumerate() {
        for (tap, pixel) in taps(window, &image.shape, &dy.shape, place) {
            for (channel, x) in image[pixel * groups * channels..][..groups * channels].iter().enumerate() {
                let (group, channel) = (channel / channels, channel % channels);
                let row = &mut sums[((group * count + tap) * channels + channel) * filters..][..filters];
                row.iter_mut().zip(&own[group * filters..]).for_each(|(sum, dy)| *sum += x.float() * dy.float());
            }
        }
    }
    sums.into_iter().map(Scalar::Float).collect()
}
