//! Which textures can be read and written.

use wgpu::{TextureSampleType, TextureUsages};

use crate::error::{Error, Result};
use crate::runtime::image::{ImageOptions, Picture};

pub(super) fn unfit(reason: impl Into<String>) -> Error {
    Error::input("texture", reason)
}

pub(super) fn picture(texture: &wgpu::Texture, usage: TextureUsages, options: &ImageOptions) -> Result<Picture> {
    let format = texture.format();
    options.check().map_err(unfit)?;
    if !texture.usage().contains(usage) {
        return Err(unfit(format!("it needs {} usage", String::from_iter(usage.iter_names().map(|(name, _)| name)))));
    }
    if texture.dimension() != wgpu::TextureDimension::D2 || texture.sample_count() > 1 {
        return Err(unfit("it must be 2D, with one sample for each pixel"));
    }
    if !matches!(format.sample_type(None, None), Some(TextureSampleType::Float { .. })) {
        return Err(unfit(format!("its format is {format:?}, and not one of colours that are read as floats")));
    }
    let size = [texture.width(), texture.height()].map(|own| own as usize);
    Ok(Picture { size, is_srgb: format.has_srgb_suffix(), has_one_channel: format.components() == 1 })
}
