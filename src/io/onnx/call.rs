//! What an operator is given: its inputs and attributes, and a way to read values.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::fault::{Outcome, invalid};
use super::types;
use super::values::{Values, id_of};
use crate::ir::{Graph, Value, axes::resolve as resolve_axis, axes::resolve_distinct as resolve_distinct_axes};
use crate::tensor::{Constant, DType, Scalar, Tensor};

/// What a name stands for.
#[derive(Clone)]
pub(super) enum Held<T> {
    Tensor(T),
    Sequence(Arc<Vec<T>>),
}

impl<T: Clone> Held<T> {
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Held<U> {
        match self {
            Self::Tensor(tensor) => Held::Tensor(change(tensor)),
            Self::Sequence(tensors) => Held::Sequence(Arc::new(tensors.iter().cloned().map(change).collect())),
        }
    }

    pub fn tensors_mut(&mut self) -> &mut [T] {
        match self {
            Self::Tensor(tensor) => std::slice::from_mut(tensor),
            Self::Sequence(tensors) => Arc::make_mut(tensors).as_mut_slice(),
        }
    }
}

#[derive(Clone)]
pub(super) enum Attribute {
    Float(f32),
    Int(i64),
    Text(String),
    Tensor(Constant),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Texts(Vec<String>),
    Other,
}

pub(super) type Attributes = HashMap<String, Attribute>;

/// One use of an operator.
pub(super) struct Call<'a, 'g> {
    pub g: &'g Graph,
    pub opset: i64,
    pub attributes: &'a Attributes,
    pub inputs: Vec<Option<Held<Value<'g>>>>,
    /// For each of the node's outputs, whether it has a name.
    pub wanted: Vec<bool>,
    /// Differs from that of every other use in the run.
    pub draw: (usize, usize),
    pub values: &'a RefCell<Values>,
}

macro_rules! attributes {
    ($($method:ident: $variant:ident($value:ident) -> $type:ty = $result:expr, $kind:literal;)*) => {$(
        pub fn $method(&self, name: &str) -> Outcome<Option<$type>> {
            match self.attributes.get(name) {
                None => Ok(None),
                Some(Attribute::$variant($value)) => Ok(Some($result)),
                Some(_) => invalid(format!("its attribute {name} must be {}", $kind)),
            }
        }
    )*};
}

/// Attributes.
impl<'a> Call<'a, '_> {
    attributes! {
        maybe_int: Int(x) -> i64 = *x, "an integer";
        maybe_float: Float(x) -> f32 = *x, "a float";
        maybe_text: Text(x) -> &'a str = x, "a string";
        tensor: Tensor(x) -> &'a Constant = x, "a tensor";
        ints: Ints(x) -> Vec<i64> = x.clone(), "a list of integers";
        floats: Floats(x) -> Vec<f32> = x.clone(), "a list of floats";
        texts: Texts(x) -> &'a [String] = x, "a list of strings";
    }

    pub fn int(&self, name: &str, default: i64) -> Outcome<i64> {
        Ok(self.maybe_int(name)?.unwrap_or(default))
    }

    pub fn float(&self, name: &str, default: f32) -> Outcome<f32> {
        Ok(self.maybe_float(name)?.unwrap_or(default))
    }

    /// False unless it is given.
    pub fn flag(&self, name: &str) -> Outcome<bool> {
        Ok(self.int(name, 0)? != 0)
    }

    /// One of `choices`, of which the first is the default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Outcome<&'static str> {
        let given = self.maybe_text(name)?.unwrap_or(choices[0]);
        let known = choices.iter().copied().find(|choice| *choice == given);
        known.map_or_else(|| invalid(format!("its {name} is {given:?}, not one of {choices:?}")), Ok)
    }

    /// A number that must be given, and be at least 1.
    pub fn count(&self, name: &str) -> Outcome<usize> {
        match self.maybe_int(name)? {
            Some(count @ 1..) => size(count),
            _ => invalid(format!("its attribute {name} must be given, and be at least 1")),
        }
    }

    pub fn dtype(&self, name: &str, default: DType) -> Outcome<DType> {
        self.maybe_int(name)?.filter(|&element| element != 0).map_or(Ok(default), types::dtype)
    }

    /// The attribute `axis`, as an axis of `x` that is not negative.
    pub fn axis(&self, x: Value<'_>, default: i64) -> Outcome<isize> {
        axis(x, self.int("axis", default)?)
    }
}

