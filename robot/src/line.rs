//! Three reflectance readings in, the line's position out.
//!
//! Only differences between the sensors are used, so room light and the floor's shade do not matter.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{LineReadings, Settings};

/// The share of the line's usual contrast below which it is lost.
const FADED: f64 = 0.3;
/// Sensors of one type differ by about this share of their reading on the same floor.
const SENSOR_SPREAD: f64 = 0.2;
/// Frames of contrary evidence that change a settled mind about dark and light.
const CONVICTION: i8 = 5;

/// Where the line is under the robot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// From −1 (under the right sensor) to 1 (under the left). While lost, where it was last seen.
    pub position: f64,
    pub lost: bool,
    pub left: i16,
    pub middle: i16,
    pub right: i16,
    pub received: Duration,
}

/// Finds a dark or a light line, learning which it is and how strong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineTracker {
    least_contrast: f64,
    usual_contrast: f64,
    /// Above zero if the line reads higher than the floor, below if lower, zero if not yet known.
    polarity: i8,
    position: f64,
}

impl LineTracker {
    pub fn new(settings: &Settings) -> Self {
        Self {
            least_contrast: settings.tuning.line_contrast,
            usual_contrast: 0.0,
            polarity: 0,
            position: 0.0,
        }
    }

    pub fn update(&mut self, readings: LineReadings) -> Line {
        let LineReadings {
            left,
            middle,
            right,
            received,
        } = readings;
        let position = self.locate([left, middle, right].map(f64::from));
        self.position = position.unwrap_or(self.position);
        Line {
            position: self.position,
            lost: position.is_none(),
            left,
            middle,
            right,
            received,
        }
    }

    fn locate(&mut self, readings @ [left, middle, right]: [f64; 3]) -> Option<f64> {
        let (low, high) = (left.min(middle).min(right), left.max(middle).max(right));
        let contrast = high - low;
        if contrast
            < self
                .least_contrast
                .max(FADED * self.usual_contrast)
                .max(SENSOR_SPREAD * high)
        {
            // Slowly, so that a fainter line elsewhere is found in the end.
            self.usual_contrast *= 0.9995;
            return None;
        }
        let rate = if contrast > self.usual_contrast {
            0.2
        } else {
            0.002
        };
        self.usual_contrast += (contrast - self.usual_contrast) * rate;

        // Only the middle sensor standing out from both others tells the line from the floor.
        let vote = i8::from(middle - left.max(right) > contrast / 4.0)
            - i8::from(left.min(right) - middle > contrast / 4.0);
        self.polarity = match (self.polarity + vote).clamp(-CONVICTION, CONVICTION) {
            0 => vote,
            polarity => polarity,
        };
        let line_is_high = match self.polarity {
            // Until then, take the floor to be what two of the three see.
            0 => left + middle + right < 1.5 * (low + high),
            polarity => polarity > 0,
        };
        let [left, middle, right] = readings.map(|reading| {
            if line_is_high {
                reading - low
            } else {
                high - reading
            }
        });
        Some((left - right) / (left + middle + right))
    }
}
