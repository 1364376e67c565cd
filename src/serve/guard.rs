//! Who gets in. A browser lets any page send requests to this machine, and a page's own name may be made to point here (DNS
//! rebinding). So both `Origin` and `Host` are checked.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::ServerOptions;
use super::refusal::Refusal;

pub(super) struct Guard {
    pub options: ServerOptions,
    /// Whether it listens on the loopback alone.
    pub is_local: bool,
}

pub(super) async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    if let Err(reason) = guard.check_sender(headers) {
        return Refusal::new(StatusCode::FORBIDDEN, "forbidden", reason).into_response();
    }
    let (origin, asked) =
        (headers.get(header::ORIGIN).cloned(), headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned());
    let mut response = if request.method() == Method::OPTIONS {
        let allowed = asked.map(|own| [(header::ACCESS_CONTROL_ALLOW_HEADERS, own)]);
        (StatusCode::NO_CONTENT, [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST")], allowed, ()).into_response()
    } else if request.uri().path() == "/health" || guard.has_key(headers) {
        next.run(request).await
    } else {
        Refusal::new(StatusCode::UNAUTHORIZED, "invalid_api_key", "the API key is missing or wrong").into_response()
    };
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("origin"));
    response.headers_mut().extend(origin.map(|own| (header::ACCESS_CONTROL_ALLOW_ORIGIN, own)));
    response
}

impl Guard {
    fn check_sender(&self, headers: &HeaderMap) -> Result<(), String> {
        let text = |name| headers.get(name).map(|own| String::from_utf8_lossy(own.as_bytes()).to_ascii_lowercase());
        let (host, origins) = (text(header::HOST).unwrap_or_default(), &self.options.origins);
        if origins.iter().any(|own| own == "*") {
            return Ok(());
        }
        if !name_of(&host).is_some_and(|name| self.is_own(&name)) {
            return Err(format!("the host {host:?} is not this server's. To allow it, see --allow-origin"));
        }
        match text(header::ORIGIN).filter(|origin| !origins.contains(origin)) {
            Some(foreign) => {
                Err(format!("the origin {foreign:?} may not use this server. To allow it, see --allow-origin"))
            }
            None => Ok(()),
        }
    }

    /// A number cannot be rebound.
    fn is_own(&self, name: &str) -> bool {
        let is_named = |origin: &String| {
            origin.split_once("://").and_then(|(_, host)| name_of(host)).is_some_and(|own| own == name)
        };
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name == "localhost"
            || address.is_ok_and(|own| own.is_loopback() || !self.is_local)
            || self.options.origins.iter().any(is_named)
    }

    fn has_key(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(header::AUTHORIZATION).and_then(|own| own.as_bytes().split_at_checked("bearer ".len()));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer ")).map(|(_, key)| key);
        self.options.api_key.as_ref().is_none_or(|key| given.is_some_and(|given| given.ct_eq(key.as_bytes()).into()))
    }
}

/// Without its port.
fn name_of(host: &str) -> Option<String> {
    host.parse::<Authority>().ok().filter(|_| !host.contains('@')).map(|own| own.host().to_owned())
}
