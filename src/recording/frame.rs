//! Frames: compressed pieces that are found, checked and lost one at a time.

use std::io::{self, BufRead, Cursor, ErrorKind, Seek};

use crate::model::Time;

/// The first line of every file, for people and for `file`. Readers pass over it as they do over damage.
pub const MAGIC: &[u8] = b"nodegate recording\n";
pub const VERSION: u8 = 1;
const SYNC: [u8; 4] = *b"\xF5NGR";
pub const HEADER: usize = 34;
/// A frame is ended once it holds this much, uncompressed.
pub const FULL: usize = 512 << 10;
/// Room for a full frame and the largest object that an API server stores.
const LARGEST: usize = 16 << 20;
const LEVEL: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Snapshot,
    Changes,
}

/// A frame speaks for the time from `from` to `until`. Changes follow one another with no time between them.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub version: u8,
    pub part: Part,
    pub from: Time,
    pub until: Time,
    pub length: u32,
    checksum: u32,
}

impl Header {
    fn parse(bytes: &[u8; HEADER]) -> Option<Self> {
        let (fields, own) = bytes.split_last_chunk::<4>()?;
        if !fields.starts_with(&SYNC) || crc32fast::hash(fields) != u32::from_le_bytes(*own) {
            return None;
        }
        let time = |at: usize| super::record::time(i64::from_le_bytes(*fields[at..].first_chunk()?));
        let number = |at: usize| Some(u32::from_le_bytes(*fields[at..].first_chunk()?));
        let part = if fields[5] == 0 { Part::Snapshot } else { Part::Changes };
        let (from, until) = (time(6)?, time(14)?);
        let header = Self { version: fields[4], part, from, until, length: number(22)?, checksum: number(26)? };
        (from <= until && header.length as usize <= LARGEST).then_some(header)
    }

    /// The records. `None` if they are damaged.
    pub fn open(&self, payload: &[u8]) -> Option<Vec<u8>> {
        if payload.len() != self.length as usize || crc32fast::hash(payload) != self.checksum {
            return None;
        }
        if payload.is_empty() {
            return Some(vec![]);
        }
        let size = zstd::zstd_safe::get_frame_content_size(payload).ok()??;
        zstd::bulk::decompress(payload, usize::try_from(size).ok().filter(|size| *size <= LARGEST)?).ok()
    }
}

pub fn seal(part: Part, from: Time, until: Time, records: &[u8]) -> io::Result<Vec<u8>> {
    let payload = if records.is_empty() { vec![] } else { zstd::bulk::compress(records, LEVEL)? };
    let mut frame = [&SYNC[..], &[VERSION, u8::from(part == Part::Changes)]].concat();
    frame.extend([from, until].iter().flat_map(|time| time.timestamp_millis().to_le_bytes()));
    frame.extend(u32::try_from(payload.len()).map_err(io::Error::other)?.to_le_bytes());
    frame.extend(crc32fast::hash(&payload).to_le_bytes());
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    frame.extend(payload);
    Ok(frame)
}

/// The next sound header, past anything that is not one. It leaves the input at the frame's payload.
pub fn next_header(input: &mut (impl BufRead + Seek)) -> io::Result<Option<Header>> {
    let mut bytes = [SYNC[0]; HEADER];
    loop {
        input.skip_until(SYNC[0])?;
        match input.read_exact(&mut bytes[1..]) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            outcome => outcome?,
        }
        match Header::parse(&bytes) {
            Some(header) => return Ok(Some(header)),
            None => input.seek_relative(1 - HEADER as i64)?,
        }
    }
}

/// Each frame that is whole, with its payload.
pub fn frames(bytes: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    let mut input = Cursor::new(bytes);
    std::iter::from_fn(move || {
        let header = next_header(&mut input).ok()??;
        let start = input.position() as usize;
        input.set_position((start + header.length as usize) as u64);
        Some((header, bytes.get(start..start + header.length as usize)?))
    })
}

/// The same segment in few frames. A second's changes compress badly by themselves.
pub fn compact(segment: &[u8]) -> io::Result<Vec<u8>> {
    let (mut out, mut run) = (MAGIC.to_vec(), None::<(Time, Time, Vec<u8>)>);
    for (header, payload) in frames(segment) {
        let Some(records) = header.open(payload) else { continue };
        let joins = |(_, until, known): &(Time, Time, Vec<u8>)| *until == header.from && known.len() < FULL;
        if let Some((from, until, records)) = run.take_if(|run| !joins(run)) {
            out.extend(seal(Part::Changes, from, until, &records)?);
        }
        if header.part == Part::Snapshot {
            out.extend(seal(header.part, header.from, header.until, &records)?);
        } else {
            let (_, until, known) = run.get_or_insert((header.from, header.until, vec![]));
            *until = header.until;
            known.extend(records);
        }
    }
    if let Some((from, until, records)) = run {
        out.extend(seal(Part::Changes, from, until, &records)?);
    }
    Ok(out)
}
