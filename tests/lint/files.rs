//! Drafts and saved files.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use nodegate::console::editor::{Drafts, save_file};

use crate::{PLAIN, support::eventually};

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

#[test]
fn saving_keeps_links_and_modes() {
    let home = tempfile::tempdir().unwrap();
    let [file, link] = ["rule.yaml", "link.yaml"].map(|name| home.path().join(name));
    save_file(&file, "one").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o664)).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    save_file(&link, "two").unwrap();
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap() == "two" && mode(&file) == 0o664);

    fs::set_permissions(&file, fs::Permissions::from_mode(0o444)).unwrap();
    for (path, cause) in
        [(file, "read-only"), (home.path().into(), "not a file"), (home.path().join("a/b"), "not found")]
    {
        let error = save_file(&path, "three").unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(path.to_str().unwrap()), "{error}");
    }
    assert_eq!(home.path().read_dir().unwrap().count(), 2);
}
