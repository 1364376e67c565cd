//! Resizing and sampling.

use super::prelude::*;
use crate::ops::{Border, Filter, Interpolation};

pub(super) const TABLE: &[Operator] = &[
    one(
        "Resize",
        "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value keep_aspect_ratio_policy \
         mode nearest_mode",
        resize,
    ),
    one("Upsample", "mode scales", resize),
    one("GridSample", "align_corners mode padding_mode", grid_sample),
    one("com.microsoft.GridSample", "align_corners mode padding_mode", grid_sample),
    one("AffineGrid", "align_corners", affine_grid),
];

/// What a resize does to one axis.
struct Stretch {
    axis: isize,
    old: f64,
    new: usize,
    scale: f64,
    /// The part of the axis that is kept, from 0 to 1.
    region: (f64, f64),
}

impl Stretch {
    /// The position in the old axis of an element of the new one. It is worked out in f32, as ONNX
    /// Runtime does, because the rounding decides which of two equally near elements is taken.
    fn source(&self, transform: &str, at: usize) -> f64 {
        let [old, scale, start, end] = [self.old, self.scale, self.region.0, self.region.1].map(|x| x as f32);
        let (at, last) = (at as f32, self.new as f32 - 1.0);
        f64::from(match transform {
            "asymmetric" => at / scale,
            "align_corners" | "pytorch_half_pixel" if self.new == 1 => 0.0,
            "align_corners" => at * (old - 1.0) / last,
            "tf_half_pixel_for_nn" => (at + 0.5) / scale,
            "tf_crop_and_resize" if self.new == 1 => (start + end) / 2.0 * (old - 1.0),
            "tf_crop_and_resize" => start * (old - 1.0) + at * (end - start) * (old - 1.0) / last,
            "half_pixel_symmetric" => (old - self.new as f32 / scale) / 2.0 + (at + 0.5) / scale - 0.5,
            _ => (at + 0.5) / scale - 0.5,
        })
    }
}

fn stretches(c: &Call<'_, '_>, is_old: bool, crops: bool) -> Outcome<Vec<Stretch>> {
    let (x, axes) = (c.x()?, axes(c.x()?, c.ints("axes")?)?);
    let floats = |index| match c.optional(index)? {
        Some(list) => Outcome::Ok(c.read(list)?.scalars().map(Scalar::float).collect::<Vec<f64>>()),
        None => Ok(Vec::new()),
    };
    let written = c.floats("scales")?.unwrap_or_default().into_iter().map(f64::from);
    let scales: Vec<f64> = written.chain(floats(if is_old { 1 } else { 2 })?).collect();
    let wanted = sizes(&c.list("sizes", 3)?.unwrap_or_default())?;
    let region = if crops { floats(1)? } else { [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat() };
    if scales.len() + wanted.len() != axes.len()
        || scales.len().min(wanted.len()) > 0
        || region.len() != 2 * axes.len()
        || scales.iter().any(|scale| !scale.is_normal() || *scale < 0.0)
    {
        return invalid(format!(
            "scales {scales:?}, sizes {wanted:?} and the region {region:?} do not suit axes {axes:?} of {:?}",
            x.shape()
        ));
    }
    let ratios = || wanted.iter().zip(&axes).map(|(&new, &axis)| new as f64 / x.dim(axis) as f64);
    let common = match c.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])? {
        "not_larger" => ratios().reduce(f64::min),
        "not_smaller" => ratios().reduce(f64::max),
        _ => None,
    };
    let stretch = |(index, &axis): (usize, &isize)| {
        let (old, region) = (x.dim(axis) as f64, (region[index], region[index + axes.len()]));
        let (new, scale) = match (scales.get(index), common) {
            // In f32, as exporters compute it: 0.7 times 10 is 7.
            (Some(&scale), _) => (size((old as f32 * scale as f32) as i64)?, scale),
            (None, Some(scale)) => (size((old * scale + 0.5) as i64)?, scale),
            (None, None) => (wanted[index], if old == 0.0 { 1.0 } else { wanted[index] as f64 / old }),
        };
        Ok(Stretch { axis, old, new, scale, region })
    };
    axes.iter().enumerate().map(stretch).collect()
}

