//! Passwords and tokens, which must never reach a log, an error or a reply.

use std::path::Path;
use std::{env, fmt, fs, io};

/// Text that prints as `***`.
#[derive(Clone, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The environment's `variable` if it is set, or else the first line of `file`.
    pub fn find(variable: &str, file: Option<&Path>) -> io::Result<Option<Self>> {
        if let Ok(value) = env::var(variable) {
            return Ok(Some(Self(value)));
        }
        file.map(Self::read).transpose()
    }

    /// The first line of `file`.
    pub fn read(file: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(file)?;
        Ok(Self(text.lines().next().unwrap_or_default().into()))
    }

    /// The text, for the one place that must send it.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}
