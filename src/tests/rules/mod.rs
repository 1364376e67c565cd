//! Every rule of differentiation, against finite differences of the host's definitions, and against PyTorch's autograd.

mod table;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};

use self::table::{Rule, rules};
use super::cases::loss_of;
use super::devices::Profile;
use super::harness::Case;
use crate::tensor::Scalar;
use crate::{DType, Input, Tensor};

/// Its outputs are a loss, and then its gradient by each argument of floats. Each further `order` makes a loss of those.
fn differentiated(rule: &Rule, order: usize) -> Case {
    let build = rule.build;
    Case::with_outputs(rule.pytorch, rule.arguments.clone(), move |g, x| {
        let floats = Vec::from_iter(x.iter().copied().filter(|own| own.dtype().is_float()));
        let mut loss = loss_of(build(x));
        for _ in 1..order {
            loss = g.gradients(loss, &floats).into_iter().map(loss_of).reduce(|a, b| a + b).unwrap();
        }
        [vec![loss], g.gradients(loss, &floats)].concat()
    })
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.scalars().map(Scalar::float).collect()
}

/// Moves each argument in a random direction.
fn check_by_differences(case: &Case) -> Result<(), String> {
    let (graph, inputs) = case.graph();
    let (program, mut rng) = (graph.finish().map_err(|error| error.to_string())?, fastrand::Rng::with_seed(1));
    let is_rounded = program.nodes.iter().any(|node| node.results[0].dtype == DType::F32);
    let (step, tolerance) = if is_rounded { (2e-3, 3e-3) } else { (1e-6, 1e-6) };
    let outputs = |moved: Option<(&str, Tensor)>| {
        let given = |name: &str| inputs.iter().find(|own| own.0 == name).unwrap().1.clone();
        program
            .interpret(|name| moved.clone().filter(|own| own.0 == name).map_or_else(|| given(name), |own| own.1))
            .unwrap()
    };
    for ((name, x), gradient) in inputs.iter().filter(|own| own.1.dtype().is_float()).zip(&outputs(None)[1..]) {
        let direction = Vec::from_iter(x.scalars().map(|_| 2.0 * rng.f64() - 1.0));
        let loss_at = |step: f64| {
            let moved = numbers(x).into_iter().zip(&direction).map(|(x, own)| Scalar::Float(x + step * own));
            numbers(&outputs(Some((name, Tensor::from_scalars(x.dtype(), x.shape(), moved))))[0])[0]
        };
        let terms = Vec::from_iter(numbers(gradient).into_iter().zip(&direction).map(|(a, b)| a * b));
        let (got, size) = (terms.iter().sum::<f64>(), terms.iter().map(|own| own * own).sum::<f64>().sqrt());
        let expected = (loss_at(step) - loss_at(-step)) / (2.0 * step);
        if (got - expected).abs() > tolerance * (size + 1.0) || got.is_nan() {
            return Err(format!("the slope by {name} is {got}, not {expected}"));
        }
    }
    Ok(())
}

fn check_all(order: usize, is_due: fn(&Rule) -> bool) {
    let failure =
        |rule: &Rule| Some(format!("{}: {}", rule.pytorch, check_by_differences(&differentiated(rule, order)).err()?));
    let failures = Vec::from_iter(rules(DType::F64).iter().filter(|own| is_due(own)).filter_map(failure));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn each_gives_the_slope() {
    check_all(1, |rule| rule.orders >= 1);
}

#[test]
fn each_can_be_differentiated_again() {
    check_all(2, |rule| rule.orders >= 2);
}

/// On the device, in f32.
#[test]
#[ignore = "needs PyTorch"]
fn each_agrees_with_pytorch() {
    let (all, python) =
        (rules(DType::F32), std::env::var("TILEWRIGHT_PYTORCH").expect("scripts/test --ci names its Python"));
    let graphs = Vec::from_iter(all.iter().map(|rule| differentiated(rule, 1).graph()));
    let described = |(_, x): &(String, Tensor)| json!({ "shape": x.shape(), "values": numbers(x), "is_float": x.dtype().is_float() });
    let questions = all
        .iter()
        .zip(&graphs)
        .map(|(rule, (_, inputs))| json!([rule.pytorch, Json::from_iter(inputs.iter().map(described))]));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/autograd.py");
    let mut peer =
        Command::new(python).args(["-B", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    write!(peer.stdin.take().unwrap(), "{}", Json::from_iter(questions)).unwrap();
    let answers: Vec<Vec<Vec<f64>>> = serde_json::from_slice(&peer.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(answers.len(), all.len());

    let mut failures = Vec::new();
    for ((rule, (graph, tensors)), answer) in all.iter().zip(graphs).zip(answers) {
        let inputs = Vec::from_iter(tensors.iter().map(|(name, own)| (name.as_str(), own as &dyn Input)));
        let outputs = Profile::Wide.gpu().compile(graph).and_then(|mut session| session.run(&inputs)).unwrap();
        assert_eq!(outputs.iter().count(), answer.len(), "{}", rule.pytorch);
        for ((name, got), expected) in outputs.iter().zip(answer) {
            let size = expected.iter().fold(1.0, |largest: f64, own| largest.max(own.abs()));
            let agrees = |(got, expected): (f64, &f64)| (got - expected).abs() <= 3e-5 * size;
            if got.scalars().count() != expected.len() || !numbers(got).into_iter().zip(&expected).all(agrees) {
                failures.push(format!(
                    "{}: {name} is {:.200}",
                    rule.pytorch,
                    format!("{:.5?}, not {expected:.5?}", numbers(got))
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
