//! The queue and the real store together, on virtual time, against a model of what must arrive.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use tempfile::TempDir;
use trundle_streams::Time;

use super::queue::{MEMORY_WITHOUT_DISK, Queue, Ticket};
use super::store::{Store, StoreError};
use super::{Done, Errand, Id};
use crate::Message;

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    folder: TempDir,
    store: Store,
    queue: Queue,
    now: Time,
    next_id: Id,
    pushed: u64,
    disk_works: bool,
    saves: usize,
    evicted: usize,
}

impl Rig {
    fn new(max_bytes: u64) -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            store: Store::new(folder.path(), max_bytes),
            folder,
            queue: Queue::new(),
            now: Time::ZERO,
            next_id: 0,
            pushed: 0,
            disk_works: true,
            saves: 0,
            evicted: 0,
        }
    }

    fn push(&mut self, padding: usize) -> u64 {
        self.pushed += 1;
        let payload = format!("{}{}", self.pushed, " ".repeat(padding)).into();
        self.queue.push(
            self.next_id,
            Message {
                topic: "t".into(),
                payload,
                lead: None,
            },
            self.now,
        );
        self.next_id += 1;
        self.pushed
    }

    fn send(&mut self) -> Option<(Ticket, u64)> {
        let (ticket, message) = self.queue.next()?;
        Some((
            ticket,
            str::from_utf8(&message.payload)
                .unwrap()
                .trim()
                .parse()
                .unwrap(),
        ))
    }

    fn perform(&mut self, errand: &Errand) -> Done {
        if !self.disk_works {
            return Done::default();
        }
        self.saves += errand.save.len();
        self.evicted += self.store.write("lane", errand).unwrap().len();
        let loaded = errand
            .load
            .map(|range| self.store.load("lane", range).unwrap());
        Done {
            written: true,
            loaded,
        }
    }

    fn pass(&mut self, span: Duration) {
        let end = self.now + span;
        while let Some(due) = self.queue.deadline().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            if let Some(errand) = self.queue.errand(self.now) {
                let done = self.perform(&errand);
                self.queue.done(done, self.now);
            }
        }
        self.now = end;
    }

    fn crash(&mut self) {
        self.store = Store::new(self.folder.path(), u64::MAX);
        self.queue = Queue::new();
        self.next_id = 0;
    }

    fn drain(&mut self) -> Vec<u64> {
        let mut sent = Vec::new();
        loop {
            self.pass(Duration::ZERO);
            let Some((ticket, number)) = self.send() else {
                return sent;
            };
            self.queue.acknowledge(ticket, self.now);
            sent.push(number);
        }
    }
}

#[test]
fn a_healthy_link_writes_nothing() {
    let mut rig = Rig::new(u64::MAX);
    for _ in 0..100 {
        rig.push(0);
        let (ticket, _) = rig.send().unwrap();
        rig.pass(SECOND / 4);
        rig.queue.acknowledge(ticket, rig.now);
    }
    rig.pass(SECOND * 10);
    assert_eq!(rig.saves, 0);
    assert_eq!(rig.queue.deadline(), None);
}

#[test]
fn after_an_outage_live_data_goes_first_and_the_backlog_follows_in_order() {
    let mut rig = Rig::new(u64::MAX);
    let backlog: Vec<_> = (0..2000).map(|_| rig.push(0)).collect();
    rig.send();
    rig.pass(SECOND * 5);
    rig.queue.rewind();
    let live = rig.push(0);
    assert_eq!(rig.drain(), [vec![live], backlog].concat());
    rig.pass(SECOND);
    assert_eq!(rig.store.tallies().unwrap(), [("lane".to_owned(), 0, 0)]);
}

#[test]
fn a_short_hiccup_keeps_the_order() {
    let mut rig = Rig::new(u64::MAX);
    let early = rig.push(0);
    rig.pass(SECOND);
    let late = rig.push(0);
    assert_eq!(rig.drain(), [early, late]);
}

#[test]
fn at_the_size_cap_the_oldest_go_and_are_counted() {
    let mut rig = Rig::new(10_000);
    let all: Vec<_> = (0..100).map(|_| rig.push(500)).collect();
    rig.pass(SECOND);
    rig.crash();
    let kept = rig.drain();
    assert!((15..20).contains(&kept.len()), "{kept:?}");
    assert_eq!(kept, all[rig.evicted..]);
}

#[test]
fn without_a_disk_memory_is_bounded_and_drops_are_counted() {
    let mut rig = Rig::new(u64::MAX);
    rig.disk_works = false;
    for _ in 0..200 {
        assert!(rig.queue.has_room());
        rig.push(100_000);
        rig.pass(SECOND / 10);
    }
    rig.disk_works = true;
    rig.pass(SECOND * 5);
    let kept = rig.drain();
    assert!(kept.len() <= MEMORY_WITHOUT_DISK / 100_000);
    assert_eq!(kept, (rig.queue.dropped + 1..=200).collect::<Vec<_>>());
}

