//! Downloads one file, from wherever an earlier try or an earlier process stopped.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::mpsc;

use aws_lc_rs::digest;
use ureq::Body;
use ureq::http::{Method, Response, StatusCode};

use super::http::{Client, Failure, header, redirect};
use super::remote::{MOST_REDIRECTS, Remote, refusal, too_many_redirects};
use crate::support::progress::{Listener, Progress, Task};

/// Adds to `partial` until it is whole, and then moves it to `path`. The caller holds the file's lock.
pub(super) fn download(
    client: &Client,
    remote: &Remote,
    [partial, path]: [&Path; 2],
    listener: &mut Listener,
) -> Result<(), Failure> {
    let mut download = Download::open(client, remote, partial)?;
    let was_begun = download.done > 0;
    listener(Progress { task: Task::Downloading, done: 0, total: remote.size.unwrap_or(0) });
    let mut outcome = download.complete(listener);
    // What was there may have been the damaged part.
    if was_begun && (download.is_damaged || outcome.is_ok() && download.differs_from_etag()) {
        download.restart()?;
        outcome = download.complete(listener);
    }
    let is_worth_keeping = !download.is_damaged && download.done > 0;
    let outcome = outcome.and_then(|()| download.file.sync_all().map_err(disk_failure(partial)));
    drop(download);
    if outcome.is_err() && !is_worth_keeping {
        _ = fs::remove_file(partial);
    }
    outcome.and_then(|()| fs::rename(partial, path).map_err(disk_failure(path)))
}

/// For a small file.
pub(super) fn into_memory(client: &Client, remote: &Remote) -> Result<Vec<u8>, Failure> {
    const LONGEST: usize = 1 << 26;
    client.persistently(|| {
        let response = get(client, remote, 0)?;
        if response.status() != StatusCode::OK {
            return Err(unexpected(&response));
        }
        let (pieces, mut bytes) = (pieces(response.into_body()), Vec::new());
        while bytes.len() <= LONGEST {
            match client.receive(&pieces)?.ok_or_else(|| Failure::passing("it stalled"))?.map_err(Failure::passing)? {
                end if end.is_empty() => return Ok(bytes),
                piece => bytes.extend(piece),
            }
        }
        Err(Failure::Lasting(format!(
            "the cache cannot be written, and it is past the limit of {LONGEST} bytes for memory"
        )))
    })
}

/// Asks for the bytes from `from` on, wherever they are.
pub(super) fn get(client: &Client, remote: &Remote, from: u64) -> Result<Response<Body>, Failure> {
    let mut url = remote.location.clone();
    for _ in 0..MOST_REDIRECTS {
        let response = client.ask(Method::GET, &url, from)?;
        let Some(next) = redirect(&url, &response) else { return Ok(response) };
        url = next;
    }
    Err(too_many_redirects())
}

pub(super) fn unexpected(response: &Response<Body>) -> Failure {
    refusal(response).unwrap_or(Failure::Lasting(response.status().to_string()))
}

pub(super) fn disk_failure(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::Disk(format!("writing {}: {error}", path.display()))
}

pub(super) fn hex(digest: digest::Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

struct Download<'a> {
    client: &'a Client,
    remote: &'a Remote,
    path: &'a Path,
    file: File,
    /// The bytes in the file, and their hash.
    done: u64,
    hash: digest::Context,
    /// Whether those cannot be the start of the right file.
    is_damaged: bool,
}

impl<'a> Download<'a> {
    fn open(client: &'a Client, remote: &'a Remote, path: &'a Path) -> Result<Self, Failure> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let (file, hash) = (file.map_err(disk_failure(path))?, digest::Context::new(&digest::SHA256));
        let mut own = Self { client, remote, path, file, done: 0, hash, is_damaged: false };
        let mut buffer = vec![0; 1 << 20];
        while let len @ 1.. = own.file.read(&mut buffer).map_err(disk_failure(path))? {
            own.hash.update(&buffer[..len]);
            own.done += len as u64;
        }
        // With no size, a file that is whole could not be told from one that is not.
        if remote.size.is_none_or(|size| own.done > size) {
            own.restart()?;
        }
        Ok(own)
    }

