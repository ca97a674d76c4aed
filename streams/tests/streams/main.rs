//! The library's behaviour, seen from outside and on virtual time.

mod actors;
mod edges;
mod junctions;
mod linear;
mod running;
mod script;
mod timed;
