//! All of a node's pipelines, running over one namespace of streams.

mod chain;
mod pipeline;
mod plan;
mod stats;

use std::time::Duration;

use indexmap::IndexMap;
use trundle_streams::Time;

use crate::problem::unknown;
use crate::{PipelineConfig, Problem, Record};
use chain::Queue;
use pipeline::Pipeline;
pub use plan::check_name;
pub use stats::PipelineStats;

/// Removed streams keep their ids, so this bounds what remote changes can make a graph remember.
const MAX_NAMES_EVER: usize = 20_000;

/// A stream of one [`Graph`]. A name keeps its id for good, even if removed and deployed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(usize);

impl StreamId {
    /// A small number that no other stream has, for tables kept beside the graph.
    #[inline]
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Default)]
struct Stream {
    is_source: bool,
    /// The index of the pipeline that writes it. A stream with no writer at all was removed.
    writer: Option<usize>,
    /// The indexes of the pipelines that read it.
    readers: Vec<usize>,
    /// The pipelines that join it, each with the index of the step.
    joins: Vec<(usize, usize)>,
}

/// Running pipelines. `S` is the config of a sink.
///
/// Methods that move records take `out`, which sees each record that appears on any stream.
pub struct Graph<S> {
    streams: IndexMap<String, Stream>,
    /// Each comes after those that it reads.
    pipelines: Vec<Pipeline<S>>,
    /// The indexes of the pipelines that have a join.
    joiners: Vec<usize>,
    queue: Queue,
}

impl<S> Graph<S> {
    /// Builds the pipelines over the named sources, or lists all that is wrong with them.
    pub fn new(
        sources: impl IntoIterator<Item: AsRef<str>>,
        pipelines: impl IntoIterator<Item = (String, PipelineConfig<S>)>,
    ) -> Result<Self, Vec<Problem>> {
        let mut graph = Self {
            streams: IndexMap::new(),
            pipelines: Vec::new(),
            joiners: Vec::new(),
            queue: Queue::default(),
        };
        for name in sources {
            let stream = graph.streams.entry(name.as_ref().to_owned());
            stream.or_default().is_source = true;
        }
        graph.change(None, pipelines.into_iter().collect())?;
        Ok(graph)
    }

    /// The stream called `name`.
    pub fn stream(&self, name: &str) -> Option<StreamId> {
        let (index, _, stream) = self.streams.get_full(name)?;
        (stream.is_source || stream.writer.is_some()).then_some(StreamId(index))
    }

    /// The name of a stream.
    pub fn name(&self, stream: StreamId) -> &str {
        self.streams.get_index(stream.0).expect("ids stay valid").0
    }

    /// Every stream, sources first. A branch of a split is called `pipeline.branch`.
    pub fn streams(&self) -> impl Iterator<Item = (StreamId, &str)> {
        (self.streams.keys()).filter_map(|name| Some((self.stream(name)?, name.as_str())))
    }

    /// Every pipeline's stream, name and present config, each after those that it reads.
    pub fn pipelines(&self) -> impl Iterator<Item = (StreamId, &str, &PipelineConfig<S>)> {
        (self.pipelines.iter())
            .map(|each| (each.outputs[0], self.name(each.outputs[0]), &each.config))
    }

    /// The pipeline that writes a stream, as its own or as a branch of a split.
    pub fn writer(&self, stream: StreamId) -> Option<&str> {
        Some(self.name(self.pipelines[self.streams[stream.0].writer?].outputs[0]))
    }

    /// The present config of the pipeline called `name`.
    pub fn config(&self, name: &str) -> Option<&PipelineConfig<S>> {
        Some(&self.pipelines[self.find(name).ok()?].config)
    }

    /// The counters of the pipeline called `name`.
    pub fn stats(&self, name: &str) -> Option<PipelineStats> {
        Some(self.pipelines[self.find(name).ok()?].stats(name))
    }

    /// Puts a record on a stream and runs everything that follows from it.
    #[inline]
    pub fn push(
        &mut self,
        stream: StreamId,
        record: Record,
        now: Time,
        mut out: impl FnMut(StreamId, &Record),
    ) {
        self.queue.refuel();
        self.deliver(stream, record, now, &mut out);
        if !self.queue.is_empty() || !self.joiners.is_empty() {
            self.settle(now, &mut out);
        }
    }

