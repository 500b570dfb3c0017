//! What the lint says of texts.

use nodegate::{
    lint::{Linter, PROBLEM_LIMIT, Problem, Reading, Refuser, Strictness, admission, read_rules},
    model::{Rule, Severity, Status},
};
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{PLAIN, plain_with, support};

pub fn lint(text: &str) -> Reading {
    Linter::new(Strictness::AsKubectl).read(text)
}

pub fn server_refuses(reading: &Reading) -> bool {
    reading.problems.iter().any(|problem| problem.refused_by == Some(Refuser::ApiServer))
}

fn summary(problems: &[Problem]) -> String {
    let line = |problem: &Problem| {
        let place = problem.place.clone().unwrap_or_default();
        format!("{}:{} {} {}: {problem}\n", place.line, place.column, problem.severity, problem.kind())
    };
    problems.iter().map(line).collect()
}

#[test]
fn gives_the_recorded_verdicts() {
    #[derive(Deserialize)]
    struct Case {
        name: String,
        kubectl_accepts: bool,
        lint: String,
        file: String,
    }
    let cases: Vec<Case> = serde_saphyr::from_str(include_str!("cases/rules.yaml")).unwrap();
    let mut said = String::new();
    for case in cases {
        let reading = lint(&case.file);
        let worst = reading.problems.iter().map(|problem| problem.severity).max();
        assert!(case.lint.starts_with(&worst.map_or("clean".into(), |worst| worst.to_string())), "{}", case.name);
        assert_eq!(server_refuses(&reading), !case.kubectl_accepts, "{}", case.name);
        assert_eq!(reading.rules.len(), usize::from(case.kubectl_accepts), "{}", case.name);
        said += &format!("# {}\n{}", case.name, summary(&reading.problems));
    }
    insta::assert_snapshot!(said);
}

#[test]
fn places_each_slip_and_says_how_to_mend_it() {
    let annotated = |line: &str| format!("name: disk\n  annotations:\n    {line}");
    let labels = "matchLabels:\n      pool: storage";
    let slips = [
        ("requiredStatus", "requiredStaus"),
        ("requiredStatus", "status"),
        ("\"True\"", "yes"),
        ("\"True\"", "\"True"),
        ("\"True\"", "Unknown"),
        ("example.com/DiskReady", "DiskPressure"),
        ("example.com/DiskReady", "ready"),
        ("example.com/DiskReady", "Disk Ready"),
        ("  taint:", "    - {type: example.com/DiskReady, requiredStatus: \"False\"}\n  taint:"),
        ("    - type", "      type"),
        ("NoSchedule", "noschedule"),
        ("NoSchedule", "NoExecute"),
        ("    effect", "  effect"),
        ("    effect", "\teffect"),
        ("    effect", "     effect"),
        ("apiVersion", "```yaml\napiVersion"),
        ("effect: ", "effect:\u{a0}"),
        (
            "  enforcementMode: continuous\n  nodeSelector:\n    matchLabels:\n      pool: storage",
            "  enforcementMode: continuous\n\u{a0} nodeSelector: {}",
        ),
        ("\"True\"", "\u{201c}True\u{201d}"),
        ("io/disk", "io/-disk"),
        ("continuous", "bootstrap"),
        ("continuous", "bootstrap-only\n  conditionPolicy: anyOf"),
        ("continuous", "continuous\n  dryRun: \"true\""),
        ("continuous", "continuous\n  enforcementMode: bootstrap-only"),
        ("kind: NodeReadinessRule", "kind: NodeReadinessGateRule"),
        ("kind: NodeReadinessRule\n", ""),
        ("name: disk", "name: Disk_Agent"),
        ("name: disk", "name: {{ .Values.name }}"),
        ("name: disk", "namespace: default"),
        ("name: disk", &annotated("nodegate/max-held: 10")),
        ("name: disk", &annotated("nodegate/max-held: lots")),
        ("name: disk", &annotated("nodegate/max-held: 0%")),
        ("name: disk", &annotated("nodegate/maxHeld: 10%")),
        ("name: disk", "name: disk\n  labels: {nodegate/hold-after: 1m}"),
        ("pool: storage", "node-role.kubernetes.io/worker:"),
        ("pool: storage", "nvidia.com/gpu.present: true"),
        ("pool: storage", "on: storage"),
        ("pool: storage", "pool=storage"),
        ("pool: storage", "pool: storage nodes"),
        (labels, ""),
        (labels, "matchExpressions: [{key: pool, operator: in, values: [a]}]"),
        (labels, "matchExpressions: [{key: pool, operator: Exists, values: [a]}]"),
        (labels, "matchLabels: {pool: a}\n    matchExpressions: [{key: pool, operator: In, values: [b]}]"),
    ];
    let said = slips.map(|(from, to)| {
        let problems = lint(&plain_with(from, to)).problems;
        assert!(!problems.is_empty() && problems.iter().all(|problem| problem.fix().is_some()), "{to}");
        format!("# {to:?}\n{}", summary(&problems))
    });
    insta::assert_snapshot!(said.concat());
}

#[test]
fn a_rule_that_reads_as_one_piece_of_text_is_not_passed_over() {
    let problems = lint("apiVersion:readiness.node.x-k8s.io/v1alpha1\nkind:NodeReadinessRule\n").problems;
    assert!(summary(&problems).contains("with a space after each colon"));
}

#[test]
fn an_unquoted_status_is_read_as_meant_and_said_so() {
    for word in ["True", "true"] {
        let reading = read_rules(&plain_with("\"True\"", word));
        assert_eq!(reading.rules[0].spec.conditions[0].required_status, Status::True);
        assert!(summary(&reading.problems).starts_with("8:23 warning unquoted: read as \"True\""));
    }
}

