//! The flight recorder: a cluster's changes written down, and played back to any moment.
//!
//! A recording is a run of segments, each a snapshot and the changes after it. `docs/history.md` has the format.

mod export;
mod folder;
mod frame;
mod index;
mod memory;
mod passes;
mod player;
mod record;
mod recorder;
mod reel;

use std::path::PathBuf;

pub use export::Export;
pub use folder::{Folder, Limits};
pub use index::Recording;
pub use memory::Memory;
pub use player::Player;
pub use recorder::{Recorder, Sink};

use crate::model::{Time, stamp};

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("{} is in format {version}, and this nodegate reads format {}; upgrade it", path.display(), frame::VERSION)]
    Newer { path: PathBuf, version: u8 },
    #[error("the recording holds nothing that can be read")]
    Empty,
    #[error("the recording covers {} to {}, and not {}", stamp(*from), stamp(*until), stamp(*at))]
    Outside { at: Time, from: Time, until: Time },
    #[error("nothing was recorded from {} to {}", stamp(*from), stamp(*until))]
    InGap { from: Time, until: Time },
    #[error("another nodegate is recording into {}", .0.display())]
    Taken(PathBuf),
    #[error("{} holds a recording of {context}; give each cluster a folder of its own", path.display())]
    OtherCluster { path: PathBuf, context: String },
}

/// Where a recording is kept. It may still be growing.
#[derive(Clone)]
pub enum Archive {
    Path(PathBuf),
    Memory(Memory),
}

impl Archive {
    pub fn open(&self) -> Result<Recording, RecordingError> {
        match self {
            Self::Path(path) => Recording::open(path),
            Self::Memory(memory) => memory.recording(),
        }
    }
}

/// For `map_err`.
fn at_path(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> RecordingError {
    move |cause| RecordingError::File { path: path.into(), cause }
}
