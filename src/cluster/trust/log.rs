//! Streaming an audit log into a ledger: JSON Lines, or JSON documents such as an EventList.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fmt,
    io::{self, BufRead, BufReader, Read},
};

use serde::{
    Serialize,
    de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::analysis::trust::Ledger;

/// An API server takes requests of 3 MiB, but an event can hold the answer to a list.
const LARGEST_EVENT: usize = 64 << 20;
const BUFFER: usize = 256 << 10;
/// How much of a line is enough to see that it opens a list.
const OPENING: usize = 256;

/// What one log held.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LogSummary {
    pub events: u64,
    /// Lines, or items of a list, that are not audit events.
    pub unreadable: u64,
    /// Where the first of them is, and what is wrong.
    pub first_problem: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("{0}")]
    Read(#[from] io::Error),
    #[error("no Kubernetes audit event in it ({0}); it should be JSON Lines or an EventList, not compressed")]
    NoEvents(String),
}

/// Holds one event at a time. A line that cannot be read costs only that line.
pub fn read_log(text: impl Read, ledger: &mut Ledger) -> Result<LogSummary, LogError> {
    let mut input = BufReader::with_capacity(BUFFER, text);
    let mut sink = Sink { ledger, summary: LogSummary::default() };
    let mut line = Vec::new();
    for number in 1u64.. {
        line.clear();
        if input.by_ref().take(OPENING as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if sink.summary == LogSummary::default() && opens_a_document(line.trim_ascii()) {
            read_documents(line.chain(input), &mut sink)?;
            break;
        }
        if !line.ends_with(b"\n") {
            input.by_ref().take(LARGEST_EVENT as u64).read_until(b'\n', &mut line)?;
        }
        if line.len() > LARGEST_EVENT {
            if !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            sink.fail(|| format!("line {number} is longer than {} MiB", LARGEST_EVENT >> 20));
        } else if !line.trim_ascii().is_empty() {
            sink.take(line.trim_ascii(), || format!("line {number}"));
        }
    }
    match sink.summary {
        LogSummary { events: 0, first_problem: Some(problem), .. } => Err(LogError::NoEvents(problem)),
        summary => Ok(summary),
    }
}

/// An indented object, an array, or an EventList on one line.
fn opens_a_document(start: &[u8]) -> bool {
    let has = |word: &str| memchr::memmem::find(start, word.as_bytes()).is_some();
    matches!(start, b"{" | b"[" | b"[]" | [b'[', b'{', ..])
        || start.starts_with(b"{") && (has(r#""EventList""#) || has(r#""items""#))
}

struct Sink<'a> {
    ledger: &'a mut Ledger,
    summary: LogSummary,
}

impl Sink<'_> {
    fn take(&mut self, event: &[u8], place: impl FnOnce() -> String) {
        if self.ledger.record(event) {
            self.summary.events += 1;
        } else {
            self.fail(|| format!("{} is cut off, or is no audit event", place()));
        }
    }

    fn fail(&mut self, problem: impl FnOnce() -> String) {
        self.summary.unreadable += 1;
        self.summary.first_problem.get_or_insert_with(problem);
    }
}

fn read_documents(input: impl Read, sink: &mut Sink) -> io::Result<()> {
    let budget = Cell::new(LARGEST_EVENT);
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(Rationed { input, budget: &budget }));
    while parser.end().is_err() {
        match (Events { sink, budget: &budget }).deserialize(&mut parser) {
            Ok(()) => {}
            Err(error) if error.is_io() => return Err(error.into()),
            Err(error) => {
                sink.fail(|| format!("the rest cannot be read: {error}"));
                break;
            }
        }
    }
    Ok(())
}

/// Fails once more has been read than the budget, which each event fills up again.
struct Rationed<'a, R> {
    input: R,
    budget: &'a Cell<usize>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.budget.get() == 0 {
            return Err(io::Error::other(format!("an event is larger than {} MiB", LARGEST_EVENT >> 20)));
        }
        let read = self.input.read(buffer)?;
        self.budget.set(self.budget.get().saturating_sub(read));
        Ok(read)
    }
}

/// An array of events, an object with such `items`, or one event.
struct Events<'a, 'l> {
    sink: &'a mut Sink<'l>,
    budget: &'a Cell<usize>,
}

impl Events<'_, '_> {
    fn take(&mut self, event: &str) {
        let number = self.sink.summary.events + self.sink.summary.unreadable + 1;
        self.sink.take(event.as_bytes(), || format!("item {number}"));
        self.budget.set(LARGEST_EVENT);
    }
}

impl<'de> DeserializeSeed<'de> for Events<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Events<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an audit event or a list of them")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(event) = items.next_element::<Box<RawValue>>()? {
            self.take(event.get());
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let (mut fields, mut is_list) = (BTreeMap::<String, Box<RawValue>>::new(), false);
        while let Some(name) = map.next_key::<String>()? {
            if name == "items" {
                is_list = true;
                map.next_value_seed(Events { sink: self.sink, budget: self.budget })?;
            } else {
                fields.insert(name, map.next_value()?);
            }
        }
        if !is_list {
            self.take(&serde_json::to_string(&fields).map_err(serde::de::Error::custom)?);
        }
        Ok(())
    }
}
