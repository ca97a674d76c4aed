//! Records, expressions and pipelines for sensor streams, without I/O.
//!
//! A [`Graph`] runs every [`PipelineConfig`] of a node over one namespace of streams of
//! [`Record`]s. The operators behind its steps are in [`stages`], for use on any type,
//! and [`text`] makes records out of bytes.

pub mod aggregate;
pub mod config;
mod expr;
mod graph;
mod problem;
mod record;
mod rejections;
pub mod stages;
mod steps;
pub mod text;

pub use config::PipelineConfig;
pub use graph::{Graph, PipelineStats, StreamId, check_name};
pub use problem::{Problem, nearest, unknown};
pub use record::{Layout, Record, Slot, Value};
pub use rejections::Rejections;