/// Inputs.
impl<'g> Call<'_, 'g> {
    pub fn has(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Some(_)))
    }

    pub fn wants(&self, output: usize) -> bool {
        self.wanted.get(output) == Some(&true)
    }

    pub fn optional(&self, index: usize) -> Outcome<Option<Value<'g>>> {
        match self.inputs.get(index) {
            Some(Some(Held::Tensor(value))) => Ok(Some(*value)),
            Some(Some(Held::Sequence(_))) => invalid(format!("its input {index} is a sequence, not a tensor")),
            _ => Ok(None),
        }
    }

    pub fn input(&self, index: usize) -> Outcome<Value<'g>> {
        self.optional(index)?.map_or_else(|| invalid(format!("its input {index} is missing")), Ok)
    }

    /// The first input.
    pub fn x(&self) -> Outcome<Value<'g>> {
        self.input(0)
    }

    pub fn first<const N: usize>(&self) -> Outcome<[Value<'g>; N]> {
        (0..N).try_fold([self.x()?; N], |mut inputs, index| {
            inputs[index] = self.input(index)?;
            Ok(inputs)
        })
    }

    /// At least one.
    pub fn all(&self) -> Outcome<Vec<Value<'g>>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub fn sequence(&self, index: usize) -> Outcome<&[Value<'g>]> {
        match self.inputs.get(index) {
            Some(Some(Held::Sequence(tensors))) => Ok(tensors),
            _ => invalid(format!("its input {index} must be a sequence")),
        }
    }

    /// `x`, plus an input if that is given.
    pub fn plus(&self, x: Value<'g>, index: usize) -> Outcome<Value<'g>> {
        Ok(self.optional(index)?.map_or(x, |bias| x + bias))
    }
}

/// Values. One that depends on the model's inputs costs each run a wait for the device.
impl<'g> Call<'_, 'g> {
    pub fn read(&self, value: Value<'g>) -> Outcome<Tensor> {
        Ok(self.values.borrow_mut().read(&*self.g.so_far()?, id_of(value)?)?)
    }

    /// A step starts over after each read. This keeps the one costly value that it made before them.
    pub fn once(&self, make: impl FnOnce() -> Value<'g>) -> Outcome<Value<'g>> {
        let saved = self.values.borrow().saved;
        let value = saved.map_or_else(make, |id| self.g.value(id));
        self.values.borrow_mut().saved = Some(id_of(value)?);
        Ok(value)
    }

    /// The value, if it is free to read, and does not follow the trips of a loop that waits.
    pub fn known(&self, value: Value<'g>) -> Outcome<Option<Tensor>> {
        Ok(self.values.borrow_mut().constant(&*self.g.so_far()?, id_of(value)?)?)
    }

    pub fn read_one(&self, value: Value<'g>) -> Outcome<Scalar> {
        match value.len() {
            1 => Ok(self.read(value)?.get(0)),
            _ => invalid(format!("one number was expected, not {} {:?}", value.dtype(), value.shape())),
        }
    }

    pub fn read_ints(&self, index: usize) -> Outcome<Vec<i64>> {
        match self.input(index)? {
            list if list.dtype().is_integer() && list.rank() <= 1 => {
                Ok(self.read(list)?.scalars().map(Scalar::int).collect())
            }
            other => invalid(format!(
                "its input {index} must be a list of integers, not {} {:?}",
                other.dtype(),
                other.shape()
            )),
        }
    }

    /// A list that older opsets give as an attribute, and newer ones as an input.
    pub fn list(&self, name: &str, index: usize) -> Outcome<Option<Vec<i64>>> {
        if self.has(index) { self.read_ints(index).map(Some) } else { self.ints(name) }
    }

    pub fn required_list(&self, name: &str, index: usize) -> Outcome<Vec<i64>> {
        self.list(name, index)?.map_or_else(|| invalid(format!("it has no {name}")), Ok)
    }

    /// An attribute that is a list, as a vector of f32 or i64.
    pub fn numbers(&self, name: &str) -> Outcome<Value<'g>> {
        let (dtype, all): (_, Vec<Scalar>) = match self.attributes.get(name) {
            Some(Attribute::Floats(all)) => (DType::F32, all.iter().map(|&own| Scalar::Float(own.into())).collect()),
            Some(Attribute::Ints(all)) => (DType::I64, all.iter().map(|&own| Scalar::Int(own)).collect()),
            _ => return invalid(format!("its attribute {name} must be given, and be a list of numbers")),
        };
        Ok(self.g.table(dtype, all.into_iter()))
    }

    /// An i64 vector.
    pub fn vector(&self, values: impl IntoIterator<Item = usize>) -> Value<'g> {
        self.g.table(DType::I64, values.into_iter().map(|value| Scalar::Int(value as i64)))
    }
}

