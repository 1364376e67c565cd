//! Files as users bring them to the command.

use std::io::{Cursor, Write};
use std::path::Path;
use std::process::Command;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::command::{COMMAND, outcome};
use crate::llama::Llama;
use crate::writer::{Message, external, layer, node, port, weight};

fn npy(dtype: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{:<117}\n", format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

/// A row of each, as big-endian f64 in Fortran order.
pub fn ones_and_twos() -> Vec<u8> {
    npy(">f8", "True", "(2, 128)", &Vec::from_iter((0..256).flat_map(|index| f64::from(1 + index % 2).to_be_bytes())))
}

fn archive(method: CompressionMethod, entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        writer.start_file(name, SimpleFileOptions::default().compression_method(method).large_file(true)).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn safetensors(dtype: Dtype, shape: &[usize], data: &[u8]) -> Vec<u8> {
    safetensors::serialize([("x", TensorView::new(dtype, shape.to_vec(), data).unwrap())], None).unwrap()
}

/// Writes the files, and runs the command among them. Bars part its arguments. Gives its output or its error.
fn among(folder: &Path, files: &[(&str, &[u8])], arguments: &str) -> Result<String, String> {
    for (name, bytes) in files {
        std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.join(name), bytes).unwrap();
    }
    match outcome(Command::new(COMMAND).current_dir(folder).args(arguments.split('|'))) {
        (0, stdout, _) => Ok(stdout),
        (1, _, stderr) => Err(stderr.lines().last().unwrap().to_owned()),
        other => panic!("{arguments}: {other:?}"),
    }
}

#[test]
fn every_way_to_save_an_input_gives_the_same() {
    let (folder, x) = (tempfile::tempdir().unwrap(), ones_and_twos());
    let doubles = Vec::from_iter((0..256).flat_map(|index| f64::from(1 + index / 128).to_le_bytes()));
    let files: [(&str, &[u8]); 6] = [
        ("mes modèles/Réseau v2.ONNX", &layer(|w| weight("w", w))),
        ("données 1.NPY", &x),
        ("plain.npz", &archive(CompressionMethod::Stored, &[("x.npy", &x)])),
        (
            "SMALL.NPZ",
            &archive(
                CompressionMethod::Deflated,
                &[("other.npy", &npy("<U1", "False", "()", &[65, 0, 0, 0])), ("x.npy", &x)],
            ),
        ),
        ("unnamed.npz", &archive(CompressionMethod::Stored, &[("arr_0.npy", &x)])),
        ("wide.SafeTensors", &safetensors(Dtype::F64, &[2, 128], &doubles)),
    ];
    for arguments in [
        "mes modèles/Réseau v2.ONNX|--input|x=données 1.NPY",
        "mes modèles|--inputs|plain.npz",
        "mes modèles|--input|x=SMALL.NPZ",
        "mes modèles|--input|x=unnamed.npz",
        "mes modèles|--inputs|wide.SafeTensors",
    ] {
        let summary = among(folder.path(), &files, &format!("run|{arguments}")).unwrap();
        assert!(summary.starts_with("y: f32 [2, 64] [1.0, 1.0") && summary.ends_with("mean 1.5, max 2\n"), "{summary}");
    }
}

#[test]
fn integers_of_any_width_are_taken_if_they_fit() {
    let i32s =
        |name| Message::default().with(1, name).with(2, Message::default().with(1, Message::default().int(1, 6)));
    let graph =
        Message::default().with(1, node("y = Cast x").attribute("to", 1)).with(11, i32s("x")).with(12, port("y 1"));
    let model = Message::default().int(1, 9).with(7, graph).with(8, Message::default().int(2, 18)).0;
    let folder = tempfile::tempdir().unwrap();
    let run = |name: &str, x: Vec<u8>| {
        among(folder.path(), &[("m.onnx", &model), (name, &x)], &format!("run|m.onnx|--input|x={name}"))
    };
    let hundred = |width: usize| 100_u64.to_le_bytes()[..width].to_vec();
    let arrays = ["|u1", "<i2", "<u8", "<i8"]
        .map(|kind| ("x.npy", npy(kind, "False", "(1,)", &hundred(kind[2..].parse().unwrap()))));
    let tensors =
        [Dtype::U16, Dtype::U64].map(|kind| ("x.safetensors", safetensors(kind, &[1], &hundred(kind.bitsize() / 8))));
    for (name, x) in arrays.into_iter().chain(tensors) {
        assert!(run(name, x).unwrap().starts_with("y: f32 [1] [100.0]"));
    }
    for (kind, value) in [("<i8", 1 << 31), ("<u8", u64::MAX)] {
        assert!(run("x.npy", npy(kind, "False", "(1,)", &value.to_le_bytes())).unwrap_err().contains("do not fit"));
    }
}

#[test]
fn a_wrong_file_is_named_with_its_cause() {
    let (folder, x, gguf) = (tempfile::tempdir().unwrap(), ones_and_twos(), Llama::saying("a").gguf());
    let (pickle, npz) =
        ([("archive/data.pkl", &b"\x80\x02}"[..])], archive(CompressionMethod::Stored, &[("x.npy", &x)]));
    let pickle = archive(CompressionMethod::Stored, &pickle);
    let files: [(&str, &[u8]); 18] = [
        ("lfs/m.onnx", &layer(|w| external("w", w, "m.data", 0))),
        ("lfs/m.data", &b"version https://git-lfs.github.com/spec/v1\n".repeat(1000)),
        ("huge.npy", &npy("<f8", "False", "(1,)", &1e300_f64.to_le_bytes())),
        ("nan/config.json", b"{\n  \"limit\": NaN\n}"),
        ("m.onnx", &layer(|w| weight("w", w))),
        ("apart.onnx", &layer(|w| external("w", w, "apart.data", 0))),
        ("x.npy", &x),
        ("cut.npy", &x[..999]),
        ("cut.npz", &npz[..999]),
        ("row.npy", &npy("<f4", "False", "(1,)", &[0; 4])),
        ("ids.npy", &npy("<i4", "False", "(1, 128)", &[0; 512])),
        ("torch/pytorch_model.bin", &pickle),
        ("torch.npz", &pickle),
        ("weights.safetensors", &safetensors(Dtype::U8, &[], &[0])),
        ("pointer.gguf", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
        ("page.gguf", b"\xef\xbb\xbf<!DOCTYPE html>"),
        ("cut.gguf", &gguf[..gguf.len() / 2]),
        ("latin/config.json", b"{\"name\": \"caf\xe9\"}"),
    ];
    let failures = [
        "run|m.onnx|--input|x=cut.npy",
        "run|m.onnx|--inputs|cut.npz",
        "run|m.onnx|--inputs|torch.npz",
        "run|m.onnx|--inputs|x.npy",
        "run|m.onnx|--input|image=x.npy",
        "run|m.onnx|--input|x=row.npy",
        "run|m.onnx|--input|x=ids.npy",
        "run|m.onnx|--input|x=x.npy|--memory-budget|30kB",
        "run|m.onnx|--input|x=x.npy|--output|nowhere/y.safetensors",
        "run|m.onnx|--input|x=x.npy|--output|m.onnx",
        "run|m.onnx|--input|x=huge.npy",
        "run|m.onnx|--input|x=torch/pytorch_model.bin",
        "run|lfs",
        "chat|nan",
        "embed|m.onnx|a",
        "run|apart.onnx",
        "run|torch",
        "run|weights.safetensors",
        "chat|torch/pytorch_model.bin",
        "chat|pointer.gguf",
        "chat|page.gguf",
        "chat|cut.gguf",
        "chat|latin",
    ];
    let messages = failures.map(|arguments| among(folder.path(), &files, arguments).unwrap_err()).join("\n");
    // The system has its own words for a missing file, and its own way to join a path.
    let messages = messages.replace("\\m.data", "/m.data").replace("\\config", "/config");
    insta::assert_snapshot!(messages.replace(&std::io::Error::from_raw_os_error(2).to_string(), "no such file"));
}

#[test]
#[cfg(unix)]
fn external_data_follows_the_hub_caches_links_and_no_others() {
    let (folder, mut data) = (tempfile::tempdir().unwrap(), Vec::new());
    let model = layer(|w| {
        data = w.as_bytes().to_vec();
        external("w", w, "model.data", 0)
    });
    let (cached, x) = ("hub/models--team--layer/snapshots/0/onnx", ones_and_twos());
    let files: [(&str, &[u8]); 5] = [
        ("hub/models--team--layer/blobs/a", &model),
        ("hub/blobs/b", &data),
        (&format!("{cached}/README"), b""),
        ("unpacked/model.onnx", &model),
        ("x.npy", &x),
    ];
    among(folder.path(), &files, "--version").unwrap();
    for (target, link) in [
        ("../../../blobs/a", format!("{cached}/model.onnx")),
        ("../../../../blobs/b", format!("{cached}/model.data")),
        ("../hub/blobs/b", "unpacked/model.data".into()),
    ] {
        std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
    }
    let run = |model: &str| among(folder.path(), &[], &format!("run|{model}|--input|x=x.npy"));
    for model in [&format!("{cached}/model.onnx"), "hub/models--team--layer/snapshots/0"] {
        assert!(run(model).unwrap().ends_with("mean 1.5, max 2\n"));
    }
    std::fs::rename(folder.path().join("hub/blobs/b"), folder.path().join("hub/private")).unwrap();
    std::os::unix::fs::symlink("../private", folder.path().join("hub/blobs/b")).unwrap();
    for model in ["unpacked", cached] {
        assert!(run(model).unwrap_err().ends_with("which is a link out of the model's folder"));
    }
}

#[test]
#[cfg(unix)]
fn an_output_goes_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("real", folder.path().join("link")).unwrap();
    let files: [(&str, &[u8]); 3] =
        [("m.onnx", &layer(|w| weight("w", w))), ("x.npy", &ones_and_twos()), ("real", b"")];
    among(folder.path(), &files, "run|m.onnx|--input|x=x.npy|--output|link").unwrap();
    assert_eq!(tilewright::Weights::open(folder.path().join("real")).unwrap().get("y").unwrap().shape(), [2, 64]);
}

#[test]
fn a_web_page_is_no_chat_template() {
    let folder = tempfile::tempdir().unwrap();
    let tokenizer = r#"{"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}}"#;
    std::fs::write(folder.path().join("tokenizer.json"), tokenizer).unwrap();
    for (template, is_one) in [("<!DOCTYPE html><p>", false), ("<s>{{ messages[0].content }}", true)] {
        std::fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
        assert_eq!(
            tilewright::Tokenizer::from_repository(&mut tilewright::Repository::new(folder.path())).is_ok(),
            is_one
        );
    }
}

#[test]
fn a_models_settings_are_the_same_from_any_editor() {
    let config = r#"{
        "model_type": "llama", "remark": ["café", {"a": null}],
        "hidden_size": 2, "intermediate_size": 2, "num_attention_heads": 1, "num_hidden_layers": 1,
        "max_position_embeddings": 77, "rms_norm_eps": 1e-5, "vocab_size": 2, "tie_word_embeddings": true
    }"#;
    let parts = ["q", "k", "v", "o"]
        .map(|own| format!("self_attn.{own}"))
        .into_iter()
        .chain(["gate", "up", "down"].map(|own| format!("mlp.{own}")));
    let matrices =
        parts.map(|part| format!("layers.0.{part}_proj")).chain(["embed_tokens".into()]).map(|name| (name, vec![2, 2]));
    let norms =
        ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"].map(|name| (name.into(), vec![2]));
    let view = |shape: Vec<usize>| TensorView::new(Dtype::F32, shape.clone(), &[0; 16][..8 * shape.len()]).unwrap();
    let weights = safetensors::serialize(
        matrices.chain(norms).map(|(name, shape)| (format!("model.{name}.weight"), view(shape))),
        None,
    )
    .unwrap();

    let windows = format!("\u{feff}{}", config.replace('\n', "\r\n"));
    let (folder, wide) =
        (tempfile::tempdir().unwrap(), Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)));
    for saved in [config.as_bytes(), windows.as_bytes(), &wide] {
        let report =
            among(folder.path(), &[("config.json", saved), ("Model.SAFETENSORS", &weights)], "inspect|.|--json")
                .unwrap();
        assert!(report.contains(r#""context_limit": 77"#) && report.contains(r#""can_run": true"#), "{report}");
    }
}
