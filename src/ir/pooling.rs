//! Pooling, and running totals.

use super::window::taps;
use super::{Array, Backward, Checked, Operation, Reduction, Takes, TensorType, Value, Window, WindowAxis, axes};
use crate::tensor::{Layout, Scalar};

/// # Pooling
///
/// Each takes `[batch, channels, positions..]` and a window of `size`. Padding takes no part.
impl Value<'_> {
    /// The largest element of each window.
    #[track_caller]
    pub fn max_pool(self, size: impl AsRef<[usize]>, window: &Window) -> Self {
        self.compose("max_pool", &[], || self.pool(Reduction::Max, size.as_ref(), window))
    }

    /// The sum of each window. Divide by the window's size for a mean that counts padding as zeros.
    #[track_caller]
    pub fn sum_pool(self, size: impl AsRef<[usize]>, window: &Window) -> Self {
        self.compose("sum_pool", &[], || self.pool(Reduction::Sum, size.as_ref(), window))
    }

    pub(crate) fn pool(self, reduction: Reduction, size: &[usize], window: &Window) -> Checked<Self> {
        self.apply(Pool { reduction, size: size.to_vec(), window: window.clone() }, &[])
    }

    /// The sum of each element and those before it on an axis.
    #[track_caller]
    pub fn cumsum(self, axis: isize) -> Self {
        self.scan("cumsum", Reduction::Sum, axis)
    }

    #[track_caller]
    pub(crate) fn scan(self, operation: &'static str, reduction: Reduction, axis: isize) -> Self {
        self.compose(operation, &[], || {
            Takes::Numbers.check(&self.of())?;
            Ok(self.widened().apply(Scan { reduction, axis: self.axis(axis)? }, &[])?.cast(self.dtype()))
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub reduction: Reduction,
    pub size: Vec<usize>,
    pub window: Window,
}

impl Operation for Pool {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Takes::Numbers.check(inputs[0])?;
        let (_, positions) = self.window.over(&inputs[0].shape, &self.size)?;
        Ok([TensorType::new(inputs[0].dtype, [&inputs[0].shape[..2], &positions].concat())])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let ((window, _), last) = (self.window.over(&inputs[0].shape, &self.size)?, result.shape.len() - 1);
        let shape = Layout::contiguous(&result.shape).permuted(&axes::moving(1, last, last + 1)).shape;
        let pooled = pool(self.reduction, &window, &inputs[0].move_axis(1, last), &shape);
        Ok([Array::new(result.dtype, &shape, pooled).move_axis(last, 1).elements])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([x], dy) = at.operands();
        let gradient = match self.reduction {
            Reduction::Sum => {
                let ones = x.graph.number(x.dtype(), 1.0).broadcast_to([&[x.dim(1), 1], &self.size[..]].concat());
                dy.conv_transpose(ones, x.dim(1), &self.window.back_to(&x.shape(), &self.size)?)
            }
            Reduction::Max => x.apply(MaxPoolGradient(self.clone()), &[dy])?,
            other => return Err(format!("a pooling by {} has no rule", other.name())),
        };
        at.give(0, || gradient)
    }
}

/// With the channels last in the image, and in the result, which has `shape`.
pub(crate) fn pool(reduction: Reduction, window: &[WindowAxis], image: &Array, shape: &[usize]) -> Vec<Scalar> {
    let (channels, mut pooled) = (shape[window.len() + 1], Vec::new());
    for place in 0..shape[..=window.len()].iter().product() {
        let taps = taps(window, &image.shape, shape, place);
        let under = |channel| Vec::from_iter(taps.iter().map(|(_, pixel)| image[pixel * channels + channel]));
        pooled.extend((0..channels).map(|channel| reduction.of(&under(channel), image.dtype)));
    }
    pooled
}

/// Its inputs are those of the pooling, and the gradient by its result. Each window gives that to its first largest element.
#[derive(Clone, Debug)]
pub(crate) struct MaxPoolGradient(pub Pool);

impl Operation for MaxPoolGradient {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([inputs[0].clone()])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let ((window, _), last) = (self.0.window.over(&result.shape, &self.0.size)?, result.shape.len() - 1);
        let image = inputs[0].move_axis(1, last);
        let sums = unpool(&window, &image, &inputs[1].move_axis(1, last));
        Ok([Array::new(result.dtype, &image.shape, sums).move_axis(last, 1).elements])
    }

    fn gradient(&self, _: &mut Backward) -> Checked<()> {
        Err("max pooling can be differentiated only once".into())
    }
}

/// With the channels last in the image and in `dy`.
pub(crate) fn unpool(window: &[WindowAxis], image: &Array, dy: &Array) -> Vec<Scalar> {
    let (channels, mut sums) = (image.shape[window.len() + 1], vec![0.0; image.len()]);
    for (place, own) in dy.chunks(channels).enumerate() {
        let taps = taps(window, &image.shape, &dy.shape, place);
        for (channel, dy) in own.iter().enumerate().filter(|_| !taps.is_empty()) {
            let under = Vec::from_iter(taps.iter().map(|(_, pixel)| image[pixel * channels + channel]));
            let (_, pixel) = taps[Reduction::ArgMax.of(&under, image.dtype).int() as usize];
            sums[pixel * channels + channel] += dy.float();
        }
    }
    sums.into_iter().map(Scalar::Float).collect()
}

/// Each element, joined with all before it on an axis.
#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub reduction: Reduction,
    pub axis: usize,
}

impl Operation for Scan {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([inputs[0].clone()])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let join = |total: &mut Scalar, &x: &Scalar| {
            *total = self.reduction.function().of(&[*total, x], result.dtype);
            Some(*total)
        };
        let start = self.reduction.identity(result.dtype);
        Ok([inputs[0].map_lines(self.axis, |line| line.iter().scan(start, join).collect())])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let (([x], dy), y, axis) = (at.operands(), at.results[0], self.axis as isize);
        match self.reduction {
            Reduction::Sum => at.give(0, || dy.step_by(axis, -1).cumsum(axis).step_by(axis, -1)),
            Reduction::Product => at.give(0, || running_product_gradient([x, y, dy], axis)),
            other => Err(format!("a running {} has no rule", other.name())),
        }
    }
}

/// The product before each element, times `sums[i] = dy[i] + x[i + 1] * sums[i + 1]`. A division would fail on a zero.
fn running_product_gradient<'g>([x, y, dy]: [Value<'g>; 3], axis: isize) -> Value<'g> {
    let [zero, one] = [0.0, 1.0].map(|own| x.graph.number(x.dtype(), own));
    let ahead = |own: Value<'g>, step: usize| own.shifted(axis, -(step as isize), zero);
    let (mut sums, mut factors) = (dy, ahead(x, 1));
    for step in doublings(x.dim(axis)) {
        (sums, factors) = (sums + factors * ahead(sums, step), factors * ahead(factors, step));
    }
    y.shifted(axis, 1, one) * sums
}

/// The powers of two below `len`.
pub(crate) fn doublings(len: usize) -> impl Iterator<Item = usize> {
    (0..len.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}
