//! Constants, and the operators that only rearrange.

use super::prelude::*;
use crate::ops::Border;
use crate::support::order::sort_by;

pub(super) const TABLE: &[Operator] = &[
    one("Constant", "value_float value_floats value_int value_ints", constant),
    one("ConstantOfShape", "value", |c| {
        let value = c.tensor("value")?.map_or(c.g.number(DType::F32, 0.0), |value| c.g.constant(value).reshape([]));
        Ok(value.broadcast_to(sizes(&c.read_ints(0)?)?))
    }),
    one("Range", "stash_type", range),
    one("EyeLike", "dtype k", |c| {
        let [rows, columns] = dims(c.x()?)?;
        Ok(diagonals(c, rows, columns).equal(signed(c.int("k", 0)?) as i64).cast(c.dtype("dtype", c.x()?.dtype())?))
    }),
    one("Trilu", "upper", triangle),
    any("Identity", "", |c| c.inputs.first().cloned().flatten().map_or_else(|| invalid("it has no input"), Ok)),
    one("Shape", "start end", |c| {
        let shape = c.x()?.shape();
        let bound = |at: i64| (if at < 0 { at + shape.len() as i64 } else { at }).clamp(0, shape.len() as i64) as usize;
        Ok(c.vector(shape.iter().copied().take(bound(c.int("end", i64::MAX)?)).skip(bound(c.int("start", 0)?))))
    }),
    one("Size", "", |c| Ok(c.vector([c.x()?.len()]).reshape([]))),
    one("Reshape", "allowzero", reshape),
    one("Flatten", "axis", |c| {
        let (x, at) = (c.x()?, c.int("axis", 1)?);
        flatten(x, if at == x.rank() as i64 { x.rank() as isize } else { c.axis(x, 1)? })
    }),
    one("Squeeze", "axes", squeeze),
    one("Unsqueeze", "axes", unsqueeze),
    one("Transpose", "perm", |c| {
        let (x, order) = (c.x()?, c.ints("perm")?);
        Ok(x.permute(axes(x, order.or(Some((0..x.rank() as i64).rev().collect())))?))
    }),
    one("Expand", "", expand),
    one("Tile", "", tile),
    one("Concat", "axis", concat),
    many("Split", "axis split num_outputs", split),
    one("Slice", "starts ends axes", slice),
    one("Pad", "mode pads value", pad),
    one("CenterCropPad", "axes", centre_crop_pad),
    one("DepthToSpace", "blocksize mode", depth_to_space),
    one("SpaceToDepth", "blocksize mode", space_to_depth),
];

/// A `value` that is a tensor is a weight, which the compiler deals with.
fn constant<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let floats = |values: Vec<f32>| c.g.table(DType::F32, values.into_iter().map(|x| Scalar::Float(x.into())));
    let ints = |values: Vec<i64>| c.g.table(DType::I64, values.into_iter().map(Scalar::Int));
    let single =
        c.maybe_float("value_float")?.map(|x| floats(vec![x])).or(c.maybe_int("value_int")?.map(|x| ints(vec![x])));
    let value =
        single.map(|x| x.reshape([])).or(c.floats("value_floats")?.map(floats)).or(c.ints("value_ints")?.map(ints));
    value.map_or_else(|| invalid("it has no value"), Ok)
}

fn range<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [start, end, step] = c.first()?;
    let count = match (c.read_one(start)?, c.read_one(end)?, c.read_one(step)?) {
        (.., step) if step.float() == 0.0 => return invalid("its step is 0"),
        (Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)) => {
            let distance = (i128::from(end) - i128::from(start)) * i128::from(step.signum());
            (distance.max(0) as u128).div_ceil(step.unsigned_abs().into()).try_into().unwrap_or(i64::MAX)
        }
        (start, end, step) => ((end.float() - start.float()) / step.float()).ceil().max(0.0) as i64,
    };
    let wide = |x: Value<'g>| x.cast(start.dtype().widened());
    Ok((wide(c.g.arange(size(count)?)) * wide(step.reshape([])) + wide(start.reshape([]))).cast(start.dtype()))
}

/// Each element's column less its row.
fn diagonals<'g>(c: &Call<'_, 'g>, rows: usize, columns: usize) -> Value<'g> {
    c.g.arange(columns) - c.g.arange(rows).unsqueeze(1)
}

