//! Each folder of `src/` uses only those below it.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::{fs, path::Path};

const LAYERS: &[&str] = &[
    "cli",
    "console",
    "demo",
    "reporter",
    "controller",
    "serve",
    "ops",
    "cluster",
    "report",
    "analysis",
    "lint",
    "gate",
    "model",
];

fn sources(folder: &Path) -> Vec<(String, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| vec![(path.display().to_string(), fs::read_to_string(path).unwrap())];
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { read(&path) }).collect()
}

/// The first name of each path after `crate::`, in braces or not.
fn folders_used(source: &str) -> Vec<&str> {
    let mut used = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let mut starts = vec![0];
        let mut depth = 0;
        for (at, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => starts.push(at + 1),
                _ => {}
            }
        }
        used.extend(
            starts.into_iter().filter_map(|at| rest[at..].trim_start().split(|c: char| !c.is_alphabetic()).next()),
        );
    }
    used
}

#[test]
fn folders_depend_only_downwards() {
    assert_eq!(folders_used("use crate::{a::{x, y}, b}; crate::c::z()"), ["", "a", "b", "c"]);
    for (rank, layer) in LAYERS.iter().enumerate() {
        for (path, source) in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)) {
            let above: Vec<_> =
                folders_used(&source).into_iter().filter(|used| LAYERS[..rank].contains(used)).collect();
            assert!(above.is_empty(), "{path} uses {above:?}");
        }
    }
}
