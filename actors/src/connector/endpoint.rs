//! What HTTP and WebSocket requests have in common: a URL, a login and headers.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use hyper::{StatusCode, Uri};
use indexmap::IndexMap;
use trundle_analytics::Problem;

use super::address::{Address, Kept, Private, unescaped};

pub type Headers = IndexMap<String, Private>;

pub(super) struct Endpoint {
    pub address: Address,
    /// Without the login, which is among the headers.
    pub uri: Uri,
    pub headers: HeaderMap,
}

impl Endpoint {
    /// `schemes` are the plain one and the secure one.
    pub fn new(
        schemes: [&str; 2],
        url: &Private,
        token: Option<&Kept>,
        more: &Headers,
        ca_file: Option<&Path>,
    ) -> Result<Self, Problem> {
        let mut url = url.url(schemes)?;
        let secure = url.scheme() == schemes[1];
        let address = Address::new(&url, if secure { 443 } else { 80 }, secure, ca_file)?;

        let mut headers = HeaderMap::new();
        let mut set = |key, name, text: &str| {
            let unfit = |_| Problem::new([key], "a header cannot hold a control character");
            headers.insert(name, HeaderValue::try_from(text).map_err(unfit)?);
            Ok::<_, Problem>(())
        };
        set(
            "",
            USER_AGENT,
            concat!("trundle/", env!("CARGO_PKG_VERSION")),
        )?;
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or(""));
            let login = BASE64_STANDARD.encode(unescaped(&login));
            set("url", AUTHORIZATION, &format!("Basic {login}"))?;
        }
        if let Some(token) = token {
            let bearer = format!("Bearer {}", token.read("token")?.reveal());
            set("token", AUTHORIZATION, &bearer)?;
        }
        for (name, value) in more {
            let unfit = |_| Problem::new(["headers", name], "this cannot be a header's name");
            let name = HeaderName::try_from(name).map_err(unfit)?;
            set("headers", name, value.read("headers")?.reveal())?;
        }

        let _ = (url.set_username(""), url.set_password(None));
        let uri = Uri::try_from(url.as_str()).map_err(|error| Problem::new(["url"], error))?;
        Ok(Self {
            address,
            uri,
            headers,
        })
    }
}

/// Says what an unwelcome status means. The body stays out, since a server may echo a secret.
pub(super) fn explain(status: StatusCode) -> String {
    let advice = match status.as_u16() {
        300..=399 => "; redirects are not followed, so give the final url",
        401 | 403 => "; check the token or the login",
        404 | 405 => "; check the url's path",
        _ => "",
    };
    format!("the server answered {status}{advice}")
}
