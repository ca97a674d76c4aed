//! Board protocols, odometry and motion control for differential robots, without I/O.
