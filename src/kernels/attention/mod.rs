//! Flash attention, which never stores the scores. With few queries the keys are split too, as in flash decoding.

mod variants;

use self::variants::{Problem, Variant};
use super::prelude::*;
use super::rounded;
use crate::ir::{Causal, ScaledDotProduct, attend};

/// An offset or a window past this sees the same keys, and would overflow in the shader.
const FURTHEST: isize = 1 << 29;

pub(super) fn lower(cx: &mut Lowering, op: &ScaledDotProduct, x: &[Operand], result: &TensorType) -> Result<Operand> {
    let ([m, n], [head_dim, value_dim]) =
        ([0, 1].map(|i| x[i].dim_from_last(1)), [0, 2].map(|i| x[i].dim_from_last(0)));
    if n == 0 || head_dim == 0 || head_dim.max(value_dim) > FlashAttention::LONGEST_HEAD {
        return cx.expand(x, &|x| Ok(op.unfused(x)));
    }
    // The heads become two axes: those of the keys, and the queries' that share each.
    let [batch, kv_batch] = [0, 1].map(|input| &x[input].shape()[..result.shape.len() - 2]);
    let group = batch.last().zip(kv_batch.last()).map(|(heads, kv_heads)| heads / kv_heads);
    let shaped = |matrix: [usize; 2]| [kv_batch, group.as_slice(), &matrix].concat();
    let split = |x: &Operand, matrix| x.viewed(x.layout.reshaped(&shaped(matrix)).expect("an axis can be split"));
    let mut inputs = vec![split(&x[0], [m, head_dim])];
    for (shared, matrix) in x[1..].iter().zip([[n, head_dim], [n, value_dim]]) {
        cx.check(checked_len(&shaped(matrix)))?;
        let once = group.map(|_| cx.reshape(shared, &[kv_batch, &[1], &matrix].concat()));
        inputs.push(once.map_or(shared.clone(), |once| once.broadcast(&shaped(matrix))));
    }
    let (mask, position) = op.mask_and_position(x);
    let for_each_score = mask.cloned().into_iter().chain(position.map(|position| cx.reshape(position, &[])));
    inputs.extend(for_each_score.map(|x| split(&x.broadcast(&[batch, &[m, n]].concat()), [m, n])));
    let kernel = FlashAttention { score: score(op, mask.map(|mask| cx.dtype(mask))), causal: op.causal };
    let attended = cx.push(kernel, &inputs, &TensorType::new(result.dtype, shaped([m, value_dim])));
    Ok(cx.reshape(&attended, &result.shape))
}

fn score(op: &ScaledDotProduct, mask: Option<DType>) -> Expr {
    const F32: DType = DType::F32;
    let mut expr = Expr::of(Term::Result, F32);
    let times = |expr: &mut Expr, factor: f32| {
        let arguments = [expr.last(), expr.push_scalar(Scalar::Float(factor.into()), F32)];
        expr.apply(Function::Mul, arguments, F32)
    };
    let mut score = times(&mut expr, op.scale / op.softcap.unwrap_or(1.0));
    if let Some(softcap) = op.softcap {
        expr.apply(Function::Tanh, [score], F32);
        score = times(&mut expr, softcap);
    }
    match mask.map(|dtype| (dtype, expr.push(Term::Input(0), dtype))) {
        Some((DType::Bool, sees)) => {
            let hidden = expr.push_scalar(Scalar::Float(f64::NEG_INFINITY), F32);
            expr.apply(Function::Select, [sees, score, hidden], F32)
        }
        Some((_, bias)) => expr.apply(Function::Add, [score, bias], F32),
        None => score,
    };
    expr
}

/// Queries `[.., m, d]`, keys `[.., n, d]` and values `[.., n, e]`, with equal leading axes.
#[derive(Clone, Debug, Hash)]
pub(crate) struct FlashAttention {
    /// From the dot product of a query and a key to their score. Its inputs follow the values, and are `[.., m, n]`.
    pub score: Expr,
    pub causal: Option<Causal>,
}

impl FlashAttention {
    /// The longest query or value for which a tile of each fits in any device's workgroup memory.
    pub const LONGEST_HEAD: usize = 256;

    /// Whether a node of attention runs on tensor cores in half precision.
    pub fn suits_tensor_cores(node: &Node, capabilities: &Capabilities) -> bool {
        let problem = Problem::new(node.inputs[0].shape(), node.inputs[2].shape(), true, false);
        matches!(problem.variants(capabilities)[..], [Variant::Cooperative { .. }, ..])
    }
}

