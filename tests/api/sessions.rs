//! Sources, state, device tensors and memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tilewright::DType::{F16, F32, I32};
use tilewright::{Error, Gpu, Graph, Outputs, Tensor, f16};

use crate::{GPU, PORTABLE, vector};

fn ints(outputs: &Outputs, name: &str) -> Vec<i32> {
    outputs[name].to_vec().unwrap()
}

#[test]
fn any_text_is_a_name() {
    let (g, names) = (Graph::new(), ["input:0", "/a/b.1", "fn", "", "{{ é }}\n"]);
    for name in names {
        g.output(name, g.input(name, I32, []) + 1);
    }
    let one = Tensor::scalar(1);
    let outputs = GPU.compile(g).unwrap().run(&names.map(|name| (name, &one as _))).unwrap();
    assert_eq!(
        outputs.iter().map(|(name, _)| (name, ints(&outputs, name)[0])).collect::<Vec<_>>(),
        names.map(|name| (name, 2))
    );
}

#[test]
fn a_warm_run_allocates_nothing() {
    let (gpu, g) = (crate::fresh_gpu(), Graph::new());
    let x = g.input("x", F32, [8, 8]);
    g.output("y", x.matmul(x).softmax(1).gather(0, g.constant(vector([7, 6, 5, 4, 3, 2, 1, 0]))));
    let (mut session, x) = (gpu.compile(g).unwrap(), Tensor::new([8, 8], [0.5_f32; 64]).unwrap());
    let mut y = gpu.upload(&x).unwrap();
    let mut round = || {
        session.run(&[("x", &x)]).unwrap();
        y = session.run_on_device(&[("x", &y)]).unwrap()["y"].clone();
        gpu.usage()
    };
    let warm = [round(), round()][1];
    assert_eq!([(); 10].map(|()| round()), [warm; 10]);
    drop((session, y));
    assert_eq!(gpu.usage().bytes, 0);
}

#[test]
fn a_warm_run_allocates_nothing_when_its_source_reads_a_value() {
    let gpu = crate::fresh_gpu();
    let mut session = gpu.compile_source(|request| {
        let g = Graph::new();
        let x = g.input("x", I32, []);
        for output in 0..request.read(x)?.as_slice::<i32>()?[0] {
            g.output(&output.to_string(), x + output);
        }
        Ok(g)
    });
    let usage = [(); 4].map(|()| session.run_on_device(&[("x", &Tensor::scalar(8))]).map(|_| gpu.usage()).unwrap());
    assert_eq!(usage, [usage[0]; 4]);
}

#[test]
fn an_output_on_the_device_is_the_callers_until_it_is_dropped() {
    for gpu in [&*GPU, &*PORTABLE] {
        let g = Graph::new();
        g.output("y", g.input("x", F16, [3]) + 1);
        let mut session = gpu.compile(g).unwrap();
        let mut kept = vec![gpu.upload(&vector([f16::ZERO; 3])).unwrap()];
        for step in 0..100 {
            kept.push(session.run_on_device(&[("x", &kept[step])]).unwrap()["y"].clone());
        }
        drop(session);
        for (step, tensor) in kept.iter().enumerate() {
            assert_eq!(tensor.read().unwrap().as_slice::<f16>().unwrap(), [f16::from_f32(step as f32); 3]);
        }
    }
}

#[test]
fn a_new_length_reuses_the_weights_and_what_was_derived_from_them() {
    let gpu = crate::fresh_gpu();
    let (weight, scale) = (Tensor::new([512, 512], vec![1.0_f32; 512 * 512]).unwrap(), vector([4.0_f32; 512]));
    let mut session = gpu.compile_source(move |request| {
        let g = Graph::new();
        g.output("y", g.input("x", F32, request.shape("x")?).matmul(g.constant(&weight) * g.constant(&scale).sqrt()));
        Ok(g)
    });
    let mut peaks = Vec::new();
    for len in [4, 3, 2] {
        let y = session.run(&[("x", &Tensor::new([len, 512], vec![1.0_f32; len * 512]).unwrap())]).unwrap();
        assert_eq!(y["y"].as_slice::<f32>().unwrap(), vec![1024.0; len * 512]);
        assert!(gpu.usage().bytes < 3 << 19, "only the derived weight should be left: {:?}", gpu.usage());
        peaks.push(gpu.usage().peak_bytes);
    }
    assert_eq!(peaks, [peaks[0]; 3]);
}

