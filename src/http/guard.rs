//! Who may ask: the checks of Host, Origin and token that stand before every route.

use std::net::IpAddr;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderMap, HeaderValue};
use actix_web::http::uri::Authority;
use actix_web::middleware::{DefaultHeaders, Next};
use actix_web::web;
use schemars::JsonSchema;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use trundle_actors::Secret;

use super::{Ports, page, refusal, token};

/// Endings that public DNS does not serve, so no web site can have a name under them.
const PRIVATE_DOMAINS: [&str; 5] = [".local", ".lan", ".home", ".home.arpa", ".internal"];

/// An entry of `hosts` in the config.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct HostName(String);

impl TryFrom<String> for HostName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = name_in(&text).filter(|name| !name.contains('*'));
        name.map(Self).ok_or(
            "expected a name alone, such as \"r1.example.com\", with no scheme, path or wildcard",
        )
    }
}

pub struct Guard {
    on_loopback: bool,
    /// Further names that the owner reaches the node by.
    hosts: Vec<HostName>,
    pub token: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Refused {
    Host,
    Origin,
    Token,
}

impl Guard {
    pub fn new(listen: IpAddr, hosts: &[HostName]) -> Self {
        Self {
            on_loopback: listen.to_canonical().is_loopback(),
            hosts: hosts.to_vec(),
            token: None,
        }
    }

    /// Whether other machines can reach the node. On loopback, `hosts` means that a proxy lets them.
    pub fn is_exposed(&self) -> bool {
        !self.on_loopback || !self.hosts.is_empty()
    }

    fn check(&self, path: &str, headers: &HeaderMap) -> Result<(), Refused> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or(""));
        // Only HTTP/1.0 health probes leave Host out. Browsers never do.
        let host = text("host");
        if !host.is_none_or(|host| name_in(host).is_some_and(|name| self.is_own(&name))) {
            return Err(Refused::Host);
        }
        let is_same = |origin: &str| {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            authority
                .zip(host)
                .is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
        };
        if !text("origin").is_none_or(is_same) {
            return Err(Refused::Origin);
        }
        if matches!(path, "/health" | "/metrics") || page::find(path).is_some() {
            return Ok(());
        }
        // Another site's <img> or link sends no Origin.
        if matches!(text("sec-fetch-site"), Some("cross-site" | "same-site")) {
            return Err(Refused::Origin);
        }
        let Some(token) = self.token.as_ref().map(Secret::reveal) else {
            return Ok(());
        };
        let equal = |given: &str, wanted: &str| given.as_bytes().ct_eq(wanted.as_bytes()).into();
        let in_header = text("authorization")
            .and_then(|value| value.split_once(' '))
            .is_some_and(|(scheme, given)| {
                scheme.eq_ignore_ascii_case("bearer") && equal(given.trim(), token)
            });
        // The only header that a page can set on a WebSocket. Unlike a URL, it stays out of logs.
        let in_protocol = text("sec-websocket-protocol")
            .and_then(|list| {
                list.split(',')
                    .find_map(|p| p.trim().strip_prefix("token."))
            })
            .is_some_and(|given| equal(given, &token::hex(token.as_bytes())));
        (in_header || in_protocol)
            .then_some(())
            .ok_or(Refused::Token)
    }

    /// A web site can point its own name at this node (DNS rebinding), but not one of these.
    fn is_own(&self, name: &str) -> bool {
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_loopback = name == "localhost"
            || name.ends_with(".localhost")
            || address.as_ref().is_ok_and(IpAddr::is_loopback);
        let is_private = address.is_ok()
            || !name.contains('.')
            || PRIVATE_DOMAINS.iter().any(|end| name.ends_with(end));
        is_loopback
            || (is_private && !self.on_loopback)
            || self.hosts.iter().any(|own| own.0 == name)
    }
}

