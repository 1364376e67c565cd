//! Asks the hub for one file.

use std::io::Read;
use std::path::Path;
use std::sync::mpsc;

use aws_lc_rs::digest;
use ureq::Body;
use ureq::http::{Method, Response, StatusCode};

use super::http::{Failure, ask, header, patience, persistently, variable};
use crate::error::{Error, Result};
use crate::progress::{Listener, Progress, Task};
use crate::saving::save_with;

const MOST_REDIRECTS: usize = 8;

/// What the hub says of a file.
#[derive(Default)]
pub(super) struct Remote {
    url: String,
    /// Its last address on the hub. That may lead on to another host, by a link that soon expires.
    location: String,
    token: Option<String>,
    pub exists: bool,
    pub commit: Option<String>,
    pub etag: Option<String>,
    size: Option<u64>,
    /// The hub gives it for large files.
    sha256: Option<String>,
}

fn escaped(text: &str) -> String {
    percent_encoding::utf8_percent_encode(
        text,
        const { &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_') },
    )
    .to_string()
}

pub(super) fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

/// Why the hub gives no file, unless it is only that the model lacks this one.
fn refusal(response: &Response<Body>) -> Option<String> {
    let cause = match (response.status().as_u16(), header(response, "x-error-code").as_deref()) {
        (_, Some("RevisionNotFound")) => "The model has no such branch, tag or commit".into(),
        (_, Some("GatedRepo")) => "The model is gated: accept its terms on the hub. Then it needs HF_TOKEN".into(),
        (401 | 403, _) | (_, Some("RepoNotFound")) => {
            "There is no such folder or model, or the model is private and needs HF_TOKEN".into()
        }
        (200..=399 | 404, _) => return None,
        _ => header(response, "x-error-message").unwrap_or("The hub refused it".into()),
    };
    Some(format!("{}. {cause}", response.status()))
}

impl Remote {
    pub fn find(model: &str, revision: &str, name: &str, token: Option<&str>) -> Result<Self> {
        let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()).trim_end_matches('/').to_owned();
        let origin = hub.splitn(4, '/').take(3).collect::<Vec<_>>().join("/") + "/";
        let path: Vec<String> = name.split('/').map(escaped).collect();
        let url = format!("{hub}/{model}/resolve/{}/{}", escaped(revision), path.join("/"));
        let mut remote = Self { location: url.clone(), url, token: token.map(str::to_owned), ..Self::default() };
        if is_offline() {
            return Err(remote.error("it is not in the cache, and HF_HUB_OFFLINE is set"));
        }
        // The hub names the commit in its redirect, so each is followed by hand.
        for _ in 0..MOST_REDIRECTS {
            let response = persistently(|| ask(Method::HEAD, &remote.location, token, 0));
            let response = response.map_err(|reason| remote.error(reason))?;
            refusal(&response).map_or(Ok(()), |reason| Err(remote.error(reason)))?;
            let (status, given) = (response.status(), |name| header(&response, name));
            let of_the_file = |name| given(name).filter(|_| status.is_success());
            remote.commit = given("x-repo-commit").or(remote.commit);
            remote.etag = given("x-linked-etag").or(remote.etag).or(of_the_file("etag"));
            remote.sha256 = given("x-linked-etag").filter(|etag| etag.len() == 64).or(remote.sha256);
            let size = given("x-linked-size").or(of_the_file("content-length"));
            remote.size = size.and_then(|size| size.parse().ok()).or(remote.size);
            let Some(location) = given("location").filter(|_| status.is_redirection()) else {
                return Ok(Self { exists: status != StatusCode::NOT_FOUND, ..remote });
            };
            match location.strip_prefix('/').or(location.strip_prefix(&origin)) {
                Some(path) => remote.location = format!("{origin}{path}"),
                None => return Ok(Self { exists: true, ..remote }),
            }
        }
        Err(remote.error(format!("more than {MOST_REDIRECTS} redirects")))
    }

    pub fn error(&self, reason: impl ToString) -> Error {
        Error::Download { url: self.url.clone(), reason: reason.to_string() }
    }

    /// After a break, it goes on from where it was, for as long as that gains bytes.
    pub fn download(&self, path: &Path, listener: &mut Listener) -> Result<()> {
        save_with(path, |file| {
            let (mut done, mut hash) = (0, digest::Context::new(&digest::SHA256));
            let mut keep = |bytes: &[u8]| {
                hash.update(bytes);
                file.write_all(bytes).map_err(|error| Failure::Lasting(format!("writing {}: {error}", path.display())))
            };
            let mut attempt = || match (done, self.copy_the_rest(&mut keep, &mut done, listener)) {
                (before, Err(Failure::Passing(_))) if done > before => Ok(false),
                (_, outcome) => outcome.map(|()| true),
            };
            while !persistently(&mut attempt).map_err(|reason| self.error(reason))? {}
            let found: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            match &self.sha256 {
                Some(wanted) if !wanted.eq_ignore_ascii_case(&found) => {
                    Err(self.error(format!("it is damaged: its SHA-256 is {found}, and should be {wanted}")))
                }
                _ => Ok(()),
            }
        })
    }

    fn copy_the_rest(
        &self,
        keep: &mut impl FnMut(&[u8]) -> Result<(), Failure>,
        done: &mut u64,
        listener: &mut Listener,
    ) -> Result<(), Failure> {
        let response = ask(Method::GET, &self.location, self.token.as_deref(), *done)?;
        let goes_on = header(&response, "content-range").is_some_and(|own| own.starts_with(&format!("bytes {done}-")));
        // A server need not heed a range.
        let mut at = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT if goes_on => *done,
            status => return Err(Failure::Lasting(refusal(&response).unwrap_or(status.to_string()))),
        };
        let size = self.size.or(response.body().content_length().map(|len| at.saturating_add(len)));
        let pieces = pieces(response.into_body());
        loop {
            listener(Progress { task: Task::Downloading, done: *done, total: size.unwrap_or(0).max(*done) });
            let piece = pieces.recv_timeout(patience());
            let piece = piece.map_err(|_| Failure::Passing(format!("it stalled after {done} bytes")))?;
            let piece = piece.map_err(|error| Failure::Passing(format!("it broke off after {done} bytes: {error}")))?;
            let fresh = &piece[done.saturating_sub(at).min(piece.len() as u64) as usize..];
            at += piece.len() as u64;
            match size {
                Some(size) if at > size => return Err(Failure::Lasting(format!("it has more than its {size} bytes"))),
                Some(size) if at < size && piece.is_empty() => {
                    return Err(Failure::Passing(format!("it ended after {at} of {size} bytes")));
                }
                _ if piece.is_empty() => return Ok(()),
                _ => {}
            }
            keep(fresh)?;
            *done += fresh.len() as u64;
        }
    }
}

/// ureq can limit only the time of a whole body, so a stall is noticed from another thread. An empty piece is the end.
fn pieces(body: Body) -> mpsc::Receiver<std::io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let (mut body, mut buffer) = (body.into_reader(), vec![0; 1 << 18]);
        while sender.send(body.read(&mut buffer).map(|len| buffer[..len].to_vec())).is_ok() {}
    });
    pieces
}
