//! What the reports share: exit codes, and writing to a pipe that may close.

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
};

use color_eyre::eyre::{Result, WrapErr};

use crate::model::Severity;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FailOn {
    Error,
    Warning,
    Never,
}

impl FailOn {
    pub fn exit_code(self, severities: impl IntoIterator<Item = Severity>) -> ExitCode {
        let level = match self {
            Self::Error => Severity::Error,
            Self::Warning => Severity::Warning,
            Self::Never => return ExitCode::SUCCESS,
        };
        ExitCode::from(u8::from(severities.into_iter().any(|severity| severity >= level)))
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(output: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.wrap_err("cannot write the output"),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}
