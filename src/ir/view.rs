//! Operations that only change how a tensor is read.

use std::ops::{Bound, Range, RangeBounds};

use super::{Array, Backward, Checked, Op, Operation, SumRows, TensorType, Value, WindowAxis, axes};
use crate::tensor::{Layout, Scalar, checked_len};

#[derive(Clone, Debug)]
pub(crate) enum View {
    Reshape(Vec<usize>),
    Permute(Vec<usize>),
    Broadcast(Vec<usize>),
    Slice(usize, Range<usize>),
    Step(usize, isize),
    /// Two axes in the place of one: each window that fits, and its taps.
    Unfold(usize, WindowAxis),
    /// The axis of the result for each axis. Those that share one move together.
    Diagonal(Vec<usize>),
    /// Any strides, of an input.
    Strided(Layout),
    /// Changes nothing. It says that the shape does not follow those of the graph's inputs, so that a value which is
    /// made of weights alone is worth making once, however large it is.
    Precomputed,
}

impl View {
    /// Where its elements lie, if the input's lie as `x` says. Strides cannot say that for every reshape.
    pub fn layout(&self, x: &Layout) -> Checked<Layout> {
        let own = &x.shape;
        match self {
            Self::Reshape(shape) => match checked_len(shape)? {
                len if len == x.len() => x.reshaped(shape).ok_or_else(String::new),
                len => Err(format!("{own:?} has {} elements, but {shape:?} has {len}", x.len())),
            },
            Self::Permute(order) => Ok(x.permuted(order)),
            Self::Broadcast(shape) => {
                checked_len(shape)?;
                x.broadcast(shape).ok_or_else(|| format!("shape {own:?} does not broadcast to {shape:?}"))
            }
            Self::Slice(axis, range) => Ok(x.narrowed(*axis, range.clone())),
            Self::Step(axis, step) => Ok(x.stepped(*axis, *step)),
            &Self::Unfold(axis, window @ WindowAxis { taps, stride, dilation, .. }) => {
                let (size, step, mut axes) = (own[axis], x.strides[axis], Vec::from_iter(x.axes()));
                if stride == 0 || window.reach() > size {
                    return Err(format!("cannot take frames of {taps}, with a hop of {stride}, from {size} samples"));
                }
                axes[axis] = (taps, step.wrapping_mul(dilation as isize));
                axes.insert(axis, ((size - window.reach()) / stride + 1, step.wrapping_mul(stride.min(size) as isize)));
                Ok(Layout::from_axes(axes, x.offset))
            }
            Self::Diagonal(places) => {
                let mut axes: Vec<(usize, isize)> = Vec::new();
                for (&place, (size, stride)) in places.iter().zip(x.axes()) {
                    match axes.get_mut(place) {
                        None => axes.push((size, stride)),
                        Some(shared) if shared.0 == size => shared.1 += stride,
                        Some(_) => return Err(format!("axes of {own:?} that have one label differ in size")),
                    }
                }
                Ok(Layout::from_axes(axes, x.offset))
            }
            Self::Strided(layout) => Ok(layout.clone()),
            Self::Precomputed => Ok(x.clone()),
        }
    }
}

impl Operation for View {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([TensorType::new(inputs[0].dtype, self.layout(&Layout::contiguous(&inputs[0].shape))?.shape)])
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        Ok([inputs[0].viewed(&self.layout(&Layout::contiguous(&inputs[0].shape))?).elements])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([x], dy) = at.operands();
        let (g, shape) = (x.graph, x.shape());
        let gradient = match *self {
            Self::Slice(axis, ref range) => return at.give_slice(0, axis, range.clone(), dy),
            Self::Reshape(_) => dy.reshape(shape),
            Self::Broadcast(_) | Self::Precomputed => dy,
            Self::Permute(ref order) => {
                dy.apply(Self::Permute((0..order.len()).map(|axis| axes::place_in(order, axis)).collect()), &[])?
            }
            Self::Step(axis, step) => {
                let (size, own) = (shape[axis], axis as isize);
                let gap = step.unsigned_abs().min(size);
                let spaced = dy.unsqueeze(own + 1).pad_with(own + 1, 0, gap - 1, g.number(dy.dtype(), 0.0));
                spaced
                    .reshape(axes::resized(&shape, axis, dy.dim(own) * gap))
                    .slice(own, ..size)
                    .step_by(own, step.signum())
            }
            // These are gathers, by the places that they show.
            Self::Unfold(axis, window) => {
                SumRows::undoing_gather(&shape, axis, g.arange(shape[axis]).apply(Self::Unfold(0, window), &[])?, dy)?
            }
            Self::Diagonal(_) | Self::Strided(_) => {
                let places = g.arange(x.len()).reshape(&shape).apply(self.clone(), &[])?;
                SumRows::undoing_gather(&[x.len()], 0, places, dy)?.reshape(shape)
            }
        };
        at.give(0, || gradient)
    }
}

