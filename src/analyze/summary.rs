//! What `analyze` says on stderr once the input has ended.

use anyhow::{bail, ensure};
use trundle_analytics::Rejections;
use trundle_analytics::text::Decoder;

use super::feed::Feed;

/// Prints what passed and what did not. It fails if the results cannot be what was meant.
pub fn print(decoder: &Decoder, feed: &Feed) -> anyhow::Result<()> {
    let rejected = decoder.rejected();
    eprintln!(
        "{}: {} records read, {} lines rejected",
        feed.input(),
        feed.records,
        rejected.count
    );
    print_reasons(rejected);

    let mut missing = Vec::new();
    for (_, name, _) in feed.graph.pipelines() {
        let Some(stats) = feed.graph.stats(name) else {
            continue;
        };
        let share = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
        let losses = [
            (stats.rejected.count, "rejected"),
            (stats.late, "out of time"),
            (stats.dropped, "dropped"),
            (stats.unknown, "unknown values"),
        ];
        let losses = losses.iter().filter(|(count, _)| *count > 0);
        eprintln!(
            "{name}: {} records in, {} out ({:.1}% of the records, about {:.1}% of the bytes){}",
            stats.records_in,
            stats.records_out,
            share(stats.records_out, stats.records_in),
            share(stats.bytes_out, stats.bytes_in),
            losses
                .map(|(count, what)| format!(", {count} {what}"))
                .collect::<String>()
        );
        print_reasons(&stats.rejected);
        missing.extend(
            stats
                .missing
                .iter()
                .map(|message| format!("in `{name}`, {message}")),
        );
    }
    ensure!(feed.records > 0, "the input has no readings");
    if !missing.is_empty() {
        bail!(missing.join("\n"));
    }
    Ok(())
}

fn print_reasons(rejections: &Rejections) {
    for reason in &rejections.latest {
        eprintln!("  {reason}");
    }
}
