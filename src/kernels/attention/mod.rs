//! Attention.

mod walks;

use self::walks::{Problem, Walk};
use super::builder::{THREADS, lanes_if, work_of};
use super::{Kernel, Lowered, Site, View};
use crate::error::Result;
use crate::graph::{Causal, Expr};
use crate::kernels::choices::rounded;
use crate::kernels::shader::{Fact, calls, record, register};
use crate::tensor::DType;

/// An offset or a window past this sees the same keys, and would overflow in the shader.
const FURTHEST: isize = 1 << 29;

pub(super) fn lower(site: &Site, score: &Expr, causal: Option<Causal>) -> Result<Lowered> {
    let (&[ref batch @ .., m, width], &[.., n, depth]) = (&site.node.shape[..], site.node.inputs[1].shape()) else {
        unreachable!("attention takes matrices")
    };
    let (batches, quads) = (batch.iter().product::<usize>(), [depth, width].map(|size| size.div_ceil(4)));
    let is_half = site.program.half_precision || (0..3).all(|side| site.input(side).dtype() == DType::F16);
    let (problem, dtype) = (Problem { batches, queries: m, keys: n, quads, is_half }, site.input(0).dtype());
    let (kind, precision) = (if causal.is_some() { ", causal" } else { "" }, if is_half { DType::F16 } else { dtype });
    let name = format!("{precision} attention, {} of {}x{}x{depth}{kind}", rounded(batches), rounded(m), rounded(n));
    let (walk, decision) = site.capabilities.choices.pick(name, problem.walks(site.capabilities));
    let (tiles, records) = (m.div_ceil(walk.tile()[0]), batches * m * 4 * (quads[1] + 1));
    let splits = problem.splits(walk, site.capabilities.binding_elements(DType::F32) / records, site.capabilities);

    let summary = format!("{dtype} {batches} of {m}x{n}x{depth} in {walk} tiles{kind}");
    let mut kernel = Kernel::new(walk.template(), summary, batches * tiles * splits, 0, 0);
    // A whole tile is computed, and a single row waits for its loads.
    let ([rows, keys], each) = (walk.tile(), 4 * (quads[0] + quads[1].max(8)) as u64 + 32 + work_of(score));
    kernel.work =
        ((batches * tiles) as u64 * rows.max(32) as u64).saturating_mul(n.next_multiple_of(keys) as u64 * each);
    walk.pass_to(&mut kernel, &problem, site.capabilities);
    kernel.param("tiles", tiles);
    kernel.param("splits", splits);
    read_inputs(&mut kernel, site, walk, score, causal);
    let (lanes, decision) = (lanes_if(width.is_multiple_of(4)), Some(decision));
    if splits == 1 {
        kernel.end_with(site.ending(), lanes);
        return Ok(Lowered { kernels: vec![kernel], partial_bytes: None, decision });
    }

    let partials = site.partials_of([splits, records], DType::F32)?;
    kernel.summary += &format!(", keys split in {splits}");
    kernel.write(&partials, 4);
    let (summary, groups) = (format!("{dtype} {:?}", site.node.shape), (batches * m * quads[1]).div_ceil(THREADS));
    let mut merge = Kernel::new("attention_merge", summary, groups, partials.layout.len(), 1);
    merge.param("queries", batches * m);
    merge.param("quads", quads[1]);
    merge.param("width", width);
    merge.param("splits", splits);
    merge.read("records", &partials, 4);
    merge.end_with(site.ending(), lanes);
    Ok(Lowered { kernels: vec![kernel, merge], partial_bytes: Some(partials.bytes()), decision })
}

/// Binds all that `shaders/parts/attention.wgsl` reads.
fn read_inputs(kernel: &mut Kernel, site: &Site, walk: Walk, score: &Expr, causal: Option<Causal>) {
    let mut views: Vec<View> = site.node.inputs.iter().map(|input| site.view(input)).collect();
    let position = views.pop_if(|_| causal.is_some_and(|causal| causal.has_position));
    kernel.fact("causal", causal.is_some());
    kernel.fact("position", position.as_ref().map(|position| register(position.dtype())));
    if let Some(Causal { offset, window, .. }) = causal {
        kernel.stride("causal", offset.clamp(-FURTHEST, FURTHEST));
        kernel.param("window", window.unwrap_or(usize::MAX).min(2 * FURTHEST as usize - 1));
    }
    if let Some(position) = position {
        kernel.param("first_position_offset", position.layout.offset);
        kernel.read("first_position", &position, 1);
    }
    for (name, view) in ["queries", "keys", "values"].into_iter().zip(&views) {
        let is_copied = matches!(walk, Walk::Cooperative { .. }) && name != "queries" && view.dtype() == DType::F16;
        let lanes =
            if is_copied && view.layout.has_vector_rows(8) { 8 } else { lanes_if(view.layout.has_vector_rows(4)) };
        kernel.fact(name, record! { name, lanes });
        read_matrices(kernel, name, view, lanes);
    }
    let mask = |(index, view): (usize, &View)| {
        let (name, (size, stride)) = (format!("mask{index}"), view.layout.axes().nth_back(1).expect("it has queries"));
        read_matrices(kernel, &name, view, 1);
        record! { name, type => register(view.dtype()), by_query => size > 1 && stride != 0 }
    };
    let masks: Fact = views[3..].iter().enumerate().map(mask).collect();
    kernel.fact("masks", masks);
    let mut score = score.clone();
    kernel.take_scalars(&mut score, "score");
    kernel.fact("score", calls(&score, "score"));
}

fn read_matrices(kernel: &mut Kernel, name: &str, view: &View, lanes: usize) {
    let (batch, matrix) = view.layout.split_at(view.layout.rank() - 2);
    for ((size, stride), axis) in matrix.axes().zip(["row", "column"]) {
        kernel.param(format!("{name}_{axis}s"), size);
        kernel.stride(format!("{name}_{axis}_step"), stride);
    }
    kernel.read(name, view, lanes);
    kernel.locate(name, &batch);
}
