//! Language models: their logits, their cache, sampling, stopping and refusals.

use std::collections::BTreeMap;

use serde_json::json;
use tilewright::{
    Cancel, Format, GenerateOptions, Gpu, LanguageModel, LanguageOptions, Message, StopReason, Token, Weights,
};

use crate::llama::{END, Llama, VOCABULARY, token_of};
use crate::{GPU, PORTABLE, relative_error};

fn load(gpu: &Gpu, llama: &Llama, options: &LanguageOptions) -> LanguageModel {
    LanguageModel::new(gpu, &llama.checkpoint().unwrap(), options).unwrap()
}

fn text(len: usize) -> Vec<u32> {
    (0..len).map(|index| (index * index % VOCABULARY) as u32).collect()
}

fn greedy(tokens: usize) -> GenerateOptions {
    GenerateOptions::default().temperature(0.0).end_tokens([]).max_tokens(tokens)
}

fn generate(model: &mut LanguageModel, prompt: &[u32], options: &GenerateOptions) -> (Vec<u32>, StopReason) {
    let mut generation = model.generate(prompt, options).unwrap();
    (generation.by_ref().map(|token| token.unwrap().id).collect(), generation.stop_reason().unwrap())
}

fn error_of(model: &mut LanguageModel, llama: &Llama, text: &[u32], last: usize) -> f32 {
    relative_error(model.logits(text, last).unwrap().as_slice().unwrap(), &llama.logits(text, last))
}

fn likeliest(logits: &[f32]) -> u32 {
    logits.iter().zip(0..).max_by(|a, b| a.0.total_cmp(b.0)).unwrap().1
}

#[test]
fn prefill_in_chunks_and_decode_agree_with_the_host() {
    let (llama, text) = (Llama::random(2, VOCABULARY), text(600));
    for gpu in [&*GPU, &*PORTABLE] {
        let mut model = load(gpu, &llama, &LanguageOptions::default().chunk(50));
        // The last two have more keys than the first plans were made for.
        for (len, last) in [(1, 1), (70, 70), (71, 1), (74, 3), (599, 20), (600, 1), (9, 1)] {
            let error = error_of(&mut model, &llama, &text[..len], last);
            assert!(error < 1e-4, "{error} for the last {last} of {len} on {gpu:?}");
        }
    }
}

#[test]
fn quantising_costs_what_its_bits_allow() {
    let (llama, text) = (Llama::random(1, VOCABULARY), text(20));
    for (format, expected) in [(Format::Q8_0, 1e-3..3e-2), (Format::Q4_0, 3e-2..3e-1)] {
        let mut model = load(&GPU, &llama, &LanguageOptions::default().quantize(format));
        for last in [20, 1] {
            let error = error_of(&mut model, &llama, &text, last);
            assert!(expected.contains(&error), "{error} in {format}");
        }
    }
}

#[test]
fn an_embedding_table_may_be_past_one_binding() {
    let (llama, prompt) = (Llama::random(1, 540_000), [539_999, 7, 524_288]);
    let mut model = load(&PORTABLE, &llama, &LanguageOptions::default());
    assert_eq!(generate(&mut model, &prompt, &greedy(1)).0, [likeliest(&llama.logits(&prompt, 1))]);
    assert!(error_of(&mut model, &llama, &prompt, 1) < 1e-4);
}

#[test]
fn a_kv_cache_grows_with_its_text() {
    let (mut llama, text, gpu) = (Llama::random(1, VOCABULARY), text(1100), crate::fresh_gpu());
    llama.metadata["llama.context_length"] = json!(100_000_000);
    let mut model = load(&gpu, &llama, &LanguageOptions::default());
    assert_eq!(model.context(), 100_000_000);
    for (len, last) in [(500, 1), (513, 1), (1100, 3), (40, 1)] {
        assert!(error_of(&mut model, &llama, &text[..len], last) < 1e-4);
    }
    assert!(gpu.usage().peak_bytes < 64 << 20);
}

#[test]
fn a_layer_is_six_dispatches_of_a_token() {
    let [two, three] = [2, 3].map(|layers| {
        let mut model = load(&GPU, &Llama::random(layers, VOCABULARY), &LanguageOptions::default().context(100));
        model.warm_up(&[1], &greedy(1)).unwrap()
    });
    assert_eq!(three.dispatch_count() - two.dispatch_count(), 6, "{three}");
}

