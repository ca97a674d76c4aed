//! Operators that join streams.

use std::mem;

use crate::engine::{Operated, Operator, Upstream};
use crate::{Feed, Source, Step, Turn};

/// Feeds `count` inputs in rotation until downstream is full. Ends when all have, or one fails.
#[inline]
fn rotate(count: usize, next: &mut usize, mut feed: impl FnMut(usize) -> Step) -> Step {
    let mut step = Step::COMPLETED;
    for _ in 0..count {
        let input = mem::replace(next, if *next + 1 == count { 0 } else { *next + 1 });
        match feed(input) {
            Step::Ended(Ok(())) => {}
            Step::Waiting => step = Step::Waiting,
            stop => return stop,
        }
    }
    step
}

#[derive(Clone)]
pub struct Merge<B> {
    other: Upstream<B>,
    next: usize,
}

impl<A: Feed, B: Feed<Item = A::Item>> Operator<A> for Merge<B> {
    type Out = A::Item;

    #[inline]
    fn feed(
        &mut self,
        up: &mut Upstream<A>,
        turn: &Turn,
        out: &mut impl FnMut(A::Item) -> bool,
    ) -> Step {
        rotate(2, &mut self.next, |input| match input {
            0 => up.feed(turn, out),
            _ => self.other.feed(turn, out),
        })
    }

    fn tend(&mut self, up: &mut Upstream<A>, turn: &Turn, _: bool) {
        up.tend(turn);
        self.other.tend(turn);
    }
}

#[derive(Clone)]
pub struct MergeAll<F> {
    inputs: Vec<Upstream<F>>,
    next: usize,
}

impl<F: Feed> Feed for MergeAll<F> {
    type Item = F::Item;

    #[inline]
    fn feed(&mut self, turn: &Turn, out: &mut impl FnMut(F::Item) -> bool) -> Step {
        rotate(self.inputs.len(), &mut self.next, |input| {
            self.inputs[input].feed(turn, out)
        })
    }

    fn tend(&mut self, turn: &Turn) {
        self.inputs.iter_mut().for_each(|input| input.tend(turn));
    }
}

#[derive(Clone)]
pub struct Concat<B>(Upstream<B>);

impl<A: Feed, B: Feed<Item = A::Item>> Operator<A> for Concat<B> {
    type Out = A::Item;

    #[inline]
    fn feed(
        &mut self,
        up: &mut Upstream<A>,
        turn: &Turn,
        out: &mut impl FnMut(A::Item) -> bool,
    ) -> Step {
        match up.feed(turn, out) {
            Step::Ended(Ok(())) => self.0.feed(turn, out),
            step => step,
        }
    }

    fn tend(&mut self, up: &mut Upstream<A>, turn: &Turn, _: bool) {
        match up.end() {
            Some(Ok(())) => self.0.tend(turn),
            _ => up.tend(turn),
        }
    }
}

/// A second input, with one element of each side.
#[derive(Clone)]
struct Pair<L, R, B> {
    other: Upstream<B>,
    left: Option<L>,
    right: Option<R>,
}

impl<L, R, B> Pair<L, R, B> {
    fn new(other: Source<B>) -> Self {
        Self {
            other: Upstream::new(other.0),
            left: None,
            right: None,
        }
    }
}

#[derive(Clone)]
pub struct Zip<L, R, B>(Pair<L, R, B>);

impl<A: Feed, B: Feed> Operator<A> for Zip<A::Item, B::Item, B> {
    type Out = (A::Item, B::Item);

    #[inline]
    fn feed(
        &mut self,
        up: &mut Upstream<A>,
        turn: &Turn,
        out: &mut impl FnMut(Self::Out) -> bool,
    ) -> Step {
        let Pair { other, left, right } = &mut self.0;
        let mut full = false;
        let mut pair = |item, left: &mut Option<_>| match right.take().or_else(|| other.next(turn))
        {
            Some(partner) => {
                full = !out((item, partner));
                !full
            }
            None => {
                *left = Some(item);
                false
            }
        };
        if left.take().is_none_or(|held| pair(held, left)) {
            up.feed(turn, &mut |item| pair(item, left));
        }
        if full {
            return Step::Full;
        }
        // While the left side is silent, the right must still be able to end the stream.
        if left.is_none() && right.is_none() && up.end().is_none() {
            *right = other.next(turn);
        }
        up.end()
            .or(other.end())
            .cloned()
            .map_or(Step::Waiting, Step::Ended)
    }

    fn tend(&mut self, up: &mut Upstream<A>, turn: &Turn, _: bool) {
        up.tend(turn);
        self.0.other.tend(turn);
    }
}

#[derive(Clone)]
pub struct CombineLatest<L, R, B> {
    pair: Pair<L, R, B>,
    next: usize,
}

