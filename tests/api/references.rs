//! Packed formats and language models, against what `tests/conformance/language/references.py` has written.

use std::path::PathBuf;

use serde_json::{Value as Json, json};
use tilewright::{
    Checkpoint, Constant, DType, Format, GenerateOptions, Gpu, LanguageModel, LanguageOptions, Message, Precision,
    Repository, Tensor, Tokenizer, Weights,
};

use crate::llama::{Llama, VOCABULARY};
use crate::{GPU, PORTABLE, evaluate, relative_error, vector};

pub fn folder() -> PathBuf {
    std::env::var_os("TILEWRIGHT_REFERENCES").expect("scripts/test --ci writes the references").into()
}

fn floats(constant: &Constant) -> Vec<f32> {
    constant.read().unwrap().cast(DType::F32).to_vec().unwrap()
}

/// A product and a sum may be rounded once or twice.
fn assert_close(name: &str, got: &[f32], expected: &[f32]) {
    let differs = |(a, b): &(&f32, &f32)| !(a == b || a.is_nan() && b.is_nan() || (*a - *b).abs() <= 2e-6);
    assert_eq!((got.len(), got.iter().zip(expected).find(differs)), (expected.len(), None), "{name}");
}

#[test]
#[ignore = "needs the references"]
fn each_format_reads_as_in_gguf_and_ml_dtypes() {
    let mut checked = 0;
    for file in ["formats.gguf", "formats.safetensors"] {
        let weights = Weights::open(folder().join(file)).unwrap();
        for name in weights.names().filter_map(|name| name.strip_suffix(".values")) {
            let (packed, values) = (weights.get(name).unwrap(), weights.get(&format!("{name}.values")).unwrap());
            let expected = floats(&values);
            assert_close(name, &floats(&packed), &expected);
            for gpu in [&*GPU, &*PORTABLE] {
                let read = evaluate(gpu, &[&vector([1.0_f32])], |g, x| g.constant(&packed).cast(DType::F32) * x[0]);
                assert_close(name, read.as_slice().unwrap(), &expected);
            }
            let &[_, k] = packed.shape() else { continue };
            let x = Tensor::new([k], (0..k).map(|i| (i as f32).sin()).collect::<Vec<_>>()).unwrap();
            let dot = |row: &[f32]| {
                row.iter().zip(x.as_slice::<f32>().unwrap()).map(|(&a, &b)| f64::from(a * b)).sum::<f64>() as f32
            };
            let product = evaluate(&GPU, &[&x], |g, x| g.constant(&packed).cast(DType::F32).matmul(x[0]));
            assert!(
                relative_error(product.as_slice().unwrap(), &expected.chunks(k).map(dot).collect::<Vec<_>>()) < 1e-5,
                "{name}"
            );
            checked += 1;
        }
    }
    assert_eq!(checked, 27);
}

#[test]
#[ignore = "needs the references"]
fn floats_are_packed_as_in_gguf() {
    let weights = Weights::open(folder().join("formats.gguf")).unwrap();
    for format in [Format::Q8_0, Format::Q4_0] {
        let own = weights.get("floats").unwrap().pack(format).unwrap();
        assert_eq!(floats(&own), floats(&weights.get(&format!("floats.{format:?}")).unwrap()), "{format}");
    }
}

fn ids(list: &Json) -> Vec<u32> {
    list.as_array().unwrap().iter().map(|id| id.as_u64().unwrap() as u32).collect()
}

fn read(name: &str) -> Json {
    std::fs::read_to_string(folder().join(name)).unwrap().parse().unwrap()
}

fn messages(chat: &Json) -> Vec<Message> {
    let message = |turn: &Json| Message::new(turn[0].as_str().unwrap(), turn[1].as_str().unwrap());
    chat.as_array().unwrap().iter().map(message).collect()
}

