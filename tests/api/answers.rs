//! Answers that come from outside the crate: from numpy, or from the definitions by hand.
//!
//! Each is computed on the device, and again from constants, which the reference folds on the
//! host. So these also check the oracle of the other tests.

use tilewright::{DType, Graph, Tensor, Value, f16};

use crate::{GPU, PORTABLE, evaluate, vector};

#[track_caller]
fn check(tensors: &[&Tensor], build: impl for<'g> Fn(&'g Graph, &[Value<'g>]) -> Value<'g>, expected: &Tensor) {
    let folded = evaluate(&GPU, &[], |g, _| build(g, &tensors.iter().map(|&x| g.constant(x)).collect::<Vec<_>>()));
    for got in [evaluate(&GPU, tensors, &build), evaluate(&PORTABLE, tensors, &build), folded] {
        let close = match (got.as_slice::<f32>(), expected.as_slice::<f32>()) {
            (Ok(got), Ok(expected)) => got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-6 + 1e-5 * b.abs()),
            _ => got == *expected,
        };
        assert!(close && got.shape() == expected.shape(), "got {got:?}, but expected {expected:?}");
    }
}

fn floats(values: &[f64]) -> Tensor {
    vector(values.iter().map(|&x| x as f32).collect::<Vec<_>>())
}

fn ints(shape: &[usize], values: impl IntoIterator<Item = i32>) -> Tensor {
    Tensor::new(shape, Vec::from_iter(values)).unwrap()
}

#[test]
fn activations() {
    let x = &[&floats(&[-2.0, -0.25, 0.5, 3.0])];
    check(x, |_, x| x[0].erf(), &floats(&[-0.9953223, -0.2763264, 0.5204999, 0.9999779]));
    check(x, |_, x| x[0].gelu(), &floats(&[-0.0455003, -0.1003234, 0.3457312, 2.9959503]));
    check(x, |_, x| x[0].gelu_tanh(), &floats(&[-0.0454023, -0.1003246, 0.345714, 2.9963626]));
    check(x, |_, x| x[0].silu(), &floats(&[-0.2384058, -0.1094559, 0.3112297, 2.8577224]));
    check(x, |_, x| x[0].sigmoid(), &floats(&[0.1192029, 0.4378235, 0.6224593, 0.9525741]));
    check(x, |_, x| x[0].tanh(), &floats(&[-0.9640276, -0.2449187, 0.4621172, 0.9950548]));
    check(x, |_, x| x[0].softplus(), &floats(&[0.126928, 0.5759394, 0.974077, 3.0485874]));
    check(x, |_, x| x[0].mish(), &floats(&[-0.2525015, -0.129927, 0.3752452, 2.986535]));
    check(x, |_, x| x[0].hard_swish(), &floats(&[-0.3333333, -0.1145833, 0.2916667, 3.0]));
    check(x, |_, x| x[0].elu(1.5), &floats(&[-1.2969971, -0.3317988, 0.5, 3.0]));
    check(x, |_, x| x[0].leaky_relu(0.1), &floats(&[-0.2, -0.025, 0.5, 3.0]));
    check(x, |_, x| x[0].relu(), &floats(&[0.0, 0.0, 0.5, 3.0]));
    check(x, |_, x| x[0].round(), &floats(&[-2.0, 0.0, 0.0, 3.0]));
}

#[test]
fn activations_far_out() {
    check(&[&floats(&[-45.0, 45.0])], |_, x| x[0].tanh(), &floats(&[-1.0, 1.0]));
    check(&[&floats(&[-100.0, 100.0])], |_, x| x[0].sigmoid(), &floats(&[0.0, 1.0]));
    check(&[&floats(&[100.0])], |_, x| x[0].softplus(), &floats(&[100.0]));
    check(&[&floats(&[-13.24, 20.0])], |_, x| x[0].gelu(), &floats(&[0.0, 20.0]));
    check(&[&floats(&[-13.24, 20.0])], |_, x| x[0].gelu_tanh(), &floats(&[0.0, 20.0]));
}

#[test]
fn whole_results_survive_a_cast() {
    let (bases, exponents) = (floats(&[-2.0, 0.0, 576.0, 10.0]), floats(&[3.0, 0.0, 0.5, 5.0]));
    check(&[&bases, &exponents], |_, x| x[0].pow(x[1]).cast(DType::I32), &vector([-8, 1, 24, 100_000]));
    let divisors = ints(&[500], 1..501).cast(DType::F32);
    check(
        &[&ints(&[500], (1..501).map(|n| 7 * n)).cast(DType::F32), &divisors],
        |_, x| (x[0] / x[1]).cast(DType::I32),
        &vector([7; 500]),
    );
}

#[test]
fn assigning_operators_and_plain_numbers() {
    check(
        &[&floats(&[1.0, 5.0])],
        |_, x| {
            let mut y = x[0];
            y += y.dim(0);
            y *= f16::from_f32(4.0);
            y -= x[0];
            y /= y.graph().constant(Tensor::scalar(2.0_f32));
            y
        },
        &floats(&[5.5, 11.5]),
    );
}

