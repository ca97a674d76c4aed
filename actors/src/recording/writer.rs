//! Writes one MCAP file. It only ever appends, so any start of it is a recording too.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::BufWriter;
use std::time::Duration;

use mcap::records::{MessageHeader, Metadata};
use mcap::{McapResult, WriteOptions};
use serde_json::{Map, Value, json};
use trundle_analytics::Record;
use trundle_streams::Time;

use super::format::{self, Header, Step};

/// Steps share a message, whose own overhead is several times a step's size.
const JOURNAL_MESSAGE: usize = 16 << 10;
/// Often enough to draw. The stream `odometry` has every pose.
const DRAW_EVERY: Duration = Duration::from_millis(50);
/// What MCAP adds to a message and its index, and to a chunk and its index.
const MESSAGE_OVERHEAD: u64 = 47;
const CHUNK_OVERHEAD: u64 = 160;
const CHUNK_OVERHEAD_PER_CHANNEL: u64 = 25;

pub struct Writer {
    mcap: mcap::Writer<BufWriter<File>>,
    file: File,
    origin: u64,
    channels: HashMap<String, u16>,
    streams: HashMap<String, u16>,
    /// Steps that wait to become a message.
    journal: Vec<u8>,
    /// The latest time of any step.
    now: Duration,
    drawn: Option<Duration>,
    json: Vec<u8>,
    size: u64,
    synced_size: u64,
}

impl Writer {
    pub fn new(file: File, header: &Header) -> McapResult<Self> {
        let mut mcap = WriteOptions::new()
            .library(format!("trundle {}", header.release))
            .disable_seeking(true)
            .chunk_size(Some(256 << 10))
            .create(BufWriter::new(file.try_clone()?))?;
        let text = json!(header).to_string();
        let size = text.len() as u64;
        mcap.write_metadata(&Metadata {
            name: format::METADATA.into(),
            metadata: BTreeMap::from([
                ("version".into(), format::VERSION.to_string()),
                ("header".into(), text),
            ]),
        })?;
        Ok(Self {
            mcap,
            file,
            origin: header.origin,
            channels: HashMap::new(),
            streams: HashMap::new(),
            journal: Vec::new(),
            now: Duration::ZERO,
            drawn: None,
            json: Vec::new(),
            size,
            synced_size: 0,
        })
    }

    /// About how many bytes the file would have if it were finished now.
    pub fn size(&self) -> u64 {
        self.size + self.journal.len() as u64
    }

    pub fn step(&mut self, at: Duration, step: &Step) -> McapResult<()> {
        self.now = self.now.max(at);
        let journal = std::mem::take(&mut self.journal);
        self.journal = postcard::to_extend(&(at.as_nanos() as u64, step), journal)
            .expect("a Vec takes any step");
        if let Step::Pose(pose) = step
            && self.drawn.is_none_or(|at| self.now >= at + DRAW_EVERY)
        {
            self.draw(*pose)?;
        }
        if self.journal.len() >= JOURNAL_MESSAGE {
            self.end_journal()?;
        }
        Ok(())
    }

    /// Writes a record of a stream. Replay reads it back only if `is_input`.
    pub fn record(&mut self, stream: &str, is_input: bool, record: &Record) -> McapResult<()> {
        if is_input {
            self.end_journal()?;
        }
        let event_time = record.event_time();
        let channel = match self.streams.get(stream) {
            Some(channel) => *channel,
            None => self.add_stream(stream, is_input, record)?,
        };
        let mut json = std::mem::take(&mut self.json);
        json.clear();
        record.write_json(&mut json);
        let published = event_time.map(|time| time.as_nanos() as u64);
        self.write(channel, record.time() - Time::ZERO, published, &json)?;
        self.json = json;
        Ok(())
    }

    /// Writes a JSON object, after the steps so far.
    pub fn json(&mut self, topic: &str, at: Duration, json: &[u8]) -> McapResult<()> {
        self.end_journal()?;
        let channel = self.channel(topic, || (topic, json!({"type": "object"})))?;
        self.write(channel, at, None, json)
    }

