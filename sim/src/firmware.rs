//! The board's end of each protocol.

use std::io::Write;
use std::time::Duration;

use trundle_robot::board::iptpi;
use trundle_robot::board::trundle::{self, Command, Decoder, Packet, Report};
use trundle_robot::{Protocol, Wheels};

use crate::Options;
use crate::body::Body;
use crate::options::LINE_PINS;

const BRIDGE_FRAME: Duration = Duration::from_micros(33_333);
const BRIDGE_MOTOR_TIMEOUT: Duration = Duration::from_secs(2);

/// Everything that a board forgets when it restarts.
#[derive(Clone, Debug)]
pub(crate) struct Firmware {
    booted: Duration,
    zero: Wheels<i32>,
    period: Duration,
    /// When the next report, or the next step of the board's speed loop, is due.
    pub due: Duration,
    motors_off_at: Option<Duration>,
    dialect: Dialect,
}

#[derive(Clone, Debug)]
enum Dialect {
    Iptpi {
        sends_line: bool,
    },
    Trundle {
        decoder: Decoder,
        just_booted: bool,
    },
    Bridge {
        request: Vec<u8>,
        speed_loop: Option<SpeedLoop>,
    },
}

/// A `ros_arduino_bridge` board's own control of wheel speed, in ticks per frame.
#[derive(Clone, Copy, Debug)]
struct SpeedLoop {
    target: Wheels<f64>,
    counts: Wheels<i32>,
    error: Wheels<f64>,
}

impl Firmware {
    pub fn boot(options: &Options, body: &mut Body, now: Duration) -> Self {
        body.duty = Wheels::default();
        let period = options
            .report_period
            .unwrap_or(options.protocol.default_report_period());
        let (period, dialect) = match options.protocol {
            Protocol::Iptpi => (period, Dialect::Iptpi { sends_line: false }),
            Protocol::Trundle => (
                period,
                Dialect::Trundle {
                    decoder: Decoder::default(),
                    just_booted: true,
                },
            ),
            Protocol::RosArduinoBridge => (
                BRIDGE_FRAME,
                Dialect::Bridge {
                    request: Vec::new(),
                    speed_loop: None,
                },
            ),
        };
        Self {
            booted: now,
            zero: body.counts(),
            period,
            due: now + period,
            motors_off_at: None,
            dialect,
        }
    }

    pub fn run(&mut self, options: &Options, body: &mut Body, now: Duration, out: &mut Vec<u8>) {
        if self.motors_off_at.take_if(|at| now >= *at).is_some() && options.motor_timeout {
            self.stop_motors(body);
        }
        if now < self.due {
            return;
        }
        self.due += self.period;
        let (uptime, counts) = (now - self.booted, self.counts(body));
        match &mut self.dialect {
            Dialect::Iptpi { sends_line } => {
                let millis = uptime.as_millis() as u32;
                if *sends_line {
                    iptpi::Packet::Line {
                        millis,
                        readings: body.line_sensors(),
                    }
                    .encode(out);
                }
                iptpi::Packet::Encoders { millis, counts }.encode(out);
            }
            &mut Dialect::Trundle { just_booted, .. } => {
                Report {
                    just_booted,
                    micros: uptime.as_micros() as u32,
                    counts,
                    line: Some(body.line_sensors()),
                }
                .encode(out);
            }
            Dialect::Bridge {
                speed_loop: Some(control),
                ..
            } => {
                let full = options.full_speed * BRIDGE_FRAME.as_secs_f64()
                    / options.geometry.tick().mean();
                let moved = counts.zip(control.counts, |new, old| f64::from(new.wrapping_sub(old)));
                let error = control.target.minus(moved).scaled(1.0 / full);
                let change = error.zip(control.error, |error, before| {
                    0.4 * error + 0.8 * (error - before)
                });
                body.duty = body
                    .duty
                    .zip(change, |duty, change| (duty + change).clamp(-1.0, 1.0));
                (control.counts, control.error) = (counts, error);
            }
            Dialect::Bridge { .. } => {}
        }
    }

    pub fn receive(&mut self, byte: u8, body: &mut Body, now: Duration, out: &mut Vec<u8>) {
        match &mut self.dialect {
            Dialect::Iptpi { sends_line } => match byte {
                iptpi::START_LINE => *sends_line = true,
                iptpi::STOP_LINE => *sends_line = false,
                _ => {}
            },
            Dialect::Trundle {
                decoder,
                just_booted,
            } => match decoder.push(byte) {
                Some(Ok(Packet::Command(Command::Motors(duty)))) => {
                    body.duty = duty.map(|duty| f64::from(duty) / f64::from(trundle::FULL_DUTY));
                    self.motors_off_at = Some(now + trundle::MOTOR_TIMEOUT);
                }
                Some(Ok(Packet::Command(Command::Period(millis)))) => {
                    self.period = Duration::from_millis(millis.max(3).into());
                    *just_booted = false;
                }
                _ => {}
            },
            Dialect::Bridge { request, .. } if byte == b'\r' => {
                let request = std::mem::take(request);
                let reply = self.answer(&String::from_utf8_lossy(&request), body, now);
                let _ = write!(out, "{}\r\n", reply.as_deref().unwrap_or("Invalid Command"));
            }
            Dialect::Bridge { request, .. } => {
                request.truncate(63);
                request.push(byte);
            }
        }
    }

    fn answer(&mut self, request: &str, body: &mut Body, now: Duration) -> Option<String> {
        let counts = self.counts(body);
        match request.split_whitespace().collect::<Vec<_>>()[..] {
            ["b"] => return Some(Protocol::RosArduinoBridge.default_baud().to_string()),
            ["e"] => return Some(format!("{} {}", counts.left, counts.right)),
            ["a", pin] => {
                let sensor = LINE_PINS.iter().position(|known| pin.parse() == Ok(*known));
                return Some(
                    sensor
                        .map_or(0, |index| body.line_sensor(index))
                        .to_string(),
                );
            }
            ["r"] => {
                self.zero = body.counts();
                self.stop_motors(body);
            }
            ["m", "0", "0"] => self.stop_motors(body),
            ["m", left, right] => {
                let target =
                    Wheels::<i32>::new(left.parse().ok()?, right.parse().ok()?).map(f64::from);
                if let Dialect::Bridge { speed_loop, .. } = &mut self.dialect {
                    speed_loop
                        .get_or_insert(SpeedLoop {
                            target,
                            counts,
                            error: Wheels::default(),
                        })
                        .target = target;
                }
                self.motors_off_at = Some(now + BRIDGE_MOTOR_TIMEOUT);
            }
            _ => return None,
        }
        Some("OK".to_owned())
    }

    fn stop_motors(&mut self, body: &mut Body) {
        body.duty = Wheels::default();
        if let Dialect::Bridge { speed_loop, .. } = &mut self.dialect {
            *speed_loop = None;
        }
    }

    fn counts(&self, body: &Body) -> Wheels<i32> {
        body.counts().zip(self.zero, i32::wrapping_sub)
    }
}
