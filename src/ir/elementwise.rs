//! Operations on each element.

use super::{Array, Backward, Checked, Function, Graph, Operation, Takes, TensorType, Value, axes};
use crate::tensor::{DType, Scalar};

/// A function of inputs that all have one shape.
#[derive(Clone, Debug)]
pub(crate) struct Elementwise {
    pub function: Function,
    /// The inputs take the tensors' places, in order.
    pub arguments: Vec<Argument<()>>,
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument<T> {
    Tensor(T),
    Number(Scalar, DType),
}

impl<T> Argument<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Argument<U> {
        match self {
            Self::Tensor(tensor) => Argument::Tensor(change(tensor)),
            Self::Number(number, dtype) => Argument::Number(number, dtype),
        }
    }
}

impl Operation for Elementwise {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([TensorType::new(self.dtype, &*inputs[0].shape)])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let element = |index: usize| {
            let mut inputs = inputs.iter();
            let argument = |argument: &Argument<()>| match *argument {
                Argument::Tensor(()) => inputs.next().expect("each tensor has an input")[index],
                Argument::Number(number, dtype) => number.cast(dtype.widened()),
            };
            self.function.of(&Vec::from_iter(self.arguments.iter().map(argument)), self.dtype)
        };
        Ok([(0..result.len()).map(element).collect()])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let (dy, y, mut inputs) = (at.gradients[0].widened(), at.results[0].widened(), at.inputs.iter());
        let argument = |argument: &Argument<()>| match *argument {
            Argument::Tensor(()) => inputs.next().expect("each tensor has an input").widened(),
            Argument::Number(number, dtype) => dy.graph.number(dtype.widened(), number.float()),
        };
        let arguments = Vec::from_iter(self.arguments.iter().map(argument));
        let tensors = (0..arguments.len()).filter(|&place| matches!(self.arguments[place], Argument::Tensor(())));
        for (input, place) in tensors.enumerate() {
            if at.wants(input)
                && let Some(gradient) = self.function.gradient(place, &arguments, y, dy, at.inputs.len() == 1)?
            {
                at.give(input, || gradient)?;
            }
        }
        Ok(())
    }
}

/// A tensor of rank 0.
#[derive(Clone, Debug)]
pub(crate) struct Number(pub Scalar, pub DType);

impl Operation for Number {
    fn infer(&self, _: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([TensorType::new(self.1, [])])
    }

    fn evaluate(&self, _: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        Ok([vec![self.0]])
    }

    fn gradient(&self, _: &mut Backward) -> Checked<()> {
        Ok(())
    }
}

impl Graph {
    pub(crate) fn number(&self, dtype: DType, value: f64) -> Value<'_> {
        self.compose("number", &[], || self.apply(Number(Scalar::Float(value).cast(dtype), dtype), &[]))[0]
    }

    /// Applies `function` to arguments of one shape.
    pub(crate) fn map(&self, function: Function, arguments: &[Argument<Value>], dtype: DType) -> Checked<Value<'_>> {
        let mut inputs = Vec::new();
        let arguments = arguments.iter().map(|argument| argument.map(|value| inputs.push(value))).collect();
        Ok(self.apply(Elementwise { function, arguments, dtype }, &inputs)?[0])
    }
}

/// The other operand of an elementwise operation: a [`Value`], or an f16, f32, f64, i32, u32, i64,
/// usize or bool.
#[derive(Clone, Copy, Debug)]
pub struct ValueOrNumber<'g>(
    /// A number has the dtype that it takes where no value gives it one.
    Argument<Value<'g>>,
);

impl<'g> ValueOrNumber<'g> {
    pub(crate) fn value(self) -> Option<Value<'g>> {
        if let Argument::Tensor(value) = self.0 { Some(value) } else { None }
    }
}

impl<'g> From<Value<'g>> for ValueOrNumber<'g> {
    fn from(value: Value<'g>) -> Self {
        Self(Argument::Tensor(value))
    }
}

