//! The `tilewright` command.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::Value;

pub const COMMAND: &str = env!("CARGO_BIN_EXE_tilewright");

/// The exit status, stdout and stderr.
pub fn tilewright(arguments: &str, variables: &[(&str, &str)]) -> (i32, String, String) {
    outcome(Command::new(COMMAND).args(arguments.split(' ')).envs(variables.iter().copied()))
}

pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

/// The same, with `input` on stdin.
pub fn piped(command: &mut Command, input: &[u8]) -> (i32, String, String) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    outcome(command.stdin(file))
}

fn selected(arguments: &str, variables: &[(&str, &str)]) -> (Value, String) {
    let (status, stdout, stderr) = tilewright(arguments, variables);
    assert_eq!(status, 0, "{stderr}");
    let document: Value = serde_json::from_str(&stdout).unwrap();
    (
        document["adapters"].as_array().unwrap().iter().find(|adapter| adapter["selected"] == true).unwrap().clone(),
        stderr,
    )
}

#[test]
fn info_is_one_document_and_mentions_a_software_adapter() {
    let (adapter, stderr) = selected("info --json", &[]);
    assert_eq!(stderr.contains("software adapter"), adapter["kind"] == "software");
    let name = adapter["name"].as_str().unwrap();
    assert!(
        tilewright("info", &[]).1.contains(&format!("{name} on {} (selected)", adapter["backend"].as_str().unwrap()))
    );
    assert_eq!(selected("info --json", &[("WGPU_ADAPTER_NAME", &name.to_uppercase())]).0["name"], name);
    assert_eq!(selected("info --json --adapter 0", &[("WGPU_ADAPTER_NAME", "overruled")]).0["number"], 0);
}

#[test]
fn portable_has_no_feature_and_the_default_limits() {
    let (adapter, _) = selected("info --json --portable", &[]);
    // Integer dots are plain WGSL.
    assert!(adapter["features"].as_array().unwrap().iter().all(|own| own == "integer-dots"), "{adapter}");
    assert_eq!([&adapter["limits"]["binding_bytes"], &adapter["limits"]["workgroup_bytes"]], [128 << 20, 16 << 10]);
    assert_eq!(adapter["kernels"]["runtime_checks"], "on");
}

/// scikit-learn counts 350 too.
#[test]
fn the_demo_is_as_accurate_as_its_training() {
    for arguments in ["demo", "--portable demo"] {
        let (status, stdout, stderr) = tilewright(arguments, &[]);
        assert!(status == 0 && stdout.contains("98.9% (356 of 360 held-out images)"), "{stdout}{stderr}");
    }
}

#[test]
fn bench_lists_its_kernels_for_a_filter_that_finds_none() {
    let (status, _, stderr) = tilewright("bench nothing-such", &[]);
    assert!(
        status == 2 && ["matmul f32", "fft", "uniform", "sparse"].iter().all(|own| stderr.contains(own)),
        "{stderr}"
    );
}

#[test]
fn bench_takes_a_folder_before_a_kernel_of_that_name() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("round")).unwrap();
    let (status, stdout, stderr) = outcome(Command::new(COMMAND).args(["bench", "round"]).current_dir(folder.path()));
    assert!(status == 1 && stdout.is_empty() && stderr.contains("error: round"), "{stdout}{stderr}");
}

#[test]
fn bench_prints_a_line_for_each_case() {
    let (status, stdout, stderr) = tilewright("bench round --json", &[]);
    let line: Value = serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{stdout}{stderr}"));
    assert!(
        status == 0 && line["work"] == "round trip" && line["unit"] == "us" && line["value"].as_f64() > Some(0.0),
        "{line}"
    );
    let (status, stdout, stderr) = tilewright("bench 128x768 --portable", &[]);
    assert!(status == 0 && stdout.matches("TFLOP/s").count() == 2, "{stdout}{stderr}");
}

#[test]
fn errors_go_to_stderr_with_their_status() {
    let no_backend = [("WGPU_BACKEND", "noop")];
    let failures: [(&str, &[_], i32, &str); 5] = [
        ("demo --adapter nonesuch", &[], 1, "none matches \"nonesuch\". The adapters are 0: "),
        (
            "info --json",
            &no_backend,
            1,
            if cfg!(target_os = "linux") { "mesa-vulkan-drivers" } else { "no GPU adapter" },
        ),
        ("bench nonesuch", &[], 2, "layernorm"),
        ("demo --fast", &[], 2, "--fast"),
        ("nonesuch", &[], 2, "Usage"),
    ];
    for (arguments, variables, expected, words) in failures {
        let (status, stdout, stderr) = tilewright(arguments, variables);
        assert!(
            status == expected && stdout.is_empty() && stderr.contains(words),
            "{arguments}: {status} {stdout}{stderr}"
        );
    }
}

