//! The search for the fastest kernels, and the file that keeps what it found.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use tilewright::{DType, Gpu, GpuOptions, Graph, Session, Tensor};

use crate::command::tilewright;
use crate::writer::{layer, weight};

fn open(folder: &Path) -> Gpu {
    crate::kept(|| Gpu::with_options(&GpuOptions::default().tuning_folder(folder)))
}

fn product(gpu: &Gpu, rows: usize) -> (Session, Tensor) {
    let (g, w) = (Graph::new(), Tensor::new([96, 80], vec![0.25_f32; 96 * 80]).unwrap());
    g.output("y", g.input("x", DType::F32, [rows, 96]).matmul(g.constant(w)));
    (gpu.compile(g).unwrap(), Tensor::new([rows, 96], vec![2.0_f32; rows * 96]).unwrap())
}

/// The plan, once its result is seen to be right.
fn plan_of(gpu: &Gpu, rows: usize) -> String {
    let (mut session, x) = product(gpu, rows);
    assert_eq!(session.run(&[("x", &x)]).unwrap()["y"].as_slice::<f32>().unwrap(), vec![48.0; rows * 80]);
    session.plan(&[("x", &x)]).unwrap().to_string()
}

#[test]
fn a_choice_is_stored_and_serves_like_sizes_until_its_file_is_stale_or_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let gpu = open(&folder.path().join("made when needed"));
    let (by_rule, (mut session, x)) = (plan_of(&gpu, 30), product(&gpu, 30));
    let (start, tuning) = (Instant::now(), session.tune(&[("x", &x)]).unwrap());
    let ([problem], Some(file)) = (&tuning.problems[..], &tuning.file) else { panic!("{tuning:?}") };
    assert!(problem.name.ends_with("32x96x80"), "{problem:?}");
    // Each way has run three times at the least, and no dispatch is as short as that.
    assert!(problem.before < start.elapsed() / 3 && problem.after > Duration::from_nanos(100), "{problem:?}");
    assert_eq!(session.run(&[("x", &x)]).unwrap()["y"].as_slice::<f32>().unwrap(), [48.0; 30 * 80]);

    // Which way wins is up to the machine, so the test puts in one that the rule does not take.
    let written = fs::read_to_string(file).unwrap();
    assert_eq!(written.contains(&problem.choice), problem.after < problem.before);
    let text = format!("{}\n{}\t64x64x16, k in 2\nend\n", written.lines().next().unwrap(), problem.name);
    let stored =
        |text: &[u8], rows| fs::write(file, text).map(|()| plan_of(&open(file.parent().unwrap()), rows)).unwrap();
    assert!(stored(text.as_bytes(), 27).contains("64x64 tiles, k split in 2") && !by_rule.contains("64x64"));
    let spoilt = [text.replace("format 1", "format 2"), text.replace("end\n", ""), text.replace("k in 2", "k in 0")];
    for text in spoilt.iter().map(String::as_bytes).chain([&b"\xff\0"[..]]) {
        assert_eq!(stored(text, 30), by_rule);
    }
    assert_eq!(session.tune(&[("x", &x)]).unwrap().problems.len(), 1);
    assert!(fs::read_to_string(file).unwrap().ends_with("end\n"));
}

#[test]
fn the_command_tunes_a_model_and_says_where_it_cannot() {
    let folder = tempfile::tempdir().unwrap();
    let (model, variables) = (folder.path().join("m.onnx"), [("TILEWRIGHT_TUNING", folder.path().to_str().unwrap())]);
    fs::write(&model, layer(|w| weight("w", w))).unwrap();
    let (status, stdout, stderr) = tilewright(&format!("tune {} --dim rows=1", model.display()), &variables);
    assert!(status == 0 && stdout.contains("1x128x64") && stdout.contains(variables[0].1), "{stdout}{stderr}");
    let (status, _, stderr) = tilewright("tune --portable", &variables);
    assert!(status == 1 && stderr.contains("without --portable"), "{stderr}");
}

#[test]
#[ignore = "takes a minute or two on a software adapter"]
fn tuning_a_device_leaves_its_results_right() {
    let folder = tempfile::tempdir().unwrap();
    let tuning = open(folder.path()).tune().unwrap();
    assert!(matches!(&tuning.problems[..], [only] if only.choice.contains(" units, ")), "{tuning:?}");
    assert!(plan_of(&open(folder.path()), 200).contains("200x96x80"));
}
