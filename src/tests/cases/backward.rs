//! The kernels of a backward pass. `tests/rules/` checks the mathematics.

use super::*;
use crate::Precision;

/// A sum in which each element has its own weight.
pub(in crate::tests) fn loss_of(y: Value<'_>) -> Value<'_> {
    let weights = (y.graph().arange(y.len()) * 37 % 23 - 11).cast(y.dtype()).reshape(y.shape()) / 8.0;
    (y * weights).sum(..)
}

/// Gives the gradients by the first `count` arguments.
fn gradients(
    name: String,
    count: usize,
    arguments: impl Into<Vec<Argument>>,
    build: impl for<'g> Fn(&[Value<'g>]) -> Value<'g> + Send + Sync + 'static,
) -> Case {
    Case::with_outputs(name, arguments, move |g, x| g.gradients(loss_of(build(x)), &x[..count])).within(4e-5)
}

pub(in crate::tests) fn backward() -> Vec<Case> {
    let sound =
        Case::with_outputs("a run that has not failed".to_owned(), [floats([3])], |_, x| vec![x[0].has_failed()]);
    [attention(), filters(), pools(), norms(), embeddings(), sums(), vec![sound]].into_iter().flatten().collect()
}

fn attention() -> Vec<Case> {
    type Options = for<'g> fn(&[Value<'g>]) -> Attention<'g>;
    // Heads, those of the keys, queries, keys, and the sizes of a key and of a value.
    let all: [(&str, DType, [usize; 6], Options); 10] = [
        ("plain", F32, [2, 2, 65, 33, 32, 32], |_| Attention::default()),
        ("causal, in groups", F32, [4, 2, 70, 70, 64, 64], |_| Attention::default().causal(true)),
        ("odd sizes", F32, [1, 1, 5, 131, 7, 37], |_| Attention::default().softcap(1.5)),
        ("wide heads", F32, [1, 1, 9, 20, 136, 72], |_| Attention::default().causal(true)),
        ("a window", F32, [1, 1, 200, 230, 24, 8], |_| Attention::default().window(37)),
        ("a position", F32, [2, 1, 20, 90, 12, 12], |x| Attention::default().position(x[4])),
        ("bools", F32, [2, 2, 40, 50, 16, 16], |x| Attention::default().mask(x[3].greater(-1.0)).causal(true)),
        ("a bias", F16, [2, 1, 33, 40, 16, 24], |x| Attention::default().mask(x[3].slice(0, ..1))),
        ("rows that a bias hides", F32, [1, 1, 70, 300, 16, 16], |x| {
            Attention::default().mask(x[3].slice(1, ..1).greater(0.0).select(x[3], f32::MIN)).causal(true)
        }),
        ("long", F32, [1, 1, 300, 420, 16, 16], |_| Attention::default().causal(true)),
    ];
    let case = |(name, dtype, [heads, kv_heads, m, n, head_dim, value_dim], options): (_, _, [usize; 6], Options)| {
        let shapes = [[heads, m, head_dim], [kv_heads, n, head_dim], [kv_heads, n, value_dim]];
        let others = [floats([m, n]), random(I32, [1]).between(30.0, 60.0)];
        let arguments = [&shapes.map(|own| random(dtype, own))[..], &others].concat();
        gradients(format!("attention, {name}"), 3, arguments, move |x| x[0].attention(x[1], x[2], &options(x)))
    };
    all.map(case).into()
}

