//! Rerankers, classifiers and entities, on exports whose logits are a table's rows. `tests/conformance/text.py` has real ones.

use std::process::Command;

use serde_json::{Value as Json, json};
use tilewright::{Cancel, Embedder, EntityFinder, Error, Reranker, Task, TextClassifier};

use crate::GPU;
use crate::command::{COMMAND, outcome};
use crate::embedding::{MASKED, encoder, onnx, saved};
use crate::mirror::Files;

fn config(head: &str, labels: &[&str]) -> (&'static str, Json) {
    let labels = Json::from_iter(labels.iter().enumerate().map(|(id, name)| (id.to_string(), *name)));
    (
        "config.json",
        json!({ "model_type": "bert", "architectures": [head], "id2label": labels, "max_position_embeddings": 8 }),
    )
}

fn export(head: &str, labels: &[&str], nodes: &[&str], output: &str) -> Files {
    let mut files = encoder(&[config(head, labels)]);
    files.insert("onnx/model.onnx".into(), onnx(nodes, output, &MASKED));
    files
}

/// A pair's score is 1.25 for each `a`, 2 for each `b` and 300 for each `c`.
pub fn reranker() -> Files {
    let nodes =
        ["mask = CastLike attention_mask x", "rows = Unsqueeze mask one", "sums = MatMul rows x", "two = Add one one"];
    let nodes = [&nodes[..], &["total = ReduceSum sums two", "logits = Squeeze total one"]].concat();
    export("BertForSequenceClassification", &["score"], &nodes, "logits texts 1")
}

#[test]
fn a_reranker_reads_pairs_and_cuts_the_longer_text() {
    let (folder, cancel) = (saved(reranker()), Cancel::default());
    let mut reranker = Reranker::open(&GPU, folder.path()).unwrap();
    assert_eq!(reranker.rerank("b", &["a", "", "a a a a a a a c", "c"]).unwrap(), [3.25, 2.0, 10.75, 302.0]);
    assert_eq!(reranker.rerank(&"b ".repeat(1000), &["c"]).unwrap(), [314.0]);
    assert!(reranker.rerank("b", &[""; 0]).unwrap().is_empty());

    let (switch, (sender, reports)) = (cancel.clone(), std::sync::mpsc::channel());
    reranker.set_cancel(&cancel);
    reranker.on_progress(move |own| {
        if own.task == Task::Running && sender.send([own.done, own.total]).is_ok() && own.done > 0 {
            switch.cancel();
        }
    });
    assert!(matches!(reranker.rerank("b", &["a"; 9000]), Err(Error::Cancelled { .. })));
    reranker.set_cancel(&Cancel::default());
    assert_eq!(reranker.rerank("b", &["a"; 9000]).unwrap(), [3.25; 9000]);
    let reports = Vec::from_iter(reports.try_iter());
    assert_eq!((reports[0], reports[2], reports.last()), ([0, 9000], [0, 9000], Some(&[9000, 9000])));
}

#[test]
fn entities_are_found_all_through_a_long_text() {
    let folder = saved(export(
        "BertForTokenClassification",
        &["O", "B-X", "I-X"],
        &["logits = Identity x"],
        "logits texts tokens 3",
    ));
    let text = "é b c  c b ö ü ".repeat(9);
    let found = EntityFinder::open(&GPU, folder.path()).unwrap().find(&["", &text, "a"]).unwrap();
    let expected = (0..9).flat_map(|part| [("b c  c", 15 * part + 2), ("b", 15 * part + 9)]);
    assert_eq!(Vec::from_iter(found[1].iter().map(|own| (own.text.as_str(), own.start))), Vec::from_iter(expected));
    assert!(
        found[1].iter().all(|own| own.label == "X"
            && text[own.bytes.clone()] == own.text
            && own.end - own.start == own.text.len())
    );
    assert!(found[0].is_empty() && found[2].is_empty());
}

#[test]
fn a_model_of_another_job_is_told_which_takes_it() {
    let without_export = |head, labels| {
        let mut files = encoder(&[config(head, labels)]);
        files.remove("onnx/model.onnx");
        saved(files)
    };
    let (tagger, writer) = (without_export("BertForTokenClassification", &[]), without_export("LlamaForCausalLM", &[]));
    let (plain, classifier) =
        (without_export("BertModel", &[]), without_export("BertForSequenceClassification", &["a", "b"]));
    let refusals = [
        (Embedder::open(&GPU, tagger.path()).unwrap_err(), "`tilewright entities`"),
        (Reranker::open(&GPU, classifier.path()).unwrap_err(), "`TextClassifier`"),
        (TextClassifier::open(&GPU, writer.path()).unwrap_err(), "it is a language model"),
        (EntityFinder::open(&GPU, plain.path()).unwrap_err(), "`tilewright embed`"),
        (EntityFinder::open(&GPU, tagger.path()).unwrap_err(), "model.safetensors"),
    ];
    refusals.iter().for_each(|(error, advice)| assert!(error.to_string().contains(advice), "{error}"));
    let (status, _, stderr) = outcome(Command::new(COMMAND).args(["generate", "--prompt", "a"]).arg(tagger.path()));
    assert!(status == 1 && stderr.contains("`tilewright entities`"), "{stderr}");
}

#[test]
fn a_pair_is_encoded_with_the_place_of_each_token() {
    let mut files = encoder(&[]);
    let mut description: Json = serde_json::from_slice(&files["tokenizer.json"]).unwrap();
    description["post_processor"] = json!({ "type": "BertProcessing", "cls": ["c", 3], "sep": ["c", 3] });
    files.insert("tokenizer.json".into(), description.to_string().into());
    let folder = saved(files);
    let tokenizer = tilewright::Tokenizer::from_repository(&mut tilewright::Repository::new(folder.path())).unwrap();
    let spans = tokenizer.encode_with_offsets("é  a", Some(" b")).unwrap();
    let places = Vec::from_iter(spans.into_iter().map(|own| (own.type_id, own.text.map(|text| (text, own.bytes)))));
    let first = [(0, None), (0, Some((0, 0..2))), (0, Some((0, 4..5))), (0, None)];
    assert_eq!(places, [&first[..], &[(1, Some((1, 1..2))), (1, None)]].concat());
}
