//! Reads a cluster from saved files.

pub fn load(_: &[std::path::PathBuf]) -> std::io::Result<crate::model::Cluster> {
    Err(std::io::ErrorKind::Unsupported.into())
}
