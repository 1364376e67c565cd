//! What the faster kinds of arithmetic cost a real language model. It is downloaded.

use crate::kernels::Capabilities;
use crate::{Checkpoint, Format, Gpu, GpuOptions, LanguageModel, LanguageOptions, Precision};

const TOKENS: usize = 384;

fn perplexity(gpu: &Gpu, checkpoint: &Checkpoint, options: &LanguageOptions) -> f64 {
    let mut model = LanguageModel::new(gpu, checkpoint, options).unwrap();
    let words = Vec::from_iter(include_str!("../../LICENSE-APACHE").split_whitespace()).join(" ");
    let text = &checkpoint.tokenizer().unwrap().encode(&words).unwrap()[..TOKENS];
    let logits = model.logits(text, TOKENS).unwrap();
    let surprise = |(row, &next): (&[f32], &u32)| {
        row.iter().map(|logit| f64::from(logit - row[next as usize]).exp()).sum::<f64>().ln()
    };
    let total: f64 = logits.as_slice().unwrap().chunks(logits.shape()[1]).zip(&text[1..]).map(surprise).sum();
    (total / (TOKENS - 1) as f64).exp()
}

#[test]
#[ignore = "takes minutes on a software adapter"]
fn integer_dots_raise_it_by_a_hundredth_at_most() {
    let with_dots = |own| Capabilities { integer_dots: true, cooperative: None, ..own };
    let gpu = crate::block_on(Gpu::pretending(&GpuOptions::default(), with_dots)).unwrap();
    let checkpoint = Checkpoint::open("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
    for format in [Format::Q8_0, Format::Q4_0] {
        let options = |precision| LanguageOptions::default().quantize(format).precision(precision);
        let [exact, rounded] = [Precision::F32, Precision::F16].map(|own| perplexity(&gpu, &checkpoint, &options(own)));
        println!("{format}: {exact:.4} in f32, and {rounded:.4} on integer dots");
        assert!(rounded != exact && rounded < exact * 1.01);
    }
}
