//! Textures to tensors and back, against the `image` crate and the formulas of sRGB.

use image::imageops::{FilterType, resize};
use image::{Rgba, Rgba32FImage};
use tilewright::wgpu31::wgpu::util::DeviceExt;
use tilewright::wgpu31::wgpu::{self, TextureFormat, TextureUsages};
use tilewright::{Channels, Error, Gamma, ImageOptions, Tensor};

use crate::app::App;

const BOTH: TextureUsages = TextureUsages::TEXTURE_BINDING.union(TextureUsages::RENDER_ATTACHMENT);

fn texture(
    app: &App,
    format: TextureFormat,
    [width, height]: [u32; 2],
    usage: TextureUsages,
    bytes: &[u8],
) -> wgpu::Texture {
    let descriptor = wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
        texture_binding_view_dimension: None,
    };
    app.device.create_texture_with_data(&app.queue, &descriptor, Default::default(), bytes)
}

fn read(app: &App, texture: &wgpu::Texture, options: &ImageOptions) -> Tensor {
    let outputs = app.frame(|recorder| {
        let x = recorder.read_texture(texture, options).unwrap();
        recorder.read("x", &x).unwrap();
    });
    outputs.unwrap()["x"].clone()
}

fn write(app: &App, tensor: &Tensor, texture: &wgpu::Texture, options: &ImageOptions) {
    app.frame(|recorder| recorder.write_texture(&app.gpu.upload(tensor).unwrap(), texture, options).unwrap()).unwrap();
}

#[track_caller]
fn assert_near(got: &Tensor, expected: &[f32], tolerance: f32) {
    let got = got.as_slice::<f32>().unwrap();
    let is_near = got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{got:?} is not {expected:?}");
}

fn rgba() -> ImageOptions {
    ImageOptions::default().channels(Channels::Rgba).channels_last(true)
}

#[test]
fn resizing_agrees_with_a_triangle_filter_both_ways() {
    let (app, mut rng) = (App::plain(), fastrand::Rng::with_seed(1));
    let image = Rgba32FImage::from_fn(37, 23, |_, _| Rgba([(); 4].map(|()| rng.f32())));
    let source = texture(&app, TextureFormat::Rgba32Float, [37, 23], BOTH, bytemuck::cast_slice(&image));
    for (width, height) in [(37, 23), (9, 8), (1, 1), (80, 7), (38, 61)] {
        let expected = resize(&image, width, height, FilterType::Triangle);
        let got = read(&app, &source, &rgba().size(width as usize, height as usize));
        assert_eq!(got.shape(), [1, height as usize, width as usize, 4]);
        assert_near(&got, &expected, 1e-5);

        let target = texture(&app, TextureFormat::Rgba32Float, [width, height], BOTH, &vec![0; 4 * expected.len()]);
        write(&app, &Tensor::new([23, 37, 4], image.to_vec()).unwrap(), &target, &rgba());
        assert_near(&read(&app, &target, &rgba()), &expected, 1e-5);
    }
}

