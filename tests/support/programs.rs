//! Finds etcd and the Kubernetes servers, installing them once if the machine has none.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use etcetera::BaseStrategy;
use sha2::{Digest, Sha512};

const CONDA_PACKAGES: [&str; 2] = ["kubernetes-server=1.34.3", "etcd"];
const ENVTEST_RELEASES: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const ENVTEST_VERSION: &str = "envtest-v1.34.1";

/// The platform's name in the envtest release, and its archive's SHA-512 from that project's `envtest-releases.yaml`.
fn envtest_archive() -> Option<(&'static str, &'static str)> {
    Some(match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => (
            "linux-amd64",
            "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
        ),
        ("linux", "aarch64") => (
            "linux-arm64",
            "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
        ),
        ("macos", "x86_64") => (
            "darwin-amd64",
            "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
        ),
        ("macos", "aarch64") => (
            "darwin-arm64",
            "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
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