#[test]
fn the_cache_is_reused_as_far_as_a_prompt_agrees_with_it() {
    let llama = Llama::random(2, VOCABULARY);
    let mut model = load(&GPU, &llama, &LanguageOptions::default());
    let first = [text(10), generate(&mut model, &text(10), &greedy(5)).0].concat();
    for (prompt, reused) in [([&first[..], &[5, 6]].concat(), 14), ([&first[..8], &[200]].concat(), 8), (text(5), 4)] {
        let mut generation = model.generate(&prompt, &greedy(1)).unwrap();
        let token = generation.next().unwrap().unwrap().id;
        assert_eq!((generation.reused_tokens(), token), (reused, likeliest(&llama.logits(&prompt, 1))));
    }
    model.clear_cache();
    assert_eq!(model.generate(&first, &greedy(1)).unwrap().reused_tokens(), 0);
}

/// From the third token on, the device reads each before the host has seen it.
#[test]
fn tokens_that_are_read_ahead_are_the_hosts_and_leave_the_cache_sound() {
    let (llama, mut expected) = (Llama::random(2, 300), text(5));
    let mut model = load(&GPU, &llama, &LanguageOptions::default().precision(tilewright::Precision::F32).context(16));
    model.tune().unwrap();
    for _ in 0..11 {
        expected.push(likeliest(&llama.logits(&expected, 1)));
    }
    let options = greedy(99).end_tokens([]);
    let first: Vec<u32> = model.generate(&text(5), &options).unwrap().take(4).map(|own| own.unwrap().id).collect();
    assert_eq!(first, expected[5..9]);
    assert!(error_of(&mut model, &llama, &[&expected[..8], &[7, 8]].concat(), 2) < 1e-4);
    assert_eq!(generate(&mut model, &expected[..9], &options), (expected[9..].to_vec(), StopReason::ContextFull));
}

#[test]
fn a_generation_says_why_it_stopped() {
    let mut model = load(&GPU, &Llama::saying("Hi"), &LanguageOptions::default().context(12));
    let (colons, [h, i]) = (|count| vec![token_of(b':'); count], b"Hi".map(token_of));
    let usual = GenerateOptions::default();
    assert_eq!(generate(&mut model, &colons(1), &usual), (vec![h, i, END], StopReason::EndOfText));
    assert_eq!(generate(&mut model, &colons(1), &usual.clone().end_tokens([h])), (vec![h], StopReason::EndOfText));
    assert_eq!(generate(&mut model, &colons(1), &usual.clone().max_tokens(0)), (vec![], StopReason::MaxTokens));
    assert_eq!(generate(&mut model, &colons(10), &usual), (vec![h, i], StopReason::ContextFull));
    assert_eq!(generate(&mut model, &colons(12), &usual), (vec![], StopReason::ContextFull));

    let cancel = Cancel::default();
    let mut generation = model.generate(&colons(1), &usual.cancel(&cancel)).unwrap();
    assert_eq!(generation.next().unwrap().unwrap().id, h);
    std::thread::spawn(move || cancel.cancel()).join().unwrap();
    assert!(generation.next().is_none() && generation.stop_reason() == Some(StopReason::Cancelled));
}

#[test]
fn text_comes_in_whole_characters() {
    let mut model = load(&GPU, &Llama::saying("é😀!"), &LanguageOptions::default());
    let prompt = model.tokenizer().unwrap().chat(&[Message::user("ü")]).unwrap();
    assert_eq!(model.tokenizer().unwrap().decode(&prompt).unwrap(), "u:üa:");
    let tokens: Vec<Token> =
        model.generate(&prompt, &GenerateOptions::default()).unwrap().map(Result::unwrap).collect();
    assert_eq!(tokens.iter().map(|token| &token.text).collect::<Vec<_>>(), ["", "é", "", "", "", "😀", "!", ""]);
}

#[test]
fn each_sampler_draws_as_often_as_it_should() {
    const DRAWS: usize = 800;
    let chances = [(10, 0.5_f32), (20, 0.3), (30, 0.15), (40, 0.05)];
    let rules = chances.map(|(last, _)| chances.map(|(next, chance)| (last, next, chance.ln())));
    let mut model = load(&GPU, &Llama::with_rules(rules.as_flattened()), &LanguageOptions::default());
    let plain = GenerateOptions::default().temperature(1.0).top_k(0).top_p(1.0).seed(1).max_tokens(DRAWS);
    let cases: [(GenerateOptions, &[f32]); 6] = [
        (plain.clone(), &[0.5, 0.3, 0.15, 0.05]),
        (plain.clone().temperature(2.0), &[0.379, 0.294, 0.208, 0.12]),
        (plain.clone().top_k(3), &[0.526, 0.316, 0.158]),
        (plain.clone().top_p(0.7), &[0.625, 0.375]),
        (plain.clone().min_p(0.2), &[0.526, 0.316, 0.158]),
        (plain.clone().top_k(2).top_p(0.6), &[1.0]),
    ];
    for (options, expected) in cases {
        let mut shares: BTreeMap<u32, f32> = BTreeMap::new();
        for token in generate(&mut model, &[10], &options).0 {
            *shares.entry(token).or_default() += 1.0 / DRAWS as f32;
        }
        // Three standard deviations, or more.
        let is_near = shares.values().zip(expected).all(|(share, expected)| (share - expected).abs() < 0.055);
        assert!(is_near && shares.len() == expected.len(), "{shares:?} by {options:?}");
    }

    let [a, b, c] = [1, 1, 2].map(|seed| generate(&mut model, &[10], &plain.clone().seed(seed).max_tokens(30)));
    assert!(a == b && a != c);
}