impl<A: Feed<Item: Clone>, B: Feed<Item: Clone>> Operator<A>
    for CombineLatest<A::Item, B::Item, B>
{
    type Out = (A::Item, B::Item);

    fn feed(
        &mut self,
        up: &mut Upstream<A>,
        turn: &Turn,
        out: &mut impl FnMut(Self::Out) -> bool,
    ) -> Step {
        let Pair { other, left, right } = &mut self.pair;
        let mut emit = |left: &Option<_>, right: &Option<_>| match (left, right) {
            (Some(left), Some(right)) => out((Clone::clone(left), Clone::clone(right))),
            _ => true,
        };
        let step = rotate(2, &mut self.next, |input| match input {
            0 => up.feed(turn, &mut |item| {
                *left = Some(item);
                emit(left, right)
            }),
            _ => other.feed(turn, &mut |item| {
                *right = Some(item);
                emit(left, right)
            }),
        });
        let never_pairs =
            (left.is_none() && up.end().is_some()) || (right.is_none() && other.end().is_some());
        match step {
            Step::Waiting if never_pairs => Step::COMPLETED,
            step => step,
        }
    }

    fn tend(&mut self, up: &mut Upstream<A>, turn: &Turn, _: bool) {
        up.tend(turn);
        self.pair.other.tend(turn);
    }
}

impl<F: Feed> Source<F> {
    /// Interleaves two streams. Each keeps its order, and neither can starve the other.
    ///
    /// - **Emits** when either has an element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when both have, and fails when either does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let mut all = Source::iter([1, 3]).merge(Source::iter([2])).collect().await?;
    /// all.sort();
    /// assert_eq!(all, [1, 2, 3]);
    /// # }
    /// ```
    pub fn merge<B: Feed<Item = F::Item>>(self, other: Source<B>) -> Operated<F, Merge<B>> {
        let other = Upstream::new(other.0);
        self.operate(Merge { other, next: 0 })
    }

    /// Interleaves any number of streams. Use [`boxed`](Self::boxed) if their types differ.
    ///
    /// - **Emits** when any has an element.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when all have, and fails when any does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let all = Source::merge_all([0..2, 2..5].map(Source::iter));
    /// assert_eq!(all.fold(0, |sum, n| sum + n).await?, 10);
    /// # }
    /// ```
    pub fn merge_all(sources: impl IntoIterator<Item = Self>) -> Source<MergeAll<F>> {
        let inputs = sources.into_iter().map(|s| Upstream::new(s.0)).collect();
        Source(MergeAll { inputs, next: 0 })
    }

    /// Follows this stream with `next`, which starts only when this one has completed.
    ///
    /// - **Emits** the elements of this stream, and then those of `next`.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when `next` does, and fails when either does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let both = Source::iter([1, 2]).concat(Source::iter([3]));
    /// assert_eq!(both.collect().await?, [1, 2, 3]);
    /// # }
    /// ```
    pub fn concat<B: Feed<Item = F::Item>>(self, next: Source<B>) -> Operated<F, Concat<B>> {
        self.operate(Concat(Upstream::new(next.0)))
    }

    /// Pairs the elements of two streams in order.
    ///
    /// - **Emits** when both have an element.
    /// - **Backpressures** the side that is one element ahead, and both when downstream does.
    /// - **Completes** or fails when either does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let pairs = Source::iter(1..).zip(Source::iter(['a', 'b']));
    /// assert_eq!(pairs.collect().await?, [(1, 'a'), (2, 'b')]);
    /// # }
    /// ```
    pub fn zip<B: Feed>(self, other: Source<B>) -> Operated<F, Zip<F::Item, B::Item, B>> {
        self.operate(Zip(Pair::new(other)))
    }

    /// Pairs each element of either stream with the latest of the other.
    ///
    /// - **Emits** for each element, once both have had one.
    /// - **Backpressures** when downstream does.
    /// - **Completes** when both have, or one has without an element. It fails when either does.
    ///
    /// ```
    /// # trundle_streams::doctest! {
    /// let late = Source::iter([1, 2]).delay(Duration::from_secs(1), 8);
    /// let pairs = late.combine_latest(Source::iter(['a', 'b']));
    /// assert_eq!(pairs.collect().await?, [(1, 'b'), (2, 'b')]);
    /// # }
    /// ```
    pub fn combine_latest<B>(
        self,
        other: Source<B>,
    ) -> Operated<F, CombineLatest<F::Item, B::Item, B>>
    where
        F::Item: Clone,
        B: Feed<Item: Clone>,
    {
        let pair = Pair::new(other);
        self.operate(CombineLatest { pair, next: 0 })
    }
}
