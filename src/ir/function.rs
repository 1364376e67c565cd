//! The elementwise functions, with their definitions and their derivatives.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, SQRT_2};

use super::custom::Formula;
use super::{Checked, Value};
use crate::tensor::{DType, Scalar};

macro_rules! functions {
    ($($variant:ident $name:literal,)*) => {
        /// A function of one element of each argument.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Function {
            $($variant,)*
            Formula(Formula),
        }

        impl Function {
            /// Its name in messages and in `shaders/library`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Formula(formula) => formula.name(),
                }
            }
        }
    };
}

functions! {
    Neg "neg", Abs "abs", Exp "exp", Log "log", Sqrt "sqrt", Rsqrt "rsqrt", Erf "erf",
    Expm1 "expm1", Log1p "log1p", Sin "sin", Cos "cos", Atan "atan",
    Floor "floor", Ceil "ceil", Round "round",
    Relu "relu", LeakyRelu "leaky_relu", Gelu "gelu", GeluTanh "gelu_tanh", Silu "silu",
    Sigmoid "sigmoid", Tanh "tanh", Elu "elu", Softplus "softplus", Mish "mish",
    HardSwish "hard_swish",
    Add "add", Sub "sub", Mul "mul", Div "div", Rem "rem", Pow "pow", Minimum "minimum", Maximum "maximum",
    Equal "equal", NotEqual "not_equal", Less "less", LessEqual "less_equal",
    And "and", Or "or", Xor "xor", ShiftLeft "shift_left", ShiftRight "shift_right",
    Select "select", Cast "cast", Reinterpret "reinterpret", Dequantize "dequantize",
    Philox "philox", Uniform "uniform", Normal "normal",
}

impl Function {
    pub fn compares(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual | Self::Less | Self::LessEqual)
    }

    /// Its value, of `dtype`. A float is left unrounded, except by a cast.
    pub fn of(self, arguments: &[Scalar], dtype: DType) -> Scalar {
        let (x, y) = (arguments[0], arguments[arguments.len().min(2) - 1]);
        let truth = |holds: bool| Scalar::Int(holds.into());
        match (self, x) {
            (Function::Cast, _) => x.cast(dtype),
            (Function::Reinterpret, Scalar::Float(x)) if dtype == DType::I64 => Scalar::Int(x.to_bits() as i64),
            (Function::Reinterpret, Scalar::Float(x)) => Scalar::Int((x as f32).to_bits().into()).cast(dtype),
            (Function::Reinterpret, Scalar::Int(bits)) => Scalar::from_bits(bits as u64, dtype).cast(dtype),
            (Function::Philox | Function::Uniform | Function::Normal, _) => {
                super::philox::draw(self, [0, 1, 2, 3].map(|n| arguments[n].int()))
            }
            (Function::Dequantize, _) => Scalar::Float((x.int() - y.int()) as f64 * arguments[2].float()),
            (Function::Select, _) => arguments[if x.int() != 0 { 1 } else { 2 }],
            (Function::Equal, _) => truth(x == y),
            (Function::NotEqual, _) => truth(x != y),
            (Function::Less, _) => truth(x < y),
            (Function::LessEqual, _) => truth(x <= y),
            (_, Scalar::Float(x)) => Scalar::Float(on_floats(self, x, y.float())),
            (_, Scalar::Int(x)) => Scalar::Int(on_integers(self, x, y.int())).cast(dtype),
        }
    }

    /// The gradient by the argument at `place`, if it is not zero, from that by the result `y`. At a corner it is PyTorch's.
    pub(super) fn gradient<'g>(
        self,
        place: usize,
        arguments: &[Value<'g>],
        y: Value<'g>,
        dy: Value<'g>,
        has_one_tensor: bool,
    ) -> Checked<Option<Value<'g>>> {
        use Function::*;
        let (x, other) = (arguments[0], arguments[arguments.len().min(2) - 1]);
        let only_if = |holds: Value<'g>, gradient| holds.select(gradient, 0.0);
        Ok(Some(match (self, place) {
            (Add | Cast, _) | (Sub | Rem, 0) => dy,
            (Neg | Sub, _) => -dy,
            (Abs, _) => x.less(0.0).select(-dy, only_if(x.greater(0.0), dy)),
            (Exp, _) => dy * y,
            (Expm1, _) => dy * x.exp(),
            (Log, _) => dy / x,
            (Log1p, _) => dy / (x + 1.0),
            (Sin, _) => dy * x.cos(),
            (Cos, _) => -dy * x.sin(),
            (Atan, _) => dy / (x * x + 1.0),
            (Sqrt, _) => dy * 0.5 / y,
            (Rsqrt, _) => dy * (y * y * y * -0.5),
            (Erf, _) => dy * (-x * x).exp() * FRAC_2_SQRT_PI,
            (Relu, _) => only_if(y.greater(0.0), dy),
            (LeakyRelu, _) => x.greater(0.0).select(dy, dy * other),
            (Elu, _) => x.greater(0.0).select(dy, dy * other * x.minimum(0.0).exp()),
            (Gelu, _) => {
                let density = (x * x * -0.5).exp() * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0);
                dy * ((x * FRAC_1_SQRT_2).erf() * 0.5 + 0.5 + x * density)
            }
            (GeluTanh, _) => {
                let (square, factor) = (x * x, 2.0 * FRAC_2_PI.sqrt());
                let gate = (x * (square * 0.044715 + 1.0) * factor).sigmoid();
                dy * gate * ((1.0 - gate) * x * (square * (3.0 * 0.044715) + 1.0) * factor + 1.0)
            }
            (Silu, _) => {
                let gate = x.sigmoid();
                dy * gate * ((1.0 - gate) * x + 1.0)
            }
            (Sigmoid, _) => dy * y * (1.0 - y),
            (Tanh, _) => dy * (1.0 - y * y),
            (Softplus, _) => dy * x.sigmoid(),
            (Mish, _) => {
                let gate = x.softplus().tanh();
                dy * (gate + (1.0 - gate * gate) * x * x.sigmoid())
            }
            (HardSwish, _) => x.less(3.0).select(only_if(x.greater(-3.0), dy * (x / 3.0 + 0.5)), dy),
            (Mul, _) => dy * arguments[1 - place],
            (Div, 0) => dy / other,
            (Div, _) => -dy * (x / other / other),
            (Rem, _) => dy * ((y - x) / other).round(),
            (Pow, 0) => only_if(other.not_equal(0.0), dy * other * x.pow(other - 1.0)),
            (Pow, _) => only_if(x.not_equal(0.0) | other.less(0.0), dy * y * x.log()),
            // Two tensors share a tie, and a bound that is a number takes nothing.
            (Minimum | Maximum, _) if has_one_tensor => only_if(arguments[place].equal(y), dy),
            (Minimum | Maximum, _) => only_if(arguments[place].equal(y), x.equal(other).select(dy * 0.5, dy)),
            (Select, 1) => only_if(x, dy),
            (Select, _) => x.select(0.0, dy),
            (Dequantize, _) => dy * (x - other).cast(dy.dtype()),
            (Formula(_), _) => return Err("a formula has none, until `with_gradient` gives it a rule".into()),
            (Floor | Ceil | Round | Reinterpret | Philox | Uniform | Normal, _) => return Ok(None),
            (Equal | NotEqual | Less | LessEqual | And | Or | Xor | ShiftLeft | ShiftRight, _) => return Ok(None),
        }))
    }
}