fn triangle<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let x = c.x()?;
    let k = c
        .optional(1)?
        .map_or(c.g.number(DType::I32, 0.0), |k| k.reshape([]).clamp(i32::MIN, i32::MAX).cast(DType::I32));
    let diagonals = diagonals(c, x.dim(-2), x.dim(-1));
    Ok(if c.int("upper", 1)? != 0 { diagonals.greater_equal(k) } else { diagonals.less_equal(k) }.select(x, 0))
}

fn reshape<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, wanted, zero_is_zero) = (c.x()?, c.read_ints(1)?, c.flag("allowzero")?);
    let refusal = || format!("{:?} cannot take the shape {wanted:?}", x.shape());
    let own = |(axis, &given): (usize, &i64)| match given {
        0 if !zero_is_zero => x.shape().get(axis).copied().ok_or_else(|| refusal().into()),
        -1 => Ok(1),
        _ => size(given),
    };
    let mut shape: Vec<usize> = wanted.iter().enumerate().map(own).collect::<Outcome<_>>()?;
    match (0..wanted.len()).filter(|&axis| wanted[axis] == -1).collect::<Vec<_>>()[..] {
        [] => {}
        [free] => shape[free] = x.len().checked_div(checked_len(&shape)?).ok_or_else(refusal)?,
        _ => return invalid(refusal()),
    }
    if checked_len(&shape)? == x.len() { Ok(x.reshape(shape)) } else { invalid(refusal()) }
}

/// A matrix of the axes before `axis`, by the rest.
pub(super) fn flatten(x: Value<'_>, axis: isize) -> Outcome<Value<'_>> {
    let shape = shape_of(x, axis as usize)?;
    Ok(x.reshape([&shape[..axis as usize], &shape[axis as usize..]].map(|part| part.iter().product::<usize>())))
}

fn squeeze<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let x = c.x()?;
    let Some(given) = c.list("axes", 1)?.filter(|axes| !axes.is_empty()) else {
        return Ok(x.reshape(x.shape().into_iter().filter(|&size| size != 1).collect::<Vec<_>>()));
    };
    Ok(set_of_axes(x, Some(given))?.into_iter().rfold(x, Value::squeeze))
}

fn unsqueeze<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, given) = (c.x()?, c.required_list("axes", 1)?);
    let mut axes = axes(c.g.zeros(DType::Bool, vec![1; x.rank() + given.len()]), Some(given))?;
    sort_by(&mut axes, Ord::cmp);
    Ok(axes.into_iter().fold(x, Value::unsqueeze))
}

fn expand<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, wanted) = (c.x()?, sizes(&c.read_ints(1)?)?);
    let (own, rank) = (x.shape(), x.rank().max(wanted.len()));
    let padded = |shape: &[usize]| [&vec![1; rank - shape.len()], shape].concat();
    let shape =
        padded(&own).into_iter().zip(padded(&wanted)).map(|(own, wanted)| if wanted == 1 { own } else { wanted });
    Ok(x.broadcast_to(shape.collect::<Vec<_>>()))
}

fn tile<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (mut x, repeats) = (c.x()?, sizes(&c.read_ints(1)?)?);
    let mut shape = x.shape();
    if repeats.len() != shape.len() {
        return invalid(format!("the repeats {repeats:?} do not suit {shape:?}"));
    }
    for (axis, times) in repeats.into_iter().enumerate().filter(|&(_, times)| times != 1) {
        x = x.unsqueeze(axis as isize).broadcast_to([&shape[..axis], &[times], &shape[axis..]].concat());
        shape[axis] = shape[axis].saturating_mul(times);
        x = x.reshape(&shape);
    }
    Ok(x)
}

fn concat<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    // PyTorch lets an empty vector join anything, and exports it so.
    let mut parts = c.all()?;
    if parts.iter().any(|part| part.shape() != [0]) {
        parts.retain(|part| part.shape() != [0]);
    }
    let axis = c.axis(parts[0], 0)?;
    Ok(if parts.len() == 1 { parts[0] } else { c.g.concat(axis, parts) })
}

fn split<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let (x, count) = (c.x()?, c.wanted.len().max(1));
    let axis = c.axis(x, 0)?;
    let (whole, each) = (x.dim(axis), x.dim(axis).div_ceil(count));
    match c.list("split", 1)?.filter(|sizes| !sizes.is_empty()) {
        Some(given) if given.len() != count => invalid(format!("it has {count} outputs, but splits into {given:?}")),
        Some(given) => pieces(x, axis, &sizes(&given)?),
        None => {
            pieces(x, axis, &(0..count).map(|part| whole.saturating_sub(part * each).min(each)).collect::<Vec<_>>())
        }
    }
}

