//! Asks the hub for one file.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

use crate::error::{Error, Result};
use crate::progress::{Listener, Progress, Task};

const MOST_REDIRECTS: usize = 8;

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// What the hub says of a file.
pub(super) struct Remote {
    agent: Agent,
    url: String,
    /// Where the bytes are, and the header that they may need.
    location: String,
    authorization: Option<String>,
    pub exists: bool,
    pub commit: Option<String>,
    pub etag: Option<String>,
    size: Option<u64>,
}

fn header(response: &Response<ureq::Body>, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.trim_start_matches("W/").trim_matches('"').to_owned())
}

fn escaped(text: &str) -> String {
    percent_encoding::utf8_percent_encode(
        text,
        const { &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_') },
    )
    .to_string()
}

fn patience() -> Duration {
    Duration::from_secs(
        variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok()).unwrap_or(30).into(),
    )
}

fn agent() -> Agent {
    // The system's certificates, so that this works behind a company's proxy.
    let config =
        Agent::config_builder().tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
    config.timeout_connect(Some(patience())).timeout_recv_response(Some(patience())).build().new_agent()
}

fn authorized<B>(request: ureq::RequestBuilder<B>, authorization: Option<&String>) -> ureq::RequestBuilder<B> {
    authorization.into_iter().fold(request, |request, value| request.header("Authorization", value))
}

pub(super) fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

impl Remote {
    pub fn find(model: &str, revision: &str, name: &str, token: Option<&str>) -> Result<Self> {
        let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()).trim_end_matches('/').to_owned();
        let path: Vec<String> = name.split('/').map(escaped).collect();
        let url = format!("{hub}/{model}/resolve/{}/{}", escaped(revision), path.join("/"));
        let authorization = token.map(|token| format!("Bearer {token}"));
        let mut remote = Self {
            agent: agent(),
            location: url.clone(),
            url,
            authorization,
            exists: true,
            commit: None,
            etag: None,
            size: None,
        };
        if is_offline() {
            return Err(remote.error("it is not in the cache, and HF_HUB_OFFLINE is set"));
        }
        // The hub names the commit in its redirect, so each is followed by hand.
        for _ in 0..MOST_REDIRECTS {
            let request = authorized(remote.agent.head(&remote.location), remote.authorization.as_ref());
            let response = request.config().max_redirects(0).http_status_as_error(false).build().call();
            let response = response.map_err(|error| remote.error(error))?;
            remote.commit = header(&response, "x-repo-commit").or(remote.commit);
            remote.etag = header(&response, "x-linked-etag").or(remote.etag).or(header(&response, "etag"));
            let length = header(&response, "content-length").filter(|_| response.status() == StatusCode::OK);
            remote.size =
                header(&response, "x-linked-size").or(length).and_then(|size| size.parse().ok()).or(remote.size);
            match (response.status(), header(&response, "location")) {
                (status, Some(path)) if status.is_redirection() && path.starts_with('/') => {
                    remote.location = format!("{}{path}", hub.splitn(4, '/').take(3).collect::<Vec<_>>().join("/"));
                }
                // The bytes are on another host, which is not given the token.
                (status, Some(location)) if status.is_redirection() => {
                    return Ok(Self {
                        authorization: remote.authorization.filter(|_| location.starts_with(&format!("{hub}/"))),
                        location,
                        ..remote
                    });
                }
                (status @ (StatusCode::OK | StatusCode::NOT_FOUND), _) => {
                    return Ok(Self { exists: status == StatusCode::OK, ..remote });
                }
                (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => {
                    return Err(remote.error(format!(
                        "{status}. There is no such model, or it is private or gated and needs HF_TOKEN"
                    )));
                }
                (status, _) => return Err(remote.error(status)),
            }
        }
        Err(remote.error(format!("more than {MOST_REDIRECTS} redirects")))
    }

    pub fn error(&self, reason: impl ToString) -> Error {
        Error::Download { url: self.url.clone(), reason: reason.to_string() }
    }

    pub fn copy_to(&self, file: &mut impl Write, listener: &mut Listener) -> Result<()> {
        let response = authorized(self.agent.get(&self.location), self.authorization.as_ref()).call();
        let body = response.map_err(|error| self.error(error))?.into_body();
        let (size, mut done, mut body) = (self.size.or(body.content_length()), 0, body.into_reader());
        // ureq can limit only the time of a whole body, so a stall is noticed from another thread.
        let (sender, pieces) = mpsc::sync_channel(16);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 18];
            while sender.send(body.read(&mut buffer).map(|len| buffer[..len].to_vec())).is_ok() {}
        });
        loop {
            listener(Progress { task: Task::Downloading, done, total: size.unwrap_or(0).max(done) });
            let piece =
                pieces.recv_timeout(patience()).map_err(|_| self.error(format!("it stalled after {done} bytes")))?;
            match (piece.map_err(|error| self.error(error))?, size) {
                (piece, _) if !piece.is_empty() => {
                    done += file.write_all(&piece).map(|()| piece.len() as u64).map_err(|error| self.error(error))?
                }
                (_, Some(size)) if size != done => {
                    return Err(self.error(format!("it ended after {done} of {size} bytes")));
                }
                _ => return Ok(()),
            }
        }
    }
}
