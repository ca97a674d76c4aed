//! A topic with places for fields, such as `alerts/{room}/heat`. A field's text stays inside its level.

use std::fmt::Write;

use trundle_analytics::{Record, Slot};

const MAX_TOPIC: usize = 1024;

pub(crate) struct Template {
    levels: Vec<Vec<Part>>,
}

enum Part {
    Text(String),
    Field(Slot),
}

impl Template {
    /// `own` is the pipeline's own topic, for which a first level of `~` stands.
    pub fn parse(template: &str, own: &str) -> Result<Self, String> {
        let full = match template.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{own}{rest}"),
            _ => template.into(),
        };
        if full.is_empty() || full.len() > MAX_TOPIC {
            return Err(format!("a topic must be 1 to {MAX_TOPIC} bytes long"));
        }
        if full.starts_with('$') || full.contains(|c| matches!(c, '+' | '#') || is_forbidden(c)) {
            return Err("a topic to publish on cannot hold `+`, `#` or a control character, nor begin with `$`".into());
        }
        let levels: Option<_> = full.split('/').map(parse_level).collect();
        let levels = levels.ok_or("write a field as {name}, within one level")?;
        Ok(Self { levels })
    }

    /// The text of a level that has no field.
    pub fn literal(&self, level: usize) -> Option<&str> {
        match self.levels.get(level)?.as_slice() {
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The topic for a record, or the reason why it has none.
    pub fn fill(&mut self, record: &Record) -> Result<String, String> {
        let mut topic = String::new();
        for (index, level) in self.levels.iter_mut().enumerate() {
            topic.extend((index > 0).then_some('/'));
            let start = topic.len();
            for part in &mut *level {
                match part {
                    Part::Text(text) => topic.push_str(text),
                    Part::Field(slot) => push_field(slot, record, &mut topic)?,
                }
            }
            let is_reserved = &topic[start..] == "cmd" || topic == "trundle/all";
            if is_reserved && level.len() > 1 {
                return Err(format!(
                    "a field may not put `{}` in a topic",
                    &topic[start..]
                ));
            }
        }
        match topic.len() {
            ..=MAX_TOPIC => Ok(topic),
            _ => Err(format!(
                "its fields make the topic longer than {MAX_TOPIC} bytes"
            )),
        }
    }
}

/// Text and fields take turns, beginning and ending with text, which may be empty.
fn parse_level(mut level: &str) -> Option<Vec<Part>> {
    let plain = |text: &str| (!text.contains(['{', '}'])).then(|| text.to_owned());
    let mut parts = Vec::new();
    while let Some((text, rest)) = level.split_once('{') {
        let (name, rest) = rest.split_once('}')?;
        let name = plain(name).filter(|name| !name.is_empty())?;
        parts.extend([Part::Text(plain(text)?), Part::Field(Slot::new(&name))]);
        level = rest;
    }
    parts.push(Part::Text(plain(level)?));
    Some(parts)
}

/// Percent-encodes what would mean something in a topic, so that different texts stay different.
fn push_field(slot: &mut Slot, record: &Record, topic: &mut String) -> Result<(), String> {
    let known = slot.get(record).filter(|value| !value.is_unknown());
    let text = known
        .map(ToString::to_string)
        .filter(|text| !text.is_empty());
    let text = text.ok_or_else(|| format!("the topic needs a value in `{}`", slot.name()))?;
    for c in text.chars() {
        if matches!(c, '/' | '+' | '#' | '$' | '%') || is_forbidden(c) {
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                write!(topic, "%{byte:02X}").expect("a String takes any write");
            }
        } else {
            topic.push(c);
        }
    }
    Ok(())
}

/// A broker may hang up on control characters and on Unicode's non-characters.
fn is_forbidden(c: char) -> bool {
    c.is_control() || ('\u{fdd0}'..='\u{fdef}').contains(&c) || u32::from(c) & 0xfffe == 0xfffe
}

#[cfg(test)]
mod tests {
    use trundle_analytics::Layout;
    use trundle_streams::Time;

    use super::*;

    fn fill(template: &str, text: &str) -> Result<String, String> {
        let record = Layout::new(["x"]).record(Time::ZERO, [text]);
        Template::parse(template, "own/topic")?.fill(&record)
    }

    #[test]
    fn a_fields_text_adds_no_level_or_wildcard() {
        for (template, text, topic) in [
            ("~/{x}", "küche 1", "own/topic/küche 1"),
            ("a/{x}-{x}/b", "../+/#", "a/..%2F%2B%2F%23-..%2F%2B%2F%23/b"),
            ("{x}/b", "$SYS", "%24SYS/b"),
            ("a/{x}", "%2F\0\u{ffff}", "a/%252F%00%EF%BF%BF"),
            ("trundle/{x}/cmd/stop", "r2", "trundle/r2/cmd/stop"),
            ("trundle/all/cmd/{x}", "stop", "trundle/all/cmd/stop"),
        ] {
            assert_eq!(fill(template, text).as_deref(), Ok(topic));
        }
    }

    #[test]
    fn what_cannot_make_a_safe_topic_is_refused_with_the_cause() {
        for (template, text, cause) in [
            ("trundle/r1/{x}/move", "cmd", "`cmd`"),
            ("trundle/r1/c{x}/move", "md", "`cmd`"),
            ("trundle/{x}/cmd/stop", "all", "`all`"),
            ("a/{x}", "", "a value in `x`"),
            ("a/{y}", "b", "a value in `y`"),
            ("a/{x}", &"b".repeat(MAX_TOPIC), "longer"),
            ("a/{x", "b", "{name}"),
            ("a/{}", "b", "{name}"),
            ("a/#", "b", "`#`"),
        ] {
            let refusal = fill(template, text).unwrap_err();
            assert!(refusal.contains(cause), "{template}: {refusal}");
        }
    }
}
