//! Loading and running ONNX files. `tests/conformance` checks the operators.

use std::sync::mpsc;

use tilewright::{DType, Dim, Error, Gpu, LoadOptions, OnnxModel, Precision, Session, Task, Tensor};

use crate::writer::{Message, external, header, layer, model, node, weight};
use crate::{GPU, vector};

fn rows(count: usize, value: f32) -> Tensor {
    Tensor::new([count, 128], vec![value; count * 128]).unwrap()
}

fn load(gpu: &Gpu, bytes: Vec<u8>) -> tilewright::Result<Session> {
    gpu.load_with(&OnnxModel::from_bytes(bytes)?, &LoadOptions::default())
}

#[test]
fn a_warm_up_on_another_thread_leaves_nothing_for_a_run_or_a_new_length() {
    let (gpu, (sender, reports)) = (crate::fresh_gpu(), mpsc::channel());
    let mut session = load(&gpu, layer(|w| weight("w", w))).unwrap();
    assert_eq!(session.inputs()[0].shape, Some(vec![Dim::Named("rows".into()), Dim::Fixed(128)]));
    assert_eq!(session.outputs()[0].to_string(), "f32 [rows, 64]");
    session.on_progress(move |progress| sender.send((progress.task, progress.done, progress.total)).unwrap());
    let mut session =
        std::thread::spawn(move || session.warm_up(&[("x", &[20, 128])]).map(|()| session)).join().unwrap().unwrap();
    let reported: Vec<_> = reports.try_iter().collect();
    assert_eq!(reported[..2], [(Task::Uploading, 0, 32768), (Task::Uploading, 32768, 32768)]);
    assert!(matches!(reported.last(), Some((Task::Compiling, done, total)) if done == total));

    for count in [20, 21, 19] {
        assert_eq!(
            session.run(&[("x", &rows(count, 3.0))]).unwrap()["y"].as_slice::<f32>().unwrap(),
            vec![3.0; count * 64]
        );
    }
    assert_eq!(reports.try_iter().count(), 0);
}

#[test]
fn half_precision_rounds_the_factors_and_not_the_result() {
    let model = OnnxModel::from_bytes(layer(|w| weight("w", w))).unwrap();
    let mut session = GPU.load_with(&model, &LoadOptions::default().precision(Precision::F16)).unwrap();
    let y = &session.run(&[("x", &rows(9, 2049.0))]).unwrap()["y"];
    assert_eq!((y.dtype(), y.as_slice::<f32>().unwrap()[0]), (DType::F32, 2048.0));
}

#[test]
fn half_precision_spares_scales_and_what_no_product_reads() {
    let weights = [weight("w", &Tensor::new([1, 2], [1.0_f32; 2]).unwrap()), weight("scale", &vector([1e6_f32, 1e-9]))];
    let nodes = [
        node("all = Neg x"),
        node("a b = Split all").attribute("axis", 1),
        node("p = MatMul a w"),
        node("s = Mul p scale"),
        node("y = Concat s b").attribute("axis", 1),
    ];
    let model = OnnxModel::from_bytes(model(&["x 1 2"], &weights, &nodes, "y 1 3")).unwrap();
    let mut session = GPU.load_with(&model, &LoadOptions::default().precision(Precision::F16)).unwrap();
    let y = &session.run(&[("x", &Tensor::new([1, 2], [-1.0_f32, -100_001.0]).unwrap())]).unwrap()["y"];
    assert_eq!(y.as_slice::<f32>().unwrap(), [1e6, 1e-9, 100_001.0]);
}

