//! Reads what replay needs from one file, a chunk at a time, up to wherever it is cut or damaged.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use mcap::McapError;
use mcap::records::{Channel, MessageHeader, Record as McapRecord};
use mcap::sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions};
use trundle_analytics::Record;
use trundle_analytics::text::{Decoder, Format};
use trundle_streams::Time;

use super::format::{self, Header, Step};

/// Far above any chunk that a node writes.
const LARGEST_RECORD: usize = 16 << 20;

/// One thing that happened.
pub enum Item {
    Step(Duration, Step),
    /// A record of the source with this index in the header.
    Input(usize, Record),
    /// The pipelines from this time on, as JSON.
    Pipelines(Duration, Vec<u8>),
    /// So many records, commands or events could not be kept.
    Lost(u64),
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a Trundle recording, or it was cut off before its header")]
    Foreign,
    #[error("it has format {0}, which is newer than this release; update Trundle")]
    Newer(String),
    #[error("its contents are not valid: {0}")]
    Invalid(String),
}

pub struct Reader {
    file: File,
    mcap: LinearReader,
    contents: Contents,
    ended: bool,
    flaw: Option<String>,
}

#[derive(Default)]
struct Contents {
    header: Option<Header>,
    channels: HashMap<u16, Kind>,
    items: VecDeque<Item>,
}

enum Kind {
    Journal,
    Pipelines,
    Gaps,
    Input {
        source: usize,
        has_event_time: bool,
        decoder: Box<Decoder>,
    },
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let options = LinearReaderOptions::default()
            .with_prevalidate_chunk_crcs(true)
            .with_record_length_limit(LARGEST_RECORD);
        let mut reader = Self {
            file: File::open(path)?,
            mcap: LinearReader::new_with_options(options),
            contents: Contents::default(),
            ended: false,
            flaw: None,
        };
        while reader.contents.header.is_none() {
            if reader.ended {
                return Err(ReadError::Foreign);
            }
            reader.advance()?;
        }
        Ok(reader)
    }

    pub fn header(&self) -> &Header {
        self.contents.header.as_ref().expect("`open` found it")
    }

    /// Why the file ended early, once it has.
    pub fn flaw(&self) -> Option<&str> {
        self.flaw.as_deref()
    }

    pub fn next_item(&mut self) -> Result<Option<Item>, ReadError> {
        while self.contents.items.is_empty() && !self.ended {
            self.advance()?;
        }
        Ok(self.contents.items.pop_front())
    }

    fn advance(&mut self) -> Result<(), ReadError> {
        let flaw = match self.mcap.next_event() {
            Some(Ok(LinearReadEvent::ReadRequest(wanted))) => {
                let read = self.file.read(self.mcap.insert(wanted))?;
                self.mcap.notify_read(read);
                return Ok(());
            }
            Some(Ok(LinearReadEvent::Record { opcode, data })) => {
                match self.contents.take(opcode, data) {
                    Ok(result) => return result,
                    Err(error) => Some(error),
                }
            }
            Some(Err(error)) => Some(error),
            None => None,
        };
        self.ended = true;
        self.flaw = flaw.map(|flaw| match flaw {
            McapError::UnexpectedEof => "it is cut short, or still being written".into(),
            other => format!("it is damaged ({other})"),
        });
        Ok(())
    }
}

impl Contents {
    /// The outer error is damage, which ends the file. The inner one is sound data that makes no sense.
    fn take(&mut self, opcode: u8, data: &[u8]) -> Result<Result<(), ReadError>, McapError> {
        // Most messages are for other readers, and are not worth parsing.
        if let (mcap::records::op::MESSAGE, Some(id)) = (opcode, data.first_chunk())
            && !self.channels.contains_key(&u16::from_le_bytes(*id))
        {
            return Ok(Ok(()));
        }
        Ok(match mcap::parse_record(opcode, data)? {
            McapRecord::Metadata(record) if record.name == format::METADATA => {
                read_header(&record.metadata).map(|header| self.header = Some(header))
            }
            McapRecord::Channel(channel) => {
                self.add_channel(&channel);
                Ok(())
            }
            McapRecord::Message { header, data } => self.message(header, &data),
            _ => Ok(()),
        })
    }

    fn add_channel(&mut self, channel: &Channel) {
        let input = || {
            let name = channel.topic.strip_prefix(format::STREAM)?;
            channel.metadata.get(format::IS_INPUT)?;
            let sources = &self.header.as_ref()?.sources;
            Some(Kind::Input {
                source: sources.iter().position(|source| source == name)?,
                has_event_time: channel.metadata.contains_key(format::HAS_EVENT_TIME),
                decoder: Box::new(Decoder::new(Format::Json, &[], None)),
            })
        };
        let kind = match channel.topic.as_str() {
            format::JOURNAL => Some(Kind::Journal),
            format::PIPELINES => Some(Kind::Pipelines),
            format::GAPS => Some(Kind::Gaps),
            _ => input(),
        };
        self.channels.extend(kind.map(|kind| (channel.id, kind)));
    }

    fn message(&mut self, message: MessageHeader, mut data: &[u8]) -> Result<(), ReadError> {
        let origin = self.header.as_ref().ok_or(ReadError::Foreign)?.origin;
        let at = Duration::from_nanos(message.log_time.saturating_sub(origin));
        match self.channels.get_mut(&message.channel_id) {
            Some(Kind::Journal) => {
                while !data.is_empty() {
                    let ((at, step), rest) = postcard::take_from_bytes(data).map_err(invalid)?;
                    (self.items).push_back(Item::Step(Duration::from_nanos(at), step));
                    data = rest;
                }
            }
            Some(Kind::Pipelines) => self.items.push_back(Item::Pipelines(at, data.into())),
            Some(Kind::Gaps) => {
                let gap: serde_json::Value = serde_json::from_slice(data).map_err(invalid)?;
                self.items.extend(gap["records"].as_u64().map(Item::Lost));
            }
            Some(Kind::Input {
                source,
                has_event_time,
                decoder,
            }) => {
                let before = self.items.len();
                decoder.message(data, None, at.into(), |mut record| {
                    let published = Time::from_nanos(message.publish_time as i64);
                    record.set_event_time(has_event_time.then_some(published));
                    self.items.push_back(Item::Input(*source, record));
                });
                if self.items.len() == before {
                    self.items.push_back(Item::Lost(1));
                }
            }
            None => {}
        }
        Ok(())
    }
}

fn read_header(metadata: &BTreeMap<String, String>) -> Result<Header, ReadError> {
    let member = |name| metadata.get(name).ok_or(ReadError::Foreign);
    let version = member("version")?;
    if version.parse::<u32>().map_err(invalid)? > format::VERSION {
        return Err(ReadError::Newer(version.clone()));
    }
    let header: Header = serde_json::from_str(member("header")?).map_err(invalid)?;
    match header
        .robot
        .iter()
        .flat_map(|robot| robot.problems())
        .next()
    {
        Some((_, why)) => Err(invalid(why)),
        None => Ok(header),
    }
}

fn invalid(why: impl ToString) -> ReadError {
    ReadError::Invalid(why.to_string())
}
