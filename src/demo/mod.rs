//! A cluster to try nodegate on: an API server in memory, and a fleet that lives on it or on a real one.

mod api;

pub use api::MemoryApi;
