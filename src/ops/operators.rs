//! Rust's operators on values.

use std::ops;

use crate::ir::{Function, Takes, Value, ValueOrNumber};

macro_rules! operators {
    ($($(#[$doc:meta])* $operator:ident $method:ident: $function:ident of $takes:ident $(, after $number:ty)*;)*) => {$(
        $(#[$doc])*
        impl<'g, T: Into<ValueOrNumber<'g>>> ops::$operator<T> for Value<'g> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: T) -> Self {
                self.map(stringify!($method), Function::$function, Takes::$takes, &[self.into(), other.into()])
            }
        }

        $(impl<'g> ops::$operator<Value<'g>> for $number {
            type Output = Value<'g>;

            #[track_caller]
            fn $method(self, value: Value<'g>) -> Value<'g> {
                value.map(stringify!($method), Function::$function, Takes::$takes, &[self.into(), value.into()])
            }
        })*
    )*};
}

operators! {
    /// Integers wrap around.
    Add add: Add of Numbers, after f32, after i32;
    /// Integers wrap around.
    Sub sub: Sub of Numbers, after f32, after i32;
    /// Integers wrap around.
    Mul mul: Mul of Numbers, after f32, after i32;
    /// Integer division rounds towards zero, and by zero it gives 0.
    Div div: Div of Numbers, after f32, after i32;
    /// The remainder has the sign of the left operand. An integer's by zero is 0.
    Rem rem: Rem of Numbers;
    /// Of bools, or of the bits of integers.
    BitAnd bitand: And of Bits;
    /// Of bools, or of the bits of integers.
    BitOr bitor: Or of Bits;
    /// Of bools, or of the bits of integers.
    BitXor bitxor: Xor of Bits;
    /// A count that is negative, or past the dtype's width, shifts every bit out.
    Shl shl: ShiftLeft of Integers;
    /// A signed integer keeps its sign. A count that is negative, or past the dtype's width, shifts
    /// every bit out.
    Shr shr: ShiftRight of Integers;
}

macro_rules! assigning {
    ($($operator:ident $method:ident $symbol:tt,)*) => {$(
        impl<'g, T: Into<ValueOrNumber<'g>>> ops::$operator<T> for Value<'g> {
            #[track_caller]
            fn $method(&mut self, other: T) {
                *self = *self $symbol other;
            }
        }
    )*};
}

assigning! {
    AddAssign add_assign +,
    SubAssign sub_assign -,
    MulAssign mul_assign *,
    DivAssign div_assign /,
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.map("neg", Function::Neg, Takes::Numbers, &[self.into()])
    }
}

/// The logical not of bools.
impl ops::Not for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.map("not", Function::Equal, Takes::Bools, &[self.into(), false.into()])
    }
}