#[test]
fn the_repeat_penalty_is_off_unless_asked_for() {
    let rules = [10, 20, 30].map(|last| [(last, 10, 3.0), (last, 20, 2.0), (last, 30, 1.75)]);
    let mut model = load(&GPU, &Llama::with_rules(rules.as_flattened()), &LanguageOptions::default());
    assert_eq!(generate(&mut model, &[10], &greedy(4)).0, [10; 4]);
    assert_eq!(generate(&mut model, &[10], &greedy(4).repeat_penalty(2.0)).0, [20, 30, 10, 10]);
    assert_eq!(generate(&mut model, &[10], &greedy(4).repeat_penalty(2.0).repeat_window(1)).0, [20, 10, 20, 10]);
}

#[test]
fn the_penalty_counts_a_token_that_is_read_ahead() {
    // Each letter likes the earlier ones best, so only a penalty on all of the window moves on.
    let letters = [b'a', b'b', b'c', b'd', b'e'].map(token_of);
    let rules = letters.map(|last| (0..).zip(letters).map(move |(place, next)| (last, next, 10.0 - place as f32)));
    let mut model = load(&GPU, &Llama::with_rules(&Vec::from_iter(rules.into_iter().flatten())), &Default::default());
    for (window, expected) in [(usize::MAX, [1, 2, 3, 4, 0]), (2, [1, 2, 0, 1, 2]), (1, [1, 0, 1, 0, 1])] {
        let options = greedy(5).repeat_penalty(9.0).repeat_window(window);
        assert_eq!(generate(&mut model, &letters[..1], &options).0, expected.map(|place| letters[place]), "{window}");
    }
}

#[test]
fn sampling_starts_from_the_models_own_settings() {
    let mut llama = Llama::random(1, VOCABULARY);
    let tokens = |llama: &Llama, options: GenerateOptions| {
        generate(&mut load(&GPU, llama, &Default::default()), &text(5), &options.seed(3).end_tokens([]).max_tokens(24))
            .0
    };
    let usual = GenerateOptions::default;
    let own = || usual().temperature(3.0).top_k(9).top_p(0.8).min_p(0.3).repeat_penalty(1.5).repeat_window(4);
    let expected = [tokens(&llama, own()), tokens(&llama, own().top_k(2)), tokens(&llama, usual())];
    assert!(expected[0] != expected[1] && expected[0] != expected[2]);
    let settings =
        json!({ "temp": 3.0, "top_k": 9, "top_p": 0.8, "min_p": 0.3, "penalty_repeat": 1.5, "penalty_last_n": 4 });
    for (key, value) in settings.as_object().unwrap() {
        llama.metadata[format!("general.sampling.{key}")] = value.clone();
    }
    assert_eq!([tokens(&llama, usual()), tokens(&llama, usual().top_k(2))], expected[..2]);
}

