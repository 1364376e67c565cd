//! Convolution, pooling and resampling.

use super::*;

fn conv(dtype: DType, image: &[usize], weight: &[usize], window: Window) -> Case {
    let name = format!("conv {dtype} {image:?} by {weight:?}, {window:?}");
    case(name, [random(dtype, image), random(dtype, weight).weight()], move |x| x[0].conv(x[1], &window))
}

fn padded(padding: usize) -> Window {
    Window::default().padding([padding])
}

/// An image that was given with its channels last.
fn turned(x: Value<'_>) -> Value<'_> {
    x.permute([0, 3, 1, 2])
}

pub(in crate::tests) fn conv_f16() -> Vec<Case> {
    conv_sizes(F16)
}

fn conv_sizes(dtype: DType) -> Vec<Case> {
    vec![
        conv(dtype, &[2, 3, 17, 13], &[5, 3, 7, 7], padded(3).stride([2])),
        conv(dtype, &[1, 16, 12, 11], &[136, 16, 3, 3], padded(1)),
        conv(dtype, &[3, 12, 9, 9], &[20, 12, 3, 2], Window::default().uneven_padding([0, 2], [3, 1]).dilation([2, 3])),
        conv(dtype, &[1, 120, 4, 4], &[8, 120, 3, 3], padded(1)),
        conv(dtype, &[2, 16, 5, 6], &[24, 8, 3, 3], padded(1)),
        conv(dtype, &[1, 8, 9, 9], &[3, 8, 3, 3], padded(1)),
        conv(dtype, &[1, 8, 3, 4], &[70, 8, 3, 3], Window::default()),
        conv(dtype, &[2, 8, 5, 5], &[12, 8, 1, 1], Window::default()),
    ]
}

pub(in crate::tests) fn convolutions() -> Vec<Case> {
    let mut cases = vec![
        conv(F32, &[2, 5, 300], &[7, 5, 11], padded(25).dilation([5])),
        conv(F32, &[1, 4, 5, 6, 7], &[9, 4, 2, 3, 2], padded(1).stride([1, 2, 3])),
        conv(F32, &[2, 8, 7, 7], &[12, 8, 1, 1], Window::default().stride([2])),
        conv(F32, &[1, 4, 3, 3], &[6, 4, 1, 1], padded(2)),
        conv(F32, &[2, 6, 7, 5], &[9, 2, 3, 3], padded(1)),
        conv(F32, &[2, 12, 9, 8], &[12, 1, 3, 3], padded(1).stride([2])),
        conv(F16, &[1, 3, 9, 8], &[6, 1, 5, 1], padded(2)),
        conv(F32, &[0, 4, 5, 5], &[6, 4, 3, 3], padded(1)),
        conv(F32, &[1, 8, 40, 37], &[8, 8, 3, 3], padded(1).stride([1, 2])),
        case(
            "a scale after a broadcast weight",
            [floats([5, 4]), floats([4, 1]).weight(), floats([3]).weight()],
            |x| x[0].matmul(x[1].broadcast_to([4, 3])) * x[2],
        ),
        conv(I32, &[1, 3, 6, 6], &[7, 3, 2, 2], padded(1)),
        case("channels that are not aligned", [floats([2, 6, 7, 9]), floats([10, 8, 3, 3])], |x| {
            turned(x[0].slice(3, 1..)).conv(x[1], &padded(1))
        }),
        case("depthwise vectors", [floats([2, 30, 21, 8]), floats([8, 1, 3, 3]).weight(), floats([8, 1, 1])], |x| {
            (turned(x[0]).conv(x[1], &padded(1)) + x[2]).hard_swish()
        }),
        case(
            "an infinity beside the padding",
            [exactly(&[f64::INFINITY, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), floats([5, 1, 2])],
            |x| x[0].reshape([1, 1, 7]).conv(x[1], &padded(3)),
        ),
    ];
    for (groups, weight) in [(1, [40, 24, 3, 3]), (1, [40, 24, 1, 1]), (2, [32, 12, 3, 3]), (24, [24, 1, 3, 3])] {
        let vector = || floats([weight[0]]).between(0.5, 2.0).weight();
        let arguments =
            [floats([2, 24, 6, 5]), floats(weight).weight(), vector(), vector(), vector(), vector(), vector()];
        cases.push(case(format!("batch norm after {weight:?} in {groups} groups"), arguments, move |x| {
            let biased = x[0].conv(x[1], &padded(weight[2] / 2)) + x[2].reshape([weight[0], 1, 1]);
            biased.batch_norm(x[3], x[4], x[5], x[6], 1e-3).relu()
        }));
    }
    cases.push(case("transposed", [floats([2, 6, 5, 4]), floats([6, 5, 4, 3]).weight()], |x| {
        x[0].conv_transpose(x[1], 2, &padded(1).stride([2, 3]).dilation([1, 2]))
    }));
    cases.extend(conv_sizes(F32));
    cases
}

pub(in crate::tests) fn pools() -> Vec<Case> {
    let mut cases = vec![
        case("average", [floats([2, 3, 9, 8])], |x| x[0].average_pool([3, 2], &padded(1).stride([2]))),
        case("three axes", [floats([1, 2, 4, 5, 6])], |x| x[0].sum_pool([2, 2, 3], &padded(1).dilation([1, 2, 1]))),
        case("a large image", [floats([1, 50, 41, 4])], |x| turned(x[0]).max_pool([3, 3], &padded(1).stride([2]))),
        case("a NaN", [exactly(&[1.0, f64::NAN, 2.0, -3.0, -4.0])], |x| {
            x[0].reshape([1, 1, 5]).max_pool([2], &padded(1))
        }),
        case("running sums", [floats([3, 700, 4])], |x| x[0].cumsum(1)),
        case("a long running sum", [random(I32, [70_001])], |x| x[0].cumsum(0)).large(),
        case("running i64", [random(I64, [4, 17]).between(-4e18, 4e18)], |x| x[0].cumsum(-1)),
        case("group norm", [floats([2, 6, 5, 4])], |x| x[0].group_norm(3, 1e-5)),
        case("group norm with channels last", [floats([2, 5, 4, 8]), floats([8, 1, 1])], |x| {
            turned(x[0]).group_norm(2, 1e-5) * x[1]
        }),
        case("group norm as exporters write it", [floats([2, 5, 4, 6]), floats([2, 1])], |x| {
            (turned(x[0]).reshape([2, 2, 60]).instance_norm(1e-5) * x[1]).reshape([2, 6, 5, 4])
        }),
        case("a few long groups", [floats([1, 33, 32, 24])], |x| turned(x[0]).group_norm(6, 1e-5).silu()).large(),
        case("groups past a workgroup", [floats([1, 70, 60, 8]).between(9999.0, 10001.0)], |x| {
            turned(x[0]).group_norm(2, 1e-5)
        })
        .large(),
        case("instance norm with channels last", [floats([2, 5, 4, 6])], |x| turned(x[0]).instance_norm(1e-5)),
        case("pad and resize", [floats([2, 5, 4, 8])], |x| {
            turned(x[0]).pad(2, 2, 7, Border::Reflect).resize(3, 9, Interpolation::Cubic).pad(3, 1, 0, Border::Zeros)
        }),
        case("grid sample", [floats([2, 5, 6, 4]), floats([2, 3, 7, 2])], |x| {
            turned(x[0]).grid_sample(x[1], Interpolation::Linear, Border::Zeros, false)
        }),
    ];
    for dtype in [F32, F16, BF16, U8, I64] {
        cases.push(
            case(format!("{dtype} max"), [random(dtype, [2, 7, 6, 8])], |x| {
                turned(x[0]).max_pool([3, 3], &padded(1).stride([2]))
            })
            .exact(),
        );
    }
    cases
}
