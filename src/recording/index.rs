//! A recording's segments and the time that each covers, found from the frames' headers alone.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    RecordingError, at_path,
    folder::{EXTENSION, LOCK},
    frame::{self, HEADER, MAGIC, Part, VERSION},
    record::Record,
};
use crate::model::Time;

/// Many times what the largest cluster's segment takes.
const LARGEST_SEGMENT: u64 = 256 << 20;

/// As it was when it was opened. Cheap to clone.
#[derive(Clone)]
pub struct Recording {
    /// Oldest first, and never empty.
    pub(super) segments: Arc<[Segment]>,
    /// The files in which no frame could be found.
    pub(super) unreadable: Arc<[PathBuf]>,
}

#[derive(Clone)]
pub(super) struct Segment {
    pub from: Time,
    pub until: Time,
    place: Place,
    /// `None` is all of its place. A file of one segment may have been compacted since.
    range: Option<Range<u64>>,
}

#[derive(Clone)]
enum Place {
    File(Arc<Path>),
    Memory(Arc<Vec<u8>>),
}

/// In the order of their names.
pub(super) fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|own| own == EXTENSION));
    paths.sort();
    Ok(paths)
}

impl Recording {
    /// Whether this file or folder is meant as one.
    pub fn is_at(path: &Path) -> bool {
        let mut start = [0; MAGIC.len()];
        if path.is_dir() {
            return path.join(LOCK).exists() || files_in(path).is_ok_and(|files| !files.is_empty());
        }
        // Reading from a pipe would take its first bytes away.
        path.is_file()
            && (path.extension().is_some_and(|own| own == EXTENSION)
                || File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC)
    }

    pub fn open(path: &Path) -> Result<Self, RecordingError> {
        let files = if path.is_dir() { files_in(path).map_err(at_path(path))? } else { vec![path.into()] };
        let (mut segments, mut unreadable) = (Vec::new(), Vec::new());
        for file in &files {
            let may_grow = file != path && Some(file) == files.last();
            match File::open(file) {
                // The recorder has just pruned it.
                Err(error) if error.kind() == io::ErrorKind::NotFound && file != path => {}
                opened => {
                    let input = BufReader::new(opened.map_err(at_path(file))?);
                    let found = scan(input, &Place::File(file.as_path().into()), file, may_grow)?;
                    unreadable.extend((found.is_empty() && !may_grow).then(|| file.clone()));
                    segments.extend(found);
                }
            }
        }
        Ok(Self { unreadable: unreadable.into(), ..Self::of(segments)? })
    }

    pub(super) fn in_memory(parts: impl IntoIterator<Item = Arc<Vec<u8>>>) -> Result<Self, RecordingError> {
        let mut segments = Vec::new();
        for bytes in parts {
            segments.extend(scan(Cursor::new(&bytes[..]), &Place::Memory(bytes.clone()), Path::new("memory"), true)?);
        }
        Self::of(segments)
    }

    fn of(mut segments: Vec<Segment>) -> Result<Self, RecordingError> {
        segments.sort_by_key(|segment| segment.from);
        // Where a clock was set back, the later segment has the last word.
        for index in 1..segments.len() {
            segments[index - 1].until = segments[index - 1].until.min(segments[index].from);
        }
        if segments.is_empty() {
            Err(RecordingError::Empty)
        } else {
            Ok(Self { segments: segments.into(), unreadable: [].into() })
        }
    }

    /// Its first and its last moment.
    pub fn span(&self) -> (Time, Time) {
        (self.segments[0].from, self.segments[self.segments.len() - 1].until)
    }

    pub(super) fn unbroken_spans(&self) -> impl Iterator<Item = (Time, Time)> {
        self.segments.chunk_by(|a, b| a.until == b.from).map(|run| (run[0].from, run[run.len() - 1].until))
    }

    /// The name of the cluster. `None` if every piece that has it is damaged.
    pub fn context(&self) -> Option<String> {
        self.segments.iter().rev().find_map(|segment| {
            frame::frames(&segment.bytes().ok()?).find_map(|(header, payload)| {
                match postcard::take_from_bytes(&header.open(payload)?).ok()?.0 {
                    Record::Opening { context, .. } => Some(context.to_owned()),
                    _ => None,
                }
            })
        })
    }
}

fn scan(
    mut input: impl BufRead + Seek,
    place: &Place,
    name: &Path,
    may_grow: bool,
) -> Result<Vec<Segment>, RecordingError> {
    let size = input.seek(SeekFrom::End(0)).and_then(|size| input.rewind().map(|()| size)).map_err(at_path(name))?;
    let (mut segments, mut starts, mut last) = (Vec::<Segment>::new(), Vec::new(), None);
    while let Some(header) = frame::next_header(&mut input).map_err(at_path(name))? {
        if header.version != VERSION {
            return Err(RecordingError::Newer { path: name.into(), version: header.version });
        }
        let payload = input.stream_position().map_err(at_path(name))?;
        // It is being written. Anywhere else, a frame that is cut off is damage.
        if may_grow && payload + u64::from(header.length) > size {
            break;
        }
        let opens = last.replace((header.part, header.from)) != Some((Part::Snapshot, header.from));
        match segments.last_mut() {
            Some(segment) if header.part == Part::Changes || !opens => segment.until = segment.until.max(header.until),
            _ => {
                segments.push(Segment { from: header.from, until: header.until, place: place.clone(), range: None });
                starts.push(payload - HEADER as u64);
            }
        }
        input.seek_relative(header.length.into()).map_err(at_path(name))?;
    }
    if segments.len() > 1 {
        starts.push(size);
        segments.iter_mut().zip(starts.windows(2)).for_each(|(segment, ends)| segment.range = Some(ends[0]..ends[1]));
    }
    Ok(segments)
}

impl Segment {
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, RecordingError> {
        let range = self.range.clone().unwrap_or(0..u64::MAX);
        match &self.place {
            Place::Memory(bytes) => Ok(bytes[range.start as usize..bytes.len().min(range.end as usize)].into()),
            Place::File(path) => {
                let read = || {
                    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
                    file.seek(SeekFrom::Start(range.start))?;
                    file.take(LARGEST_SEGMENT.min(range.end - range.start)).read_to_end(&mut bytes)?;
                    Ok(bytes.into())
                };
                read().map_err(at_path(&**path))
            }
        }
    }
}
