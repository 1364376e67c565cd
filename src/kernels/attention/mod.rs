//! Flash attention, which never stores the scores. With few queries the keys are split too, as in flash decoding.

mod variants;

use self::variants::{Problem, Variant};
use super::prelude::*;
use super::rounded;
use crate::ir::{Causal, HUGE_PEAK, LOG_TOTALS, LogTotal, NO_KEYS, ScaledDotProduct, attend, fits_flash_attention};

/// An offset or a window past this sees the same keys, and would overflow in the shader.
const FURTHEST: isize = 1 << 29;

pub(super) fn lower(cx: &mut Lowering, op: &ScaledDotProduct, x: &[Operand], result: &TensorType) -> Result<Operand> {
    let ([m, n], head_dim) = ([0, 1].map(|i| x[i].dim_from_last(1)), x[0].dim_from_last(0));
    if n == 0 || !fits_flash_attention([head_dim, value_dim(&result.shape, op.gives_log_total)]) {
        return cx.expand(x, &|x| Ok(op.unfused(x)));
    }
    // The heads become two axes: those of the keys, and the queries' that share each.
    let (batch, keys) = (&x[0].shape()[..result.shape.len() - 2], op.for_each_sequence(x[1].shape(), x[0].shape()));
    let kv_batch = &keys[..batch.len()];
    let group = batch.last().zip(kv_batch.last()).map(|(heads, kv_heads)| heads / kv_heads);
    let shaped = |matrix: [usize; 2]| [kv_batch, group.as_slice(), &matrix].concat();
    let split = |x: &Operand, matrix| x.viewed(x.layout.reshaped(&shaped(matrix)).expect("an axis can be split"));
    let mut inputs = vec![split(&x[0], [m, head_dim])];
    for shared in &x[1..3] {
        let matrix = [n, shared.dim_from_last(0)];
        // A ragged sequence reads only its own range of them.
        if !op.is_ragged() {
            cx.check(checked_len(&shaped(matrix)))?;
        }
        let once = group.map(|_| cx.reshape(shared, &[&shared.shape()[..batch.len()], &[1], &matrix].concat()));
        inputs.push(once.map_or(shared.clone(), |once| once.broadcast(&shaped(matrix))));
    }
    let (mask, ranges) = op.mask_and_ranges(x);
    let of_sequence = |x: &Operand| cx.reshape(x, &if op.is_ragged() { vec![batch[0], 1, 1, 1] } else { vec![] });
    let for_each_score = mask.cloned().into_iter().chain(ranges.iter().map(of_sequence));
    inputs.extend(for_each_score.map(|x| split(&x.broadcast(&[batch, &[m, n]].concat()), [m, n])));
    let score = score(op, mask.map(|mask| cx.dtype(mask)));
    let kernel = FlashAttention { score, causal: op.causal, gives_log_total: op.gives_log_total };
    let attended = cx.push(kernel, &inputs, &TensorType::new(result.dtype, shaped([m, result.shape[batch.len() + 1]])));
    Ok(cx.reshape(&attended, &result.shape))
}

/// From the shape of the result.
fn value_dim(result: &[usize], gives_log_total: bool) -> usize {
    result[result.len() - 1] - if gives_log_total { LOG_TOTALS } else { 0 }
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

/// Queries `[.., m, d]`, keys `[.., n, d]` and values `[.., n, e]`, with equal leading axes. Keys and values of u32 are packed.
#[derive(Clone, Debug, Hash)]
pub(crate) struct FlashAttention {
    /// From the dot product of a query and a key to their score. Its inputs follow the values, and are `[.., m, n]`.
    pub score: Expr,
    pub causal: Option<Causal>,
    /// See [`ScaledDotProduct::gives_log_total`].
    pub gives_log_total: bool,
}

impl FlashAttention {
    /// Whether a node of attention runs on tensor cores in half precision.
    pub fn suits_tensor_cores(node: &Node, capabilities: &Capabilities) -> bool {
        let Op::Attention(own) = &node.op else { return false };
        let problem = own.problem(node, node.inputs[0].shape(), true, false, capabilities);
        matches!(problem.variants(capabilities)[..], [Variant::Cooperative { .. }, ..])
    }

    /// A node's result, from those of its [parts](Kernel::part) for ranges of the keys.
    pub fn joined<'g>(node: &Node, parts: &[Value<'g>]) -> Value<'g> {
        let join = |(a, of_a): (Value<'g>, LogTotal<'g>), (b, of_b): (Value<'g>, LogTotal<'g>)| {
            let lead = (of_a.coarse - of_b.coarse) + (of_a.fine - of_b.fine);
            let larger = |a: Value<'g>, b: Value<'g>| lead.greater(0.0).select(a, b);
            let fine = larger(of_a.fine, of_b.fine) + (-lead.abs()).exp().log1p();
            (a * lead.sigmoid() + b * (-lead).sigmoid(), LogTotal { coarse: larger(of_a.coarse, of_b.coarse), fine })
        };
        let (means, log_total) =
            parts.iter().map(|own| own.means_and_log_total()).reduce(join).expect("there are keys");
        match node.op {
            Op::Attention(Self { gives_log_total: false, .. }) => means.cast(node.dtype),
            _ => means.with_log_total(log_total),
        }
    }

    fn problem(
        &self,
        node: &Node,
        queries: &[usize],
        is_half: bool,
        rows_are_heads: bool,
        capabilities: &Capabilities,
    ) -> Problem {
        let (&[ref batch @ .., queries, head_dim], keys) = (queries, node.inputs[1].dim_from_last(1)) else {
            unreachable!("attention takes matrices")
        };
        let keys = self.causal.and_then(|own| own.window).map_or(keys, |window| keys.min(window + queries));
        let quads = [head_dim, value_dim(&node.shape, self.gives_log_total)].map(|size| size.div_ceil(4));
        let batches = batch.iter().product();
        Problem { batches, queries, keys, quads, slices: 1, is_half, rows_are_heads }.sliced(capabilities)
    }
}