#[test]
fn plans_of_different_shapes_share_a_state() {
    let mut session = GPU.compile_source(|request| {
        let g = Graph::new();
        let (rows, length) = (g.input("rows", I32, request.shape("rows")?), g.state("length", I32, []));
        let cache = g.state("cache", I32, [6]).update(0, length, rows);
        g.assign("cache", cache);
        g.assign("length", length + rows.dim(0));
        g.output("cache", cache);
        Ok(g)
    });
    let mut append = |rows: &[i32]| session.run(&[("rows", &vector(rows))]).map(|outputs| ints(&outputs, "cache"));
    assert_eq!(append(&[1, 2, 3]).unwrap(), [1, 2, 3, 0, 0, 0]);
    assert_eq!(append(&[4]).unwrap(), [1, 2, 3, 4, 0, 0]);
    assert_eq!(append(&[5]).unwrap(), [1, 2, 3, 4, 5, 0]);
    let full = append(&[6, 7]).unwrap_err().to_string();
    assert!(full.ends_with("the position puts a block of shape [2] outside axis 0 of [6]"), "{full}");
    // That run moved the length on, and wrote no rows.
    let refusal = append(&[]).unwrap_err();
    assert!(matches!(&refusal, tilewright::Error::StateSpoiled { cause, .. } if *cause == full), "{refusal}");
    session.reset_state();
    assert_eq!(ints(&session.run(&[("rows", &vector([9]))]).unwrap(), "cache"), [9, 0, 0, 0, 0, 0]);
}

#[test]
fn every_read_of_a_state_comes_before_any_assignment() {
    let g = Graph::new();
    let (a, b) = (g.state("a", I32, [2]), g.state("b", I32, [2]));
    g.assign("a", b);
    g.assign("b", a + b.step_by(0, -1) + g.constant(vector([1, 10])));
    g.output("a", a);
    let mut session = GPU.compile(g).unwrap();
    assert_eq!([(); 5].map(|()| ints(&session.run(&[]).unwrap(), "a")), [[0, 0], [0, 0], [1, 10], [11, 11], [13, 31]]);
}

#[test]
fn a_state_keeps_its_shape() {
    let mut session = GPU.compile_source(|request| {
        let g = Graph::new();
        g.assign("s", g.state("s", I32, request.shape("x")?) + g.input("x", I32, request.shape("x")?));
        Ok(g)
    });
    session.run(&[("x", &vector([1]))]).unwrap();
    let error = session.run(&[("x", &vector([1, 2]))]).unwrap_err();
    assert_eq!(error.to_string(), "state \"s\": the state holds i32 [1], but this graph declares i32 [2]");
}

#[test]
fn a_plan_is_keyed_by_the_values_that_its_source_read() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let mut session = GPU.compile_source(move |request| {
        counter.fetch_add(1, Ordering::Relaxed);
        let g = Graph::new();
        let (x, runs) = (g.input("x", I32, [4]), g.state("runs", I32, []));
        g.assign("runs", runs + 1);
        let positive = request.read(x.greater(0).cast(I32).sum(0))?.as_slice::<i32>()?[0];
        let head = x.slice(0, ..positive);
        if request.read(head.sum(0).greater(100))?.as_slice::<bool>()? == [true] {
            return Err(Error::custom("too much"));
        }
        g.output("head", head);
        g.output("runs", runs);
        Ok(g)
    });
    let mut run = |x: [i32; 4]| {
        let outputs = session.run(&[("x", &vector(x))]).map_err(|error| error.to_string())?;
        Ok::<_, String>((ints(&outputs, "head"), ints(&outputs, "runs")[0], calls.swap(0, Ordering::Relaxed)))
    };
    assert_eq!(run([1, 2, 0, 0]), Ok((vec![1, 2], 0, 3)));
    assert_eq!(run([3, 4, 0, 0]), Ok((vec![3, 4], 1, 0)));
    assert_eq!(run([3, 4, 5, 0]), Ok((vec![3, 4, 5], 2, 2)));
    assert_eq!(run([3, 400, 0, 0]), Err("too much".into()));
}

