//! A recording on disk: a file for each segment, within limits of age and size.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use chrono::TimeDelta;

use super::{
    Recording, RecordingError, Sink, at_path, frame,
    index::files_in,
    recorder::{LONGEST_SEGMENT, MOST_CHANGES},
};
use crate::model::Time;

pub(super) const EXTENSION: &str = "ngr";
pub(super) const LOCK: &str = "recorder.lock";
const NAME: &str = "%Y%m%dT%H%M%S%.3fZ";

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub age: TimeDelta,
    pub bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { age: TimeDelta::days(7), bytes: 1 << 30 }
    }
}

pub struct Folder {
    path: PathBuf,
    limits: Limits,
    open: Option<(PathBuf, File)>,
    _lock: File,
}

/// For a file that only its owner can read.
pub(super) fn private() -> OpenOptions {
    OpenOptions::new().write(true).mode(0o600).clone()
}

impl Folder {
    /// Makes the folder, or goes on with a recording of the same context in it.
    pub fn open(path: &Path, context: &str, limits: Limits) -> Result<Self, RecordingError> {
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at_path(path))?;
        let lock = private().create(true).open(path.join(LOCK)).map_err(at_path(path))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(RecordingError::Taken(path.into())),
            Err(TryLockError::Error(cause)) => return Err(at_path(path)(cause)),
            Ok(()) => {}
        }
        match Recording::open(path).map(|recording| recording.context()) {
            Ok(Some(other)) if other != context => {
                Err(RecordingError::OtherCluster { path: path.into(), context: other })
            }
            Ok(_) | Err(RecordingError::Empty) => Ok(Self { path: path.into(), limits, open: None, _lock: lock }),
            Err(error) => Err(error),
        }
    }

    /// Deletes the oldest segments, and no file that it did not name itself.
    fn prune(&self, now: Time) -> io::Result<()> {
        let start = |path: &Path| chrono::NaiveDateTime::parse_from_str(path.file_stem()?.to_str()?, NAME).ok();
        let mut room = self.limits.bytes.saturating_sub(self.segment_limits().1 as u64);
        let (mut end, mut is_newest) = (now, true);
        for path in files_in(&self.path)?.into_iter().rev() {
            let Some(start) = start(&path) else { continue };
            let size = fs::metadata(&path)?.len();
            // A segment ends where the next begins, and within the hour.
            let is_old = now - end.min(start.and_utc() + LONGEST_SEGMENT) > self.limits.age;
            if is_old || size > room && !is_newest {
                fs::remove_file(path)?;
            }
            // The snapshot that is about to be written is much like the last.
            room = room.saturating_sub(if is_newest { size * 2 } else { size });
            (end, is_newest) = (start.and_utc(), false);
        }
        Ok(())
    }
}

impl Sink for Folder {
    fn begin(&mut self, from: Time) -> io::Result<()> {
        self.prune(from)?;
        let path = self.path.join(format!("{}.{EXTENSION}", from.format(NAME)));
        self.open = Some((path.clone(), private().create_new(true).open(path)?));
        Ok(())
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let Some((path, file)) = &self.open else { return Ok(()) };
        // On a full disk, each new try would leave half a snapshot.
        file.write_all_at(bytes, offset as u64).inspect_err(|_| _ = (offset == 0).then(|| fs::remove_file(path)))
    }

    /// The segment is whole as it is, so one that there is no room to compact stays so.
    fn end(&mut self) -> io::Result<()> {
        let Some((path, _)) = self.open.take() else { return Ok(()) };
        let draft = self.path.join("compacting");
        let replace = || {
            let file = private().create(true).truncate(true).open(&draft)?;
            file.write_all_at(&frame::compact(&fs::read(&path)?)?, 0)?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        };
        if replace().is_err() {
            _ = fs::remove_file(draft);
        }
        Ok(())
    }

    fn segment_limits(&self) -> (TimeDelta, usize) {
        (LONGEST_SEGMENT.min(self.limits.age / 4), (self.limits.bytes / 8).min(MOST_CHANGES as u64) as usize)
    }
}
