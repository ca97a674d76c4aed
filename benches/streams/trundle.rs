//! This library's side of the stream benchmark. `Peers.java` does the same work.
//!
//! Arguments: the input file, the work, and the size of buffers. It prints the result and the
//! median CPU time of the process for each input element, in nanoseconds.

use std::hint::black_box;
use std::time::Duration;
use std::{env, fs};

use futures::future::try_join_all;
use nix::time::{ClockId, clock_gettime};
use trundle_streams::{Error, Feed, Hub, Overflow, Sink, Source};

const ROUNDS: usize = 7;

fn numbers(input: &'static [i64]) -> Source<impl Feed<Item = i64> + Send> {
    Source::iter(input.iter().copied())
}

fn sum(source: Source<impl Feed<Item = i64> + Send>) -> Sink<impl Feed<Item = i64> + Send> {
    source.fold(0, |sum, n| sum + n)
}

async fn work(name: &str, input: &'static [i64], buffer: usize) -> Result<i64, Error> {
    let mapped = numbers(input).map(|n| n * 3 + 1);
    match name {
        "fused" => sum(mapped.filter(|n| n % 64 != 0)).await,
        "boundary" => sum(mapped.boundary(buffer).filter(|n| n % 64 != 0)).await,
        "broadcast" => {
            let hub = Hub::new();
            let sums =
                [(); 4].map(|()| sum(hub.subscribe(buffer / 2, Overflow::Backpressure)).run());
            numbers(input).broadcast(&hub).await?;
            Ok(try_join_all(sums).await?.iter().sum())
        }
        "merge" => {
            sum(Source::merge_all(
                input.chunks(input.len() / 4).map(numbers),
            ))
            .await
        }
        "zip" => {
            let (left, right) = input.split_at(input.len() / 2);
            sum(numbers(left).zip(numbers(right)).map(|(a, b)| a ^ b)).await
        }
        "grouped_within" => {
            let groups = numbers(input).grouped_within(256, Duration::from_secs(1));
            sum(groups.map(|group| group.iter().sum())).await
        }
        _ => Err(Error::other(format!("there is no work called {name}"))),
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)
        .expect("Linux has this clock")
        .into()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, file, name, buffer] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("expected FILE WORK BUFFER".into());
    };
    let bytes = fs::read(file)?;
    let input = bytes
        .as_chunks()
        .0
        .iter()
        .map(|n| i32::from_be_bytes(*n).into());
    let (input, buffer) = (&*input.collect::<Vec<i64>>().leak(), buffer.parse()?);

    let result = work(name, input, buffer).await?;
    let mut rounds = [0.0; ROUNDS];
    for nanos in &mut rounds {
        let (start, mut elements) = (cpu_time(), 0);
        while cpu_time() - start < Duration::from_millis(200) {
            assert_eq!(work(name, black_box(input), buffer).await?, result);
            elements += input.len();
        }
        *nanos = (cpu_time() - start).as_nanos() as f64 / elements as f64;
    }
    rounds.sort_by(f64::total_cmp);
    println!("{result} {:.2}", rounds[ROUNDS / 2]);
    Ok(())
}