fn on_floats(function: Function, x: f64, y: f64) -> f64 {
    use Function::*;
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let softplus = |x: f64| if x > 40.0 { x } else { x.exp().ln_1p() };
    match function {
        Neg => -x,
        Abs => x.abs(),
        Exp => x.exp(),
        Log => x.ln(),
        Expm1 => x.exp_m1(),
        Log1p => x.ln_1p(),
        Sin => x.sin(),
        Cos => x.cos(),
        Atan => x.atan(),
        Sqrt => x.sqrt(),
        Rsqrt => 1.0 / x.sqrt(),
        Erf => libm::erf(x),
        Floor => x.floor(),
        Ceil => x.ceil(),
        Round => x.round_ties_even(),
        Relu if x < 0.0 => 0.0,
        LeakyRelu if x < 0.0 => y * x,
        Elu if x < 0.0 => y * x.exp_m1(),
        Relu | LeakyRelu | Elu => x,
        Gelu => 0.5 * x * libm::erfc(-x / SQRT_2),
        GeluTanh => 0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        Silu => x * sigmoid(x),
        Sigmoid => sigmoid(x),
        Tanh => x.tanh(),
        Softplus => softplus(x),
        Mish => x * softplus(x).tanh(),
        HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div => x / y,
        Rem => x % y,
        Pow => x.powf(y),
        Minimum | Maximum if x.is_nan() || y.is_nan() => f64::NAN,
        Minimum => x.min(y),
        Maximum => x.max(y),
        Equal | NotEqual | Less | LessEqual | Select | Cast | Reinterpret | Dequantize | Philox | Uniform | Normal => {
            unreachable!("`of` handles {function:?}")
        }
        And | Or | Xor | ShiftLeft | ShiftRight | Formula(_) => unreachable!("the host has no {function:?} of floats"),
    }
}

fn on_integers(function: Function, x: i64, y: i64) -> i64 {
    use Function::*;
    match function {
        Neg => x.wrapping_neg(),
        Abs => x.wrapping_abs(),
        Relu => x.max(0),
        Add => x.wrapping_add(y),
        Sub => x.wrapping_sub(y),
        Mul => x.wrapping_mul(y),
        Div | Rem if y == 0 => 0,
        Rem => x.wrapping_rem(y),
        And => x & y,
        Or => x | y,
        Xor => x ^ y,
        ShiftLeft if (0..64).contains(&y) => x << y,
        ShiftLeft => 0,
        ShiftRight => x >> (y as u64).min(63),
        Div => x.wrapping_div(y),
        Pow if y < 0 && x.unsigned_abs() != 1 => 0,
        Pow => (0..64)
            .rev()
            .fold(1_i64, |power, bit| power.wrapping_mul(power).wrapping_mul(if y >> bit & 1 == 1 { x } else { 1 })),
        Minimum => x.min(y),
        Maximum => x.max(y),
        _ => unreachable!("the builder refuses {function:?} of integers"),
    }
}
