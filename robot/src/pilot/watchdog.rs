//! Notices a wheel that does not do as it is told.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Seconds over which a wheel's speed against its motor is taken. Two such spells convict it.
const CONTRARY_SPELL: f64 = 0.15;

#[derive(Clone, Copy)]
pub(super) enum Trouble {
    Stalled,
    Reversed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Watchdog {
    stall_time: f64,
    /// Metres that are more than backlash and the rounding of ticks.
    clear_move: f64,
    stalled: Spell,
    contrary: Spell,
    /// The speed against the motor over the last spell, if there was any.
    contrary_speed: Option<f64>,
    last_effort: f64,
}

/// How long something has gone on, and how far the wheel went the right way meanwhile.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Spell {
    seconds: f64,
    progress: f64,
}

impl Spell {
    fn extend(&mut self, seconds: f64, progress: f64) {
        self.seconds += seconds;
        self.progress += progress;
    }
}

impl Watchdog {
    pub fn new(stall_time: Duration, tick: f64) -> Self {
        Self {
            stall_time: stall_time.as_secs_f64(),
            clear_move: (1.5 * tick).max(0.001),
            ..Self::default()
        }
    }

    pub fn reset(&mut self) {
        *self = Self {
            stall_time: self.stall_time,
            clear_move: self.clear_move,
            ..Self::default()
        };
    }

    /// Judges a wheel that `rolled` so far in `seconds` of `effort`, and is now `lag` behind.
    pub fn check(&mut self, effort: f64, rolled: f64, lag: f64, seconds: f64) -> Option<Trouble> {
        let progress = rolled * effort.signum();
        let stalled = self.is_stalled(effort, progress, lag.abs(), seconds);
        if self.is_reversed(effort, progress, seconds) {
            Some(Trouble::Reversed)
        } else {
            stalled.then_some(Trouble::Stalled)
        }
    }

    fn is_stalled(&mut self, effort: f64, progress: f64, lag: f64, seconds: f64) -> bool {
        // Close to its goal a wheel is only nudged, and takes longer to start.
        let weight = if lag < 5.0 * self.clear_move {
            0.5
        } else {
            1.0
        };
        self.stalled.extend(seconds * weight, progress);
        if effort == 0.0 || lag < self.clear_move || self.stalled.progress.abs() > self.clear_move {
            self.stalled = Spell::default();
        }
        self.stalled.seconds >= self.stall_time
    }

    fn is_reversed(&mut self, effort: f64, progress: f64, seconds: f64) -> bool {
        self.contrary.extend(seconds, progress);
        if effort * std::mem::replace(&mut self.last_effort, effort) <= 0.0
            || self.contrary.progress >= 0.0
        {
            (self.contrary, self.contrary_speed) = Default::default();
        }
        if self.contrary.seconds < CONTRARY_SPELL {
            return false;
        }
        let Spell { seconds, progress } = std::mem::take(&mut self.contrary);
        let speed = -progress / seconds;
        // A wheel that is slowing down is obeying, however late.
        let keeps_on = self
            .contrary_speed
            .replace(speed)
            .is_some_and(|before| speed >= 0.9 * before);
        keeps_on && -progress > 3.0 * self.clear_move
    }
}
