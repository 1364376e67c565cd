//! `background.rs` for a browser, where nothing blocks and a dropped future simply stops.

use crate::error::Result;

pub(crate) use std::any::Any as MaybeSend;

/// Does `work` in place. On native targets it gets a thread of its own.
pub async fn unblock<T>(work: impl AsyncFnOnce() -> T) -> T {
    work().await
}

pub(crate) fn ensure_wanted() -> Result<()> {
    Ok(())
}