/// Gives the prompt, which is the last of the texts.
fn check_tokens(tokenizer: &Tokenizer, case: &Json) -> Vec<u32> {
    let texts = case["texts"].as_array().unwrap();
    for own in texts {
        let (text, expected) = (own[0].as_str().unwrap(), ids(&own[1]));
        assert_eq!(tokenizer.encode(text).unwrap(), expected, "{tokenizer:?}: {text:?}");
        let decoded = tokenizer.decode(&expected).unwrap();
        match own[2].as_str() {
            Some(peers) => assert_eq!(decoded, peers, "{tokenizer:?}"),
            // SentencePiece puts a space after each added token.
            None => assert_eq!(decoded.replace("<think> ", "<think>"), text, "{tokenizer:?}"),
        }
    }
    for pair in case["chats"].as_array().unwrap() {
        assert_eq!(tokenizer.chat(&messages(&pair[0])).unwrap(), ids(&pair[1]), "{tokenizer:?}: {}", pair[0]);
    }
    ids(&texts[texts.len() - 1][1])
}

#[test]
#[ignore = "needs the references"]
fn tokenizers_are_built_as_by_auto_tokenizer() {
    for case in read("classes.json").as_array().unwrap() {
        let mut repository = Repository::new(folder().join("classes").join(case["model"].as_str().unwrap()));
        check_tokens(&Tokenizer::from_repository(&mut repository).unwrap(), case);
    }
}

