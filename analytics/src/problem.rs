//! Mistakes in a config, with their place.

use std::fmt::Display;

/// A mistake in a config.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", path.join("."))]
pub struct Problem {
    /// Keys and array indexes from the config's root, such as `pipeline`, `x`, `steps`, `2`.
    pub path: Vec<String>,
    /// What is wrong, in words for the user.
    pub message: String,
}

impl Problem {
    /// A problem at `path`.
    pub fn new(path: impl IntoIterator<Item: Display>, message: impl Display) -> Self {
        Self {
            path: path.into_iter().map(|key| key.to_string()).collect(),
            message: message.to_string(),
        }
    }

    /// The same problem, seen from the table that `parents` leads down from.
    #[must_use]
    pub fn under(self, parents: impl IntoIterator<Item: Display>) -> Self {
        let mut outer = Self::new(parents, self.message);
        outer.path.extend(self.path);
        outer
    }
}

/// The candidate that `name` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing costs the product of the lengths, and no real name is this long.
    let fold = |text: &str| text.chars().take(128).collect::<String>().to_lowercase();
    let name = fold(name);
    let likeness = |candidate| strsim::jaro_winkler(&name, &fold(candidate));
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The start of a user's text, fit to be shown.
pub(crate) fn printable(text: &str) -> String {
    const SHOWN: usize = 64;
    let mut chars = text.chars().map(|c| if c.is_control() { '·' } else { c });
    let mut start: String = chars.by_ref().take(SHOWN).collect();
    start.extend(chars.next().map(|_| '…'));
    start
}

/// Says that there is no `kind` called `name`, and which there are.
pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 60;
    // The names may come from a payload, and go to logs and terminals.
    let known: Vec<_> = known.into_iter().map(printable).collect();
    let guess = nearest(name, known.iter().map(String::as_str))
        .map(|guess| format!(" (did you mean `{guess}`?)"))
        .unwrap_or_default();
    let list = match known.len() {
        0 => "none".into(),
        1..=LISTED => known.join(", "),
        _ => known[..LISTED].join(", ") + ", …",
    };
    format!("there is no {kind} `{name}`{guess}; the {kind}s are: {list}")
}
