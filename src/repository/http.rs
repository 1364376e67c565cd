//! Requests to the hub, with the patience that Hugging Face's own client has.

use std::io::ErrorKind::{ConnectionAborted, ConnectionReset, UnexpectedEof};
use std::time::Duration;

use ureq::http::{Method, Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

/// Before each further try.
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];

/// Why a try failed.
pub(super) enum Failure {
    /// Another may succeed.
    Passing(String),
    Lasting(String),
}

pub(super) fn persistently<T>(mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, String> {
    let mut pauses = PAUSES.into_iter();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Passing(_)) if let Some(pause) = pauses.next() => std::thread::sleep(pause),
            Err(Failure::Passing(reason) | Failure::Lasting(reason)) => return Err(reason),
        }
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// How long to wait for an answer, or for more of one.
pub(super) fn patience() -> Duration {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok());
    Duration::from_secs(seconds.unwrap_or(30).into())
}

/// Follows redirects only for a GET, and without its token. `from` is the first byte that is wanted.
pub(super) fn ask(method: Method, url: &str, token: Option<&str>, from: u64) -> Result<Response<Body>, Failure> {
    let config = Agent::config_builder()
        // The system's certificates, so that this works behind a company's proxy.
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(patience()))
        .timeout_recv_response(Some(patience()))
        .max_redirects(if method == Method::GET { 8 } else { 0 })
        .http_status_as_error(false);
    let mut request = Request::builder().method(method).uri(url).header("Accept-Encoding", "identity");
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    if from > 0 {
        request = request.header("Range", format!("bytes={from}-"));
    }
    let is_busy = |status: StatusCode| status.is_server_error() || matches!(status.as_u16(), 408 | 429);
    // A hub that was never reached is not waited for, but one that was may come back.
    let may_return = |error: &ureq::Error| match error {
        ureq::Error::Io(error) if matches!(error.kind(), ConnectionReset | ConnectionAborted | UnexpectedEof) => true,
        ureq::Error::Io(_) | ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => from > 0,
        other => matches!(other, ureq::Error::Timeout(_)),
    };
    match request.body(()).map_err(ureq::Error::from).and_then(|request| config.build().new_agent().run(request)) {
        Ok(response) if is_busy(response.status()) => {
            let asked = header(&response, "retry-after").and_then(|seconds| seconds.parse().ok());
            std::thread::sleep(Duration::from_secs(asked.unwrap_or(0)).min(patience()));
            Err(Failure::Passing(response.status().to_string()))
        }
        Ok(response) => Ok(response),
        Err(error) if may_return(&error) => Err(Failure::Passing(error.to_string())),
        Err(error) => Err(Failure::Lasting(error.to_string())),
    }
}

/// Without the quotes of an ETag.
pub(super) fn header(response: &Response<Body>, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.trim_start_matches("W/").trim_matches('"').to_owned())
}
