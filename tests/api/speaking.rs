//! The commands that take a language model.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};
use tempfile::NamedTempFile;

use crate::command::{COMMAND, piped, tilewright};
use crate::llama::{END, Llama, VOCABULARY, token_of};

fn saved(llama: &Llama) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".gguf").unwrap();
    file.write_all(&llama.gguf()).unwrap();
    file
}

/// Stdout and stderr.
fn succeed(command: &str, file: &NamedTempFile, flags: &str) -> (String, String) {
    let (status, stdout, stderr) = tilewright(&format!("{command} {} {flags}", file.path().display()), &[]);
    assert_eq!(status, 0, "{stderr}");
    (stdout, stderr)
}

#[test]
fn generate_streams_text_or_prints_one_object() {
    let file = saved(&Llama::saying("Olé"));
    let (stdout, stderr) = succeed("generate", &file, "--prompt hello");
    assert!(stdout == "Olé\n" && stderr.contains("tokens/s"), "{stdout}{stderr}");

    let (stdout, _) = succeed("generate", &file, "--prompt : --raw --temperature 0 --quantize q8_0 --json");
    let answer: Json = stdout.parse().unwrap();
    let tokens: Vec<u32> = "Olé".bytes().map(token_of).chain([END]).collect();
    assert_eq!([&answer["text"], &answer["tokens"]], [&json!("Olé"), &json!(tokens)]);
    assert_eq!(
        [&answer["prompt_tokens"], &answer["stop_reason"]],
        [&json!([1, token_of(b':')]), &json!("end_of_text")]
    );
    assert!(answer["timings"]["decode_tokens_per_second"].as_f64() > Some(0.0));

    let (stdout, stderr) = succeed("generate", &file, "--prompt : --raw --context 4");
    assert!(stdout == "Ol\n" && stderr.contains("the context of 4 tokens is full"), "{stdout}{stderr}");
}

#[test]
fn chat_reads_each_turn_once_until_the_context_is_full() {
    let file = saved(&Llama::saying("Hi"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_tilewright"));
    command.arg("chat").arg(file.path()).args(["--context", "32"]);
    let mut chat = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    chat.stdin
        .take()
        .unwrap()
        .write_all(b"one\r\n\nt\\\no\n/help\n/reset\nsix\nfar too long for what is left")
        .unwrap();
    let output = chat.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    let read: Vec<_> =
        stderr.lines().filter_map(|line| line.strip_prefix("tokens read: ")?.split(' ').next()).collect();
    assert!(output.status.code() == Some(1) && stderr.contains("fill the context of 32"), "{stderr}");
    assert_eq!((&output.stdout[..], &read[..]), (&b"Hi\nHi\nHi\n"[..], &["8", "7", "5"][..]));
}

#[test]
fn chat_answers_a_last_line_that_ends_in_a_backslash() {
    let file = saved(&Llama::saying("Hi"));
    for input in ["C\\", "C\\\n", "C\\\r\n"] {
        let (status, stdout, stderr) = piped(Command::new(COMMAND).arg("chat").arg(file.path()), input.as_bytes());
        // The first token, and those of `u:C\a:`.
        assert!(status == 0 && stdout == "Hi\n" && stderr.contains("tokens read: 7 "), "{input:?}: {stderr}");
    }
}

#[test]
#[cfg(unix)]
fn a_template_is_given_the_local_time() {
    let mut llama = Llama::saying("Hi");
    llama.metadata["tokenizer.chat_template"] = "{{ strftime_now('%H') }}".into();
    let (file, hour) = (saved(&llama), || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600);
    let (before, arguments) = (hour(), format!("generate {} --prompt a --max-tokens 0 --json", file.path().display()));
    let answer: Json = tilewright(&arguments, &[("TZ", "AAA-13")]).1.parse().unwrap();
    let spelled = |hour| json!([vec![1], format!("{:02}", (hour + 13) % 24).bytes().map(token_of).collect()].concat());
    assert!([before, hour()].map(spelled).contains(&answer["prompt_tokens"]), "{answer}");
}

#[test]
fn a_language_model_is_profiled_checked_and_timed_at_a_depth() {
    let file = saved(&Llama::random(1, VOCABULARY));
    for (flags, rows) in [("--tokens 1", " 1x64x"), ("--tokens 32 --depth 70", " 32x64x")] {
        let profile: Json = succeed("profile", &file, &format!("--json {flags}")).0.parse().unwrap();
        let summaries =
            Vec::from_iter(profile["dispatches"].as_array().unwrap().iter().map(|own| own["summary"].to_string()));
        assert!([rows, "attention"].iter().all(|part| summaries.iter().any(|own| own.contains(part))), "{summaries:?}");
        assert!(succeed("check", &file, flags).0.contains("agree with the reference"));
    }
    let (stdout, _) = succeed("bench", &file, "--json --depth 40");
    let lines: Vec<Json> = stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines.iter().map(|line| &line["tokens"]).collect::<Vec<_>>(), [40, 128]);
    assert!(lines[1]["work"].as_str().unwrap().ends_with("decode at 40"), "{stdout}");
}

#[test]
fn a_file_with_no_vocabulary_is_inspected_and_timed() {
    let mut llama = Llama::random(1, VOCABULARY);
    llama.metadata["tokenizer.ggml.model"] = "none".into();
    let file = saved(&llama);

    let document: Json = succeed("inspect", &file, "--json").0.parse().unwrap();
    assert_eq!(document["tensors"][10], json!({ "name": "token_embd.weight", "dtype": "f32", "shape": [260, 64] }));
    assert!(document["can_run"] == true && document["metadata"]["llama.block_count"] == 1, "{document}");

    let (stdout, _) = succeed("bench", &file, "--json");
    let lines: Vec<Json> = stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines.iter().map(|line| &line["tokens"]).collect::<Vec<_>>(), [512, 128]);
    assert!(lines.iter().all(|line| line["unit"] == "tok/s" && line["value"].as_f64() > Some(0.0)));

    let (status, stdout, stderr) = tilewright(&format!("generate {} --prompt a", file.path().display()), &[]);
    assert!(status == 1 && stdout.is_empty() && stderr.contains("has no vocabulary"), "{stderr}");
}

#[test]
fn a_folder_is_its_only_gguf_file_and_a_damaged_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    let says = |command: &str, words: &str| {
        let (_, stdout, stderr) = tilewright(&format!("{command} {}", folder.path().display()), &[]);
        assert!(stdout.contains(words) || stderr.contains(words), "{stdout}{stderr}");
    };
    write("a.gguf", b"version https://git-lfs.github.com/spec/v1");
    says("bench", "a.gguf: not a safetensors or GGUF file: it is a Git LFS pointer");
    write("a.gguf", &Llama::saying("Olé").gguf());
    says("generate --prompt hi", "Olé");
    write("b.gguf", b"");
    says("generate --prompt hi", r#"["a.gguf", "b.gguf"]"#);
    write("config.json", b"{}");
    write("model.safetensors", &[[200, 0, 0, 0, 0, 0, 0, 0], [0; 8]].concat());
    says("inspect", "model.safetensors: the file is cut short");
}
