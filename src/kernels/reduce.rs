//! Reductions and argmax.

use super::builder::THREADS;
use super::team::Team;
use super::{Ending, Kernel, Lowered, Site, View};
use crate::error::Result;
use crate::graph::Reduction;
use crate::kernels::shader::register;
use crate::tensor::{DType, Layout};

/// The most elements that one thread joins in a row's first dispatch. It bounds the rounding of a
/// sum, and the trips of a loop, which lavapipe silently ends after 65,535.
const LONGEST_SHARE: usize = 1024;
/// A second dispatch pays only when it takes shares longer than this off each thread.
const SHORT_SHARE: usize = 64;

pub(super) fn lower(site: &Site, reduction: Reduction) -> Result<Lowered> {
    let input = site.input(0);
    let (rows, along) = input.layout.split_at(site.node.shape.len());
    let mut first = Stage::new(site, reduction, input, rows, along);
    let partial = if reduction.finds_index() { DType::U32 } else { first.input.dtype().widened() };

    let share = first.length.div_ceil(first.team.size);
    let to_fill_device = 8 * site.capabilities.compute_units / first.groups_per_run();
    let wanted =
        if share > SHORT_SHARE { to_fill_device.min(share / 16).min(site.room_for_partials(partial)) } else { 1 };
    let runs = wanted.max(share.div_ceil(LONGEST_SHARE));
    if runs <= 1 {
        return Ok(vec![first.kernel(site, site.ending())].into());
    }
    first.run_length = share.div_ceil(runs) * first.team.size;
    let partials = site.partials(first.runs(), partial)?;
    let kernel = first.kernel(site, Ending::storing(partials.clone()));
    let mut second = Stage::over_partials(site, reduction, &partials);
    if reduction.finds_index() {
        second = Stage {
            input: first.input,
            rows: first.rows,
            along: first.along,
            candidates: Some(second.input),
            ..second
        };
    }
    Ok(Lowered {
        kernels: vec![kernel, second.kernel(site, site.ending())],
        partial_bytes: Some(partials.bytes()),
        decision: None,
    })
}

/// Adds up each column of `partials`, and ends the node.
pub(super) fn sum_partials(site: &Site, partials: &View) -> Kernel {
    Stage::over_partials(site, Reduction::Sum, partials).kernel(site, site.ending())
}

struct Stage {
    reduction: Reduction,
    input: View,
    /// Where each row starts, and where its elements lie from there.
    rows: Layout,
    along: Layout,
    /// The indices to compare, in the second stage of an argmax.
    candidates: Option<View>,
    length: usize,
    run_length: usize,
    team: Team,
}

impl Stage {
    fn new(site: &Site, reduction: Reduction, input: View, rows: Layout, along: Layout) -> Self {
        let length = along.len();
        let innermost = |layout: &Layout| layout.merged().strides.last().map(|stride| stride.abs());
        let team = if rows.len() > 1 && innermost(&rows) < innermost(&along) {
            let to_fill_device = 8 * THREADS * site.capabilities.compute_units / rows.len();
            let size = (length / 8).min(to_fill_device.max(length / LONGEST_SHARE));
            Team::interleaved(size, rows.len().min(32))
        } else {
            Team::side_by_side(length / 8)
        };
        Self { reduction, input, rows, along, candidates: None, length, run_length: length.max(1), team }
    }

    fn over_partials(site: &Site, reduction: Reduction, partials: &View) -> Self {
        let (along, rows) = partials.layout.split_at(1);
        Self::new(site, reduction, partials.clone(), rows, along)
    }

    fn runs(&self) -> usize {
        self.length.div_ceil(self.run_length).max(1)
    }

    fn groups_per_run(&self) -> usize {
        self.rows.len().div_ceil(self.team.per_group())
    }

    fn kernel(&self, site: &Site, ending: Ending) -> Kernel {
        let (dtype, rows, length) = (self.input.dtype(), self.rows.len(), self.length);
        let summary = format!("{} {dtype} [{rows}, {length}]", self.reduction.name());
        let mut kernel = Kernel::new("reduce", summary, self.runs() * self.groups_per_run(), rows, length);
        kernel.fact("type", register(dtype));
        kernel.fact("function", self.reduction.function().name());
        kernel.fact("finds_index", self.reduction.finds_index());
        kernel.fact("has_candidates", self.candidates.is_some());
        kernel.param("rows", rows);
        kernel.param("length", length);
        kernel.param("run_length", self.run_length);
        kernel.param("groups_per_run", self.groups_per_run());
        kernel.bits("identity", self.reduction.identity(dtype).to_bits(dtype));
        self.team.pass_to(&mut kernel, site.capabilities);
        kernel.read("input", &self.input, 1);
        if let Some(candidates) = &self.candidates {
            kernel.read("candidates", candidates, 1);
        }
        kernel.locate("rows", &self.rows);
        kernel.locate("along", &self.along);
        kernel.end_with(ending, 1);
        kernel
    }
}
