//! What steers a generation: stop texts, penalties, biases, grammars and drafts.

use serde_json::{Value as Json, json};
use tilewright::{GenerateOptions, Grammar, LanguageModel, LanguageOptions, StopReason};

use crate::llama::{END, Llama, VOCABULARY, greedy, ids, random_text, token_of};
use crate::{GPU, PORTABLE};

fn pieces(model: &mut LanguageModel, options: &GenerateOptions) -> (Vec<String>, StopReason) {
    let mut generation = model.generate(&[token_of(b':')], options).unwrap();
    (generation.by_ref().map(|token| token.unwrap().text).collect(), generation.stop_reason().unwrap())
}

#[test]
fn a_stop_text_may_span_tokens_and_none_of_it_is_given() {
    let (mut model, usual) = (Llama::reciting(&["one", "-tw", "o-t", "hree"]).load(&GPU), GenerateOptions::default);
    let mut run = |options| {
        let (pieces, stop) = pieces(&mut model, &options);
        (pieces.join("|"), stop)
    };
    assert_eq!(run(usual().stop("wo-th")), ("one|-t||".into(), StopReason::StopText));
    assert_eq!(run(usual().stop("hr").stop("-th")), ("one|-tw|o|".into(), StopReason::StopText));
    // What only starts like one comes later, even if the answer ends there.
    assert_eq!(run(usual().stop("twice").stop("ee!")), ("on|e-|two-|thr|ee".into(), StopReason::EndOfText));
    assert_eq!(run(usual().stop("twice").max_tokens(2)), ("one|-tw".into(), StopReason::MaxTokens));
    assert!(model.generate(&[1], &usual().stop("")).unwrap_err().to_string().contains("1 to 256 bytes"));
}

#[test]
fn penalties_biases_and_log_probabilities_are_as_on_the_host() {
    let (llama, prompt) = (Llama::random(2, VOCABULARY), random_text(9, 1));
    let favoured = [(40, 6.0), (41, 5.0), (prompt[8], 5.0), (llama_best(&llama, &prompt), f32::NEG_INFINITY)];
    let options = greedy(14)
        .presence_penalty(0.5)
        .frequency_penalty(0.7)
        .repeat_penalty(1.3)
        .repeat_window(4)
        .log_probabilities(3);
    let options = favoured.iter().fold(options, |options, &(token, bias)| options.logit_bias(token, bias));
    for (gpu, options) in [(&*GPU, options.clone()), (&*PORTABLE, options.draft_ngrams())] {
        let mut text = prompt.clone();
        for token in llama.load(gpu).generate(&prompt, &options).unwrap() {
            let (token, logits) = (token.unwrap(), llama.logits(&text, 1));
            let changed = |id: u32| {
                let (own, count) =
                    (logits[id as usize], text[prompt.len()..].iter().filter(|&&own| own == id).count() as f32);
                let own = if text[text.len() - 4..].contains(&id) { (own / 1.3).min(own * 1.3) } else { own };
                own - 0.5 * count.min(1.0) - 0.7 * count
                    + favoured.iter().find(|own| own.0 == id).map_or(0.0, |own| own.1)
            };
            assert_eq!(Some(token.id), (0..VOCABULARY as u32).max_by(|&a, &b| changed(a).total_cmp(&changed(b))));
            let (total, given) =
                (logits.iter().map(|own| own.exp()).sum::<f32>().ln(), token.log_probabilities.unwrap());
            assert_eq!((given.likeliest.len(), given.likeliest[0].0), (3, llama_best(&llama, &text)));
            for (id, number) in given.likeliest.into_iter().chain([(token.id, given.own)]) {
                assert!((number - (logits[id as usize] - total)).abs() < 1e-3);
            }
            text.push(token.id);
        }
        assert!(text.iter().filter(|&&own| own == 40).count() > 1, "{text:?}");
    }
}

fn llama_best(llama: &Llama, text: &[u32]) -> u32 {
    (0..).zip(llama.logits(text, 1)).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
}