/// An axis of `x`, counted from the first.
pub(super) fn axis(x: Value<'_>, axis: i64) -> Outcome<isize> {
    Ok(resolve_axis(signed(axis), &x.shape())? as isize)
}

/// Distinct axes of `x`, or all of them.
pub(super) fn axes(x: Value<'_>, given: Option<Vec<i64>>) -> Outcome<Vec<isize>> {
    let Some(given) = given else { return Ok((0..x.rank() as isize).collect()) };
    let given: Vec<isize> = given.into_iter().map(signed).collect();
    Ok(resolve_distinct_axes(&given, &x.shape())?.into_iter().map(|axis| axis as isize).collect())
}

/// The axes of `x` that are named at least once, or all of them, in ascending order.
pub(super) fn set_of_axes(x: Value<'_>, given: Option<Vec<i64>>) -> Outcome<Vec<isize>> {
    let named: Option<Vec<isize>> = given.map(|all| all.into_iter().map(|own| axis(x, own)).collect()).transpose()?;
    Ok((0..x.rank() as isize).filter(|axis| named.as_ref().is_none_or(|named| named.contains(axis))).collect())
}

pub(super) fn signed(number: i64) -> isize {
    number.clamp(i32::MIN.into(), i32::MAX.into()) as isize
}

pub(super) fn size(number: i64) -> Outcome<usize> {
    match i32::try_from(number).map(usize::try_from) {
        Ok(Ok(size)) => Ok(size),
        _ if number > 0 => invalid(format!("a size of {number} is past the limit of {}", i32::MAX)),
        _ => invalid(format!("{number} cannot be a size")),
    }
}

pub(super) fn sizes(numbers: &[i64]) -> Outcome<Vec<usize>> {
    numbers.iter().copied().map(size).collect()
}

/// The shape of a tensor that must have `N` axes.
pub(super) fn dims<const N: usize>(x: Value<'_>) -> Outcome<[usize; N]> {
    x.shape().try_into().or_else(|shape| invalid(format!("a tensor of rank {N} was expected, not {shape:?}")))
}

/// The shape of a tensor that must have at least `rank` axes.
pub(super) fn shape_of(x: Value<'_>, rank: usize) -> Outcome<Vec<usize>> {
    match x.shape() {
        shape if shape.len() >= rank => Ok(shape),
        shape => invalid(format!("a tensor of rank {rank} or more was expected, not {shape:?}")),
    }
}
