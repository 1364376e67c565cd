//! Gradients as users meet them: their own rules, imported models, memory, and mistakes.

use tilewright::{Attention, Constant, DType, Error, Formula, Graph, OnnxModel, Tensor, Value};

use crate::writer::{layer, model, node, weight};
use crate::{GPU, evaluate, relative_error, vector};

fn slope(x: &[f32], loss: impl for<'g> Fn(Value<'g>) -> Value<'g>) -> Vec<f32> {
    evaluate(&GPU, &[&vector(x)], |g, x| g.gradients(loss(x[0]).sum(..), x)[0]).to_vec().unwrap()
}

fn mistake(build: impl for<'g> Fn(Value<'g>) -> Value<'g>) -> String {
    let g = Graph::new();
    let x = g.input("x", DType::F32, [3]);
    _ = g.gradients(build(x), &[x]);
    g.validate().unwrap_err().to_string()
}

#[test]
fn a_rule_takes_the_place_of_what_it_is_given_to() {
    let cube = Formula::new("cube", &["x"], "x * x * x").unwrap();
    let with_rule =
        slope(&[1.0, -2.0], |x| x.formula(cube, &[]).with_gradient(&[x], |dy, x| vec![dy * x[0] * x[0] * 3.0]) * 2.0);
    assert_eq!(with_rule, [6.0, 24.0]);
    assert_eq!(slope(&[0.4, 2.7], |x| x.round().with_gradient(&[x], |dy, _| vec![dy])), [1.0, 1.0]);
    assert_eq!(slope(&[3.0, 5.0], |x| x * x.formula(cube, &[]).stop_gradient()), [27.0, 125.0]);
    assert_eq!(slope(&[3.0, 5.0], |x| x.argmax(0).cast(DType::F32)), [0.0, 0.0]);
}

#[test]
fn what_has_no_gradient_is_named_with_its_line() {
    let cube = Formula::new("cube", &["x"], "x * x * x").unwrap();
    let (message, line) = (mistake(|x| x.formula(cube, &[]).sum(..)), line!());
    assert!(
        message.contains(&format!("gradient of cube at {}:{line}:", file!())) && message.contains("with_gradient"),
        "{message}"
    );
    assert!(mistake(|x| x).contains("the loss must be one number, not f32 [3]"));
    assert!(mistake(|x| x.argmax(0)).contains("it takes floats"));
    assert!(
        mistake(|x| x.with_gradient(&[x], |dy, _| vec![dy.sum(..)]).sum(..))
            .contains("its rule gives f32 [] for input 0")
    );
    assert!(
        mistake(|x| x.with_gradient(&[x], |dy, _| vec![dy, dy]).sum(..)).contains("more gradients than its 1 inputs")
    );
}

#[test]
fn a_gradient_by_a_weight_counts_all_its_uses() {
    let w = Constant::from(vector([2.0_f32, 3.0]));
    let gradient = evaluate(&GPU, &[&vector([10.0_f32, 20.0])], |g, x| {
        let loss = (g.constant(&w) * x[0]).sum(..) + g.constant(w.reshape([2, 1]).unwrap()).sum(..);
        g.gradients(loss, &[g.constant(&w)])[0]
    });
    assert_eq!(gradient.as_slice::<f32>().unwrap(), [11.0, 21.0]);
}

#[test]
fn an_onnx_model_is_differentiated_by_its_input_and_its_weight() {
    let (onnx, g) = (OnnxModel::from_bytes(layer(|w| weight("w", w))).unwrap(), Graph::new());
    let x = g.input("rows", DType::F32, [2, 128]);
    let loss = onnx.apply(&g, &[("x", x)]).unwrap()["y"].sum(..);
    let gradients = g.gradients(loss, &[x, g.constant(onnx.constants().next().unwrap().1)]);
    ["x", "w"].into_iter().zip(gradients).for_each(|(name, own)| g.output(name, own));
    // The ReLU hides the second row.
    let rows = Tensor::new([2, 128], [[3.0_f32; 128], [-1.0; 128]].concat()).unwrap();
    let outputs = GPU.compile(g).unwrap().run(&[("rows", &rows)]).unwrap();
    assert_eq!(outputs["x"].as_slice::<f32>().unwrap(), [[0.5; 128], [0.0; 128]].concat());
    assert_eq!(outputs["w"].as_slice::<f32>().unwrap(), [3.0; 128 * 64]);
}

#[test]
fn an_onnx_model_in_a_graph_names_its_own_nodes() {
    let apply = |nodes: &[&str]| {
        let onnx = OnnxModel::from_bytes(model(&["x n"], &[], &Vec::from_iter(nodes.iter().copied().map(node)), "y m"))
            .unwrap();
        let g = Graph::new();
        let x = g.input("x", DType::F32, [4]);
        _ = g.gradients(onnx.apply(&g, &[("x", x)])?["y"].sum(..), &[x]);
        g.validate()
    };
    let waits = apply(&["i = NonZero x", "y = Gather x i"]).unwrap_err();
    assert!(matches!(waits, Error::Unsupported { .. }) && waits.to_string().contains("/i"), "{waits}");
    assert!(apply(&["y = Relu x"]).is_ok());
}

fn bytes_for(shape: &[usize], loss: impl for<'g> Fn(Value<'g>) -> Value<'g>) -> u64 {
    let (g, x) = (Graph::new(), Tensor::new(shape, vec![0.0_f32; shape.iter().product()]).unwrap());
    let given = g.input("x", DType::F32, shape);
    g.output("gradient", g.gradients(loss(given).sum(..), &[given])[0]);
    GPU.compile(g).unwrap().plan(&[("x", &x)]).unwrap().device_bytes() / x.as_bytes().len() as u64
}

