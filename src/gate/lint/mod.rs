//! Checks rule files.
