//! A sensor actor of your own feeds a filter. It survives a panic, and the stream never notices.

use std::time::Duration;

use actix::{Actor, Context, System};
use trundle_streams::{
    ActorPublisher, Alarm, Backoff, Clock, Error, Overflow, RestartPolicy, Source, Supervisor,
};

const PERIOD: Duration = Duration::from_millis(10);

/// A range finder that looks at a wall 50 cm away, and sometimes hears a stray echo.
struct RangeFinder {
    clock: Clock,
    alarm: Alarm,
    readings: ActorPublisher<f64>,
}

impl Actor for RangeFinder {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.measure(ctx);
    }
}

impl RangeFinder {
    fn measure(&mut self, _: &mut Context<Self>) {
        let stray = fastrand::u8(..10) == 0;
        self.readings.push(if stray {
            400.0
        } else {
            49.0 + 2.0 * fastrand::f64()
        });
        self.alarm.set(Some(self.clock.now() + PERIOD));
    }
}

fn main() -> Result<(), Error> {
    System::new().block_on(async {
        // A sensor cannot be slowed, so its queue keeps the newest readings.
        let (readings, distances) = Source::queue(16, Overflow::DropOldest);
        let clock = Clock::start();
        let sensor = Supervisor::spawn(
            RestartPolicy {
                backoff: Backoff::new(PERIOD, PERIOD * 100),
                budget: 5,
                window: Duration::from_secs(60),
            },
            move |ctx| RangeFinder {
                clock,
                alarm: Alarm::new(clock, ctx, RangeFinder::measure),
                readings: readings.clone(),
            },
            |lifecycle| println!("sensor: {lifecycle:?}"),
        );
        sensor.inject_panic();

        distances
            .filter(|cm| (2.0..300.0).contains(cm))
            .grouped(10)
            .map(|group| group.iter().sum::<f64>() / group.len() as f64)
            .take(5)
            .for_each(|cm| println!("{cm:.1} cm"))
            .await?;
        sensor.stop().await;
        Ok(())
    })
}
