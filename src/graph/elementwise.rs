//! Operations on each element.

use super::builder::common_dtype;
use super::{Argument, Checked, Function, Operand, Origin, Program, Value, axes};
use crate::tensor::{DType, Scalar};

/// The other side of an elementwise operation: a [`Value`], or an f16, f32, f64, i32, u32, i64,
/// usize or bool.
#[derive(Clone, Copy, Debug)]
pub struct ValueOrNumber<'g>(Side<'g>);

#[derive(Clone, Copy, Debug)]
enum Side<'g> {
    Value(Value<'g>),
    /// With the dtype that it has where no value gives it one.
    Number(Scalar, DType),
}

impl<'g> ValueOrNumber<'g> {
    pub(super) fn value(self) -> Option<Value<'g>> {
        if let Side::Value(value) = self.0 { Some(value) } else { None }
    }
}

impl<'g> From<Value<'g>> for ValueOrNumber<'g> {
    fn from(value: Value<'g>) -> Self {
        Self(Side::Value(value))
    }
}

macro_rules! numbers {
    ($($rust:ty => $kind:ident as $dtype:ident),*) => {$(
        impl From<$rust> for ValueOrNumber<'_> {
            fn from(number: $rust) -> Self {
                Self(Side::Number(Scalar::$kind(number.into()), DType::$dtype))
            }
        }
    )*};
}
numbers! {
    half::f16 => Float as F16, f32 => Float as F32, f64 => Float as F32,
    i32 => Int as I64, u32 => Int as I64, i64 => Int as I64, bool => Int as Bool
}

impl From<usize> for ValueOrNumber<'_> {
    fn from(number: usize) -> Self {
        i64::try_from(number).map_or((number as f64).into(), Self::from)
    }
}

/// The dtypes that an operation takes.
#[derive(Clone, Copy)]
pub(super) enum Takes {
    Floats,
    Numbers,
    /// What a matrix product takes.
    Factors,
    Integers,
    Bools,
    Bits,
    Anything,
}

impl Takes {
    pub(super) fn check(self, program: &Program, operand: &Operand) -> Checked<()> {
        self.check_as(program.dtype(operand), operand.shape())
    }

    pub(super) fn check_value(self, value: Value<'_>) -> Checked<()> {
        self.check_as(value.dtype(), &value.shape())
    }

    fn check_as(self, dtype: DType, shape: &[usize]) -> Checked<()> {
        let wanted = match self {
            Self::Floats if !dtype.is_float() => "floats",
            Self::Factors if matches!(dtype, DType::I64 | DType::Bool) => "floats, or integers of up to 32 bits",
            Self::Integers if !dtype.is_integer() => "integers",
            Self::Bits if dtype.is_float() => "integers or bool",
            Self::Numbers if dtype == DType::Bool => "numbers",
            Self::Bools if dtype != DType::Bool => "bool",
            _ => return Ok(()),
        };
        Err(format!("it takes {wanted}, not {dtype} {shape:?}"))
    }
}

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident: $function:ident of $takes:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(self) -> Self {
            self.map(stringify!($method), Function::$function, Takes::$takes, &[self.into()])
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $method:ident: $function:ident of $takes:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(self, other: impl Into<ValueOrNumber<'g>>) -> Self {
            self.map(stringify!($method), Function::$function, Takes::$takes, &[self.into(), other.into()])
        }
    )*};
}

/// # Elementwise operations
///
/// A chain of these is one dispatch, or none when it follows a matmul, norm, reduction or gather.
impl<'g> Value<'g> {
    unary! {
        /// The absolute value.
        abs: Abs of Numbers;
        /// `e` to this power.
        exp: Exp of Floats;
        /// The natural logarithm.
        log: Log of Floats;
        /// `exp(x) - 1`, with all of its digits near zero.
        expm1: Expm1 of Floats;
        /// `log(1 + x)`, with all of its digits near zero.
        log1p: Log1p of Floats;
        /// The sine, of radians.
        sin: Sin of Floats;
        /// The cosine, of radians.
        cos: Cos of Floats;
        /// The arctangent.
        atan: Atan of Floats;
        /// The square root.
        sqrt: Sqrt of Floats;
        /// `1 / sqrt(x)`.
        rsqrt: Rsqrt of Floats;
        /// The error function.
        erf: Erf of Floats;
        /// Rounds down.
        floor: Floor of Floats;
        /// Rounds up.
        ceil: Ceil of Floats;
        /// Rounds to the nearest integer, and a half to the even one.
        round: Round of Floats;
        /// `max(x, 0)`.
        relu: Relu of Numbers;
        /// The exact GELU, `x * (1 + erf(x / sqrt(2))) / 2`.
        gelu: Gelu of Floats;
        /// GELU's approximation by `tanh`.
        gelu_tanh: GeluTanh of Floats;
        /// `x * sigmoid(x)`.
        silu: Silu of Floats;
        /// `1 / (1 + exp(-x))`.
        sigmoid: Sigmoid of Floats;
        /// The hyperbolic tangent.
        tanh: Tanh of Floats;
        /// `log(1 + exp(x))`.
        softplus: Softplus of Floats;
        /// `x * tanh(softplus(x))`.
        mish: Mish of Floats;
        /// `x * clamp(x / 6 + 0.5, 0, 1)`.
        hard_swish: HardSwish of Floats;
    }

    binary! {
        /// This to the power of `other`. A negative base takes whole exponents.
        pow: Pow of Numbers;
        /// The smaller of the two, or NaN if either is.
        minimum: Minimum of Anything;
        /// The larger of the two, or NaN if either is.
        maximum: Maximum of Anything;
        /// `==`, as bools.
        equal: Equal of Anything;
        /// `!=`, as bools.
        not_equal: NotEqual of Anything;
        /// `<`, as bools.
        less: Less of Anything;
        /// `<=`, as bools.
        less_equal: LessEqual of Anything;
    }

