//! The built binary, driven from outside. One test program, so that it is linked once.

mod board;
mod calibration;
mod cli;
mod commands;
mod connectors;
mod cookbook;
mod datasets;
mod delivery;
mod deployment;
mod firmware;
mod fleet;
mod guard;
mod http;
mod motion;
mod pi;
mod recording;
mod safety;
mod security;
mod sounds;
mod remote;
mod safety;
mod security;
mod sinks;
mod sources;
mod supervision;
mod support;
