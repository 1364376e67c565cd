//! How a window slides, for convolution and pooling.

use super::{Checked, Slide};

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
    pub(crate) fn slides(&self, taps: &[usize]) -> Checked<Vec<(Slide, isize)>> {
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
        let slide = |axis: usize| {
            let slide =
                Slide { taps: taps[axis], stride: stride[axis], dilation: dilation[axis], before: before[axis] };
            let lengths = [slide.stride, slide.taps.saturating_mul(slide.dilation)];
            let pads = [slide.before, after[axis]].map(isize::unsigned_abs);
            if lengths.contains(&0) || lengths.iter().chain(&pads).any(|&length| length as i128 > LONGEST_AXIS) {
                return Err(format!(
                    "a window of {taps:?} with stride {stride:?}, dilation {dilation:?} and padding {before:?}, \
                     {after:?} has a size that is 0 or past {LONGEST_AXIS}"
                ));
            }
            Ok((slide, after[axis]))
        };
        (0..axes).map(slide).collect()
    }

    /// How a window of `taps` slides over `[batch, channels, positions..]`, and its positions on each axis.
    pub(crate) fn over(&self, shape: &[usize], taps: &[usize]) -> Checked<(Vec<Slide>, Vec<usize>)> {
        if taps.is_empty() || shape.len() != taps.len() + 2 {
            return Err(format!(
                "a window of {taps:?} does not suit {shape:?}, which is [batch, channels, positions..]"
            ));
        }
        let axis = |((slide, after), &size): ((Slide, isize), &usize)| {
            let padded = size as i128 + slide.before as i128 + after as i128;
            match usize::try_from(padded - slide.reach() as i128) {
                Ok(room) if size > 0 && padded <= 2 * LONGEST_AXIS => Ok((slide, room / slide.stride + 1)),
                _ => Err(format!(
                    "a window that spans {} does not fit an axis of {shape:?} padded to {padded}",
                    slide.reach()
                )),
            }
        };
        self.slides(taps)?.into_iter().zip(&shape[2..]).map(axis).collect()
    }
}
