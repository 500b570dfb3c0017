//! Reads the files that people name on the command line.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The most that [`read_text`] takes, in bytes.
const TEXT_LIMIT: usize = 32 << 20;

/// What to call the file in a message.
pub fn source_name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// A file, or standard input for `-`, as a stream of UTF-8 with no byte order mark.
pub fn open_text(path: &Path) -> io::Result<impl Read + use<>> {
    let bytes: Box<dyn Read + Send> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// All of [`open_text`], up to `TEXT_LIMIT`.
pub fn read_text(path: &Path) -> Result<String> {
    let name = source_name(path);
    let mut bytes = Vec::new();
    open_text(path)
        .and_then(|text| text.take(TEXT_LIMIT as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| eyre!("cannot read {name}: {error}"))?;
    if bytes.len() > TEXT_LIMIT {
        bail!("cannot read {name}: it is larger than {} MiB", TEXT_LIMIT >> 20);
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = memchr::memchr_iter(b'\n', &error.as_bytes()[..error.utf8_error().valid_up_to()]).count() + 1;
        eyre!("cannot read {name}: line {line} is not UTF-8; save the file as UTF-8")
    })
}

/// Like [`read_text`], but it refuses a pipe, a device and the like: those may never answer, or take the keyboard.
pub fn read_regular_file(path: &Path) -> Result<String> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => read_text(path),
        Ok(_) => bail!("cannot read {}: it is not a regular file", path.display()),
        Err(error) => bail!("cannot read {}: {error}", path.display()),
    }
}

/// The path itself or, for a folder, the manifests in and below it. Hidden entries and links to folders are left out.
pub fn gather_files(path: &Path, extensions: &[&str], paths: &mut Vec<PathBuf>) -> Result<()> {
    if path == "-" || !path.is_dir() {
        paths.push(path.into());
        return Ok(());
    }
    let entries = path.read_dir().and_then(Iterator::collect);
    let mut entries: Vec<_> = entries.wrap_err_with(|| format!("cannot read {}", path.display()))?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_manifest = path.is_file() && extensions.iter().any(|known| extension == *known);
        if is_manifest || entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            gather_files(&path, extensions, paths)?;
        }
    }
    Ok(())
}
