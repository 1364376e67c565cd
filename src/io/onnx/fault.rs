//! Why a part of a model cannot be taken. Whoever knows which part adds its name.

use crate::error::Error;

pub(super) type Outcome<T> = Result<T, Fault>;

#[derive(Debug)]
pub(super) enum Fault {
    Invalid(String),
    Unsupported(String),
    Other(Error),
}

pub(super) fn invalid<T>(reason: impl Into<String>) -> Outcome<T> {
    Err(Fault::Invalid(reason.into()))
}

pub(super) fn unsupported<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Fault::Unsupported(what.into()))
}

impl Fault {
    pub fn at(self, part: &str) -> Error {
        match self {
            Self::Invalid(reason) => Error::in_model(part.to_owned(), reason),
            Self::Unsupported(what) => Error::unsupported(part, format!("it needs {what}")),
            Self::Other(error) => error,
        }
    }
}

/// The reason of a shape rule.
impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Invalid(reason)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
