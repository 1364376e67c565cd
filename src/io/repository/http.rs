//! Requests to the hub, with the patience that Hugging Face's own client has.

use std::io::ErrorKind::{ConnectionAborted, ConnectionReset, UnexpectedEof};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use ureq::http::{Method, Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::environment;
use crate::error::Error;
use crate::support::background::ensure_wanted;
use crate::support::cancel::Cancel;

/// Before each further try.
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];
/// How long a hasty client waits for a connection, and for an answer. A hub that is only slow is worth more patience.
const HASTY_CONNECT: Duration = Duration::from_millis(1500);
const HASTY_ANSWER: Duration = Duration::from_secs(4);
/// How often a wait looks at its `Cancel`.
pub(super) const TICK: Duration = Duration::from_millis(50);

/// Why a try failed.
pub(super) enum Failure {
    /// Another may succeed, after any pause that the server asked for.
    Passing(String, Duration),
    /// No connection was made.
    Unreachable(String),
    /// The hub says that there is no such model or revision, or that it is not ours to see.
    Refused(String),
    /// The cache cannot be written.
    Disk(String),
    Lasting(String),
    Cancelled,
}

impl Failure {
    pub fn passing(reason: impl ToString) -> Self {
        Self::Passing(reason.to_string(), Duration::ZERO)
    }

    pub fn into_error(self, url: String) -> Error {
        match self {
            Self::Cancelled => Error::Cancelled,
            Self::Passing(reason, _)
            | Self::Unreachable(reason)
            | Self::Refused(reason)
            | Self::Disk(reason)
            | Self::Lasting(reason) => Error::Download { url, reason },
        }
    }
}

#[derive(Clone)]
pub(super) struct Client {
    pub endpoint: String,
    pub token: Option<String>,
    pub cancel: Cancel,
    /// Whether it tries only once, and briefly, for an answer that can be done without.
    pub is_hasty: bool,
}

impl Client {
    /// Whether `url` has the hub's scheme, host and port.
    pub fn is_on_hub(&self, url: &str) -> bool {
        origin(url) == origin(&self.endpoint)
    }

    fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled() || ensure_wanted().is_err()
    }

    pub fn persistently<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
        let mut pauses = PAUSES.into_iter().filter(|_| !self.is_hasty);
        loop {
            match attempt() {
                Err(Failure::Passing(_, asked)) if let Some(pause) = pauses.next() => {
                    self.sleep(pause.max(asked.min(environment::timeout())))?;
                }
                outcome => return outcome,
            }
        }
    }

    pub fn sleep(&self, time: Duration) -> Result<(), Failure> {
        let (_silent, nothing) = mpsc::channel::<()>();
        self.receive_within(&nothing, time).map(drop)
    }

    /// None if nothing came in time.
    pub fn receive<T>(&self, receiver: &Receiver<T>) -> Result<Option<T>, Failure> {
        self.receive_within(receiver, if self.is_hasty { HASTY_ANSWER } else { environment::timeout() })
    }

    fn receive_within<T>(&self, receiver: &Receiver<T>, time: Duration) -> Result<Option<T>, Failure> {
        let start = Instant::now();
        while !self.is_cancelled() {
            match receiver.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if start.elapsed() < time => {}
                received => return Ok(received.ok()),
            }
        }
        Err(Failure::Cancelled)
    }

    /// Follows no redirect, since each address has its own proxy and only the hub gets the token. `from` is the first
    /// byte that is wanted.
    pub fn ask(&self, method: Method, url: &str, from: u64) -> Result<Response<Body>, Failure> {
        let config = Agent::config_builder()
            // The system's certificates, so that this works behind a company's proxy.
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .proxy(environment::proxy(url).map_err(Failure::Unreachable)?)
            .timeout_connect(Some(if self.is_hasty { HASTY_CONNECT } else { environment::timeout() }))
            .timeout_recv_response(Some(environment::timeout()))
            .max_redirects(0)
            .http_status_as_error(false);
        let mut request = Request::builder().method(method).uri(url).header("Accept-Encoding", "identity");
        if let Some(token) = self.token.as_ref().filter(|_| self.is_on_hub(url)) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if from > 0 {
            request = request.header("Range", format!("bytes={from}-"));
        }
        if self.is_cancelled() {
            return Err(Failure::Cancelled);
        }
        // ureq cannot be interrupted, so it waits on a thread that can be left behind.
        let (agent, request, (sender, answer)) = (config.build().new_agent(), request.body(()), mpsc::channel());
        std::thread::spawn(move || _ = sender.send(request.map_err(ureq::Error::from).and_then(|own| agent.run(own))));

        let is_busy = |status: StatusCode| status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        // A hub that was never reached is not waited for, but one that was may come back.
        let may_return = |error: &ureq::Error| match error {
            ureq::Error::Io(error) if matches!(error.kind(), ConnectionReset | ConnectionAborted | UnexpectedEof) => {
                true
            }
            ureq::Error::Io(_) | ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => from > 0,
            other => matches!(other, ureq::Error::Timeout(_)),
        };
        match self.receive(&answer)?.ok_or_else(|| Failure::passing("no answer came in time"))? {
            Ok(response) if is_busy(response.status()) => {
                let asked = header(&response, "retry-after").and_then(|seconds| seconds.parse().ok());
                Err(Failure::Passing(response.status().to_string(), Duration::from_secs(asked.unwrap_or(0))))
            }
            Ok(response) => Ok(response),
            Err(error) if may_return(&error) => Err(Failure::passing(error)),
            Err(error) => Err(Failure::Unreachable(error.to_string())),
        }
    }
}

fn origin(url: &str) -> String {
    url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/")
}

/// Where the answer from `url` leads, if it is a redirect.
pub(super) fn redirect(url: &str, response: &Response<Body>) -> Option<String> {
    let location = header(response, "location").filter(|_| response.status().is_redirection())?;
    Some(match &location {
        own if own.starts_with("http://") || own.starts_with("https://") => location,
        own if own.starts_with("//") => format!("{}{own}", url.split_once("//")?.0),
        own if own.starts_with('/') => origin(url) + own,
        own => format!("{}/{own}", url.rsplit_once('/')?.0),
    })
}

/// Without the quotes of an ETag.
pub(super) fn header(response: &Response<Body>, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.trim_start_matches("W/").trim_matches('"').to_owned())
}
