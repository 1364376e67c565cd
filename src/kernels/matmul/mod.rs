//! Matrix multiplication: two loaders, a multiply core and an epilogue, with split-K where there are too few tiles.

pub(super) mod bytes;
mod choice;
mod cores;
mod gemm;
pub(super) mod indexed;
mod integer;
pub(super) mod split_k;
mod staging;

use self::choice::Choice;
use self::cores::Core;
pub(super) use self::gemm::BatchedGemm;
use self::indexed::IndexedGemm;
use super::prelude::*;
use crate::ir::{MatMul, Normalizer};
use crate::tensor::Format;

/// With this many rows or fewer, the time of a matmul goes into reading the other operand.
pub(crate) const FEW_ROWS: usize = 4;
/// A megabyte of partial sums.
const ALWAYS_AFFORDABLE: usize = 1 << 18;

pub(super) fn lower(cx: &mut Lowering, op: &MatMul, inputs: &[Operand], result: &TensorType) -> Result<Operand> {
    let gemm = Gemm { is_of_bytes: op.is_of_bytes(cx.dtype(&inputs[1])), ..Gemm::default() };
    Ok(match inputs[0].dim_from_last(0) {
        // A sum of nothing is zero. The shaders may then count on an element to read.
        0 => cx.push(Expr::number(Scalar::Int(0), result.dtype), &[], result),
        _ if gemm.is_of_bytes && result.dtype == DType::I32 => {
            let swap = axes::swapping(result.shape.len() - 2, result.shape.len() - 1, result.shape.len());
            let (rows, columns) = (bytes::rows(cx, &inputs[0], 16)?, bytes::rows(cx, &inputs[1].permuted(&swap), 16)?);
            cx.push(gemm, &[rows, columns.permuted(&swap)], result)
        }
        _ => cx.push(gemm, inputs, result),
    })
}

/// `[.., m, k]` times `[.., k, n]`, with equal leading axes.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct Gemm {
    /// The epsilon of an RMS norm that the first operand still lacks. The norm's weight is then the last input.
    pub norm: Option<u32>,
    /// Whether it runs on integer dot products. Its first operand is then rounded: to 8 bits, or for few rows to 16.
    pub is_integer: bool,
    /// Whether its second operand is 8-bit integers, and the first those or floats. A u8 then counts from 128.
    pub is_of_bytes: bool,
}

impl Gemm {
    /// That of a node which is a matmul, plain or indexed.
    pub fn of(op: &mut Op) -> Option<&mut Self> {
        match op {
            Op::MatMul(gemm) | Op::IndexedMatMul(IndexedGemm { gemm, .. }) => Some(gemm),
            _ => None,
        }
    }

    /// Whether the node's time goes into reading its second operand.
    pub fn has_few_rows(node: &Node) -> bool {
        let rows = node.shape[..node.shape.len() - 1].iter().product();
        if let Op::IndexedMatMul(indexed) = node.op { !indexed.groups(rows) } else { rows <= FEW_ROWS }
    }

    /// Whether it needs no split-K to be fast, and gives fours of columns. Each column of the second operand is then a
    /// row in memory.
    fn is_by_rows(node: &Node) -> bool {
        matches!((node.inputs[1].shape(), &node.inputs[1].layout.strides[..]), (&[.., k, n], [.., 1, _])
            if k <= choice::PREFERRED_SPLIT && n > FEW_ROWS && n.is_multiple_of(4))
    }

    /// Whether its first operand is rounded to 8 bits.
    pub fn rounds_to_bytes(node: &Node) -> bool {
        Self::of(&mut node.op.clone()).is_some_and(|gemm| gemm.is_integer) && !Self::has_few_rows(node)
    }

    /// Whether it can take over an RMS norm, as it reads each whole row anyway.
    pub fn takes_norm(node: &Node) -> bool {
        Self::is_by_rows(node) && Self::has_few_rows(node) && node.inputs[0].dim_from_last(0).is_multiple_of(4)
    }

    /// `with_rows` gives the matmul, of a view of its first operand.
    fn launches_of(self, site: &Site, with_rows: impl FnOnce(BufferView) -> BatchedGemm) -> Result<Launches> {
        let Self { norm, is_integer, is_of_bytes } = self;
        let multiply =
            |rows| multiply(site, "matmul", BatchedGemm { is_integer, is_of_bytes, ..with_rows(rows) }, norm);
        if Self::rounds_to_bytes(site.node) { integer::rounding_first(site, multiply) } else { multiply(site.input(0)) }
    }

    /// The operands on the host, with all that is done to the first before it is multiplied.
    fn prepared(self, inputs: &[Array], has_many_rows: bool) -> Vec<Array> {
        let mut operands = inputs.to_vec();
        if let Some((epsilon, weight)) = self.norm.zip(inputs.last()) {
            let weighted = |row| Normalizer::RmsNorm { epsilon }.of(row).into_iter().zip(weight.iter());
            let rows = inputs[0].chunks(weight.len()).flat_map(weighted);
            operands[0].elements = rows.map(|(x, weight)| Scalar::Float(x.float() * weight.float())).collect();
        }
        if self.is_integer && has_many_rows {
            operands[0].elements = integer::rounded(&inputs[0]);
        }
        operands
    }
}

