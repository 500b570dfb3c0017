//! Drafts and saved files.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use nodegate::console::editor::{Drafts, FileText, Overwrite, Save, SaveOutcome};

use crate::support::{PLAIN, eventually};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn texts(drafts: &Drafts) -> Vec<String> {
    let mut texts: Vec<_> = drafts.list().into_iter().map(|draft| draft.text).collect();
    texts.sort();
    texts
}

#[tokio::test]
async fn drafts_outlive_their_console_and_two_consoles_keep_apart() {
    let home = tempfile::tempdir().unwrap();
    let root = home.path().join("state/drafts");
    let [first, second] = [(); 2].map(|()| Drafts::open_in(root.clone()).unwrap());
    first.save("../new", "older").unwrap();
    first.save("../new", PLAIN).unwrap();
    second.save("../new", "theirs").unwrap();
    let draft = first.list().remove(0);
    assert_eq!((&*draft.name, mode(&root.join(&draft.id)), mode(&root)), ("disk", 0o600, 0o700));
    second.discard(&draft.id).unwrap();
    assert_eq!((texts(&first), texts(&second)), (vec![PLAIN.to_owned()], vec!["theirs".to_owned()]));

    drop(first);
    // A process that another test is starting holds a copy of the lock for a moment.
    eventually("the draft is left over", || async { texts(&second) == [PLAIN, "theirs"] }).await;
    second.save(&draft.id, "taken up").unwrap();
    assert_eq!(texts(&second), ["taken up", "theirs"]);
    second.discard(&draft.id).unwrap();
    second.discard(&second.list()[0].id).unwrap();
    drop(second);
    assert_eq!(root.read_dir().unwrap().count(), 0);
}

fn save(path: &Path, text: &str, known: Option<(&Path, &str)>, overwrite: Overwrite) -> SaveOutcome {
    let file = |(path, text): (&Path, &str)| FileText { path: path.into(), text: text.into() };
    Save { file: file((path, text)), known: known.map(file), overwrite }.write()
}

#[test]
fn saving_keeps_links_and_modes() {
    let home = tempfile::tempdir().unwrap();
    let [file, link] = ["rule.yaml", "link.yaml"].map(|name| home.path().join(name));
    assert_eq!(save(&file, "one", None, Overwrite::Known), SaveOutcome::Saved(None));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o664)).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    assert_eq!(save(&link, "two", None, Overwrite::Another), SaveOutcome::Saved(None));
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap() == "two" && mode(&file) == 0o664);

    fs::set_permissions(&file, fs::Permissions::from_mode(0o444)).unwrap();
    for (path, cause) in
        [(file, "read-only"), (home.path().into(), "not a regular file"), (home.path().join("a/b"), "not found")]
    {
        let SaveOutcome::Failed(error) = save(&path, "three", None, Overwrite::Another) else { panic!("{path:?}") };
        assert!(error.contains(cause) && error.contains(path.to_str().unwrap()), "{error}");
    }
    assert_eq!(home.path().read_dir().unwrap().count(), 2);
}

#[test]
fn saving_notices_a_change_under_any_name_of_the_file() {
    use {Overwrite::*, SaveOutcome::*};
    let home = tempfile::tempdir().unwrap();
    let [file, link, other] = ["rule.yaml", "link.yaml", "other.yaml"].map(|name| home.path().join(name));
    std::os::unix::fs::symlink(&file, &link).unwrap();
    for (on_disk, opened, overwrite, expected) in [
        (Some(&b"opened"[..]), &file, Known, Saved(None)),
        (Some(b"mine"), &file, Known, Saved(None)),
        (None, &file, Known, Saved(None)),
        (Some(b"theirs"), &file, Known, Changed(Some("theirs".into()))),
        (Some(b"theirs"), &link, Another, Changed(Some("theirs".into()))),
        (Some(b"not UTF-8: \xff"), &file, Known, Changed(None)),
        (Some(b"opened"), &other, Known, InTheWay),
        (Some(b"theirs"), &other, Another, Saved(None)),
    ] {
        on_disk.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
        assert_eq!(save(&file, "mine", Some((opened, "opened")), overwrite), expected, "{on_disk:?}");
        let left = if expected == Saved(None) { b"mine" } else { on_disk.unwrap() };
        assert_eq!(fs::read(&file).unwrap(), left);
    }
    assert_eq!(home.path().read_dir().unwrap().count(), 2);
}

#[test]
fn overwriting_keeps_every_version_as_private_as_it_was() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("rule.yaml");
    let copies = ["rule.yaml.orig", "rule.yaml.orig.2"].map(|name| home.path().join(name));
    for (copy, theirs) in copies.iter().zip(["first", "second"]) {
        fs::write(&file, theirs).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        assert_eq!(save(&file, "mine", None, Overwrite::KeepingCopy), SaveOutcome::Saved(Some(copy.clone())));
        assert_eq!((fs::read_to_string(&file).unwrap().as_str(), mode(copy)), ("mine", 0o600));
    }
    assert_eq!(copies.map(|copy| fs::read_to_string(copy).unwrap()), ["first", "second"]);
}
