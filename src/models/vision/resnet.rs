//! ResNet (He et al., 2015), as transformers and as timm name its weights. The weights say how deep it is.

use crate::models::parameters::Parameters;
use crate::models::settings::Settings;
use crate::{Result, Value, Window};

/// A convolution's name, and that of its batch norm.
type Pair = [String; 2];

struct Names {
    stem: Pair,
    /// By its stage, and its place in that.
    block: fn(usize, usize) -> String,
    /// Within a block.
    layer: fn(usize) -> Pair,
    shortcut: Pair,
    classifier: &'static str,
}

pub(super) fn of_transformers<'g>(all: &Parameters<'g>, config: &Settings, pixels: Value<'g>) -> Result<Value<'g>> {
    if let Some(other) = config.text("hidden_act")?.filter(|&own| own != "relu") {
        return Err(config.unsupported(format!("the hidden_act {other:?}"), "a ResNet has ReLU"));
    }
    fn pair(module: &str) -> Pair {
        ["convolution", "normalization"].map(|part| format!("{module}.{part}"))
    }
    let names = Names {
        stem: pair("resnet.embedder.embedder"),
        block: |stage, place| format!("resnet.encoder.stages.{stage}.layers.{place}"),
        layer: |number| pair(&format!("layer.{number}")),
        shortcut: pair("shortcut"),
        classifier: "classifier.1",
    };
    let strides = [config.is_on("downsample_in_first_stage")?, config.is_on("downsample_in_bottleneck")?];
    forward(all, &names, strides, pixels)
}

pub(super) fn of_timm<'g>(all: &Parameters<'g>, _: &Settings, pixels: Value<'g>) -> Result<Value<'g>> {
    let names = Names {
        stem: ["conv1", "bn1"].map(String::from),
        block: |stage, place| format!("layer{}.{place}", stage + 1),
        layer: |number| ["conv", "bn"].map(|part| format!("{part}{}", number + 1)),
        shortcut: ["downsample.0", "downsample.1"].map(String::from),
        classifier: "fc",
    };
    forward(all, &names, [false; 2], pixels)
}

/// The flags say whether the first stage halves the image too, and whether a bottleneck does so in its first layer.
fn forward<'g>(
    all: &Parameters<'g>,
    names: &Names,
    [halves_first, halves_early]: [bool; 2],
    pixels: Value<'g>,
) -> Result<Value<'g>> {
    let pooling = Window::default().stride([2]).padding([1]);
    let mut x = conv_norm(all, &names.stem, pixels, 2)?.relu().max_pool([3, 3], &pooling);
    for stage in (0..).take_while(|&stage| all.has(&(names.block)(stage, 0))) {
        for place in (0..).take_while(|&place| all.has(&(names.block)(stage, place))) {
            let block = all.within((names.block)(stage, place));
            let stride = if place == 0 && (stage > 0 || halves_first) { 2 } else { 1 };
            let is_bottleneck = block.has(&(names.layer)(2)[0]);
            let (strided, mut y) = (usize::from(is_bottleneck && !halves_early), x);
            for number in 0..2 + usize::from(is_bottleneck) {
                let input = if number == 0 { y } else { y.relu() };
                y = conv_norm(&block, &(names.layer)(number), input, if number == strided { stride } else { 1 })?;
            }
            let shortcut =
                if block.has(&names.shortcut[0]) { conv_norm(&block, &names.shortcut, x, stride)? } else { x };
            x = (y + shortcut).relu();
        }
    }
    all.linear(names.classifier, x.mean([2, 3]))
}

fn conv_norm<'g>(module: &Parameters<'g>, [conv, norm]: &Pair, x: Value<'g>, stride: usize) -> Result<Value<'g>> {
    let window = Window::default().stride([stride]).padding([module.within(conv).get("weight")?.dim(-1) / 2]);
    let [scale, bias, mean, variance] =
        ["weight", "bias", "running_mean", "running_var"].map(|name| module.within(norm).get(name));
    Ok(module.conv(conv, x, &window)?.batch_norm(scale?, bias?, mean?, variance?, 1e-5))
}
