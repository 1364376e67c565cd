//! Each differentiable operation, on awkward shapes, beside the same in PyTorch.

use std::ops::Range;

use crate::DType::{self, F32, I64};
use crate::ir::{Reduction, View};
use crate::tests::harness::{Argument, random};
use crate::{Attention, Border, Interpolation, SparseMatrix, Value, Window};

type Build = for<'g> fn(&[Value<'g>]) -> Value<'g>;

pub(super) struct Rule {
    /// Of the arguments `a`, `b` and so on, with the helpers of `tests/conformance/autograd.py`.
    pub pytorch: &'static str,
    pub arguments: Vec<Argument>,
    pub build: Build,
    /// How many times it can be differentiated, up to two. At a corner, differences say nothing.
    pub orders: usize,
}

fn rule(pytorch: &'static str, arguments: impl Into<Vec<Argument>>, build: Build) -> Rule {
    Rule { pytorch, arguments: arguments.into(), build, orders: 2 }
}

impl Rule {
    fn orders(self, orders: usize) -> Self {
        Self { orders, ..self }
    }
}

/// Its first row is long enough to be cut.
fn sparse() -> SparseMatrix {
    SparseMatrix::from_triplets([4, 300], (0..310).map(|at| (at / 300 * 2, at * 7 % 300, (at % 5) as f32 - 1.5)))
        .unwrap()
}