#[test]
fn channels_are_ordered_and_normalised_whatever_the_format() {
    let (app, plain) = (App::plain(), ImageOptions::default());
    let formats = [
        (TextureFormat::Rgba8Unorm, [255, 51, 0, 102, 0, 153, 204, 255]),
        (TextureFormat::Rgba8UnormSrgb, [255, 51, 0, 102, 0, 153, 204, 255]),
        (TextureFormat::Bgra8UnormSrgb, [0, 51, 255, 102, 204, 153, 0, 255]),
    ];
    let cases = [
        (plain.clone(), &[1.0, 0.0, 0.2, 0.6, 0.0, 0.8][..]),
        (
            plain.clone().channels(Channels::Bgr).normalize([0.5, 0.0, 1.0], [0.5, 2.0, 1.0]),
            &[-1.0, 0.6, 0.1, 0.3, 0.0, -1.0],
        ),
        (rgba().normalize([1.0; 3], [1.0; 3]), &[0.0, -0.8, -1.0, 0.4, -1.0, -0.4, -0.2, 1.0]),
    ];
    for (format, bytes) in formats {
        let (source, target) =
            (texture(&app, format, [2, 1], BOTH, &bytes), texture(&app, format, [2, 1], BOTH, &[7; 8]));
        for (options, expected) in &cases {
            let tensor = read(&app, &source, options);
            assert_near(&tensor, expected, 2e-3);
            write(&app, &tensor, &target, options);
            let alpha = if expected.len() == 8 { 0.4 } else { 1.0 };
            assert_near(&read(&app, &target, &rgba()), &[1.0, 0.2, 0.0, alpha, 0.0, 0.6, 0.8, 1.0], 2e-3);
        }
        assert_near(&read(&app, &source, &plain.clone().channels(Channels::Gray)), &[0.4164, 0.4434], 2e-3);
    }
    let gray = texture(&app, TextureFormat::R8Unorm, [1, 1], BOTH, &[51]);
    assert_near(&read(&app, &gray, &plain), &[0.2; 3], 1e-6);
    write(&app, &Tensor::new([3, 1, 1], [0.0_f32, 1.0, 0.0]).unwrap(), &gray, &plain);
    assert_near(&read(&app, &gray, &plain.channels(Channels::Gray)), &[0.587], 2e-3);
}

#[test]
fn srgb_is_decoded_and_encoded_on_request() {
    let (app, gamma) = (App::plain(), |gamma| rgba().gamma(gamma));
    // Of 5, 128 and 255. Alpha is never converted.
    let (stored, linear) = ([5.0 / 255.0, 128.0 / 255.0, 1.0, 0.2], [0.001_517_6, 0.215_860_5, 1.0, 0.2]);
    for format in [TextureFormat::Rgba8Unorm, TextureFormat::Rgba8UnormSrgb] {
        assert_near(
            &read(&app, &texture(&app, format, [1, 1], BOTH, &[5, 128, 255, 51]), &gamma(Gamma::Linear)),
            &linear,
            1e-3,
        );
        let target = texture(&app, format, [1, 1], BOTH, &[0; 4]);
        write(&app, &Tensor::new([1, 1, 4], linear).unwrap(), &target, &gamma(Gamma::Linear));
        assert_near(&read(&app, &target, &rgba()), &stored, 2e-3);
    }
    let light = texture(&app, TextureFormat::Rgba32Float, [1, 1], BOTH, bytemuck::cast_slice(&linear));
    assert_near(&read(&app, &light, &gamma(Gamma::Srgb)), &stored, 1e-5);
}

#[test]
fn wrong_textures_are_refused() {
    let (app, plain, mut messages) = (App::plain(), ImageOptions::default(), Vec::new());
    let make = |format, usage| texture(&app, format, [1, 1], usage, &[0; 4]);
    let (good, bare) =
        (make(TextureFormat::Rgba8Unorm, BOTH), make(TextureFormat::Rgba8Unorm, TextureUsages::COPY_SRC));
    let outcome = app.frame(|recorder| {
        let x = recorder.read_texture(&good, &plain).unwrap();
        messages.push(recorder.read_texture(&bare, &plain).unwrap_err());
        messages.push(recorder.read_texture(&make(TextureFormat::R32Uint, BOTH), &plain).unwrap_err());
        messages.push(recorder.read_texture(&good, &plain.clone().size(0, 5)).unwrap_err());
        messages.push(recorder.read_texture(&good, &plain.clone().normalize([0.0; 3], [0.0; 3])).unwrap_err());
        messages.push(recorder.write_texture(&x, &bare, &plain).unwrap_err());
        messages.push(recorder.write_texture(&x, &good, &rgba()).unwrap_err());
        let integers = app.gpu.zeros(tilewright::DType::I32, x.shape()).unwrap();
        messages.push(recorder.write_texture(&integers, &good, &plain).unwrap_err());
    });
    outcome.unwrap();
    insta::assert_snapshot!(messages.iter().map(Error::to_string).collect::<Vec<_>>().join("\n"));
}