#[test]
#[ignore = "needs the references"]
fn templates_render_as_in_transformers() {
    let (cases, mut llama) = (read("templates.json"), Llama::random(1, VOCABULARY));
    let mut differences = Vec::new();
    for pair in cases["templates"].as_array().unwrap() {
        llama.metadata["tokenizer.chat_template"] = pair[0].clone();
        let tokenizer = llama.checkpoint().unwrap().tokenizer().unwrap().clone();
        let text = tokenizer.chat(&messages(&cases["chat"])).and_then(|tokens| tokenizer.decode(&tokens));
        if !text.as_ref().is_ok_and(|text| pair[1] == *text) {
            differences.push(format!("{} gives {text:?}, not {}", pair[0], pair[1]));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs the references"]
fn sampling_starts_from_generation_config() {
    let model = tempfile::tempdir().unwrap();
    for name in ["config.json", "model.safetensors"] {
        std::fs::copy(folder().join("llama2").join(name), model.path().join(name)).unwrap();
    }
    let tokens = |settings: Json, options: GenerateOptions| {
        std::fs::write(model.path().join("generation_config.json"), settings.to_string()).unwrap();
        let (mut model, options) = (LanguageModel::open(&GPU, model.path()).unwrap(), options.seed(1).end_tokens([]));
        Vec::from_iter(model.generate(&[5, 6], &options.max_tokens(90)).unwrap().map(|token| token.unwrap().id))
    };
    let usual = GenerateOptions::default;
    let cases = [
        (json!({ "do_sample": false, "temperature": 2.0 }), usual(), usual().temperature(0.0)),
        (json!({ "do_sample": false, "top_k": 3 }), usual().temperature(2.0), usual().temperature(2.0).top_k(3)),
        (json!({ "do_sample": true, "top_p": 0.5 }), usual(), usual().temperature(1.0).top_k(50).top_p(0.5)),
        (
            json!({ "repetition_penalty": 9.0, "top_k": -1 }),
            usual(),
            usual().repeat_penalty(9.0).repeat_window(999).top_k(0),
        ),
    ];
    for (settings, given, same) in cases {
        let expected = tokens(json!({}), same);
        assert_ne!(tokens(json!({}), given.clone()), expected, "{settings}");
        assert_eq!(tokens(settings.clone(), given), expected, "{settings}");
    }
}

/// `runs` are the devices, each with whether it uses half precision. With `TILEWRIGHT_ONE_IN`, models take turns at
/// them, and up to half are only tokenized.
fn check_models(group: &str, runs: &[(&Gpu, bool)]) {
    let cases = read(&format!("{group}.json"));
    let all_logits = Weights::open(folder().join(format!("{group}.safetensors"))).unwrap();
    let mut wrong = Vec::from_iter(cases[0].is_null().then(|| "there are no cases".to_owned()));
    for (turn, case) in cases.as_array().unwrap().iter().enumerate() {
        let name = case["model"].as_str().unwrap();
        let checkpoint =
            Checkpoint::open(if case["is_on_hub"] == true { name.into() } else { folder().join(name) }).unwrap();
        let (prompt, expected, greedy) =
            (check_tokens(checkpoint.tokenizer().unwrap(), case), all_logits.get(name).unwrap(), ids(&case["greedy"]));
        let (rows, expected) = (expected.shape()[0], floats(&expected));
        let step = std::env::var("TILEWRIGHT_ONE_IN").map_or(1, |step| (2 * runs.len()).min(step.parse().unwrap()));
        for &(gpu, half) in runs.iter().skip(turn % step).step_by(step) {
            // The prompt is longer than a chunk, and than all that a sliding layer holds.
            let options = LanguageOptions::default().chunk(if group == "tiny" { 20 } else { 512 });
            let precision = if half { Precision::F16 } else { Precision::F32 };
            let options = options.precision(precision).context(checkpoint.context_limit());
            let mut model = LanguageModel::new(gpu, &checkpoint, &options).unwrap();
            let mut logits = |last| model.logits(&prompt, last).unwrap().to_vec::<f32>().unwrap();
            let (prefill, decode) = (logits(prompt.len()), logits(1));
            let end = |logits: &'_ [f32], rows: usize| logits[logits.len() - rows * decode.len()..].to_vec();
            let errors = [relative_error(&end(&prefill, rows), &expected), relative_error(&decode, &end(&expected, 1))];
            println!("{name}, half: {half}: prefill {:.1e}, decode {:.1e}", errors[0], errors[1]);
            // llama.cpp looks GELU up in a table of f16.
            let peers_own = if name.starts_with("gemma") && name.ends_with(".gguf") { 2e-3 } else { 1e-4 };
            if !errors.iter().all(|&error| error < if half { 1e-2 } else { peers_own }) {
                wrong.push(format!("{name} on {gpu:?}, half: {half}, is off by {errors:?}"));
            }

            // A random model's likeliest tokens are so close that half precision may swap them.
            if !half || group != "tiny" {
                model.clear_cache();
                let options = GenerateOptions::default().temperature(0.0).end_tokens([]).max_tokens(greedy.len());
                let tokens: Vec<u32> =
                    model.generate(&prompt, &options).unwrap().map(|token| token.unwrap().id).collect();
                wrong.extend((tokens != greedy).then(|| format!("{name} on {gpu:?} says {tokens:?}, not {greedy:?}")));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs the references"]
fn tiny_models_agree_with_transformers_and_llama_cpp() {
    check_models("tiny", &[(&GPU, false), (&GPU, true), (&PORTABLE, false)]);
}

#[test]
#[ignore = "needs the references"]
fn smollm_agrees_with_transformers_and_llama_cpp() {
    check_models("smollm", &[(&GPU, false), (&GPU, true)]);
}

#[test]
#[ignore = "needs the large references"]
fn granite_agrees_with_transformers_and_llama_cpp() {
    check_models("granite", &[(&GPU, false), (&GPU, true)]);
}

#[test]
#[ignore = "needs the hub"]
fn a_model_on_the_hub_is_inspected_by_its_headers() {
    let (home, mut command) =
        (tempfile::tempdir().unwrap(), std::process::Command::new(env!("CARGO_BIN_EXE_tilewright")));
    command.args(["inspect", "HuggingFaceTB/SmolLM2-135M-Instruct", "--json"]).env("HF_HUB_CACHE", home.path());
    let mut inspect = || serde_json::from_slice::<serde_json::Value>(&command.output().unwrap().stdout).unwrap();
    // Its vectors are bf16, and count as f32.
    assert_eq!(inspect()["memory"]["weights_bytes"], 2 * 134_515_008 + 2 * 61 * 576);
    let blobs = std::fs::read_dir(home.path().join("models--HuggingFaceTB--SmolLM2-135M-Instruct/blobs")).unwrap();
    assert!(blobs.map(|blob| blob.unwrap().metadata().unwrap().len()).sum::<u64>() < 10 << 20);

    let past = command.args(["--context", "9000"]).output().unwrap().stdout;
    let past = serde_json::from_slice::<serde_json::Value>(&past).unwrap();
    assert!(past["can_run"] == false && past["model"]["context_limit"] == 8192, "{}", past["problem"]);
}
