//! The environment variables of Hugging Face's own client, with the meaning that it gives them.

use std::path::PathBuf;
use std::time::Duration;

use ureq::{Proxy, ProxyProtocol};

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| variable(name))
}

fn is_true(names: &[&str]) -> bool {
    first_of(names).is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

/// `~` and `$NAME` are expanded, since a service's or a container's settings pass through no shell.
fn path(names: &[&str]) -> Option<PathBuf> {
    let home = || std::env::home_dir()?.into_os_string().into_string().ok();
    Some(shellexpand::full_with_context_no_errors(&first_of(names)?, home, variable).into_owned().into())
}

fn home() -> Option<PathBuf> {
    let caches = || path(&["XDG_CACHE_HOME"]).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    path(&["HF_HOME"]).or_else(|| Some(caches()?.join("huggingface")))
}

pub(super) fn cache_folder() -> Option<PathBuf> {
    path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).or_else(|| Some(home()?.join("hub")))
}

pub(super) fn token() -> Option<String> {
    if is_true(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]) {
        return None;
    }
    let saved = || std::fs::read_to_string(path(&["HF_TOKEN_PATH"]).or_else(|| Some(home()?.join("token")))?).ok();
    let token = first_of(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(saved)?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

pub(super) fn endpoint() -> String {
    variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()).trim_end_matches('/').to_owned()
}

pub(super) fn is_offline() -> bool {
    is_true(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
}

/// How long to wait for an answer, or for more of one.
pub(super) fn timeout() -> Duration {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok());
    Duration::from_secs(seconds.unwrap_or(30).into())
}

/// That of the URL's scheme, or else that of all. ureq's own choice takes no account of the scheme, and passes over a
/// proxy that it cannot parse.
pub(super) fn proxy(url: &str) -> Result<Option<Proxy>, String> {
    let own = if url.starts_with("http:") { ["http_proxy", "HTTP_PROXY"] } else { ["https_proxy", "HTTPS_PROXY"] };
    let named = |name| Some((name, variable(name)?));
    let Some((name, address)) = own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(named) else {
        return Ok(None);
    };
    // The address may hold a password, so it is not shown.
    let refusal = |_| format!("{name} is not the address of an HTTP or SOCKS proxy");
    let given = Proxy::new(&address).map_err(refusal)?;
    // A proxy that can look the host up does, so that its name is not sent round the proxy.
    let resolves_here = given.protocol() == ProxyProtocol::Socks4;
    let proxy = Proxy::builder(given.protocol()).host(given.host()).port(given.port()).resolve_target(resolves_here);
    let proxy = given.username().into_iter().fold(proxy, |proxy, name| proxy.username(name));
    let proxy = given.password().into_iter().fold(proxy, |proxy, password| proxy.password(password));
    let exceptions = first_of(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    exceptions.split(',').fold(proxy, |proxy, host| proxy.no_proxy(host.trim())).build().map(Some).map_err(refusal)
}
