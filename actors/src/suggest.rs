//! Turns serde's complaint about an unknown name into a suggestion.

use trundle_analytics::nearest;

/// Adds the nearest valid name to a message such as "unknown field `x`, expected `a` or `b`".
pub fn with_suggestion(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    let unknown = names.next().filter(|_| message.starts_with("unknown "));
    match unknown.and_then(|unknown| nearest(unknown, names)) {
        Some(name) => format!("{message}. Did you mean `{name}`?"),
        None => message.to_owned(),
    }
}