    /// When [`timer`](Self::timer) should next be called. Any other call may change it.
    pub fn deadline(&self) -> Option<Time> {
        self.pipelines.iter().filter_map(Pipeline::deadline).min()
    }

    /// Emits whatever has fallen due. It may be called early.
    pub fn timer(&mut self, now: Time, out: impl FnMut(StreamId, &Record)) {
        self.wake(now, false, out);
    }

    /// Emits whatever the pipelines still hold, because no more input will come.
    pub fn finish(&mut self, now: Time, out: impl FnMut(StreamId, &Record)) {
        self.wake(now, true, out);
    }

    /// Emits whatever one pipeline still holds, because no more input will come to it.
    pub fn finish_pipeline(
        &mut self,
        name: &str,
        now: Time,
        mut out: impl FnMut(StreamId, &Record),
    ) {
        if let Ok(at) = self.find(name) {
            self.wake_pipeline(at, now, true, &mut out);
        }
    }

    /// Stops the timers of the pipelines whose names `is_held` picks, and lets all others run.
    pub fn hold_timers(&mut self, is_held: impl Fn(&str) -> bool) {
        for at in 0..self.pipelines.len() {
            self.pipelines[at].timers_held = is_held(self.name(self.pipelines[at].outputs[0]));
        }
    }

    /// Sets a pipeline's period. Zero means every record.
    pub fn set_period(&mut self, name: &str, period: Duration) -> Result<(), Problem> {
        self.find(name)
            .map(|at| self.pipelines[at].set_period(period))
    }

    /// Makes a pipeline ignore its input and emit nothing. It keeps its state.
    pub fn pause(&mut self, name: &str) -> Result<(), Problem> {
        self.find(name).map(|at| self.pipelines[at].paused = true)
    }

    /// Ends a pause.
    pub fn start(&mut self, name: &str) -> Result<(), Problem> {
        self.find(name).map(|at| self.pipelines[at].paused = false)
    }

    /// Adds a pipeline, or replaces the one of that name. On an error nothing changes.
    pub fn deploy(
        &mut self,
        name: &str,
        config: PipelineConfig<S>,
    ) -> Result<StreamId, Vec<Problem>> {
        self.change(self.find(name).ok(), vec![(name.to_owned(), config)])?;
        Ok(self.stream(name).expect("it was just deployed"))
    }

    /// Removes a pipeline that no other reads. On an error nothing changes.
    pub fn remove(&mut self, name: &str) -> Result<(), Problem> {
        self.change(Some(self.find(name)?), Vec::new())
            .map_err(|problems| {
                let reader = &problems[0].path[1];
                let message = format!("`{reader}` reads `{name}`, so remove or change it first");
                Problem::new(["pipeline", name], message)
            })
    }

    fn find(&self, name: &str) -> Result<usize, Problem> {
        let own = |(index, _, stream): (usize, _, &Stream)| {
            stream
                .writer
                .filter(|at| self.pipelines[*at].outputs[0].0 == index)
        };
        self.streams.get_full(name).and_then(own).ok_or_else(|| {
            let names = self.pipelines().map(|(_, name, _)| name);
            Problem::new(["pipeline", name], unknown("pipeline", name, names))
        })
    }