impl Kernel for FlashAttention {
    fn properties(&self, node: &Node) -> Properties {
        let ([queries, keys], [head_dim, value_dim]) = (
            [0, 1].map(|x| node.inputs[x].dim_from_last(1)),
            [node.inputs[0].dim_from_last(0), value_dim(&node.shape, false)],
        );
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
        launches(site, self)
    }

    fn reference(&self, inputs: &[Array], _: &TensorType) -> Checked<Vec<Scalar>> {
        let score = |index, product| self.score.evaluate([Scalar::Float(product); 2], |input| inputs[3 + input][index]);
        // A score is an f32, so a mask such as -1e9 leaves nothing of the product.
        Ok(attend(inputs, self.causal, self.gives_log_total, |index, product| {
            f64::from(score(index, product).float() as f32)
        }))
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        let rank = node.shape.len();
        match input {
            1 | 2 if axis == rank - 2 => Cut::Keys,
            1 => Cut::along_if(axis < rank - 2, axis),
            2 => Cut::Along(axis),
            _ => Cut::along_if(axis < rank - 1, axis),
        }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let last = node.shape.len() - 1;
        let shifted = |by: isize| Self { causal: self.causal.map(|own| own.shifted(by)), ..self.clone() };
        match axis {
            Axis::Result(own) if own == last && node.inputs[2].dim_from_last(0) != node.shape[last] => None,
            Axis::Result(own) => {
                let op = shifted(if own == last - 1 { range.start as isize } else { 0 }).into();
                Some(Node { op, ..node.narrowed(axis, range) })
            }
            Axis::Input(..) => {
                let op = Self { gives_log_total: true, ..shifted(-(range.start as isize)) }.into();
                let shape = axes::resized(&node.shape, last, value_dim(&node.shape, self.gives_log_total) + LOG_TOTALS);
                let narrow =
                    |part: Node, input| part.narrowed(Axis::Input(input, last - usize::from(input < 3)), range.clone());
                Some(Node { op, shape, dtype: DType::F32, ..(1..node.inputs.len()).fold(node.clone(), narrow) })
            }
        }
    }
}

