//! How a texture's pixels correspond to a tensor's elements.

/// How to turn a texture into an f32 tensor, or a tensor into a texture.
///
/// By default the tensor is `[1, 3, height, width]`, with red, green and blue from 0 to 1, as an image file has them.
/// Where the sizes differ, the image is resized bilinearly, and smoothed as it shrinks, as Pillow does it.
#[derive(Clone, Debug)]
pub struct ImageOptions {
    size: Option<[usize; 2]>,
    channels: Channels,
    channels_last: bool,
    mean: [f32; 3],
    deviation: [f32; 3],
    gamma: Gamma,
}

/// A tensor's channels, whatever order the texture's format keeps its own in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channels {
    /// Red, green and blue.
    #[default]
    Rgb,
    /// Blue, green and red, as OpenCV has them.
    Bgr,
    /// With alpha, which is never normalised. Without it, a texture is written opaque.
    Rgba,
    /// One channel, of luma by ITU-R 601.
    Gray,
}

/// What a tensor's colours are, before they are normalised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gamma {
    /// What the texture stores, whether or not its format is sRGB. Most models are trained on that.
    #[default]
    Stored,
    /// Linear light, of a texture that stores sRGB.
    Linear,
    /// sRGB, of a texture that stores linear light, as a float one often does. An sRGB format is left as it is.
    Srgb,
}

impl Default for ImageOptions {
    fn default() -> Self {
        let (channels, gamma) = Default::default();
        Self { size: None, channels, channels_last: false, mean: [0.0; 3], deviation: [1.0; 3], gamma }
    }
}

impl ImageOptions {
    /// The size of a tensor that is made, in place of the texture's own.
    #[must_use]
    pub fn size(self, width: usize, height: usize) -> Self {
        Self { size: Some([width, height]), ..self }
    }

    /// See [`Channels`].
    #[must_use]
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// Makes the tensor `[1, height, width, channels]`.
    #[must_use]
    pub fn channels_last(self, channels_last: bool) -> Self {
        Self { channels_last, ..self }
    }

    /// Makes the tensor `(colour - mean) / deviation`, for each of its channels in its own order.
    #[must_use]
    pub fn normalize(self, mean: [f32; 3], deviation: [f32; 3]) -> Self {
        Self { mean, deviation, ..self }
    }

    /// See [`Gamma`].
    #[must_use]
    pub fn gamma(self, gamma: Gamma) -> Self {
        Self { gamma, ..self }
    }
}

/// What matters of a texture.
#[derive(Clone, Copy)]
pub(crate) struct Picture {
    pub size: [usize; 2],
    /// Whether the device decodes it as it reads, and encodes it as it writes.
    pub is_srgb: bool,
    pub has_one_channel: bool,
}

type Matrix = [[f32; 4]; 4];

const LUMA: [f32; 4] = [0.299, 0.587, 0.114, 0.0];

fn unit(axis: usize) -> [f32; 4] {
    std::array::from_fn(|own| f32::from(own == axis))
}

impl ImageOptions {
    /// The width and height of the tensor that is made of a texture.
    pub(crate) fn size_for(&self, picture: Picture) -> [usize; 2] {
        self.size.unwrap_or(picture.size)
    }

    pub(crate) fn shape(&self, [width, height]: [usize; 2]) -> [usize; 4] {
        let channels = self.colours().len();
        if self.channels_last { [1, height, width, channels] } else { [1, channels, height, width] }
    }

    /// The width and height of a tensor, which may lack its first axis.
    pub(crate) fn size_of(&self, shape: &[usize]) -> Result<[usize; 2], String> {
        let channels = self.colours().len();
        match (shape.strip_prefix(&[1]).filter(|rest| rest.len() == 3).unwrap_or(shape), self.channels_last) {
            (&[height, width, own], true) | (&[own, height, width], false) if own == channels && width * height > 0 => {
                Ok([width, height])
            }
            (_, true) => Err(format!("the options take [1, height, width, {channels}], not {shape:?}")),
            (_, false) => Err(format!("the options take [1, {channels}, height, width], not {shape:?}")),
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let is_sound = self.mean.iter().all(|own| own.is_finite()) && self.deviation.iter().all(|own| own.is_normal());
        let unsound = || format!("{:?} and {:?} are not a mean and a deviation", self.mean, self.deviation);
        is_sound.then_some(()).ok_or_else(unsound)
    }

    /// For each of the tensor's channels, how much of it each of the texture's is.
    fn colours(&self) -> Vec<[f32; 4]> {
        match self.channels {
            Channels::Rgb => [0, 1, 2].map(unit).into(),
            Channels::Bgr => [2, 1, 0].map(unit).into(),
            Channels::Rgba => [0, 1, 2, 3].map(unit).into(),
            Channels::Gray => vec![LUMA],
        }
    }

    fn mean_and_deviation(&self, channel: usize) -> (f32, f32) {
        (self.mean.get(channel).copied().unwrap_or(0.0), self.deviation.get(channel).copied().unwrap_or(1.0))
    }

    /// 1 if the tensor is the sRGB of what a shader sees of the texture, and -1 if it is the linear light.
    fn encoding(&self, picture: Picture) -> i32 {
        match self.gamma {
            Gamma::Stored => picture.is_srgb.into(),
            Gamma::Linear => i32::from(picture.is_srgb) - 1,
            Gamma::Srgb => 1,
        }
    }

    /// The uniform of `shaders/texture_read.wgsl`.
    pub(crate) fn reading(&self, picture: Picture) -> Vec<u32> {
        let (mut mixing, mut offset) = (Matrix::default(), [0.0; 4]);
        for (channel, shares) in self.colours().into_iter().enumerate() {
            let (mean, deviation) = self.mean_and_deviation(channel);
            for (colour, share) in shares.into_iter().enumerate() {
                let colour = if picture.has_one_channel && colour < 3 { 0 } else { colour };
                mixing[colour][channel] += share / deviation;
            }
            offset[channel] = -mean / deviation;
        }
        let size = self.size_for(picture);
        self.uniform(mixing, offset, [picture.size, size], size, self.encoding(picture))
    }

    /// The uniform of `shaders/texture_write.wgsl`, for a tensor of `size`.
    pub(crate) fn writing(&self, size: [usize; 2], picture: Picture) -> Vec<u32> {
        let (mut mixing, mut offset) = (Matrix::default(), [0.0, 0.0, 0.0, f32::from(self.channels != Channels::Rgba)]);
        for (channel, shares) in self.colours().into_iter().enumerate() {
            let (mean, deviation) = self.mean_and_deviation(channel);
            let mut shares = shares.map(f32::ceil);
            if picture.has_one_channel {
                shares[0] = shares.iter().zip(LUMA).map(|(share, luma)| share * luma).sum();
            }
            mixing[channel] = shares.map(|share| share * deviation);
            offset = std::array::from_fn(|colour| offset[colour] + shares[colour] * mean);
        }
        self.uniform(mixing, offset, [size, picture.size], size, -self.encoding(picture))
    }

    fn uniform(
        &self,
        mixing: Matrix,
        offset: [f32; 4],
        sizes: [[usize; 2]; 2],
        tensor: [usize; 2],
        gamma: i32,
    ) -> Vec<u32> {
        let channels = self.colours().len();
        let strides = if self.channels_last { [channels, 1] } else { [1, tensor[0] * tensor[1]] };
        let floats = mixing.into_iter().flatten().chain(offset).map(f32::to_bits);
        let counts = sizes.into_iter().flatten().chain([channels]).chain(strides).map(|count| count as u32);
        floats.chain(counts).chain([gamma as u32]).collect()
    }
}
