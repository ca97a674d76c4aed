//! Turns serde's complaints into plain words and suggestions.

use trundle_analytics::nearest;

const PLAINER: [(&str, &str); 3] = [
    ("expected f64", "expected a number such as 0.5"),
    ("expected a duration", "expected a duration such as \"2s\""),
    (
        "invalid socket address syntax",
        "expected an IP address and a port, such as \"127.0.0.1:8080\"",
    ),
];

/// Adds the nearest valid name to a message such as "unknown field `x`, expected `a` or `b`".
pub fn with_suggestion(message: &str) -> String {
    let message = &PLAINER
        .iter()
        .fold(message.to_owned(), |message, (jargon, plain)| {
            message.replace(jargon, plain)
        });
    let mut names = message.split('`').skip(1).step_by(2);
    let unknown = names.next().filter(|_| message.starts_with("unknown "));
    match unknown.and_then(|unknown| nearest(unknown, names)) {
        Some(name) => format!("{message}. Did you mean `{name}`?"),
        None => message.to_owned(),
    }
}
