//! A recording in a fixed amount of memory, for a console to rewind through its own session.

use std::{collections::VecDeque, io, sync::Arc};

use parking_lot::Mutex;

use super::{Recording, RecordingError, Sink, frame};
use crate::model::Time;

/// Past this, the oldest segments are forgotten.
const MOST_BYTES: usize = 16 << 20;

/// Clones share the recording.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<VecDeque<Arc<Vec<u8>>>>>);

impl Memory {
    /// All that has been written so far.
    pub fn recording(&self) -> Result<Recording, RecordingError> {
        let segments = self.0.lock().clone();
        Recording::in_memory(segments)
    }
}

impl Sink for Memory {
    fn begin(&mut self, _: Time) -> io::Result<()> {
        self.0.lock().push_back(Arc::default());
        Ok(())
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let mut segments = self.0.lock();
        if let Some(segment) = segments.back_mut().map(Arc::make_mut) {
            segment.truncate(offset);
            segment.extend(bytes);
        }
        while segments.len() > 1 && segments.iter().map(|segment| segment.len()).sum::<usize>() > MOST_BYTES {
            segments.pop_front();
        }
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        if let Some(segment) = self.0.lock().back_mut() {
            *segment = frame::compact(segment)?.into();
        }
        Ok(())
    }
}
