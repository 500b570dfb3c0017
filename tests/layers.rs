//! Each folder of `src/` uses only those below it, and the parts of the console use each other in no circle.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

const LAYERS: &[&str] = &[
    "cli",
    "console",
    "demo",
    "reporter",
    "controller",
    "serve",
    "recording",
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

/// The first name of each path after `prefix`, in braces or not.
fn names_after<'a>(prefix: &str, source: &'a str) -> Vec<&'a str> {
    let mut used = Vec::new();
    for rest in source.split(prefix).skip(1) {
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
            starts
                .into_iter()
                .filter_map(|at| rest[at..].trim_start().split(|c: char| !c.is_alphabetic() && c != '_').next()),
        );
    }
    used
}

#[test]
fn folders_depend_only_downwards() {
    assert_eq!(names_after("crate::", "use crate::{a::{x, y}, b}; crate::c::z()"), ["", "a", "b", "c"]);
    for (rank, layer) in LAYERS.iter().enumerate() {
        for (path, source) in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)) {
            let above: Vec<_> =
                names_after("crate::", &source).into_iter().filter(|used| LAYERS[..rank].contains(used)).collect();
            assert!(above.is_empty(), "{path} uses {above:?}");
        }
    }
}

/// The parts that are in a circle or lead to one: those that remain when all that use none are taken away, over and over.
fn tangled(mut uses: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    while let Some(part) = uses.keys().find(|part| uses[*part].iter().all(|used| !uses.contains_key(used))).cloned() {
        uses.remove(&part);
    }
    uses
}

#[test]
fn the_parts_of_the_console_form_no_circle() {
    let console = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/console");
    let root = fs::read_to_string(console.join("mod.rs")).unwrap();
    // A name that the console exports counts as the part that it comes from.
    let mut homes = BTreeMap::new();
    for part in names_after("pub use ", &root) {
        homes.extend(names_after(&format!("pub use {part}::"), &root).into_iter().map(|name| (name, part)));
    }
    homes.remove("");
    let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (path, source) in sources(&console) {
        let path = Path::new(&path).strip_prefix(&console).unwrap().with_extension("");
        let modules: Vec<_> = path.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod").collect();
        let Some(part) = modules.first() else { continue };
        let code = source.split("#[cfg(test)]").next().unwrap();
        let names = [names_after("console::", code), names_after(&"super::".repeat(modules.len()), code)].concat();
        let parts = names.into_iter().map(|name| *homes.get(name).unwrap_or(&name)).filter(|used| used != part);
        uses.entry(part.to_string()).or_default().extend(parts.map(String::from));
    }
    assert_eq!(tangled(uses.clone()), BTreeMap::new());

    uses.get_mut("state").unwrap().insert("views".into());
    assert!(tangled(uses).contains_key("views"), "a circle would be seen");
}