    fn restart(&mut self) -> Result<(), Failure> {
        (self.done, self.hash, self.is_damaged) = (0, digest::Context::new(&digest::SHA256), false);
        self.file.set_len(0).and_then(|()| self.file.rewind()).map_err(disk_failure(self.path))
    }

    fn damaged(&mut self, reason: String) -> Failure {
        self.is_damaged = true;
        Failure::Lasting(reason)
    }

    /// A mirror may give the SHA-256 only there. Its ETag may be anything, so a whole download is not held to it.
    fn differs_from_etag(&self) -> bool {
        let found = hex(self.hash.clone().finish());
        self.remote.etag.as_ref().is_some_and(|etag| etag.len() == found.len() && !etag.eq_ignore_ascii_case(&found))
    }

    /// After a break, it goes on for as long as that gains bytes.
    fn complete(&mut self, listener: &mut Listener) -> Result<(), Failure> {
        let client = self.client;
        let mut attempt = || match (self.done, self.copy_the_rest(listener)) {
            (before, Err(Failure::Passing(..))) if self.done > before => Ok(false),
            (_, outcome) => outcome.map(|()| true),
        };
        while !client.persistently(&mut attempt)? {}
        listener(Progress { task: Task::Downloading, done: self.done, total: self.done });
        match (&self.remote.sha256, hex(self.hash.clone().finish())) {
            (Some(wanted), found) if !wanted.eq_ignore_ascii_case(&found) => {
                Err(self.damaged(format!("it is damaged: its SHA-256 is {found}, and should be {wanted}")))
            }
            _ => Ok(()),
        }
    }

    fn copy_the_rest(&mut self, listener: &mut Listener) -> Result<(), Failure> {
        if self.remote.size == Some(self.done) {
            return Ok(());
        }
        let response = get(self.client, self.remote, self.done)?;
        let range = header(&response, "content-range").unwrap_or_default();
        // A server need not heed a range.
        let mut at = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT if range.starts_with(&format!("bytes {}-", self.done)) => self.done,
            _ => return Err(unexpected(&response)),
        };
        let size = self.remote.size.or(response.body().content_length().map(|len| at.saturating_add(len)));
        let pieces = pieces(response.into_body());
        loop {
            let (done, piece) = (self.done, self.client.receive(&pieces)?);
            let piece = piece.ok_or_else(|| Failure::passing(format!("it stalled after {done} bytes")))?;
            let piece = piece.map_err(|error| Failure::passing(format!("it broke off after {done} bytes: {error}")))?;
            let fresh = &piece[done.saturating_sub(at).min(piece.len() as u64) as usize..];
            at += piece.len() as u64;
            match size {
                Some(size) if at > size => return Err(self.damaged(format!("it has more than its {size} bytes"))),
                Some(size) if at < size && piece.is_empty() => {
                    return Err(Failure::passing(format!("it ended after {at} of {size} bytes")));
                }
                _ if piece.is_empty() => return Ok(()),
                _ => {}
            }
            self.file.write_all(fresh).map_err(disk_failure(self.path))?;
            self.hash.update(fresh);
            self.done += fresh.len() as u64;
            listener(Progress { task: Task::Downloading, done: self.done, total: size.unwrap_or(0).max(self.done) });
        }
    }
}

/// ureq can limit only the time of a whole body, so a stall is noticed from another thread. An empty piece is the end.
pub(super) fn pieces(body: Body) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let (mut body, mut buffer) = (body.into_reader(), vec![0; 1 << 18]);
        while sender.send(body.read(&mut buffer).map(|len| buffer[..len].to_vec())).is_ok() {}
    });
    pieces
}
