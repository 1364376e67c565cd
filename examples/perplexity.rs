//! Prints how well a model predicts a text: `cargo run --release --example perplexity -- MODEL FILE`.

use tilewright::{Gpu, LanguageModel};

/// As many of the text's tokens as are read.
const TOKENS: usize = 1024;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, file] = &arguments[..] else { return Err("usage: perplexity MODEL FILE".into()) };
    let mut model = LanguageModel::open(&Gpu::new()?, model)?;
    let mut text = model.tokenizer()?.encode(&std::fs::read_to_string(file)?)?;
    text.truncate(TOKENS.min(model.context()));

    let logits = model.logits(&text, text.len())?;
    let surprise = |(row, &next): (&[f32], &u32)| {
        row.iter().map(|logit| f64::from(logit - row[next as usize]).exp()).sum::<f64>().ln()
    };
    let total: f64 = logits.as_slice()?.chunks(logits.shape()[1]).zip(&text[1..]).map(surprise).sum();
    println!("{:.3}", (total / (text.len() - 1) as f64).exp());
    Ok(())
}
