//! Streaming an audit log into an audit trail: JSON Lines, or JSON documents such as an EventList.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use bytes::BytesMut;
use serde::Serialize;

use super::splitter::{LARGEST_VALUE, Source, SplitError, Splitter};
use crate::analysis::trust::AuditTrail;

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
pub fn read_log(text: impl Read, trail: &mut AuditTrail) -> Result<LogSummary, LogError> {
    read_audit_events(text, &mut |event| trail.record(event))
}

/// The same for any reader of events, which says whether the text was one.
pub fn read_audit_events(text: impl Read, record: &mut dyn FnMut(&[u8]) -> bool) -> Result<LogSummary, LogError> {
    let mut input = BufReader::with_capacity(BUFFER, text);
    let mut sink = Sink { record, summary: LogSummary::default() };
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
            input.by_ref().take(LARGEST_VALUE as u64).read_until(b'\n', &mut line)?;
        }
        if line.len() > LARGEST_VALUE {
            if !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            sink.fail(|| format!("line {number} is longer than {} MiB", LARGEST_VALUE >> 20));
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
    record: &'a mut dyn FnMut(&[u8]) -> bool,
    summary: LogSummary,
}

impl Sink<'_> {
    fn take(&mut self, event: &[u8], place: impl FnOnce() -> String) {
        if (self.record)(event) {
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

fn read_documents(input: impl BufRead, sink: &mut Sink) -> io::Result<()> {
    // The source blocks, so the future never waits.
    match futures::executor::block_on(documents(&mut Splitter::new(Blocking(input)), sink)) {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
            let number = sink.next_number();
            sink.fail(|| format!("item {number} is cut off or damaged, and the reading ends there"));
            Ok(())
        }
        outcome => outcome,
    }
}

async fn documents(json: &mut Splitter<Blocking<impl BufRead>>, sink: &mut Sink<'_>) -> io::Result<()> {
    while json.peek().await?.is_some() {
        if json.take(b'[').await? {
            items(json, sink).await?;
        } else if json.take(b'{').await? {
            object(json, sink).await?;
        } else {
            return Err(ErrorKind::InvalidData.into());
        }
    }
    Ok(())
}

async fn items(json: &mut Splitter<Blocking<impl BufRead>>, sink: &mut Sink<'_>) -> io::Result<()> {
    while !json.take(b']').await? {
        sink.take_item(&json.raw_value().await?);
    }
    Ok(())
}

/// A list if it has `items`, and else one event, which is put together again.
async fn object(json: &mut Splitter<Blocking<impl BufRead>>, sink: &mut Sink<'_>) -> io::Result<()> {
    let (mut event, mut is_list) = (b"{".to_vec(), false);
    while !json.take(b'}').await? {
        let name = json.raw_value().await?.to_vec();
        is_list |= name == br#""items""#;
        if name == br#""items""# && json.take(b'[').await? {
            items(json, sink).await?;
        } else {
            let value = json.raw_value().await?;
            event.extend([&name[..], b":", &value[..], b","].concat());
            if event.len() > LARGEST_VALUE {
                return Err(SplitError::TooLarge.into());
            }
        }
    }
    if !is_list {
        event.pop();
        event.push(b'}');
        sink.take_item(&event);
    }
    Ok(())
}

struct Blocking<R>(R);

impl<R: BufRead> Source for Blocking<R> {
    type Error = io::Error;

    async fn read_into(&mut self, buffer: &mut BytesMut) -> io::Result<bool> {
        let bytes = match self.0.fill_buf() {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(true),
            bytes => bytes?,
        };
        buffer.extend_from_slice(bytes);
        let length = bytes.len();
        self.0.consume(length);
        Ok(length > 0)
    }
}

impl From<SplitError> for io::Error {
    fn from(error: SplitError) -> Self {
        match error {
            SplitError::TooLarge => Self::other(format!("an event is larger than {} MiB", LARGEST_VALUE >> 20)),
            SplitError::EndsEarly => ErrorKind::UnexpectedEof.into(),
            SplitError::Invalid(error) => error.into(),
        }
    }
}
