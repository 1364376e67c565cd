//! Reads parts of a file on the hub, without downloading it.

use std::io;

use ureq::http::StatusCode;

use super::download::{get, pieces, unexpected};
use super::http::{Client, Failure, header};
use super::remote::Remote;
use crate::io::formats::Contents;

pub(super) struct Ranges {
    pub client: Client,
    pub remote: Remote,
    pub size: u64,
}

impl Ranges {
    /// The rest of the answer is dropped, which closes its connection.
    fn fill(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        let response = get(&self.client, &self.remote, offset)?;
        let range = header(&response, "content-range").unwrap_or_default();
        // A server need not heed a range.
        let mut at = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT if range.starts_with(&format!("bytes {offset}-")) => offset,
            _ => return Err(unexpected(&response)),
        };
        let (pieces, mut done) = (pieces(response.into_body()), 0);
        while done < bytes.len() {
            let piece = self.client.receive(&pieces)?.ok_or_else(|| Failure::passing("it stalled"))?;
            let piece = Some(piece.map_err(Failure::passing)?).filter(|own| !own.is_empty());
            let piece = piece.ok_or_else(|| Failure::passing(format!("it ended after {at} bytes")))?;
            let fresh = &piece[offset.saturating_sub(at).min(piece.len() as u64) as usize..];
            let len = fresh.len().min(bytes.len() - done);
            bytes[done..][..len].copy_from_slice(&fresh[..len]);
            (at, done) = (at + piece.len() as u64, done + len);
        }
        Ok(())
    }
}

impl Contents for Ranges {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let filled = self.client.persistently(|| self.fill(offset, bytes));
        filled.map_err(|failure| io::Error::other(failure.into_error(self.remote.location.clone())))
    }
}
