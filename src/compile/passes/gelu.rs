//! Recovers GELU, exact or by `tanh`, however its factors were grouped.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    for id in 0..schedule.nodes.len() {
        let node = &schedule.nodes[id];
        let Some((function, x)) = recover(schedule, node) else { continue };
        let Some(layout) = x.layout.reshaped(&node.shape) else { continue };
        let mut expr = Expr::of(Term::Input(0), node.dtype);
        expr.apply(function, [0], node.dtype);
        schedule.fuse(id, Node::new(Op::Map(expr), vec![x.viewed(layout)], node.dtype, &node.shape, node.origin));
    }
    Ok(())
}

/// A number times some tensors.
struct Product<'p> {
    number: f64,
    factors: Vec<&'p Operand>,
}

impl<'p> Product<'p> {
    /// The ways to read a node as a product, which open up to `depth` of the products inside it.
    fn readings(schedule: &'p Schedule, node: &'p Node, depth: usize) -> Vec<Self> {
        let of = |x: &'p Operand| {
            let opened = whole(schedule, x).filter(|_| depth > 0).map(|node| Self::readings(schedule, node, depth - 1));
            opened.into_iter().flatten().chain([Self { number: 1.0, factors: vec![x] }])
        };
        if let Some((x, factor)) = scaled(node) {
            of(x).map(|product| Self { number: product.number * factor, ..product }).collect()
        } else if let Some([Arg::Tensor(a), Arg::Tensor(b)]) = arguments(node, Function::Mul) {
            let times = |a: &Self, b: Self| Self {
                number: a.number * b.number,
                factors: [&a.factors[..], &b.factors].concat(),
            };
            of(a).flat_map(|a| of(b).map(move |b| times(&a, b))).collect()
        } else if let Some((x, 3.0)) = with_number(node, Function::Pow) {
            vec![Self { number: 1.0, factors: vec![x; 3] }]
        } else {
            Vec::new()
        }
    }

    /// The ways to read `operand` as `number` times `N` tensors.
    fn matching<const N: usize>(
        schedule: &'p Schedule,
        node: &'p Node,
        number: f64,
    ) -> impl Iterator<Item = [&'p Operand; N]> {
        let readings = Self::readings(schedule, node, 2).into_iter();
        readings
            .filter(move |product| is_near(product.number, number))
            .filter_map(|product| product.factors.try_into().ok())
    }
}

fn recover<'p>(schedule: &'p Schedule, node: &'p Node) -> Option<(Function, &'p Operand)> {
    let mut pairs = Product::matching(schedule, node, 0.5).flat_map(|[a, b]| [(a, b), (b, a)]);
    pairs.find_map(|(x, gate)| Some((gate_of(schedule, x, gate)?, x)))
}

/// Which GELU it makes, if `gate` is `1 + erf(..)` or `1 + tanh(..)` of `x`.
fn gate_of(schedule: &Schedule, x: &Operand, gate: &Operand) -> Option<Function> {
    let (curve, 1.0) = with_number(whole(schedule, gate)?, Function::Add)? else { return None };
    let inside = |function| whole(schedule, arguments::<1>(whole(schedule, curve)?, function)?[0].tensor()?);
    if let Some(inside) = inside(Function::Erf) {
        return Product::matching(schedule, inside, FRAC_1_SQRT_2).any(|[own]| same(own, x)).then_some(Function::Gelu);
    }
    let is_cube = |term: &Operand| {
        let is_x = |factors: [&Operand; 3]| factors.iter().all(|factor| same(factor, x));
        whole(schedule, term).is_some_and(|term| Product::matching(schedule, term, 0.044715).any(is_x))
    };
    let is_cubic = |[sum]: [&Operand; 1]| match whole(schedule, sum).and_then(|sum| arguments(sum, Function::Add)) {
        Some([Arg::Tensor(a), Arg::Tensor(b)]) => same(a, x) && is_cube(b) || same(b, x) && is_cube(a),
        _ => false,
    };
    Product::matching(schedule, inside(Function::Tanh)?, FRAC_2_PI.sqrt()).any(is_cubic).then_some(Function::GeluTanh)
}
