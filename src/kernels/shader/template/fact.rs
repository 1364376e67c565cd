//! The values that templates are filled with.

use std::sync::Arc;

use minijinja::Value;

/// Unlike a [`Value`], it is plain data that can key a pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fact {
    None,
    Bool(bool),
    Int(i64),
    Text(Arc<str>),
    List(Arc<[Fact]>),
    Record(Arc<[(&'static str, Fact)]>),
}

/// A [`Fact::Record`], as `record! { name, lanes => 4 }`.
macro_rules! record {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($($name:ident $(=> $value:expr)?),* $(,)?) => {
        $crate::kernels::shader::Fact::Record([$((stringify!($name), record!(@value $name $($value)?).into())),*].into())
    };
}
pub(crate) use record;

impl From<&Fact> for Value {
    fn from(fact: &Fact) -> Self {
        match fact {
            Fact::None => ().into(),
            Fact::Bool(flag) => (*flag).into(),
            Fact::Int(number) => (*number).into(),
            Fact::Text(text) => text.into(),
            Fact::List(items) => items.iter().collect(),
            Fact::Record(fields) => Self::from_pairs(fields.iter().map(|(name, own)| (*name, own))),
        }
    }
}

impl From<bool> for Fact {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<usize> for Fact {
    fn from(number: usize) -> Self {
        Self::Int(number as i64)
    }
}

impl From<&str> for Fact {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Fact {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Fact {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::None, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Fact {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect::<Vec<_>>().into())
    }
}
