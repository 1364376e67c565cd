//! Attention.

use super::builder::{MOST_TRIPS, THREADS, lanes_if};
use super::{Kernel, Lowered, Site, View};
use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::graph::{Causal, Expr, FEW_ROWS};
use crate::shader::{Fact, record};
use crate::shader::{calls, register};
use crate::tensor::DType;

/// The threads that share four queries, or for one query, four keys.
const ACROSS: usize = 8;
/// Splitting this many keys or fewer saves less than the second dispatch costs.
const FEW_KEYS: usize = 512;
/// More splits than this make the second dispatch slow.
const MOST_USEFUL_SPLITS: usize = 32;
/// An offset or a window past this sees the same keys, and would overflow in the shader.
const FURTHEST: isize = 1 << 29;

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
        let fits = |tile: &Self| {
            tile.bytes(quads) <= capabilities.workgroup_bytes && (!capabilities.lean_tiles || tile.keys_each <= 2)
        };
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

/// How a kernel walks through the keys.
struct Walk {
    /// None for a workgroup to each query.
    tile: Option<Tile>,
    queries: usize,
    keys: usize,
    quads_a_trip: usize,
}

impl Walk {
    fn choose(batches: usize, [m, n]: [usize; 2], quads: [usize; 2], capabilities: &Capabilities) -> Self {
        let tile = (m > FEW_ROWS).then(|| Tile::choose(batches, [m, n], quads, capabilities));
        let (queries, keys) = tile.map_or((1, THREADS / ACROSS * 4), |tile| (4 * tile.down, tile.keys()));
        let quads_a_trip = (4..=8).rev().find(|&count| quads[0].is_multiple_of(count)).unwrap_or(quads[0]);
        Self { tile, queries, keys, quads_a_trip }
    }

    /// Enough to keep each thread's loops short, and to fill the device where there is `room`.
    fn splits(&self, groups: usize, n: usize, quads: usize, room: usize, capabilities: &Capabilities) -> usize {
        let trips = self.tile.map_or(1, |tile| 3 + quads / self.quads_a_trip + tile.keys_each);
        let useful = if n > FEW_KEYS { (n / self.keys.max(128)).min(MOST_USEFUL_SPLITS) } else { 1 };
        let wanted = (4 * capabilities.compute_units / groups).min(useful).min(room);
        wanted.max(n.div_ceil(MOST_TRIPS / trips * self.keys))
    }
}

pub(super) fn lower(site: &Site, score: &Expr, causal: Option<Causal>) -> Result<Lowered> {
    let (&[ref batch @ .., m, width], &[.., n, depth]) = (&site.node.shape[..], site.node.inputs[1].shape()) else {
        unreachable!("attention takes matrices")
    };
    let (batches, quads) = (batch.iter().product::<usize>(), [depth, width].map(|size| size.div_ceil(4)));
    let walk = Walk::choose(batches, [m, n], quads, site.capabilities);
    let (tiles, records) = (m.div_ceil(walk.queries), batches * m * 4 * (quads[1] + 1));
    let room = site.capabilities.binding_elements(DType::F32) / records;
    let splits = walk.splits(batches * tiles, n, quads[0], room, site.capabilities);

    let dtype = site.input(0).dtype();
    let mut summary = format!("{dtype} {batches} of {m}x{n}x{depth} in {}x{} tiles", walk.queries, walk.keys);
    summary += if causal.is_some() { ", causal" } else { "" };
    let template = if walk.tile.is_some() { "attention" } else { "attention_row" };
    let mut kernel = Kernel::new(template, summary, batches * tiles * splits, 0);
    kernel.work = (batches * tiles * walk.queries) as u64 * n as u64 * (depth + width) as u64;
    kernel.fact("across", ACROSS);
    kernel.fact("quads", quads[0]);
    kernel.fact("value_quads", quads[1]);
    if let Some(tile) = walk.tile {
        kernel.fact("down", tile.down);
        kernel.fact("keys_each", tile.keys_each);
        kernel.fact("quads_a_trip", walk.quads_a_trip);
    } else if site.capabilities.subgroup >= ACROSS {
        kernel.shader.subgroup = Some(ACROSS);
    }
    kernel.param("tiles", tiles);
    kernel.param("splits", splits);
    read_inputs(&mut kernel, site, score, causal);
    let lanes = lanes_if(width.is_multiple_of(4));
    if splits == 1 {
        kernel.end_with(site.ending(), lanes);
        return Ok(vec![kernel].into());
    }

    let partials = site.partials_of([splits, records], DType::F32)?;
    kernel.summary += &format!(", keys split in {splits}");
    kernel.write(&partials, 4);
    let (summary, groups) = (format!("{dtype} {:?}", site.node.shape), (batches * m * quads[1]).div_ceil(THREADS));
    let mut merge = Kernel::new("attention_merge", summary, groups, partials.layout.len());
    merge.param("queries", batches * m);
    merge.param("quads", quads[1]);
    merge.param("width", width);
    merge.param("splits", splits);
    merge.read("records", &partials, 4);
    merge.end_with(site.ending(), lanes);
    Ok(Lowered { kernels: vec![kernel, merge], partial_bytes: Some(partials.bytes()) })
}

/// Binds all that `shaders/parts/attention.wgsl` reads.
fn read_inputs(kernel: &mut Kernel, site: &Site, score: &Expr, causal: Option<Causal>) {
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
        let lanes = lanes_if(view.layout.has_vector_rows(4));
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
