//! kubectl runs this for `kubectl nodegate`. It becomes the `nodegate` that is installed beside it.

use std::{
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

fn main() -> ExitCode {
    let beside = std::env::current_exe().and_then(std::fs::canonicalize).unwrap_or_default().with_file_name("nodegate");
    let error = Command::new(&beside).args(std::env::args_os().skip(1)).exec();
    eprintln!("kubectl-nodegate: cannot run {}: {error}", beside.display());
    ExitCode::from(2)
}
