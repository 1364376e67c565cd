//! A language model's cache as its text grows, is edited and goes back, in the families whose layers forget.

use tilewright::{Checkpoint, Format, Gpu, GpuOptions, LanguageModel, LanguageOptions, Precision};

use crate::llama::greedy;
use crate::references::folder;
use crate::{GPU, PORTABLE, fresh_gpu, kept, relative_error};

pub fn load(gpu: &Gpu, name: &str, options: LanguageOptions) -> LanguageModel {
    LanguageModel::new(gpu, &Checkpoint::open(folder().join(name)).unwrap(), &options.precision(Precision::F32))
        .unwrap()
}

fn logits(model: &mut LanguageModel, text: &[u32]) -> Vec<f32> {
    model.logits(text, 1).unwrap().to_vec().unwrap()
}

fn text(len: usize, rng: &mut fastrand::Rng) -> Vec<u32> {
    (0..len).map(|_| rng.u32(..600)).collect()
}

#[test]
#[ignore = "needs the references"]
fn an_edited_text_gives_what_a_fresh_reading_does() {
    for name in ["gemma4", "qwen3.5", "lfm2/f32.gguf"] {
        let [mut edited, mut fresh] = [8, 256].map(|chunk| load(&GPU, name, LanguageOptions::default().chunk(chunk)));
        let (mut rng, mut said) = (fastrand::Rng::with_seed(1), Vec::new());
        for turn in 0..14 {
            let cut = [0, 0, 1, 3, 9, 40][rng.usize(..6)];
            said.truncate(said.len().saturating_sub(cut).min(200));
            said.extend(text(rng.usize(1..30), &mut rng));
            // It is dropped early, with a token read ahead.
            let answer: Vec<u32> =
                edited.generate(&said, &greedy(9)).unwrap().take(rng.usize(1..6)).map(|own| own.unwrap().id).collect();
            fresh.clear_cache();
            let all = fresh.logits(&[&said[..], &answer].concat(), answer.len() + 1).unwrap().to_vec::<f32>().unwrap();
            let rows = Vec::from_iter(all.chunks(all.len() / (answer.len() + 1)));
            for (&token, row) in answer.iter().zip(&rows) {
                assert!(row.iter().all(|&other| other < row[token as usize] + 1e-3), "{name}, turn {turn}");
            }
            said.extend(answer);
            if turn % 3 == 0 {
                let error = relative_error(&logits(&mut edited, &said), rows[rows.len() - 1]);
                assert!(error < 1e-4, "{error} for {name}, turn {turn}");
            }
        }
    }
}

#[test]
#[ignore = "needs the references"]
fn a_recurrent_model_goes_on_from_its_state_or_its_checkpoint() {
    let (mut model, mut rng) = (load(&GPU, "qwen3.5", LanguageOptions::default()), fastrand::Rng::with_seed(2));
    let mut turn = |said: &[u32]| {
        let mut generation = model.generate(said, &greedy(3)).unwrap();
        (Vec::from_iter(generation.by_ref().map(|own| own.unwrap().id)), generation.reused_tokens())
    };
    let first = text(40, &mut rng);
    let second = [&first[..], &turn(&first).0, &text(17, &mut rng)].concat();
    assert_eq!(turn(&second).1, 42);
    // A template drops the answer's reasoning, and rewrites the end of its prompt.
    assert_eq!(turn(&[&second[..58], &text(10, &mut rng)].concat()).1, 56);
    assert_eq!(turn(&[&second[..20], &text(10, &mut rng)].concat()).1, 0);
}

#[test]
#[ignore = "needs the references"]
fn a_cache_of_eight_bits_costs_what_its_bits_allow() {
    let said = text(70, &mut fastrand::Rng::with_seed(3));
    for (gpu, name) in [(&*GPU, "qwen3"), (&*PORTABLE, "gpt-oss"), (&*GPU, "llama2")] {
        let usual = LanguageOptions::default().chunk(32);
        let [mut exact, mut packed] = [usual.clone(), usual.cache_format(Format::Q8_0)].map(|own| load(gpu, name, own));
        for len in [69, 70] {
            let error = relative_error(&logits(&mut packed, &said[..len]), &logits(&mut exact, &said[..len]));
            assert!((1e-4..5e-2).contains(&error), "{error} for {name}");
        }
    }
}

#[test]
#[ignore = "needs the references"]
fn a_sliding_layer_holds_only_its_window_and_the_estimate_knows() {
    let bytes = |name: &str, context| {
        let options = LanguageOptions::default().chunk(8).context(context);
        Checkpoint::open(folder().join(name)).unwrap().memory(&options).unwrap()
    };
    assert!(bytes("mistral", 256).cache > bytes("mistral", 128).cache);
    assert_eq!(bytes("mistral-window", 256), bytes("mistral-window", 128));

    let gpu = fresh_gpu();
    let mut model = load(&gpu, "mistral-window", LanguageOptions::default().chunk(8));
    let said = text(250, &mut fastrand::Rng::with_seed(4));
    let [early, late] = [90, 250].map(|len| {
        logits(&mut model, &said[..len]);
        gpu.usage().bytes
    });
    assert!(late < early + early / 10 && late < bytes("mistral-window", 256).total(), "{early}, then {late}");
}

#[test]
#[ignore = "needs the references"]
fn a_cache_that_cannot_grow_gives_the_right_tokens_or_an_error() {
    let said = text(506, &mut fastrand::Rng::with_seed(5));
    let answer = |model: &mut LanguageModel, said: &[u32]| -> tilewright::Result<Vec<u32>> {
        model.generate(said, &greedy(12))?.map(|token| Ok(token?.id)).collect()
    };
    // Its cache first grows at 512 tokens, which is past its own limit.
    let longer = tempfile::tempdir().unwrap();
    std::fs::copy(folder().join("qwen2/model.safetensors"), longer.path().join("model.safetensors")).unwrap();
    let config = std::fs::read_to_string(folder().join("qwen2/config.json")).unwrap();
    std::fs::write(longer.path().join("config.json"), config.replace("embeddings\": 256", "embeddings\": 4096"))
        .unwrap();
    let (gpu, name, options) = (fresh_gpu(), longer.path().to_str().unwrap(), || LanguageOptions::default().chunk(32));
    let mut model = load(&gpu, name, options());
    let short = answer(&mut model, &said[..490]).unwrap();
    let (before, long) = (gpu.usage().peak_bytes, answer(&mut model, &said).unwrap());
    let outcomes = [1, 4, 7].map(|eighths| {
        let budget = before + (gpu.usage().peak_bytes - before) * eighths / 8;
        let mut model =
            load(&kept(|| Gpu::with_options(&GpuOptions::default().memory_budget(budget))), name, options());
        let outcome = answer(&mut model, &said).map(|own| assert_eq!(own, long)).is_ok();
        assert_eq!(answer(&mut model, &said[..490]).unwrap(), short);
        outcome
    });
    assert!(!outcomes[0] && outcomes[2], "{outcomes:?}");
}
