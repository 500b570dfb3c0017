//! What each view shows.

use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use nodegate::{
    console::{Effect, KEYMAPS, Message, view_names},
    model::{Cause, Change, Key, Kind, Node, Outage, Subject, Touched, What},
};
use serde_json::{Value, json};

use crate::{
    driver::{Driver, cluster_of, demo_cluster, now, settings},
    support::{merged, node, rule, taint},
};

const TOUR: [(&str, &str); 16] = [
    ("overview", ""),
    ("finding", "<enter>"),
    ("nodes", "2"),
    ("nodes-filtered", "2/pool in (gpu,db)<enter>s"),
    ("node", "2<enter>"),
    ("rules", "3Gk"),
    ("blast-radius", "3Gkb"),
    ("enforce", "3GkE"),
    ("lose", "2/pool=db<enter><ctrl-a>w"),
    ("pods", "4"),
    ("pods-of-a-node", "2O"),
    ("labels", "5"),
    ("editor", "3Gke"),
    ("map-by-zone", "mzone<enter>"),
    ("palette", ":ctx"),
    ("help", "?"),
];

#[tokio::test]
async fn each_screen_of_the_demo() {
    let cluster = demo_cluster(60).await;
    for (name, keys) in TOUR {
        let screens = [(140, 36), (80, 24)]
            .map(|(columns, rows)| Driver::new(cluster.clone(), columns, rows).keys(keys).screen());
        insta::assert_snapshot!(name, screens.join("\n"));
    }
}

#[tokio::test]
async fn a_large_fleet_fits_the_map() {
    insta::assert_snapshot!(Driver::new(demo_cluster(1200).await, 120, 30).screen());
}

#[tokio::test]
async fn no_size_panics_and_ascii_is_ascii() {
    let cluster = demo_cluster(20).await;
    for (name, keys) in TOUR {
        let mut driver = Driver::new(cluster.clone(), 100, 30);
        driver.keys(keys).state.settings.ascii = true;
        let screen = driver.screen();
        assert!(screen.is_ascii() && !screen.contains("??"), "{name}:\n{screen}");
        for (columns, rows) in
            [(0, 0), (1, 1), (2, 40), (3, 3), (5, 4), (9, 7), (200, 2), (200, 5), (24, 9), (400, 120)]
        {
            assert_eq!(driver.resize(columns, rows).screen().lines().count(), usize::from(rows), "{name}");
        }
    }
}

#[tokio::test]
async fn no_run_of_keys_panics_or_writes_when_read_only() {
    let cluster = demo_cluster(20).await;
    let named = "<enter> <enter> <esc> <esc> <esc> <tab> <backtab> <down> <up> <pagedown> <space> <ctrl-a> <ctrl-s> <ctrl-b> <backspace>";
    let letters = "123456jkgG/sSoOldw+FybcmpEneDRIxCTVXiPH:?y節".chars().map(String::from);
    let keys: Vec<String> = named.split(' ').map(String::from).chain(letters).collect();
    for seed in 0..6 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut driver = Driver::new(cluster.clone(), dice.u16(10..160), dice.u16(4..50));
        driver.state.info.readonly = seed % 2 == 0;
        for _ in 0..150 {
            driver.keys(dice.choice(&keys).unwrap()).screen();
        }
        let writes = |effect: &Effect| matches!(effect, Effect::Perform(..) | Effect::Host | Effect::Check(_));
        assert!(!(driver.state.info.readonly && driver.effects.iter().any(writes)), "seed {seed}");
    }
}

fn agent(name: &str, status: &str, held: bool) -> Value {
    let taints: Vec<_> = held.then(|| taint("readiness.k8s.io/gate", "NoSchedule")).into_iter().collect();
    let mut node =
        merged(node(name, &[("pool", &name[..1])], &[("Agent", status)]), json!({"spec": {"taints": taints}}));
    for condition in node["status"]["conditions"].as_array_mut().unwrap() {
        condition["lastTransitionTime"] = json!(now());
    }
    node
}

fn gate() -> Value {
    rule("gate", &[("Agent", "True")], &[])
}

