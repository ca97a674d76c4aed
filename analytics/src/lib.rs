//! Records, expressions and pipelines for sensor streams, without I/O.
