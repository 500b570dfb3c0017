//! The editor, driven by keys.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nodegate::{
    console::editor::{Command, Editor, Origin, Palette, TEMPLATES, Vocabulary, text_for_node, text_of_rule},
    lint::{Linter, Reading, Strictness},
    model::{Cluster, Node, Rule},
};
use proptest::prelude::{ProptestConfig, prop, prop_assert_eq, proptest};
use ratatui::{
    Terminal,
    backend::TestBackend,
    style::{Color, Modifier, Style},
};
use serde_json::json;

use crate::support::{self, PLAIN, plain_with};

fn lint(text: &str) -> Reading {
    Linter::new(Strictness::AsKubectl).read(text)
}

fn node(name: &str, pool: &str, conditions: &[(&str, &str)]) -> Node {
    serde_json::from_value(support::node(name, &[("pool", pool), ("gpu", "true")], conditions)).unwrap()
}

struct Desk {
    editor: Editor,
    vocabulary: Vocabulary,
}

impl Desk {
    fn with(text: &str) -> Self {
        let mut cluster = Cluster::default();
        cluster.load(vec![
            node("a", "storage", &[("example.com/CSIReady", "True"), ("example.com/DiskReady", "True")]),
            node("b", "storage", &[("example.com/CSIReady", "False")]),
            node("c", "general", &[("example.com/CSIReady", "True")]),
        ]);
        Self { editor: Editor::new(text.into(), Origin::New), vocabulary: Vocabulary::of(&cluster) }
    }

    /// Types the text, in which `<name>` is a key or a command.
    fn keys(&mut self, keys: &str) -> &mut Self {
        for (index, part) in keys.split(['<', '>']).enumerate() {
            match part {
                _ if index % 2 == 0 => part.chars().for_each(|c| self.press(KeyCode::Char(c).into())),
                "undo" => self.editor.command(Command::Undo, &self.vocabulary),
                "redo" => self.editor.command(Command::Redo, &self.vocabulary),
                "find" => self.editor.command(Command::Search, &self.vocabulary),
                "next" => self.editor.command(Command::NextProblem, &self.vocabulary),
                "tab" => self.editor.command(Command::Complete, &self.vocabulary),
                key => self.press(crokey::parse(key).unwrap().into()),
            }
        }
        self
    }

    fn press(&mut self, key: KeyEvent) {
        self.editor.key(key, &self.vocabulary);
    }

    fn draw(&self, width: u16, height: u16, palette: &Palette) -> TestBackend {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| self.editor.draw(frame, frame.area(), palette)).unwrap();
        terminal.backend().clone()
    }

    fn screen(&self) -> String {
        self.draw(64, 22, &Palette::default()).to_string()
    }
}

#[test]
fn a_mistake_is_marked_at_its_line_with_its_mend() {
    let mut desk = Desk::with(PLAIN);
    desk.keys("<find>effect: <enter><end>d<esc><up><up><up><end><backspace><ctrl-w><backspace>True");
    assert!(desk.editor.rule().is_none());
    insta::assert_snapshot!(desk.screen());
    desk.keys("<next><end><backspace>");
    assert_eq!(desk.editor.rule().unwrap().as_ref(), &lint(PLAIN).rules[0]);
}

#[test]
fn completions_come_from_the_cluster_with_counts() {
    let mut desk = Desk::with(&plain_with("example.com/DiskReady", ""));
    desk.keys("<find>type:<enter><end>exa");
    insta::assert_snapshot!("conditions", desk.screen());
    desk.keys("<tab><find>\"True<enter><tab>");
    insta::assert_snapshot!("statuses", desk.screen());
    desk.keys("<down><enter><find>pool<enter><end><enter><tab>");
    insta::assert_snapshot!("labels", desk.screen());
    desk.keys("gp<enter><enter>");
    let expected = plain_with("DiskReady", "CSIReady").replace("\"True", "\"False") + "      gpu: \"true\"\n";
    assert_eq!(desk.editor.text(), expected);
}

#[test]
fn a_whole_rule_can_be_written_by_completion() {
    let mut desk = Desk::with("");
    assert_eq!(desk.editor.problems()[0].kind().to_string(), "no-rule");
    desk.keys("api<tab><tab><enter>ki<tab><tab><enter>me<tab>na<tab>csi<enter><backspace>sp<tab>");
    desk.keys("conditions<tab>ty<tab>csi<tab><enter>req<tab><tab><enter><backspace><backspace>");
    desk.keys("ta<tab>k<tab><tab>csi<enter>e<tab>NoS<tab><enter><backspace>enf<tab>co<tab><enter>d<tab><tab><enter>");
    desk.keys("no<tab>matchE<tab>k<tab>po<tab><enter>o<tab><tab><enter>v<tab>ge<tab><enter>- <tab><tab>");
    assert_eq!(desk.editor.problems(), [], "{}", desk.editor.text());
    insta::assert_snapshot!(desk.editor.text());
}

