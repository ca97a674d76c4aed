//! Recognises what a board speaks, by trying each protocol on it. No motor command is ever sent.

use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;
use tokio_serial::{SerialPort, SerialStream};
use trundle_actors::serial;
use trundle_robot::{Board, Geometry, Motors, Protocol, Settings, Wheels};
use trundle_streams::Clock;

use super::Finding;

/// The first try outlasts an Uno's restart.
const FIRST_TRY: Duration = Duration::from_secs(4);
const LATER_TRY: Duration = Duration::from_millis(700);
const BAUDS: [u32; 4] = [115_200, 57_600, 38_400, 9600];
const CONVINCING_FRAMES: u64 = 4;

enum Speech {
    Protocol(Protocol, u32),
    Text(String, u32),
    Noise,
    Silence,
}

/// Whether the board is as the config says.
pub async fn check(robot: &Settings) -> Finding {
    let port = robot.port.display();
    match listen(robot).await? {
        Speech::Protocol(protocol, baud) if (protocol, baud) == (robot.protocol, robot.baud()) => {
            Ok(format!("{port} speaks {protocol} at {baud} baud"))
        }
        other => Err(format!(
            "{port} does not speak {} at {} baud. {}",
            robot.protocol,
            robot.baud(),
            advice(&other)
        )),
    }
}

/// What the board on a port speaks.
pub async fn identify(port: &Path) -> Finding {
    // Fine enough that any real robot's counts are plausible.
    let geometry = Geometry {
        ticks_per_rev: 5000.0,
        wheel_diameter: Wheels::both(0.05),
        track: 0.2,
    };
    let speech = listen(&Settings::new(port, Protocol::Trundle, geometry)).await?;
    let words = format!("{}: {}", port.display(), advice(&speech));
    if matches!(speech, Speech::Noise | Speech::Silence) {
        Err(words)
    } else {
        Ok(words)
    }
}

fn advice(speech: &Speech) -> String {
    match speech {
        Speech::Protocol(protocol, baud) => {
            format!("It answers to protocol = \"{protocol}\" and baud = {baud} in [robot]")
        }
        Speech::Text(line, baud) => format!(
            "It sends text at {baud} baud, such as {line:?}. Read it with `serial` in a [source]"
        ),
        Speech::Noise => {
            "It sends bytes that fit no protocol. Check the baud rate in its sketch".into()
        }
        Speech::Silence => {
            "It sends nothing. Flash its sketch, and check that this is the right port".into()
        }
    }
}

async fn listen(robot: &Settings) -> Result<Speech, String> {
    let fault = |why: String| format!("{}: {why}", robot.port.display());
    let mut port = serial::open(&robot.port, robot.baud()).map_err(fault)?;
    let mut tries = vec![(robot.protocol, robot.baud())];
    tries.extend(Protocol::ALL.map(|protocol| (protocol, protocol.default_baud())));
    tries.extend(
        BAUDS
            .iter()
            .flat_map(|baud| Protocol::ALL.map(|protocol| (protocol, *baud))),
    );
    let mut best = Speech::Silence;
    for (number, &(protocol, baud)) in tries.iter().enumerate() {
        if tries[..number].contains(&(protocol, baud)) {
            continue;
        }
        port.set_baud_rate(baud)
            .map_err(|error| fault(error.to_string()))?;
        let settings = Settings {
            protocol,
            motors: Motors::None,
            report_period: None,
            ..robot.clone()
        };
        let patience = if number == 0 { FIRST_TRY } else { LATER_TRY };
        let Some(heard) = try_protocol(&mut port, &settings, patience)
            .await
            .map_err(fault)?
        else {
            return Ok(Speech::Protocol(protocol, baud));
        };
        best = match (best, whole_line(&heard)) {
            (best @ Speech::Text(..), _) => best,
            (_, Some(line)) => Speech::Text(line, baud),
            (best, None) if heard.is_empty() => best,
            _ => Speech::Noise,
        };
    }
    Ok(best)
}

/// `None` if the board speaks the protocol, or else the first of the bytes that it sent.
async fn try_protocol(
    port: &mut SerialStream,
    settings: &Settings,
    patience: Duration,
) -> Result<Option<Vec<u8>>, String> {
    let (clock, mut board) = (Clock::start(), Board::new(settings));
    let (mut heard, mut transmit, mut buffer) = (Vec::new(), Vec::new(), [0; 512]);
    board.connected(clock.elapsed());
    while clock.elapsed() < patience {
        board.timer(clock.elapsed());
        board.poll_transmit(&mut transmit);
        let _ = port.try_write(&std::mem::take(&mut transmit));
        let wait = board
            .deadline()
            .unwrap_or(patience)
            .min(patience)
            .saturating_sub(clock.elapsed());
        match timeout(wait, port.read(&mut buffer)).await {
            Ok(Ok(0) | Err(_)) => return Err("unplugged".into()),
            Ok(Ok(count)) => {
                board.receive(&buffer[..count], clock.elapsed());
                heard.extend(&buffer[..count]);
                heard.truncate(4096);
            }
            Err(_) => {}
        }
        if board.counters().frames >= CONVINCING_FRAMES {
            return Ok(None);
        }
    }
    Ok(Some(heard))
}

/// The last line that is whole and printable.
fn whole_line(bytes: &[u8]) -> Option<String> {
    let lines: Vec<_> = bytes
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .collect();
    let is_text = |line: &&&[u8]| {
        !line.is_empty()
            && line
                .iter()
                .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
    };
    let line = lines.get(1..lines.len() - 1)?.iter().rfind(is_text)?;
    Some(String::from_utf8_lossy(line).chars().take(60).collect())
}
