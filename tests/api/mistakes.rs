//! What users are told when a graph, a tensor or an input is wrong.

use tilewright::DType::{Bool, F16, F32, I32, I64};
use tilewright::{Attention, Error, Graph, Mel, SparseMatrix, Taper, Tensor, Value, Window};

use crate::{GPU, PORTABLE, vector};

/// The message without the line and column, which change with every edit of this file.
fn without_line(error: &Error) -> String {
    let message = error.to_string();
    match message.split_once(&format!(" at {}:", file!())) {
        Some((operation, rest)) => format!("{operation} at HERE: {}", rest.split_once(": ").unwrap().1),
        None => message,
    }
}

#[test]
fn a_mistake_in_a_graph_names_the_operation_and_the_shapes() {
    let mistakes: &[for<'g> fn(&'g Graph, Value<'g>) -> Value<'g>] = &[
        |_, x| x.matmul(x),
        |g, x| x.broadcast_to([4, 2, 3]).matmul(g.input("b", F32, [5, 3, 1])),
        |_, x| x + x.transpose(0, 1),
        |_, x| x * x.cast(F16),
        |_, x| x.cast(I32) * 0.5,
        |_, x| x.cast(I32).gelu(),
        |_, x| x.cast(Bool).sum(0),
        |_, x| x.cast(I64).matmul(x.cast(I64).transpose(0, 1)),
        |_, x| x.select(1, 0),
        |_, x| x.reshape([4, 2]),
        |_, x| x.softmax(2),
        |_, x| x.sum(..).layer_norm(1e-5),
        |_, x| x.sum([0, -2]),
        |_, x| x.slice(0, 0..0).argmax(0),
        |_, x| x.permute([0]),
        |_, x| x.squeeze(0),
        |_, x| x.unsqueeze(3),
        |_, x| x.step_by(0, 0),
        |_, x| x.broadcast_to([3, 3]),
        |_, x| x.broadcast_to([1 << 20, 1 << 20, 2, 3]),
        |_, x| x.reshape([1; 17]),
        |_, x| x.gather(0, x),
        |g, x| g.concat(0, [x, x.transpose(0, 1)]),
        |g, _| g.concat(0, []),
        |g, x| x.update(0, g.input("at", I32, []), x.transpose(0, 1)),
        |_, x| x.fft(0),
        |_, x| x.slice(1, ..2).ifft(1),
        |_, x| x.cast(I32).rfft(0),
        |_, x| x.slice(1, ..2).irfft(0, 0),
        |g, x| x.stft(g.taper(Taper::Hann, 4, true), 1),
        |g, _| g.mel_filters(400, &Mel::new(80, 16000.0).range(9.0, 1.0)),
        |g, x| g.random(x).normal([2]),
        |g, _| g.state("random runs", F32, []) + g.random(1).uniform([]),
        |_, x| x.slice(1, ..2).irfft(0, 16_777_259),
        |g, x| g.random(1).categorical(x.slice(1, ..0)),
        |_, x| SparseMatrix::from_triplets([4, 3], []).unwrap().matmul(x),
        |g, _| g.input("x", F32, [1]),
        |g, x| x + g.state("s", F32, [usize::MAX, 0]),
        |_, x| x.conv(x, &Window::default()),
        |g, x| x.unsqueeze(0).conv(g.input("w", F32, [4, 3, 1]), &Window::default()),
        |g, x| x.unsqueeze(0).conv_transpose(g.input("w", F32, [2, 1, 1]), 1, &Window::default().padding([2])),
        |_, x| x.unsqueeze(0).max_pool([4], &Window::default()),
        |_, x| x.unsqueeze(0).max_pool([2], &Window::default().stride([0])),
        |_, x| x.group_norm(2, 1e-5),
        |_, x| x.top_k(1, 4).0,
        |_, x| x.scatter(0, x.cast(I32).transpose(0, 1), x),
        |_, x| x.attention(x.transpose(0, 1), x, &Attention::default()),
        |_, x| x.attention(x, x, &Attention::default().mask(x)),
        |_, x| x.unsqueeze(0).lstm(x, x, x).0,
        // Only the first is reported, and what follows it does not panic.
        |_, x| x.squeeze(1).matmul(x).reshape([x.dim(7), 2]).softmax(5),
    ];
    let message = |build: &for<'g> fn(&'g Graph, Value<'g>) -> Value<'g>| {
        let g = Graph::new();
        g.output("y", build(&g, g.input("x", F32, [2, 3])));
        without_line(&GPU.compile(g).unwrap_err())
    };
    insta::assert_snapshot!(mistakes.iter().map(message).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_mistake_names_its_line() {
    let g = Graph::new();
    let x = g.input("x", F32, [2, 3]);
    let (y, line) = (x - x.transpose(0, 1), line!());
    g.output("y", y.relu());
    assert!(GPU.compile(g).unwrap_err().to_string().starts_with(&format!("sub at {}:{line}:", file!())));
}

#[test]
fn mistakes_in_outputs_and_state() {
    let mistakes: &[fn(&Graph)] = &[
        |_| {},
        |g| [g.input("x", F32, []); 2].into_iter().for_each(|x| g.output("y", x)),
        |g| g.output("y", Graph::new().input("x", F32, [])),
        |g| g.assign("s", g.input("x", F32, [])),
        |g| g.assign("s", g.state("s", F32, [4]).sum(0)),
    ];
    let message = |build: &fn(&Graph)| {
        let g = Graph::new();
        build(&g);
        without_line(&GPU.compile(g).unwrap_err())
    };
    insta::assert_snapshot!(mistakes.iter().map(message).collect::<Vec<_>>().join("\n"));
}

#[test]
fn wrong_inputs_say_what_was_expected() {
    let g = Graph::new();
    g.output("y", g.input("x", F32, [2]));
    let (mut session, good) = (GPU.compile(g).unwrap(), vector([1.0_f32, 2.0]));
    let errors = [
        session.run(&[]).unwrap_err(),
        session.run(&[("X", &good)]).unwrap_err(),
        session.run(&[("x", &good), ("x", &good)]).unwrap_err(),
        session.run(&[("x", &vector([1, 2]))]).unwrap_err(),
        session.run(&[("x", &vector([1.0_f32]))]).unwrap_err(),
        session.run(&[("x", &PORTABLE.upload(&good).unwrap())]).unwrap_err(),
        Tensor::new([2, 2], [1, 2, 3]).unwrap_err(),
        Tensor::from_bytes(F16, [3], &[0; 5]).unwrap_err(),
        good.as_slice::<i64>().unwrap_err(),
    ];
    insta::assert_snapshot!(errors.map(|error| error.to_string()).join("\n"));
    assert_eq!(session.run(&[("x", &good)]).unwrap()["y"].as_bytes(), good.as_bytes());
}

#[test]
fn an_index_out_of_range_fails_the_run_and_names_the_first_cause() {
    let g = Graph::new();
    let picked = g.constant(vector([7_i64, 1, 0])).gather(0, g.input("at", I64, []));
    g.output("y", g.constant(vector([10, 20])).gather(0, picked));
    let mut session = GPU.compile(g).unwrap();
    let mut run = |at: i64| session.run(&[("at", &Tensor::scalar(at))]).map_err(|error| without_line(&error));
    for at in [3, -4, (1 << 32) + 1, i64::MIN] {
        assert_eq!(run(at).unwrap_err(), "gather at HERE: an index is out of range for axis 0, whose size is 3");
        assert_eq!(run(-2).unwrap()["y"].as_slice::<i32>().unwrap(), [20]);
    }
    assert!(run(0).unwrap_err().ends_with("whose size is 2"));
    assert!(matches!(session.run_on_device(&[("at", &Tensor::scalar(3_i64))]), Err(Error::Data { .. })));
}

#[test]
fn a_bad_constant_index_is_found_too() {
    for len in [3, 5000] {
        let g = Graph::new();
        g.output("y", g.constant(vector(vec![1; len])).gather(0, g.constant(Tensor::scalar(5000))));
        assert!(matches!(GPU.compile(g).unwrap().run(&[]), Err(Error::Data { .. })));
    }
}

#[test]
fn a_product_that_is_stored_outside_its_state_fails_the_run() {
    let g = Graph::new();
    let x = g.input("x", F32, [2, 2]);
    let state = g.state("state", F32, [3, 2]).update(0, g.input("at", I64, []), x.matmul(x));
    g.assign("state", state);
    g.output("y", state);
    let (mut session, x) = (GPU.compile(g).unwrap(), Tensor::new([2, 2], [1.0_f32; 4]).unwrap());
    let run = |session: &mut tilewright::Session, at: i64| session.run(&[("x", &x), ("at", &Tensor::scalar(at))]);
    for at in [2, -5, 1 << 32] {
        assert!(matches!(run(&mut session, at), Err(Error::Data { .. })), "{at}");
        assert!(matches!(run(&mut session, 1), Err(Error::StateSpoiled { .. })), "{at}");
        session.reset_state();
    }
    assert_eq!(run(&mut session, 1).unwrap()["y"].as_slice::<f32>().unwrap()[2..], [2.0; 4]);
}

#[test]
fn a_failed_run_does_not_spoil_a_stream_of_random_numbers() {
    let g = Graph::new();
    g.output("y", g.random(1).uniform([2]).gather(0, g.input("at", I64, [])));
    let mut session = GPU.compile(g).unwrap();
    assert!(matches!(session.run(&[("at", &Tensor::scalar(2_i64))]), Err(Error::Data { .. })));
    session.run(&[("at", &Tensor::scalar(1_i64))]).unwrap();
}
