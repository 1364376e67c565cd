//! Resizes, crops and normalises an image, as transformers' image processors and timm's transforms do.

use fast_image_resize::images::{Image as Canvas, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};

use crate::models::settings::Settings;
use crate::{Error, Image, Repository, Result};

const LONGEST_SIDE: usize = 4096;
const IMAGENET: [[f64; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];
/// The processors that read a single `size` as that of the shorter side. The others make a square of it.
const BY_SHORTER_SIDE: [&str; 5] = ["Bit", "CLIP", "ConvNext", "MobileNet", "MobileViT"];
/// These have steps of their own.
const UNSUPPORTED: [&str; 4] = ["EfficientNet", "Levit", "Perceiver", "PoolFormer"];

#[derive(Clone)]
pub(in crate::models) struct Processor {
    scaling: Scaling,
    /// The width and the height of the middle that is kept.
    pub size: [u32; 2],
    /// Whether an odd margin is rounded as torchvision does, rather than down.
    rounds_to_even: bool,
    filter: ResizeAlg,
    /// For each of the model's channels: which of RGB it is, and the factor and the offset of its bytes.
    channels: [(usize, f32, f32); 3],
}

#[derive(Clone, Copy)]
enum Scaling {
    To([u32; 2]),
    ShorterSideTo(u32),
}

impl Processor {
    pub fn from_repository(repository: &mut Repository) -> Result<Self> {
        let timm = repository.optional_json("config.json")?;
        let file = repository.open(if timm["pretrained_cfg"].is_object() {
            "config.json"
        } else {
            "preprocessor_config.json"
        })?;
        let json = file.json()?;
        let settings = Settings::new(file.path(), json.as_object());
        let own = match settings.has("pretrained_cfg") {
            true => Self::of_timm(&settings.within("pretrained_cfg")),
            false => Self::of_transformers(&settings),
        }?;
        match own.scaled([1, 1]).into_iter().zip(own.size).all(|(whole, kept)| whole >= f64::from(kept)) {
            true => Ok(own),
            false => Err(settings.unsupported("a crop that is larger than the resized image", "it would need padding")),
        }
    }

    fn of_transformers(settings: &Settings) -> Result<Self> {
        let class =
            settings.text("image_processor_type")?.or(settings.text("feature_extractor_type")?).unwrap_or("ViT");
        let is_one_of = |names: &[&str]| names.iter().any(|name| class.starts_with(name));
        let does = |step: &str| Result::Ok(settings.flag(step)? != Some(false));
        if is_one_of(&UNSUPPORTED) || !does("do_resize")? || settings.is_on("do_pad")? {
            return Err(settings.unsupported(format!("this {class}"), "images can be resized, cropped and normalised"));
        }
        let mut scaling = sizes(settings, "size", is_one_of(&BY_SHORTER_SIDE))?;
        let crops =
            settings.flag("do_center_crop")?.unwrap_or(is_one_of(&BY_SHORTER_SIDE) && settings.has("crop_size"));
        let size = match (scaling, crops.then(|| sizes(settings, "crop_size", false)).transpose()?) {
            (_, Some(Scaling::To(size))) | (Scaling::To(size), _) => size,
            (Scaling::ShorterSideTo(side), _) if is_one_of(&["ConvNext"]) => {
                let wider = with_margin(side, settings.number("crop_pct")?.unwrap_or(0.875));
                scaling = if side < 384 { Scaling::ShorterSideTo(wider) } else { Scaling::To([side; 2]) };
                [side; 2]
            }
            _ => return Err(settings.unsupported("images of no fixed size", "the processor must crop them")),
        };
        let filter = match settings
            .count("resample")?
            .unwrap_or(if is_one_of(&["Beit", "Bit", "CLIP", "ConvNext", "DeiT"]) { 3 } else { 2 })
        {
            number @ 0..=3 => filter(settings, ["nearest", "lanczos", "bilinear", "bicubic"][number]),
            other => filter(settings, &other.to_string()),
        }?;
        let factor = if does("do_rescale")? { settings.number("rescale_factor")?.unwrap_or(1.0 / 255.0) } else { 1.0 };
        let statistics = match does("do_normalize")? && !is_one_of(&["MobileViT"]) {
            true => statistics(settings, ["image_mean", "image_std"], [[0.5; 3]; 2])?,
            false => [[0.0; 3], [1.0; 3]],
        };
        let mut channels = channels(factor, statistics);
        if settings
            .flag("do_flip_channel_order")?
            .or(settings.flag("do_flip_channels")?)
            .unwrap_or(is_one_of(&["MobileViT"]))
        {
            channels.reverse();
        }
        Ok(Self { scaling, size, rounds_to_even: false, filter, channels })
    }

    fn of_timm(settings: &Settings) -> Result<Self> {
        let side = match settings.required("input_size", Settings::numbers)?[..] {
            [3.0, height, width] if height == width && (1.0..=LONGEST_SIDE as f64).contains(&width) => width as u32,
            _ => return Err(settings.unsupported("its input_size", "it must be a square of three channels")),
        };
        let wider = with_margin(side, settings.number("crop_pct")?.unwrap_or(0.875));
        let scaling = match settings.text("crop_mode")?.unwrap_or("center") {
            "center" => Scaling::ShorterSideTo(wider),
            "squash" => Scaling::To([wider; 2]),
            other => {
                return Err(settings.unsupported(format!("the crop_mode {other:?}"), "it must be center or squash"));
            }
        };
        let filter = filter(settings, settings.text("interpolation")?.unwrap_or("bicubic"))?;
        let channels = channels(1.0 / 255.0, statistics(settings, ["mean", "std"], IMAGENET)?);
        Ok(Self { scaling, size: [side; 2], rounds_to_even: true, filter, channels })
    }

    /// The width and the height that an image is resized to.
    fn scaled(&self, size: [u32; 2]) -> [f64; 2] {
        match self.scaling {
            Scaling::To(wanted) => wanted.map(f64::from),
            Scaling::ShorterSideTo(side) => {
                size.map(|own| (f64::from(side) * f64::from(own) / f64::from(size[0].min(size[1]))).floor())
            }
        }
    }

    /// `[3, height, width]`. Alpha is ignored, as it is by those libraries.
    pub(super) fn pixel_values(&self, image: &Image) -> Result<Vec<f32>> {
        let failure = |error: &dyn std::error::Error| Error::input("image", format!("it cannot be resized: {error}"));
        let ([width, height], scaled) = (image.size(), self.scaled(image.size()));
        // Only what is kept is resized, so a very narrow image costs no more.
        let [(left, across), (top, down)] = [0, 1].map(|axis| {
            let (whole, kept) = (f64::from(image.size()[axis]), f64::from(self.size[axis]));
            let margin = (scaled[axis] - kept) / 2.0;
            let start =
                if self.rounds_to_even { margin.round_ties_even() } else { margin.floor() } * whole / scaled[axis];
            (start, (kept * whole / scaled[axis]).min(whole - start))
        });
        // Pillow resizes the rows first, and rounds between the two passes.
        let (options, mut resizer) = (ResizeOptions::new().resize_alg(self.filter).use_alpha(false), Resizer::new());
        let source = ImageRef::new(width, height, image.rgba(), PixelType::U8x4).map_err(|error| failure(&error))?;
        let reach = 4.0 * (down / f64::from(self.size[1])).max(1.0);
        let (first, end) = ((top - reach).floor().max(0.0), (top + down + reach).ceil().min(f64::from(height)));
        let [mut narrow, mut done] =
            [(end - first) as u32, self.size[1]].map(|rows| Canvas::new(self.size[0], rows, PixelType::U8x4));
        resizer
            .resize(&source, &mut narrow, &options.crop(left, first, across, end - first))
            .map_err(|error| failure(&error))?;
        let rows = options.crop(0.0, top - first, f64::from(self.size[0]), down.min(end - first - (top - first)));
        resizer.resize(&narrow, &mut done, &rows).map_err(|error| failure(&error))?;
        let plane = |(channel, factor, offset): (usize, f32, f32)| {
            done.buffer().chunks(4).map(move |pixel| f32::from(pixel[channel]) * factor + offset)
        };
        Ok(self.channels.into_iter().flat_map(plane).collect())
    }
}

/// The side of which `side` is that `share`.
fn with_margin(side: u32, share: f64) -> u32 {
    (f64::from(side) / share.max(0.1)) as u32
}

fn sizes(settings: &Settings, key: &str, is_shorter_side: bool) -> Result<Scaling> {
    let side = |own: &Settings, key| own.size(key, None, LONGEST_SIDE).map(|side| side as u32);
    match settings.within(key) {
        own if own.get("height").is_some() => Ok(Scaling::To([side(&own, "width")?, side(&own, "height")?])),
        own if own.get("longest_edge").is_some() => {
            Err(settings.unsupported("longest_edge", "images must have one size"))
        }
        own if own.get("shortest_edge").is_some() => side(&own, "shortest_edge").map(Scaling::ShorterSideTo),
        _ => match settings.numbers(key)?.as_deref() {
            Some(&[height, width]) if [height, width].iter().all(|own| (1.0..=LONGEST_SIDE as f64).contains(own)) => {
                Ok(Scaling::To([width as u32, height as u32]))
            }
            _ => side(settings, key)
                .map(|own| if is_shorter_side { Scaling::ShorterSideTo(own) } else { Scaling::To([own; 2]) }),
        },
    }
}

fn filter(settings: &Settings, name: &str) -> Result<ResizeAlg> {
    Ok(match name {
        "nearest" => ResizeAlg::Nearest,
        "bilinear" => ResizeAlg::Convolution(FilterType::Bilinear),
        "bicubic" => ResizeAlg::Convolution(FilterType::CatmullRom),
        "lanczos" => ResizeAlg::Convolution(FilterType::Lanczos3),
        other => {
            return Err(settings
                .unsupported(format!("the filter {other:?}"), "it must be nearest, bilinear, bicubic or Lanczos"));
        }
    })
}

/// The mean and the deviation of each channel.
fn statistics(settings: &Settings, keys: [&str; 2], usual: [[f64; 3]; 2]) -> Result<[[f64; 3]; 2]> {
    let [means, deviations] = [0, 1].map(|which| match settings.numbers(keys[which])?.as_deref() {
        None => Ok(usual[which]),
        Some(&[all]) => Ok([all; 3]),
        Some(&[red, green, blue]) => Ok([red, green, blue]),
        Some(_) => Err(settings.unsupported(format!("its {}", keys[which]), "an image has three channels")),
    });
    Ok([means?, deviations?])
}

fn channels(factor: f64, [means, deviations]: [[f64; 3]; 2]) -> [(usize, f32, f32); 3] {
    [0, 1, 2].map(|own| (own, (factor / deviations[own]) as f32, (-means[own] / deviations[own]) as f32))
}