    /// Makes everything so far safe from a power cut.
    pub fn sync(&mut self) -> McapResult<()> {
        self.end_journal()?;
        if self.size > self.synced_size {
            let channels = (self.channels.len() + self.streams.len()) as u64;
            self.size += CHUNK_OVERHEAD + CHUNK_OVERHEAD_PER_CHANNEL * channels;
            self.synced_size = self.size;
            self.mcap.flush()?;
            self.file.sync_data()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> McapResult<()> {
        self.end_journal()?;
        self.mcap.finish()?;
        let file = self.mcap.into_inner().into_inner();
        Ok(file.map_err(|error| error.into_error())?.sync_data()?)
    }

    fn end_journal(&mut self) -> McapResult<()> {
        if self.journal.is_empty() {
            return Ok(());
        }
        let no_metadata = &BTreeMap::new();
        let channel = (self.mcap).add_channel(0, format::JOURNAL, "postcard", no_metadata)?;
        let mut journal = std::mem::take(&mut self.journal);
        self.write(channel, self.now, None, &journal)?;
        journal.clear();
        self.journal = journal;
        Ok(())
    }

    fn draw(&mut self, [x, y, heading]: [f64; 3]) -> McapResult<()> {
        self.drawn = Some(self.now);
        let time = Duration::from_nanos(self.origin) + self.now;
        let (z, w) = (heading / 2.0).sin_cos();
        let pose = json!({
            "timestamp": {"sec": time.as_secs(), "nsec": time.subsec_nanos()},
            "frame_id": "odom",
            "pose": {
                "position": {"x": x, "y": y, "z": 0.0},
                "orientation": {"x": 0.0, "y": 0.0, "z": z, "w": w},
            },
        });
        let channel = self.channel("/pose", || ("foxglove.PoseInFrame", pose_schema()))?;
        self.write(channel, self.now, None, pose.to_string().as_bytes())
    }

    fn add_stream(&mut self, stream: &str, is_input: bool, first: &Record) -> McapResult<u16> {
        let flags = [
            (format::IS_INPUT, is_input),
            (format::HAS_EVENT_TIME, first.event_time().is_some()),
        ];
        let flags = flags.into_iter().filter(|(_, is_set)| *is_set);
        let metadata = flags.map(|(flag, _)| (flag.into(), "true".into()));
        let schema = schema_of(&serde_json::from_str(&first.to_string()).unwrap_or_default());
        let topic = format!("{}{stream}", format::STREAM);
        let channel = self.add_channel(&topic, (&topic, schema), &metadata.collect())?;
        self.streams.insert(stream.into(), channel);
        Ok(channel)
    }

    fn channel<'a>(
        &mut self,
        topic: &str,
        schema: impl FnOnce() -> (&'a str, Value),
    ) -> McapResult<u16> {
        if let Some(channel) = self.channels.get(topic) {
            return Ok(*channel);
        }
        let channel = self.add_channel(topic, schema(), &BTreeMap::new())?;
        self.channels.insert(topic.into(), channel);
        Ok(channel)
    }

    fn add_channel(
        &mut self,
        topic: &str,
        (name, schema): (&str, Value),
        metadata: &BTreeMap<String, String>,
    ) -> McapResult<u16> {
        let schema = schema.to_string();
        // The summary repeats it.
        self.size += 2 * (schema.len() as u64 + CHUNK_OVERHEAD);
        let schema = (self.mcap).add_schema(name, "jsonschema", schema.as_bytes())?;
        self.mcap.add_channel(schema, topic, "json", metadata)
    }

    fn write(
        &mut self,
        channel_id: u16,
        at: Duration,
        publish_time: Option<u64>,
        data: &[u8],
    ) -> McapResult<()> {
        let log_time = self.origin + at.as_nanos() as u64;
        let header = MessageHeader {
            channel_id,
            sequence: 0,
            log_time,
            publish_time: publish_time.unwrap_or(log_time),
        };
        self.size += MESSAGE_OVERHEAD + data.len() as u64;
        self.mcap.write_to_known_channel(&header, data)
    }
}

/// A JSON schema that lets a viewer offer the fields of values like this one.
fn schema_of(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let members = members.iter().filter(|(_, value)| !value.is_array());
            let each = members.map(|(name, value)| (name.clone(), schema_of(value)));
            json!({"type": "object", "properties": each.collect::<Map<_, _>>()})
        }
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::String(_) => json!({"type": "string"}),
        _ => json!({"type": "number"}),
    }
}

fn pose_schema() -> Value {
    let mut schema = schema_of(&json!({
        "frame_id": "",
        "pose": {
            "position": {"x": 0, "y": 0, "z": 0},
            "orientation": {"x": 0, "y": 0, "z": 0, "w": 0},
        },
    }));
    let whole = json!({"type": "integer"});
    schema["properties"]["timestamp"] =
        json!({"type": "object", "title": "time", "properties": {"sec": whole, "nsec": whole}});
    schema
}