#[test]
fn a_model_is_inspected_run_and_timed() {
    let folder = tempfile::tempdir().unwrap();
    let [model, x, y] =
        ["model.onnx", "x.npy", "y.safetensors"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&model, crate::writer::layer(|w| crate::writer::weight("w", w))).unwrap();
    std::fs::write(&x, crate::files::ones_and_twos()).unwrap();
    let succeed = |arguments: String, variables: &[(&str, &str)]| {
        let (status, stdout, stderr) = tilewright(&arguments, variables);
        assert_eq!(status, 0, "{stderr}");
        stdout
    };

    let document: Value = serde_json::from_str(&succeed(
        format!("inspect {} --json", folder.path().display()),
        &[("WGPU_BACKEND", "noop")],
    ))
    .unwrap();
    assert_eq!(document["inputs"], serde_json::json!([{ "name": "x", "dtype": "f32", "shape": ["rows", 128] }]));
    assert!(
        document["can_run"] == true
            && document["operators"]["MatMul"] == 1
            && document["weights"][0]["elements"] == 8192
    );

    assert!(succeed(format!("run {model} --input x={x}"), &[]).ends_with("min 1, mean 1.5, max 2\n"));
    assert_eq!(succeed(format!("run {model} --input x={x} --output {y}"), &[]), "");
    let saved = tilewright::Weights::open(&y).unwrap().get("y").unwrap().read().unwrap();
    assert_eq!(saved.as_slice::<f32>().unwrap(), [[1.0; 64], [2.0; 64]].concat());

    let line: Value =
        serde_json::from_str(&succeed(format!("bench {model} --input x={x} --expect {y} --json"), &[])).unwrap();
    assert!(line["work"] == "model f32" && line["value"].as_f64() > Some(0.0), "{line}");
    let (status, stdout, stderr) = tilewright(&format!("bench {model} --dim rows=2 --expect {y}"), &[]);
    assert!(status == 1 && stdout.is_empty() && stderr.contains("is wrong"), "{stderr}");
}

#[test]
fn an_input_that_is_made_up_takes_its_sizes_from_those_given() {
    use crate::writer::{model, node};

    let folder = tempfile::tempdir().unwrap();
    let [path, x] = ["model.onnx", "x.npy"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&path, model(&["x rows 128", "z 128 rows"], &[], &[node("y = MatMul z x")], "y 128 128")).unwrap();
    std::fs::write(&x, crate::files::ones_and_twos()).unwrap();
    let (status, _, stderr) = tilewright(&format!("check {path} --input x={x}"), &[]);
    assert!(status == 0 && stderr.contains("\"z\", as f32 [128, 2]"), "{stderr}");
}

#[test]
fn a_closed_stderr_changes_no_exit_status() {
    for (arguments, status) in [("inspect missing.onnx", 1), ("info", 0), ("demo", 0), ("nonesuch", 2)] {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(outcome(Command::new(COMMAND).args(arguments.split(' ')).stderr(closed)).0, status, "{arguments}");
    }
}

#[test]
fn check_with_no_model_takes_every_kernel_and_ends_with_a_report() {
    let dump = tempfile::tempdir().unwrap();
    let (status, stdout, stderr) = tilewright(&format!("check --dump {}", dump.path().display()), &[]);
    let report = stdout.lines().last().unwrap();
    assert!(status == 0 && !stdout.contains("FAILED"), "{stdout}{stderr}");
    assert!(report.starts_with("tilewright 0.") && report.contains(" samples right in "), "{report}");
    let names = |folder: &std::path::Path| {
        let files = folder.read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
        Vec::from_iter(files.filter_map(|name| Some(name.strip_suffix(".wgsl")?.split('-').next()?.to_owned())))
    };
    let ran = names(dump.path());
    let needs = [
        ("cooperative", ", cooperative-matrix"),
        ("quantize_rows", ", integer-dots"),
        ("integer", ", integer-dots"),
        ("bytes", ", integer-dots"),
        ("half", ", f16-arithmetic"),
    ];
    for kernel in names(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders").as_ref()) {
        let lacks = needs.iter().any(|(ending, feature)| kernel.ends_with(ending) && !report.contains(feature));
        let is_outdone = !kernel.ends_with("cooperative") && needs.iter().any(|need| kernel.ends_with(need.0));
        // No graph of a user's has the first two.
        let is_apart = kernel.starts_with("texture")
            || kernel == "has_failed"
            || lacks
            || is_outdone && report.contains(needs[0].1);
        assert!(is_apart || ran.contains(&kernel), "no sample takes {kernel}: {ran:?}");
    }
    let (status, stdout, stderr) = tilewright("check --memory-budget 1KiB", &[]);
    assert!(status == 1 && stderr.contains("budget") && !stdout.contains("FAILED"), "{stdout}{stderr}");
    let (status, _, stderr) = tilewright("check --dim rows=3", &[]);
    assert!(status == 2 && stderr.contains("MODEL"), "{stderr}");
}