#[test]
fn completions_that_were_not_asked_for_leave_enter_alone() {
    let mut desk = Desk::with("");
    assert!(desk.keys("sp").editor.is_busy());
    assert_eq!(desk.keys("<enter>spec:<enter>a: b<enter><shift-backtab>c").editor.text(), "sp\nspec:\n  a: b\nc");
    assert!(desk.keys("<home><tab><end>").editor.text().ends_with("\n  c"));
    assert!(desk.keys("<enter>t").editor.dismiss() && !desk.editor.dismiss());
}

#[test]
fn undo_goes_by_the_word_and_the_action() {
    let mut desk = Desk::with(PLAIN);
    desk.keys("# one two");
    desk.editor.paste("\r# a:\r\n#  b\r");
    let pasted = desk.editor.text();
    assert!(pasted.starts_with("# one two\n# a:\n#  b\napiVersion"));
    desk.editor.set_text("other".into());
    assert_eq!(desk.keys("<undo>").editor.text(), pasted);
    assert!(desk.keys("<undo><undo>").editor.text().starts_with("# one api"));
    assert!(desk.keys("<redo>").editor.text().starts_with("# one twoapi") && desk.editor.is_modified());
    assert!(!desk.keys(&"<undo>".repeat(6)).editor.is_modified());
    assert!(desk.screen().contains("nothing to undo"));
}

#[test]
fn search_takes_the_text_as_it_is() {
    let mut desk = Desk::with(PLAIN);
    assert!(desk.keys("<find>DISK<down>").screen().contains("find: DISK  3 found"));
    assert!(desk.screen().contains(" 7:25 "));
    assert!(desk.keys("<up><up>").screen().contains(" 10:27 "));
    assert!(desk.keys(".*(").screen().contains("not found"));
    assert!(!desk.keys("<esc>").editor.is_busy() && !desk.editor.is_modified());
}

#[test]
fn the_rule_is_the_one_under_the_cursor() {
    let mut desk = Desk::with(&format!("{PLAIN}---\n{}", PLAIN.replace("disk", "other")));
    let (first, revision) = (desk.editor.rule().unwrap(), desk.editor.revision());
    assert_eq!(desk.keys("<down>").editor.revision(), revision);
    assert!(Arc::ptr_eq(&first, &desk.keys("<end> # note").editor.rule().unwrap()));
    let revision = desk.editor.revision();
    assert_eq!(desk.keys("<find>other<enter>").editor.rule().unwrap().name, "other");
    assert!(desk.editor.revision() > revision);
    desk.editor.show_server(Err("nodereadinessrules.readiness.node.x-k8s.io \"other\" already exists".into()));
    assert_eq!(desk.editor.problems()[0].place.as_ref().unwrap().line, 20);
    assert!(desk.keys("[").editor.rule().is_none());
}

