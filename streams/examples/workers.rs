//! Worker threads share the jobs of one stream, and their results are merged.

use trundle_streams::{Error, Hub, Overflow, Source};

fn is_prime(n: &u64) -> bool {
    (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let jobs = Hub::new();
    let workers = [(); 3].map(|()| {
        jobs.subscribe(256, Overflow::Backpressure)
            .filter(is_prime)
            .boundary(256)
    });
    Source::iter(2..100_000).balance(&jobs).run();

    let count = Source::merge_all(workers)
        .fold(0, |count, _| count + 1)
        .await?;
    println!("There are {count} primes below 100,000.");
    Ok(())
}
