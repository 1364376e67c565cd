//! Sequences and optionals, which exist only while a graph is built.

use super::prelude::*;
use super::shapes::pieces;

/// The compiler's own: joins the stacks that a loop collected, or gives its second input if that is nothing.
pub(in crate::io::onnx) const STACK_TRIPS: &str = "stack trips";
const LONGEST: usize = 100_000;

pub(super) const TABLE: &[Operator] = &[
    any("SequenceEmpty", "dtype", |_| Ok(sequence(Vec::new()))),
    any("SequenceConstruct", "", |c| Ok(sequence(c.all()?))),
    any("SplitToSequence", "axis keepdims", split),
    any("SequenceInsert", "", |c| {
        let mut tensors = c.sequence(0)?.to_vec();
        tensors.insert(position(c, 2, tensors.len() + 1)?, c.input(1)?);
        Ok(sequence(tensors))
    }),
    any("SequenceErase", "", |c| {
        let mut tensors = c.sequence(0)?.to_vec();
        _ = tensors.remove(position(c, 1, tensors.len())?);
        Ok(sequence(tensors))
    }),
    one("SequenceAt", "", |c| Ok(c.sequence(0)?[position(c, 1, c.sequence(0)?.len())?])),
    one("SequenceLength", "", |c| Ok(c.vector([c.sequence(0)?.len()]).reshape([]))),
    one("ConcatFromSequence", "axis new_axis", |c| join(c, c.sequence(0)?.to_vec(), c.flag("new_axis")?)),
    one(STACK_TRIPS, "", |c| match c.sequence(0)? {
        [] => c.input(1),
        stacks => {
            let all = c.g.concat(0, stacks.iter().copied());
            Ok(if c.flag("reversed")? { all.step_by(0, -1) } else { all }.move_axis(0, signed(c.int("axis", 0)?)))
        }
    }),
    one("OptionalHasElement", "", |c| Ok(c.g.number(DType::Bool, c.has(0).into()))),
    any("OptionalGetElement", "", |c| {
        c.inputs.first().cloned().flatten().map_or_else(|| invalid("its input is empty"), Ok)
    }),
];

fn sequence(tensors: Vec<Value<'_>>) -> Held<Value<'_>> {
    Held::Sequence(tensors.into())
}

/// One of `places`: the last, unless an input says which.
fn position(c: &Call<'_, '_>, index: usize, places: usize) -> Outcome<usize> {
    let (len, given) = (
        c.sequence(0)?.len() as i64,
        if c.has(index) { c.read_one(c.input(index)?)?.int() } else { places as i64 - 1 },
    );
    let place = usize::try_from(if given < 0 { given + len } else { given }).ok().filter(|&place| place < places);
    place.map_or_else(|| invalid(format!("a sequence of {len} has no position {given}")), Ok)
}

fn join<'g>(c: &Call<'_, 'g>, tensors: Vec<Value<'g>>, stacks: bool) -> Outcome<Value<'g>> {
    let axis = signed(c.int("axis", 0)?);
    Ok(c.g.concat(axis, tensors.into_iter().map(|x| if stacks { x.unsqueeze(axis) } else { x })))
}

fn split<'g>(c: &Call<'_, 'g>) -> Outcome<Held<Value<'g>>> {
    let (x, axis) = (c.x()?, c.axis(c.x()?, 0)?);
    let each = match c.optional(1)? {
        Some(list) if list.rank() > 0 => return Ok(sequence(pieces(x, axis, &sizes(&c.read_ints(1)?)?)?)),
        Some(each) => size(c.read_one(each)?.int())?.max(1),
        None => 1,
    };
    if x.dim(axis) / each > LONGEST {
        return unsupported(format!("a sequence of more than {LONGEST} tensors"));
    }
    let drops_axis = !c.has(1) && c.int("keepdims", 1)? == 0;
    let piece = |first: usize| if drops_axis { x.at(axis, first) } else { x.slice(axis, first..first + each) };
    Ok(sequence((0..x.dim(axis)).step_by(each).map(piece).collect()))
}
