//! One key of a keyed stage, with its guard against stray event times.

use trundle_streams::Time;

use super::timeline::Timeline;
use super::{At, Due, Outbox, Rule, Stamp};

/// All that is kept for one key.
pub(super) struct Lane<T, R: Rule<T>> {
    pub state: R::State,
    pub timeline: Timeline,
    pub alarm: Option<Time>,
    /// An item with an unlikely event time. The next one tells whether it or the clock is off.
    pub suspect: Option<(T, Stamp)>,
}

impl<T, R: Rule<T>> Lane<T, R> {
    pub fn new(rule: &R, first: Stamp, now: Time) -> Self {
        Self {
            state: rule.start(),
            timeline: Timeline::new(first, now),
            alarm: None,
            suspect: None,
        }
    }

    #[inline]
    pub fn push(
        &mut self,
        rule: &mut R,
        item: T,
        stamp: Stamp,
        outbox: &mut Outbox<R::Out>,
    ) -> Option<R::Out> {
        if let Some((span, time)) = rule.span().zip(stamp.event) {
            self.judge_suspect(rule, time, outbox);
            let timeline = &self.timeline;
            let missed = time < timeline.latest && !rule.is_open(time, timeline.latest);
            if missed || timeline.is_step_back(time) || timeline.is_leap(time, span) {
                self.suspect = Some((item, stamp));
                return None;
            }
        }
        let at = self.timeline.follow(stamp);
        self.apply(rule, item, at, outbox)
    }

    #[inline(always)]
    pub fn apply(
        &mut self,
        rule: &mut R,
        item: T,
        at: At,
        outbox: &mut Outbox<R::Out>,
    ) -> Option<R::Out> {
        let before = rule.held(&self.state);
        let out = rule.push(&mut self.state, item, at, outbox);
        outbox.ledger.change_held(before, rule.held(&self.state));
        out
    }

    /// Believes the suspect if the `next` time is nearer to it than to the times before it.
    fn judge_suspect(&mut self, rule: &mut R, next: Time, outbox: &mut Outbox<R::Out>) {
        let Some((
            item,
            stamp @ Stamp {
                event: Some(time), ..
            },
        )) = self.suspect.take()
        else {
            return;
        };
        let latest = self.timeline.latest;
        let off = |other: Time| next.as_nanos().abs_diff(other.as_nanos());
        if off(time) < off(latest) {
            self.timeline.latest = latest.min(time);
        } else if time > latest || !rule.is_open(time, latest) {
            outbox.ledger.edit().late += 1;
            return outbox.ledger.explain(match time > latest {
                true => "a record's time was far ahead of those around it",
                false => "a record came after its window had closed",
            });
        }
        let at = self.timeline.place(stamp);
        let out = self.apply(rule, item, at, outbox);
        outbox.emit_some(out);
    }

    #[inline]
    pub fn due(&self, rule: &R) -> Option<Due> {
        match self.suspect {
            Some(_) => Some(Due::WhenQuiet),
            None => rule.due(&self.state),
        }
    }

    /// Believes a suspect that nothing came to contradict.
    pub fn acquit(&mut self, rule: &mut R, outbox: &mut Outbox<R::Out>) {
        if let Some((
            _,
            Stamp {
                event: Some(time), ..
            },
        )) = self.suspect
        {
            self.judge_suspect(rule, time, outbox);
        }
    }

    #[cold]
    pub fn discard(&mut self, rule: &mut R, outbox: &mut Outbox<R::Out>) {
        self.close(rule, outbox);
        outbox.ledger.change_held(rule.held(&self.state), 0);
    }

    pub fn close(&mut self, rule: &mut R, outbox: &mut Outbox<R::Out>) {
        self.acquit(rule, outbox);
        let before = rule.held(&self.state);
        let out = rule.flush(&mut self.state);
        outbox.emit_some(out);
        outbox.ledger.change_held(before, rule.held(&self.state));
    }
}
