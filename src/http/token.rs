//! Where the token comes from.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;
use trundle_actors::Secret;
use trundle_actors::monitor::{Monitor, Status};

use crate::config::Config;

const VARIABLE: &str = "TRUNDLE_HTTP_TOKEN";
const GENERATED: &str = "http-token";
/// Guesses are not slowed down, since that would let anybody lock the owner out.
const SHORTEST: usize = 16;

/// The token that the owner set, or else a generated one if the node is `exposed` to a network.
pub fn choose(config: &Config, exposed: bool, monitor: &Monitor) -> anyhow::Result<Option<Secret>> {
    let set = read(config.http.token_file.as_deref())?;
    if set.is_some() || !exposed {
        return Ok(set);
    }
    let path = config.state_dir.join(GENERATED);
    let token = if path.exists() {
        read(Some(&path))?
    } else {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let token = hex(&random);
        // A full disk shuts the API, since nobody can learn the token, but the robot still runs.
        if let Err(error) = save(&token, &config.state_dir) {
            monitor.check("http", Status::Ok).degraded(format!(
                "cannot save a token in {}: {error}. Set one with {VARIABLE}",
                path.display()
            ));
        }
        Some(token.into())
    };
    tracing::info!("HTTP needs the token in {}", path.display());
    Ok(token)
}

pub fn read(file: Option<&Path>) -> anyhow::Result<Option<Secret>> {
    let place = file.map_or(VARIABLE.into(), |file| file.display().to_string());
    let found = Secret::find(VARIABLE, file)
        .with_context(|| format!("cannot read the HTTP token in {place}"))?;
    let Some(found) = found else {
        return Ok(None);
    };
    let token = found.reveal().trim_start_matches('\u{feff}').trim();
    ensure!(
        token.len() >= SHORTEST && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the HTTP token must be {SHORTEST} or more ASCII characters, with no spaces. \
         `openssl rand -hex 16` makes one"
    );
    Ok(Some(token.to_owned().into()))
}

/// A temporary file has mode 0600 from the start, and a power cut cannot leave half of it in place.
fn save(token: &str, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{token}")?;
    file.as_file().sync_all()?;
    file.persist(folder.join(GENERATED))?;
    Ok(())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
