//! Benchmarks of the running binary. Each prints a Markdown table; `benches/run NAME` calls one.

mod control;
mod footprint;
mod measure;
mod outbox;
mod peers;
mod replay;
mod scaling;
mod soak;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/node/support/mod.rs"]
mod support;
mod wire;

const BENCHMARKS: &[(&str, fn())] = &[
    ("clients", control::clients::run),
    ("control", control::run),
    ("guard", control::guard::run),
    ("relay", control::relay::run),
    ("footprint", footprint::run),
    ("outbox", outbox::run),
    ("peers", peers::run),
    ("scaling", scaling::run),
    ("soak", soak::run),
    ("replay", replay::run),
];

fn main() {
    let chosen = |name: &str| std::env::args().any(|argument| argument == name);
    BENCHMARKS
        .iter()
        .filter(|(name, _)| chosen(name))
        .for_each(|(_, run)| run());
}
