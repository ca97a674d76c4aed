//! Keeping only the corners of a signal.

use std::time::Duration;

use trundle_streams::Time;

use super::gates::is_beat;
use super::{At, Due, Outbox, Rule};

/// **Emits** few enough items that straight lines between them, over time, stay within tolerance
/// of every dropped one. The first passes at once, a corner when the item after it arrives, and
/// the last when input stops. An item with a NaN is rejected.
pub struct Compress<F> {
    /// Reads an item's value number `n`, for each tolerance.
    pub value: F,
    /// How far each value may be from the line.
    pub tolerances: Vec<f64>,
    /// Pass an item anyway once this long has gone by without output.
    pub heartbeat: Option<Duration>,
}

/// The line being drawn for one key.
pub struct Line<T> {
    /// The time of the last item passed, where the line starts.
    start: Option<At>,
    /// The newest item, where the line could end.
    end: Option<(T, At)>,
    tracks: Vec<Track>,
}

/// One value's part of a line.
#[derive(Clone, Default)]
struct Track {
    start: f64,
    end: f64,
    incoming: f64,
    /// The slopes that keep the line within tolerance of every item since the start.
    lowest: f64,
    highest: f64,
}

impl<T> Line<T> {
    fn restart(&mut self, at: At, value: impl Fn(&Track) -> f64) {
        self.start = Some(at);
        for track in &mut self.tracks {
            (track.start, track.lowest, track.highest) = (value(track), f64::MIN, f64::MAX);
        }
    }

    /// Ends the line at its newest item, which starts the next.
    fn cut(&mut self) -> Option<T> {
        let (item, at) = self.end.take()?;
        self.restart(at, |track| track.end);
        Some(item)
    }

    /// Extends the line to the incoming values, if it then still fits all that it has dropped.
    fn extend(&mut self, at: At, tolerances: &[f64]) -> bool {
        let Some(start) = self.start else {
            return false;
        };
        if at.clock < self.end.as_ref().map_or(start, |end| end.1).clock {
            return false;
        }
        let seconds = (at.clock - start.clock).as_secs_f64();
        let fits = |(track, tolerance): (&Track, &f64)| {
            let rise = track.incoming - track.start;
            if seconds == 0.0 {
                return rise.abs() <= *tolerance;
            }
            (track.lowest..=track.highest).contains(&(rise / seconds))
        };
        if !self.tracks.iter().zip(tolerances).all(fits) {
            return false;
        }
        for (track, tolerance) in self.tracks.iter_mut().zip(tolerances) {
            track.end = track.incoming;
            if seconds > 0.0 {
                let rise = track.end - track.start;
                track.lowest = track.lowest.max((rise - tolerance) / seconds);
                track.highest = track.highest.min((rise + tolerance) / seconds);
            }
        }
        true
    }
}

impl<T, F: FnMut(&T, usize) -> f64> Rule<T> for Compress<F> {
    type State = Line<T>;
    type Out = T;

    fn start(&self) -> Line<T> {
        Line {
            start: None,
            end: None,
            tracks: vec![Track::default(); self.tolerances.len()],
        }
    }

    fn push(&mut self, line: &mut Line<T>, item: T, at: At, outbox: &mut Outbox<T>) -> Option<T> {
        for (index, track) in line.tracks.iter_mut().enumerate() {
            track.incoming = (self.value)(&item, index);
            if !track.incoming.is_finite() {
                return outbox.reject();
            }
        }
        if !line.extend(at, &self.tolerances) {
            outbox.emit_some(line.cut());
            if !line.extend(at, &self.tolerances) {
                // No line leads here: this is the first item, or time has not moved forwards.
                line.restart(at, |track| track.incoming);
                return Some(item);
            }
        }
        line.end = Some((item, at));
        let last_output = line.start.map_or(Time::ZERO, |start| start.steady);
        is_beat(self.heartbeat, last_output, at).then(|| line.cut())?
    }

    fn flush(&mut self, line: &mut Line<T>) -> Option<T> {
        line.cut()
    }

    fn due(&self, line: &Line<T>) -> Option<Due> {
        line.end.as_ref().map(|_| Due::WhenQuiet)
    }
}