#[test]
fn a_random_model_keeps_to_its_grammar() {
    let mut model = Llama::random(1, VOCABULARY + 9).load(&GPU);
    let properties = json!({
        "name": { "type": "string", "maxLength": 4 },
        "age": { "type": "integer", "minimum": 18, "maximum": 99 },
        "pets": { "type": "array", "items": { "enum": ["cat", "dög"] }, "minItems": 1, "maxItems": 2 },
    });
    let schema = Grammar::json_schema(
        json!({ "properties": properties, "required": ["name", "age", "pets"], "type": "object", "additionalProperties": false }),
    );
    let mut answer = |grammar: &Grammar, options: GenerateOptions| {
        let (pieces, stop) = pieces(&mut model, &options.temperature(2.0).grammar(grammar));
        (pieces.concat(), stop)
    };
    for seed in 0..3 {
        let options = || GenerateOptions::default().seed(seed);
        let (text, stop) = answer(&schema, options());
        let person: Json = text.parse().unwrap();
        assert!(stop == StopReason::EndOfText && (18..=99).contains(&person["age"].as_i64().unwrap()), "{text}");
        assert!(
            person["name"].as_str().unwrap().chars().count() <= 4
                && (person["pets"][0] == "cat" || person["pets"][0] == "dög")
        );
        assert_eq!(answer(&schema, options().draft_ngrams()).0, text);

        // The end is tempting, and must wait.
        let (text, _) = answer(&Grammar::regex(" [0-9]{3,9}"), options().logit_bias(END, 100.0));
        assert!(text.len() == 4 && text.strip_prefix(' ').unwrap().parse::<u32>().is_ok(), "{text:?}");
        let (text, _) = answer(&Grammar::lark("start: \"(\" start \")\" | \"x\""), options());
        assert_eq!(text, format!("{}x{}", "(".repeat(text.len() / 2), ")".repeat(text.len() / 2)));
    }
    assert_eq!(answer(&schema, GenerateOptions::default().max_tokens(3)).1, StopReason::MaxTokens);
    let stuck = greedy(1).grammar(&Grammar::regex("q")).logit_bias(token_of(b'q'), f32::NEG_INFINITY);
    assert!(model.generate(&[1], &stuck).unwrap().text().unwrap_err().to_string().contains("bans every token"));
}

#[test]
fn a_grammar_that_cannot_be_kept_is_refused_at_once() {
    let mut model = Llama::saying("a").load(&GPU);
    let grammars = [
        (Grammar::json_schema(json!({ "type": "array", "uniqueItems": true })), "uniqueItems"),
        (Grammar::json_schema(json!({ "$ref": "file:///etc/hostname" })), "file:///etc/hostname"),
        (Grammar::json_schema(json!({ "type": "integer", "minimum": 3, "maximum": 2 })), "minimum"),
        (Grammar::json_schema(json!({ "description": "a".repeat(300_000) })), "past the limit"),
        (
            Grammar::json_schema(json!({ "name": "x", "schema": { "type": "array", "uniqueItems": true } })),
            "uniqueItems",
        ),
        (Grammar::lark("root ::= \"a\""), "GBNF"),
        (Grammar::regex("(a"), "regex"),
        (Grammar::regex("(".repeat(100_000)), "regex"),
        (Grammar::lark("start: nothing"), "nothing"),
        (Grammar::lark(format!("start: {}\"a\"{}", "(".repeat(100_000), ")".repeat(100_000))), "grammar"),
    ];
    for (grammar, cause) in grammars {
        let message = model.generate(&[1], &greedy(1).grammar(&grammar)).unwrap_err().to_string();
        assert!(message.contains(cause) && message.len() < 1000, "{message}");
    }
}

#[test]
fn a_draft_changes_no_token() {
    let llama = Llama::random(2, VOCABULARY);
    let (mut model, same, weaker) = (llama.load(&GPU), llama.load(&GPU), Llama::random(1, VOCABULARY).load(&GPU));
    let short =
        LanguageModel::new(&GPU, &llama.checkpoint().unwrap(), &LanguageOptions::default().context(30)).unwrap();
    let prompt = random_text(7, 2).repeat(3);
    for options in [greedy(30), greedy(30).temperature(0.4).seed(3).logit_bias(50, 4.0).logit_bias(51, 4.0)] {
        let expected = ids(model.generate(&prompt, &options));
        let by_models = [&same, &weaker, &short].map(|draft| options.clone().draft_model(draft));
        for options in by_models.into_iter().chain([options.clone().draft_ngrams()]) {
            // One that is dropped early has read tokens that it never gave.
            assert_eq!(model.generate(&prompt, &options).unwrap().take(3).count(), 3);
            assert_eq!(ids(model.generate(&prompt, &options)), expected);
        }
    }
    let mut other = Llama::random(1, VOCABULARY);
    other.metadata["tokenizer.ggml.tokens"].as_array_mut().unwrap()[3..259].reverse();
    let message = model.generate(&prompt, &greedy(1).draft_model(&other.load(&GPU))).unwrap_err().to_string();
    assert!(message.contains("another tokenizer"), "{message}");
}

#[test]
#[ignore = "needs the references"]
fn conversations_of_layers_that_forget_take_drafts() {
    for name in ["gemma4", "qwen3.5"] {
        let [mut model, same] =
            [0; 2].map(|_| crate::conversations::load(&GPU, name, LanguageOptions::default().chunk(8)));
        let (prompt, options) =
            (random_text(12, 4), greedy(60).temperature(1.0).seed(1).logit_bias(50, 9.0).logit_bias(51, 8.0));
        let expected = ids(model.generate(&prompt, &options));
        assert_eq!(ids(model.generate(&prompt, &options.clone().draft_ngrams())), expected, "{name}");
        assert_eq!(ids(model.generate(&prompt, &options.draft_model(&same))), expected, "{name}");
    }
}
