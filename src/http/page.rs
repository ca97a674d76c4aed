//! The dashboard's files, which are part of the binary.

use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse};

use super::refusal;

macro_rules! embed {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../web/src/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "index.html" "icon.svg" "base.css" "layout.css" "shell.css" "robot.css" "data.css"
    "diagram.js" "dom.js" "drive.js" "format.js" "graph.js" "health.js" "instruments.js" "link.js"
    "main.js" "map.js" "plot.js" "rates.js" "recordings.js" "shell.js" "streams.js"
];

/// The name and the text of the file at this path.
pub fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = match path.strip_prefix('/')? {
        "" => "index.html",
        name => name,
    };
    FILES.iter().copied().find(|(name, _)| *name == wanted)
}

/// Answers whatever no route has.
pub async fn get(request: HttpRequest) -> HttpResponse {
    let is_read = [Method::GET, Method::HEAD].contains(request.method());
    let Some((name, text)) = find(request.path()).filter(|_| is_read) else {
        return refusal(
            StatusCode::NOT_FOUND,
            "no endpoint has this path and method",
        );
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript",
    };
    HttpResponse::Ok()
        .content_type(format!("{kind}; charset=utf-8"))
        .body(text)
}
