//! Trains the network of the demo page's drawing pad, on digits that it draws itself.
//!
//! usage: train_strokes web/demo/src/digits.safetensors

mod drawing;

use drawing::{SIDE, draw};
use fastrand::Rng;
use tilewright::{DType, Forward, Gpu, Result, Tensor, TrainOptions, Trainer, Weights, Window};

const CHANNELS: [usize; 4] = [1, 12, 24, 32];
/// Three poolings leave 3 by 3 pixels.
const FEATURES: usize = CHANNELS[3] * 9;
const STEPS: usize = 3000;
const BATCH: usize = 60;
const HIGHEST_RATE: f32 = 5e-3;
/// The page goes over so many digits again while it learns a symbol.
const REHEARSED: usize = 100;

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (output, mut rng) = (std::env::args().nth(1).ok_or("usage: train_strokes OUTPUT")?, Rng::with_seed(0));
    let mut trainer = Trainer::new(&Gpu::new()?, parameters(&mut rng)?, &TrainOptions::adamw(HIGHEST_RATE), network)?;
    for step in 1..=STEPS {
        let (done, [images, digits]) = (step as f32 / STEPS as f32, batch(BATCH, &mut rng)?);
        trainer.set_learning_rate(HIGHEST_RATE * (10.0 * done).min(1.0 - done))?;
        let loss = trainer.step(&[("images", &images), ("digits", &digits)])?.loss;
        if step % 500 == 0 {
            println!("step {step}: loss {loss:.4}");
        }
    }
    let [images, digits] = batch(1000, &mut rng)?;
    let right = trainer.evaluate(&[("images", &images), ("digits", &digits)])?["right"].as_slice::<i32>()?[0];
    println!("{right} of 1000 new digits are right");

    let ink =
        Vec::from_iter(images.as_slice::<f32>()?[..REHEARSED * SIDE * SIDE].iter().map(|own| (own * 255.0) as u8));
    let rehearsed = ("images".into(), Tensor::new([REHEARSED, 1, SIDE, SIDE], ink)?);
    Ok(Weights::save(output, &[trainer.parameters()?, vec![rehearsed]].concat(), &[])?)
}

fn network(forward: &mut Forward) -> Result<()> {
    let (mut x, digits) = (forward.input("images")?, forward.input("digits")?);
    for layer in 0..3 {
        x = x.conv(forward.parameter(&format!("conv{layer}.weight"))?, &Window::default().padding([1]));
        x = forward
            .batch_norm(&format!("norm{layer}"), x, 0.1, 1e-5)?
            .relu()
            .max_pool([2, 2], &Window::default().stride([2]));
    }
    let features = forward.dropout(x.reshape([x.dim(0), FEATURES]), 0.2);
    let logits = features.matmul(forward.parameter("head.weight")?.transpose(0, 1)) + forward.parameter("head.bias")?;
    // A little label smoothing keeps it from being certain of a scribble.
    let losses = logits.cross_entropy(digits) * 0.99 - logits.log_softmax(1).mean(1) * 0.01;
    forward.graph().output("loss", losses.mean(..));
    forward.graph().output("right", logits.argmax(1).cast(DType::I32).equal(digits).cast(DType::I32).sum(..));
    Ok(())
}

fn parameters(rng: &mut Rng) -> Result<Vec<(String, Tensor)>> {
    let mut weight = |shape: &[usize]| {
        let (len, bound) = (shape.iter().product(), (shape[1..].iter().product::<usize>() as f32).sqrt().recip());
        Tensor::new(shape, Vec::from_iter((0..len).map(|_| (2.0 * rng.f32() - 1.0) * bound)))
    };
    let mut all =
        vec![("head.weight".into(), weight(&[10, FEATURES])?), ("head.bias".into(), Tensor::new([10], [0.0_f32; 10])?)];
    for (layer, &[inputs, outputs]) in CHANNELS.array_windows().enumerate() {
        all.push((format!("conv{layer}.weight"), weight(&[outputs, inputs, 3, 3])?));
        for (part, value) in [("weight", 1.0_f32), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)] {
            all.push((format!("norm{layer}.{part}"), Tensor::new([outputs], vec![value; outputs])?));
        }
    }
    Ok(all)
}

/// The digits take turns.
fn batch(len: usize, rng: &mut Rng) -> Result<[Tensor; 2]> {
    let digits = Vec::from_iter((0..len).map(|place| (place % 10) as i32));
    let pixels = Vec::from_iter(digits.iter().flat_map(|&digit| draw(digit as usize, rng)));
    Ok([Tensor::new([len, 1, SIDE, SIDE], pixels)?, Tensor::new([len], digits)?])
}
