//! Small graphs that between them take every kernel, most of them on sizes that do not fill a tile.

use std::cell::RefCell;

use tilewright::DType::{self, BF16, F16, F32, F64, I8, I32, I64};
use tilewright::{Attention, Constant, Format, Graph, Result, SparseMatrix, Tensor, Value, Window};

use crate::tensors::Named;

pub type Sample = for<'g> fn(&Inputs<'g>) -> Result<Value<'g>>;

pub const SAMPLES: &[(&str, Sample)] = &[
    ("functions", |x| Ok((x.of(F32, [999])?.gelu() * 40.0).sin().tanh().exp().pow(1.5) / x.of(F32, [999])?)),
    ("infinities", |x| Ok(x.of(F32, [999])?.floor().log().cast(F16))),
    ("bf16", |x| Ok((x.of(BF16, [33, 7])? * x.of(BF16, [7])?).transpose(0, 1))),
    ("i64", |x| Ok(x.below(200, [99])?.cast(I64) * 1_000_003 * -2_000_003 / 77)),
    ("f64", |x| Ok(x.of(F64, [99])? * x.of(F64, [99])? + 1e-12)),
    ("random numbers", |x| Ok(x.graph.random(x.below(9, [])?.cast(I64)).normal([999]))),
    ("sum", |x| Ok(x.of(F32, [5, 3001])?.sum(1))),
    ("argmax", |x| Ok(x.of(F16, [7, 333])?.argmax(1))),
    ("softmax", |x| Ok(x.of(F32, [9, 1000])?.softmax(1))),
    ("layer norm", |x| Ok(x.of(F16, [9, 385])?.layer_norm(1e-5))),
    ("matmul", |x| Ok(x.of(F32, [70, 100])?.matmul(x.of(F32, [100, 90])?).relu())),
    ("matmul, f16", |x| Ok(x.of(F16, [72, 96])?.matmul(x.of(F16, [88, 96])?.transpose(0, 1)))),
    ("matmul, split-K", |x| Ok(x.of(F32, [8, 700])?.matmul(x.of(F32, [700, 12])?))),
    ("matrix-vector", |x| Ok(x.of(F32, [1, 700])?.matmul(x.of(F32, [700, 130])?))),
    ("matrix-vector, q4_0", |x| Ok(x.of(F32, [1, 512])?.matmul(x.packed(Format::Q4_0, [70, 512])?.transpose(0, 1)))),
    ("matrix-vector, q8_0 in half precision", |x| x.in_half_precision([1, 2080, 2052])),
    ("a few rows, q8_0 in half precision", |x| x.in_half_precision([3, 2080, 2052])),
    ("matmul, q8_0 in half precision", |x| x.in_half_precision([20, 96, 40])),
    ("matmul, i8", |x| Ok(x.bytes([70, 96])?.integer_matmul(x.bytes([90, 96])?.transpose(0, 1)))),
    ("experts, one token", |x| x.experts(1)),
    ("experts, grouped", |x| x.experts(21)),
    ("sparse matmul", |x| {
        let entries = (0..300).map(|entry| (entry % 61, entry * 7 % 97, entry as f32 / 100.0));
        Ok(SparseMatrix::from_triplets([61, 97], entries)?.matmul(x.of(F32, [97, 12])?))
    }),
    ("convolution", |x| {
        Ok(x.of(F32, [1, 8, 13, 11])?.conv(x.of(F32, [20, 8, 3, 3])?, &Window::default().padding([1, 1])))
    }),
    ("pooling", |x| Ok(x.of(F32, [2, 5, 13, 11])?.max_pool([3, 3], &Window::default().stride([2, 2])))),
    ("attention", |x| x.attention(F32, 45, 45)),
    ("attention, f16", |x| x.attention(F16, 45, 45)),
    ("attention, one query", |x| x.attention(F32, 1, 1100)),
    ("attention, 8-bit cache", |x| {
        let cache = || x.of(F32, [2, 45, 32]).map(Value::pack_rows);
        Ok(x.of(F32, [2, 1, 32])?.attention(cache()?, cache()?, &Attention::default()))
    }),
    ("delta rule, one token", |x| x.delta_rule(1)),
    ("delta rule, in chunks", |x| x.delta_rule(21)),
    ("lstm", |x| x.lstm(20)),
    ("lstm, a dispatch a step", |x| x.lstm(132)),
    ("fft", |x| Ok(x.of(F32, [3, 60, 2])?.fft(1))),
    ("sort", |x| Ok(x.of(F32, [3, 700])?.argsort(1))),
    ("non-maximum suppression", |x| {
        let (boxes, scores, overlap) = (x.of(F32, [1, 300, 4])?, x.of(F32, [1, 3, 300])?, Tensor::scalar(0.4_f32));
        Ok(boxes.non_max_suppression(scores, scores.greater(-1.0), x.graph.constant(overlap), 50))
    }),
    ("RoI Align", |x| {
        let regions = x.below(12, [9, 4])?.cast(F32);
        Ok(x.of(F32, [2, 5, 13, 11])?.roi_align(regions, x.below(2, [9])?, [2, 4], 0))
    }),
    ("gather", |x| Ok(x.packed(Format::Q8_0, [50, 64])?.gather(0, x.below(50, [9])?))),
    ("scatter", |x| Ok(x.below(99, [50])?.scatter_add(0, x.below(50, [200])?, x.below(99, [200])?))),
    ("gradient of attention", |x| {
        let heads = x.of(F32, [2, 45, 32])?;
        x.gradient(heads.attention(heads, heads, &Attention::default().causal(true)), heads)
    }),
    ("gradient of a convolution and a pooling", |x| {
        let (image, filters) = (x.of(F32, [2, 8, 13, 11])?, x.of(F32, [20, 8, 3, 3])?);
        x.gradient(image.conv(filters, &Window::default()).max_pool([2, 2], &Window::default()), filters)
    }),
    ("gradient of an embedding and a norm", |x| {
        let table = x.of(F32, [50, 44])?;
        x.gradient(table.gather(0, x.below(50, [70])?).layer_norm(1e-5), table)
    }),
    ("concat", |x| Ok(x.graph.concat(1, [x.of(F32, [7, 5])?, x.of(F32, [7, 30])?]))),
    ("update", |x| Ok(x.of(F32, [9, 20])?.update(1, x.below(15, [])?, x.of(F32, [9, 5])?))),
];

