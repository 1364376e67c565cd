//! Whether a session's state can still be trusted.

use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};

/// The failure of a run that had begun to write the state, if there was one. Its clones are the same record, since
/// a recorded run is found to have failed only after the session has let go of it.
#[derive(Clone, Default)]
pub(crate) struct StateFault(Arc<OnceLock<String>>);

impl StateFault {
    pub fn record(&self, cause: &Error) {
        // Every later run reports a lost device as that.
        if !matches!(cause, Error::DeviceLost { .. }) {
            self.0.get_or_init(|| cause.to_string());
        }
    }

    pub fn check(&self) -> Result<()> {
        self.0.get().map_or(Ok(()), |cause| Err(Error::StateSpoiled { cause: cause.clone() }))
    }
}
