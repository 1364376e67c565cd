//! Asks the hub for one file.

use std::io::{Read, Write};
use std::time::Duration;

use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

use crate::error::{Error, Result};
use crate::progress::{Listener, Progress, Task};

const MOST_REDIRECTS: usize = 8;

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) struct Reply {
    url: String,
    pub commit: Option<String>,
    pub etag: Option<String>,
    response: Response<ureq::Body>,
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

impl Reply {
    pub fn get(model: &str, revision: &str, name: &str, token: Option<&str>) -> Result<Self> {
        let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()).trim_end_matches('/').to_owned();
        let path: Vec<String> = name.split('/').map(escaped).collect();
        let url = format!("{hub}/{model}/resolve/{}/{}", escaped(revision), path.join("/"));
        let failed = |reason: String| Error::Download { url: url.clone(), reason };
        if variable("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
        {
            return Err(failed("it is not in the cache, and HF_HUB_OFFLINE is set".into()));
        }
        let patience = Duration::from_secs(
            variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok()).unwrap_or(30).into(),
        );
        // The system's certificates, so that this works behind a company's proxy.
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        let config = config.timeout_connect(Some(patience)).timeout_recv_response(Some(patience));
        let agent = config.max_redirects(0).http_status_as_error(false).build().new_agent();

        // The hub names the commit in its redirect, so each is followed by hand.
        let (mut next, mut commit, mut etag) = (url.clone(), None, None);
        for _ in 0..MOST_REDIRECTS {
            let token = token.filter(|_| next.starts_with(&format!("{hub}/")));
            let request = token
                .into_iter()
                .fold(agent.get(&next), |request, token| request.header("Authorization", format!("Bearer {token}")));
            let response = request.call().map_err(|error| failed(error.to_string()))?;
            commit = commit.or(header(&response, "x-repo-commit"));
            etag = etag.or(header(&response, "x-linked-etag"));
            next = match (response.status(), header(&response, "location")) {
                (status, Some(location)) if status.is_redirection() && location.starts_with('/') => {
                    format!("{}{location}", next.splitn(4, '/').take(3).collect::<Vec<_>>().join("/"))
                }
                (status, Some(location)) if status.is_redirection() => location,
                (StatusCode::OK | StatusCode::NOT_FOUND, _) => {
                    return Ok(Self { etag: etag.or(header(&response, "etag")), url, commit, response });
                }
                (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => {
                    return Err(failed(format!(
                        "{status}. There is no such model, or it is private or gated and needs HF_TOKEN"
                    )));
                }
                (status, _) => return Err(failed(status.to_string())),
            };
        }
        Err(failed(format!("more than {MOST_REDIRECTS} redirects")))
    }

    pub fn is_missing(&self) -> bool {
        self.response.status() == StatusCode::NOT_FOUND
    }

    pub fn error(&self, reason: impl ToString) -> Error {
        Error::Download { url: self.url.clone(), reason: reason.to_string() }
    }

    pub fn copy_to(&mut self, file: &mut impl Write, listener: &mut Listener) -> Result<()> {
        let mut progress =
            Progress { task: Task::Downloading, done: 0, total: self.response.body().content_length().unwrap_or(0) };
        let mut body = self.response.body_mut().as_reader();
        let copied = loop {
            listener(Progress { total: progress.total.max(progress.done), ..progress });
            match std::io::copy(&mut body.by_ref().take(1 << 20), file) {
                Ok(bytes @ 1..) => progress.done += bytes,
                end => break end,
            }
        };
        drop(body);
        copied.map(drop).map_err(|error| self.error(error))
    }
}
