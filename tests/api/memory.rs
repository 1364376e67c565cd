//! Memory over a long life, and when it runs out. The tests that are ignored have to run alone, one at a time.

use std::process::Command;
use std::sync::mpsc;

use tilewright::DType::F32;
use tilewright::{AdapterKind, Error, Gpu, GpuOptions, Graph, Session, Tensor};

/// One of the process's sizes, or 0 where the system does not tell.
pub fn host_bytes(which: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix(which)?.strip_suffix(" kB"));
    line.map_or(0, |line| line[1..].trim().parse::<u64>().unwrap() << 10)
}

/// Multiplies any number of rows by a weight of `mib` MiB, whose columns add up to 1.
fn layer(gpu: &Gpu, mib: usize) -> Session {
    let weight = Tensor::new([256, mib << 10], vec![1.0_f32 / 256.0; mib << 18]).unwrap();
    gpu.compile_source(move |request| {
        let g = Graph::new();
        g.output("y", g.input("x", F32, request.shape("x")?).matmul(g.constant(&weight)));
        Ok(g)
    })
}

fn run(layer: &mut Session, rows: usize) -> tilewright::Result<()> {
    let outputs = layer.run(&[("x", &Tensor::new([rows, 256], vec![2.0_f32; rows * 256])?)])?;
    assert!(outputs["y"].as_slice::<f32>()?.iter().all(|&y| y == 2.0));
    Ok(())
}

#[test]
fn a_model_over_the_budget_is_refused_before_its_upload() {
    let gpu = crate::kept(|| Gpu::with_options(&GpuOptions::default().memory_budget(4 << 20)));
    let (mut large, (sender, reports)) = (layer(&gpu, 5), mpsc::channel());
    large.on_progress(move |progress| sender.send(progress).unwrap());
    let error = run(&mut large, 1).unwrap_err();
    assert!(matches!(error, Error::OverBudget { needed, budget: 4194304, .. } if needed >> 20 == 5), "{error}");
    assert_eq!((gpu.usage().allocations, reports.try_iter().count()), (0, 0));

    // What is in use counts, until it is dropped.
    let (mut first, mut second) = (layer(&gpu, 2), layer(&gpu, 2));
    run(&mut first, 1).unwrap();
    assert!(matches!(run(&mut second, 1), Err(Error::OverBudget { .. })));
    assert!(matches!(gpu.zeros(F32, [1 << 19]), Err(Error::OverBudget { .. })));
    drop(first);
    // The plan of 200 rows fits, but not with the buffer that its result is read through.
    let outcomes = [1, 1000, 200, 100, 1].map(|rows| run(&mut second, rows).is_ok());
    assert_eq!(outcomes, [true, false, false, true, true]);
    assert!(gpu.usage().peak_bytes <= 4 << 20);
}

#[test]
fn what_other_shapes_have_left_makes_way_for_a_new_one() {
    let gpu = crate::kept(|| Gpu::with_options(&GpuOptions::default().memory_budget(3 << 20)));
    let mut session = gpu.compile_source(|request| {
        let (g, len) = (Graph::new(), request.shape("x")?[0]);
        let own = g.constant(Tensor::new([1 << 18], vec![len as f32; 1 << 18])?);
        g.output("y", own.gather(0, g.input("x", tilewright::DType::I32, [len])).sum(0));
        Ok(g)
    });
    for len in [100_000, 1, 2, 3, 4] {
        let outputs = session.run(&[("x", &crate::vector(vec![0; len]))]).unwrap();
        assert!((outputs["y"].as_slice::<f32>().unwrap()[0] / (len * len) as f32 - 1.0).abs() < 1e-5);
    }
}

