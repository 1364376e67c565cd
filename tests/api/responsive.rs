//! The `_async` forms never block their executor, and long work lets other work in.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Context, Waker};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pollster::block_on;
use tilewright::{DType, Gpu, Graph, Session, Tensor, Value, unblock};

use crate::{GPU, fresh_gpu};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn is_pending(future: std::pin::Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

/// A session that adds `x` to a total. Its source says which thread called it, and then waits to be let go.
fn gated(gpu: &Gpu) -> (Session, Receiver<ThreadId>, Sender<()>) {
    let ((entering, entered), (open, gate)) = (mpsc::channel(), mpsc::channel());
    let session = gpu.compile_source(move |request| {
        _ = entering.send(thread::current().id());
        _ = gate.recv_timeout(PATIENCE);
        let g = Graph::new();
        let total = g.state("total", DType::I32, []) + g.input("x", DType::I32, request.shape("x")?);
        g.assign("total", total);
        g.output("total", total);
        Ok(g)
    });
    (session, entered, open)
}

#[test]
fn a_future_is_pending_while_another_thread_plans_and_wakes_after() {
    let ((mut session, entered, open), x) = (gated(&GPU), Tensor::scalar(5));
    let inputs = [("x", &x as _)];
    let mut run = pin!(session.run_async(&inputs));
    assert!(is_pending(run.as_mut()));
    assert_ne!(entered.recv().unwrap(), thread::current().id());
    assert!(is_pending(run.as_mut()));
    drop(open);
    assert_eq!(block_on(run).unwrap()["total"], x);
}

#[test]
fn a_blocking_form_stays_on_its_thread() {
    let (mut session, entered, _) = gated(&GPU);
    session.run(&[("x", &Tensor::scalar(5))]).unwrap();
    assert_eq!(entered.recv().unwrap(), thread::current().id());
}

#[test]
fn a_dropped_future_submits_nothing_and_leaves_the_session_whole() {
    let (mut session, entered, open) = gated(&GPU);
    let inputs = [("x", &Tensor::scalar(100) as _)];
    let mut run = Box::pin(session.run_async(&inputs));
    assert!(is_pending(run.as_mut()));
    entered.recv().unwrap();
    drop(run);
    drop(open);
    assert_eq!(session.run(&[("x", &Tensor::scalar(1))]).unwrap()["total"], Tensor::scalar(1));
}

/// 300 matmuls in a row, each of which adds one to every element.
fn long_chain(mut x: Value<'_>) -> Value<'_> {
    let side = x.dim(0);
    let mean = x.graph().constant(Tensor::new([side, side], vec![1.0 / side as f32; side * side]).unwrap());
    for _ in 0..300 {
        x = x.matmul(mean) + 1.0;
    }
    x
}

/// A square that keeps the adapter busy with [`long_chain`] for about a second.
fn square(gpu: &Gpu) -> [usize; 2] {
    [if gpu.adapter().kind == tilewright::AdapterKind::Software { 128 } else { 4096 }; 2]
}

#[test]
fn a_dropped_run_moves_its_state_on_wholly_or_not_at_all() {
    let (gpu, g) = (fresh_gpu(), Graph::new());
    let count = g.state("count", DType::F32, []);
    g.assign("count", count + 1.0);
    g.assign("x", long_chain(g.state("x", DType::F32, square(&gpu))));
    let mut session = gpu.compile(g).unwrap();
    session.run(&[]).unwrap();
    for delay in [0, 50] {
        let mut run = pin!(session.run_async(&[]));
        assert!(is_pending(run.as_mut()));
        thread::sleep(Duration::from_millis(delay));
    }
    session.run(&[]).unwrap();
    let [count, x] = ["count", "x"].map(|name| session.state().get(name).unwrap().as_slice::<f32>().unwrap()[0]);
    assert!(count >= 2.0 && x == 300.0 * count, "{count} runs gave {x}");
}

#[test]
fn a_run_without_state_stops_where_it_is_dropped() {
    let (gpu, g, (ending, outcome)) = (fresh_gpu(), Graph::new(), mpsc::channel());
    g.output("y", long_chain(long_chain(g.input("x", DType::F32, square(&gpu)))).max(..));
    let (mut session, zeros) = (gpu.compile(g).unwrap(), gpu.zeros(DType::F32, square(&gpu)).unwrap());
    session.run(&[("x", &zeros)]).unwrap();
    let mut run = Box::pin(unblock(async move || ending.send((session.run(&[("x", &zeros)]), session, zeros)).is_ok()));
    assert!(is_pending(run.as_mut()));
    thread::sleep(Duration::from_millis(30));
    drop(run);
    let (dropped, mut session, zeros) = outcome.recv().unwrap();
    assert!(matches!(dropped, Err(tilewright::Error::Cancelled { .. })), "{dropped:?}");
    assert_eq!(session.run(&[("x", &zeros)]).unwrap()["y"], Tensor::scalar(600.0_f32));
}

/// With the long run queued all at once, one wait would be most of its time, on an adapter of any speed.
#[test]
fn small_runs_get_in_between_a_long_one() {
    let (gpu, long, small) = (fresh_gpu(), Graph::new(), Graph::new());
    long.output("y", long_chain(long.input("x", DType::F32, square(&gpu))).max(..));
    small.output("y", small.input("x", DType::I32, []) + 1);
    let (mut long, mut small) = (gpu.compile(long).unwrap(), gpu.compile(small).unwrap());
    let (zeros, one, is_over) =
        (gpu.zeros(DType::F32, square(&gpu)).unwrap(), Tensor::scalar(1), AtomicBool::new(false));
    long.run(&[("x", &zeros)]).unwrap();
    small.run(&[("x", &one)]).unwrap();
    let (mut longest_wait, start) = (Duration::ZERO, Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| {
            let outcome = long.run(&[("x", &zeros)]);
            is_over.store(true, Ordering::Relaxed);
            assert_eq!(outcome.unwrap()["y"], Tensor::scalar(300.0_f32));
        });
        while !is_over.load(Ordering::Relaxed) {
            let start = Instant::now();
            assert_eq!(small.run(&[("x", &one)]).unwrap()["y"], Tensor::scalar(2));
            longest_wait = longest_wait.max(start.elapsed());
        }
    });
    assert!(longest_wait < start.elapsed() / 3, "{longest_wait:?} of {:?}", start.elapsed());
}

#[test]
fn a_panic_in_the_background_reaches_the_caller() {
    let outcome = std::panic::catch_unwind(|| block_on(unblock(async || -> () { panic!("of the work") })));
    assert_eq!(outcome.unwrap_err().downcast_ref::<&str>(), Some(&"of the work"));
}
