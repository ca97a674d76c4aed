//! Fan-out to subscribers that come and go while the stream runs.

use std::sync::{Arc, Mutex};
use std::task::Waker;

use super::fan_out::{Branch, FannedOut, Ports};
use crate::bridge::lock;
use crate::source::Edge;
use crate::{ActorPublisher, Error, Feed, Overflow, Source};

/// Where subscribers join one [`broadcast`](Source::broadcast) or [`balance`](Source::balance).
///
/// The stream waits for the first subscriber. One that joins later gets what is sent from then on,
/// or only the stream's end.
pub struct Hub<T> {
    lobby: Arc<Mutex<Lobby<T>>>,
    persistent: bool,
}

struct Lobby<T> {
    joining: Vec<Branch<T>>,
    end: Option<Result<(), Error>>,
    stream: Waker,
}

impl<T> Hub<T> {
    /// A hub that cancels its stream when the last subscriber has left.
    pub fn new() -> Self {
        let lobby = Lobby {
            joining: Vec::new(),
            end: None,
            stream: Waker::noop().clone(),
        };
        Self {
            lobby: Arc::new(Mutex::new(lobby)),
            persistent: false,
        }
    }

    /// A hub whose stream waits for the next subscriber when the last has left.
    pub fn persistent() -> Self {
        Self {
            persistent: true,
            ..Self::new()
        }
    }

    /// Joins with a [`queue`](Source::queue) of one's own, which may be run on any thread.
    ///
    /// A subscriber that drops on overflow never holds up a broadcast.
    pub fn subscribe(&self, capacity: usize, overflow: Overflow) -> Source<Edge<T>>
    where
        T: Send + 'static,
    {
        let (edge, source) = Source::queue(capacity, overflow);
        self.join(edge);
        source
    }

    /// Joins with an edge, such as one that leads to an actor.
    pub fn join(&self, edge: ActorPublisher<T>) {
        let mut branch = Branch::new(edge);
        let mut lobby = lock(&self.lobby);
        if let Some(end) = lobby.end.clone() {
            drop(lobby);
            branch.end(&end);
        } else {
            lobby.joining.push(branch);
            lobby.stream.wake_by_ref();
        }
    }
}

impl<T> Default for Hub<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Hub<T> {
    fn clone(&self) -> Self {
        Self {
            lobby: self.lobby.clone(),
            persistent: self.persistent,
        }
    }
}

/// The stream's side of a hub.
struct Members<T> {
    hub: Hub<T>,
    /// Each with the room that it had when last asked.
    branches: Vec<(Branch<T>, usize)>,
}

impl<T> Members<T> {
    fn new(hub: &Hub<T>) -> Self {
        Self {
            hub: hub.clone(),
            branches: Vec::new(),
        }
    }

    /// Lets subscribers in and out, and notes their room. `None` when the stream is to end.
    fn survey(
        &mut self,
        waker: &Waker,
        room: impl Fn(&mut Branch<T>) -> Option<usize>,
    ) -> Option<impl Iterator<Item = usize>> {
        let mut lobby = lock(&self.hub.lobby);
        lobby.stream.clone_from(waker);
        self.branches
            .extend(lobby.joining.drain(..).map(|branch| (branch, 0)));
        drop(lobby);
        let had_any = !self.branches.is_empty();
        self.branches
            .retain_mut(|(branch, noted)| room(branch).map(|room| *noted = room).is_some());
        let deserted = had_any && self.branches.is_empty() && !self.hub.persistent;
        (!deserted).then(|| self.branches.iter().map(|(_, room)| *room))
    }

    fn end(&mut self, end: &Result<(), Error>) {
        let mut lobby = lock(&self.hub.lobby);
        lobby.end.get_or_insert_with(|| end.clone());
        self.branches
            .extend(lobby.joining.drain(..).map(|branch| (branch, 0)));
        drop(lobby);
        for (mut branch, _) in self.branches.drain(..) {
            branch.end(end);
        }
    }
}

impl<T> Drop for Members<T> {
    fn drop(&mut self) {
        self.end(&Err(Error::Cancelled));
    }
}

pub struct Broadcast<T>(Members<T>);

impl<T: Clone> Ports<T> for Broadcast<T> {
    fn room(&mut self, waker: &Waker) -> Option<usize> {
        let rooms = self.0.survey(waker, |branch| branch.room(waker))?;
        Some(rooms.min().unwrap_or(0))
    }

    fn send(&mut self, batch: &mut Vec<T>) -> Result<(), Error> {
        let ((last, _), others) = self.0.branches.split_last_mut().expect("there was room");
        for (branch, _) in others {
            branch.edge.push_granted(batch.iter().cloned());
        }
        last.send(batch)
    }

    fn end(&mut self, end: &Result<(), Error>) {
        self.0.end(end);
    }
}

pub struct Balance<T> {
    members: Members<T>,
    next: usize,
}

impl<T> Ports<T> for Balance<T> {
    fn room(&mut self, waker: &Waker) -> Option<usize> {
        let rooms = self
            .members
            .survey(waker, |branch| branch.edge.watch_room(waker))?;
        Some(rooms.fold(0, usize::saturating_add))
    }

    fn send(&mut self, batch: &mut Vec<T>) -> Result<(), Error> {
        let branches = &mut self.members.branches;
        for item in batch.drain(..) {
            let mut turns =
                (0..branches.len()).map(|skipped| (self.next + skipped) % branches.len());
            let free = turns
                .find(|&at| branches[at].1 > 0)
                .expect("there was room");
            let (branch, room) = &mut branches[free];
            branch.chosen.push(item);
            *room -= 1;
            self.next = free + 1;
        }
        branches
            .iter_mut()
            .for_each(|(branch, _)| branch.send_chosen());
        Ok(())
    }

    fn end(&mut self, end: &Result<(), Error>) {
        self.members.end(end);
    }
}

impl<F: Feed> Source<F> {
    /// Sends every element to every subscriber of `hub`.
    ///
    /// - **Emits** into every branch.
    /// - **Backpressures** while there is no subscriber, or one of them backpressures.
    /// - **Completes** when upstream does or the last subscriber has left.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let hub = Hub::new();
    /// let here = hub.subscribe(8, Overflow::Backpressure).collect().run();
    /// let there = hub.subscribe(8, Overflow::Backpressure).collect().run_on_thread();
    /// Source::iter(1..=3).broadcast(&hub).await?;
    /// assert_eq!(here.await?, [1, 2, 3]);
    /// assert_eq!(there.await?, [1, 2, 3]);
    /// # }
    /// ```
    pub fn broadcast(self, hub: &Hub<F::Item>) -> FannedOut<F, Broadcast<F::Item>>
    where
        F::Item: Clone,
    {
        self.fan_out(Broadcast(Members::new(hub)))
    }

    /// Sends each element to exactly one subscriber of `hub`, in turn among those with room.
    ///
    /// A subscriber that leaves takes what is in its queue with it.
    ///
    /// - **Emits** into one branch.
    /// - **Backpressures** while no subscriber has room.
    /// - **Completes** when upstream does or the last subscriber has left.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let hub = Hub::new();
    /// let workers = [(); 2].map(|()| hub.subscribe(8, Overflow::Backpressure).collect().run());
    /// Source::iter(1..=4).balance(&hub).await?;
    /// assert_eq!(futures::future::try_join_all(workers).await?, [[1, 3], [2, 4]]);
    /// # }
    /// ```
    pub fn balance(self, hub: &Hub<F::Item>) -> FannedOut<F, Balance<F::Item>> {
        let members = Members::new(hub);
        self.fan_out(Balance { members, next: 0 })
    }
}
