//! What a process has used, as Linux counts it.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A number from a `name: value` file of the process, such as `status`.
fn field(pid: u32, file: &str, name: &str) -> Option<f64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value?.split_whitespace().next()?.parse().ok()
}

/// In megabytes: `VmRSS`, `RssAnon` or `VmHWM`.
pub fn memory(pid: u32, kind: &str) -> f64 {
    try_memory(pid, kind).unwrap()
}

/// The same, unless the process has ended.
pub fn try_memory(pid: u32, kind: &str) -> Option<f64> {
    Some(field(pid, "status", kind)? * 1024.0 / 1e6)
}

/// Bytes that the process has sent towards a disk.
pub fn disk_bytes(pid: u32) -> f64 {
    field(pid, "io", "write_bytes").unwrap()
}

/// CPU time of all its living threads.
pub fn cpu(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let nanos = threads.filter_map(|thread| {
        let stat = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        stat.split(' ').next()?.parse::<u64>().ok()
    });
    Duration::from_nanos(nanos.sum())
}

/// The percentage of one core that the process uses over the next `span`.
pub fn load(pid: u32, span: Duration) -> f64 {
    let (before, began) = (cpu(pid), Instant::now());
    sleep(span);
    100.0
        * cpu(pid)
            .saturating_sub(before)
            .div_duration_f64(began.elapsed())
}

/// The value below which this share of the samples lies.
pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}
