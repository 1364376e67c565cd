//! Sentence encoders: their pooling, prompts and limits, and where those are found.

use std::path::Path;
use std::process::Command;

use serde_json::{Value as Json, json};
use tilewright::{EmbedOptions, Embedder, Pooling, Repository, Tensor};

use crate::command::{COMMAND, outcome, piped};
use crate::mirror::{Files, Mirror, Mood};
use crate::writer::{Message, model, node, weight};
use crate::{GPU, relative_error};

/// The vectors of the words `a`, `b` and `c`. Any other word, and padding, is `a`.
const TABLE: [[f32; 3]; 3] = [[1.0, 0.0, 0.25], [0.0, 2.0, 0.0], [0.0, 0.0, 300.0]];

/// `nodes` lead from each token's row of the table, `x`, to `output`.
pub fn onnx(nodes: &[&str], output: &str, inputs: &[&str]) -> Vec<u8> {
    let nodes = Vec::from_iter(["x = Gather table input_ids"].iter().chain(nodes).map(|text| node(text)));
    let weights =
        [weight("table", &Tensor::new([3, 3], TABLE.concat()).unwrap()), weight("one", &crate::vector([1_i64]))];
    let of_i64 = |name: &&str| {
        Message::default().with(1, name).with(2, Message::default().with(1, Message::default().int(1, 7)))
    };
    [
        model(&[], &weights, &nodes, output),
        Message::default().with(7, Message::default().all(11, inputs.iter().map(of_i64))).0,
    ]
    .concat()
}

pub const MASKED: [&str; 2] = ["input_ids", "attention_mask"];

/// An export, with these settings.
pub fn encoder(settings: &[(&str, Json)]) -> Files {
    let words = json!({ "type": "WordLevel", "vocab": { "a": 0, "b": 1, "c": 2 }, "unk_token": "a" });
    let tokenizer = ("tokenizer.json", json!({ "model": words, "pre_tokenizer": { "type": "WhitespaceSplit" } }));
    let model = onnx(&["last_hidden_state = Identity x"], "last_hidden_state texts tokens 3", &MASKED);
    files(&[settings, &[tokenizer]].concat()).into_iter().chain([("onnx/model.onnx".into(), model)]).collect()
}

fn files(settings: &[(&str, Json)]) -> Files {
    settings
        .iter()
        .map(|(name, own)| ((*name).to_owned(), own.as_str().map_or(own.to_string(), String::from).into()))
        .collect()
}

pub fn write(folder: &Path, name: &str, bytes: &[u8]) {
    std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    std::fs::write(folder.join(name), bytes).unwrap();
}

pub fn saved(files: Files) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| write(folder.path(), name, bytes));
    folder
}

fn embed(files: Files, options: &EmbedOptions, texts: &[&str]) -> tilewright::Result<Vec<Vec<f32>>> {
    let folder = saved(files);
    let embeddings = Embedder::from_repository(&GPU, &mut Repository::new(folder.path()), options)?.embed(texts)?;
    Ok(embeddings.into_iter().map(|own| own.vector).collect())
}

fn assert_along(vector: &[f32], direction: &[f32]) {
    let length = direction.iter().map(|x| x * x).sum::<f32>().sqrt();
    assert!(
        relative_error(vector, &Vec::from_iter(direction.iter().map(|x| x / length))) < 1e-6,
        "{vector:?}, not {direction:?}"
    );
}

fn pooled_by(mode: &str) -> (&'static str, Json) {
    ("1_Pooling/config.json", json!({ "pooling_mode": mode }))
}

fn modules() -> (&'static str, Json) {
    (
        "modules.json",
        json!([{ "type": "models.Transformer", "path": "" }, { "type": "models.Pooling", "path": "1_Pooling" }]),
    )
}

fn with_model(nodes: &[&str], output: &str, inputs: &[&str]) -> Files {
    let mut files = encoder(&[pooled_by("mean")]);
    files.insert("onnx/model.onnx".into(), onnx(nodes, output, inputs));
    files
}

#[test]
fn the_pooling_is_the_callers_or_the_files_and_never_a_guess() {
    let error = embed(encoder(&[]), &Default::default(), &["a"]).unwrap_err().to_string();
    assert!(
        ["--pooling mean|first|last", "EmbedOptions::pooling", "JavaScript"].iter().all(|own| error.contains(own)),
        "{error}"
    );
    assert_along(&embed(encoder(&[pooled_by("cls")]), &Default::default(), &["b c"]).unwrap()[0], &TABLE[1]);
    for (pooling, direction) in
        [(Pooling::First, TABLE[1]), (Pooling::Mean, [0.0, 2.0, 300.0]), (Pooling::Last, TABLE[2])]
    {
        let options = EmbedOptions::default().pooling(pooling);
        assert_along(&embed(encoder(&[pooled_by("max")]), &options, &["b c", "a a a"]).unwrap()[0], &direction);
    }
}

