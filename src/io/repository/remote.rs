//! Asks the hub about one file.

use ureq::Body;
use ureq::http::{Method, Response, StatusCode};

use super::http::{Client, Failure, header, redirect};

pub(super) const MOST_REDIRECTS: usize = 8;

/// What the hub says of a file.
#[derive(Clone, Default)]
pub(super) struct Remote {
    /// Its last address on the hub. That may lead on to another host, by a link that soon expires.
    pub location: String,
    pub exists: bool,
    pub commit: Option<String>,
    pub etag: Option<String>,
    pub size: Option<u64>,
    /// The hub gives it for large files.
    pub sha256: Option<String>,
}

pub(super) fn url(client: &Client, model: &str, revision: &str, name: &str) -> String {
    let escaped = |text| {
        let kept = const { &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_') };
        percent_encoding::utf8_percent_encode(text, kept).to_string()
    };
    let path: Vec<String> = name.split('/').map(escaped).collect();
    format!("{}/{model}/resolve/{}/{}", client.endpoint, escaped(revision), path.join("/"))
}

/// Why the hub gives no file, unless it is only that the model lacks this one.
pub(super) fn refusal(response: &Response<Body>) -> Option<Failure> {
    let cause = match (response.status().as_u16(), header(response, "x-error-code").as_deref()) {
        (_, Some("RevisionNotFound")) => "The model has no such branch, tag or commit".into(),
        (_, Some("GatedRepo")) => "The model is gated: accept its terms on the hub. Then it needs HF_TOKEN".into(),
        (401 | 403, _) | (_, Some("RepoNotFound")) => {
            "There is no such folder or model, or the model is private and needs HF_TOKEN".into()
        }
        (200..=399 | 404, _) => return None,
        _ => header(response, "x-error-message").unwrap_or("The hub refused it".into()),
    };
    Some(Failure::Refused(format!("{}. {cause}", response.status())))
}

impl Remote {
    pub fn find(client: &Client, url: &str) -> Result<Self, Failure> {
        let mut remote = Self { location: url.to_owned(), ..Self::default() };
        for _ in 0..MOST_REDIRECTS {
            let response = client.persistently(|| client.ask(Method::HEAD, &remote.location, 0))?;
            refusal(&response).map_or(Ok(()), Err)?;
            let (status, given) = (response.status(), |name| header(&response, name));
            let of_the_file = |name| given(name).filter(|_| status.is_success());
            remote.commit = given("x-repo-commit").or(remote.commit);
            remote.etag = given("x-linked-etag").or(remote.etag).or(of_the_file("etag"));
            remote.sha256 = given("x-linked-etag").filter(|etag| etag.len() == 64).or(remote.sha256);
            let size = given("x-linked-size").or(of_the_file("content-length"));
            remote.size = size.and_then(|size| size.parse().ok()).or(remote.size);
            match redirect(&remote.location, &response) {
                Some(location) if client.is_on_hub(&location) => remote.location = location,
                _ => return Ok(Self { exists: status != StatusCode::NOT_FOUND, ..remote }),
            }
        }
        Err(too_many_redirects())
    }
}

pub(super) fn too_many_redirects() -> Failure {
    Failure::Lasting(format!("more than {MOST_REDIRECTS} redirects"))
}
