//! Streaming an audit log into a ledger: JSON Lines, or JSON documents such as an EventList.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use serde::{Serialize, de::IgnoredAny};

use crate::analysis::trust::AuditTrail;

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
pub fn read_log(text: impl Read, ledger: &mut AuditTrail) -> Result<LogSummary, LogError> {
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
    ledger: &'a mut AuditTrail,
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

    fn next_number(&self) -> u64 {
        self.summary.events + self.summary.unreadable + 1
    }

    fn take_item(&mut self, event: &[u8]) {
        let number = self.next_number();
        self.take(event, || format!("item {number}"));
    }

    fn fail(&mut self, problem: impl FnOnce() -> String) {
        self.summary.unreadable += 1;
        self.summary.first_problem.get_or_insert_with(problem);
    }
}

fn read_documents(input: impl Read, sink: &mut Sink) -> io::Result<()> {
    match (Documents { input, buffer: Vec::new(), at: 0 }).read(sink) {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
            let number = sink.next_number();
            sink.fail(|| format!("item {number} is cut off or damaged, and the reading ends there"));
            Ok(())
        }
        outcome => outcome,
    }
}

/// Walks the outer layer by hand, and parses each value from a buffer, which is several times quicker than from a reader.
struct Documents<R> {
    input: R,
    buffer: Vec<u8>,
    at: usize,
}

impl<R: Read> Documents<R> {
    fn read(&mut self, sink: &mut Sink) -> io::Result<()> {
        while self.peek()?.is_some() {
            if self.take(b'[')? {
                self.items(sink)?;
            } else if self.take(b'{')? {
                self.object(sink)?;
            } else {
                return Err(ErrorKind::InvalidData.into());
            }
        }
        Ok(())
    }

    fn items(&mut self, sink: &mut Sink) -> io::Result<()> {
        while !self.take(b']')? {
            sink.take_item(self.value()?);
        }
        Ok(())
    }

    /// A list if it has `items`, and else one event, which is put together again.
    fn object(&mut self, sink: &mut Sink) -> io::Result<()> {
        let (mut event, mut is_list) = (b"{".to_vec(), false);
        while !self.take(b'}')? {
            let name = self.value()?.to_vec();
            is_list |= name == br#""items""#;
            if name == br#""items""# && self.take(b'[')? {
                self.items(sink)?;
            } else {
                event.extend([&name, &b":"[..], self.value()?, b","].concat());
                within_limit(event.len())?;
            }
        }
        if !is_list {
            event.pop();
            event.push(b'}');
            sink.take_item(&event);
        }
        Ok(())
    }

    /// The next byte that is not white space or a separator, left unread.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.buffer.get(self.at).copied() {
                Some(b',' | b':' | b' ' | b'\t' | b'\r' | b'\n') => self.at += 1,
                None if self.fill()? => {}
                next => return Ok(next),
            }
        }
    }

    fn take(&mut self, byte: u8) -> io::Result<bool> {
        let found = self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    fn value(&mut self) -> io::Result<&[u8]> {
        self.peek()?;
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.buffer[self.at..]).into_iter::<IgnoredAny>();
            let (parsed, length) = (values.next(), values.byte_offset());
            match parsed {
                Some(Ok(_)) => {
                    self.at += length;
                    return Ok(&self.buffer[self.at - length..self.at]);
                }
                Some(Err(error)) if !error.is_eof() => return Err(error.into()),
                _ if self.fill()? => {}
                _ => return Err(ErrorKind::UnexpectedEof.into()),
            }
        }
    }

    /// At least doubles what is unread, so that a large value is parsed only a few times. False at the end.
    fn fill(&mut self) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        within_limit(self.buffer.len())?;
        let more = self.buffer.len().max(BUFFER) as u64;
        Ok(self.input.by_ref().take(more).read_to_end(&mut self.buffer)? > 0)
    }
}

fn within_limit(bytes: usize) -> io::Result<()> {
    if bytes < LARGEST_EVENT {
        return Ok(());
    }
    Err(io::Error::other(format!("an event is larger than {} MiB", LARGEST_EVENT >> 20)))
}
