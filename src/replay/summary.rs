//! What a replay says at its end. The same recording always gives the same words.

use std::io::{self, Write};

use trundle_robot::Pose;

use super::Replay;
use super::control::{Comparison, Tally};

impl Replay {
    pub(super) fn matched(&self) -> bool {
        let is_same = |tally: &Tally| {
            tally.poses.compared > 0 && tally.poses.different + tally.motor_commands.different == 0
        };
        (self.control.iter()).all(|control| is_same(&control.tally))
    }

    pub(super) fn summarize(&self, out: &mut impl Write) -> io::Result<()> {
        let (first, last) = self.span.unwrap_or_default();
        let node = self.header.as_ref().map_or("", |header| &header.node);
        let seconds = (last - first).as_secs_f64();
        let (node, inputs) = (node.escape_debug(), self.inputs);
        writeln!(
            out,
            "Replayed {seconds:.1} s of node {node}, with {inputs} records from sources."
        )?;
        for flaw in &self.flaws {
            writeln!(out, "{flaw}")?;
        }
        if self.lost > 0 {
            let lost = self.lost;
            writeln!(out, "{lost} records, commands or events are missing.")?;
        }
        for field in &self.pipelines.export.left_out {
            writeln!(
                out,
                "The table lacks the later field {field:?}; JSON lines have it."
            )?;
        }
        let Some(control) = &self.control else {
            return Ok(());
        };
        let tally = &control.tally;
        if tally.gaps > 0 {
            let gaps = tally.gaps;
            writeln!(
                out,
                "Gaps: {gaps}. After each, replay went on from the recorded state."
            )?;
        }
        if tally.started_cold {
            writeln!(
                out,
                "Another release wrote this, so replay began from its pose alone."
            )?;
        }
        if control.has_other_settings() {
            writeln!(out, "The [robot] settings are not the recorded ones.")?;
        }
        compare(out, "Poses", &tally.poses)?;
        compare(out, "Motor commands", &tally.motor_commands)?;
        if tally.poses.different > 0 {
            let farthest = tally.farthest;
            writeln!(out, "Farthest from the recorded pose: {farthest:.6} m.")?;
        }
        if let Some(Pose { x, y, heading }) = tally.last_pose {
            writeln!(
                out,
                "Final pose: x {x:.6} m, y {y:.6} m, heading {heading:.6} rad."
            )?;
        }
        Ok(())
    }
}

fn compare(out: &mut impl Write, what: &str, comparison: &Comparison) -> io::Result<()> {
    let (compared, different) = (comparison.compared, comparison.different);
    match comparison.first_difference {
        None if compared == 0 => writeln!(out, "{what}: none."),
        None => writeln!(out, "{what}: all {compared} match the recording."),
        Some(first) => writeln!(
            out,
            "{what}: {different} of {compared} differ from the recording, the first at {:.3} s.",
            first.as_secs_f64()
        ),
    }
}
