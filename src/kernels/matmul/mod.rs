//! Matrix products and convolutions: two loaders, a multiply core and an epilogue.

mod choice;
mod cores;
mod product;
mod splits;

use self::choice::Choice;
use self::cores::Core;
use self::product::{Product, Side};
use super::builder::lanes_if;
use super::window::Windows;
use super::{Ending, Kernel, Lowered, Site};
use crate::error::Result;
use crate::graph::{Op, Slide, Term};
use crate::kernels::shader::record;
use crate::kernels::shader::register;

/// The most taps times channels, up to which the loader can divide by multiplying.
const DEEPEST_WINDOW: usize = 1 << 20;
/// A megabyte of partial sums.
const ALWAYS_AFFORDABLE: usize = 1 << 18;

pub(super) fn lower(site: &Site) -> Result<Lowered> {
    multiply(site, Product::new(site.input(0), site.input(1)))
}

pub(super) fn conv(site: &Site, slides: &[Slide]) -> Result<Lowered> {
    let product = Product::conv(Windows::new(site, slides, site.input(1).layout.shape[0]), site.input(1));
    if product.k > DEEPEST_WINDOW {
        return Err(
            site.unsupported(format!("a filter of {} elements is past the limit of {DEEPEST_WINDOW}", product.k))
        );
    }
    multiply(site, product)
}

fn multiply(site: &Site, product: Product) -> Result<Lowered> {
    let sums = product.left.view.dtype().widened();
    // Splitting for speed must not cost much more memory than the run takes anyway.
    let factors: usize = site.node.inputs.iter().map(|input| input.layout.distinct_len()).sum();
    let affordable = (2 * site.largest).max(factors).max(ALWAYS_AFFORDABLE) / site.node.len();
    // A norm needs a whole row, and a pair needs both of its sums.
    let has_pairs = site.node.epilogue.as_ref().is_some_and(|epilogue| epilogue.expr.has(&Term::Neighbour));
    let is_whole = has_pairs || matches!(site.node.op, Op::NormedMatMul { .. });
    let most_splits = if is_whole { 1 } else { site.room_for_partials(sums) };
    let ways = choice::ways(&product, affordable, most_splits, site.capabilities);
    let (choice, decision) = site.capabilities.choices.pick(product.to_string(), ways);
    let (splits, decision) = (choice.splits, Some(decision));
    if splits == 1 {
        return Ok(Lowered {
            kernels: vec![kernel(site, &product, &choice, site.ending())],
            partial_bytes: None,
            decision,
        });
    }
    let partials = site.partials(splits, sums)?;
    let kernels =
        vec![kernel(site, &product, &choice, Ending::storing(partials.clone())), splits::sum(site, &partials)];
    Ok(Lowered { kernels, partial_bytes: Some(partials.bytes()), decision })
}

fn kernel(site: &Site, product: &Product, choice: &Choice, ending: Ending) -> Kernel {
    let Product { left, right, k, .. } = product;
    let (core, splits, batches) = (&choice.core, choice.splits, product.batches());
    let (tile_rows, tile_columns) = core.tile();
    let tiles = product.tiles(core.tile()) / batches;

    let mut summary = format!("{} ", left.view.storage);
    if left.view.dtype() != right.view.dtype() || product.has_runs() {
        summary += &format!("by {} ", right.view.storage);
    }
    if batches > 1 {
        summary += &format!("{batches} of ");
    }
    summary += &format!("{}x{k}x{} in {tile_rows}x{tile_columns} tiles", left.size, right.size);
    if let Some(windows) = left.windows.as_ref().or(right.windows.as_ref()) {
        summary += &format!(", {windows}");
    }
    if splits > 1 {
        summary += &format!(", k split in {splits}");
    }
    let mut kernel = Kernel::new(core.template(), summary, splits * batches * tiles, 0, 0);
    // With few filters, finding each tap takes longer than multiplying it.
    let each = if matches!(core, Core::Matvec(_)) && left.windows.is_some() | right.windows.is_some() { 8 } else { 1 };
    kernel.work = kernel.groups as u64 * (each * tile_rows * tile_columns) as u64 * choice.k_per_split.min(*k) as u64;

    kernel.fact("type", register(left.view.dtype()));
    core.pass_to(&mut kernel);
    kernel.param("k", *k);
    kernel.param("k_per_split", choice.k_per_split);
    kernel.param("batches", batches);
    kernel.param("tiles", tiles);
    kernel.param("tiles_across", right.size.div_ceil(tile_columns));
    kernel.param("tile_rows", tile_rows);
    kernel.param("tile_columns", tile_columns);
    kernel.param("split_step", product.tiles((1, 1)));
    kernel.param("batch_step", product.batch_step);
    kernel.param("row_step", left.result_step);
    kernel.param("column_step", right.result_step);

    let few_rows = matches!(core, Core::Matvec(_));
    load(&mut kernel, "left", left, few_rows || left.runs_along_k(), core, tile_rows);
    load(&mut kernel, "right", right, right.runs_along_k(), core, tile_columns);
    kernel.fact("is_one_line", few_rows && splits * batches == 1);
    kernel.fact("normed", matches!(site.node.op, Op::NormedMatMul { .. }));
    if let Op::NormedMatMul { epsilon } = site.node.op {
        kernel.summary += ", rms_norm first";
        kernel.param("epsilon", epsilon as usize);
        kernel.read("gain", &site.input(2), 4);
    }
    kernel.end_with(ending, lanes_if(right.result_step == 1 && right.size.is_multiple_of(4)));
    kernel
}

/// Gives the shader a side's `fetch_` function, with the widest loads that its layout allows.
fn load(kernel: &mut Kernel, name: &'static str, side: &Side, along_k: bool, core: &Core, tile: usize) {
    let takes_wide_loads = match core {
        Core::Cooperative(..) => true,
        Core::Matvec(_) => along_k && name == "right" && side.windows.is_none(),
        Core::Tiled(_) => false,
    };
    let widest = match side.view.storage.blocks() {
        Some(_) if takes_wide_loads && side.windows.is_none() => 16,
        None if takes_wide_loads && side.view.storage.element_bytes() == 2 => 8,
        _ => 4,
    };
    let lanes = [widest, 4].into_iter().find(|&lanes| side.has_vectors(along_k, lanes)).unwrap_or(1);
    kernel.fact(name, record! { name, along_k, lanes, tile, dtype => side.view.dtype().to_string(), windows => side.windows.is_some() });
    if let Some(windows) = &side.windows {
        windows.pass_to(kernel);
    }
    kernel.param(format!("{name}_size"), side.size);
    kernel.stride(format!("{name}_outer_stride"), side.outer_stride);
    kernel.stride(format!("{name}_k_stride"), side.k_stride);
    kernel.read(name, &side.view, lanes);
    kernel.locate(name, &side.batch);
}
