//! What a config gets when it does not say.

use std::path::PathBuf;
use std::{env, fs};

use indexmap::IndexMap;
use trundle_actors::analytics::Pipelines;
use trundle_actors::sink::Sink;
use trundle_analytics::PipelineConfig;

/// Encoders do not jitter at rest, so fine tolerances cost nothing and the resting pose is exact.
const ROBOT_PIPELINES: &str = r#"
    [pose]
    from = "odometry"
    period = "100ms"
    steps = [{ on_change = { fields = { x = 0.0002, y = 0.0002, heading = 0.0005, linear = 0.001, angular = 0.005 }, heartbeat = "10s" } }]
    to = ["mqtt"]

    [line_position]
    from = "line"
    period = "200ms"
    steps = [{ on_change = { fields = { position = 0.2, lost = 0 }, heartbeat = "60s" } }]
    to = [{ mqtt = { qos = 0 } }]
"#;

pub fn robot_pipelines(has_broker: bool) -> Pipelines {
    let mut pipelines: IndexMap<String, PipelineConfig<Sink>> =
        toml::from_str(ROBOT_PIPELINES).expect("the defaults are valid");
    pipelines
        .values_mut()
        .filter(|_| !has_broker)
        .for_each(|pipeline| pipeline.to.clear());
    pipelines.into_iter().collect()
}

/// From the board's serial number or a network card's address. Cloned SD cards share everything
/// on the card, the machine id and host name included, so those come last.
pub fn node_id() -> String {
    let mut cards: Vec<_> = fs::read_dir("/sys/class/net")
        .into_iter()
        .flatten()
        .flatten()
        .map(|card| card.path())
        .collect();
    cards.retain(|card| card.join("device").exists());
    cards.sort();
    let serial = ["/sys/firmware/devicetree/base/serial-number".into()];
    let last_resorts = ["/etc/machine-id", "/proc/sys/kernel/hostname"].map(PathBuf::from);
    let addresses = cards.iter().map(|card| card.join("address"));
    let mark = serial
        .into_iter()
        .chain(addresses)
        .chain(last_resorts)
        .find_map(|path| {
            let mut mark = fs::read_to_string(path).ok()?;
            mark.retain(|c| c.is_ascii_alphanumeric());
            mark.contains(|c| c != '0').then_some(mark)
        });
    mark.map_or("node".into(), |mark| {
        format!("node-{}", &mark[mark.len().saturating_sub(12)..])
    })
}

/// Where systemd says, or else in the user's state folder.
pub fn state_dir(id: &str) -> PathBuf {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    variable("STATE_DIRECTORY").unwrap_or_else(|| {
        let states =
            variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
        states.unwrap_or("/var/lib".into()).join("trundle").join(id)
    })
}