#[test]
fn the_servers_words_are_shown_at_their_lines() {
    let mut desk = Desk::with(PLAIN);
    desk.editor.show_server(Err(r#"NodeReadinessRule.readiness.node.x-k8s.io "disk" is invalid: [spec.conditions[0].type: Too long, spec.taint.key: Forbidden: taken, by a policy]"#.into()));
    insta::assert_snapshot!(desk.screen());
    desk.editor.show_server(Ok(vec!["mind \x1b[2J the gap".into()]));
    assert!(desk.screen().contains(r"! the server warns: mind \u{1b}[2J the gap"));
    assert_eq!(desk.keys("<end> ").editor.problems(), []);
}

#[test]
fn colours_follow_the_syntax_through_wide_and_wrapped_text() {
    let desk = Desk::with(&plain_with("  name: disk", "  name: disk # 日本 is wide, and this wraps\n  dryRun: true"));
    let [key, string, literal, comment, error] = [1, 2, 3, 4, 5].map(|n| Style::new().fg(Color::Indexed(n)));
    let screen =
        desk.draw(36, 26, &Palette { key, string, literal, comment, error, ascii: true, ..Palette::default() });
    let rows = screen.buffer().content.chunks(36).take(14).map(|row| {
        let colour = |cell: &ratatui::buffer::Cell| match cell.fg {
            _ if cell.modifier.contains(Modifier::UNDERLINED) => '~',
            Color::Indexed(n) => b" kslce"[usize::from(n)].into(),
            _ => ' ',
        };
        let text: String = row.iter().map(|cell| cell.symbol()).collect();
        format!("{}\n{}\n", text.trim_end(), row.iter().map(colour).collect::<String>().trim_end())
    });
    insta::assert_snapshot!(rows.collect::<String>());
}

#[test]
fn too_much_text_is_turned_down_and_nothing_is_lost() {
    let huge = "# padding\n".repeat(30_000);
    let mut desk = Desk::with(PLAIN);
    desk.editor.paste(&huge);
    assert!(desk.screen().contains("not changed") && !desk.editor.is_modified());
    desk.editor.set_text(huge.clone());
    assert_eq!(desk.keys("x<backspace><enter>").editor.text(), huge);
    assert_eq!(desk.editor.problems()[0].kind().to_string(), "too-large");
    assert_eq!(desk.keys("<undo>").editor.text(), PLAIN);
}

#[test]
fn starting_texts_are_clean_dry_runs() {
    let node = node("a", "storage", &[("DiskPressure", "True"), ("example.com/CSIDriverReady", "False")]);
    let for_node = [None, Some("DiskPressure"), Some("FrequentKubeletRestart")].map(|kind| text_for_node(&node, kind));
    for text in TEMPLATES.iter().map(|(_, text)| *text).chain(for_node.iter().map(String::as_str)) {
        let reading = lint(text);
        assert!(reading.problems.is_empty() && reading.rules[0].spec.dry_run, "{text}");
    }
    assert!(for_node[1..].iter().all(|text| text.contains("requiredStatus: \"False\"")));
    insta::assert_snapshot!(for_node[0]);
}

#[test]
fn cluster_text_stays_text_in_keys_and_values() {
    let long = "a word ".repeat(40);
    let steering = ["a\u{202e}b", "\u{2066}", "\\0\u{202a}\0\u{2069}", "\x1b[2J", "a\nb\n", "a\u{2028}b", "\u{feff}a"];
    let typed = ["y", "Off", "~", "1_000", "0o17", "0B1", "+.INF", "1e3", "0X_f", "1.", "<<", "=", "2026-01-01"];
    let structural = ["a: b", "a #b", "a, b]", "- a", "? a", "*a", "!a", " a ", "---", "a:", &long];
    for word in steering.into_iter().chain(typed).chain(structural) {
        let expressions = json!([{"key": word, "operator": "In", "values": [word, word]}]);
        let patch = json!({
            "metadata": {"annotations": {"note": word}},
            "spec": {"nodeSelector": {"matchLabels": {word: word}, "matchExpressions": expressions}},
        });
        let rule: Rule = serde_json::from_value(support::merged(lint(PLAIN).rules[0].manifest(), patch)).unwrap();
        let text = text_of_rule(&rule);
        assert_eq!(nodegate::model::printable_lines(&text), text);
        assert_eq!(lint(&text).rules, [rule], "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: prop::test_runner::RngSeed::Fixed(6), ..Default::default() })]

    #[test]
    fn a_rule_reads_back_from_its_text(
        word in "(yes|no|1e3|0x1f|null|true|017|a)", any in "[\0-\u{a0}\u{2028}\u{202e}\u{feff}\u{ffff}日]{1,12}",
    ) {
        let patch = json!({
            "metadata": {"name": word, "labels": {&word: word}, "annotations": {"note": any}},
            "spec": {
                "conditions": [{"type": any, "requiredStatus": "False", "defaultStatus": "Unknown"}],
                "conditionPolicy": "anyOf",
                "taint": {"value": word},
                "nodeSelector": {"matchExpressions": [{"key": word, "operator": "NotIn", "values": [word, ""]}]},
            },
        });
        let rule: Rule = serde_json::from_value(support::merged(lint(PLAIN).rules[0].manifest(), patch)).unwrap();
        let text = text_of_rule(&rule);
        prop_assert_eq!(nodegate::model::printable_lines(&text), text.clone());
        prop_assert_eq!(lint(&text).rules, [rule]);
    }

    #[test]
    fn any_keys_on_any_screen_can_be_undone(seed: u64) {
        let keys = [
            "<tab>", "<enter>", "<backspace>", "<del>", "<up>", "<down>", "<down>", "<down>", "<left>", "<end>",
            "<home>", "<shift-down>", "<shift-right>", "<ctrl-k>", "<ctrl-w>", "<ctrl-x>", "<pagedown>", "<esc>",
            "<shift-backtab>", "<undo>", "<redo>", "<find>", "<next>", "e", "日", "\u{301}", ": ", "- ", "\"", "[", "#",
        ];
        let (mut desk, mut random) = (Desk::with(PLAIN), fastrand::Rng::with_seed(seed));
        for _ in 0..40 {
            if random.u8(..20) == 0 {
                desk.editor.paste("\ta\x1b: é\r\n");
            }
            desk.keys(random.choice(keys).unwrap()).draw(random.u16(..50), random.u16(..16), &Palette::default());
        }
        desk.press(KeyEvent::new(KeyCode::Char('u'), KeyModifiers::CONTROL));
        prop_assert_eq!(desk.keys(&"<undo>".repeat(100)).editor.text(), PLAIN);
        // What is shown is what is kept.
        prop_assert_eq!(desk.keys("<ctrl-alt-p><home>#").editor.text(), format!("#{PLAIN}"));
    }
}
