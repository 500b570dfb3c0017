//! Saving to a file, without losing what somebody else has put there.

use std::{
    fs::{File, Metadata, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::cluster::read_regular_file;

/// A file and its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileText {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Save {
    pub file: FileText,
    /// The file that the editor last opened or saved, as it was then.
    pub known: Option<FileText>,
    pub overwrite: Overwrite,
}

/// What the user has agreed to write over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    /// Only the known file, and only if it has not changed.
    Known,
    /// Any other file too.
    Another,
    /// Whatever is there, once a copy of it is made.
    KeepingCopy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SaveOutcome {
    /// With where the copy of the old file is, if one was made.
    Saved(Option<PathBuf>),
    /// Another file has that name.
    InTheWay,
    /// The known file has changed, to this text if it can be read.
    Changed(Option<String>),
    Failed(String),
}

impl Save {
    /// The file is the old one or the new one, whatever happens. A link is followed, and a file keeps its mode.
    pub fn write(&self) -> SaveOutcome {
        let failed = |error| SaveOutcome::Failed(format!("cannot save {}: {error}", self.file.path.display()));
        self.try_write().unwrap_or_else(failed)
    }

    fn try_write(&self) -> io::Result<SaveOutcome> {
        let target = resolved(&self.file.path);
        let mode = writable(&target)?.map(|old| old.permissions());
        // Writing is the slow part, so it comes first and the look at the old file just before the swap.
        let staged = stage(&target, &self.file.text, mode.clone().unwrap_or(Permissions::from_mode(0o666)))?;
        if let Some(mode) = mode {
            staged.as_file().set_permissions(mode)?;
        }
        let mut copy = None;
        if let Some(old) = writable(&target)? {
            match (self.overwrite, self.known.as_ref().filter(|known| resolved(&known.path) == target)) {
                (Overwrite::KeepingCopy, _) => copy = Some(keep_copy(&self.file.path, &old)?),
                (_, Some(known)) => match read_regular_file(&target).ok() {
                    Some(now) if now == known.text || now == self.file.text => {}
                    now => return Ok(SaveOutcome::Changed(now)),
                },
                (Overwrite::Known, None) => return Ok(SaveOutcome::InTheWay),
                (Overwrite::Another, None) => {}
            }
        }
        staged.persist(&target)?;
        Ok(SaveOutcome::Saved(copy))
    }
}

fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// `None` if there is no such file yet.
fn writable(path: &Path) -> io::Result<Option<Metadata>> {
    match path.metadata() {
        Ok(old) if !old.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(old) if old.permissions().readonly() => Err(io::Error::other("it is read-only")),
        Ok(old) => Ok(Some(old)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The name does not end in `.yaml`, so that `kubectl apply -f FOLDER` passes the copy over.
fn keep_copy(path: &Path, old: &Metadata) -> io::Result<PathBuf> {
    let mut name = path.with_added_extension("orig");
    let mut number = 1;
    loop {
        match File::options().write(true).create_new(true).mode(old.permissions().mode()).open(&name) {
            Ok(mut copy) => {
                io::copy(&mut File::open(path)?, &mut copy)?;
                return copy.sync_all().map(|()| name);
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                number += 1;
                name = path.with_added_extension(format!("orig.{number}"));
            }
            Err(error) => return Err(error),
        }
    }
}

/// The text on disk beside `path`, ready to take its place. The umask applies to `mode`.
pub(super) fn stage(path: &Path, text: &str, mode: Permissions) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Its own error would name the temporary file, which means nothing to the user.
    let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder).map_err(|error| error.kind())?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}
