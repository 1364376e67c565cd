//! State that callers set, read and share, and runs that are queued ahead.

use tilewright::DType::{F16, F32, I32};
use tilewright::{Constant, Error, Format, Gpu, Graph, Session, State, Tensor, f16};

use crate::{GPU, PORTABLE, fresh_gpu, vector};

/// Adds `step` to the state `total`, in many dispatches.
fn adder(gpu: &Gpu, step: i32) -> Session {
    let (g, order) = (Graph::new(), vector([1, 0]));
    let total = (0..40).fold(g.state("total", I32, [2]), |total, _| total.gather(0, g.constant(&order)));
    g.assign("total", total + step);
    gpu.compile(g).unwrap()
}

fn total(state: &State) -> Vec<i32> {
    state.get("total").unwrap().to_vec().unwrap()
}

#[test]
fn a_state_is_set_read_and_reset() {
    let mut session = adder(&GPU, 1);
    session.state().set("total", vector([10, 20])).unwrap();
    session.run(&[]).unwrap();
    assert_eq!((session.state().names(), total(session.state())), (vec!["total".into()], vec![11, 21]));
    session.reset_state();
    session.run(&[]).unwrap();
    assert_eq!(total(session.state()), [1, 1]);

    let unknown = session.state().get("totl").unwrap_err().to_string();
    assert_eq!(unknown, r#"input "totl": the state has no such tensor; it has ["total"]"#);
    session.state().set("total", vector([1.0_f32])).unwrap();
    assert!(session.run(&[]).unwrap_err().to_string().contains("holds f32 [1], but this graph declares i32 [2]"));
    assert!(session.set_state(&State::new(&PORTABLE)).unwrap_err().to_string().contains("another `Gpu`"));
}

#[test]
fn a_growing_state_keeps_its_rows() {
    let state = State::growing(&GPU);
    let run = |rows: usize| {
        let g = Graph::new();
        g.assign("total", g.state("total", I32, [rows]) + 1);
        let mut session = GPU.compile(g).unwrap();
        session.set_state(&state).and_then(|()| session.run(&[])).map(|_| total(&state))
    };
    assert_eq!([run(2).unwrap(), run(3).unwrap()], [vec![1, 1], vec![2, 2, 1]]);
    assert!(run(2).unwrap_err().to_string().contains("holds i32 [3]"));
}

#[test]
fn a_first_value_may_be_narrow_or_packed() {
    let packed = Constant::from(vector([0.5_f32; 32])).pack(Format::F16).unwrap();
    for gpu in [&*GPU, &*PORTABLE] {
        let g = Graph::new();
        g.output("y", g.state("packed", F32, [32]).sum(0) + g.state("narrow", F16, [3]).cast(F32));
        let (mut session, narrow) = (gpu.compile(g).unwrap(), vector([1.0, 2.0, 3.0].map(f16::from_f32)));
        session.state().set("packed", &packed).and(session.state().set("narrow", &narrow)).unwrap();
        assert_eq!(session.run(&[]).unwrap()["y"].as_slice::<f32>().unwrap(), [17.0, 18.0, 19.0]);
        assert_eq!(session.state().get("narrow").unwrap().as_bytes(), narrow.as_bytes());
    }
}

#[test]
fn sessions_share_a_state_and_one_session_changes_between_two() {
    let ([mut ones, mut tens], other) = ([1, 10].map(|step| adder(&GPU, step)), State::new(&GPU));
    let shared = ones.state().clone();
    tens.set_state(&shared).unwrap();
    for state in [&shared, &other, &shared] {
        ones.set_state(state).unwrap();
        ones.run(&[]).and(tens.run(&[])).unwrap();
    }
    assert_eq!([total(&shared), total(&other)], [[32, 32], [1, 1]]);
}

#[test]
fn threads_that_share_a_state_lose_no_run() {
    let state = State::new(&GPU);
    std::thread::scope(|scope| {
        for step in [1, 1000] {
            let mut session = adder(&GPU, step);
            session.set_state(&state).unwrap();
            scope.spawn(move || (0..100).for_each(|_| _ = session.run(&[]).unwrap()));
        }
    });
    assert_eq!(total(&state), [100_100; 2]);
}

#[test]
fn a_state_past_one_binding_is_updated_in_place() {
    const WIDTH: usize = 1024;
    let (g, border) = (Graph::new(), PORTABLE.binding_bytes() as usize / 4 / WIDTH);
    let table = g.state("table", I32, [border + 8, WIDTH]);
    g.assign("table", table.update(0, g.input("at", I32, []), g.input("block", I32, [2, 1]).broadcast_to([2, WIDTH])));
    let (mut session, block) = (PORTABLE.compile(g).unwrap(), Tensor::new([2, 1], [-1, -2]).unwrap());
    let mut expected = Vec::from_iter(0..((border + 8) * WIDTH) as i32);
    session.state().set("table", Tensor::new([border + 8, WIDTH], expected.clone()).unwrap()).unwrap();

    let at = Tensor::scalar(border as i32 - 1);
    assert_eq!(session.plan(&[("at", &at), ("block", &block)]).unwrap().dispatch_count(), 2);
    session.run(&[("at", &at), ("block", &block)]).unwrap();
    expected[(border - 1) * WIDTH..][..WIDTH].fill(-1);
    expected[border * WIDTH..][..WIDTH].fill(-2);
    assert!(session.state().get("table").unwrap().as_slice::<i32>().unwrap() == expected);
    assert!(session.run(&[("at", &Tensor::scalar(border as i32 + 7)), ("block", &block)]).is_err());
}

/// Follows a table from `at`, and counts its runs.
fn follower(gpu: &Gpu) -> Session {
    let g = Graph::new();
    g.output("next", g.constant(vector([1, 2, 0, 9])).gather(0, g.input("at", I32, [])));
    g.assign("runs", g.state("runs", I32, []) + 1);
    gpu.compile(g).unwrap()
}

#[test]
fn queued_runs_feed_each_other_and_allocate_nothing_when_warm() {
    let gpu = fresh_gpu();
    let mut session = follower(&gpu);
    let (mut current, mut usages) = (session.queue(&[("at", &Tensor::scalar(0))]).unwrap(), Vec::new());
    for run in 1..=12 {
        let next = session.queue(&[("at", &current.outputs()["next"])]).unwrap();
        assert_eq!(std::mem::replace(&mut current, next).wait().unwrap()["next"].as_slice::<i32>().unwrap(), [run % 3]);
        usages.push(gpu.usage());
    }
    assert_eq!(usages[2..], [usages[2]; 10]);
}

#[test]
fn a_queued_run_reports_its_own_bad_index_and_spoils_the_state() {
    let mut session = follower(&GPU);
    let [good, bad, later] = [3, 4, 0].map(|at| session.queue(&[("at", &Tensor::scalar(at))]).unwrap());
    assert_eq!(later.wait().unwrap()["next"].as_slice::<i32>().unwrap(), [1]);
    assert_eq!(good.wait().unwrap()["next"].as_slice::<i32>().unwrap(), [9]);
    assert!(matches!(session.state().get("runs"), Err(Error::StateSpoiled { .. })));
    assert!(matches!(bad.wait(), Err(Error::Data { .. })));
    assert!(matches!(session.queue(&[("at", &Tensor::scalar(0))]), Err(Error::StateSpoiled { .. })));
    session.reset_state();
    session.run(&[("at", &Tensor::scalar(0))]).unwrap();
}

#[test]
fn a_run_whose_shape_depends_on_data_can_be_queued() {
    let mut session = GPU.compile_source(|request| {
        let g = Graph::new();
        let x = g.input("x", I32, [3]);
        let end = request.read(x.argmax(0))?.as_slice::<i64>()?[0];
        g.output("start", x.slice(0, ..end));
        g.output("sum", x.sum(0));
        Ok(g)
    });
    for (x, start) in [([1, 2, 3], &[1, 2][..]), ([3, 2, 1], &[])] {
        let outputs = session.queue(&[("x", &vector(x))]).unwrap().wait().unwrap();
        assert_eq!([&outputs["start"], &outputs["sum"]].map(|own| own.as_slice::<i32>().unwrap()), [start, &[6]]);
    }
}

#[test]
fn a_dropped_run_gives_its_buffers_back_and_still_spoils_the_state() {
    let (gpu, mut usages) = (fresh_gpu(), Vec::new());
    let mut session = follower(&gpu);
    for at in [0, 1, 2, 0, 4] {
        drop(session.queue(&[("at", &Tensor::scalar(at))]).unwrap());
        usages.push(gpu.usage());
    }
    assert_eq!(usages[1..], [usages[1]; 4]);
    assert!(matches!(session.state().get("runs"), Err(Error::StateSpoiled { .. })));
}

#[test]
fn a_queued_run_with_no_memory_to_start_leaves_the_state_whole() {
    let gpu = crate::kept(|| Gpu::with_options(&tilewright::GpuOptions::default().memory_budget(6 << 20)));
    let g = Graph::new();
    let runs = g.state("runs", I32, []) + 1;
    g.assign("runs", runs);
    g.output("large", runs.broadcast_to([1 << 20]));
    let mut session = gpu.compile(g).unwrap();
    session.state().set("runs", Tensor::scalar(7)).unwrap();
    assert!(matches!(session.queue(&[]), Err(Error::OverBudget { .. })));
    assert_eq!(session.state().get("runs").unwrap().as_slice::<i32>().unwrap(), [7]);
}
