//! A span or a moment as one file.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use super::{
    Player, Recorder, Recording, RecordingError, Sink, at_path,
    folder::private,
    frame,
    reel::{Detail, Playback},
};
use crate::model::{Knowledge, Time};

/// A sink that writes each segment, once it is whole, to one stream.
pub struct Export {
    output: Box<dyn Write + Send>,
    segment: Vec<u8>,
}

impl Export {
    pub fn to(output: impl Write + Send + 'static) -> Self {
        Self { output: Box::new(output), segment: vec![] }
    }

    /// A new file, which only its owner can read.
    pub fn create(path: &Path) -> Result<File, RecordingError> {
        private().create_new(true).open(path).map_err(at_path(path))
    }
}

impl Sink for Export {
    fn begin(&mut self, _: Time) -> io::Result<()> {
        Ok(())
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.segment.truncate(offset);
        self.segment.extend(bytes);
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        self.output.write_all(&frame::compact(&self.segment)?)?;
        self.output.flush()
    }
}

impl Recording {
    /// Plays the span into a new recording, so that nothing from outside it goes along. `name` is for errors.
    /// Returns the first moment that it has.
    pub fn export(&self, from: Time, until: Time, to: Export, name: &Path) -> Result<Time, RecordingError> {
        let mut recorder = Recorder::new(to, &self.context().unwrap_or_default());
        let mut first = until;
        let mut player = Player::new(self.clone(), Knowledge::default());
        for (start, end) in self.unbroken_spans().filter(|(start, end)| *start <= until && from <= *end) {
            let (start, end) = (start.max(from), end.min(until));
            first = first.min(start);
            let mut playback = Playback::resume(player.at(start)?, start);
            recorder.observe(&playback.cluster, start).map_err(at_path(name))?;
            for segment in self.segments.iter().filter(|own| start < own.until && own.from < end) {
                let reel = segment.load(&Detail::ALL, &mut Default::default())?;
                if start < segment.from {
                    playback.enter(&reel);
                }
                let steps = reel.steps.chunk_by(|a, b| a.0 == b.0);
                for steps in steps.filter(|steps| start < steps[0].0 && steps[0].0 <= end) {
                    steps.iter().for_each(|(at, step)| _ = playback.play(*at, step));
                    recorder.observe(&playback.cluster, steps[0].0).map_err(at_path(name))?;
                }
            }
            recorder.observe(&playback.cluster, end).and_then(|()| recorder.close()).map_err(at_path(name))?;
        }
        Ok(first)
    }
}