#[test]
fn sessions_and_their_futures_move_between_threads() {
    let start = |offset: i32| {
        let g = Graph::new();
        g.output("y", g.input("x", I32, []) + offset);
        let mut session = GPU.compile(g).unwrap();
        let work = async move {
            for x in 0..50 {
                assert_eq!(ints(&session.run_async(&[("x", &Tensor::scalar(x))]).await.unwrap(), "y"), [x + offset]);
            }
        };
        std::thread::spawn(|| pollster::block_on(work))
    };
    [0, 100, 200, 300].map(start).into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn timing_needs_timestamps() {
    for gpu in [&*GPU, &*PORTABLE] {
        let g = Graph::new();
        g.output("y", g.state("x", F32, [1 << 20]).exp());
        match (gpu.compile(g).unwrap().time(&[]), gpu.adapter().features.contains(&"timestamps")) {
            (Ok(elapsed), true) => assert!(!elapsed.is_zero()),
            (outcome, has) => assert!(!has && matches!(outcome, Err(Error::Unsupported { .. })), "{outcome:?}"),
        }
    }
}

/// Each kernel here adds up in parts, whose order must never vary.
fn sums_in_parts(seed: u64) -> (Graph, Tensor, f64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let values = Vec::from_iter((0..8 * 8192).map(|_| rng.f32()));
    let (g, total) = (Graph::new(), values.iter().copied().map(f64::from).sum());
    let x = g.input("x", F32, [8, 8192]);
    let (keys, bins) = (x.reshape([1, 4096, 16]), (x.reshape([8 * 8192]) * 4.0).cast(I32));
    g.output("total", x.sum(..));
    g.output(
        "binned",
        g.constant(vector([0.0_f32; 4])).scatter_add(0, bins.slice(0, ..999), x.reshape([8 * 8192]).slice(0, ..999)),
    );
    g.output("product", x.matmul(x.transpose(0, 1)).layer_norm(1e-5));
    g.output("attended", keys.slice(1, ..1).attention(keys, keys, &Default::default()));
    (g, Tensor::new([8, 8192], values).unwrap(), total)
}

#[test]
fn eight_threads_on_one_device_get_the_same_bits_as_one_alone() {
    let bits = |gpu: &Gpu, seed: u64, runs: usize| {
        let (g, x, total) = sums_in_parts(seed);
        let mut session = gpu.compile(g).unwrap();
        let run = |_| {
            let outputs = session.run(&[("x", &x)]).unwrap();
            assert!((f64::from(outputs["total"].as_slice::<f32>().unwrap()[0]) / total - 1.0).abs() < 1e-6);
            Vec::from_iter(outputs.iter().flat_map(|(_, tensor)| tensor.as_bytes().to_vec()))
        };
        Vec::from_iter((0..runs).map(run))
    };
    // On a new device, the threads also compile at once.
    let shared = &crate::fresh_gpu();
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..8).map(|seed| scope.spawn(move || bits(shared, seed, 12))));
        for (thread, seed) in threads.into_iter().zip(0..) {
            assert_eq!(thread.join().unwrap(), vec![bits(&GPU, seed, 1).remove(0); 12]);
        }
    });
}

#[test]
fn only_a_few_very_large_plans_are_kept() {
    let built = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&built);
    let mut session = GPU.compile_source(move |request| {
        counter.fetch_add(1, Ordering::Relaxed);
        let g = Graph::new();
        g.output("y", (0..8000).fold(g.input("x", F32, request.shape("x")?), |x, _| x.softmax(0)));
        Ok(g)
    });
    let mut builds_after = |len: usize| {
        session.plan(&[("x", &vector(vec![0.0_f32; len]))]).unwrap();
        built.load(Ordering::Relaxed)
    };
    assert_eq!([2, 3, 5, 6, 5, 3, 2].map(&mut builds_after), [1, 2, 3, 4, 4, 4, 5]);
}

#[test]
fn a_recurrent_layers_plan_does_not_grow_with_its_length() {
    for size in [16, 160] {
        let dispatches = |steps: usize| {
            let (g, x) = (Graph::new(), Tensor::new([steps, 1, 4 * size], vec![0.5_f32; steps * 4 * size]).unwrap());
            let zeros = |rows| g.constant(Tensor::new([rows, size], vec![0.0_f32; rows * size]).unwrap());
            g.output("y", g.input("x", F32, x.shape()).lstm(zeros(4 * size), zeros(1), zeros(1)).0);
            GPU.compile(g).unwrap().plan(&[("x", &x)]).unwrap().dispatch_count()
        };
        assert_eq!(dispatches(5000), dispatches(5));
    }
}