#[test]
fn prompts_and_truncate_dim_are_applied() {
    let usage =
        json!({ "prompts": { "query": "b ", "document": "" }, "default_prompt_name": "query", "truncate_dim": 2 });
    let (usage, usual) = (("config_sentence_transformers.json", usage), EmbedOptions::default);
    let vector =
        |pooling, options| embed(encoder(&[usage.clone(), pooling]), &options, &["a"]).map(|mut own| own.remove(0));
    for (options, direction) in
        [(usual(), [1.0, 2.0]), (usual().prompt_name("document"), [1.0, 0.0]), (usual().prefix("b b "), [1.0, 4.0])]
    {
        assert_along(&vector(pooled_by("mean"), options).unwrap(), &direction);
    }
    let without_prompt =
        ("1_Pooling/config.json", json!({ "pooling_mode_mean_tokens": true, "include_prompt": false }));
    assert_along(&vector(without_prompt, usual()).unwrap(), &[1.0, 0.0]);
    let error = vector(pooled_by("mean"), usual().prompt_name("passage")).unwrap_err().to_string();
    assert!(error.ends_with(r#"no prompt "passage". Its prompts are ["document", "query"]"#), "{error}");
}

#[test]
fn scores_are_not_taken_for_an_embedding() {
    let mut classifier = with_model(&["y = Identity x"], "y texts tokens 3", &MASKED);
    classifier.extend(files(&[("config.json", json!({ "architectures": ["BertForTokenClassification"] }))]));
    let named = with_model(&["logits = Identity x"], "logits texts tokens 3", &MASKED);
    let single = with_model(&["y = ReduceMax x"], "y a b c", &MASKED);
    for files in [classifier, named, single] {
        let error = embed(files, &Default::default(), &["a"]).unwrap_err().to_string();
        assert!(error.contains("as a reranker's or a classifier's does"), "{error}");
    }
}

#[test]
fn a_vector_does_not_depend_on_the_other_texts() {
    let quantised =
        with_model(&["q s z = DynamicQuantizeLinear x", "y = DequantizeLinear q s z"], "y texts tokens 3", &MASKED);
    let unmasked = with_model(&["all = ReduceSum x one", "y = Mul x all"], "y texts tokens 3", &["input_ids"]);
    for files in [quantised, unmasked] {
        let vectors = |texts| embed(files.clone(), &Default::default(), texts).unwrap();
        assert_eq!(vectors(&["a b", "c c", "c b c"])[0], vectors(&["a b"])[0]);
    }
}

#[test]
fn a_hyphen_reads_a_text_from_each_line() {
    let folder = saved(encoder(&[]));
    let mut command = Command::new(COMMAND);
    command.arg("embed").arg(folder.path()).args(["--pooling", "last", "b", "-"]);
    let (status, stdout, stderr) = piped(&mut command, "\u{feff}c\r\n\r\na b\n".as_bytes());
    assert_eq!((status, Vec::from_iter(stdout.lines().skip(3))), (0, vec!["0 1 0"]), "{stdout}{stderr}");
    assert!(stdout.starts_with("0 1 0\n0 0 1\n"), "{stdout}");
}

#[test]
fn an_export_takes_what_it_lacks_from_its_origin() {
    let hub = Mirror::serve();
    let limit = ("sentence_bert_config.json", json!({ "max_seq_length": 2 }));
    hub.publish("team/origin", files(&[modules(), pooled_by("lasttoken"), limit]));
    let from = |name: &str| ("config.json", json!({ "_name_or_path": name }));
    hub.publish("team/named", encoder(&[from("team/origin")]));
    hub.publish(
        "team/carded",
        encoder(&[from("team/gone"), ("README.md", json!("---\nbase_model:\n- team/origin\n---\n"))]),
    );
    hub.publish("team/orphan", encoder(&[from("/tmp/origin")]));
    hub.publish("team/whole", encoder(&[from("team/origin"), modules(), pooled_by("lasttoken")]));
    let embed = |name: &str| outcome(hub.client().args(["embed", name, "a b c"]));
    for mood in [Mood::Well, Mood::Busy] {
        hub.set_mood(mood);
        for (name, vector) in [("team/named", "0 1 0\n"), ("team/carded", "0 1 0\n"), ("team/whole", "0 0 1\n")] {
            let (_, stdout, stderr) = embed(name);
            assert_eq!(stdout, vector, "{name}: {stderr}");
        }
        assert!(embed("team/orphan").2.contains("--pooling"));
    }
}

#[test]
fn an_origin_that_is_out_of_reach_is_named() {
    let hub = Mirror::serve();
    hub.fill_cache("team/export", &encoder(&[("config.json", json!({ "_name_or_path": "team/origin" }))]));
    hub.set_mood(Mood::Busy);
    for (options, wanted) in [(&[][..], 1), (&["--pooling", "mean"], 0)] {
        let (status, _, stderr) = outcome(hub.client().args(["embed", "team/export", "a"]).args(options));
        assert!(status == wanted && stderr.contains("team/origin may"), "{stderr}");
    }
}

#[test]
fn a_pooling_file_that_is_named_but_not_cached_is_an_error_offline() {
    let hub = Mirror::serve();
    let mut files = encoder(&[modules(), pooled_by("cls")]);
    files.remove("1_Pooling/config.json");
    hub.fill_cache("team/model", &files);
    let (status, _, stderr) = outcome(hub.client().args(["embed", "team/model", "a"]).env("HF_HUB_OFFLINE", "1"));
    assert!(status == 1 && stderr.contains("1_Pooling/config.json: it is not in the cache"), "{stderr}");
}