macro_rules! numbers {
    ($($rust:ty => $kind:ident as $dtype:ident),*) => {$(
        impl From<$rust> for ValueOrNumber<'_> {
            fn from(number: $rust) -> Self {
                Self(Argument::Number(Scalar::$kind(number.into()), DType::$dtype))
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
/// A chain of these is one dispatch, and usually none when it follows a matmul, norm, reduction or gather.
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
        let operands = [self.into(), if_true.into(), if_false.into()];
        let inputs = values(&operands);
        self.compose("select", &inputs, || {
            Takes::Bools.check(&self.of())?;
            let dtype = match (operands[1].0, operands[2].0) {
                (Argument::Number(_, a), Argument::Number(_, b)) => {
                    if a == b {
                        a
                    } else {
                        DType::F32
                    }
                }
                _ => inputs[1].of().common_dtype(&[&inputs[inputs.len() - 1].of()])?,
            };
            self.graph.map(Function::Select, &arguments(&operands, dtype)?, dtype)
        })
    }

    /// Converts to another dtype, as Rust's `as` does: a float rounds to the nearest float, or
    /// towards zero to the nearest integer in range (NaN gives 0), and an integer keeps its low
    /// bits. Anything but zero is true.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Self {
        self.compose("cast", &[], || match self.dtype() == dtype {
            true => Ok(self),
            false => self.graph.map(Function::Cast, &[Argument::Tensor(self)], dtype),
        })
    }

    /// In the dtype that arithmetic on it is done in, so that the steps after it neither overflow nor round early.
    pub(crate) fn widened(self) -> Self {
        self.cast(self.dtype().widened())
    }

    /// The same bits as another dtype of their size.
    pub(crate) fn reinterpret(self, dtype: DType) -> Self {
        self.compose("reinterpret", &[], || self.graph.map(Function::Reinterpret, &[Argument::Tensor(self)], dtype))
    }

    /// Applies `function` to `all` its operands, of which at least one is a value.
    #[track_caller]
    pub(crate) fn map(self, name: &'static str, function: Function, takes: Takes, all: &[ValueOrNumber<'g>]) -> Self {
        let inputs = values(all);
        self.compose(name, &inputs, || {
            let first = inputs[0].of();
            inputs[1..].iter().try_for_each(|other| first.common_dtype(&[&other.of()]).map(drop))?;
            takes.check(&first)?;
            let mut arguments = arguments(all, first.dtype)?;
            if !function.compares() {
                return self.graph.map(function, &arguments, first.dtype);
            }
            // An f16 is compared with the f16 nearest to a number, or `x == 0.1` would never hold.
            for argument in &mut arguments {
                if let Argument::Number(number, dtype) = argument {
                    *number = number.cast(*dtype);
                }
            }
            self.graph.map(function, &arguments, DType::Bool)
        })
    }
}

fn values<'g>(operands: &[ValueOrNumber<'g>]) -> Vec<Value<'g>> {
    operands.iter().copied().filter_map(ValueOrNumber::value).collect()
}

/// Broadcasts the values to one shape, and gives the numbers `dtype`.
fn arguments<'g>(operands: &[ValueOrNumber<'g>], dtype: DType) -> Checked<Vec<Argument<Value<'g>>>> {
    let shape = values(operands).iter().try_fold(Vec::new(), |shape, value| axes::broadcast(&shape, &value.shape()))?;
    let argument = |operand: &ValueOrNumber<'g>| match operand.0 {
        Argument::Tensor(value) => Ok(Argument::Tensor(value.broadcast_to(&shape))),
        Argument::Number(number, _) if dtype.is_float() || number.cast(dtype).float() == number.float() => {
            Ok(Argument::Number(number, dtype))
        }
        Argument::Number(number, _) => Err(format!("the number {} does not fit {dtype} {shape:?}", number.float())),
    };
    operands.iter().map(argument).collect()
}