#[test]
fn norms() {
    let far = floats(&[40000.0, 40001.0, 40002.0, 40003.0]);
    check(&[&far], |_, x| x[0].layer_norm(0.0), &floats(&[-1.341641, -0.447214, 0.447214, 1.341641]));
    let x = &[&floats(&[1.0, 2.0, 4.0])];
    check(x, |_, x| x[0].softmax(0), &floats(&[0.0420101, 0.1141952, 0.8437947]));
    check(x, |_, x| x[0].log_softmax(0), &floats(&[-3.169846, -2.169846, -0.169846]));
    check(x, |_, x| x[0].rms_norm(0.5), &floats(&[0.3651484, 0.7302967, 1.4605935]));
    check(x, |_, x| x[0].layer_norm(0.5), &floats(&[-0.9299811, -0.2324953, 1.1624764]));
    let late = floats(&[vec![0.0; 5000], vec![1000.0]].concat());
    check(&[&late], |_, x| x[0].softmax(0).slice(0, -2..), &floats(&[0.0, 1.0]));
}

#[test]
fn f16_is_summed_in_f32() {
    let ones = vector([f16::ONE; 4096]);
    check(&[&ones], |_, x| x[0].matmul(x[0]), &Tensor::scalar(f16::from_f32(4096.0)));
    check(&[&ones], |_, x| x[0].sum(0), &Tensor::scalar(f16::from_f32(4096.0)));
    let square = Tensor::new([16, 16], [f16::from_f32(4096.0); 256]).unwrap();
    check(
        &[&vector(vec![f16::ONE; 16 * 4096])],
        |_, x| x[0].reshape([16, 4096]).matmul(x[0].reshape([4096, 16])),
        &square,
    );
}

#[test]
fn i64_is_exact() {
    let big = &[&vector([(1_i64 << 32) + 1, -(1 << 32) - 1])];
    check(big, |_, x| x[0] + x[0] - 1, &vector([8_589_934_593_i64, -8_589_934_595]));
    check(big, |_, x| x[0] * 1_000_003 / 7, &vector([613_568_597_414_555_i64, -613_568_597_414_555]));
    check(big, |_, x| x[0].equal(1) | x[0].greater(1_i64 << 32), &vector([true, false]));
    check(big, |_, x| x[0].cast(DType::F32), &floats(&[4_294_967_296.0, -4_294_967_296.0]));
    check(big, |_, x| x[0].slice(0, 1..i64::MAX), &vector([-(1_i64 << 32) - 1]));
}

#[test]
fn views_reductions_and_indexing() {
    let x = &[&ints(&[2, 3, 4], 0..24), &ints(&[2], [-1, 0])];
    check(
        x,
        |_, x| x[0].permute([2, 0, 1]).reshape([4, 6]).slice(0, 1..3),
        &ints(&[2, 6], [1, 5, 9, 13, 17, 21, 2, 6, 10, 14, 18, 22]),
    );
    check(x, |_, x| x[0].step_by(2, -3).slice(1, -2..), &ints(&[2, 2, 2], [7, 4, 11, 8, 19, 16, 23, 20]));
    check(x, |_, x| x[0].sum([0, 2]), &ints(&[3], [60, 92, 124]));
    check(x, |_, x| (x[0] - 9).abs().min(1), &ints(&[2, 4], [1, 0, 1, 2, 3, 4, 5, 6]));
    check(x, |_, x| x[0].gather(1, x[1]).slice(2, ..=1), &ints(&[2, 2, 2], [8, 9, 0, 1, 20, 21, 12, 13]));
    check(
        x,
        |_, x| x[0].matmul(x[0].transpose(1, 2)),
        &ints(&[2, 3, 3], [14, 38, 62, 38, 126, 214, 62, 214, 366, 734, 950, 1166, 950, 1230, 1510, 1166, 1510, 1854]),
    );
    check(
        x,
        |_, x| x[1].matmul(x[0].transpose(0, 1)),
        &ints(&[3, 4], [0, -1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11]),
    );
    check(x, |_, x| (x[0].max(2) - 10) / x[1].unsqueeze(1).minimum(-3), &ints(&[2, 3], [2, 1, 0, -1, -3, -4]));
    check(
        x,
        |g, x| g.concat(1, [x[0].max(1), x[1].unsqueeze(-1)]),
        &ints(&[2, 5], [8, 9, 10, 11, -1, 20, 21, 22, 23, 0]),
    );
    check(&[&floats(&[5.0, 1.0, 5.0])], |_, x| x[0].argmax(0), &Tensor::scalar(0_i64));
    check(&[&ints(&[0, 3], [])], |_, x| x[0].sum(0), &vector([0; 3]));
    let (target, at) = (ints(&[2, 3], 0..6), Tensor::scalar(1));
    check(
        &[&target, &at, &ints(&[2, 1], [8, 9])],
        |_, x| x[0].update(1, x[1], x[2]),
        &ints(&[2, 3], [0, 8, 2, 3, 9, 5]),
    );
}

#[test]
fn f64_keeps_its_digits_and_a_plain_number_is_still_f32() {
    let seconds = Tensor::new_f64([3], [1_750_000_000.0, 1_750_000_015.0, 1_750_000_000.75]).unwrap();
    for gpu in [&*GPU, &*PORTABLE] {
        let minutes = evaluate(gpu, &[&seconds], |_, x| (x[0] - 1.75e9) / 60.0);
        assert_eq!(minutes.as_f64_slice().unwrap(), [0.0, 0.25, 0.0125]);
    }
    assert_eq!(Tensor::new([1], vec![0.5]).unwrap().dtype(), tilewright::DType::F32);
}