/// In multiples of the input.
#[test]
fn a_backward_pass_stores_no_scores_probabilities_or_recomputed_layers() {
    assert!(bytes_for(&[1, 8192, 16], |x| x.attention(x, x, &Attention::default().causal(true))) < 30);
    assert_eq!(bytes_for(&[64, 30000], |x| x.cross_entropy(x.graph().arange(64))), 2);
    let layers = |recomputes: bool| {
        bytes_for(&[4096, 64], |x| {
            let layer = |x| (0..6).fold(x, |own: Value, _| own.softmax(-1));
            (0..6).fold(x, |own, _| if recomputes { x.graph().recompute(|| layer(own)) } else { layer(own) })
        })
    };
    assert!(layers(true) <= 16 && layers(false) >= 36, "{} and {}", layers(true), layers(false));
}

#[test]
fn dropout_hides_the_same_elements_on_the_way_back() {
    let both = evaluate(&GPU, &[&vector(vec![1.0_f32; 40_000])], |g, x| {
        let y = g.random(5).dropout(x[0], 0.75);
        g.concat(0, [y, g.gradients(y.sum(..), x)[0]])
    });
    let (y, gradient) = both.as_slice::<f32>().unwrap().split_at(40_000);
    assert!(y == gradient && y.iter().all(|own| [0.0, 4.0].contains(own)));
    assert!((y.iter().sum::<f32>() / 40_000.0 - 1.0).abs() < 0.03);
}

#[test]
fn a_second_gradient_reaches_a_value_that_the_first_recomputed() {
    type Build = for<'g> fn(Value<'g>) -> [Value<'g>; 2];
    fn and_cubes(y: Value<'_>) -> [Value<'_>; 2] {
        [y, (y * y * y).sum(..)]
    }
    let all: [Build; 3] = [
        |x| and_cubes(x.layer_norm(0.0)),
        |x| and_cubes((x - 2.0).rms_norm(0.0)),
        |x| x.graph().recompute(|| and_cubes(x - 2.0)),
    ];
    for build in all {
        let curve = evaluate(&GPU, &[&vector([1.0_f32, 3.0])], |g, x| {
            let [y, loss] = build(x[0]);
            g.gradients(g.gradients(loss, &[y])[0].sum(..), &[y])[0]
        });
        assert!(relative_error(curve.as_slice().unwrap(), &[-6.0, 6.0]) < 1e-5, "{curve:?}");
    }
}

/// That is how transformers pads. The mask swallows the scores, so each key has the same weight.
#[test]
fn attention_has_its_gradient_where_a_finite_mask_hides_every_key() {
    for bias in [-1e9, f32::MIN] {
        let by_values = slope(&[1.0, -2.0, 0.5, 3.0], |x| {
            let (g, keys) = (x.graph(), x.stop_gradient().reshape([4, 1]));
            let options = Attention::default().mask(g.constant(Tensor::scalar(bias)));
            keys.slice(0, ..1).attention(keys, x.reshape([4, 1]), &options)
        });
        assert!(relative_error(&by_values, &[0.25; 4]) < 1e-5, "{by_values:?}");
    }
}

/// A head of 516 is too wide for flash attention.
#[test]
fn keys_after_the_last_query_do_not_reach_its_gradients() {
    for (head_dim, order) in [(1, 1), (1, 2), (516, 1)] {
        let by_queries = |later: f32| {
            slope(&[0.1, -0.2], |x| {
                let (g, keys) = (x.graph(), Tensor::new([4, 1], [0.05, 0.15, later, later]).unwrap());
                let [queries, keys] =
                    [x.unsqueeze(1), g.constant(keys)].map(|own| own.broadcast_to([own.dim(0), head_dim]));
                let y = queries.attention(keys, keys, &Attention::default().position(g.constant(Tensor::scalar(0))));
                if order == 1 { y } else { g.gradients(y.sum(..), &[x])[0] }
            })
        };
        assert_eq!(by_queries(f32::NAN), by_queries(0.0));
    }
}

#[test]
fn a_query_that_sees_no_key_gives_its_bias_no_gradient() {
    let by_bias = slope(&[f32::NEG_INFINITY, f32::NEG_INFINITY, 0.0, 0.0], |bias| {
        let values = bias.graph().constant(Tensor::new([2, 1], [0.0_f32, 4.0]).unwrap());
        (values * 0.0).attention(values, values, &Attention::default().mask(bias.reshape([2, 2])))
    });
    assert_eq!(by_bias, [0.0, 0.0, -1.0, 1.0]);
}

/// Each step adds the same term, and a sum in bf16 would stall at 256 of them.
#[test]
fn a_recurrent_weight_of_16_bits_has_the_gradient_of_one_in_f32() {
    let by_weight = |dtype: DType| {
        slope(&[0.0; 3], |x| {
            let (g, weight) = (x.graph(), x.reshape([3, 1]).cast(dtype));
            let constant =
                |value: f32, shape: &[usize]| g.constant(Tensor::scalar(value)).cast(dtype).broadcast_to(shape);
            constant(1.0, &[600, 1, 3]).gru(weight, constant(0.0, &[3]), constant(0.75, &[1, 1])).0.cast(DType::F32)
        })
    };
    assert!(relative_error(&by_weight(DType::BF16), &by_weight(DType::F32)) < 1e-2);
}