fn resize<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    const TRANSFORMS: [&str; 7] = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ];
    let (is_old, mode) = (c.opset < 11, c.choice("mode", &["nearest", "linear", "bilinear", "cubic"])?);
    let transform = if is_old { "asymmetric" } else { c.choice("coordinate_transformation_mode", &TRANSFORMS)? };
    let rounding = c.choice("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?;
    let (crops, dtype) = (transform == "tf_crop_and_resize", c.x()?.dtype());
    let mut x = if mode == "nearest" { c.x()? } else { c.x()?.cast(DType::F32) };
    let mut outside = Vec::new();
    for stretch in
        stretches(c, is_old, crops)?.into_iter().filter(|stretch| stretch.scale != 1.0 || stretch.region != (0.0, 1.0))
    {
        let Stretch { axis, old, new, scale, .. } = stretch;
        let source = |at| stretch.source(transform, at);
        let nearest = |at| {
            let at = source(at);
            let whole = match if is_old { if scale < 1.0 { "ceil" } else { "floor" } } else { rounding } {
                "floor" => at.floor(),
                "ceil" => at.ceil(),
                "round_prefer_ceil" => (at + 0.5).floor(),
                _ => (at - 0.5).ceil(),
            };
            whole.min(old - 1.0).max(0.0) as i64
        };
        let filter = Filter {
            cubic: (mode == "cubic").then_some(c.float("cubic_coeff_a", -0.75)?.into()),
            width: if c.flag("antialias")? && new > 0 { (1.0 / scale).max(1.0) } else { 1.0 },
            excludes_outside: c.flag("exclude_outside")?,
        };
        x = if mode == "nearest" { x.take(axis, new, nearest) } else { x.interpolate(axis, new, source, filter) }?;
        if crops {
            let flags = (0..new).map(|at| Scalar::Int((!(0.0..=old - 1.0).contains(&source(at))).into()));
            outside.push(c.g.table(DType::Bool, flags).along(axis as usize, x.rank()));
        }
    }
    let x = if mode != "nearest" && dtype.is_integer() { x.round() } else { x };
    let fill = c.g.number(x.dtype(), c.float("extrapolation_value", 0.0)?.into());
    Ok(outside.into_iter().fold(x, |x, outside| outside.select(fill, x)).cast(dtype))
}

fn grid_sample<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let interpolation = match c.choice("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])? {
        "nearest" => Interpolation::Nearest,
        "cubic" | "bicubic" => Interpolation::Cubic,
        _ => Interpolation::Linear,
    };
    let border = match c.choice("padding_mode", &["zeros", "border", "reflection"])? {
        "border" => Border::Edge,
        "reflection" => Border::Reflect,
        _ => Border::Zeros,
    };
    Ok(c.x()?.grid_sample(c.input(1)?, interpolation, border, c.flag("align_corners")?))
}

fn affine_grid<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (theta, shape, aligned) = (c.x()?, sizes(&c.read_ints(1)?)?, c.flag("align_corners")?);
    let axes = shape.len().saturating_sub(2);
    if axes == 0 || theta.shape() != [shape[0], axes, axes + 1] {
        return invalid(format!("a transform of shape {:?} does not suit {shape:?}", theta.shape()));
    }
    let column = |index| theta.at(2, index).reshape([vec![shape[0]], vec![1; axes], vec![axes]].concat());
    Ok((0..axes).fold(column(axes), |grid, axis| {
        let (steps, size) = (c.g.arange(shape[2 + axis]).cast(theta.dtype()), shape[2 + axis] as f64);
        let line = if aligned { steps * (2.0 / (size - 1.0).max(1.0)) - 1.0 } else { (steps * 2.0 + 1.0) / size - 1.0 };
        grid + line.along(1 + axis, axes + 2) * column(axes - 1 - axis)
    }))
}
