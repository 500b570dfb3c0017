//! Finds etcd and the Kubernetes servers, installing them once if the machine has none.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use etcetera::BaseStrategy;
use sha2::{Digest, Sha512};

const CONDA_PACKAGES: [&str; 2] = ["kubernetes-server=1.34.3", "etcd"];
const ENVTEST_RELEASES: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const ENVTEST_VERSION: &str = "envtest-v1.30.0";

/// The platform's name in the envtest release, and its archive's SHA-512 from that project's `envtest-releases.yaml`.
fn envtest_archive() -> Option<(&'static str, &'static str)> {
    Some(match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => (
            "linux-amd64",
            "d53870e1a6c9b3b50366489a9387f4e254c664955e932e3e25e2088bb437b270bfab75d241b50849233f9a34bb1f08b41567ebb81ea29352104ae0f5b1cb9e88",
        ),
        ("linux", "aarch64") => (
            "linux-arm64",
            "140748efaa394598f50175e809cd53896881ed046d93ebdfbd5442100f68b3d8d51fd22f8cf1ae06a6e43473897b789df0db6e0ae6c45c8320b000d5ee900005",
        ),
        ("macos", "x86_64") => (
            "darwin-amd64",
            "e705b35189052880afefeac72797834d2750bfcfc8971dd913cc2b5575ea7222e9cfa3ebb38a5e5deec8f06089ecc654beaf9c4fe990acf41e57758c26b3d62a",
        ),
        ("macos", "aarch64") => (
            "darwin-arm64",
            "48c1fa5555f021f8aa365faaa96b106804ce5e3022142a2a166bc91ecd5b22da79f012d20c1a4963e0236df00a214f3311cdd842de4ab19442ca1c83b3bcb859",
        ),
        _ => return None,
    })
}

/// The path of a program: from `KUBEBUILDER_ASSETS`, from `PATH`, or from the cache.
pub fn find(name: &str) -> PathBuf {
    let from_assets = env::var_os("KUBEBUILDER_ASSETS").map(|folder| Path::new(&folder).join(name));
    let found = from_assets.filter(|path| path.is_file()).or_else(|| on_path(name));
    found.map_or_else(|| cached(name), Ok).unwrap_or_else(|cause| {
        panic!(
            "this test needs {name}, which is not in KUBEBUILDER_ASSETS or on PATH and could not be installed:\n\
             {cause}\nInstall micromamba and run the tests again, or put {name} on PATH."
        )
    })
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

type Failure = Box<dyn std::error::Error>;

fn cached(name: &str) -> Result<PathBuf, Failure> {
    let cache = etcetera::choose_base_strategy()?.cache_dir().join("nodegate-tests");
    fs::create_dir_all(&cache)?;
    // Test binaries may run side by side; the first installs and the others wait.
    let lock = File::create(cache.join("install.lock"))?;
    lock.lock()?;

    let mut failures = Vec::new();
    if let Some(conda) = on_path("micromamba").or_else(|| on_path("conda")) {
        let prefix = cache.join(CONDA_PACKAGES[0].replace('=', "-"));
        match install_once(&prefix, || install_from_conda(&conda, &prefix)) {
            Ok(()) => return existing(prefix.join("bin").join(name)),
            Err(failure) => failures.push(format!("from conda-forge: {failure}")),
        }
    }
    let prefix = cache.join(ENVTEST_VERSION);
    match install_once(&prefix, || install_envtest(&prefix)) {
        Ok(()) => return existing(prefix.join("controller-tools/envtest").join(name)),
        Err(failure) => failures.push(format!("from the envtest release: {failure}")),
    }
    Err(failures.join("\n").into())
}

fn existing(program: PathBuf) -> Result<PathBuf, Failure> {
    if program.is_file() { Ok(program) } else { Err(format!("{} does not exist", program.display()).into()) }
}

/// A marker written last tells a finished installation from an interrupted one.
fn install_once(prefix: &Path, install: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    let marker = prefix.join(".installed");
    if !marker.exists() {
        if prefix.exists() {
            fs::remove_dir_all(prefix)?;
        }
        install()?;
        fs::write(marker, "")?;
    }
    Ok(())
}

fn install_from_conda(conda: &Path, prefix: &Path) -> Result<(), Failure> {
    let flags = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
    run(Command::new(conda).args(flags).arg(prefix).args(CONDA_PACKAGES))
}

fn install_envtest(prefix: &Path) -> Result<(), Failure> {
    let (platform, checksum) = envtest_archive().ok_or("it has no build for this platform")?;
    let url = format!("{ENVTEST_RELEASES}/{ENVTEST_VERSION}/{ENVTEST_VERSION}-{platform}.tar.gz");
    download_and_unpack(&url, checksum, prefix)
}

pub fn download_and_unpack(url: &str, sha512: &str, folder: &Path) -> Result<(), Failure> {
    let archive = tempfile::NamedTempFile::new()?;
    let flags = ["--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20", "--output"];
    run(Command::new("curl").args(flags).arg(archive.path()).arg(url))?;
    let actual = sha512_of(archive.path())?;
    if actual != sha512 {
        return Err(format!("{url} has the SHA-512 {actual}, not {sha512}").into());
    }
    fs::create_dir_all(folder)?;
    run(Command::new("tar").arg("-xzf").arg(archive.path()).arg("-C").arg(folder))
}

pub fn sha512_of(file: &Path) -> std::io::Result<String> {
    Ok(Sha512::digest(fs::read(file)?).iter().map(|byte| format!("{byte:02x}")).collect())
}

fn run(command: &mut Command) -> Result<(), Failure> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if output.status.success() {
        return Ok(());
    }
    Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr).trim()).into())
}
