//! The command's flags and JSON. Programs rely on these, so a line may be added to their snapshots, but none may go.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::command::tilewright;
use crate::llama::Llama;
use crate::writer::{layer, weight};

#[test]
fn flags() {
    let help = |command: &str| tilewright(format!("{command} -h").trim(), &[]).1;
    let first_column = |line: &str| {
        let choices = line.find(" [possible values").map_or("", |at| &line[at..]);
        Some(line.strip_prefix("  ")?.trim().split("  ").next()?.to_owned() + choices)
    };
    let (whole, mut lines) = (help(""), Vec::new());
    let (global, commands): (Vec<_>, Vec<_>) =
        whole.lines().filter_map(first_column).partition(|own| own.starts_with('-'));
    for command in commands.iter().filter(|&command| command != "help") {
        let own = Vec::from_iter(help(command).lines().filter_map(first_column));
        let own = own.iter().filter(|own| own.starts_with(['-', '<', '[']) && !global.contains(own));
        lines.extend([command.clone()].into_iter().chain(own.map(|flag| format!("{command} {flag}"))));
    }
    insta::assert_snapshot!([global, lines].concat().join("\n"));
}

/// The path and the type of each field. The keys of `OPEN` come from the model.
fn fields(path: &str, json: &Json, found: &mut BTreeSet<String>) {
    const OPEN: [&str; 2] = [".operators", ".metadata"];
    match json {
        Json::Object(_) if OPEN.iter().any(|open| path.ends_with(open)) => _ = found.insert(format!("{path}: object")),
        Json::Object(all) => all.iter().for_each(|(key, value)| fields(&format!("{path}.{key}"), value, found)),
        Json::Array(all) => all.iter().for_each(|value| fields(&format!("{path}[]"), value, found)),
        Json::Null => _ = found.insert(format!("{path}: null")),
        Json::Bool(_) => _ = found.insert(format!("{path}: bool")),
        Json::Number(_) => _ = found.insert(format!("{path}: number")),
        Json::String(_) => _ = found.insert(format!("{path}: string")),
    }
}

#[test]
fn json() {
    let folder = tempfile::tempdir().unwrap();
    let [onnx, gguf] = ["model.onnx", "model.gguf"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&onnx, layer(|w| weight("w", w))).unwrap();
    std::fs::write(&gguf, Llama::saying("a").gguf()).unwrap();
    for (name, bytes) in crate::embedding::encoder(&[]) {
        crate::embedding::write(folder.path(), &name, &bytes);
    }
    let commands = [
        "embed FOLDER a --pooling mean",
        "info",
        "inspect ONNX",
        "inspect GGUF",
        "generate GGUF --prompt a",
        "bench round",
        "bench ONNX",
        "bench GGUF --context 8",
        "profile ONNX",
    ];
    let mut found = BTreeSet::new();
    for command in commands {
        let (status, stdout, stderr) = tilewright(
            &(command.replace("FOLDER", folder.path().to_str().unwrap()).replace("ONNX", &onnx).replace("GGUF", &gguf)
                + " --json"),
            &[],
        );
        assert_eq!(status, 0, "{stderr}");
        let name = Vec::from_iter(command.split(' ').take(2)).join(" ") + " ";
        serde_json::Deserializer::from_str(&stdout)
            .into_iter()
            .for_each(|json| fields(&name, &json.unwrap(), &mut found));
    }
    insta::assert_snapshot!(Vec::from_iter(found).join("\n"));
}