#[test]
fn following_each_change_gives_the_same_screen_as_starting_afresh() {
    for seed in 0..8 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let keys = ["2p", "2ps", "2pssS", "2p/!open<enter>"][seed as usize % 4];
        let mut driver = Driver::new(cluster_of(&[], &[gate()]), 140, 30);
        driver.keys(keys);
        for _ in 0..60 {
            let name = format!("{}{}", dice.char('a'..='c'), dice.u8(..6));
            let node: Node =
                serde_json::from_value(agent(&name, if dice.bool() { "True" } else { "False" }, dice.bool())).unwrap();
            let change = if dice.u8(..4) == 0 { Change::Deleted(Key::global(&node.name)) } else { Change::Put(node) };
            let touched = driver.cluster.apply(nodegate::model::Event::new(now(), change));
            driver.show(touched);
        }
        let mut fresh = Driver::new(driver.cluster.clone(), 140, 30);
        fresh.cluster.timeline = driver.cluster.timeline.clone();
        fresh.show(Touched::everything());
        assert_eq!(driver.keys("g").screen(), fresh.keys(keys).keys("g").screen());
        let without_history =
            |driver: &mut Driver| driver.keys("1g").screen().replace(|c| ('▁'..='█').contains(&c), " ");
        assert_eq!(without_history(&mut driver), without_history(&mut fresh));
    }
}

#[test]
fn the_selection_follows_the_node_and_the_timeline_tells_why_it_moved() {
    let nodes = ["a", "b", "c"].map(|name| agent(name, "True", false));
    let mut driver = Driver::new(cluster_of(&nodes, &[gate()]), 120, 24);
    driver.keys("2j").put::<Node>(agent("c", "False", false)).put::<Node>(agent("c", "False", true));
    assert!(driver.selected().starts_with("▸ b "), "{}", driver.screen());
    insta::assert_snapshot!(driver.keys("6").screen());
}

#[test]
fn the_timeline_keeps_its_filter_and_its_cursor_as_entries_come_and_go() {
    let mut driver = Driver::new(cluster_of(&[agent("a", "True", false)], &[]), 120, 24);
    let record = |driver: &mut Driver, numbers: std::ops::Range<usize>| {
        for number in numbers {
            let text = format!("{} {number}.", if number % 2 == 0 { "even" } else { "odd" });
            driver.cluster.timeline.as_mut().unwrap().record(now(), Subject::Cluster, What::Notice(text));
        }
        driver.show(Touched::default());
    };
    record(&mut driver, 0..10);
    record(driver.keys("6/odd<enter>j"), 10..14);
    assert!(driver.shows("odd 13.").lacks("even").selected().ends_with("odd 7."), "{}", driver.screen());
    // The timeline holds 20,000 entries.
    record(&mut driver, 14..20_010);
    assert!(driver.keys("G").selected().ends_with("odd 11."), "{}", driver.screen());
    assert!(driver.keys("<esc>G").selected().ends_with("even 10."), "{}", driver.screen());
}

#[test]
fn every_view_has_a_key_and_a_place_in_the_manual() {
    for view in view_names() {
        assert!(KEYMAPS.files[0].1.contains(&format!("\n{} = ", view.name)), "{view:?}");
        assert!(include_str!("../../docs/keys.md").contains(&format!("| {} |", view.title)), "{view:?}");
    }
}

#[test]
fn the_clock_alone_ends_an_exemption() {
    let rule = merged(gate(), json!({"metadata": {"annotations": {"nodegate/exempt": "a=2026-03-01T12:01:00Z"}}}));
    let mut driver = Driver::new(cluster_of(&[agent("a", "False", false)], &[rule]), 120, 24);
    driver.keys("2p").shows("(gate: exempt 60s)");
    driver.send(Message::Clock(now() + chrono::TimeDelta::seconds(61))).lacks("gate: exempt");
}

#[test]
fn cluster_text_stays_text_and_long_names_keep_both_ends() {
    let mut hostile = agent(&format!("a{}-end", "x".repeat(240)), "False", true);
    hostile["status"]["conditions"][1]["message"] = "節点\u{1b}[2J\u{202e}gone".into();
    let mut driver = Driver::new(cluster_of(&[hostile], &[gate()]), 100, 40);
    driver.keys("2").shows("xxx…xxx").shows("xxx-end").keys("<enter>").shows(r"\u{1b}[2J\u{202e}gone");
}

