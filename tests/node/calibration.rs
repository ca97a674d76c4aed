//! `trundle calibrate`, on simulated robots and on OptiOdom (Sousa, Petry, Moreira and Costa).

use std::f64::consts::FRAC_PI_2;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use trundle_robot::{Geometry, Motion, Pose, Wheels};
use trundle_sim::Options;

use crate::support::{Studio, dataset, trundle};

const OPTIODOM: Geometry = Geometry {
    ticks_per_rev: 2796.8,
    wheel_diameter: Wheels::new(0.084, 0.084),
    track: 0.2,
};
const OPTIODOM_COLUMNS: [&str; 4] = [
    "--columns",
    "time,x,y,heading,right,left",
    "--ticks",
    "delta",
];

/// The fitted geometry, if it succeeded, and the report.
fn calibrate(nominal: Geometry, flags: &[&str], runs: &[PathBuf]) -> (Option<Geometry>, String) {
    let folder = TempDir::new().unwrap();
    let config = folder.path().join("robot.toml");
    let options = Options {
        geometry: nominal,
        ..Options::default()
    };
    fs::write(&config, options.robot_toml(Path::new("none"))).unwrap();
    let mut command = trundle();
    command.args(["calibrate", "--config"]).arg(config);
    let output = command.args(flags).args(runs).output().unwrap();
    let found = output.status.success().then(|| {
        let table: toml::Table = toml::from_slice(&output.stdout).unwrap();
        let robot = &table["robot"];
        Geometry {
            wheel_diameter: robot["wheel_diameter"].clone().try_into().unwrap(),
            track: robot["track"].as_float().unwrap(),
            ..nominal
        }
    });
    (found, String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_within(share: f64, found: Geometry, truth: Geometry) {
    let ratios = found.wheel_diameter.zip(truth.wheel_diameter, |a, b| a / b);
    let errors = [ratios.left, ratios.right, found.track / truth.track].map(|ratio| ratio - 1.0);
    println!("errors of left, right and track: {errors:.5?}");
    assert!(errors.iter().all(|error| error.abs() < share), "{found:?}");
}

#[test]
fn the_tape_measure_procedure_finds_a_geometry_that_was_two_percent_off() {
    let nominal = Options::default().geometry;
    let truth = Geometry {
        wheel_diameter: Wheels::new(0.07 * 1.02, 0.07 * 0.98),
        track: 0.15 * 1.02,
        ..nominal
    };
    let ahead = |distance| Motion::Move {
        distance,
        speed: None,
    };
    let square = |angle| [ahead(1.0), Motion::Turn { angle, speed: None }].repeat(4);
    let courses = [vec![ahead(2.0)], square(FRAC_PI_2), square(-FRAC_PI_2)];
    let folder = TempDir::new().unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let mut drive = |run: usize, misreading: f64| {
        let options = Options {
            true_geometry: Some(truth),
            seed: run as u64,
            ..Options::default()
        };
        let mut end = Pose::default();
        let folder = folder.path().join(run.to_string());
        let files = Studio::record(&folder, &options, 1 << 17, async |studio| {
            // Set down by eye, within a fifth of a degree.
            let askew = (random.f64() - 0.5) * 0.007;
            studio.robot.place(Pose::new(0.0, 0.0, askew));
            courses[run % 3].iter().for_each(|leg| studio.perform(*leg));
            end = studio.robot.pose();
        });
        let [x, y] =
            [end.x + misreading, end.y].map(|metres| metres + (random.f64() - 0.5) * 0.004);
        PathBuf::from(format!("{}={x:.3},{y:.3}", files[0].display()))
    };
    let mut runs: Vec<_> = (0..6).map(|run| drive(run, 0.0)).collect();
    runs.push(drive(6, 0.1));

    let drawing = folder.path().join("paths.svg");
    let (found, report) = calibrate(nominal, &["--svg", drawing.to_str().unwrap()], &runs);
    assert_within(0.002, found.expect(&report), truth);
    let left_out: Vec<_> = report.lines().filter(|l| l.contains("Left out")).collect();
    assert!(
        left_out.len() == 1 && left_out[0].contains("/6/"),
        "{report}"
    );
    let drawing = fs::read_to_string(drawing).unwrap();
    assert_eq!(drawing.matches("<polyline").count(), 3 * runs.len());
}

const TRUE: Geometry = Geometry {
    wheel_diameter: Wheels::new(0.083, 0.0845),
    track: 0.204,
    ..OPTIODOM
};

/// Rows of `time,x,y,heading,left,right` along an S, with counts that wrap on the way.
fn s_bend() -> String {
    let (mut pose, mut counts) = (Pose::new(1.0, 2.0, 0.5), Wheels::both(i32::MAX - 999));
    let row = |step: i32| {
        let ticks = Wheels::new(200, 300).swapped_if(step > 60);
        let rolled = ticks.zip(TRUE.tick(), |ticks, tick| f64::from(ticks) * tick);
        pose = pose.after_arc(rolled.mean(), TRUE.turn(rolled));
        counts = counts.zip(ticks, i32::wrapping_add);
        let (Pose { x, y, heading }, Wheels { left, right }) = (pose, counts);
        format!("{step},{x:.5},{y:.5},{heading:.5},{left},{right}\n")
    };
    (0..120).map(row).collect()
}

fn calibrate_text(columns: &str, text: &str) -> (Option<Geometry>, String) {
    let folder = TempDir::new().unwrap();
    let run = folder.path().join("run.csv");
    fs::write(&run, text).unwrap();
    calibrate(OPTIODOM, &["--columns", columns], &[run])
}

#[test]
fn a_run_as_a_spreadsheet_saves_it_gives_the_same_geometry() {
    let (clean, report) = calibrate_text("time,x,y,heading,left,right", &s_bend());
    assert_within(0.0005, clean.expect(&report), TRUE);
    let rows = s_bend().replace(',', ";").replace('.', ",");
    let saved = format!("\u{feff}Lab run\n\nTime;X;Y;Heading;Left;Right\n{rows};;;;;\n");
    // A header that names the columns outranks the flag.
    let (found, report) =
        calibrate_text("time,x,y,heading,right,left", &saved.replace('\n', "\r\n"));
    assert_eq!(found, clean, "{report}");
}

#[test]
fn a_row_of_delta_ticks_that_cannot_be_read_spoils_its_run() {
    let run = tempfile::NamedTempFile::new().unwrap();
    let rows = (0..9).map(|n| format!("{n},{n},0,0,{},100\n", if n == 4 { "(5)" } else { "100" }));
    fs::write(&run, rows.collect::<String>()).unwrap();
    let (found, report) = calibrate(OPTIODOM, &OPTIODOM_COLUMNS, &[run.path().into()]);
    assert!(
        found.is_none() && report.contains("above line 6"),
        "{report}"
    );
}

#[test]
fn runs_that_cannot_be_right_give_the_likely_cause_and_no_geometry() {
    let backwards = s_bend().lines().rev().collect::<Vec<_>>().join("\n");
    for (columns, text, cause) in [
        (
            "time,x,y,heading,right,left",
            s_bend(),
            "order of --columns",
        ),
        ("time,x,y,heading,left", s_bend(), "must name `right`"),
        ("time,x,y,heading,left,right", backwards, "time goes back"),
        ("time,x,y,heading,left,right", "a,b\n".into(), "not a run"),
    ] {
        let (found, report) = calibrate_text(columns, &text);
        assert!(found.is_none() && report.contains(cause), "{report}");
    }
}

/// Every file of these OptiOdom folders, as a wildcard would give them.
fn optiodom(folders: &[&str]) -> Vec<PathBuf> {
    let list = |folder| fs::read_dir(dataset(&format!("optiodom/{folder}"))).unwrap();
    let files = folders.iter().flat_map(list);
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

fn fit_optiodom(folders: &[&str], flags: &[&str]) -> (Geometry, String) {
    let flags = [&OPTIODOM_COLUMNS, flags].concat();
    let (found, report) = calibrate(OPTIODOM, &flags, &optiodom(folders));
    assert_eq!(report.matches("Skipped").count(), folders.len(), "{report}");
    (found.expect(&report), report)
}

/// Each run's worst and final error in millimetres, worked out apart from the code under test.
fn score(folder: &str, geometry: Geometry) -> Vec<(f64, f64)> {
    let score_run = |path: PathBuf| {
        let (mut pose, mut worst, mut last) = (Pose::default(), 0.0_f64, 0.0);
        for row in fs::read_to_string(path).unwrap().lines() {
            let row: Vec<f64> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
            let rolled = Wheels::new(row[5], row[4]).zip(geometry.tick(), |n, tick| n * tick);
            pose = pose.after_arc(rolled.mean(), geometry.turn(rolled));
            last = 1e3 * (pose.x - row[1]).hypot(pose.y - row[2]);
            worst = worst.max(last);
        }
        (worst, last)
    };
    let files = optiodom(&[folder]).into_iter();
    let runs = files.filter(|path| path.to_string_lossy().contains("_run-"));
    runs.map(score_run).collect()
}

#[test]
#[ignore = "needs TRUNDLE_DATASETS"]
fn it_beats_the_published_optiodom_figures() {
    let worst = |folder| {
        let errors = score(folder, fit_optiodom(&[folder], &[]).0).into_iter();
        errors.fold((0.0, 0.0), |(a, b), (c, d)| (c.max(a), d.max(b)))
    };
    let (square, circular) = (worst("square/231220200040"), worst("circular/231220200121"));
    println!("worst on the path and at the end, mm: square {square:.1?}, circular {circular:.1?}");
    assert!(square.0 < 76.6 && circular.1 < 28.5);
}

#[test]
#[ignore = "needs TRUNDLE_DATASETS"]
fn it_carries_over_to_optiodom_folders_that_were_left_out() {
    let folders = [
        "circular/231220200121",
        "circular/250620202317",
        "free/020120212354",
        "ivanjko/231220200104",
        "square/230620202042",
        "square/231220200040",
        "square/231220200045",
    ];
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for left_out in folders {
        let others: Vec<_> = folders.into_iter().filter(|f| *f != left_out).collect();
        before.extend(score(left_out, OPTIODOM));
        after.extend(score(left_out, fit_optiodom(&others, &[]).0));
    }
    assert_eq!(after.len(), 26);
    let [before, after] =
        [before, after].map(|runs| runs.iter().map(|run| run.1 / 26.0).sum::<f64>());
    println!("mean final error: {before:.1} mm before, {after:.1} mm after");
    assert!(before.round() == 62.0 && after <= 19.0);
}

#[test]
#[ignore = "needs TRUNDLE_DATASETS"]
fn the_ends_of_closed_loops_keep_the_nominal_scale() {
    let folder = "square/231220200040";
    let (found, report) = fit_optiodom(&[folder], &["--end-only"]);
    assert!((found.wheel_diameter.mean() - 0.084).abs() < 1e-7);
    assert!(report.contains("cannot determine the scale"), "{report}");
    let total = |geometry| score(folder, geometry).iter().map(|run| run.1).sum::<f64>();
    assert!(total(found) < total(OPTIODOM) / 2.0, "{report}");
}
