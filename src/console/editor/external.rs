//! Handing the text to the user's own editor.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use tempfile::TempDir;

use crate::cluster::read_regular_file;

const FILE: &str = "rule.yaml";

/// The text, in a file for another program.
pub struct Handover {
    /// A folder, because editors replace the file and leave others beside it.
    folder: TempDir,
    text: String,
}

impl Handover {
    pub fn write(text: String) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("nodegate-").permissions(Permissions::from_mode(0o700)).tempdir();
        let written = folder.and_then(|folder| fs::write(folder.path().join(FILE), &text).map(|()| folder));
        Ok(Self { folder: written.wrap_err("cannot write a file for your editor")?, text })
    }

    /// Runs `$VISUAL`, `$EDITOR` or vi on the text, and waits. The caller must have given up the terminal.
    pub fn edit(self) -> Result<String> {
        let set = |name| std::env::var(name).ok().filter(|command| !command.trim().is_empty());
        self.edit_with(&set("VISUAL").or_else(|| set("EDITOR")).unwrap_or_else(|| "vi".into()))
    }

    fn edit_with(self, command: &str) -> Result<String> {
        let Self { folder, text } = self;
        let path = folder.path().join(FILE);
        let words = shlex::split(command).unwrap_or_default();
        let (program, arguments) =
            words.split_first().ok_or_else(|| eyre!("cannot make sense of the editor {command:?}"))?;
        let status = Command::new(program).args(arguments).arg(&path).status();
        let status = status.map_err(|error| eyre!("cannot run {program}: {error}; set $EDITOR"))?;
        let edited = read_regular_file(&path);
        match edited {
            Ok(edited) if status.success() => Ok(edited),
            Ok(edited) if edited == text => bail!("{program} failed ({status}), so the text is as it was"),
            Ok(_) => {
                bail!("{program} failed ({status}); what it saved is in {}", folder.keep().join(FILE).display())
            }
            Err(error) => bail!("{error}; it is kept in {}", folder.keep().display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn edit_with(command: &str, text: &str) -> Result<String> {
        Handover::write(text.into())?.edit_with(command)
    }

    #[test]
    fn an_outside_editor_changes_the_text_or_says_why_not() {
        assert_eq!(edit_with(r#"sh -c 'echo b >> "$0"'"#, "a\n").unwrap(), "a\nb\n");
        for (command, cause) in [("false", "as it was"), ("no-such-editor", "set $EDITOR"), ("'", "make sense")] {
            assert!(edit_with(command, "a").unwrap_err().to_string().contains(cause), "{command}");
        }
        let error = edit_with(r#"sh -c 'echo b > "$0"; exit 1'"#, "a").unwrap_err().to_string();
        let kept = Path::new(error.split_once("is in ").unwrap().1);
        assert_eq!(fs::read_to_string(kept).unwrap(), "b\n");
        fs::remove_dir_all(kept.parent().unwrap()).unwrap();
    }
}