    /// `>`, as bools.
    #[track_caller]
    pub fn greater(self, other: impl Into<ValueOrNumber<'g>>) -> Self {
        self.map("greater", Function::Less, Takes::Anything, &[other.into(), self.into()])
    }

    /// `>=`, as bools.
    #[track_caller]
    pub fn greater_equal(self, other: impl Into<ValueOrNumber<'g>>) -> Self {
        self.map("greater_equal", Function::LessEqual, Takes::Anything, &[other.into(), self.into()])
    }

    /// `x` where it is positive, and `slope * x` elsewhere.
    #[track_caller]
    pub fn leaky_relu(self, slope: f32) -> Self {
        self.map("leaky_relu", Function::LeakyRelu, Takes::Floats, &[self.into(), slope.into()])
    }

    /// `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
    #[track_caller]
    pub fn elu(self, alpha: f32) -> Self {
        self.map("elu", Function::Elu, Takes::Floats, &[self.into(), alpha.into()])
    }

    /// Limits each element to `low..=high`.
    #[track_caller]
    pub fn clamp(self, low: impl Into<ValueOrNumber<'g>>, high: impl Into<ValueOrNumber<'g>>) -> Self {
        let raised = self.map("clamp", Function::Maximum, Takes::Numbers, &[self.into(), low.into()]);
        self.map("clamp", Function::Minimum, Takes::Numbers, &[raised.into(), high.into()])
    }

    /// `if_true` where this bool is true, and `if_false` elsewhere. Two plain integers give i64,
    /// two bools give bool, two f16 give f16, and any other two numbers give f32.
    #[track_caller]
    pub fn select(self, if_true: impl Into<ValueOrNumber<'g>>, if_false: impl Into<ValueOrNumber<'g>>) -> Self {
        let sides = [self.into(), if_true.into(), if_false.into()];
        self.graph.build("select", &values(&sides), |program, operands, origin| {
            Takes::Bools.check(program, &operands[0])?;
            let dtype = match (sides[1].0, sides[2].0) {
                (Side::Number(_, a), Side::Number(_, b)) if a == b => a,
                (Side::Number(..), Side::Number(..)) => DType::F32,
                _ => common_dtype(program, &operands[1..])?,
            };
            Ok(program.apply(Function::Select, &arguments(&sides, operands, dtype)?, dtype, origin))
        })
    }

    /// Converts to another dtype, as Rust's `as` does: a float rounds to the nearest float, or
    /// towards zero to the nearest integer in range (NaN gives 0), and an integer keeps its low
    /// bits. Anything but zero is true.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Self {
        self.derive("cast", |program, x, origin| Ok(program.cast(x.clone(), dtype, origin)))
    }

    /// In the dtype that arithmetic on it is done in, so that the steps after it neither overflow nor round early.
    pub(crate) fn widened(self) -> Self {
        self.cast(self.dtype().widened())
    }

    /// The same bits as another dtype of their size.
    #[cfg(any(test, feature = "onnx"))]
    pub(crate) fn reinterpret(self, dtype: DType) -> Self {
        self.derive("reinterpret", |program, x, origin| {
            Ok(program.apply(Function::Reinterpret, &[Argument::Tensor(x.clone())], dtype, origin))
        })
    }

    /// Applies `function` to `sides`, of which at least one is a value.
    #[track_caller]
    pub(super) fn map(self, name: &'static str, function: Function, takes: Takes, sides: &[ValueOrNumber<'g>]) -> Self {
        self.graph.build(name, &values(sides), |program: &mut Program, operands: &[Operand], origin: Origin| {
            let dtype = common_dtype(program, operands)?;
            takes.check(program, &operands[0])?;
            let compares =
                matches!(function, Function::Equal | Function::NotEqual | Function::Less | Function::LessEqual);
            let result = if compares { DType::Bool } else { dtype };
            // An f16 is compared with the f16 nearest to a number, or `x == 0.1` would never hold.
            let rounded = |argument| match argument {
                Argument::Number(number, dtype) if compares => Argument::Number(number.cast(dtype), dtype),
                other => other,
            };
            let arguments: Vec<_> = arguments(sides, operands, dtype)?.into_iter().map(rounded).collect();
            Ok(program.apply(function, &arguments, result, origin))
        })
    }
}

fn values<'g>(sides: &[ValueOrNumber<'g>]) -> Vec<Value<'g>> {
    sides.iter().copied().filter_map(ValueOrNumber::value).collect()
}

/// Broadcasts the operands among `sides` to one shape, and gives the numbers `dtype`.
fn arguments(sides: &[ValueOrNumber<'_>], operands: &[Operand], dtype: DType) -> Checked<Vec<Argument>> {
    let shape = operands.iter().try_fold(Vec::new(), |shape, operand| axes::broadcast(&shape, operand.shape()))?;
    let mut operands = operands.iter().filter_map(|operand| Some(operand.viewed(operand.layout.broadcast(&shape)?)));
    let argument = |side: &ValueOrNumber<'_>| match side.0 {
        Side::Value(_) => Ok(Argument::Tensor(operands.next().expect("each value has an operand"))),
        Side::Number(number, _) if dtype.is_float() || number.cast(dtype).float() == number.float() => {
            Ok(Argument::Number(number, dtype))
        }
        Side::Number(number, _) => Err(format!("the number {} does not fit {dtype} {shape:?}", number.float())),
    };
    sides.iter().map(argument).collect()
}
