//! Each run's true path beside its odometry before and after calibration, as SVG.

use trundle_robot::Geometry;
use trundle_robot::calibration::{Calibration, Run};

const PANEL: f64 = 320.0;
const MARGIN: f64 = 24.0;
const ACROSS: usize = 3;
const MOST_POINTS: usize = 1000;
/// Each line's name and colour.
const LINES: [(&str, &str); 3] = [
    ("true", "#222222"),
    ("before", "#d55e00"),
    ("after", "#0072b2"),
];

pub fn svg(nominal: Geometry, found: &Calibration, names: &[&str], runs: &[Run]) -> String {
    let width = PANEL * runs.len().min(ACROSS) as f64;
    let height = PANEL * runs.len().div_ceil(ACROSS) as f64 + MARGIN;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='11'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    for (at, (name, colour)) in LINES.iter().enumerate() {
        let x = MARGIN + 70.0 * at as f64;
        svg += &format!("<text x='{x}' y='16' fill='{colour}'>● {name}</text>\n");
    }
    for (at, (name, run)) in names.iter().zip(runs).enumerate() {
        let (x, y) = (PANEL * (at % ACROSS) as f64, PANEL * (at / ACROSS) as f64);
        let name = escaped(name.rsplit('/').next().unwrap_or(name));
        let note = match found.bad_runs.contains(&at) {
            true => " (left out)",
            false => "",
        };
        svg += &format!(
            "<g transform='translate({x} {})'>\n<text x='{MARGIN}' y='14'>{name}{note}</text>\n{}</g>\n",
            y + MARGIN,
            panel(run, nominal, found.geometry)
        );
    }
    svg + "</svg>\n"
}

fn panel(run: &Run, before: Geometry, after: Geometry) -> String {
    let path = |geometry| (run.path(geometry).iter().map(|pose| [pose.x, pose.y])).collect();
    let truth = run.fixes.iter().map(|fix| [fix.x, fix.y]).collect();
    let lines: [Vec<[f64; 2]>; 3] = [truth, path(before), path(after)];
    let [(left, right), (bottom, top)] = [0, 1].map(|axis| {
        let values = lines.iter().flatten().map(|point| point[axis]);
        values.fold((f64::MAX, f64::MIN), |(low, high), value| {
            (low.min(value), high.max(value))
        })
    });
    let metres = (right - left).max(top - bottom).max(0.01);
    let scale = (PANEL - 2.0 * MARGIN) / metres;
    let place = |&[x, y]: &[f64; 2]| {
        (
            PANEL / 2.0 + (x - (left + right) / 2.0) * scale,
            PANEL / 2.0 - (y - (bottom + top) / 2.0) * scale,
        )
    };
    let mut out = format!(
        "<text x='{MARGIN}' y='{}' fill='#666666'>{metres:.2} m across</text>\n",
        PANEL - 8.0
    );
    for (line, (_, colour)) in lines.iter().zip(LINES) {
        let from_end = line.iter().rev().step_by(line.len().div_ceil(MOST_POINTS));
        let points: String = (from_end.map(place))
            .map(|(x, y)| format!("{x:.1},{y:.1} "))
            .collect();
        let (x, y) = place(&line[line.len() - 1]);
        out += &format!(
            "<polyline points='{points}' fill='none' stroke='{colour}'/>\n\
             <circle cx='{x:.1}' cy='{y:.1}' r='3' fill='none' stroke='{colour}'/>\n"
        );
    }
    out
}

fn escaped(text: &str) -> String {
    (text.replace('&', "&amp;").replace('<', "&lt;"))
        .replace('>', "&gt;")
        .replace(char::is_control, " ")
}