impl Kernel for Gemm {
    fn properties(&self, node: &Node) -> Properties {
        let k = node.inputs[0].dim_from_last(0);
        Properties {
            flops: 2 * node.len() as u64 * k as u64,
            fusion: Fusion::pairs_if(Self::is_by_rows(node)),
            stores_into_state: true,
            extra_bindings: 0,
            dtypes: Dtypes::TensorCores,
            summed_terms: if self.norm.is_some() { 0 } else { k },
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        self.launches_of(site, |rows| BatchedGemm::new(rows, site.input(1)))
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let operands = self.prepared(inputs, result.shape.iter().rev().skip(1).product::<usize>() > FEW_ROWS);
        MatMul(result.dtype).evaluate(&operands, result).map(|[sums]| sums)
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        if axis == node.shape.len() - 1 - input { Cut::Joined(Function::Add) } else { Cut::Along(axis) }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let last = node.shape.len() - 1;
        Some(match axis {
            Axis::Result(_) => node.narrowed(axis, range),
            Axis::Input(..) => {
                node.narrowed(Axis::Input(0, last), range.clone()).narrowed(Axis::Input(1, last - 1), range)
            }
        })
    }
}

pub(super) fn multiply(site: &Site, name: &str, mut gemm: BatchedGemm, norm: Option<u32>) -> Result<Launches> {
    let sums = gemm.dtype();
    // Splitting for speed must not cost much more memory than the run takes anyway.
    let factors: usize = site.node.inputs.iter().map(|input| input.layout.distinct_len()).sum();
    let affordable = (2 * site.largest).max(factors).max(ALWAYS_AFFORDABLE) / site.node.len();
    // A norm needs a whole row, and a pair needs both of its sums.
    let has_pairs = site.node.epilogue.as_ref().is_some_and(|epilogue| epilogue.expr.has(&Term::Neighbour));
    let is_whole = has_pairs || norm.is_some();
    let most_splits = if is_whole { 1 } else { site.room_for_partials(sums) };
    let ways = choice::ways(&gemm, affordable, most_splits, site.capabilities);
    let (choice, decision) = site.capabilities.choices.pick(gemm.to_string(), ways);
    let (splits, decision) = (choice.splits, Some(decision));
    let norm_weight = norm.map(|_| site.input(site.node.inputs.len() - 1));
    let staging = choice.core.reads_staged_rows().then(|| staging::stage(site, &mut gemm, norm_weight.as_ref()));
    let first = |epilogue| {
        let mut launch = launch(site, &gemm, &choice, norm, epilogue).named(name);
        norm_weight.iter().filter(|_| staging.is_none()).for_each(|weight| launch.read("norm_weight", weight, 4));
        launch
    };
    let mut launches = if splits == 1 {
        Launches { list: vec![first(site.epilogue())], scratch: Vec::new(), decision }
    } else {
        let partials = site.partials(splits, sums)?;
        let sum = split_k::sum(site, &partials).named("split_k_sum");
        Launches { list: vec![first(BoundEpilogue::storing(partials.clone())), sum], scratch: vec![partials], decision }
    };
    if let Some(staging) = staging {
        launches.list.insert(0, staging);
        launches.scratch.push(gemm.a.view);
    }
    if let Some(picks) = &gemm.picks {
        picks.pass_to(&mut launches, site, choice.core.tile().0);
    }
    Ok(launches)
}

fn launch(site: &Site, gemm: &BatchedGemm, choice: &Choice, norm: Option<u32>, epilogue: BoundEpilogue) -> Launch {
    let BatchedGemm { a, b, k, .. } = gemm;
    let (core, splits, batches) = (&choice.core, choice.splits, gemm.batches());
    let (tile_rows, tile_columns) = core.tile();
    let tiles = gemm.tiles(core.tile()) / batches;

    let mut summary = match core {
        Core::Integer(_) => "i8 ".into(),
        _ if core.reads_staged_rows() => "staged ".into(),
        _ => format!("{} ", a.view.storage),
    };
    if a.view.dtype() != b.view.dtype() || gemm.has_blocks() {
        summary += &format!("by {} ", b.view.storage);
    }
    if batches > 1 {
        summary += &format!("{batches} of ");
    }
    summary += &format!("{}x{k}x{} in {tile_rows}x{tile_columns} tiles", a.size, b.size);
    if let Some(windows) = a.windows.as_ref().or(b.windows.as_ref()) {
        summary += &format!(", {windows}");
    }
    if splits > 1 {
        summary += &format!(", k split in {splits}");
    }
    let mut launch = Launch::new(core.template(), summary, splits * batches * tiles, 0, 0);
    // With few filters, finding each tap takes longer than multiplying it.
    let each = if matches!(core, Core::Matvec(_)) && a.windows.is_some() | b.windows.is_some() { 8 } else { 1 };
    launch.work = launch.groups as u64 * (each * tile_rows * tile_columns) as u64 * choice.k_per_split.min(*k) as u64;

    let is_exact_in_f32 = matches!(core, Core::Tiled(_)) && choice.k_per_split.min(*k) <= choice::EXACT_IN_F32;
    launch.define("type", register(if gemm.is_of_bytes && is_exact_in_f32 { DType::F32 } else { gemm.dtype() }));
    core.pass_to(&mut launch, site.capabilities);
    launch.uniform("k", *k);
    launch.uniform("k_per_split", choice.k_per_split);
    launch.uniform("batches", batches);
    launch.uniform("tiles", tiles);
    // Neighbouring workgroups share a tile of the larger operand, which then comes from memory once.
    let goes_down = b.size > a.size && !a.is_grouped && tiles > site.capabilities.compute_units;
    launch.uniform("goes_down", usize::from(goes_down));
    launch.uniform("tiles_in_line", if goes_down { a.size.div_ceil(tile_rows) } else { b.size.div_ceil(tile_columns) });
    launch.uniform("tile_rows", tile_rows);
    launch.uniform("tile_columns", tile_columns);
    launch.uniform("split_step", gemm.tiles((1, 1)));
    launch.uniform("batch_step", gemm.batch_step);
    launch.uniform("row_step", a.result_step);
    launch.uniform("column_step", b.result_step);

    let few_rows = matches!(core, Core::Matvec(_) | Core::PackedMatvec(_));
    if core.reads_staged_rows() {
        launch.define("a", record! { is_staged => true, is_grouped => false });
        launch.uniform("a_size", a.size);
        launch.uniform("plane", staging::plane(gemm));
        launch.read("planes", &a.view, 4);
        launch.locate("a", &a.batch);
    } else {
        load(&mut launch, gemm, "a", few_rows || a.runs_along_k(), core, tile_rows);
    }
    load(&mut launch, gemm, "b", b.runs_along_k(), core, tile_columns);
    launch.define("picks", gemm.picks.is_some());
    launch.define("is_one_line", few_rows && splits * batches == 1 && gemm.picks.is_none());
    launch.define("normed", norm.is_some());
    if let Some(epsilon) = norm {
        launch.summary += ", rms_norm first";
        launch.uniform("epsilon", epsilon as usize);
    }
    launch.epilogue(epilogue, lanes_if(b.result_step == 1 && b.size.is_multiple_of(4)));
    launch
}

/// Gives the shader an operand's `fetch_` function, with the widest loads that its layout allows.
fn load(launch: &mut Launch, gemm: &BatchedGemm, name: &'static str, along_k: bool, core: &Core, tile: usize) {
    let operand = if name == "a" { &gemm.a } else { &gemm.b };
    let is_bytes = gemm.is_of_bytes && operand.view.dtype().is_byte();
    let padding = operand.windows.as_ref().and_then(|windows| windows.padding.as_ref());
    let takes_wide_loads = match core {
        Core::Cooperative(..) | Core::Integer(_) => true,
        Core::PackedMatvec(_) => name == "b",
        Core::Matvec(_) => along_k && name == "b" && operand.windows.is_none(),
        Core::Half(_) => along_k && operand.view.dtype() == DType::F16 && operand.view.storage.blocks().is_none(),
        Core::Tiled(_) | Core::Bytes(_) => false,
    };
    let is_rounded = operand.view.target == Target::Rounded;
    let widest = match operand.view.storage.blocks() {
        None if is_rounded || matches!(core, Core::Bytes(_)) => 16,
        Some(_) if takes_wide_loads && operand.windows.is_none() => 16,
        None if takes_wide_loads && operand.view.storage.element_bytes() == 2 => 8,
        _ => 4,
    };
    let lanes = [widest, 4].into_iter().find(|&lanes| operand.has_vectors(along_k, lanes)).unwrap_or(1);
    let has_integer_codes = operand.view.storage.blocks().is_some_and(Format::has_integer_codes);
    launch.define(name, record! { name, along_k, lanes, tile, has_integer_codes, is_bytes, is_padded => padding.is_some(), dtype => operand.view.dtype().to_string(), windows => operand.windows.is_some(), sums_windows => operand.windows.as_ref().is_some_and(|own| own.lie_along_k), is_grouped => operand.is_grouped, is_staged => false });
    if let Some(windows) = &operand.windows {
        windows.pass_to(launch);
    }
    launch.uniform(format!("{name}_size"), operand.size);
    launch.stride(format!("{name}_outer_stride"), operand.outer_stride);
    launch.stride(format!("{name}_k_stride"), operand.k_stride);
    match is_rounded {
        true => launch.read("rounded", &operand.view, 4),
        false if is_bytes => launch.read(&format!("{name}_bytes"), &operand.view, lanes),
        false => launch.read(name, &operand.view, lanes),
    }
    if let Some(padding) = padding {
        launch.uniform("padding_offset", padding.layout.offset);
        launch.read("padding", padding, 1);
    }
    launch.locate(name, &operand.batch);
}
