//! Streams a language model's answer: `cargo run --release --example answer -- "Why is the sky blue?"`.

use std::io::Write;

use tilewright::{GenerateOptions, Gpu, LanguageModel, Message};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let question = std::env::args().nth(1).ok_or("usage: answer QUESTION")?;
    let mut model = LanguageModel::open(&Gpu::new()?, "HuggingFaceTB/SmolLM2-135M-Instruct")?;
    let prompt = model.tokenizer()?.chat(&[Message::user(question)])?;
    for token in model.generate(&prompt, &GenerateOptions::default().max_tokens(200))? {
        print!("{}", token?.text);
        std::io::stdout().flush()?;
    }
    println!();
    Ok(())
}
