//! The elementwise functions, by their definitions.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use crate::graph::Function;
use crate::tensor::{DType, Scalar};

/// Applies `function` to `count` arguments. A float result is left unrounded, except by a cast.
pub(super) fn apply(function: Function, argument: impl Fn(usize) -> Scalar, count: usize, dtype: DType) -> Scalar {
    let (x, y) = (argument(0), argument(count.min(2) - 1));
    let truth = |holds: bool| Scalar::Int(holds.into());
    match (function, x) {
        (Function::Cast, _) => x.cast(dtype),
        (Function::Reinterpret, Scalar::Float(x)) if dtype == DType::I64 => Scalar::Int(x.to_bits() as i64),
        (Function::Reinterpret, Scalar::Float(x)) => Scalar::Int((x as f32).to_bits().into()).cast(dtype),
        (Function::Reinterpret, Scalar::Int(bits)) => Scalar::from_bits(bits as u64, dtype).cast(dtype),
        (Function::Philox | Function::Uniform | Function::Normal, _) => {
            super::random::draw(function, [0, 1, 2, 3].map(|n| argument(n).int()))
        }
        (Function::Select, _) => argument(if x.int() != 0 { 1 } else { 2 }),
        (Function::Equal, _) => truth(x == y),
        (Function::NotEqual, _) => truth(x != y),
        (Function::Less, _) => truth(x < y),
        (Function::LessEqual, _) => truth(x <= y),
        (_, Scalar::Float(x)) => Scalar::Float(on_floats(function, x, y.float())),
        (_, Scalar::Int(x)) => Scalar::Int(on_integers(function, x, y.int())).cast(dtype),
    }
}

fn on_floats(function: Function, x: f64, y: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let softplus = |x: f64| if x > 40.0 { x } else { x.exp().ln_1p() };
    match function {
        Function::Neg => -x,
        Function::Abs => x.abs(),
        Function::Exp => x.exp(),
        Function::Log => x.ln(),
        Function::Expm1 => x.exp_m1(),
        Function::Log1p => x.ln_1p(),
        Function::Sin => x.sin(),
        Function::Cos => x.cos(),
        Function::Atan => x.atan(),
        Function::Sqrt => x.sqrt(),
        Function::Rsqrt => 1.0 / x.sqrt(),
        Function::Erf => libm::erf(x),
        Function::Floor => x.floor(),
        Function::Ceil => x.ceil(),
        Function::Round => x.round_ties_even(),
        Function::Relu if x < 0.0 => 0.0,
        Function::LeakyRelu if x < 0.0 => y * x,
        Function::Elu if x < 0.0 => y * x.exp_m1(),
        Function::Relu | Function::LeakyRelu | Function::Elu => x,
        Function::Gelu => 0.5 * x * libm::erfc(-x / SQRT_2),
        Function::GeluTanh => 0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        Function::Silu => x * sigmoid(x),
        Function::Sigmoid => sigmoid(x),
        Function::Tanh => x.tanh(),
        Function::Softplus => softplus(x),
        Function::Mish => x * softplus(x).tanh(),
        Function::HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
        Function::Add => x + y,
        Function::Sub => x - y,
        Function::Mul => x * y,
        Function::Div => x / y,
        Function::Rem => x % y,
        Function::Pow => x.powf(y),
        Function::Minimum | Function::Maximum if x.is_nan() || y.is_nan() => f64::NAN,
        Function::Minimum => x.min(y),
        Function::Maximum => x.max(y),
        _ => unreachable!("`apply` handles {function:?}"),
    }
}

fn on_integers(function: Function, x: i64, y: i64) -> i64 {
    match function {
        Function::Neg => x.wrapping_neg(),
        Function::Abs => x.wrapping_abs(),
        Function::Relu => x.max(0),
        Function::Add => x.wrapping_add(y),
        Function::Sub => x.wrapping_sub(y),
        Function::Mul => x.wrapping_mul(y),
        Function::Div | Function::Rem if y == 0 => 0,
        Function::Rem => x.wrapping_rem(y),
        Function::And => x & y,
        Function::Or => x | y,
        Function::Xor => x ^ y,
        Function::ShiftLeft if (0..64).contains(&y) => x << y,
        Function::ShiftLeft => 0,
        Function::ShiftRight => x >> (y as u64).min(63),
        Function::Div => x.wrapping_div(y),
        Function::Pow if y < 0 && x.unsigned_abs() != 1 => 0,
        Function::Pow => (0..64)
            .rev()
            .fold(1_i64, |power, bit| power.wrapping_mul(power).wrapping_mul(if y >> bit & 1 == 1 { x } else { 1 })),
        Function::Minimum => x.min(y),
        Function::Maximum => x.max(y),
        _ => unreachable!("the builder refuses {function:?} of integers"),
    }
}
