//! Recovers GELU, exact or by `tanh`, however its factors were grouped.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::pattern::{Side, arguments, is_near, same, scaled, whole, with_number};
use crate::error::Result;
use crate::graph::{Expr, Function, Node, Op, Operand, Program, Term};
use crate::kernels::capabilities::Capabilities;

pub(super) fn run(program: &mut Program, _: &Capabilities) -> Result<()> {
    for id in 0..program.nodes.len() {
        let node = &program.nodes[id];
        let Some((function, x)) = recover(program, node) else { continue };
        let Some(layout) = x.layout.reshaped(&node.shape) else { continue };
        let mut expr = Expr::of(Term::Input(0), node.dtype);
        expr.apply(function, [0], node.dtype);
        program.fuse(id, Node::new(Op::Map(expr), vec![x.viewed(layout)], node.dtype, &node.shape, node.origin));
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
    fn readings(program: &'p Program, node: &'p Node, depth: usize) -> Vec<Self> {
        let of = |x: &'p Operand| {
            let opened = whole(program, x).filter(|_| depth > 0).map(|node| Self::readings(program, node, depth - 1));
            opened.into_iter().flatten().chain([Self { number: 1.0, factors: vec![x] }])
        };
        if let Some((x, factor)) = scaled(node) {
            of(x).map(|product| Self { number: product.number * factor, ..product }).collect()
        } else if let Some([Side::Tensor(a), Side::Tensor(b)]) = arguments(node, Function::Mul) {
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
        program: &'p Program,
        node: &'p Node,
        number: f64,
    ) -> impl Iterator<Item = [&'p Operand; N]> {
        let readings = Self::readings(program, node, 2).into_iter();
        readings
            .filter(move |product| is_near(product.number, number))
            .filter_map(|product| product.factors.try_into().ok())
    }
}

fn recover<'p>(program: &'p Program, node: &'p Node) -> Option<(Function, &'p Operand)> {
    let mut pairs = Product::matching(program, node, 0.5).flat_map(|[a, b]| [(a, b), (b, a)]);
    pairs.find_map(|(x, gate)| Some((gate_of(program, x, gate)?, x)))
}

/// Which GELU it makes, if `gate` is `1 + erf(..)` or `1 + tanh(..)` of `x`.
fn gate_of(program: &Program, x: &Operand, gate: &Operand) -> Option<Function> {
    let (curve, 1.0) = with_number(whole(program, gate)?, Function::Add)? else { return None };
    let inside = |function| whole(program, arguments::<1>(whole(program, curve)?, function)?[0].tensor()?);
    if let Some(inside) = inside(Function::Erf) {
        return Product::matching(program, inside, FRAC_1_SQRT_2).any(|[own]| same(own, x)).then_some(Function::Gelu);
    }
    let is_cube = |term: &Operand| {
        let is_x = |factors: [&Operand; 3]| factors.iter().all(|factor| same(factor, x));
        whole(program, term).is_some_and(|term| Product::matching(program, term, 0.044715).any(is_x))
    };
    let is_cubic = |[sum]: [&Operand; 1]| match whole(program, sum).and_then(|sum| arguments(sum, Function::Add)) {
        Some([Side::Tensor(a), Side::Tensor(b)]) => same(a, x) && is_cube(b) || same(b, x) && is_cube(a),
        _ => false,
    };
    Product::matching(program, inside(Function::Tanh)?, FRAC_2_PI.sqrt()).any(is_cubic).then_some(Function::GeluTanh)
}