pub(super) fn pieces<'g>(x: Value<'g>, axis: isize, sizes: &[usize]) -> Outcome<Vec<Value<'g>>> {
    if sizes.iter().fold(0_usize, |sum, &size| sum.saturating_add(size)) != x.dim(axis) {
        return invalid(format!("axis {axis} of {:?} does not split into {sizes:?}", x.shape()));
    }
    let piece = |end: &mut usize, &size: &usize| {
        *end += size;
        Some(x.slice(axis, *end - size..*end))
    };
    Ok(sizes.iter().scan(0, piece).collect())
}

fn slice<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (mut x, starts, ends) = (c.x()?, c.required_list("starts", 1)?, c.required_list("ends", 2)?);
    let axes = axes(x, c.list("axes", 3)?.or(Some((0..starts.len() as i64).collect())))?;
    let steps = c.list("steps", 4)?.unwrap_or(vec![1; starts.len()]);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] {
        return invalid(format!(
            "starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in length"
        ));
    }
    for (index, axis) in axes.into_iter().enumerate() {
        let size = x.dim(axis) as i64;
        let [start, end] = [starts[index], ends[index]].map(|at| if at < 0 { at + size } else { at });
        let range =
            if steps[index] < 0 { end.clamp(-1, size) + 1..start.clamp(0, size) + 1 } else { start.max(0)..end.max(0) };
        x = x.slice(axis, range).step_by(axis, signed(steps[index]));
    }
    Ok(x)
}

fn pad<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (mut x, pads) = (c.x()?, c.required_list("pads", 1)?);
    let axes = axes(x, c.list("axes", 3)?)?;
    if pads.len() != 2 * axes.len() {
        return invalid(format!("the pads {pads:?} do not suit axes {axes:?}"));
    }
    let fill = c
        .optional(2)?
        .filter(|fill| fill.len() > 0)
        .map_or(c.g.number(x.dtype(), c.float("value", 0.0)?.into()), |fill| fill.reshape([]));
    let mode = c.choice("mode", &["constant", "edge", "reflect", "wrap"])?;
    for (index, &axis) in axes.iter().enumerate() {
        let [before, after] = [pads[index], pads[index + axes.len()]].map(signed);
        let len = size(x.dim(axis) as i64 + before as i64 + after as i64)?;
        x = x.slice(axis, -before.min(0)..(x.dim(axis) as isize + after.min(0)).max(0));
        // A negative pad may take off more than the input, and so some of the other side's padding.
        let before = (before.max(0) as usize).min(len);
        let after = len.saturating_sub(before + x.dim(axis));
        x = match mode {
            "edge" => x.pad(axis, before, after, Border::Edge),
            "reflect" => x.pad(axis, before, after, Border::Reflect),
            "wrap" => x.pad(axis, before, after, Border::Wrap),
            _ => x.pad_with(axis, before, after, fill),
        };
    }
    Ok(x)
}

fn centre_crop_pad<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (wanted, axes) = (sizes(&c.read_ints(1)?)?, axes(c.x()?, c.ints("axes")?)?);
    if wanted.len() != axes.len() {
        return invalid(format!("the shape {wanted:?} does not suit axes {axes:?}"));
    }
    Ok(axes.into_iter().zip(wanted).fold(c.x()?, |x, (axis, size)| {
        let (cropped, added) = (x.dim(axis).saturating_sub(size), size.saturating_sub(x.dim(axis)));
        x.slice(axis, cropped / 2..cropped / 2 + size).pad(axis, added / 2, added.div_ceil(2), Border::Zeros)
    }))
}

fn depth_to_space<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([batch, channels, height, width], block) = (dims(c.x()?)?, c.count("blocksize")?);
    let depth = channels / block / block;
    let blocks = match c.choice("mode", &["DCR", "CRD"])? {
        "DCR" => c.x()?.reshape([batch, block, block, depth, height, width]).permute([0, 3, 4, 1, 5, 2]),
        _ => c.x()?.reshape([batch, depth, block, block, height, width]).permute([0, 1, 4, 2, 5, 3]),
    };
    Ok(blocks.reshape([batch, depth, height.saturating_mul(block), width.saturating_mul(block)]))
}

fn space_to_depth<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([batch, channels, height, width], block) = (dims(c.x()?)?, c.count("blocksize")?);
    let blocks = c.x()?.reshape([batch, channels, height / block, block, width / block, block]);
    let order = if c.choice("mode", &["DCR", "CRD"])? == "DCR" { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    Ok(blocks.permute(order).reshape([
        batch,
        channels.saturating_mul(block).saturating_mul(block),
        height / block,
        width / block,
    ]))
}