/// Declares a graph's inputs, and makes up their values.
pub struct Inputs<'g> {
    graph: &'g Graph,
    rng: RefCell<fastrand::Rng>,
    named: RefCell<Named>,
}

impl<'g> Inputs<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self { graph, rng: fastrand::Rng::with_seed(1).into(), named: RefCell::default() }
    }

    pub fn into_named(self) -> Named {
        self.named.into_inner()
    }

    fn uniform(&self, shape: &[usize], low: f32, high: f32) -> Result<Tensor> {
        let values = (0..shape.iter().product()).map(|_| low + (high - low) * self.rng.borrow_mut().f32());
        Tensor::new(shape, Vec::from_iter(values))
    }

    fn input(&self, tensor: Tensor) -> Value<'g> {
        let name = format!("x{}", self.named.borrow().len());
        let value = self.graph.input(&name, tensor.dtype(), tensor.shape());
        self.named.borrow_mut().push((name, tensor));
        value
    }

    fn of(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Value<'g>> {
        Ok(self.input(self.uniform(shape.as_ref(), -2.0, 2.0)?.cast(dtype)))
    }

    fn below(&self, end: u8, shape: impl AsRef<[usize]>) -> Result<Value<'g>> {
        Ok(self.input(self.uniform(shape.as_ref(), 0.0, f32::from(end) - 0.5)?.cast(I32)))
    }

    fn bytes(&self, shape: [usize; 2]) -> Result<Value<'g>> {
        Ok(self.input(self.uniform(&shape, -128.0, 127.0)?.cast(I8)))
    }

    fn packed(&self, format: Format, shape: [usize; 2]) -> Result<Value<'g>> {
        Ok(self.graph.constant(Constant::from(self.uniform(&shape, -1.0, 1.0)?).pack(format)?))
    }

    /// By a packed weight, which takes any integer dots.
    fn in_half_precision(&self, [m, k, n]: [usize; 3]) -> Result<Value<'g>> {
        self.graph.set_precision(tilewright::Precision::F16);
        Ok(self.of(F32, [m, k])?.matmul(self.packed(Format::Q8_0, [n, k])?.transpose(0, 1)))
    }

    fn gradient(&self, y: Value<'g>, by: Value<'g>) -> Result<Value<'g>> {
        Ok(self.graph.gradients((y * self.of(F32, y.shape())?).sum(..), &[by])[0])
    }

    fn experts(&self, tokens: usize) -> Result<Value<'g>> {
        let picks = self.of(F32, [tokens, 5])?.top_k(1, 2).1;
        Ok(self.of(F32, [tokens, 1, 40])?.gather_matmul(self.of(F32, [5, 36, 40])?.transpose(1, 2), picks))
    }

    fn delta_rule(&self, tokens: usize) -> Result<Value<'g>> {
        let (rows, gate) = (|| self.of(F32, [2, tokens, 12]), || self.of(F32, [2, tokens]).map(Value::sigmoid));
        Ok(rows()?.gated_delta_rule(rows()?, rows()?, gate()?, gate()?, self.of(F32, [2, 12, 12])?).0)
    }

    fn lstm(&self, size: usize) -> Result<Value<'g>> {
        let (weight, state) = (self.of(F32, [4 * size, size])? * 0.1, self.of(F32, [2, size])?);
        Ok(self.of(F32, [9, 2, 4 * size])?.lstm(weight, state, state).0)
    }

    /// Causal, for the last of the keys' positions.
    fn attention(&self, dtype: DType, queries: usize, keys: usize) -> Result<Value<'g>> {
        let heads = |rows| self.of(dtype, [2, rows, 32]);
        let options = Attention::default().causal(true).position(self.input(Tensor::scalar((keys - queries) as i32)));
        Ok(heads(queries)?.attention(heads(keys)?, heads(keys)?, &options))
    }
}
