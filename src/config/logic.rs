//! The part of a config that replay and calibration use.

use std::path::Path;

use anyhow::ensure;
use trundle_actors::recording::PipelineState;
use trundle_robot::Settings;

use super::{read, read_tables, report, robot_problems};

/// It needs none of the files and secrets that the config names, which stay on the robot.
#[derive(Default)]
pub struct Logic {
    pub robot: Option<Settings>,
    pub pipelines: Vec<PipelineState>,
}

impl Logic {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let (name, text) = (path.display().to_string(), read(path)?);
        let file = read_tables(&name, &text)?;
        let problems = robot_problems(file.robot.as_ref());
        ensure!(
            problems.is_empty(),
            report::problems(&name, &text, &problems)
        );
        let pipelines = file.pipeline.iter();
        Ok(Self {
            pipelines: pipelines
                .map(|(name, config)| PipelineState::new(name, config, false))
                .collect(),
            robot: file.robot,
        })
    }
}
