//! The operators behind a pipeline's steps, as stages over any type.
//!
//! Most are a [`Rule`] for one key, which [`Rule::by`] or [`Rule::alone`] makes into a stage.
//! Filter, map and flat_map are those of `trundle_streams`.
//!
//! ```
//! use trundle_analytics::aggregate::{Aggregate, Rolling, Totals};
//! use trundle_analytics::stages::{Extent, Rule, Window};
//! use trundle_streams::{Stage, Time};
//!
//! type Reading = (&'static str, f64);
//! let mean = Aggregate::new(
//!     |reading: &Reading| reading.1,
//!     Rolling::<Totals>::default(),
//!     |_: Reading, window: &Rolling<Totals>| window.summary().mean(),
//! );
//! let mut stage = Window::new(Extent::Records(2), mean).by(|reading: &Reading| reading.0);
//! let readings = [("a", 1.0), ("b", 9.0), ("a", 2.0), ("a", 4.0)];
//! let means = readings.map(|reading| stage.push(reading, Time::ZERO).unwrap());
//! assert_eq!(means, [1.0, 9.0, 1.5, 3.0]);
//! ```

mod compress;
mod dedupe;
mod gates;
mod join;
mod keyed;
mod lane;
mod ledger;
mod outlier;
mod period;
mod rule;
mod split;
mod table;
mod timeline;
mod window;

pub use compress::Compress;
pub use dedupe::{Dedupe, Sequence};
pub use gates::{Deadband, Deadtime, OnChange};
pub use join::{Join, Side};
pub use keyed::Keyed;
pub use ledger::{Caps, Ledger, Usage};
pub use outlier::Outlier;
pub use period::Period;
pub use rule::{At, By, Due, EventTime, Locate, Outbox, Rule, Stamp};
pub use split::Split;
pub use window::{Batch, Extent, Window};
