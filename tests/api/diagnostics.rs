//! The profiler and the checker, from the API and the command.

use std::io::{Seek, SeekFrom, Write};

use serde_json::Value;
use tilewright::{Bound, DType, Graph, Tensor};

use crate::command::tilewright;
use crate::writer::{model, node, weight};
use crate::{GPU, vector};

/// A matmul with a bias and an activation, another matmul, and a softmax.
fn network(last: &str) -> Vec<u8> {
    let filled = |shape: &[usize], value: f32| Tensor::new(shape, vec![value; shape.iter().product()]).unwrap();
    let weights = [("w", filled(&[64, 128], 0.5)), ("b", filled(&[128], 1.0)), ("v", filled(&[128, 64], 0.25))];
    let nodes =
        ["p = MatMul x w", "s = Add p b", "r = Relu s", "q = MatMul r v", &format!("{last} = Softmax q")].map(node);
    model(&["x rows 64"], &weights.map(|(name, own)| weight(name, &own)), &nodes, &format!("{last} rows 64"))
}

fn saved(folder: &tempfile::TempDir, last: &str) -> String {
    let path = folder.path().join("network.onnx");
    std::fs::write(&path, network(last)).unwrap();
    path.to_str().unwrap().to_owned()
}

fn rows() -> Tensor {
    Tensor::new([32, 64], vec![0.125_f32; 32 * 64]).unwrap()
}

