//! Trains the network of `tilewright demo`, and saves it with the images that it never saw.
//!
//! usage: train_digits optdigits.tes src/bin/tilewright/digits.safetensors
//!
//! Data: E. Alpaydin and C. Kaynak (1998), Optical Recognition of Handwritten Digits, UCI Machine Learning Repository,
//! CC BY 4.0. Each line of its `optdigits.tes` has 64 pixels from 0 to 16, and then the digit.

use tilewright::{DType, Gpu, Tensor, TrainOptions, Trainer, Weights};

const PIXELS: usize = 64;
const HIDDEN: usize = 64;
const HELD_OUT: usize = 360;
const STEPS: usize = 3000;

type Row = Vec<u8>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, data, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: train_digits DATA OUTPUT".into());
    };
    let row = |line: &str| line.split(',').map(str::parse).collect::<Result<Row, _>>();
    let mut rows = std::fs::read_to_string(data)?.lines().map(row).collect::<Result<Vec<_>, _>>()?;
    if rows.len() <= HELD_OUT || rows.iter().any(|row| row.len() != PIXELS + 1) {
        return Err(format!("{data} must have over {HELD_OUT} lines of {PIXELS} pixels and a digit").into());
    }
    let mut rng = fastrand::Rng::with_seed(0);
    rng.shuffle(&mut rows);
    let (held_out, learnt) = rows.split_at(HELD_OUT);

    let mut small = |shape: &[usize]| {
        Tensor::new(shape, Vec::from_iter((0..shape.iter().product()).map(|_| (rng.f32() - 0.5) / 4.0)))
    };
    let parameters = [
        ("hidden.weight", small(&[PIXELS, HIDDEN])?),
        ("hidden.bias", small(&[HIDDEN])?),
        ("output.weight", small(&[HIDDEN, 10])?),
        ("output.bias", small(&[10])?),
    ];
    let mut trainer =
        Trainer::new(&Gpu::new()?, parameters, &TrainOptions::adamw(1e-2).weight_decay(0.1), |forward| {
            let (images, labels) = (forward.input("images")?.cast(DType::F32), forward.input("labels")?);
            let hidden =
                (images.matmul(forward.parameter("hidden.weight")?) + forward.parameter("hidden.bias")?).relu();
            let logits = forward.dropout(hidden, 0.2).matmul(forward.parameter("output.weight")?)
                + forward.parameter("output.bias")?;
            forward.graph().output("loss", logits.cross_entropy(labels).mean(..));
            forward.graph().output("right", logits.argmax(1).equal(labels).cast(DType::I32).sum(..));
            Ok(())
        })?;
    for step in 0..STEPS {
        let [images, labels] = tensors(&Vec::from_iter((0..64).map(|_| learnt[rng.usize(..learnt.len())].clone())))?;
        trainer.set_learning_rate(1e-2 * (1.0 - step as f32 / STEPS as f32))?;
        trainer.step(&[("images", &images), ("labels", &labels)])?;
    }

    let [images, labels] = tensors(held_out)?;
    let right = trainer.evaluate(&[("images", &images), ("labels", &labels)])?["right"].as_slice::<i32>()?[0];
    println!("{right} of {HELD_OUT} held-out images are right");
    Ok(Weights::save(
        output,
        &[trainer.parameters()?, vec![("images".into(), images), ("labels".into(), labels)]].concat(),
        &[],
    )?)
}

/// Sixteenths are exact in f16.
fn tensors(rows: &[Row]) -> tilewright::Result<[Tensor; 2]> {
    let pixels = Vec::from_iter(rows.iter().flat_map(|row| &row[..PIXELS]).map(|&ink| f32::from(ink) / 16.0));
    let labels = Vec::from_iter(rows.iter().map(|row| i64::from(row[PIXELS])));
    Ok([Tensor::new([rows.len(), PIXELS], pixels)?.cast(DType::F16), Tensor::new([rows.len()], labels)?])
}
