//! Attention.

use minijinja::{Value, context};

use super::builder::{MOST_TRIPS, lanes_if};
use super::{Kernel, Site, View};
use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::graph::Expr;
use crate::shader::{calls, register};

/// The threads that share four queries.
const ACROSS: usize = 8;

#[derive(Clone, Copy)]
struct Tile {
    /// The fours of queries in a workgroup.
    down: usize,
    /// The keys that a thread scores at a time.
    keys_each: usize,
}

/// From the fastest on a busy H100 down to one that fits anywhere.
const TILES: [Tile; 7] = [
    Tile { down: 16, keys_each: 6 },
    Tile { down: 16, keys_each: 4 },
    Tile { down: 8, keys_each: 4 },
    Tile { down: 4, keys_each: 4 },
    Tile { down: 4, keys_each: 2 },
    Tile { down: 2, keys_each: 2 },
    Tile { down: 1, keys_each: 1 },
];

impl Tile {
    /// The first that fits, and that leaves enough workgroups to fill the device if a smaller one would.
    fn choose(batches: usize, [queries, keys]: [usize; 2], quads: [usize; 2], capabilities: &Capabilities) -> Self {
        let fills = |tile: &Self| {
            tile.down <= 4
                || queries > 2 * tile.down && batches * queries.div_ceil(4 * tile.down) >= capabilities.compute_units
        };
        let wastes_little = |tile: &Self| tile.keys_each <= 4 || keys >= 10 * tile.keys();
        let fits = |tile: &Self| tile.bytes(quads) <= capabilities.workgroup_bytes;
        TILES
            .into_iter()
            .find(|tile| fits(tile) && fills(tile) && wastes_little(tile))
            .expect("the builder limits the depth")
    }

    fn keys(self) -> usize {
        ACROSS * self.keys_each
    }

    fn bytes(self, [quads, value_quads]: [usize; 2]) -> usize {
        let shared = usize::max(quads * (self.keys() + 1), self.keys() * value_quads);
        16 * (4 * quads * self.down + shared + self.keys() * (self.down + 1) + ACROSS * self.down)
    }
}

pub(super) fn lower(site: &Site, score: &Expr, causal: Option<isize>) -> Result<Kernel> {
    let (&[ref batch @ .., m, width], &[.., n, depth]) = (&site.node.shape[..], site.node.inputs[1].shape()) else {
        unreachable!("attention takes matrices")
    };
    let (batches, quads) = (batch.iter().product::<usize>(), [depth, width].map(|size| size.div_ceil(4)));
    let tile = Tile::choose(batches, [m, n], quads, site.capabilities);
    let quads_a_trip = (4..=8).rev().find(|&count| quads[0].is_multiple_of(count)).unwrap_or(quads[0]);
    let longest = MOST_TRIPS / (3 + quads[0] / quads_a_trip + tile.keys_each) * tile.keys();
    if n > longest {
        return Err(site.unsupported(format!("{n} keys are past the limit of {longest} for a depth of {depth} here")));
    }

    let tiles = m.div_ceil(4 * tile.down);
    let mut summary =
        format!("{} {batches} of {m}x{n}x{depth} in {}x{} tiles", site.input(0).dtype(), 4 * tile.down, tile.keys());
    summary += if causal.is_some() { ", causal" } else { "" };
    let mut kernel = Kernel::new("attention", summary, batches * tiles, 0);
    kernel.work = (kernel.groups * 4 * tile.down) as u64 * n as u64 * (depth + width) as u64;
    kernel.fact("across", ACROSS);
    kernel.fact("down", tile.down);
    kernel.fact("keys_each", tile.keys_each);
    kernel.fact("quads", quads[0]);
    kernel.fact("quads_a_trip", quads_a_trip);
    kernel.fact("value_quads", quads[1]);
    kernel.fact("causal", causal.is_some());
    kernel.param("tiles", tiles);
    kernel.stride("causal", causal.unwrap_or(0).clamp(-(m as isize), n as isize));
    for (index, name) in ["queries", "keys", "values"].into_iter().enumerate() {
        let view = site.input(index);
        let (rows, row) = view.layout.split_at(batch.len() + 1);
        let lanes = lanes_if(row.has_vectors(4) && rows.is_aligned(4));
        kernel.fact(name, context! { name, lanes });
        read_matrices(&mut kernel, name, &view, lanes);
    }
    let mask = |index: usize| {
        let (view, name) = (site.input(index), format!("mask{}", index - 3));
        read_matrices(&mut kernel, &name, &view, 1);
        context! { name, type => register(view.dtype()), by_query => m > 1 && view.layout.strides[batch.len()] != 0 }
    };
    let masks: Value = (3..site.node.inputs.len()).map(mask).collect();
    kernel.fact("masks", masks);
    let mut score = score.clone();
    kernel.take_scalars(&mut score, "score");
    kernel.fact("score", calls(&score, "score"));
    kernel.end_with(site.ending(), lanes_if(width.is_multiple_of(4)));
    Ok(kernel)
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
