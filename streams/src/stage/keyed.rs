//! One stage for each key of a stream.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;

use crate::engine::Staged;
use crate::{Error, Feed, Intake, Source, Stage, Time};

/// The stage of [`group_by`].
#[derive(Clone)]
pub struct GroupBy<T, K, G, S> {
    max_keys: usize,
    key: G,
    fresh: S,
    index: HashMap<K, usize>,
    groups: Vec<Group<K, S>>,
    deadlines: BTreeSet<(Time, usize)>,
    /// The groups that have been signalled and not yet pulled dry.
    owing: VecDeque<usize>,
    /// An element whose group is waiting. Only this holds up the other groups.
    held: Option<(usize, T)>,
    finished: bool,
    failure: Option<Error>,
}

#[derive(Clone)]
struct Group<K, S> {
    key: K,
    stage: S,
    deadline: Option<Time>,
}

/// Runs a clone of `stage` for each key, and fails on meeting more than `max_keys`.
pub fn group_by<T, K, G, S>(max_keys: usize, key: G, stage: S) -> GroupBy<T, K, G, S>
where
    G: FnMut(&T) -> K,
{
    GroupBy {
        max_keys,
        key,
        fresh: stage,
        index: HashMap::new(),
        groups: Vec::new(),
        deadlines: BTreeSet::new(),
        owing: VecDeque::new(),
        held: None,
        finished: false,
        failure: None,
    }
}

impl<T, K: Clone, G, S: Stage<T>> GroupBy<T, K, G, S> {
    /// Takes note of a group that has been pulled dry.
    fn settle(&mut self, at: usize) {
        let group = &mut self.groups[at];
        let closed = group.stage.intake() == Intake::Closed;
        if closed && self.failure.is_none() {
            self.failure = group.stage.failure();
        }
        let ended = closed || (self.finished && group.stage.intake() == Intake::Open);
        let deadline = group.stage.deadline().filter(|_| !ended);
        if deadline != group.deadline {
            if let Some(old) = group.deadline {
                self.deadlines.remove(&(old, at));
            }
            self.deadlines.extend(deadline.map(|new| (new, at)));
            group.deadline = deadline;
        }
    }
}

impl<T, K, G, S> Stage<T> for GroupBy<T, K, G, S>
where
    K: Clone + Eq + Hash,
    G: FnMut(&T) -> K,
    S: Stage<T> + Clone,
{
    type Out = (K, S::Out);

    fn push(&mut self, item: T, now: Time) -> Option<Self::Out> {
        let at = match self.index.entry((self.key)(&item)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(_) if self.groups.len() >= self.max_keys => {
                self.failure = Some(Error::TooManyKeys(self.max_keys));
                return None;
            }
            Entry::Vacant(new) => {
                let (key, mut stage) = (new.key().clone(), self.fresh.clone());
                stage.start(now);
                self.groups.push(Group {
                    key,
                    stage,
                    deadline: None,
                });
                *new.insert(self.groups.len() - 1)
            }
        };
        self.held = Some((at, item));
        self.pull(now)
    }

    fn pull(&mut self, now: Time) -> Option<Self::Out> {
        loop {
            while let Some(&at) = self.owing.front() {
                let group = &mut self.groups[at];
                if let Some(out) = group.stage.pull(now) {
                    return Some((group.key.clone(), out));
                }
                self.owing.pop_front();
                self.settle(at);
            }
            let (at, item) = self
                .held
                .take_if(|(at, _)| self.groups[*at].stage.intake() != Intake::Wait)?;
            let group = &mut self.groups[at];
            if group.stage.intake() == Intake::Open {
                self.owing.push_back(at);
                if let Some(out) = group.stage.push(item, now) {
                    return Some((group.key.clone(), out));
                }
            }
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    fn timer(&mut self, now: Time) {
        for &(_, at) in self.deadlines.range(..=(now, usize::MAX)) {
            self.groups[at].stage.timer(now);
            self.owing.push_back(at);
        }
    }

    fn finish(&mut self, now: Time) {
        self.finished = true;
        for (at, group) in self.groups.iter_mut().enumerate() {
            if group.stage.intake() != Intake::Closed {
                group.stage.finish(now);
                self.owing.push_back(at);
            }
        }
    }

    fn intake(&self) -> Intake {
        if self.failure.is_some() {
            return Intake::Closed;
        }
        Intake::wait_if(self.held.is_some() || (self.finished && !self.deadlines.is_empty()))
    }

    fn failure(&self) -> Option<Error> {
        self.failure.clone()
    }
}

impl<F: Feed> Source<F> {
    /// Splits the stream by key, runs a clone of `stage` on each part, and merges the results.
    ///
    /// Join several stages with [`Stage::then`]. Once the stage of a key has closed, the later
    /// elements of that key are dropped.
    ///
    /// - **Emits** what each key's stage emits, with the key.
    /// - **Backpressures** when downstream does, or an element's own stage does.
    /// - **Completes** when upstream does, and fails on meeting more than `max_keys`.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let sums = Source::iter(1..=5).group_by(2, |n| n % 2, stage::fold(0, |sum, n| sum + n));
    /// assert_eq!(sums.collect().await?, [(1, 9), (0, 6)]);
    /// # }
    /// ```
    pub fn group_by<K, G, S>(
        self,
        max_keys: usize,
        key: G,
        stage: S,
    ) -> Staged<F, GroupBy<F::Item, K, G, S>>
    where
        K: Clone + Eq + Hash,
        G: FnMut(&F::Item) -> K,
        S: Stage<F::Item> + Clone,
    {
        self.stage(group_by(max_keys, key, stage))
    }
}
