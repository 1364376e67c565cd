//! Whole models and the jobs that they do.

#[cfg(feature = "text")]
pub(crate) mod embedding;
#[cfg(feature = "llm")]
pub(crate) mod language;