#[test]
fn external_data_is_read_from_the_models_folder_alone() {
    let folder = tempfile::tempdir().unwrap();
    let open = |location: &str, offset| {
        let bytes = layer(|w| {
            std::fs::write(folder.path().join("poids é.bin"), [&[0; 12], w.as_bytes()].concat()).unwrap();
            external("w", w, location, offset)
        });
        std::fs::write(folder.path().join("model.onnx"), bytes).unwrap();
        GPU.load(folder.path().join("model.onnx"))
    };
    assert_eq!(
        open("poids é.bin", 12).unwrap().run(&[("x", &rows(1, 2.0))]).unwrap()["y"].as_slice::<f32>().unwrap(),
        [2.0; 64]
    );
    let inside = folder.path().join("poids é.bin");
    for (location, offset, cause) in [
        ("poids é.bin", 16, "cut short"),
        ("gone.bin", 0, "gone.bin"),
        ("../x", 0, "not in the model's folder"),
        (inside.to_str().unwrap(), 12, "not in the model's folder"),
    ] {
        let message = open(location, offset).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_shape_that_depends_on_data_follows_each_run_and_the_noise_moves_on() {
    let nodes =
        ["noise = RandomUniformLike x", "noisy = Add x noise", "keep = Less noisy limit", "y = Compress noisy keep"]
            .map(node);
    let mut session = load(&GPU, model(&["x n"], &[weight("limit", &Tensor::scalar(0.5_f32))], &nodes, "y m")).unwrap();
    let mut run = |value: f32| session.run(&[("x", &vector([value; 1000]))]).unwrap()["y"].to_vec::<f32>().unwrap();
    let (first, second) = (run(0.0), run(0.0));
    assert!(first != second && (400..600).contains(&second.len()) && second.iter().all(|&x| x < 0.5), "{second:?}");
    assert_eq!([run(-1.0).len(), run(1.0).len()], [1000, 0]);
}

#[test]
fn an_image_crosses_a_wait_without_being_transposed() {
    let weights = [weight("w", &Tensor::new([8, 8, 1, 1], [0.125_f32; 64]).unwrap()), weight("zero", &vector([0_i64]))];
    let nodes = [
        node("image = Conv x w"),
        node("most = ReduceMax image").attribute("keepdims", 0),
        node("count = Cast most").attribute("to", 7),
        node("end = Unsqueeze count zero"),
        node("again = Conv image w"),
        node("all = ReduceSum again"),
        node("y = Expand all end"),
    ];
    let mut session = load(&GPU, model(&["x 1 8 4 4"], &weights, &nodes, "y 1 1 1 n")).unwrap();
    let x = Tensor::new([1, 8, 4, 4], [2.0_f32; 128]).unwrap();
    assert_eq!(session.run(&[("x", &x)]).unwrap()["y"].as_slice::<f32>().unwrap(), [256.0; 2]);
    let plan = session.plan(&[("x", &x)]).unwrap().to_string();
    assert!(plan.lines().nth(1).unwrap().contains("matmul"), "{plan}");
}

#[test]
fn a_sparse_weight_reads_as_a_dense_one_unless_its_indices_are_wrong() {
    let with = |indices: Tensor| {
        let values = weight("w", &vector([5.0_f32, 7.0]));
        let sparse = Message::default().with(1, values).with(2, weight("", &indices)).int(3, 2).int(3, 2);
        let more = Message::default().with(7, Message::default().with(15, sparse));
        load(&GPU, [model(&["x 2 2"], &[], &[node("y = Add x w")], "y 2 2"), more.0].concat())
    };
    let x = Tensor::new([2, 2], [1.0_f32; 4]).unwrap();
    let outputs = with(vector([1_i64, 2])).unwrap().run(&[("x", &x)]).unwrap();
    assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), [1.0, 6.0, 8.0, 1.0]);
    for (indices, cause) in [(&[0_i64, 0, 1][..], "do not suit 2 values"), (&[1, 4], "2 places"), (&[2, 1], "in order")]
    {
        let message = with(vector(indices)).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains(r#"sparse weight "w""#), "{message}");
    }
}

#[test]
fn what_is_wrong_with_a_model_is_named() {
    let (whole, shape) = (layer(|w| weight("w", w)), [weight("shape", &vector([4_i64, -1]))]);
    let of = |nodes: &[&str]| model(&["x 2 3"], &shape, &nodes.iter().copied().map(node).collect::<Vec<_>>(), "y 2 3");
    let lacking = [
        node("a = TfIdfVectorizer x"),
        node("b = Cast a").attribute("to", 8),
        node("c = Relu b").attribute("leak", 1),
        node("y = Warp c").with(7, "org.example"),
    ];
    let files = [
        model(&["x 2 3"], &[], &lacking, "y 2 3"),
        of(&["y = MatMul x x"]),
        of(&["y = Reshape x shape"]),
        of(&["y = Add x shape"]),
        of(&["y = Add x"]),
        of(&["y = Relu z"]),
        of(&["y = Relu z", "z = Relu y"]),
        of(&["y = Relu x", "y = Relu x"]),
        of(&["y = Shape x"]),
        of(&["z = Relu x"]),
        layer(|w| header("w", w).with(9, [0; 8])),
        layer(|w| external("w", w, "model.data", 0)),
        whole[..whole.len() / 2].to_vec(),
        Vec::new(),
        b"version https://git-lfs.github.com/spec/v1\n".to_vec(),
        b"<!DOCTYPE html>".to_vec(),
        b"PK\x03\x04".to_vec(),
    ];
    let mut errors: Vec<Error> = files.into_iter().map(|bytes| load(&GPU, bytes).unwrap_err()).collect();
    assert!(matches!(errors[..3], [Error::Unsupported { .. }, Error::InvalidModel { .. }, Error::InvalidModel { .. }]));
    let mut session = load(&GPU, whole).unwrap();
    let wrong = [("x", vector([1.0_f32])), ("x", rows(1, 0.0).cast(DType::F16)), ("X", rows(1, 0.0))];
    errors.extend(wrong.map(|(name, tensor)| session.run(&[(name, &tensor)]).unwrap_err()));
    insta::assert_snapshot!(errors.iter().map(Error::to_string).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_recurrent_layer_whose_weights_do_not_suit_its_input_is_an_error() {
    let ones = |shape: [usize; 3]| Tensor::new(shape, vec![1.0_f32; shape.iter().product()]).unwrap();
    for (operator, gates, resets_last) in [("RNN", 1, 0), ("GRU", 3, 0), ("GRU", 3, 1), ("LSTM", 4, 0)] {
        let weights = [weight("w", &ones([1, 4 * gates, 5])), weight("r", &ones([1, 4 * gates, 4]))];
        let layer = node(&format!("y = {operator} x w r")).attribute("hidden_size", 4);
        let layer = if gates == 3 { layer.attribute("linear_before_reset", resets_last) } else { layer };
        let error = load(&GPU, model(&["x 3 1 6"], &weights, &[layer], "y 3 1 1 4")).unwrap_err().to_string();
        assert!(error.contains("6 and 5"), "{error}");
    }
}

#[test]
fn a_bad_index_names_its_node() {
    let nodes = [node("at = Cast x").attribute("to", 7), node("y = Gather x at")];
    let error =
        load(&GPU, model(&["x 2"], &[], &nodes, "y 2")).unwrap().run(&[("x", &vector([0.0_f32, 2.0]))]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "ONNX data: Gather node \"/y\": an index is out of range for axis 0, whose size is 2"
    );
}

#[test]
fn an_output_that_is_not_asked_for_costs_nothing() {
    let more = Message::default().with(1, node("wide = Softmax p")).with(12, crate::writer::port("wide rows 64"));
    let both = OnnxModel::from_bytes([layer(|w| weight("w", w)), Message::default().with(7, more).0].concat()).unwrap();
    let (x, only) = (rows(20, 3.0), |name: &str| GPU.load_with(&both, &LoadOptions::default().outputs([name])));
    let sessions = [only("y"), load(&GPU, layer(|w| weight("w", w))), GPU.load_with(&both, &Default::default())];
    let [chosen, plain, whole] = sessions.map(|session| {
        let mut session = session.unwrap();
        let outputs = session.run(&[("x", &x)]).unwrap();
        assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), [3.0; 20 * 64]);
        (outputs.iter().count(), session.outputs().len(), session.plan(&[("x", &x)]).unwrap().dispatch_count())
    });
    assert!(chosen == plain && whole.0 == 2 && whole.2 > chosen.2, "{chosen:?} {plain:?} {whole:?}");
    assert!(only("z").unwrap_err().to_string().contains(r#"Its outputs are ["y", "wide"]"#));
}

#[test]
fn a_mixture_must_pick_some_of_the_experts_that_it_has() {
    let weights = [weight("w", &Tensor::new([4, 2, 2], [0.5_f32; 16]).unwrap())];
    for (k, logits) in [(0, "logits 3 4"), (1, "logits 3 2")] {
        let mixture = node("y = MoE x logits w  w").with(7, "com.microsoft").attribute("k", k);
        let error = load(&GPU, model(&["x 3 2", logits], &weights, &[mixture], "y 3 2")).unwrap_err();
        assert!(error.to_string().contains(&format!("cannot pick {k} of 4 experts")), "{error}");
    }
}
