//! The layers of the graph API, against answers from PyTorch.

use tilewright::{Attention, Border, DType, Error, Graph, Interpolation, Tensor, Value, Window};

use crate::{GPU, evaluate};

fn ramp(shape: &[usize]) -> Tensor {
    Tensor::new(
        shape,
        (0..shape.iter().product()).map(|i: usize| ((i * 7 % 11) as f32 - 5.0) / 4.0).collect::<Vec<_>>(),
    )
    .unwrap()
}

#[track_caller]
fn check<const N: usize>(shapes: [&[usize]; N], build: impl for<'g> Fn(&[Value<'g>]) -> Value<'g>, expected: &[f64]) {
    let got = evaluate(&GPU, &shapes.map(ramp).each_ref(), |_, x| build(x)).to_vec::<f32>().unwrap();
    assert!(
        got.len() == expected.len()
            && got.iter().zip(expected).all(|(&got, expected)| (f64::from(got) - expected).abs() < 2e-6),
        "{got:?}"
    );
}

#[test]
fn layers_follow_pytorch() {
    check(
        [&[1, 4, 6], &[2, 2, 2]],
        |x| x[0].conv(x[1], &Window::default().stride([2]).padding([1]).dilation([2])),
        &[0.25, 0.9375, -3.875, 0.375, -1.3125, -0.9375],
    );
    check(
        [&[1, 2, 3], &[2, 1, 3]],
        |x| x[0].conv_transpose(x[1], 2, &Window::default().stride([2]).uneven_padding([1], [0])),
        &[-0.625, 0.0, 0.25, 0.375, -0.25, 0.25, 0.3125, -0.625, 0.0625, -1.125, -0.1875, 0.5625],
    );
    check(
        [&[1, 1, 6]],
        |x| x[0].average_pool([3], &Window::default().stride([2]).padding([1])),
        &[-0.375, 0.4166667, 0.25],
    );
    check([&[4]], |x| x[0].resize(0, 7, Interpolation::Nearest), &[-1.25, -1.25, 0.5, 0.5, -0.5, -0.5, 1.25]);
    check(
        [&[4]],
        |x| x[0].resize(0, 7, Interpolation::Linear),
        &[-1.25, -0.6249999, 0.3750001, -1.192093e-07, -0.3749996, 0.6250003, 1.25],
    );
    check(
        [&[4]],
        |x| x[0].resize(0, 7, Interpolation::Cubic),
        &[-1.423629, -0.5922012, 0.4460641, -1.192093e-07, -0.4460636, 0.5922013, 1.423629],
    );
    check([&[4]], |x| x[0].pad(0, 2, 1, Border::Wrap), &[-0.5, 1.25, -1.25, 0.5, -0.5, 1.25, -1.25]);
    check(
        [&[1, 4, 2]],
        |x| x[0].group_norm(2, 1e-5),
        &[-1.313057, 0.5252228, -0.5252228, 1.313057, 0.1999974, -1.399982, 1.399982, -0.1999974],
    );
    check(
        [&[3, 1, 8], &[8, 2], &[1, 2]],
        |x| x[0].lstm(x[1], x[2], x[2]).0,
        &[0.1623079, -0.07621017, 0.1628177, -0.2165353, 0.05498227, -0.08228539],
    );
    check(
        [&[3, 1, 6], &[6, 2], &[1, 2]],
        |x| x[0].gru(x[1], x[1].graph().constant(ramp(&[6])), x[2]).0,
        &[0.3998924, 0.180026, -0.1345365, 0.08533353, -0.2686374, 0.1701872],
    );
    check(
        [&[4, 2, 2], &[2, 3, 2], &[2, 3, 1]],
        |x| x[0].attention(x[1], x[2], &Attention::default().causal(true)),
        &[-0.5467561, -0.2247997, -0.4903347, -0.3300766, 0.3904013, -0.2528526, 0.9755722, 0.7528526],
    );
}

#[test]
fn a_position_out_of_range_fails_a_scatter_or_a_pick() {
    for (index, scatters) in [(3_i64, true), (-4, true), (1 << 32, true), (3, false), (-4, false)] {
        let g = Graph::new();
        let (x, at) = (g.input("x", DType::F32, [3]), g.input("at", DType::I64, [3]));
        g.output("y", if scatters { x.scatter(0, at, x) } else { x.gather_along(0, at) });
        let outcome = GPU.compile(g).unwrap().run(&[("x", &ramp(&[3])), ("at", &crate::vector([0, index, 1]))]);
        assert!(matches!(&outcome, Err(Error::Data { reason, .. }) if reason.contains("size is 3")), "{outcome:?}");
    }
}
