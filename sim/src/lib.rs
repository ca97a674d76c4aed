//! A simulated differential robot, its board and its floor.