impl Kernel for FlashAttention {
    fn properties(&self, node: &Node) -> Properties {
        let ([queries, keys], [head_dim, value_dim]) =
            ([0, 1].map(|x| node.inputs[x].dim_from_last(1)), [0, 2].map(|x| node.inputs[x].dim_from_last(0)));
        // Where a position is data, every key that was planned for counts.
        let hidden = self.causal.filter(|causal| !causal.has_position).map_or(0, |_| queries.min(keys) / 2);
        let rows = node.len() / value_dim.max(1);
        Properties {
            flops: rows as u64 * (keys - hidden) as u64 * 2 * (head_dim + value_dim) as u64,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::NoF64,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        launches(site, &self.score, self.causal)
    }

    fn reference(&self, inputs: &[Array], _: &TensorType) -> Checked<Vec<Scalar>> {
        let score = |index, product| self.score.evaluate([Scalar::Float(product); 2], |input| inputs[3 + input][index]);
        // A score is an f32, so a mask such as -1e9 leaves nothing of the product.
        Ok(attend(inputs, self.causal, |index, product| f64::from(score(index, product).float() as f32)))
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        let rank = node.shape.len();
        match input {
            1 => Cut::along_if(axis < rank - 2, axis),
            2 => Cut::along_if(axis != rank - 2, axis),
            _ => Cut::along_if(axis < rank - 1, axis),
        }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let skipped = if axis == Axis::Result(node.shape.len() - 2) { range.start as isize } else { 0 };
        let causal = self.causal.map(|causal| Causal { offset: causal.offset + skipped, ..causal });
        Some(Node { op: Self { causal, ..self.clone() }.into(), ..node.narrowed(axis, range) })
    }
}

fn launches(site: &Site, score: &Expr, causal: Option<Causal>) -> Result<Launches> {
    let mut views: Vec<BufferView> = site.node.inputs.iter().map(|input| site.view(input)).collect();
    let rows_are_heads = fold_heads(&mut views);
    let is_half = site.schedule.half_precision || (0..3).all(|input| site.input(input).dtype() == DType::F16);
    let problem = Problem::new(&views[0].layout.shape, &views[2].layout.shape, is_half, rows_are_heads);
    let Problem { batches, queries: m, keys: n, quads, .. } = problem;
    let ([head_dim, value_dim], dtype) = ([0, 2].map(|x| site.node.inputs[x].dim_from_last(0)), site.input(0).dtype());
    let (kind, precision) = (if causal.is_some() { ", causal" } else { "" }, if is_half { DType::F16 } else { dtype });
    let name = format!("{precision} attention, {} of {}x{}x{head_dim}{kind}", rounded(batches), rounded(m), rounded(n));
    let (variant, decision) = site.capabilities.choices.pick(name, problem.variants(site.capabilities));
    let (tiles, records) = (m.div_ceil(variant.tile()[0]), batches * m * 4 * (quads[1] + 1));
    let splits = problem.splits(variant, site.capabilities.binding_elements(DType::F32) / records, site.capabilities);

    let summary = format!("{dtype} {batches} of {m}x{n}x{head_dim} in {variant} tiles{kind}");
    let mut launch = Launch::new(variant.template(), summary, batches * tiles * splits, 0, 0).named("attention");
    // A whole tile is computed, and a single row waits for its loads.
    let ([rows, keys], each) = (variant.tile(), 4 * (quads[0] + quads[1].max(8)) as u64 + 32 + work_of(score));
    launch.work =
        ((batches * tiles) as u64 * rows.max(32) as u64).saturating_mul(n.next_multiple_of(keys) as u64 * each);
    variant.pass_to(&mut launch, &problem, site.capabilities);
    launch.uniform("tiles", tiles);
    launch.uniform("splits", splits);
    launch.define("rows_are_heads", rows_are_heads);
    read_inputs(&mut launch, views, variant, score, causal);
    let (lanes, decision) = (lanes_if(value_dim.is_multiple_of(4)), Some(decision));
    if splits == 1 {
        launch.epilogue(site.epilogue(), lanes);
        return Ok(Launches { list: vec![launch], scratch: Vec::new(), decision });
    }

    let partials = site.partials_of([splits, records], DType::F32)?;
    launch.summary += &format!(", keys split in {splits}");
    launch.write(&partials, 4);
    let (sharers, outputs) = if splits > 4 { (16, 8) } else { (1, 64) };
    let (summary, groups) = (format!("{dtype} {:?}", site.node.shape), (batches * m * quads[1]).div_ceil(outputs));
    let mut merge = Launch::new(template!("attention_merge"), summary, groups, partials.layout.len(), 1);
    merge.define("sharers", sharers);
    merge.define("outputs", outputs);
    merge.uniform("queries", batches * m);
    merge.uniform("quads", quads[1]);
    merge.uniform("value_dim", value_dim);
    merge.uniform("splits", splits);
    merge.read("records", &partials, 4);
    merge.epilogue(site.epilogue(), lanes);
    Ok(Launches { list: vec![launch, merge], scratch: vec![partials], decision })
}

/// For a single query, makes rows of the heads that share their keys and values, so that those are read once. The
/// result's order stays. Says whether it did.
fn fold_heads(views: &mut [BufferView]) -> bool {
    let &[.., (2..), 1, _] = &views[0].layout.shape[..] else { return false };
    let heads = views[0].layout.rank() - 3;
    if views[1..3].iter().any(|view| view.layout.strides[heads] != 0) {
        return false;
    }
    for (index, BufferView { layout, .. }) in views.iter_mut().enumerate() {
        let dropped = if (1..3).contains(&index) { heads } else { heads + 1 };
        let kept = layout.axes().enumerate().filter(|&(axis, _)| axis != dropped).map(|(_, axis)| axis);
        *layout = Layout::from_axes(kept, layout.offset);
    }
    true
}

/// Binds all that `shaders/parts/attention.wgsl` reads.
fn read_inputs(
    launch: &mut Launch,
    mut views: Vec<BufferView>,
    variant: Variant,
    score: &Expr,
    causal: Option<Causal>,
) {
    let position = views.pop_if(|_| causal.is_some_and(|causal| causal.has_position));
    launch.define("causal", causal.is_some());
    launch.define("position", position.as_ref().map(|position| register(position.dtype())));
    if let Some(Causal { offset, window, .. }) = causal {
        launch.stride("causal", offset.clamp(-FURTHEST, FURTHEST));
        launch.uniform("window", window.unwrap_or(usize::MAX).min(2 * FURTHEST as usize - 1));
    }
    if let Some(position) = position {
        launch.uniform("first_position_offset", position.layout.offset);
        launch.read("first_position", &position, 1);
    }
    for (name, view) in ["queries", "keys", "values"].into_iter().zip(&views) {
        let is_half = view.dtype() == DType::F16 && view.storage.element_bytes() == 2;
        let takes_eights = is_half && name != "queries" && !matches!(variant, Variant::Tiled { .. });
        let lanes =
            if takes_eights && view.layout.has_vector_rows(8) { 8 } else { lanes_if(view.layout.has_vector_rows(4)) };
        launch.define(name, record! { name, lanes });
        read_matrices(launch, name, view, lanes);
    }
    // Only on tensor cores does a thread hold a query's scores for four neighbouring keys. A window starts at any key.
    let holds_quads = matches!(variant, Variant::Cooperative { .. }) && causal.is_none_or(|own| own.window.is_none());
    let mask = |(index, view): (usize, &BufferView)| {
        let (name, matrix) = (format!("mask{index}"), view.layout.split_at(view.layout.rank() - 2).1.distinct());
        let lanes = lanes_if(holds_quads && view.has_vectors(4) && view.layout.has_vector_rows(4));
        read_matrices(launch, &name, view, lanes);
        record! { name, lanes, type => register(view.dtype()), by_query => matrix.shape[0] > 1, by_key => matrix.shape[1] > 1 }
    };
    let masks: Parameter = views[3..].iter().enumerate().map(mask).collect();
    launch.define("masks", masks);
    let mut score = score.clone();
    launch.take_scalars(&mut score, "score");
    launch.define("score", calls(&score, "score"));
}

fn read_matrices(launch: &mut Launch, name: &str, view: &BufferView, lanes: usize) {
    let (batch, matrix) = view.layout.split_at(view.layout.rank() - 2);
    for ((size, stride), axis) in matrix.axes().zip(["row", "column"]) {
        launch.uniform(format!("{name}_{axis}s"), size);
        launch.stride(format!("{name}_{axis}_step"), stride);
    }
    launch.read(name, view, lanes);
    launch.locate(name, &batch);
}
