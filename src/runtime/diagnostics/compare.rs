//! How near a device's result must be to the reference's.

use crate::ir::Function;
use crate::kernels::{Node, Term};
use crate::tensor::{DType, Scalar, Tensor};

/// Each is a share of an element's size plus the tensor's typical one. They find faults, not lost digits.
const TOLERANCE: f64 = 1e-3;
const NARROW_TOLERANCE: f64 = 2e-2;
/// Rounding can put a value on the other side of a step, as in a quantised model, but only this rarely.
const ELEMENTS_FOR_EACH_STEP: usize = 2000;
const NARROW_ELEMENTS_FOR_EACH_STEP: usize = 100;

/// The elements that differ by more than rounding explains. `operands` are the arrays that the node read, and `rounds`
/// is whether its kernel rounds those to fewer bits.
pub(super) fn wrong(node: &Node, operands: &[Tensor], rounds: bool, got: &Tensor, expected: &Tensor) -> Vec<usize> {
    let is_narrow = rounds || operands.iter().chain([got]).any(|own| matches!(own.dtype(), DType::F16 | DType::BF16));
    let tolerance = if is_narrow { NARROW_TOLERANCE } else { TOLERANCE };
    let floor = tolerance * typical(expected) + rounding_of_sums(node, operands);
    let agrees = |&index: &usize| match (got.get(index), expected.get(index)) {
        (Scalar::Float(got), Scalar::Float(own)) if own.is_finite() => {
            (got - own).abs() <= tolerance * own.abs() + floor
        }
        (Scalar::Float(got), Scalar::Float(own)) if own.is_nan() => got.is_nan(),
        (got, own) => got == own,
    };
    let len = expected.scalars().len();
    let wrong: Vec<usize> = (0..len).filter(|index| !agrees(index)).collect();
    let rarity = if is_narrow { NARROW_ELEMENTS_FOR_EACH_STEP } else { ELEMENTS_FOR_EACH_STEP };
    // A gate multiplies the rounding of a sum that is near zero by a value that may be among the largest.
    let is_gated = is_narrow && node.epilogue.as_ref().is_some_and(|epilogue| epilogue.joins_pairs);
    let most =
        if is_gated { tolerance * expected.scalars().map(|own| own.float().abs()).fold(0.0, f64::max) } else { 0.0 };
    let is_step = |&index: &usize| {
        let got = got.get(index).float();
        got.is_finite() && (has_steps(node) || is_gated && (got - expected.get(index).float()).abs() <= most)
    };
    let are_steps = wrong.len() <= (len / rarity).max(usize::from(len >= NARROW_ELEMENTS_FOR_EACH_STEP))
        && wrong.iter().all(is_step);
    if are_steps { Vec::new() } else { wrong }
}

/// Terms may cancel, and leave nothing but their rounding.
fn rounding_of_sums(node: &Node, operands: &[Tensor]) -> f64 {
    let terms @ 1.. = node.properties().map_or(0, |own| own.summed_terms) else { return 0.0 };
    1e-6 * (terms as f64).sqrt()
        * operands.iter().take(node.inputs.len()).map(typical).reduce(|a, b| a * b).unwrap_or(0.0)
}

/// The median size of the elements that are not zero, which a mask's huge ones do not move. A device may
/// flush the smallest floats to zero.
fn typical(tensor: &Tensor) -> f64 {
    let mut sizes: Vec<f64> = tensor.scalars().map(|own| own.float().abs()).filter(|own| own.is_normal()).collect();
    let (middle, smallest) = (sizes.len() / 2, if tensor.dtype() == DType::F16 { 1e-2 } else { 1e-30 });
    if sizes.is_empty() { smallest } else { sizes.select_nth_unstable_by(middle, f64::total_cmp).1.max(smallest) }
}

/// Whether it rounds or compares a float that it has computed.
fn has_steps(node: &Node) -> bool {
    use Function::{Cast, Ceil, Equal, Floor, Less, LessEqual, NotEqual, Rem, Round};
    node.expressions().any(|expr| {
        let is_inexact = |&step: &usize| {
            let step = &expr.steps[step];
            step.dtype.is_float() && !matches!(step.term, Term::Input(_) | Term::Scalar(_))
        };
        expr.steps.iter().any(|step| match &step.term {
            Term::Apply(Cast, _) if step.dtype.is_float() => false,
            Term::Apply(Cast | Ceil | Floor | Round | Rem | Equal | NotEqual | Less | LessEqual, arguments) => {
                arguments.iter().any(is_inexact)
            }
            _ => false,
        })
    })
}
