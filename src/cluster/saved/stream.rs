//! Cuts a file into documents, around the container logs that `kubectl cluster-info dump` puts between them.

use std::ops::Range;

use memchr::{memchr, memmem};
use serde::Deserialize;
use serde_saphyr::{MessageFormatter, NonFiniteFloatPolicy, UserMessageFormatter};

use super::objects::{Document, Objects};

/// What is wrong, so many lines past an offset in the file.
pub struct Fault {
    offset: usize,
    lines: usize,
    pub cause: String,
}

impl Fault {
    /// From 1.
    pub fn line(&self, file: &[u8]) -> usize {
        memchr::memchr_iter(b'\n', &file[..self.offset]).count() + self.lines.max(1)
    }
}

pub fn read(file: &[u8]) -> Result<Objects, Fault> {
    let mut objects = Objects::default();
    for range in outside_logs(file).into_iter().flat_map(|range| documents(file, range)) {
        let text = str::from_utf8(&file[range.clone()]).map_err(|error| Fault {
            offset: range.start + error.valid_up_to(),
            lines: 1,
            cause: "this is not UTF-8; save the file as UTF-8".into(),
        })?;
        let read = if is_json(text) { json(text, &mut objects) } else { yaml(text, &mut objects) };
        read.map_err(|fault| Fault { offset: range.start + fault.offset, ..fault })?;
    }
    Ok(objects)
}

/// Where the lines that start with `prefix` start.
fn lines_starting<'a>(text: &'a [u8], prefix: &'a str) -> impl Iterator<Item = usize> + 'a {
    memmem::find_iter(text, prefix).filter(|&at| at == 0 || text[at - 1] == b'\n')
}

fn line_end(text: &[u8], from: usize) -> usize {
    memchr(b'\n', &text[from..]).map_or(text.len(), |at| from + at + 1)
}

fn outside_logs(file: &[u8]) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(logs) = lines_starting(&file[start..], "==== START logs for ").next().map(|at| start + at) {
        parts.push(start..logs);
        // A log need not end with a line break, and a dump that was interrupted has no end mark.
        start = memmem::find(&file[logs..], b"==== END logs for ").map_or(file.len(), |end| line_end(file, logs + end));
    }
    let farewell = lines_starting(&file[start..], "Cluster info dumped to ").next();
    parts.push(start..farewell.map_or(file.len(), |at| start + at));
    parts
}

/// In YAML, `---` at the start of a line is never content. In JSON it cannot occur.
fn documents(file: &[u8], part: Range<usize>) -> Vec<Range<usize>> {
    let text = &file[part.clone()];
    let marks = lines_starting(text, "---").filter(|at| text.get(at + 3).is_none_or(u8::is_ascii_whitespace));
    let (mut documents, mut start) = (Vec::new(), part.start);
    for mark in marks.map(|at| part.start + at) {
        documents.push(start..mark);
        start = mark + 3;
    }
    documents.push(start..part.end);
    documents
}

/// Files that were joined with `cat` have a byte order mark at each seam.
fn is_filler(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\u{feff}'
}

/// YAML can open with a brace too, but then leaves its keys unquoted.
fn is_json(text: &str) -> bool {
    let inner = text.trim_start_matches(|c| is_filler(c) || c == '[').strip_prefix('{');
    inner.is_some_and(|inner| inner.trim_start().starts_with(['"', '}']))
}

fn json(text: &str, objects: &mut Objects) -> Result<(), Fault> {
    let mut rest = text.trim_start_matches(is_filler);
    loop {
        let offset = text.len() - rest.len();
        let fault = |error: serde_json::Error| {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            let cause = if error.is_eof() { "the JSON ends early; was the file cut short?" } else { cause };
            Fault { offset, lines: error.line(), cause: cause.into() }
        };
        let mut values = serde_json::Deserializer::from_str(rest).into_iter();
        let Some(Document(mut found, outline)) = values.next().transpose().map_err(fault)? else { return Ok(()) };
        if outline.missed {
            found = outline.reread(&mut serde_json::Deserializer::from_str(rest)).map_err(fault)?;
        }
        objects.absorb(found);
        rest = rest[values.byte_offset()..].trim_start_matches(is_filler);
    }
}

fn yaml(text: &str, objects: &mut Objects) -> Result<(), Fault> {
    let is_content = |line: &str| !matches!(line.trim_matches(is_filler).chars().next(), None | Some('#' | '%'));
    if !text.lines().any(|line| is_content(line) && line.trim_end() != "...") {
        return Ok(());
    }
    let fault = |error: serde_saphyr::Error| Fault {
        offset: 0,
        lines: error.location().map_or(1, |place| place.line() as usize),
        cause: UserMessageFormatter.format_message(&error).into_owned(),
    };
    let Document(mut found, outline) =
        serde_saphyr::with_deserializer_from_str_with_options(text, options(text), |from| Document::deserialize(from))
            .map_err(fault)?;
    if outline.missed {
        found = serde_saphyr::with_deserializer_from_str_with_options(text, options(text), |from| outline.reread(from))
            .map_err(fault)?;
    }
    objects.absorb(found);
    Ok(())
}

/// The parser's limits suit configuration files. Here they grow with the text, which still stops a flood of aliases.
fn options(text: &str) -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    for limit in [&mut budget.max_events, &mut budget.max_nodes, &mut budget.max_total_scalar_bytes] {
        *limit = limit.saturating_add(text.len());
    }
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.with_snippet = false;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options
}