#[test]
fn a_failed_disk_is_tried_until_it_works_even_after_all_was_delivered() {
    let mut rig = Rig::new(u64::MAX);
    rig.pass(SECOND);
    rig.disk_works = false;
    let sent = rig.push(0);
    rig.pass(SECOND);
    assert_eq!(rig.drain(), [sent]);
    rig.pass(SECOND * 10);
    assert!(rig.queue.deadline().is_some());
    rig.disk_works = true;
    rig.pass(SECOND * 2);
    assert_eq!(rig.queue.deadline(), None);
}

#[test]
fn closing_saves_what_is_young_and_in_flight() {
    let mut rig = Rig::new(u64::MAX);
    let all = [rig.push(0), rig.push(0)];
    rig.send();
    rig.queue.close();
    rig.pass(Duration::ZERO);
    assert!(rig.queue.is_settled());
    rig.crash();
    assert_eq!(rig.drain(), all);
}

#[test]
fn a_damaged_file_is_set_aside_and_a_new_one_begun() {
    let mut rig = Rig::new(u64::MAX);
    let rubbish = b"not a database, and long enough for SQLite to notice".repeat(100);
    fs::write(rig.store.path(), &rubbish).unwrap();
    let Err(StoreError::SetAside(aside)) = rig.store.tallies() else {
        panic!("not set aside")
    };
    assert_eq!(fs::read(aside).unwrap(), rubbish);
    assert_eq!(rig.store.tallies().unwrap(), []);
}

#[test]
fn a_newer_format_and_a_file_in_use_are_left_alone() {
    let mut rig = Rig::new(u64::MAX);
    rig.store.tallies().unwrap();
    let mut second = Store::new(rig.folder.path(), u64::MAX);
    assert!(matches!(second.tallies(), Err(StoreError::InUse)));
    rig.store.close();
    let file = rusqlite::Connection::open(rig.store.path()).unwrap();
    file.execute_batch("PRAGMA user_version = 2").unwrap();
    drop(file);
    assert!(matches!(second.tallies(), Err(StoreError::Newer(2))));
}

/// Errands take effect and return at random moments, between sends, acks, cuts and crashes.
#[test]
fn whatever_happens_every_message_a_second_old_at_a_crash_arrives() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(u64::MAX);
        let mut owed: Vec<(u64, Time)> = Vec::new();
        let mut arrived = BTreeSet::new();
        let mut refused = BTreeSet::new();
        let mut in_flight = Vec::new();
        let mut out: Option<Done> = None;
        let mut run_began = 0;
        for _ in 0..1500 {
            let action = random.u32(..100);
            if action >= 85
                && let Some(done) = out.take()
            {
                rig.queue.done(done, rig.now);
            }
            match action {
                0..35 => owed.push((rig.push(random.usize(..3000)), rig.now)),
                35..55 => in_flight.extend(rig.send()),
                55..73 if !in_flight.is_empty() => {
                    let (ticket, number) = in_flight.swap_remove(random.usize(..in_flight.len()));
                    assert!(
                        arrived.insert(number) || number <= run_began,
                        "seed {seed}: {number} twice"
                    );
                    rig.queue.acknowledge(ticket, rig.now);
                }
                73 if !in_flight.is_empty() => {
                    let (ticket, number) = in_flight.swap_remove(0);
                    refused.insert(number);
                    rig.queue.refuse(ticket);
                }
                74..77 => {
                    in_flight.clear();
                    rig.queue.rewind();
                }
                77..85 if out.is_none() => {
                    rig.now = rig.now + SECOND / 10;
                    out = rig.queue.errand(rig.now).map(|errand| rig.perform(&errand));
                }
                85..99 => rig.pass(SECOND / 5),
                99 => {
                    rig.pass(Duration::ZERO);
                    owed.retain(|(number, at)| *number <= run_began || rig.now - *at >= SECOND);
                    in_flight.clear();
                    rig.crash();
                    run_began = rig.pushed;
                }
                _ => {}
            }
        }
        if let Some(done) = out {
            rig.queue.done(done, rig.now);
        }
        rig.queue.rewind();
        arrived.extend(rig.drain());
        rig.pass(SECOND);
        rig.crash();
        let after_a_restart = rig.drain();
        assert!(
            after_a_restart
                .iter()
                .all(|number| refused.contains(number)),
            "seed {seed}"
        );
        arrived.extend(after_a_restart);
        let lost: Vec<_> = owed
            .iter()
            .filter(|(number, _)| !arrived.contains(number))
            .collect();
        assert!(lost.is_empty(), "seed {seed}: lost {lost:?}");
    }
}
