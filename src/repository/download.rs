//! Asks the hub for one file.

use std::io::{Read, Write};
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

fn agent() -> Agent {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok()).unwrap_or(30);
    let patience = Some(Duration::from_secs(seconds.into()));
    // The system's certificates, so that this works behind a company's proxy.
    let config =
        Agent::config_builder().tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
    config.timeout_connect(patience).timeout_recv_response(patience).build().new_agent()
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
        let mut remote =
            Self { agent: agent(), location: url.clone(), url, authorization, exists: true, commit: None, etag: None };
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
        let (total, mut done, mut body) = (body.content_length().unwrap_or(0), 0, body.into_reader());
        loop {
            listener(Progress { task: Task::Downloading, done, total: total.max(done) });
            match std::io::copy(&mut body.by_ref().take(1 << 20), file).map_err(|error| self.error(error))? {
                0 => return Ok(()),
                bytes => done += bytes,
            }
        }
    }
}
