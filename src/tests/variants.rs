//! Pairwise testing of the templates, with no device.
//!
//! Many values of a template's parameters cannot occur together, and only the planner knows which. So thousands of
//! seeded graphs are planned for made-up devices, and naga validates each shader that has a pair not yet seen.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use super::cases::FORMATS;
use super::devices::{AMD, APPLE, DXC, NVIDIA};
use super::shaders::validate;
use crate::DType::{self, BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U32};
use crate::compile::{PASSES, plan};
use crate::kernels::shader::{Parameter, Shader};
use crate::kernels::{Capabilities, Choices, Term};
use crate::{Attention, Constant, Graph, Precision, SparseMatrix, Tensor, Value, Window};

const FLOATS: [DType; 4] = [F32, F16, BF16, F64];
const NUMBERS: [DType; 9] = [F32, F16, BF16, F64, I8, U8, I32, U32, I64];
const INDICES: [DType; 3] = [I32, U32, I64];

/// Draws the parts of one graph.
struct Draw<'g> {
    g: &'g Graph,
    rng: fastrand::Rng,
}

impl<'g> Draw<'g> {
    fn one_of<T: Clone>(&mut self, choices: impl AsRef<[T]>) -> T {
        self.rng.choice(choices.as_ref()).unwrap().clone()
    }

    /// Sizes that are whole vectors and tiles, and sizes that are not.
    fn size(&mut self) -> usize {
        self.one_of([1, 3, 4, 8, 33, 64, 256])
    }

    fn shape(&mut self, ranks: RangeInclusive<usize>) -> Vec<usize> {
        let leading: Vec<usize> = (1..self.rng.usize(ranks)).map(|_| self.one_of([1, 3, 8])).collect();
        [leading, vec![self.size()]].concat()
    }

    fn name(&mut self) -> String {
        self.rng.u64(..).to_string()
    }

    /// An input, a weight or a packed weight. It lies in order, transposed, off a vector's edge, or repeated.
    fn tensor(&mut self, dtype: DType, shape: impl AsRef<[usize]>) -> Value<'g> {
        let (shape, layout) = (shape.as_ref(), self.rng.usize(..6));
        let (mut stored, last) = (shape.to_vec(), shape.len().saturating_sub(1));
        match layout {
            0 | 1 if last > 0 => stored.swap(last - 1, last),
            2 if !shape.is_empty() => stored[last] += 1,
            3 if !shape.is_empty() => stored[self.rng.usize(..=last)] = 1,
            _ => {}
        }
        let (format, len) = (self.one_of(FORMATS), stored.iter().product::<usize>());
        let array = match self.rng.usize(..3) {
            0 if dtype == F32 && !shape.is_empty() && format.check_rows(&stored).is_ok() => {
                let blocks = vec![0; len / format.block_len() * format.block_bytes()];
                self.g.constant(Constant::from_blocks(format, &stored, blocks).unwrap())
            }
            1 if len > 1 => self.g.constant(Tensor::from_bytes(dtype, &stored, &vec![0; len * dtype.size()]).unwrap()),
            _ => self.g.input(&self.name(), dtype, &stored),
        };
        match layout {
            0 | 1 if last > 0 => array.transpose(-2, -1),
            2 if !shape.is_empty() => array.slice(-1, 1..),
            _ => array.broadcast_to(shape),
        }
    }

    fn tensor_of(&mut self, dtypes: &[DType], shape: impl AsRef<[usize]>) -> Value<'g> {
        let dtype = self.one_of(dtypes);
        self.tensor(dtype, shape)
    }

    /// Work that may fuse into the kernel that gives `x`, and then a store.
    fn end(&mut self, mut x: Value<'g>, position: Value<'g>) {
        let has_pairs = x.rank() > 0 && x.dim(-1).is_multiple_of(2) && x.dtype() != Bool;
        let pairs = |x: Value<'g>| x.reshape([x.len() / 2, 2]);
        x = match self.rng.usize(..7) {
            0 | 1 => x.maximum(self.tensor(x.dtype(), x.shape())),
            2 => x.cast(self.one_of([&NUMBERS[..], &[Bool]].concat())),
            3 if has_pairs => pairs(x).at(1, 0) * pairs(x).at(1, 1),
            4 if has_pairs => pairs(x) + pairs(x).step_by(1, -1),
            _ => x,
        };
        match self.rng.usize(..4) {
            0 if x.rank() > 1 => self.g.output("y", x.transpose(-2, -1)),
            1 if x.rank() > 0 => {
                let state = self.g.state("cache", x.dtype(), [&[2 * x.dim(0)], &x.shape()[1..]].concat());
                self.g.assign("cache", state.update(0, position, x));
            }
            _ => self.g.output("y", x),
        }
    }
}

