//! The HTTP client's settings: the system's certificates, and the proxy that the variables name.

use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Proxy};

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// As in curl, the proxy for the address's scheme comes before `ALL_PROXY`. ureq has the opposite order.
fn proxy_for(url: &Uri) -> Option<Proxy> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    if is_local || Proxy::try_from_env()?.is_no_proxy(url) {
        return None;
    }
    let names = match url.scheme_str() {
        Some("https") => ["https_proxy", "all_proxy", "http_proxy"],
        _ => ["http_proxy", "all_proxy", "https_proxy"],
    };
    let in_either_case = |name: &str| variable(name).or_else(|| variable(&name.to_uppercase()));
    names.into_iter().filter_map(in_either_case).find_map(|address| Proxy::new(&address).ok())
}

/// The agent follows no redirect, so texts and tokens go to `url` and to no other place.
#[allow(deprecated, reason = "ring is the one crypto library that all the drivers can share")]
pub fn agent_for(url: &Uri) -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(proxy_for(url))
}

pub fn is_same_origin(a: &Uri, b: &Uri) -> bool {
    a.scheme() == b.scheme() && a.authority() == b.authority()
}

/// Resolves the `Location` of a redirect from `base`. It returns `None` for one from HTTPS to plain HTTP.
pub fn resolve(base: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (base.scheme_str()?, base.authority()?);
    let absolute = if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else if location.starts_with("http://") || location.starts_with("https://") {
        location.into()
    } else {
        format!("{scheme}://{authority}{}/{location}", base.path().rsplit_once('/')?.0)
    };
    absolute.parse().ok().filter(|next: &Uri| scheme != "https" || next.scheme_str() == Some("https"))
}