#[test]
fn a_model_that_cannot_run_is_refused_with_its_cause() {
    let refusal = |change: &dyn Fn(&mut Llama)| {
        let mut llama = Llama::random(1, VOCABULARY);
        change(&mut llama);
        let mut model = LanguageModel::new(&GPU, &llama.checkpoint()?, &LanguageOptions::default())?;
        let prompt = model.tokenizer()?.chat(&[Message::user("")])?;
        model.generate(&prompt, &greedy(1))?.next().unwrap()
    };
    let settings = [
        ("general.architecture", json!("mamba")),
        ("llama.expert_count", json!(8)),
        ("llama.attention.causal", json!(false)),
        ("general.sampling.top_p", json!(2)),
        ("llama.block_count", json!(2)),
        ("llama.block_count", json!(1 << 30)),
        ("llama.attention.head_count", json!(0)),
        ("llama.attention.head_count_kv", json!(3)),
        ("llama.feed_forward_length", json!(128)),
        ("llama.context_length", json!("long")),
        ("llama.rope.scaling.type", json!("spiral")),
        ("general.alignment", json!(1 << 20)),
        ("tokenizer.ggml.model", json!("none")),
        ("tokenizer.ggml.model", json!("gpt2")),
        ("tokenizer.chat_template", json!("{{ raise_exception('no') }}")),
    ];
    let mut errors = Vec::from(settings.map(|(key, value)| refusal(&|llama| llama.metadata[key] = value.clone())));
    errors.push(refusal(&|llama| _ = llama.tensors.insert("blk.0.extra.weight".into(), (vec![8], vec![0.0; 8]))));
    errors.push(refusal(&|llama| {
        let merging = [("model", json!("gpt2")), ("pre", json!("qwen2")), ("merges", json!(["<unk> <unk>"]))];
        merging.into_iter().for_each(|(key, value)| llama.metadata[format!("tokenizer.ggml.{key}")] = value);
    }));
    errors.push(refusal(&|llama| {
        ["split.count", "split.tensors.count"].into_iter().for_each(|key| llama.metadata[key] = json!(12));
    }));
    errors.push(refusal(&|llama| _ = llama.tensors.insert("rope_freqs.weight".into(), (vec![8], vec![0.0; 8]))));
    errors.push(refusal(&|llama| llama.tensors.get_mut("output_norm.weight").unwrap().1[0] = f32::NAN));
    insta::assert_snapshot!(errors.into_iter().map(|error| error.unwrap_err().to_string() + "\n").collect::<String>());
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let llama = Llama::random(1, VOCABULARY);
    let mut model = load(&GPU, &llama, &LanguageOptions::default().context(8));
    let errors = [
        LanguageModel::new(&GPU, &llama.checkpoint().unwrap(), &LanguageOptions::default().context(1025)).unwrap_err(),
        LanguageModel::new(&GPU, &llama.checkpoint().unwrap(), &LanguageOptions::default().quantize(Format::Q6_K))
            .unwrap_err(),
        llama.checkpoint().unwrap().memory(&LanguageOptions::default().cache_format(Format::Q4_0)).unwrap_err(),
        model.generate(&[], &greedy(1)).unwrap_err(),
        model.generate(&text(9), &greedy(1)).unwrap_err(),
        model.generate(&[260], &greedy(1)).unwrap_err(),
        model.generate(&[1], &greedy(1).temperature(f32::NAN)).unwrap_err(),
        model.generate(&[1], &greedy(1).top_p(1.5)).unwrap_err(),
        model.logits(&[1], 2).unwrap_err(),
    ];
    insta::assert_snapshot!(errors.map(|error| error.to_string()).join("\n"));
}

#[test]
fn a_damaged_file_never_panics() {
    let (whole, mut rng) = (Llama::random(1, VOCABULARY).gguf(), fastrand::Rng::with_seed(0));
    for len in [4, 23, 100, 3000, 6000, whole.len() - 1] {
        let error = Weights::from_bytes(whole[..len].to_vec()).unwrap_err().to_string();
        assert!(error.contains("cut short"), "{error}");
    }
    let opens = |_: &usize| {
        let mut file = whole.clone();
        file[rng.usize(..7000)] = rng.u8(..);
        let checkpoint = Weights::from_bytes(file).and_then(|weights| tilewright::Checkpoint::from_gguf(&weights));
        checkpoint.and_then(|checkpoint| LanguageModel::new(&GPU, &checkpoint, &LanguageOptions::default())).is_ok()
    };
    assert!((100..900).contains(&(0..1000).filter(opens).count()));
}

#[test]
fn what_a_gguf_file_leaves_unsaid_is_as_in_llama_cpp() {
    let mut llama = Llama::random(1, VOCABULARY + 2);
    let metadata = llama.metadata.as_object_mut().unwrap();
    metadata.retain(|key, _| !key.ends_with("_token_id"));
    for (key, more) in [("tokens", [json!("<|im_end|>"), json!("[PAD261]")]), ("token_type", [json!(1), json!(5)])] {
        metadata[&format!("tokenizer.ggml.{key}")].as_array_mut().unwrap().extend(more);
    }
    metadata["tokenizer.chat_template"] = json!("{{ messages[0].content | tojson }}\r<|im_end|>");
    for (key, value) in [("type", json!("yarn")), ("factor", json!(4)), ("original_context_length", json!(1024))] {
        metadata.insert(format!("llama.rope.scaling.{key}"), value);
    }
    let checkpoint = llama.checkpoint().unwrap();
    let (tokenizer, spelt) = (checkpoint.tokenizer().unwrap(), b"\"<'\"\n".map(token_of));
    assert_eq!(tokenizer.chat(&[Message::user("<'")]).unwrap(), [&[1][..], &spelt, &[260]].concat());
    assert_eq!(tokenizer.decode(&[261, 260]).unwrap(), "");
    assert_eq!((checkpoint.end_tokens(), checkpoint.context_limit()), (&[END, 260][..], 4096));
}
