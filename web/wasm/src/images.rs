//! Images that the page has copied to a texture, as tensors: see `src/interop.ts`.

use js_sys::Array;
use tilewright::wgpu31::{self, Recorder, wgpu};
use tilewright::{Channels, Gamma, ImageOptions};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Failure, Outcome, count, field, one_of};
use crate::tensors::Resident;

#[wasm_bindgen]
impl Resident {
    pub async fn image(device: &Device, texture: JsValue, width: u32, height: u32, options: JsValue) -> Outcome<Self> {
        let (raw, queue) = wgpu31::device(&device.0);
        let descriptor = wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: wgpu::TextureFormat::Rgba8Unorm,
            usage: wgpu::TextureUsages::TEXTURE_BINDING,
            view_formats: &[],
            texture_binding_view_dimension: None,
        };
        let texture = raw.create_texture_from_webgpu_handle(texture.unchecked_into(), &descriptor, None);
        let (options, mut encoder) =
            (image_options(&options, width, height)?, raw.create_command_encoder(&Default::default()));
        let tensor = Recorder::new(&device.0, &mut encoder).read_texture_async(&texture, &options).await?;
        queue.submit([encoder.finish()]);
        Ok(Self(tensor))
    }
}

fn image_options(given: &JsValue, width: u32, height: u32) -> Outcome<ImageOptions> {
    use Channels::{Bgr, Gray, Rgb, Rgba};
    let side = |name, own: u32| count(given, name).map(|side| side.unwrap_or(own as usize));
    Ok(ImageOptions::default()
        .size(side("width", width)?, side("height", height)?)
        .channels(
            one_of(given, "channels", &[("rgb", Rgb), ("bgr", Bgr), ("rgba", Rgba), ("gray", Gray)])?
                .unwrap_or_default(),
        )
        .channels_last(field(given, "channelsLast").is_some_and(|own| own.is_truthy()))
        .normalize(for_each_colour(given, "mean", 0.0)?, for_each_colour(given, "deviation", 1.0)?)
        .gamma(one_of(given, "gamma", &[("stored", Gamma::Stored), ("linear", Gamma::Linear)])?.unwrap_or_default()))
}

fn for_each_colour(options: &JsValue, name: &str, default: f32) -> Outcome<[f32; 3]> {
    let Some(given) = field(options, name) else { return Ok([default; 3]) };
    let list = given.dyn_ref::<Array>().map_or_else(|| vec![given.clone()], Array::to_vec);
    match list.iter().map(|own| own.as_f64().map(|own| own as f32)).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[only]) => Ok([only; 3]),
        Some(&[first, second, third]) => Ok([first, second, third]),
        _ => Err(Failure::option(name, "one number or three")),
    }
}
