//! tilewright's side of `training.py`: takes steps of one model, and prints their losses, their time and their memory as JSON.
//!
//! usage: training resnet|finetune FOLDER [--profile]

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use tilewright::{
    DType, FineTuneOptions, FineTuner, Forward, Gpu, Input, Profile, Result, TrainOptions, Trainer, TrainingData,
    Value, Weights, Window,
};

/// These have the same names in `training.py`.
const CHECKED_STEPS: usize = 4;
const SCHEDULED_STEPS: u64 = 20;
const RATES: [f32; 2] = [1e-2, 1e-4];

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args());
    // Cargo passes no arguments when it only builds this.
    let [_, kind, folder, flags @ ..] = &arguments[..] else { return Ok(()) };
    let (gpu, folder) = (Gpu::new()?, Path::new(folder));
    let (mut figures, profile) = if kind == "resnet" { resnet(&gpu, folder)? } else { finetune(&gpu, folder)? };
    if flags.iter().any(|own| own == "--profile") {
        let described = |own: &tilewright::DispatchProfile| {
            json!([own.info.kernel, own.info.summary, own.time.as_secs_f64() * 1e6])
        };
        figures["dispatches"] = profile.dispatches.iter().map(described).collect();
    }
    println!("{figures}");
    Ok(())
}

fn measure(gpu: &Gpu, mut step: impl FnMut() -> Result<f32>) -> Result<serde_json::Value> {
    let losses = (0..CHECKED_STEPS).map(|_| step()).collect::<Result<Vec<_>>>()?;
    let (mut times, start) = (Vec::new(), Instant::now());
    while start.elapsed() < Duration::from_millis(1500) {
        step()?;
    }
    for _ in 0..25 {
        let start = Instant::now();
        times.push(step().map(|_| start.elapsed())?);
    }
    times.sort();
    Ok(json!({ "losses": losses, "seconds": times[times.len() / 2].as_secs_f64(), "bytes": gpu.usage().peak_bytes }))
}

/// Also writes the weights that it starts from, for the peer.
fn finetune(gpu: &Gpu, folder: &Path) -> Result<(serde_json::Value, Profile)> {
    let (data, options) = (TrainingData::open(folder.join("data.jsonl"))?, FineTuneOptions::default().batch_size(32));
    let mut tuner =
        FineTuner::open(gpu, folder, &data, &options.clone().steps(SCHEDULED_STEPS).learning_rate(RATES[1]))?;
    let (mut figures, profile) = (measure(gpu, || tuner.step())?, tuner.profile()?);
    figures["aside"] = json!(tuner.report().lines_kept_aside);
    drop(tuner);
    FineTuner::open(gpu, folder, &data, &options.steps(1).learning_rate(1e-30))?.train(folder.join("start"), |_| {})?;
    Ok((figures, profile))
}

fn resnet(gpu: &Gpu, folder: &Path) -> Result<(serde_json::Value, Profile)> {
    let (weights, batch) =
        (Weights::open(folder.join("model.safetensors"))?, Weights::open(folder.join("batch.safetensors"))?);
    let all = weights.names().map(|name| Ok((name, weights.get(name)?))).collect::<Result<Vec<_>>>()?;
    let floats = all.into_iter().filter(|(_, own)| own.dtype() == DType::F32);
    let mut trainer = Trainer::new(gpu, floats, &TrainOptions::sgd(RATES[0]).momentum(0.9), resnet18)?;
    let (images, labels) = (gpu.upload(&batch.get("images")?.read()?)?, gpu.upload(&batch.get("labels")?.read()?)?);
    let inputs = [("images", &images as &dyn Input), ("labels", &labels)];
    Ok((measure(gpu, || Ok(trainer.step(&inputs)?.loss))?, trainer.profile(&inputs)?))
}

/// By torchvision's names.
fn resnet18(forward: &mut Forward) -> Result<()> {
    let images = forward.input("images")?;
    let mut x = normed_conv(forward, ["conv1", "bn1"].map(String::from), images, 2)?.relu();
    x = x.max_pool([3, 3], &Window::default().stride([2]).padding([1]));
    for (stage, block) in (1..=4).flat_map(|stage| [(stage, 0), (stage, 1)]) {
        let (names, stride) = (
            |both: [&str; 2]| both.map(|own| format!("layer{stage}.{block}.{own}")),
            if stage > 1 && block == 0 { 2 } else { 1 },
        );
        let hidden = normed_conv(forward, names(["conv1", "bn1"]), x, stride)?.relu();
        let shortcut =
            if stride > 1 { normed_conv(forward, names(["downsample.0", "downsample.1"]), x, stride)? } else { x };
        x = (normed_conv(forward, names(["conv2", "bn2"]), hidden, 1)? + shortcut).relu();
    }
    let logits =
        x.mean([2, 3]).matmul(forward.parameter("fc.weight")?.transpose(0, 1)) + forward.parameter("fc.bias")?;
    forward.graph().output("loss", logits.cross_entropy(forward.input("labels")?).mean(..));
    Ok(())
}

fn normed_conv<'g>(
    forward: &mut Forward<'g>,
    [conv, norm]: [String; 2],
    x: Value<'g>,
    stride: usize,
) -> Result<Value<'g>> {
    let weight = forward.parameter(&format!("{conv}.weight"))?;
    forward.batch_norm(
        &norm,
        x.conv(weight, &Window::default().stride([stride]).padding([weight.dim(2) / 2])),
        0.1,
        1e-5,
    )
}