fn matmul<'g>(d: &mut Draw<'g>) -> Value<'g> {
    let dtype = d.one_of([F32, F32, F32, F16, F16, BF16, I32, U32, I8]);
    let (batch, [m, k, n]) = (d.one_of([1, 1, 3]), [d.size(), d.one_of([3, 36, 256, 256, 2048]), d.size()]);
    let (a, b) = (d.tensor(dtype, [batch, m, k]), d.tensor(dtype, [k, n]));
    let is_normed = dtype == F32 && d.rng.usize(..4) == 0;
    if is_normed { a.rms_norm(1e-5) * d.tensor(F32, [k]) } else { a }.matmul(b)
}

fn conv<'g>(d: &mut Draw<'g>) -> Value<'g> {
    let (dtype, axes, groups) = (d.one_of([F32, F32, F16, BF16, I32]), d.rng.usize(1..=3), d.one_of([1, 1, 4]));
    let (channels, filters) = (d.one_of([1, 3, 8, 32]), d.one_of([1, 3, 8, 32]));
    let positions = vec![d.one_of([3, 8]); axes];
    let image = d.tensor(dtype, [vec![1], positions, vec![groups * channels]].concat());
    let weight = d.tensor(dtype, [vec![groups * filters, channels], vec![3; axes]].concat());
    image.move_axis(-1, 1).conv(weight, &Window::default().padding([d.rng.usize(..2)]))
}

fn attention<'g>(d: &mut Draw<'g>) -> Value<'g> {
    let (m, n, head_dim) = (d.one_of([1, 33, 256]), d.one_of([7, 64, 600]), d.one_of([6, 16, 64, 64, 128]));
    let (queries, keys) = (d.tensor_of(&FLOATS[..3], [2, m, head_dim]), d.tensor_of(&FLOATS[..3], [1, n, head_dim]));
    let value_dim = d.one_of([head_dim, head_dim, 10, 32]);
    let (values, options) = (d.tensor(keys.dtype(), [1, n, value_dim]), Attention::default());
    let options = match d.rng.usize(..4) {
        0 => options.causal(true),
        1 => options.position(d.tensor_of(&INDICES, [])),
        _ => options,
    };
    let options = if d.rng.bool() { options.mask(d.tensor_of(&[Bool, F32, F16], [m, n])) } else { options };
    queries.attention(keys, values, &options)
}

fn rows<'g>(d: &mut Draw<'g>) -> Value<'g> {
    let shape = [d.shape(1..=2), vec![d.one_of([3, 8, 64, 130, 1024, 5000])]].concat();
    let (x, axis) = (d.tensor_of(&NUMBERS, &shape), d.one_of([0, -1]));
    match d.rng.usize(..12) {
        0 if x.dtype().is_float() => x.softmax(axis),
        1 if x.dtype().is_float() => x.log_softmax(axis),
        2 if x.dtype().is_float() => x.layer_norm(1e-5),
        3 if x.dtype().is_float() => x.rms_norm(1e-5),
        4 => x.product(axis),
        5 => x.min(..),
        6 => x.argmax(axis),
        7 => x.argmin(..),
        8 => x.argsort(axis),
        9 => x.top_k(axis, 1).0,
        10 => x.cumsum(axis),
        _ => x.sum(axis),
    }
}

fn indexing<'g>(d: &mut Draw<'g>) -> Value<'g> {
    let (dtype, shape) = (d.one_of([&NUMBERS[..], &[F32, F32, Bool]].concat()), d.shape(2..=4));
    let (x, other, axis) = (d.tensor(dtype, &shape), d.tensor(dtype, &shape), d.one_of([0, -1]));
    match d.rng.usize(..7) {
        0 => x.gather(axis, d.tensor_of(&INDICES, [3, 2])),
        1 => x.gather_along(axis, d.tensor_of(&INDICES, &shape)),
        2 if dtype != Bool => x.scatter_add(axis, d.tensor_of(&INDICES, &shape), other),
        3 => x.scatter(axis, d.tensor_of(&INDICES, &shape), other),
        4 => d.g.concat(axis, [x, other, x].into_iter().take(d.rng.usize(2..=3))),
        5 => x.update(axis, d.tensor_of(&INDICES, []), other),
        _ => x.minimum(other),
    }
}

fn numerics<'g>(d: &mut Draw<'g>) -> Value<'g> {
    let (length, width) = (d.one_of([2, 12, 64, 210, 1024, 8192]), d.one_of([1, 3, 8, 64]));
    let (x, complex) = (d.tensor_of(&FLOATS, [length, width]), d.tensor_of(&FLOATS, [length, width, 2]));
    let axis = d.one_of([0, 1]);
    match d.rng.usize(..7) {
        0 => x.rfft(axis),
        1 => complex.fft(axis),
        2 => complex.ifft(axis),
        3 => complex.irfft(0, 2 * length - 2),
        4 => x.reshape([1, 1, length, width]).move_axis(-1, 1).max_pool([1, 2], &Window::default()),
        5 => x.transpose(0, 1).maximum(0.0).reshape([length * width]),
        _ => {
            let entries = (0..d.one_of([2, 9, 200])).flat_map(|column| [0, 2].map(|row| (row, column % length, 1.0)));
            SparseMatrix::from_triplets([3, length], entries).unwrap().matmul(x)
        }
    }
}

