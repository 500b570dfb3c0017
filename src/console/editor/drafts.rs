//! Drafts on disk.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use color_eyre::eyre::{Result, bail, eyre};
use etcetera::BaseStrategy;

use super::{context::Parts, save::stage};
use crate::{cluster::read_regular_file, model::Time};

/// Texts that are neither saved nor applied yet.
///
/// Each console writes in a folder of its own, and keeps it locked while it runs. The drafts in a folder that
/// nobody has locked are left over from a quit or a crash, and any console may take them up.
#[derive(Debug)]
pub struct Drafts {
    root: PathBuf,
    own: String,
    _lock: File,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Draft {
    /// Saving under it makes the draft this console's.
    pub id: String,
    /// The name of the rule, as far as it has one.
    pub name: String,
    pub text: String,
    pub saved: Time,
}

impl Drafts {
    pub fn open() -> Result<Self> {
        let base = etcetera::choose_base_strategy().map_err(|error| eyre!("cannot keep drafts: {error}"))?;
        Self::open_in(base.state_dir().unwrap_or_else(|| base.data_dir()).join("nodegate/drafts"))
    }

    pub fn open_in(root: PathBuf) -> Result<Self> {
        let own = format!("{:016x}", fastrand::u64(..));
        let claim = || {
            // Hidden until it is locked, or another console could take it for an empty leftover.
            let hidden = root.join(format!(".{own}"));
            DirBuilder::new().recursive(true).mode(0o700).create(&hidden)?;
            let lock = File::open(&hidden)?;
            // Where the file system has no locks, other consoles merely see these drafts too.
            _ = lock.try_lock();
            fs::rename(hidden, root.join(&own)).map(|()| lock)
        };
        let _lock = claim().map_err(|error| eyre!("cannot keep drafts in {}: {error}", root.display()))?;
        Ok(Self { root, own, _lock })
    }

    /// `id` is any text that the caller knows the draft by, or one from [`list`](Self::list).
    pub fn save(&self, id: &str, text: &str) -> Result<()> {
        let path = self.own_path(id);
        stage(&path, text, Permissions::from_mode(0o600))
            .and_then(|staged| Ok(staged.persist(&path)?))
            .map_err(|error| eyre!("cannot keep the draft in {}: {error}", path.display()))?;
        self.left_over(id).map_or(Ok(()), |original| remove(&original))
    }

    pub fn discard(&self, id: &str) -> Result<()> {
        self.left_over(id).into_iter().chain([self.own_path(id)]).try_for_each(|path| remove(&path))
    }

    /// This console's and those left over, the newest first.
    pub fn list(&self) -> Vec<Draft> {
        let mut drafts = Vec::new();
        for folder in visible(&self.root).filter(|folder| *folder == self.own || self.is_abandoned(folder)) {
            let path = self.root.join(&folder);
            drafts.extend(visible(&path).filter_map(|file| {
                let path = path.join(&file);
                let (text, saved) = (read_regular_file(&path).ok()?, path.metadata().ok()?.modified().ok()?.into());
                let name = text.lines().map(Parts::of).find(|parts| parts.key == Some("name"));
                let name = name.map_or("unnamed", |parts| parts.value).into();
                Some(Draft { id: format!("{folder}/{file}"), name, text, saved })
            }));
            if folder != self.own {
                // Succeeds only if it is empty.
                _ = fs::remove_dir(path);
            }
        }
        drafts.sort_by_key(|draft| std::cmp::Reverse(draft.saved));
        drafts
    }

    fn own_path(&self, id: &str) -> PathBuf {
        let file = match listed(id) {
            Some((folder, file)) if folder == self.own => file.into(),
            _ => format!("{:016x}.yaml", BuildHasherDefault::<DefaultHasher>::default().hash_one(id)),
        };
        self.root.join(&self.own).join(file)
    }

    fn left_over(&self, id: &str) -> Option<PathBuf> {
        listed(id).filter(|(folder, _)| *folder != self.own && self.is_abandoned(folder)).map(|_| self.root.join(id))
    }

    fn is_abandoned(&self, folder: &str) -> bool {
        let locked = |folder: File| matches!(folder.try_lock_shared(), Err(fs::TryLockError::WouldBlock));
        let path = self.root.join(folder);
        // Opening a pipe would wait for a writer.
        path.is_dir() && File::open(path).is_ok_and(|folder| !locked(folder))
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        _ = fs::remove_dir(self.root.join(&self.own));
    }
}

/// The folder and the file, if `id` is one that [`Drafts::list`] gives.
fn listed(id: &str) -> Option<(&str, &str)> {
    let is_ours = |name: &str| name.len() == 16 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    id.split_once('/').filter(|(folder, file)| is_ours(folder) && file.strip_suffix(".yaml").is_some_and(is_ours))
}

fn visible(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let names = folder.read_dir().into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.filter(|name| !name.starts_with('.'))
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => bail!("cannot remove {}: {error}", path.display()),
        _ => Ok(()),
    }
}
