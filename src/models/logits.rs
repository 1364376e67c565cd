//! Refuses logits that are not finite, from which any label or token would be arbitrary.

use crate::Error;

#[cfg(any(feature = "text", feature = "vision", feature = "speech"))]
pub(super) fn check_finite(logits: &[f32]) -> crate::Result<&[f32]> {
    if logits.iter().all(|own| own.is_finite()) { Ok(logits) } else { Err(not_finite("the logits")) }
}

pub(super) fn not_finite(logits: impl Into<String>) -> Error {
    Error::data(logits.into(), "they are not finite. The weights are damaged, or the model needs f32 precision")
}