fn launches(site: &Site, kernel: &FlashAttention) -> Result<Launches> {
    let FlashAttention { ref score, causal, gives_log_total } = *kernel;
    let mut views: Vec<BufferView> = site.node.inputs.iter().map(|input| site.view(input)).collect();
    let rows_are_heads = fold_heads(&mut views);
    let is_half = site.schedule.half_precision || (0..3).all(|input| site.input(input).dtype() == DType::F16);
    let problem = kernel.problem(site.node, &views[0].layout.shape, is_half, rows_are_heads, site.capabilities);
    let Problem { batches, queries: m, keys: n, quads, slices, .. } = problem;
    let (head_dim, dtype) = (site.node.inputs[0].dim_from_last(0), site.input(0).dtype());
    let value_dim = value_dim(&site.node.shape, gives_log_total);
    let (kind, precision) = (if causal.is_some() { ", causal" } else { "" }, if is_half { DType::F16 } else { dtype });
    let name = format!("{precision} attention, {} of {}x{}x{head_dim}{kind}", rounded(batches), rounded(m), rounded(n));
    let (variant, decision) = site.capabilities.choices.pick(name, problem.variants(site.capabilities));
    let (tiles, all_quads) = (m.div_ceil(variant.tile()[0]), slices * quads[1]);
    let records = batches * m * 4 * (all_quads + 1);
    let splits = problem.splits(variant, site.capabilities.binding_elements(DType::F32) / records, site.capabilities);

    let summary = format!("{dtype} {batches} of {m}x{n}x{head_dim} in {variant} tiles{kind}");
    let mut launch =
        Launch::new(variant.template(), summary, batches * tiles * splits * slices, 0, 0).named("attention");
    // A whole tile is computed, and a single row waits for its loads.
    let ([rows, keys], each) = (variant.tile(), 4 * (quads[0] + quads[1].max(8)) as u64 + 32 + work_of(score));
    launch.work = ((batches * tiles * slices) as u64 * rows.max(32) as u64)
        .saturating_mul(n.next_multiple_of(keys) as u64 * each);
    variant.pass_to(&mut launch, &problem, site.capabilities);
    launch.uniform("tiles", tiles);
    launch.uniform("splits", splits);
    launch.define("rows_are_heads", rows_are_heads);
    read_inputs(&mut launch, views, variant, score, causal);
    let end_with_epilogue = |launch: &mut Launch| {
        launch.define("gives_log_total", gives_log_total);
        launch.define("huge_peak", Parameter::Int(HUGE_PEAK as i64));
        launch.define("no_keys", Parameter::Int(NO_KEYS as i64));
        launch.uniform("value_dim", value_dim);
        launch.epilogue(site.epilogue(), lanes_if(value_dim.is_multiple_of(4)));
    };
    let decision = Some(decision);
    if splits == 1 {
        end_with_epilogue(&mut launch);
        return Ok(Launches { list: vec![launch], scratch: Vec::new(), decision });
    }

    let partials = site.partials_of([splits, records], DType::F32)?;
    launch.summary += &format!(", keys split in {splits}");
    launch.write(&partials, 4);
    let (sharers, outputs) = if splits > 4 { (16, 8) } else { (1, 64) };
    let (summary, groups) = (format!("{dtype} {:?}", site.node.shape), (batches * m * all_quads).div_ceil(outputs));
    let mut merge = Launch::new(template!("attention_merge"), summary, groups, partials.layout.len(), 1);
    merge.define("sharers", sharers);
    merge.define("outputs", outputs);
    merge.uniform("queries", batches * m);
    merge.uniform("quads", all_quads);
    merge.uniform("splits", splits);
    merge.read("records", &partials, 4);
    end_with_epilogue(&mut merge);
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
    pass_causal(launch, causal, position.as_ref());
    let lengths = views.pop_if(|_| causal.is_some_and(Causal::is_ragged));
    launch.define("lengths", lengths.as_ref().map(|lengths| register(lengths.dtype())));
    for (name, view) in [("first_position", position), ("lengths", lengths)] {
        let Some(view) = view else { continue };
        launch.read(name, &view, 1);
        launch.locate(name, &view.layout.split_at(view.layout.rank() - 2).0);
    }
    for (name, view) in ["queries", "keys", "values"].into_iter().zip(&views) {
        let is_half = view.dtype() == DType::F16 && view.storage.element_bytes() == 2;
        let takes_eights = is_half && name != "queries" && !matches!(variant, Variant::Tiled { .. });
        let lanes =
            if takes_eights && view.layout.has_vector_rows(8) { 8 } else { lanes_if(view.layout.has_vector_rows(4)) };
        let is_packed = view.dtype() == DType::U32;
        launch.define(name, record! { name, is_packed, lanes => if is_packed { 4 } else { lanes } });
        read_matrices(launch, name, view, if is_packed { 1 } else { lanes });
    }
    // Only on tensor cores does a thread hold a query's scores for four neighbouring keys. A window starts at any key.
    let holds_quads = matches!(variant, Variant::Cooperative { .. })
        && causal.is_none_or(|own| own.window.is_none() && !own.is_ragged());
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

pub(super) fn pass_causal(launch: &mut Launch, causal: Option<Causal>, position: Option<&BufferView>) {
    launch.define("causal", causal.is_some());
    launch.define("position", position.map(|position| register(position.dtype())));
    if let Some(Causal { offset, window, .. }) = causal {
        launch.stride("causal", offset.clamp(-FURTHEST, FURTHEST));
        launch.uniform("window", window.unwrap_or(usize::MAX).min(2 * FURTHEST as usize - 1));
    }
}

pub(super) fn read_matrices(launch: &mut Launch, name: &str, view: &BufferView, lanes: usize) {
    let (batch, matrix) = view.layout.split_at(view.layout.rank() - 2);
    for ((size, stride), axis) in matrix.axes().zip(["row", "column"]) {
        launch.uniform(format!("{name}_{axis}s"), size);
        launch.stride(format!("{name}_{axis}_step"), stride);
    }
    launch.read(name, view, lanes);
    launch.locate(name, &batch);
}