fn device(rng: &mut fastrand::Rng) -> Capabilities {
    let browser = Capabilities { f16: true, subgroup: 4, lean_tiles: rng.bool(), ..Capabilities::PORTABLE };
    let kind = rng.choice([NVIDIA, NVIDIA, AMD, APPLE, DXC, browser, Capabilities::PORTABLE]).unwrap();
    Capabilities { compute_units: rng.choice([1, 128]).unwrap(), choices: Choices::Trial(rng.usize(..16)), ..kind }
}

/// Each parameter of a shader's template, with its value.
fn parameters(shader: &Shader) -> Vec<String> {
    fn flatten(name: String, parameter: &Parameter, all: &mut Vec<String>) {
        match parameter {
            Parameter::Record(fields) => {
                fields.iter().for_each(|(key, own)| flatten(format!("{name}.{key}"), own, all))
            }
            _ => all.push(format!("{name}: {parameter:?}")),
        }
    }
    let mut all = vec![format!("reports: {}", shader.reports), format!("subgroup: {:?}", shader.subgroup)];
    shader.parameters.iter().for_each(|(name, parameter)| flatten((*name).into(), parameter, &mut all));
    for binding in &shader.bindings {
        all.push(format!("{}: {:?}", binding.name, binding.storage));
        all.push(format!("{} lanes: {}", binding.name, binding.lanes));
    }
    if let Some(epilogue) = &shader.epilogue {
        all.push(format!("epilogue lanes: {}", epilogue.lanes));
        all.push(format!("epilogue inputs: {:?}", epilogue.inputs));
        all.push(format!("epilogue output: {:?}", epilogue.output));
        all.push(format!("epilogue pairs: {:?}", (epilogue.expr.has(&Term::Neighbour), epilogue.joins_pairs)));
        all.push(format!("epilogue position: {:?}", epilogue.position));
    }
    all
}

fn check_pairs(family: for<'g> fn(&mut Draw<'g>) -> Value<'g>, graphs: u64, templates: &[&str]) {
    let (mut numbers, mut pairs, mut reached) = (HashMap::new(), HashSet::new(), BTreeSet::new());
    let mut validated = 0;
    for seed in 0..graphs {
        let g = Graph::new();
        let mut draw = Draw { g: &g, rng: fastrand::Rng::with_seed(seed) };
        g.set_precision(draw.one_of([Precision::F32, Precision::F16]));
        // A kernel can store straight into a state only if the position comes before it.
        let position = draw.tensor_of(&INDICES, []);
        let result = family(&mut draw);
        draw.end(result, position);
        let device = device(&mut draw.rng);
        let plan = g.finish().and_then(|program| plan(crate::kernels::lower(&program)?, &PASSES, &device));
        for dispatch in plan.unwrap_or_else(|error| panic!("seed {seed}: {error}")).dispatches {
            let shader = dispatch.shader;
            let number = |parameter| {
                let next = numbers.len();
                *numbers.entry((shader.template.name, parameter)).or_insert(next)
            };
            let (own, before): (Vec<usize>, _) = (parameters(&shader).into_iter().map(number).collect(), pairs.len());
            pairs.extend(own.iter().enumerate().flat_map(|(at, &a)| own[at..].iter().map(move |&b| (a, b))));
            if pairs.len() > before {
                validate(&shader, &device);
                reached.insert(shader.template.name);
                validated += 1;
            }
        }
    }
    println!("{validated} shaders have {} pairs", pairs.len());
    assert!(templates.iter().all(|template| reached.contains(template)), "only {reached:?}");
}

#[test]
fn matmuls() {
    check_pairs(matmul, 6000, &["matvec", "matmul_tiled", "matmul_cooperative", "split_sum"]);
}

#[test]
fn convolutions() {
    check_pairs(conv, 1500, &["matvec", "matmul_tiled", "matmul_cooperative", "pool"]);
}

#[test]
fn attentions() {
    check_pairs(attention, 3000, &["attention", "attention_row", "attention_cooperative", "attention_merge"]);
}

#[test]
fn work_on_rows() {
    check_pairs(rows, 3000, &["normalize", "reduce", "sort", "pool"]);
}

#[test]
fn work_by_index() {
    check_pairs(indexing, 3000, &["gather", "scatter", "concat", "update", "map"]);
}

#[test]
fn transforms_pools_and_sparse_products() {
    check_pairs(numerics, 1500, &["fourier", "pool", "sparse", "map"]);
}
