//! How a blueprint runs.
//!
//! A stream is a tree of [`Feed`]s that one task works on in turns. In each turn the sink calls its
//! upstream with a closure, every operator wraps that closure in its own, and the source loops over
//! the result, so the compiler sees one plain loop. Demand is the closure's return value.

mod drive;
mod run;
mod turn;

pub use drive::Drive;
pub use run::Run;
pub use turn::Turn;

use crate::{Error, Source};

/// Why a [`Feed`] has stopped emitting.
#[derive(Clone, Debug)]
pub enum Step {
    /// Downstream wants no more for now.
    Full,
    /// It has nothing for now, and has arranged for another [`Turn`].
    Waiting,
    /// It has completed or failed, and will not be called again.
    Ended(Result<(), Error>),
}

impl Step {
    /// The end of a stream that has not failed.
    pub const COMPLETED: Self = Self::Ended(Ok(()));

    /// For an operator that stopped its upstream itself, and will look at its room again at once.
    pub(crate) fn resume(self, turn: &Turn) -> Self {
        match self {
            Self::Full => turn.pause(),
            step => step,
        }
    }
}

/// What a [`Source`] is made of. Name it in signatures, as in `Source<impl Feed<Item = u8>>`.
pub trait Feed {
    /// What it emits.
    type Item;

    /// Gives elements to `out` until that returns `false`, which must be answered with
    /// [`Step::Full`], or until about [`Turn::slice`] have gone.
    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(Self::Item) -> bool) -> Step;

    /// Does what needs no demand, such as filling a buffer. It is called at the end of a turn.
    fn tend(&mut self, _turn: &Turn) {}
}

/// A feed that may be called after its end. It is dropped, and so cancelled, as soon as it ends.
#[derive(Clone)]
pub struct Upstream<F> {
    live: Option<F>,
    end: Result<(), Error>,
}

impl<F> Upstream<F> {
    pub fn new(feed: F) -> Self {
        Self {
            live: Some(feed),
            end: Ok(()),
        }
    }

    #[inline]
    pub fn end(&self) -> Option<&Result<(), Error>> {
        self.live.is_none().then_some(&self.end)
    }

    pub fn cancel(&mut self) {
        self.live = None;
    }

    pub fn take(&mut self) -> Self {
        Self {
            live: self.live.take(),
            end: self.end.clone(),
        }
    }

    #[cold]
    fn close(&mut self, end: Result<(), Error>) {
        self.end = end;
        self.cancel();
    }
}

impl<F: Feed> Upstream<F> {
    /// One element, if there is one now.
    #[inline]
    pub fn next(&mut self, turn: &Turn) -> Option<F::Item> {
        let mut next = None;
        self.feed(turn, &mut |item| {
            next = Some(item);
            false
        });
        next
    }
}

impl<F: Feed> Feed for Upstream<F> {
    type Item = F::Item;

    #[inline]
    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(F::Item) -> bool) -> Step {
        if let Some(live) = &mut self.live {
            match live.feed(turn, out) {
                Step::Ended(end) => self.close(end),
                step => return step,
            }
        }
        Step::Ended(self.end.clone())
    }

    fn tend(&mut self, turn: &Turn) {
        if let Some(live) = &mut self.live {
            live.tend(turn);
        }
    }
}

/// A [`Feed`] that is lent its upstream, so that it can also be part of a flow.
pub trait Operator<F: Feed> {
    type Out;

    fn feed(
        &mut self,
        up: &mut Upstream<F>,
        turn: &Turn,
        out: &mut impl FnMut(Self::Out) -> bool,
    ) -> Step;

    /// `wanted` says that downstream is waiting for this operator, which so has nothing to prefetch.
    fn tend(&mut self, up: &mut Upstream<F>, turn: &Turn, _wanted: bool) {
        up.tend(turn);
    }
}

/// An operator with its upstream.
#[derive(Clone)]
pub struct Via<F, Op> {
    up: Upstream<F>,
    op: Op,
    /// The last turn that left downstream waiting.
    wanted_in: Option<u64>,
}

pub type Operated<F, Op> = Source<Via<F, Op>>;
pub type Staged<F, S> = Operated<F, Drive<S, false>>;
pub type Detached<F, S> = Operated<F, Drive<S, true>>;

impl<F, Op> Via<F, Op> {
    pub fn new(up: F, op: Op) -> Self {
        Self {
            up: Upstream::new(up),
            op,
            wanted_in: None,
        }
    }

    pub fn into_parts(self) -> (F, Op) {
        (self.up.live.expect("a blueprint has not run"), self.op)
    }
}

impl<F: Feed, Op: Operator<F>> Feed for Via<F, Op> {
    type Item = Op::Out;

    #[inline]
    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(Op::Out) -> bool) -> Step {
        let step = self.op.feed(&mut self.up, turn, out);
        self.wanted_in = matches!(step, Step::Waiting).then_some(turn.number());
        step
    }

    fn tend(&mut self, turn: &Turn) {
        let wanted = self.wanted_in == Some(turn.number());
        self.op.tend(&mut self.up, turn, wanted);
    }
}

/// State that only a running stream has. Only blueprints are cloned, so a clone is empty.
pub struct Fresh<T>(pub Option<T>);

impl<T> Clone for Fresh<T> {
    fn clone(&self) -> Self {
        Self(None)
    }
}
