//! How a window slides, for convolution and pooling.

use super::Checked;

/// Positions within a padded axis fit an i32 with room to spare.
const LONGEST_AXIS: i128 = 1 << 30;

/// How the window of a convolution or a pooling moves. By default it takes every position at which
/// it fits, with no padding.
///
/// Each setting has one number for each axis of positions, or one number for all of them.
///
/// ```
/// use tilewright::{DType, Graph, Window};
///
/// let g = Graph::new();
/// let image = g.input("image", DType::F32, [1, 3, 224, 224]);
/// let filters = g.input("filters", DType::F32, [64, 3, 7, 7]);
/// assert_eq!(image.conv(filters, &Window::default().stride([2]).padding([3])).shape(), [1, 64, 112, 112]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Window {
    stride: Vec<usize>,
    dilation: Vec<usize>,
    pub(crate) before: Vec<isize>,
    pub(crate) after: Vec<isize>,
}

/// How a window moves along one axis. Tap `t` of window `w` lies at `w * stride + t * dilation - before`,
/// and takes no part if that is outside the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WindowAxis {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: isize,
}

impl WindowAxis {
    /// The positions from the first tap to the last.
    pub fn reach(self) -> usize {
        self.taps.checked_sub(1).map_or(0, |gaps| gaps * self.dilation + 1)
    }

    /// Whether each window is the one element at its own position.
    pub fn is_pointwise(self) -> bool {
        (self.taps, self.stride, self.before) == (1, 1, 0)
    }

    pub fn position(self, window: usize, tap: usize) -> isize {
        (window * self.stride + tap * self.dilation) as isize - self.before
    }
}

/// For one of the `windows` over an `image`: each of its taps that lies inside, with the pixel that it lies on. Both
/// shapes are `[batch, positions.., channels]`.
pub(super) fn taps(axes: &[WindowAxis], image: &[usize], windows: &[usize], window: usize) -> Vec<(usize, usize)> {
    let mut count: usize = windows[1..=axes.len()].iter().product();
    let mut found = vec![(0, window / count)];
    for (axis, along) in axes.iter().enumerate() {
        count /= windows[1 + axis];
        let (at, size) = (window / count % windows[1 + axis], image[1 + axis]);
        let inside = move |tap| Some((tap, usize::try_from(along.position(at, tap)).ok().filter(|&at| at < size)?));
        let extended = |(taps, pixel): (usize, usize)| {
            (0..along.taps).filter_map(inside).map(move |(tap, at)| (taps * along.taps + tap, pixel * size + at))
        };
        found = found.into_iter().flat_map(extended).collect();
    }
    found
}

fn signed(sizes: &[usize]) -> Vec<isize> {
    sizes.iter().map(|&size| size.try_into().unwrap_or(isize::MAX)).collect()
}

impl Window {
    /// The distance from one window to the next.
    #[must_use]
    pub fn stride(self, stride: impl AsRef<[usize]>) -> Self {
        Self { stride: stride.as_ref().to_vec(), ..self }
    }

    /// The distance from one element of a window to the next.
    #[must_use]
    pub fn dilation(self, dilation: impl AsRef<[usize]>) -> Self {
        Self { dilation: dilation.as_ref().to_vec(), ..self }
    }

    /// How far a window may hang over each end.
    #[must_use]
    pub fn padding(self, padding: impl AsRef<[usize]>) -> Self {
        self.uneven_padding(&padding, &padding)
    }

    /// How far a window may hang over the start, and how far over the end.
    #[must_use]
    pub fn uneven_padding(self, before: impl AsRef<[usize]>, after: impl AsRef<[usize]>) -> Self {
        Self { before: signed(before.as_ref()), after: signed(after.as_ref()), ..self }
    }

    /// For each axis of a window of `taps`: how it slides, and the padding after the end.
    pub(crate) fn axes(&self, taps: &[usize]) -> Checked<Vec<(WindowAxis, isize)>> {
        fn setting<T: Copy + std::fmt::Debug>(name: &str, given: &[T], default: T, axes: usize) -> Checked<Vec<T>> {
            match given {
                [] => Ok(vec![default; axes]),
                [all] => Ok(vec![*all; axes]),
                _ if given.len() == axes => Ok(given.to_vec()),
                _ => Err(format!("the {name} {given:?} does not suit a window of {axes} axes")),
            }
        }
        let axes = taps.len();
        let (stride, dilation) =
            (setting("stride", &self.stride, 1, axes)?, setting("dilation", &self.dilation, 1, axes)?);
        let (before, after) = (setting("padding", &self.before, 0, axes)?, setting("padding", &self.after, 0, axes)?);
        let along = |axis: usize| {
            let along =
                WindowAxis { taps: taps[axis], stride: stride[axis], dilation: dilation[axis], before: before[axis] };
            let lengths = [along.stride, along.taps.saturating_mul(along.dilation)];
            let pads = [along.before, after[axis]].map(isize::unsigned_abs);
            if lengths.contains(&0) || lengths.iter().chain(&pads).any(|&length| length as i128 > LONGEST_AXIS) {
                return Err(format!(
                    "a window of {taps:?} with stride {stride:?}, dilation {dilation:?} and padding {before:?}, \
                     {after:?} has a size that is 0 or past {LONGEST_AXIS}"
                ));
            }
            Ok((along, after[axis]))
        };
        (0..axes).map(along).collect()
    }

    /// How a window of `taps` slides over `[batch, channels, positions..]`, and its positions on each axis.
    pub(crate) fn over(&self, shape: &[usize], taps: &[usize]) -> Checked<(Vec<WindowAxis>, Vec<usize>)> {
        if taps.is_empty() || shape.len() != taps.len() + 2 {
            return Err(format!(
                "a window of {taps:?} does not suit {shape:?}, which is [batch, channels, positions..]"
            ));
        }
        let axis = |((along, after), &size): ((WindowAxis, isize), &usize)| {
            let padded = size as i128 + along.before as i128 + after as i128;
            match usize::try_from(padded - along.reach() as i128) {
                Ok(room) if size > 0 && padded <= 2 * LONGEST_AXIS => Ok((along, room / along.stride + 1)),
                _ => Err(format!(
                    "a window that spans {} does not fit an axis of {shape:?} padded to {padded}",
                    along.reach()
                )),
            }
        };
        self.axes(taps)?.into_iter().zip(&shape[2..]).map(axis).collect()
    }

    /// The window of the transposed convolution that leads from the results [`over`](Self::over) `shape` back to that.
    pub(super) fn back_to(&self, shape: &[usize], taps: &[usize]) -> Checked<Self> {
        let (axes, positions) = self.over(shape, taps)?;
        let ends = axes.iter().zip(positions).map(|(along, count)| along.position(count - 1, along.taps - 1) + 1);
        Ok(Self { after: ends.zip(&shape[2..]).map(|(end, &size)| end - size as isize).collect(), ..self.clone() })
    }
}