#[test]
fn a_profile_names_each_dispatch_with_its_nodes_and_counts_its_work() {
    let (folder, gpu) = (tempfile::tempdir().unwrap(), crate::fresh_gpu());
    let mut session = gpu.load(saved(&folder, "y")).unwrap();
    let profile = session.profile(&[("x", &rows())]).unwrap();
    assert_eq!(profile.dispatches.len(), session.plan(&[("x", &rows())]).unwrap().dispatch_count());
    let (first, softmax) =
        (&profile.dispatches[0], profile.dispatches.iter().find(|own| own.info.kernel == "softmax").unwrap());
    assert_eq!(first.info.kernel, "matmul");
    assert_eq!(first.info.nodes, [r#"MatMul node "/p""#, r#"Add node "/s""#, r#"Relu node "/r""#]);
    assert_eq!((first.flops, first.bytes), (32 * 128 * (2 * 64 + 2), 4 * (32 * 64 + 64 * 128 + 128 + 32 * 128)));
    assert_eq!((softmax.bytes, softmax.flops_per_byte()), (8 * 32 * 64, 5.0 / 8.0));
    assert!(
        profile.dispatches.iter().all(|own| !own.time.is_zero())
            && profile.dispatches.is_sorted_by_key(|own| own.start)
    );
    assert_eq!([profile.inputs.bytes, profile.outputs.bytes, profile.weights.bytes], [8192, 8192, 4 * 129 * 128]);
    assert!(!profile.compile_time.is_zero() && profile.peak_bytes > profile.weights.bytes);

    let (peaks, mut imagined) = (gpu.peaks().unwrap(), first.clone());
    for (flops, bytes, bound) in [(1, 1, Bound::Launch), (1 << 50, 1, Bound::Compute), (1, 1 << 50, Bound::Memory)] {
        (imagined.flops, imagined.bytes) = (flops, bytes);
        assert_eq!(peaks.bound(&imagined), bound);
    }
    assert!((peaks.share(&imagined) * peaks.bytes_per_second / imagined.bytes_per_second() - 1.0).abs() < 1e-9);
}

#[test]
fn recovered_and_merged_operations_keep_all_their_nodes() {
    let (g, x) = (Graph::new(), rows());
    let input = g.input("x", DType::F32, x.shape());
    let weight = || g.constant(Tensor::new([64, 64], vec![0.01_f32; 4096]).unwrap());
    let q = input.matmul(weight());
    let k = input.matmul(weight());
    let scores = q.matmul(k.transpose(0, 1)) * 0.5;
    g.output("y", scores.softmax(-1).matmul(input).exp().tanh());
    let profile = GPU.compile(g).unwrap().profile(&[("x", &x)]).unwrap();
    let calls = |kernel: &str| {
        let nodes = &profile.dispatches.iter().find(|own| own.info.kernel == kernel).unwrap().info.nodes;
        nodes.iter().map(|node| node.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([calls("matmul"), calls("attention")], ["matmul matmul", "matmul mul softmax matmul exp tanh"]);
}

#[test]
fn every_stage_of_a_run_is_profiled_and_checked() {
    let mut session = GPU.compile_source(|request| {
        let g = Graph::new();
        let x = g.input("x", DType::F32, [4]);
        g.output("y", x.slice(0, ..=request.read(x.argmax(0))?.as_slice::<i64>()?[0]).sum(0));
        Ok(g)
    });
    let x = vector([1.0_f32, 5.0, 2.0, 0.0]);
    let profile = session.profile(&[("x", &x)]).unwrap();
    assert_eq!(profile.dispatches.iter().map(|own| &own.info.kernel).collect::<Vec<_>>(), ["argmax", "sum"]);
    assert_eq!(session.check(&[("x", &x)]).unwrap().agreed, 2);
}

#[test]
fn check_names_the_first_dispatch_that_differs() {
    let folder = tempfile::tempdir().unwrap();
    let (path, x) = (saved(&folder, "y"), rows());
    let mut session = GPU.load(&path).unwrap();
    let (check, count) = (session.check(&[("x", &x)]).unwrap(), session.plan(&[("x", &x)]).unwrap().dispatch_count());
    assert!(check.mismatch.is_none() && (check.agreed, check.skipped) == (count, 0), "{check:?}");

    // The device keeps the old weight, and the host reads the new one.
    let first = network("y").windows(4).position(|bytes| bytes == 0.25_f32.to_le_bytes()).unwrap();
    let mut file = std::fs::File::options().write(true).open(&path).unwrap();
    file.seek(SeekFrom::Start(first as u64 + 12)).and_then(|_| file.write_all(&32.25_f32.to_le_bytes())).unwrap();
    let mismatch = session.check(&[("x", &x)]).unwrap().mismatch.unwrap();
    assert_eq!((mismatch.dispatch, &mismatch.info.nodes[..]), (1, &[r#"MatMul node "/q""#.to_owned()][..]));
    assert_eq!((mismatch.wrong, mismatch.len, mismatch.element), (32, 32 * 64, 3));
    assert!((mismatch.got, mismatch.expected) == (160.0, 320.0), "{mismatch:?}");
}

#[test]
fn check_allows_for_sums_that_cancel_and_passes_over_formulas() {
    let (g, half) = (Graph::new(), tilewright::Formula::new("half", &["x"], "x / 2.0").unwrap());
    let x = g.input("x", DType::F32, [8, 500]);
    g.output("nothing", x.layer_norm(1e-5).mean(-1));
    g.output("half", x.formula(half, &[]));
    let x = Tensor::new([8, 500], Vec::from_iter((0..4000).map(|at| (at as f32).sin()))).unwrap();
    let check = GPU.compile(g).unwrap().check(&[("x", &x)]).unwrap();
    assert!(check.mismatch.is_none() && (check.agreed, check.skipped) == (2, 1), "{check:?}");
}

#[test]
fn the_command_writes_a_table_a_trace_a_page_and_a_dump() {
    let folder = tempfile::tempdir().unwrap();
    let (model, at) = (saved(&folder, "<b>y"), folder.path().to_str().unwrap());
    let run = |arguments: String| {
        let (status, stdout, stderr) = tilewright(&arguments, &[]);
        assert_eq!(status, 0, "{stderr}");
        stdout
    };
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let table = run(format!("profile {model} --dim rows=32 --trace {at}/trace.json --html {at}/page.html"));
    assert!(table.contains("softmax") && table.contains(r#"Add node "/s""#) && table.contains("compiling"), "{table}");

    let trace: Value = serde_json::from_str(&read("trace.json")).unwrap();
    let events: Vec<&Value> = trace["traceEvents"].as_array().unwrap().iter().filter(|own| own["ph"] == "X").collect();
    let last = events[events.len() - 1];
    assert!(last["name"] == "softmax" && last["dur"].as_f64() > Some(0.0) && last["args"]["bytes"] == 16384, "{last}");
    let page = read("page.html");
    assert_eq!(page.matches("<tr id=").count(), events.len());
    assert!(page.contains("<circle") && page.contains("&lt;b&gt;y") && !page.contains("<b>") && !page.contains("NaN"));

    let checked = run(format!("check {model} --dim rows=32 --dump {at}/dump"));
    assert!(checked.contains(&format!("All {} dispatches agree", events.len())), "{checked}");
    let names = std::fs::read_dir(folder.path().join("dump")).unwrap().map(|own| own.unwrap().file_name());
    let plan = names.map(|name| name.into_string().unwrap()).find(|name| name.starts_with("plan")).unwrap();
    let plan = read(&format!("dump/{plan}"));
    let shader = plan.split([' ', ',']).find(|word| word.starts_with("normalize-")).unwrap();
    assert!(read(&format!("dump/{shader}")).contains("@compute"));

    let (status, _, stderr) = tilewright(&format!("profile {model} --portable"), &[]);
    assert!(status == 1 && stderr.contains("no timestamp queries"), "{stderr}");
}
