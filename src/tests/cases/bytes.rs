//! Products of 8-bit integers, as quantised models have them.

use super::*;
use crate::Precision;

fn bytes(dtype: DType, shape: impl AsRef<[usize]>) -> Argument {
    if dtype == I8 { random(I8, shape).between(-128.0, 128.0) } else { random(dtype, shape) }
}

fn matmul([a, b]: [DType; 2], [m, k, n]: [usize; 3]) -> Case {
    case(format!("{a} by {b}, {m}x{k}x{n}"), [bytes(a, [m, k]), bytes(b, [k, n]).weight()], |x| {
        x[0].matmul_of_bytes(x[1])
    })
}

/// `[channels, groups, filters, stride]`, with three by three taps.
fn conv([a, b]: [DType; 2], [channels, groups, filters, stride]: [usize; 4]) -> Case {
    let weight = bytes(b, [filters, channels / groups, 3, 3]).weight();
    let window = Window::default().padding([1, 2]).stride([stride; 2]);
    let name = format!("{a} by {b}, {channels} channels in {groups} to {filters}");
    case(name, [bytes(a, [2, channels, 9, 7]), weight, bytes(a, [1])], move |x| {
        x[0].conv_of_bytes(x[1], a.is_byte().then_some(x[2]), &window)
    })
}

/// As an epilogue does it.
fn requantized(sums: Value<'_>) -> Value<'_> {
    (sums >> 10).clamp(0, 255).cast(U8)
}

pub(in crate::tests) fn bytes_products() -> Vec<Case> {
    let sizes = [[9, 70, 13], [130, 96, 136], [33, 1104, 65], [1, 80, 64], [3, 33, 31], [70, 48, 1]];
    let dtypes = [[U8, I8], [I8, I8], [U8, U8], [I8, U8]];
    let mut cases =
        Vec::from_iter(sizes.into_iter().zip(dtypes.into_iter().cycle()).map(|(sizes, own)| matmul(own, sizes)));
    let windows = [[32, 1, 72, 1], [24, 1, 13, 2], [3, 1, 20, 2], [32, 2, 10, 1], [8, 2, 2, 1], [16, 1, 1, 1]];
    cases.extend(windows.into_iter().zip(dtypes.into_iter().cycle()).map(|(sizes, own)| conv(own, sizes)));
    cases.extend(
        [[F32, U8], [F16, I8]]
            .into_iter()
            .flat_map(|own| [matmul(own, [40, 72, 68]), matmul(own, [1, 100, 129]), conv(own, [6, 1, 20, 1])]),
    );
    let extreme = |dtype, shape: [usize; 2], least: f64| random(dtype, shape).between(least, least + 2.0);
    cases.extend([
        case("sums past the digits of an f32", [extreme(U8, [8, 3000], 0.0), extreme(I8, [3000, 8], -128.0)], |x| {
            x[0].matmul_of_bytes(x[1])
        }),
        case("a batch of bytes", [bytes(U8, [2, 1, 9, 32]), bytes(U8, [3, 32, 12])], |x| x[0].matmul_of_bytes(x[1])),
        case("bytes between two products", [bytes(U8, [40, 32]), bytes(I8, [160, 32]).weight()], |x| {
            let hidden = requantized(x[0].matmul_of_bytes(x[1].transpose(0, 1)));
            requantized(hidden.matmul_of_bytes(x[1])) + x[0]
        }),
        case("bytes that are stored one by one", [bytes(U8, [32, 20]), bytes(I8, [20, 7]).weight()], |x| {
            requantized(x[0].matmul_of_bytes(x[1])).transpose(0, 1).matmul_of_bytes(x[0])
        }),
        Case::with_outputs(
            "bytes that are an output too",
            [bytes(U8, [16, 32]), bytes(I8, [32, 32]).weight()],
            |_, x| {
                let hidden = requantized(x[0].matmul_of_bytes(x[1]));
                vec![hidden, hidden.matmul_of_bytes(x[1])]
            },
        ),
        case("a pointwise convolution", [bytes(I8, [1, 32, 5, 5]), bytes(I8, [8, 32, 1, 1]).weight()], |x| {
            x[0].conv_of_bytes(x[1], None, &Window::default())
        }),
        case(
            "a scale is not folded into bytes",
            [floats([9, 80]), bytes(I8, [80, 64]).weight(), floats([64]).weight()],
            |x| x[0].matmul_of_bytes(x[1]) * x[2],
        ),
        case("bytes are no keys", [floats([9, 16]), bytes(U8, [16, 12]).weight(), floats([12, 8])], |x| {
            (x[0].matmul_of_bytes(x[1]) * 1e-3).softmax(1).matmul(x[2])
        }),
        Case::with_outputs(
            "floats by bytes, in half precision",
            [floats([40, 64]), bytes(U8, [64, 72]).weight()],
            |g, x| {
                g.set_precision(Precision::F16);
                vec![x[0].matmul_of_bytes(x[1])]
            },
        )
        .within_on_tensor_cores(3e-3),
    ]);
    cases
}