#[test]
#[ignore = "limits the whole process, whose memory is lavapipe's"]
fn a_device_that_has_run_out_is_still_usable() {
    let gpu = crate::fresh_gpu();
    let (mut small, mut large) = (layer(&gpu, 1), layer(&gpu, 120));
    run(&mut small, 3).unwrap();
    assert_eq!(gpu.adapter().kind, AdapterKind::Software);
    let limit = |bytes: &str| {
        let arguments = [format!("--pid={}", std::process::id()), format!("--as={bytes}:")];
        assert!(Command::new("prlimit").args(arguments).status().unwrap().success());
    };
    limit(&(host_bytes("VmSize") + (1 << 30)).to_string());
    let mut hoard = Vec::new();
    let error = loop {
        match gpu.zeros(F32, [25 << 20]) {
            Ok(tensor) => hoard.push(tensor),
            Err(error) => break error,
        }
    };
    let refusal = run(&mut large, 1).unwrap_err();
    drop(hoard);
    assert!(matches!([&error, &refusal], [Error::OutOfMemory { .. }, Error::OutOfMemory { .. }]), "{error}; {refusal}");
    run(&mut small, 3).unwrap();
    run(&mut large, 1).unwrap();
    limit("unlimited");
}

#[test]
#[ignore = "measures the whole process"]
fn it_stays_flat_over_many_runs_and_lengths() {
    let (gpu, weight) = (crate::fresh_gpu(), Tensor::new([8, 8], [0.125_f32; 64]).unwrap());
    let mut session = gpu.compile_source(move |request| {
        let g = Graph::new();
        let x = g.input("x", F32, request.shape("x")?);
        g.output("y", x.matmul(g.constant(&weight)).softmax(1) + g.constant(Tensor::new([8], [1.0_f32; 8])?));
        Ok(g)
    });
    let mut after_each_thousand = Vec::new();
    for run in 0..10_000 {
        // Each length gets a cold run and three warm ones.
        let len = run / 4 * 37 % 500 + 1;
        let x = Tensor::new([len, 8], vec![1.0_f32; len * 8]).unwrap();
        let y = if run % 3 == 0 {
            session.run_on_device(&[("x", &x)]).unwrap()["y"].read().unwrap()
        } else {
            session.run(&[("x", &x)]).unwrap()["y"].clone()
        };
        assert_eq!(y.as_slice::<f32>().unwrap(), vec![1.125; len * 8]);
        after_each_thousand.extend((run % 1000 == 999).then(|| (gpu.usage(), host_bytes("VmRSS"))));
    }
    let ((early, early_host), (late, late_host)) = (after_each_thousand[3], after_each_thousand[9]);
    assert_eq!(late.pipelines, early.pipelines);
    assert!(late.peak_bytes <= early.peak_bytes + (32 << 10), "{early:?}, then {late:?}");
    assert!(late_host <= early_host + (2 << 20), "{early_host} bytes on the host, then {late_host}");
}

#[test]
#[cfg(feature = "onnx")]
#[ignore = "measures the whole process"]
fn it_stays_flat_over_many_loads_and_drops() {
    use crate::writer::{model, node, weight};

    let (gpu, folder) = (crate::fresh_gpu(), tempfile::tempdir().unwrap());
    let w = weight("w", &Tensor::new([256, 1024], vec![1.0_f32 / 256.0; 1 << 18]).unwrap());
    let path = folder.path().join("model.onnx");
    std::fs::write(&path, model(&["x rows 256"], &[w], &[node("y = MatMul x w")], "y rows 1024")).unwrap();
    let round = |_| {
        run(&mut gpu.load(&path).unwrap(), 5).unwrap();
        let files = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
        ((gpu.usage().bytes, gpu.usage().pipelines, files), host_bytes("VmRSS"))
    };
    let rounds: Vec<_> = (0..200).map(round).collect();
    let ((early, early_host), (late, late_host)) = (rounds[20], rounds[199]);
    assert_eq!((late, late.0), (early, 0));
    assert!(late_host <= early_host + (4 << 20), "{early_host} bytes on the host, then {late_host}");
}