pub(super) fn rules(dtype: DType) -> Vec<Rule> {
    let f = |shape: &[usize]| random(dtype, shape);
    let (positive, whole) = (|shape: &[usize]| f(shape).between(0.5, 2.0), |shape: &[usize]| f(shape).whole());
    let ints = |shape: &[usize], range: Range<i32>| random(I64, shape).between(range.start.into(), range.end.into());
    vec![
        // Functions, and broadcasts.
        rule("-a", [f(&[3, 7])], |x| -x[0]),
        rule("a.abs()", [f(&[3, 7])], |x| x[0].abs()),
        rule("a.exp()", [f(&[3, 7])], |x| x[0].exp()),
        rule("a.expm1()", [f(&[3, 7])], |x| x[0].expm1()),
        rule("a.sin()", [f(&[3, 7])], |x| x[0].sin()),
        rule("a.cos()", [f(&[3, 7])], |x| x[0].cos()),
        rule("a.atan()", [f(&[3, 7])], |x| x[0].atan()),
        rule("a.erf()", [f(&[3, 7])], |x| x[0].erf()),
        rule("a.relu()", [f(&[3, 7])], |x| x[0].relu()),
        rule("F.leaky_relu(a, 0.25)", [f(&[3, 7])], |x| x[0].leaky_relu(0.25)),
        rule("F.elu(a, 0.5)", [f(&[3, 7])], |x| x[0].elu(0.5)),
        rule("F.gelu(a)", [f(&[3, 7])], |x| x[0].gelu()),
        rule("F.gelu(a, approximate='tanh')", [f(&[3, 7])], |x| x[0].gelu_tanh()),
        rule("F.silu(a)", [f(&[3, 7])], |x| x[0].silu()),
        rule("a.sigmoid()", [f(&[3, 7])], |x| x[0].sigmoid()),
        rule("a.tanh()", [f(&[3, 7])], |x| x[0].tanh()),
        rule("F.softplus(a)", [f(&[3, 7])], |x| x[0].softplus()),
        rule("F.mish(a)", [f(&[3, 7])], |x| x[0].mish()),
        rule("F.hardswish(a * 2)", [f(&[3, 7])], |x| (x[0] * 2.0).hard_swish()),
        rule("a.floor() + a.ceil() + a.round() + a", [f(&[3, 7])], |x| {
            x[0].floor() + x[0].ceil() + x[0].round() + x[0]
        }),
        rule("a.clamp(-1, 0.5)", [f(&[3, 7])], |x| x[0].clamp(-1.0, 0.5)),
        rule("a**3", [f(&[3, 7])], |x| x[0].pow(3.0)),
        rule("a.float() * a", [f(&[3, 7])], |x| x[0].cast(F32).cast(x[0].dtype()) * x[0]),
        rule("a.log()", [positive(&[3, 7])], |x| x[0].log()),
        rule("a.log1p()", [positive(&[3, 7])], |x| x[0].log1p()),
        rule("a.sqrt()", [positive(&[3, 7])], |x| x[0].sqrt()),
        rule("a.rsqrt()", [positive(&[3, 7])], |x| x[0].rsqrt()),
        rule("(a + b) * (a - b) / c", [f(&[2, 1, 5]), f(&[3, 1]), positive(&[5])], |x| {
            (x[0] + x[1]) * (x[0] - x[1]) / x[2]
        }),
        rule("a**b", [positive(&[4, 3]), f(&[3])], |x| x[0].pow(x[1])),
        rule("a.fmod(b)", [f(&[4, 3]), positive(&[3])], |x| x[0] % x[1]),
        rule("a.maximum(b) * a.minimum(b * 2)", [f(&[4, 3]), f(&[4, 1])], |x| {
            x[0].maximum(x[1]) * x[0].minimum(x[1] * 2.0)
        }),
        rule("torch.where(c > 0, a, b)", [f(&[3]), f(&[4, 1]), ints(&[4, 3], -2..3)], |x| {
            x[2].greater(0).select(x[0], x[1])
        }),
        rule("a * a.detach()", [f(&[5])], |x| x[0] * x[0].stop_gradient()).orders(0),
        // Corners and ties.
        rule("a.relu() + a.abs() * 2 + F.leaky_relu(a, 0.25) + F.elu(a, 0.5)", [whole(&[30])], |x| {
            x[0].relu() + x[0].abs() * 2.0 + x[0].leaky_relu(0.25) + x[0].elu(0.5)
        })
        .orders(0),
        rule("F.hardswish(a * 3) + a.clamp(-1, 1) + a**0", [whole(&[30])], |x| {
            (x[0] * 3.0).hard_swish() + x[0].clamp(-1.0, 1.0) + x[0].pow(0.0)
        })
        .orders(0),
        rule("a.maximum(b) + a.minimum(b) * 3", [whole(&[30]), whole(&[30])], |x| {
            x[0].maximum(x[1]) + x[0].minimum(x[1]) * 3.0
        })
        .orders(0),
        rule("a.amax((0, 2)) + a.amin((0, 2)) * 3", [whole(&[3, 4, 5])], |x| x[0].max([0, 2]) + x[0].min([0, 2]) * 3.0)
            .orders(0),
        rule("a.prod(1)", [whole(&[12, 4])], |x| x[0].product(1)).orders(1),
        rule("F.max_pool2d(a, 3, 2, 1)", [whole(&[2, 3, 8, 7])], |x| {
            x[0].max_pool([3, 3], &Window::default().stride([2]).padding([1]))
        })
        .orders(0),
        // Views.
        rule("a.permute(2, 0, 1).reshape(8, 3)[1:6].expand(2, 5, 3)", [f(&[2, 3, 4])], |x| {
            x[0].permute([2, 0, 1]).reshape([8, 3]).slice(0, 1..6).broadcast_to([2, 5, 3])
        }),
        rule("a[:, ::3] * a.flip(1)[:, ::4].sum() + a[::9, :3]", [f(&[2, 8])], |x| {
            x[0].step_by(1, 3) * x[0].step_by(1, -4).sum(..) + x[0].step_by(0, 9).slice(1, ..3)
        }),
        rule("a[:2] * a[1:3] * a[3:] + a[:, 1:2].sum()", [f(&[5, 3])], |x| {
            x[0].slice(0, ..2) * x[0].slice(0, 1..3) * x[0].slice(0, 3..) + x[0].slice(1, 1..2).sum(..)
        }),
        rule("a.diagonal(0, 0, 2).T", [f(&[3, 2, 3])], |x| {
            x[0].view("diagonal", |_| Ok(View::Diagonal(vec![0, 1, 0])))
        }),
        rule("torch.cat([a, b, a], 1)", [f(&[2, 3]), f(&[2, 1])], |x| x[0].graph().concat(1, [x[0], x[1], x[0]])),
        rule("torch.cat([a, b]).sum(0) + b.sum()", [f(&[2, 3]), f(&[0, 3])], |x| {
            x[0].graph().concat(0, [x[0], x[1]]).sum(0) + x[1].sum(..)
        }),
        rule("F.pad(F.pad(a, (2, 1), 'reflect'), (1, 3))", [f(&[2, 5])], |x| {
            x[0].pad(1, 2, 1, Border::Reflect).pad(1, 1, 3, Border::Zeros)
        }),
        rule("F.interpolate(a, 9, mode='linear')", [f(&[2, 3, 4])], |x| x[0].resize(2, 9, Interpolation::Linear)),
        rule("F.grid_sample(a, b / 2, align_corners=False)", [f(&[1, 2, 4, 5]), f(&[1, 3, 2, 2])], |x| {
            x[0].grid_sample(x[1] / 2.0, Interpolation::Linear, Border::Zeros, false)
        }),
        // Reductions and norms.
        rule("a.sum((0, 2)) * a.mean()", [f(&[2, 3, 4])], |x| x[0].sum([0, 2]) * x[0].mean(..)),
        rule("a.prod(2).prod(0)", [f(&[2, 3, 4])], |x| x[0].product([0, 2])),
        rule("a.amax(0) * a.amin()", [f(&[5, 3])], |x| x[0].max(0) * x[0].min(..)),
        rule("a.cumsum(1)", [f(&[2, 19, 3])], |x| x[0].cumsum(1)),
        rule("(1 + a / 2).cumprod(1)", [f(&[2, 11, 3])], |x| (x[0] / 2.0 + 1.0).scan("cumprod", Reduction::Product, 1)),
        // Some factors are 0.
        rule("(a - a.detach() * (a < -0.5)).cumprod(0)", [f(&[5, 9])], |x| {
            (x[0] - x[0].less(-0.5).select(x[0].stop_gradient(), 0.0)).scan("cumprod", Reduction::Product, 0)
        })
        .orders(0),
        rule("a.softmax(0) + a.log_softmax(-1)", [f(&[5, 7])], |x| x[0].softmax(0) + x[0].log_softmax(-1)),
        rule("F.layer_norm(a, [7], b, c, 0.125)", [f(&[3, 7]), f(&[7]), f(&[7])], |x| {
            x[0].layer_norm(0.125) * x[1] + x[2]
        }),
        rule("F.rms_norm(a, [8], b, 0.125)", [f(&[3, 8]), f(&[8])], |x| x[0].rms_norm(0.125) * x[1]),
        rule("F.group_norm(a, 2, eps=0.125)", [f(&[2, 6, 3, 2])], |x| x[0].group_norm(2, 0.125)),
        rule("F.batch_norm(a, None, None, b, c, True, eps=0.125)", [f(&[3, 4, 5]), f(&[4]), f(&[4])], |x| {
            x[0].batch_norm_training(x[1], x[2], 0.125).0
        }),
        rule("F.cross_entropy(a, b, reduction='none', ignore_index=-1)", [f(&[9, 5]), ints(&[9], -1..5)], |x| {
            x[0].cross_entropy(x[1])
        }),
        // Products.
        rule("a @ b", [f(&[3, 5]), f(&[5, 2])], |x| x[0].matmul(x[1])),
        rule("a @ b", [f(&[2, 3, 5]), f(&[5, 4])], |x| x[0].matmul(x[1])),
        rule("a @ b", [f(&[3, 5]), f(&[2, 5, 4])], |x| x[0].matmul(x[1])),
        rule("a @ b", [f(&[3, 1, 2, 5]), f(&[4, 5, 3])], |x| x[0].matmul(x[1])),
        rule("a @ b", [f(&[5]), f(&[2, 5, 3])], |x| x[0].matmul(x[1])),
        rule("a @ b", [f(&[2, 3, 5]), f(&[5])], |x| x[0].matmul(x[1])),
        rule("a @ b", [f(&[3, 0]), f(&[0, 2])], |x| x[0].matmul(x[1])),
        rule("a.mT @ b.mT", [f(&[2, 5, 3]), f(&[4, 5])], |x| x[0].transpose(1, 2).matmul(x[1].transpose(0, 1))),
        rule("sparse() @ a", [f(&[2, 300, 3])], |x| sparse().matmul(x[0].cast(F32))),
        rule("(a[..., None, :] @ b[c])[..., 0, :]", [f(&[5, 1, 4]), f(&[3, 4, 6]), ints(&[5, 2], -3..3)], |x| {
            x[0].gather_matmul(x[1], x[2])
        }),
        // Windows.
        rule("F.conv2d(a, b, None, (2, 3), (1, 2), (2, 1), 2)", [f(&[2, 4, 8, 9]), f(&[6, 2, 2, 3])], |x| {
            x[0].conv(x[1], &Window::default().stride([2, 3]).padding([1, 2]).dilation([2, 1]))
        }),
        rule("F.conv1d(F.pad(a, (3, 0)), b, None, 2, groups=3)", [f(&[1, 3, 10]), f(&[6, 1, 2])], |x| {
            x[0].conv(x[1], &Window::default().stride([2]).uneven_padding([3], [0]))
        }),
        rule("F.conv2d(a, b)", [f(&[2, 3, 4, 2]), f(&[5, 3, 1, 1])], |x| x[0].conv(x[1], &Window::default())),
        rule("F.conv_transpose2d(a, b, None, 2, 1, 1, 2)", [f(&[2, 4, 3, 4]), f(&[4, 3, 3, 4])], |x| {
            x[0].conv_transpose(x[1], 2, &Window::default().stride([2]).uneven_padding([1], [0]))
        }),
        rule("F.max_pool1d(a, 3, 2, 0, 2)", [f(&[2, 3, 12])], |x| {
            x[0].max_pool([3], &Window::default().stride([2]).dilation([2]))
        })
        .orders(1),
        rule("F.avg_pool2d(a, 3, 2, 1, count_include_pad=False)", [f(&[2, 3, 6, 7])], |x| {
            x[0].average_pool([3, 3], &Window::default().stride([2]).padding([1]))
        }),
        rule("roi_align(a, b, c, (2, 3))", [f(&[2, 3, 6, 7]), ints(&[4, 2], -1..4), ints(&[4], 0..2)], |x| {
            let regions = x[0].graph().concat(1, [x[1], x[1] * 2 + 5]).cast(F32);
            x[0].roi_align(regions, x[2], [2, 3], 0)
        }),
        // Indexing.
        rule("a[:, b]", [f(&[2, 4, 3]), ints(&[3, 3], -4..4)], |x| x[0].gather(1, x[1])),
        rule("a.take_along_dim(b, 1)", [f(&[3, 4]), ints(&[1, 6], 0..4)], |x| x[0].gather_along(1, x[1])),
        rule("a.scatter_add(0, c.expand(5, 3), b.expand(5, 3))", [f(&[4, 3]), f(&[3]), ints(&[5, 1], 0..4)], |x| {
            x[0].scatter_add(0, x[2], x[1])
        }),
        rule("scatter(a, c, b)", [f(&[4, 3]), f(&[5, 3]), ints(&[5, 1], 0..4)], |x| x[0].scatter(0, x[2], x[1])),
        rule("a.slice_scatter(b, 1, c, c + 2)", [f(&[3, 6]), f(&[3, 2]), ints(&[], 1..4)], |x| {
            x[0].update(1, x[2], x[1])
        }),
        rule("a.topk(2, 0).values", [f(&[5, 3])], |x| x[0].top_k(0, 2).0),
        // Transforms.
        rule("real(torch.fft.fft2(complex(a)))", [f(&[3, 5, 2])], |x| x[0].fft([0, 1])),
        rule("real(torch.fft.ifft(complex(a), dim=0))", [f(&[6, 3, 2])], |x| x[0].ifft(0)),
        rule("real(torch.fft.rfft(a))", [f(&[2, 8])], |x| x[0].rfft(1)),
        rule("torch.fft.irfft(complex(a), 8)", [f(&[2, 5, 2])], |x| x[0].irfft(1, 8)),
        rule("torch.fft.irfft(complex(a), 7)", [f(&[2, 4, 2])], |x| x[0].irfft(1, 7)),
        rule("torch.fft.irfft(complex(a), 9)", [f(&[2, 3, 2])], |x| x[0].irfft(1, 9)),
        rule("torch.fft.irfft(complex(a), 4)", [f(&[2, 6, 2])], |x| x[0].irfft(1, 4)),
        rule("real(torch.fft.rfft(a.unfold(1, 6, 4) * b))", [f(&[2, 19]), f(&[6])], |x| x[0].stft(x[1], 4)),
        // Sequences.
        rule("rope(a, b, c, True)", [f(&[2, 3, 8]), f(&[3, 4]), f(&[4])], |x| x[0].rope(x[1], x[2], true)),
        rule("rope(a, b, c, False)", [f(&[2, 3, 8]), f(&[3, 4]), f(&[4])], |x| x[0].rope(x[1], x[2], false)),
        rule("attention(a, b, c)", [f(&[3, 4]), f(&[5, 4]), f(&[5, 2])], |x| {
            x[0].attention(x[1], x[2], &Attention::default())
        }),
        rule(
            "attention(a, b, c, window=2, softcap=1.5)",
            [f(&[2, 4, 3, 6]), f(&[2, 2, 5, 6]), f(&[2, 2, 5, 3])],
            |x| x[0].attention(x[1], x[2], &Attention::default().window(2).softcap(1.5)),
        ),
        rule(
            "attention(a, b, c, mask=d > 0)",
            [f(&[2, 4, 3, 6]), f(&[2, 2, 5, 6]), f(&[2, 2, 5, 3]), ints(&[4, 3, 5], -1..2)],
            |x| x[0].attention(x[1], x[2], &Attention::default().mask(x[3].greater(0))),
        ),
        rule(
            "attention(a, b, c, mask=d)",
            [f(&[2, 4, 3, 6]), f(&[2, 2, 5, 6]), f(&[2, 2, 5, 3]), f(&[2, 1, 1, 5])],
            |x| x[0].attention(x[1], x[2], &Attention::default().mask(x[3])),
        ),
        rule("attention(a, b, c, sinks=d)", [f(&[2, 4, 3, 6]), f(&[2, 2, 5, 6]), f(&[2, 2, 5, 3]), f(&[4])], |x| {
            x[0].attention(x[1], x[2], &Attention::default().sinks(x[3]))
        }),
        rule("lstm(a, b, c, d)", [f(&[4, 2, 12]), f(&[12, 3]), f(&[2, 3]), f(&[2, 3])], |x| {
            let (all, _, memory) = x[0].lstm(x[1], x[2], x[3]);
            all + memory
        }),
        rule("gru(a, b, c, d)", [f(&[4, 2, 9]), f(&[9, 3]), f(&[9]), f(&[2, 3])], |x| x[0].gru(x[1], x[2], x[3]).0),
        rule(
            "delta_rule(a, b, c, d.sigmoid(), e)",
            [f(&[70, 4]), f(&[70, 4]), f(&[2, 70, 3]), f(&[2, 2, 70]), f(&[4, 3])],
            |x| {
                let (y, state) =
                    x[0].gated_delta_rule(x[1], x[2], x[3].at(0, 0).sigmoid(), x[3].at(0, 1).sigmoid(), x[4]);
                y + state.sum(-2).unsqueeze(1)
            },
        ),
        rule(
            "delta_rule(a, b, c, d.tanh(), e)",
            [f(&[7, 4]), f(&[7, 4]), f(&[2, 7, 3]), f(&[2, 2, 7]), f(&[4, 3])],
            |x| {
                let (y, state) = x[0].gated_delta_rule(x[1], x[2], x[3].at(0, 0).tanh(), x[3].at(0, 1).tanh(), x[4]);
                y + state.sum(-2).unsqueeze(1)
            },
        ),
        rule("(a @ b).tanh() @ b + a", [f(&[3, 4]), f(&[4, 4])], |x| {
            x[0].graph().recompute(|| x[0].matmul(x[1]).tanh().matmul(x[1])) + x[0]
        }),
    ]
}