#[test]
fn finds_the_same_rule_however_it_is_written() {
    let expected = lint(PLAIN).rules;
    let manifest = expected[0].manifest();
    let exported = json!({"metadata": {"uid": "u", "creationTimestamp": null}, "status": {"observedGeneration": 1}});
    let texts = [
        PLAIN.replace('\n', "\r\n"),
        format!("\u{feff}{PLAIN}"),
        format!("# nothing\n---\n---\n{PLAIN}...\n---\n"),
        format!("kind: ConfigMap\ndata: {{a: b, a: c}}\n---\n- just\n- a list\n---\n{PLAIN}"),
        plain_with("pool: storage", "<<: [&base {pool: storage}, *base]"),
        plain_with("    effect", "    <<: {effect: NoExecute}\n    value:\n    effect"),
        manifest.to_string(),
        serde_json::to_string_pretty(&manifest).unwrap().replace("  ", "\t"),
        json!({"kind": "List", "items": [{"kind": "Node"}, support::merged(manifest, exported)]}).to_string(),
    ];
    for text in texts {
        let reading = lint(&text);
        assert_eq!((summary(&reading.problems), &reading.rules), (String::new(), &expected), "{text}");
    }
}

#[test]
fn rules_are_held_against_each_other() {
    let second = plain_with("name: disk", "name: other");
    let kinds = |reading: Reading| {
        reading.problems.iter().map(|problem| (<&str>::from(problem.kind()), problem.severity)).collect::<Vec<_>>()
    };
    let after_plain = |text: &str| kinds(lint(&format!("{PLAIN}---\n{text}")));
    assert_eq!(after_plain(PLAIN), [("duplicate", Severity::Error)]);
    assert_eq!(after_plain(&second), [("conflict", Severity::Error)]);
    assert_eq!(after_plain(&second.replace("storage", "gpu")), []);
    assert_eq!(kinds(lint(&format!("{PLAIN}{second}"))), [("duplicate", Severity::Error); 4]);

    let mut linter = Linter::new(Strictness::AsKubectl);
    linter.read(PLAIN);
    assert_eq!(kinds(linter.read(PLAIN)), [("duplicate", Severity::Info)]);
    assert_eq!(kinds(linter.read(&second)), [("conflict", Severity::Warning)]);
}

#[test]
fn admission_refuses_what_the_webhook_should() {
    let rule = |name: &str, patch: &Value| -> Rule {
        let base = support::merged(lint(PLAIN).rules[0].manifest(), json!({"metadata": {"name": name, "uid": name}}));
        serde_json::from_value(support::merged(base, patch.clone())).unwrap()
    };
    let (same, dry) = (json!({}), json!({"spec": {"dryRun": true}}));
    let replacing = |name: &str| json!({"metadata": {"annotations": {"nodegate/replaces": name}}});
    let everywhere = json!({"spec": {"nodeSelector": {"matchLabels": null}}});
    let any_of = json!({"spec": {"enforcementMode": "bootstrap-only", "conditionPolicy": "anyOf"}});
    let going = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
    let evicting = json!({"spec": {"enforcementMode": "bootstrap-only", "taint": {"effect": "NoExecute"}}});
    for (new, existing, expected) in [
        (&same, vec![], ""),
        (&same, vec![("b", &same)], "error conflict"),
        (&dry, vec![("b", &same)], "warning conflict"),
        (&same, vec![("a", &dry), ("b", &same)], "error conflict"),
        (&same, vec![("a", &same), ("b", &same)], "warning conflict"),
        (&same, vec![("b", &going)], ""),
        (&replacing("b"), vec![("b", &same)], ""),
        (&replacing("c"), vec![("b", &same)], "error conflict"),
        (&same, vec![("b", &replacing("a"))], ""),
        (&everywhere, vec![], "error empty-selector"),
        (&everywhere, vec![("a", &everywhere)], "warning empty-selector"),
        (&any_of, vec![], "error bootstrap-conflict"),
        (&any_of, vec![("a", &dry)], "warning bootstrap-conflict"),
        (&evicting, vec![("b", &same)], "warning no-execute"),
        (&going, vec![("b", &same)], ""),
    ] {
        let rules: Vec<_> = existing.iter().map(|(name, patch)| rule(name, patch)).collect();
        let problems = admission(&rule("a", new), rules.iter());
        let said: String = problems.iter().map(|problem| format!("{} {}", problem.severity, problem.kind())).collect();
        assert_eq!(said, expected, "{new} beside {existing:?}");
    }
}

#[test]
fn refuses_past_its_limits() {
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for text in [format!("a0: &a0 x\n{doubling}"), "- ".repeat(150) + "x", "&a [*a]".into()] {
        assert_eq!(lint(&text).problems[0].kind().to_string(), "too-large", "{text}");
    }
    let unknown: String = (0..1100).map(|n| format!("f{n}: 1\n")).collect();
    assert_eq!(lint(&format!("{PLAIN}{unknown}")).problems.len(), PROBLEM_LIMIT + 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), ..Default::default() })]

    #[test]
    fn any_edit_gives_a_rule_or_a_placed_problem(
        at in 90..PLAIN.len() - 8, cut in 0..8usize, typed in "[-:#&*!|>'\"{}\\[\\], \t\r\n日a1]{0,6}",
    ) {
        let text = format!("{}{typed}{}", &PLAIN[..at], &PLAIN[at + cut..]);
        let reading = read_rules(&text);
        prop_assert!(!reading.rules.is_empty() || reading.problems.iter().any(Problem::is_error));
        for problem in reading.problems {
            prop_assert!(text.get(problem.place.unwrap().span).is_some());
        }
    }
}