/// The name alone. The port is no guide, as tunnels and containers change it.
fn name_in(host: &str) -> Option<String> {
    let authority: Authority = host.parse().ok()?;
    Some(authority.host().trim_end_matches('.').to_ascii_lowercase())
}

pub async fn admit(
    guard: web::Data<Guard>,
    ports: web::Data<Ports>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let Err(refused) = guard.check(request.path(), request.headers()) else {
        return Ok(next.call(request).await?.map_into_boxed_body());
    };
    let (reason, status, why) = match refused {
        Refused::Host => (
            "host",
            StatusCode::FORBIDDEN,
            "this node does not go by that name; use its address, or add the name to `hosts` in [http]",
        ),
        Refused::Origin => (
            "origin",
            StatusCode::FORBIDDEN,
            "a page from another origin may not use this node",
        ),
        Refused::Token => (
            "token",
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong; send `Authorization: Bearer <token>`",
        ),
    };
    ports
        .monitor
        .counter(
            "http_refused",
            "Requests turned away",
            &[("reason", reason)],
        )
        .inc();
    let mut response = refusal(status, why);
    if refused == Refused::Token {
        let scheme = HeaderValue::from_static("Bearer");
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, scheme);
    }
    Ok(request.into_response(response))
}

/// Tells browsers to run only the node's own files, and never to show them inside another page.
pub fn headers() -> DefaultHeaders {
    let policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                  connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                  require-trusted-types-for 'script'";
    DefaultHeaders::new()
        .add((header::CONTENT_SECURITY_POLICY, policy))
        .add((header::X_FRAME_OPTIONS, "DENY"))
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((header::CROSS_ORIGIN_RESOURCE_POLICY, "same-origin"))
        .add((header::CACHE_CONTROL, "no-store"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(listen: &str, hosts: &[&str]) -> Guard {
        let hosts: Vec<_> = hosts
            .iter()
            .map(|&host| host.to_owned().try_into().unwrap())
            .collect();
        Guard::new(listen.parse().unwrap(), &hosts)
    }

    #[test]
    fn a_name_that_could_never_match_is_no_valid_setting() {
        for text in [
            "https://r1.example.com",
            "r1.example.com/robot",
            "*.example.com",
            "",
        ] {
            assert!(HostName::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    #[test]
    fn any_address_beyond_loopback_and_any_proxy_exposes_the_node() {
        for listen in ["127.0.0.1", "127.8.0.1", "::1", "::ffff:127.0.0.1"] {
            assert!(!guard(listen, &[]).is_exposed(), "{listen}");
            assert!(guard(listen, &["r1.example.com"]).is_exposed(), "{listen}");
        }
        for listen in ["0.0.0.0", "::", "192.0.2.7", "fe80::1"] {
            assert!(guard(listen, &[]).is_exposed(), "{listen}");
        }
    }

    #[test]
    fn a_host_is_valid_only_if_no_web_site_can_own_it() {
        // The Host, and whether it passes on loopback and on every interface.
        let cases = [
            ("localhost:8080", true, true),
            ("LOCALHOST.", true, true),
            ("127.0.0.1:9000", true, true),
            ("[::1]:8080", true, true),
            ("r1.example.com:443", true, true),
            ("192.0.2.7:8080", false, true),
            ("[2001:db8::7]", false, true),
            ("raspberrypi:8080", false, true),
            ("r1.local:8080", false, true),
            ("example.com", false, false),
            ("localhost.example.com", false, false),
            ("127.0.0.1.example.com", false, false),
            ("r1.local.example.com", false, false),
            ("", false, false),
        ];
        for (host, on_loopback, everywhere) in cases {
            let mut headers = HeaderMap::new();
            headers.insert(header::HOST, HeaderValue::from_static(host));
            let passes = ["127.0.0.1", "0.0.0.0"]
                .map(|listen| guard(listen, &["R1.example.com"]).check("/health", &headers))
                .map(|verdict| verdict.is_ok());
            assert_eq!(passes, [on_loopback, everywhere], "{host}");
        }
    }
}