    /// Takes out the pipeline at index `old` and puts in `new`, or does nothing and says why.
    fn change(
        &mut self,
        old: Option<usize>,
        new: Vec<(String, PipelineConfig<S>)>,
    ) -> Result<(), Vec<Problem>> {
        let sources = self.streams.iter().filter(|(_, stream)| stream.is_source);
        let sources: Vec<_> = sources.map(|(name, _)| name.as_str()).collect();
        let kept = self
            .pipelines()
            .enumerate()
            .filter(|(at, _)| Some(*at) != old);
        let mut all: Vec<_> = kept.map(|(_, (_, name, config))| (name, config)).collect();
        all.extend(new.iter().map(|(name, config)| (name.as_str(), config)));
        let (order, mut problems) = match plan::order(&sources, &all) {
            Ok(order) => (order, Vec::new()),
            Err(problems) => (Vec::new(), problems),
        };

        let mut built = Vec::new();
        for (name, config) in new {
            if self.streams.len() >= MAX_NAMES_EVER && !self.streams.contains_key(&name) {
                let message = "too many names have been used since the start; reuse one or restart";
                problems.push(Problem::new(["pipeline", &name], message));
            }
            match Pipeline::new(config) {
                Ok(pipeline) => built.push((name, pipeline)),
                Err(problem) => problems.push(problem.under(["pipeline", &name])),
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }

        if let Some(old) = old {
            self.pipelines.remove(old);
        }
        for (name, mut pipeline) in built {
            let outputs = plan::outputs(&name, &pipeline.config).into_iter();
            pipeline.outputs = outputs.map(|link| self.id_for(link.stream)).collect();
            self.pipelines.push(pipeline);
        }
        let mut unordered: Vec<_> = self.pipelines.drain(..).map(Some).collect();
        (self.pipelines).extend(order.into_iter().filter_map(|at| unordered[at].take()));
        self.connect();
        Ok(())
    }

    fn id_for(&mut self, name: String) -> StreamId {
        let entry = self.streams.entry(name);
        let id = StreamId(entry.index());
        entry.or_default();
        id
    }

    fn connect(&mut self) {
        for stream in self.streams.values_mut() {
            stream.writer = None;
            stream.readers.clear();
            stream.joins.clear();
        }
        self.joiners.clear();
        for (at, pipeline) in self.pipelines.iter().enumerate() {
            for output in &pipeline.outputs {
                self.streams[output.0].writer = Some(at);
            }
            for input in plan::inputs(&pipeline.config) {
                let stream = &mut self.streams[&input.stream];
                match input.step {
                    Some(step) => stream.joins.push((at, step)),
                    None => stream.readers.push(at),
                }
            }
            self.joiners.extend(pipeline.joins().then_some(at));
        }
    }

    fn wake(&mut self, now: Time, ended: bool, mut out: impl FnMut(StreamId, &Record)) {
        for at in 0..self.pipelines.len() {
            if ended || !self.pipelines[at].timers_held {
                self.wake_pipeline(at, now, ended, &mut out);
            }
        }
    }

    fn wake_pipeline(
        &mut self,
        at: usize,
        now: Time,
        ended: bool,
        out: &mut impl FnMut(StreamId, &Record),
    ) {
        self.pipelines[at].wake(now, ended, &mut self.queue);
        self.queue.refuel_for_backlog();
        self.settle(now, out);
    }

    /// Runs the records in the queue to their ends. A pipeline that joins goes after all else that
    /// is upstream, so that it sees what its other stream made of the same record.
    #[inline(never)]
    fn settle(&mut self, now: Time, out: &mut impl FnMut(StreamId, &Record)) {
        self.drain(now, out);
        for index in 0..self.joiners.len() {
            while self.pipelines[self.joiners[index]].take_deferred(now, &mut self.queue) {
                self.drain(now, out);
            }
        }
    }

    #[inline]
    fn drain(&mut self, now: Time, out: &mut impl FnMut(StreamId, &Record)) {
        while let Some((stream, record)) = self.queue.pop() {
            self.deliver(stream, record, now, out);
        }
    }

    #[inline(always)]
    fn deliver(
        &mut self,
        stream: StreamId,
        record: Record,
        now: Time,
        out: &mut impl FnMut(StreamId, &Record),
    ) {
        out(stream, &record);
        let stream = &self.streams[stream.0];
        match stream.readers[..] {
            [only] if stream.joins.is_empty() => {
                self.pipelines[only].push(record, now, &mut self.queue)
            }
            [] if stream.joins.is_empty() => {}
            _ => stream.share(&record, now, &mut self.pipelines, &mut self.queue),
        }
    }
}

impl Stream {
    #[inline(never)]
    fn share<S>(
        &self,
        record: &Record,
        now: Time,
        pipelines: &mut [Pipeline<S>],
        queue: &mut Queue,
    ) {
        for (reader, step) in &self.joins {
            pipelines[*reader].push_joined(*step, record.clone(), now, queue);
        }
        for reader in &self.readers {
            pipelines[*reader].push(record.clone(), now, queue);
        }
    }
}
