//! The values that templates are filled with.

use std::sync::Arc;

use minijinja::Value;

/// Unlike a [`Value`], it is plain data that can key a pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Parameter {
    None,
    Bool(bool),
    Int(i64),
    Text(Arc<str>),
    List(Arc<[Parameter]>),
    Record(Arc<[(&'static str, Parameter)]>),
}

/// A [`Parameter::Record`], as `record! { name, lanes => 4 }`.
macro_rules! record {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($($name:ident $(=> $value:expr)?),* $(,)?) => {
        $crate::kernels::shader::Parameter::Record([$((stringify!($name), record!(@value $name $($value)?).into())),*].into())
    };
}
pub(crate) use record;

impl From<&Parameter> for Value {
    fn from(parameter: &Parameter) -> Self {
        match parameter {
            Parameter::None => ().into(),
            Parameter::Bool(flag) => (*flag).into(),
            Parameter::Int(number) => (*number).into(),
            Parameter::Text(text) => text.into(),
            Parameter::List(items) => items.iter().collect(),
            Parameter::Record(fields) => Self::from_pairs(fields.iter().map(|(name, own)| (*name, own))),
        }
    }
}

impl From<bool> for Parameter {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<usize> for Parameter {
    fn from(number: usize) -> Self {
        Self::Int(number as i64)
    }
}

impl From<&str> for Parameter {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Parameter {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Parameter {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::None, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Parameter {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect::<Vec<_>>().into())
    }
}
