use trundle_robot::{Settings, Wheels};

fn parse(rest: &str) -> Result<Settings, String> {
    toml::from_str(&format!(
        "port = '/dev/ttyACM0'\nprotocol = 'iptpi'\nticks_per_rev = 452\ntrack = 0.165\n{rest}"
    ))
    .map_err(|error| error.to_string())
}

#[test]
fn port_protocol_and_geometry_are_enough() {
    let settings = parse("wheel_diameter = 0.069").unwrap();
    assert_eq!((settings.baud(), settings.problems()), (38_400, vec![]));
    assert_eq!(
        parse("wheel_diameter = { left = 0.07, right = 1 }")
            .unwrap()
            .wheel_diameter,
        Wheels::new(0.07, 1.0)
    );
}

#[test]
fn a_misspelt_key_is_named() {
    for (rest, words) in [
        (
            "wheel_diameter = { left = 0.07, rigth = 0.07 }",
            "unknown field `rigth`",
        ),
        ("wheel_diameter = '7cm'", "a number of metres"),
        (
            "wheel_diameter = 0.07\ntuning.stall = '1s'",
            "unknown field `stall`",
        ),
    ] {
        assert!(parse(rest).unwrap_err().contains(words), "{rest}");
    }
}

#[test]
fn a_value_that_cannot_work_is_named() {
    for (rest, key) in [
        ("wheel_diameter = 69", "wheel_diameter"),
        ("wheel_diameter = nan", "wheel_diameter"),
        ("wheel_diameter = 0.07\nmax_speed = 0", "max_speed"),
        ("wheel_diameter = 0.07\nmotors = 'board'", "motors"),
        ("wheel_diameter = 0.07\nline_pins = [0, 1, 2]", "line_pins"),
        (
            "wheel_diameter = 0.07\ntuning.stall_time = '1h'",
            "tuning.stall_time",
        ),
    ] {
        let keys: Vec<_> = parse(rest)
            .unwrap()
            .problems()
            .into_iter()
            .map(|(key, _)| key)
            .collect();
        assert_eq!(keys, [key], "{rest}");
    }
}