#[test]
fn missing_is_not_zero() {
    let mut driver = Driver::new(cluster_of(&[agent("a", "True", false)], &[]), 120, 24);
    driver.shows("Nothing needs you").shows("0 pods waiting").shows("There are no rules yet. Press n");
    for (kind, cause, message) in
        [(Kind::Pods, Cause::Forbidden, "you may not list pods"), (Kind::Rules, Cause::Absent, "no CRD")]
    {
        let feed = driver.cluster.feed_mut(kind);
        (feed.listed, feed.outage) = (false, Some(Outage { cause, message: message.into(), since: now() }));
    }
    driver.show(Touched::everything()).lacks("Nothing needs you").lacks("waiting").shows("no CRD (press I)");
    driver.keys("4").lacks("No pod is waiting").shows("you may not list pods").keys("2").shows("● open");
}

#[test]
fn hints_help_and_keys_come_from_the_keymap() {
    let mut driver = Driver::new(cluster_of(&[agent("a", "True", false), agent("b", "True", false)], &[]), 120, 40);
    driver.state.settings = settings("emacs");
    driver.keys("2").shows("ctrl-s filter").keys("j<ctrl-n>");
    assert!(driver.selected().starts_with("▸ b "));
    driver.keys("?").shows("ctrl-n down").keys("<ctrl-g><alt-x>ru<enter>").shows("There are no rules yet");
}

#[test]
fn the_mouse_opens_tabs_and_selects_rows_and_a_paste_presses_no_key() {
    let mut driver = Driver::new(cluster_of(&[agent("a", "True", false), agent("b", "True", false)], &[]), 120, 24);
    for (column, row) in [(15, 1), (5, 4)] {
        let kind = MouseEventKind::Down(MouseButton::Left);
        driver.send(Message::Terminal(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })));
    }
    assert!(driver.selected().starts_with("▸ b "), "{}", driver.screen());
    driver.send(Message::Terminal(Event::Paste("Cyq".into())));
    assert!(driver.effects.is_empty());
}

#[test]
fn a_line_break_from_the_cluster_never_reaches_the_clipboard() {
    let mut driver = Driver::new(cluster_of(&[node("a", &[], &[])], &[]), 120, 24);
    driver.put::<Node>(node("a", &[], &[("X\nreboot\n", "True")])).keys("6c");
    assert!(matches!(&driver.effects[..], [Effect::Copy(text)] if text.contains("reboot") && !text.contains('\n')));
}

#[test]
fn a_taint_is_no_orphan_while_the_rules_cannot_be_read() {
    let mut cluster = cluster_of(&[agent("a", "False", true)], &[]);
    let outage = |cause| Some(Outage { cause, message: "no rules".into(), since: now() });
    (cluster.feed_mut(Kind::Rules).listed, cluster.feed_mut(Kind::Rules).outage) = (false, outage(Cause::Forbidden));
    let mut driver = Driver::new(cluster, 120, 24);
    driver.keys("2p").shows("◇ tainted").cluster.feed_mut(Kind::Rules).outage = outage(Cause::Absent);
    driver.show(Touched { feeds: true, ..Touched::default() }).shows("◆ orphan taint");
}

#[test]
fn the_editor_marks_a_condition_that_nobody_reports_and_waits_for_a_labels_value() {
    let mut driver = Driver::new(cluster_of(&[agent("a", "True", false), agent("b", "True", false)], &[]), 160, 40);
    let text = serde_saphyr::to_string(&rule("gate", &[("Agnet", "True")], &[("pool", "a")])).unwrap();
    driver.send(Message::Opened("gate.yaml".into(), text.clone())).shows("Holds 1 of 1 node");
    let line = text.lines().position(|line| line.contains("Agnet")).unwrap() + 1;
    driver.shows(&format!("line {line}: no selected node reports Agnet"));
    driver.send(Message::Edited(text.replace("pool: a", "pool:"))).shows("Old preview").shows("Holds 1 of 1 node");
}

#[test]
fn a_rule_that_nobody_enforces_does_not_look_done() {
    Driver::new(cluster_of(&[agent("a", "False", false), agent("b", "True", false)], &[gate()]), 140, 24)
        .shows("█████░░░░░ 2/2 released, 1 failing");
}