fn filters() -> Vec<Case> {
    let plain = Window::default;
    let all: [(DType, &[usize], &[usize], Window); 10] = [
        (F32, &[3, 8, 13, 11], &[20, 8, 3, 3], plain().padding([1])),
        (F32, &[2, 3, 23, 19], &[8, 3, 5, 5], plain().stride([2]).padding([2])),
        (F32, &[2, 12, 9, 10], &[12, 4, 2, 3], plain().dilation([2, 1]).uneven_padding([0, 3], [1, 0])),
        (F32, &[2, 6, 12, 9], &[6, 1, 3, 3], plain().stride([1, 2])),
        (F32, &[5, 1, 40], &[9, 1, 3], plain()),
        (F32, &[1, 4, 5, 6, 7], &[2, 4, 2, 2, 3], plain().padding([1])),
        (F32, &[2, 8, 7, 7], &[12, 8, 1, 1], plain()),
        (F32, &[2, 8, 7, 8], &[12, 8, 1, 1], plain().stride([2])),
        (F32, &[1, 4, 50, 45], &[4, 4, 3, 3], plain().padding([1])),
        (F16, &[2, 16, 12, 12], &[24, 16, 3, 3], plain().padding([1])),
    ];
    let case = |(dtype, image, filter, window): (DType, &[usize], &[usize], Window)| {
        let arguments = [random(dtype, image), random(dtype, filter)];
        gradients(format!("{dtype} {image:?} by {filter:?}"), 2, arguments, move |x| x[0].conv(x[1], &window))
    };
    let halved = gradients("in half precision".into(), 2, [floats([2, 8, 9, 9]), floats([16, 8, 3, 3])], |x| {
        x[0].graph().set_precision(Precision::F16);
        x[0].conv(x[1], &Window::default())
    });
    all.map(case).into_iter().chain([halved.within(5e-3)]).collect()
}

fn pools() -> Vec<Case> {
    let all: [(&[usize], &'static [usize], Window); 4] = [
        (&[3, 8, 15, 14], &[3, 3], Window::default().stride([2]).padding([1])),
        (&[2, 5, 11, 12], &[2, 3], Window::default().stride([3, 1]).dilation([2])),
        (&[2, 4, 30], &[4], Window::default().stride([4])),
        (&[2, 3, 6, 5], &[6, 5], Window::default()),
    ];
    let case = |(shape, size, window): (&[usize], &'static [usize], Window)| {
        let channels_last = [&shape[..1], &shape[2..], &shape[1..2]].concat();
        let arguments = [floats(channels_last).whole()];
        gradients(format!("max pooling of {shape:?}"), 1, arguments, move |x| {
            x[0].move_axis(-1, 1).max_pool(size, &window)
        })
    };
    all.map(case).into()
}

fn norms() -> Vec<Case> {
    type Norm = for<'g> fn(Value<'g>) -> Value<'g>;
    let all: [(&str, Norm); 4] = [
        ("softmax", |x| x.softmax(-1)),
        ("log_softmax", |x| x.log_softmax(0)),
        ("layer_norm", |x| (x + 100.0).layer_norm(1e-3)),
        ("rms_norm", |x| x.rms_norm(1e-3)),
    ];
    let shapes = [(F32, [19, 384]), (F32, [70, 13]), (F32, [2, 4096]), (F32, [2, 4100]), (F16, [9, 40])];
    let cases = |(name, norm): (&'static str, Norm)| {
        shapes.map(|(dtype, shape)| {
            gradients(format!("{name} of {dtype} {shape:?}"), 1, [random(dtype, shape)], move |x| norm(x[0]))
        })
    };
    all.into_iter().flat_map(cases).collect()
}

fn embeddings() -> Vec<Case> {
    let all: [(&[usize], isize, &[usize]); 5] = [
        (&[300, 24], 0, &[7, 40]),
        (&[2, 8], 0, &[1500]),
        (&[5, 40, 3], 1, &[90]),
        (&[6, 11], 1, &[2, 9]),
        (&[9, 4], 0, &[1]),
    ];
    let case = |(table, axis, picks): (&[usize], isize, &[usize])| {
        let arguments = [floats(table), indices(I64, picks, table[axis as usize] as f64)];
        gradients(format!("{picks:?} of {table:?}"), 1, arguments, move |x| x[0].gather(axis, x[1]))
    };
    all.map(case).into()
}

/// Sums of what is never stored.
fn sums() -> Vec<Case> {
    let logits = [floats([9, 1003]), random(I32, [9]).between(-200.0, 1003.0)];
    vec![
        gradients("cross-entropy".into(), 1, logits, |x| x[0].cross_entropy(x[1])),
        gradients("batch norm".into(), 3, [floats([4, 30, 31, 6]), floats([6]), floats([6])], |x| {
            x[0].move_axis(-1, 1).batch_norm_training(x[1], x[2], 1e-3).0
        }),
        case("a sum of mixed dtypes", [random(F16, [7]), floats([300, 7]), random(Bool, [300, 1])], |x| {
            x[2].select(x[0].cast(F32) * x[1], 0.5).sum(0)
        })
        .within(3e-3),
    ]
}
