//! Drops what has been seen before, by its sequence number, and counts what has not been seen.

use std::collections::VecDeque;

use super::{At, Outbox, Rule};

/// Past this many open gaps in one key, the oldest is given up.
const MAX_GAPS: usize = 256;

/// **Emits** each item whose number is new, in whatever order they come.
///
/// An item without a number is rejected. One that is older than every remembered gap passes
/// unjudged, because a repeat does less harm than a loss.
pub struct Dedupe<N, M> {
    /// Reads an item's sequence number.
    pub number: N,
    /// Tells an item that passes how its sequence stands.
    pub mark: M,
}

/// How a sequence stands once an item has been added to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sequence {
    /// How many numbers between the lowest and the highest have not come.
    pub missing: u64,
    /// How many repeats have been dropped.
    pub duplicates: u64,
    /// Whether a higher number came before this item's.
    pub late: bool,
}

/// The numbers of one key that have come.
#[derive(Default)]
pub struct Seen {
    /// Half-open, in order, and never touching.
    runs: VecDeque<(u64, u64)>,
    /// Numbers below this are no longer remembered.
    floor: u64,
    sequence: Sequence,
}

impl Seen {
    /// False for a repeat.
    fn insert(&mut self, number: u64) -> bool {
        let lowest = self.runs.front().map_or(number, |run| run.0);
        let end = self.runs.back().map_or(number, |run| run.1);
        self.sequence.late = number < end;
        if number < self.floor {
            return true;
        }
        let next = self.runs.partition_point(|run| run.0 <= number);
        if next > 0 && number < self.runs[next - 1].1 {
            self.sequence.duplicates += 1;
            return false;
        }
        match number {
            _ if number >= end => self.sequence.missing += number - end,
            _ if number < lowest => self.sequence.missing += lowest - number - 1,
            _ => self.sequence.missing -= 1,
        }
        let ends_previous = next > 0 && self.runs[next - 1].1 == number;
        let begins_next = self.runs.get(next).is_some_and(|run| run.0 == number + 1);
        match (ends_previous, begins_next) {
            (true, true) => {
                self.runs[next - 1].1 = self.runs[next].1;
                self.runs.remove(next);
            }
            (true, false) => self.runs[next - 1].1 += 1,
            (false, true) => self.runs[next].0 -= 1,
            (false, false) => self.runs.insert(next, (number, number + 1)),
        }
        if self.runs.len() > MAX_GAPS + 1 {
            self.runs.pop_front();
            self.floor = self.runs[0].0;
        }
        true
    }
}

impl<T, N, M> Rule<T> for Dedupe<N, M>
where
    N: FnMut(&T) -> Option<u64>,
    M: FnMut(&mut T, Sequence),
{
    type State = Seen;
    type Out = T;

    fn start(&self) -> Seen {
        Seen::default()
    }

    fn uses_time(&self) -> bool {
        false
    }

    fn push(&mut self, seen: &mut Seen, mut item: T, _: At, outbox: &mut Outbox<T>) -> Option<T> {
        let Some(number) = (self.number)(&item).filter(|number| *number < u64::MAX) else {
            return outbox.reject();
        };
        seen.insert(number).then(|| {
            (self.mark)(&mut item, seen.sequence);
            item
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_set_of_every_number() {
        let (mut seen, mut model) = (Seen::default(), BTreeSet::new());
        // A fixed walk over 0..500 that repeats itself and leaves holes.
        for number in (0..2000_u64).map(|i| (i * i * 31 + i / 3 + 250) % 500) {
            let late = model.last().is_some_and(|highest| number <= *highest);
            assert_eq!(seen.insert(number), model.insert(number));
            let span = model.last().unwrap() - model.first().unwrap() + 1;
            assert_eq!(seen.sequence.missing, span - model.len() as u64);
            assert_eq!(seen.sequence.late, late);
        }
        assert_eq!(seen.sequence.duplicates, 2000 - model.len() as u64);
    }

    #[test]
    fn endless_gaps_take_bounded_memory_and_lose_nothing() {
        let mut seen = Seen::default();
        assert!((0..10_000).all(|half| seen.insert(2 * half)));
        assert_eq!(seen.runs.len(), MAX_GAPS + 1);
        assert_eq!(seen.sequence.missing, 9_999);
        assert!(seen.insert(1), "a forgotten gap can still be filled");
        assert!(!seen.insert(19_998));
    }
}