/// # Views
///
/// None of these costs a dispatch, except a reshape that merges axes which are not evenly spaced.
impl Value<'_> {
    /// `view` is given this shape.
    #[track_caller]
    pub(crate) fn view(self, operation: &'static str, view: impl FnOnce(Vec<usize>) -> Checked<View>) -> Self {
        self.compose(operation, &[], || self.apply(view(self.shape())?, &[]))
    }

    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Self {
        self.view("reshape", |_| Ok(View::Reshape(shape.as_ref().to_vec())))
    }

    /// Adds an axis of size 1, which becomes axis `axis` of the result.
    #[track_caller]
    pub fn unsqueeze(self, axis: isize) -> Self {
        self.view("unsqueeze", |own| {
            let mut shape = [&own[..], &[1]].concat();
            let at = axes::resolve(axis, &shape).map_err(|_| format!("cannot add axis {axis} to {own:?}"))?;
            shape[at..].rotate_right(1);
            Ok(View::Reshape(shape))
        })
    }

    /// Removes an axis of size 1.
    #[track_caller]
    pub fn squeeze(self, axis: isize) -> Self {
        self.view("squeeze", |mut shape| match shape.remove(self.axis(axis)?) {
            1 => Ok(View::Reshape(shape)),
            size => Err(format!("axis {axis} of {:?} has size {size}, not 1", self.shape())),
        })
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this.
    #[track_caller]
    pub fn permute(self, order: impl AsRef<[isize]>) -> Self {
        self.view("permute", |shape| match order.as_ref() {
            order if order.len() == shape.len() => axes::resolve_distinct(order, &shape).map(View::Permute),
            order => Err(format!("{order:?} does not name each axis of {shape:?}")),
        })
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose(self, a: isize, b: isize) -> Self {
        self.view("transpose", |shape| Ok(View::Permute(axes::swapping(self.axis(a)?, self.axis(b)?, shape.len()))))
    }

    /// Repeats axes of size 1, and adds leading axes, to reach `shape`.
    #[track_caller]
    pub fn broadcast_to(self, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        self.compose("broadcast_to", &[], || {
            if self.shape() == shape { Ok(self) } else { self.apply(View::Broadcast(shape.to_vec()), &[]) }
        })
    }

    /// A range of one axis. As in Python, a negative bound counts from the end, and a bound past
    /// either end stops there.
    #[track_caller]
    pub fn slice<I: TryInto<i128> + Copy>(self, axis: isize, range: impl RangeBounds<I>) -> Self {
        self.view("slice", |shape| {
            let axis = self.axis(axis)?;
            let size = shape[axis];
            let place = |bound: I, after: i128| {
                let bound = bound.try_into().unwrap_or(i128::MAX);
                let from_start = if bound < 0 { bound + size as i128 } else { bound };
                from_start.saturating_add(after).clamp(0, size as i128) as usize
            };
            let start = match range.start_bound() {
                Bound::Included(&start) => place(start, 0),
                Bound::Excluded(&start) => place(start, 1),
                Bound::Unbounded => 0,
            };
            let end = match range.end_bound() {
                Bound::Included(&end) => place(end, 1),
                Bound::Excluded(&end) => place(end, 0),
                Bound::Unbounded => size,
            };
            Ok(View::Slice(axis, start..end))
        })
    }

    /// Every `step`th element of an axis. A negative step goes backwards from the last.
    #[track_caller]
    pub fn step_by(self, axis: isize, step: isize) -> Self {
        self.view("step_by", |shape| match step {
            0 => Err(format!("the step along axis {axis} of {shape:?} is 0")),
            _ => Ok(View::Step(self.axis(axis)?, step)),
        })
    }
}

impl Value<'_> {
    /// Takes one axis out, and puts it back so that it is axis `to`.
    pub(crate) fn move_axis(self, from: isize, to: isize) -> Self {
        self.view("move_axis", |shape| Ok(View::Permute(axes::moving(self.axis(from)?, self.axis(to)?, shape.len()))))
    }

    /// A vector, reshaped so that it broadcasts along one axis of a tensor of `rank`.
    pub(crate) fn along(self, axis: usize, rank: usize) -> Self {
        self.reshape([vec![self.len()], vec![1; rank.saturating_sub(axis + 1)]].concat())
    }

    /// One element of an axis, without that axis.
    pub(crate) fn at(self, axis: isize, index: usize) -> Self {
        self.slice(axis, index..=index).squeeze(axis)
    }

    /// Two axes in the place of one: frames that start `hop` apart, and the `len` elements of each.
    pub(crate) fn frames(self, axis: usize, len: usize, hop: usize) -> Self {
        self.view("frames", |_| Ok(View::Unfold(axis, WindowAxis { taps: len, stride: hop, dilation: 1, before: 0 })))
    }

    /// Whether it is a view whose last axis is not the last of what it views, as a linear layer's weight is.
    pub(super) fn is_transposed(mut self) -> bool {
        while let Some((Op::View(view), from)) = self.maker() {
            if let View::Permute(order) = view {
                return order.last().is_some_and(|&last| last + 1 < order.len());
            }
            self = from[0];
        }
        false
    }

    /// Says that this is a weight in another form: see [`View::Precomputed`].
    pub(crate) fn precomputed(self) -> Self {
        self.view("weight", |_| Ok(View::Precomputed))
    }
}
