//! Shows a config's mistakes at their lines.

use std::ops::Range;

use toml::de::{DeTable, DeValue};
use trundle_actors::with_suggestion;
use trundle_analytics::Problem;

/// For text that is not TOML, or not the tables and keys of a config.
pub fn syntax(name: &str, text: &str, error: &toml::de::Error) -> String {
    render(
        name,
        text,
        vec![(with_suggestion(error.message().trim()), error.span())],
    )
}

/// For values that cannot work.
pub fn problems(name: &str, text: &str, problems: &[Problem]) -> String {
    let root = DeTable::parse(text)
        .map(|root| DeValue::Table(root.into_inner()))
        .ok();
    let located = problems.iter().map(|problem| {
        let span = root.as_ref().and_then(|root| locate(root, &problem.path));
        (
            format!("{}: {}", problem.path.join("."), problem.message),
            span,
        )
    });
    render(name, text, located.collect())
}

/// A path that begins with `~` would make a folder of that name, which is dangerous to remove.
pub fn home_paths(text: &str) -> Vec<Problem> {
    fn find(value: &DeValue) -> Vec<Problem> {
        let under = |key: String, child| find(child).into_iter().map(move |it| it.under([&key]));
        match value {
            DeValue::String(text) if text.starts_with("~/") => {
                vec![Problem::new(
                    [""; 0],
                    "only a shell knows `~`; write the whole path",
                )]
            }
            DeValue::Array(list) => (list.iter().enumerate())
                .flat_map(|(index, child)| under(index.to_string(), child.get_ref()))
                .collect(),
            DeValue::Table(table) => (table.iter().filter(|(key, _)| key.get_ref() != "topic"))
                .flat_map(|(key, child)| under(key.get_ref().to_string(), child.get_ref()))
                .collect(),
            _ => Vec::new(),
        }
    }
    DeTable::parse(text).map_or(Vec::new(), |root| find(&DeValue::Table(root.into_inner())))
}

/// The span of as much of `path` as the file has.
fn locate(mut value: &DeValue, path: &[String]) -> Option<Range<usize>> {
    let mut span = None;
    for key in path {
        let by_index = || value.get(key.parse::<usize>().ok()?);
        let Some(child) = value.get(key.as_str()).or_else(by_index) else {
            break;
        };
        (span, value) = (Some(child.span()), child.get_ref());
    }
    span
}

fn render(name: &str, text: &str, mistakes: Vec<(String, Option<Range<usize>>)>) -> String {
    let shown: String = text.split_inclusive('\n').map(hide_secrets).collect();
    let mut out = format!("{name} is not a valid config\n");
    for (mut message, span) in mistakes {
        // serde quotes a value of the wrong type.
        if span
            .clone()
            .is_some_and(|span| shown.get(span.clone()) != text.get(span))
            && let Some((start, end)) = message.find('"').zip(message.rfind('"'))
            && message.starts_with("invalid ")
        {
            message.replace_range(start..=end, "***");
        }
        out += &match span {
            Some(span) => underline(&shown, span, &message),
            None => format!("\n{message}\n"),
        };
    }
    out.trim_end().into()
}

fn underline(text: &str, span: Range<usize>, message: &str) -> String {
    let (before, after) = text.split_at(text.floor_char_boundary(span.start));
    let line = before.matches('\n').count() + 1;
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = after.lines().next().unwrap_or_default();
    // A pasted file can be one endless line.
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(80))..];
    let after = &after[..after.floor_char_boundary(120)];
    let marked = &after[..after.floor_char_boundary(span.len())];
    let source = [before, after].concat().replace(char::is_control, " ");
    let (indent, marks) = (
        " ".repeat(before.chars().count()),
        "^".repeat(marked.chars().count().max(1)),
    );
    format!("\nline {line}: {message}\n    {source}\n    {indent}{marks}\n")
}

/// Stars out a secret that was written where it does not belong, keeping every byte's place.
fn hide_secrets(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let after_key = [
        "pass",
        "api-key",
        "api_key",
        "apikey",
        "token",
        "secret",
        "authorization",
        "headers",
        "greeting",
    ]
    .iter()
    .filter_map(|word| {
        let at = lower.find(word)?;
        let equals = at + lower[at..].find('=')?;
        (!lower[at..equals].contains("_file")).then_some(equals + 1..line.trim_end().len())
    });
    let in_url = line
        .find("://")
        .zip(line.rfind('@'))
        .map(|(scheme, at)| scheme + 3..at);
    // A webhook's path is as secret as a query.
    let after_host = line.match_indices("://").filter_map(|(at, _)| {
        let (url, at) = (line[at + 3..].split(['"', '\'']).next()?, at + 3);
        Some(at + url.find(['/', '?'])? + 1..at + url.trim_end().len())
    });
    let mut shown = line.to_owned();
    for secret in after_key
        .chain(in_url)
        .chain(after_host)
        .filter(|secret| !secret.is_empty())
    {
        shown.replace_range(secret.clone(), &"*".repeat(secret.len()));
    }
    shown
}
