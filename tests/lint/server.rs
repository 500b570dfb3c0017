//! The lint's verdicts against those of a real API server.

use futures::{StreamExt, stream};

use crate::{
    reading::{lint, server_refuses},
    support::{ControlPlane, RULES, rule_crd},
};

/// For each part of a rule, ways to write it. The first is sound.
fn parts() -> Vec<Vec<String>> {
    let each = |form: &str, values: &[&str]| values.iter().map(|value| form.replace('@', value)).collect::<Vec<_>>();
    let long = |n: usize| "a".repeat(n);
    let scalars = [
        "a",
        "''",
        "a b",
        "1",
        "1.5",
        "1e3",
        "0x1F",
        "0o17",
        "017",
        "089",
        "1_000",
        "1.2.3",
        "+1",
        ".5",
        "1e",
        "-a",
        "yes",
        "Off",
        "n",
        "tRUE",
        "'true'",
        "!!str 5",
        "2030-01-01",
        "1:30",
        "é",
        "[a]",
        "{a: b}",
        "infinity",
    ];
    let (a63, a64, wide) = (long(63), long(64), "é".repeat(63));
    let texts = [&scalars[..], &[&a63, &a64, &wide]].concat();
    let need = |kind: String| format!("{{type: {kind}, requiredStatus: 'True'}}");
    let needs = |n: usize| format!("[{}]", (0..n).map(|n| need(format!("c{n}"))).collect::<Vec<_>>().join(", "));
    let statuses = ["'True'", "'False'", "Unknown", "True", "'true'", "unknown", "null", "''", "1"];
    let keys = ["a", "A_b.c-d", "", "a/b", "-a", "a.", "a b", "é", &a63, &a64];
    let label_keys = ["a", "a.b/c", "A/b", "a/B", "a/b/c", "/a", "a b", "1", "true", &a63, &a64];
    let blocks = [
        vec![each(
            "apiVersion: @\n",
            &["readiness.node.x-k8s.io/v1alpha1", "readiness.node.x-k8s.io/v1", "a.io/v1alpha1"],
        )],
        vec![each("kind: @\n", &["NodeReadinessRule", "NodeReadinessRules", "nodereadinessrule"])],
        vec![
            each(
                "metadata:\n  name: @\n",
                &[&texts[..], &["a.b", "A", "a_b", "null", &long(253), &long(254)]].concat(),
            ),
            each("metadata:\n  generateName: @\n", &["a-", "A"]),
        ],
        vec![
            each(
                "@",
                &[
                    "",
                    "  lables: {}\n",
                    "  labels:\n",
                    "  labels: []\n",
                    "  namespace: a\n",
                    "  finalizers: a\n",
                    "  finalizers: [a.io/b]\n",
                ],
            ),
            each("  labels: {a: @}\n", &texts),
            each("  annotations: {a: @}\n", &texts),
            each("  labels: {@: a}\n", &label_keys),
            each("  annotations: {@: a}\n", &label_keys),
        ],
        vec![each(
            "@spec:\n",
            &[
                "",
                "extra: 1\n",
                "status: {}\n",
                "status:\n",
                "status: {a: 1}\n",
                "status: {observedGeneration: 1, appliedNodes: [A]}\n",
                "\t\n",
                "\t# a\n",
            ],
        )],
        vec![
            each("  conditions: @\n", &[&needs(1), &needs(32), &needs(33), "[]", "null", "a", "[a]", "[null]", "[{}]"]),
            each("  conditions: [@, {type: a, requiredStatus: 'False'}]\n", &[&need("a".into()), &need("A".into())]),
            each(
                "  conditions: [{type: @, requiredStatus: 'True'}]\n",
                &[&texts[..], &[&long(316), &long(317)]].concat(),
            ),
            each("  conditions: [{type: a, requiredStatus: @}]\n", &statuses),
            each("  conditions: [{type: a, requiredStatus: 'True', defaultStatus: @}]\n", &statuses),
        ],
        vec![
            each("  taint:\n    key: readiness.k8s.io/@\n", &keys),
            each("  taint:\n    key: @\n", &["a", "example.com/a", "readiness.k8s.io", "null", "a.readiness.k8s.io/a"]),
        ],
        vec![each("    effect: @\n", &["NoSchedule", "NoExecute", "PreferNoSchedule", "noschedule", "''", "null"])],
        vec![
            each("@", &["", "    values: a\n", "    value:\n", "    other:\n"]),
            each("    value: @\n", &texts),
            each("    timeAdded: @\n", &["2030-01-01T00:00:00Z", "'2030-01-01T00:00:00+02:00'", "2030-01-01", "now"]),
        ],
        vec![each("  enforcementMode: @\n", &["continuous", "bootstrap-only", "Continuous", "dry-run", "null"])],
        vec![
            each("@", &["", "  gracePeriod: 1s\n", "  DryRun: true\n"]),
            each("  dryRun: @\n", &["true", "False", "yes", "'true'", "1", "null"]),
            each("  conditionPolicy: @\n", &["allOf", "anyOf", "any", "''", "null"]),
        ],
        vec![
            each("  nodeSelector: {matchLabels: {a: @}}\n", &[&texts[..], &["null"]].concat()),
            each("  nodeSelector: {matchLabels: {@: a}}\n", &label_keys),
            each("  nodeSelector: @\n", &["{}", "null", "{a: b}", "a=b", "[]", "{matchLabels: null}"]),
            each(
                "  nodeSelector: {matchExpressions: [{key: a, operator: In, values: @}]}\n",
                &["[a]", "[]", "[1]", "a", "[null]"],
            ),
            each("  nodeSelector: {matchExpressions: [{@}]}\n", &["key: a", "operator: In", "key: a, operator: Gt"]),
        ],
    ];
    blocks.into_iter().map(|ways| ways.concat()).collect()
}

/// Every way alone, and then seeded mixtures of three.
fn texts() -> Vec<String> {
    let parts = parts();
    let with = |changes: &[(usize, usize)]| {
        let way = |part: usize| changes.iter().find(|change| change.0 == part).map_or(0, |change| change.1);
        parts.iter().enumerate().map(|(part, ways)| &*ways[way(part)]).collect::<String>()
    };
    let all = parts.iter().enumerate().flat_map(|(part, ways)| (0..ways.len()).map(move |way| (part, way)));
    let all: Vec<_> = all.collect();
    let sound: Vec<_> = all.iter().copied().filter(|change| !server_refuses(&lint(&with(&[*change])))).collect();
    let mut random = fastrand::Rng::with_seed(6);
    let mixtures = (0..300).map(|_| with(&[&all, &sound, &sound].map(|ways| ways[random.usize(..ways.len())])));
    all.iter().map(|change| with(&[*change])).chain(mixtures).collect()
}

/// The server reads YAML with the same library as kubectl, and is as strict about fields as kubectl asks it to be.
/// `NODEGATE_TEST_CRD` names another CRD to hold the lint against, such as upstream's.
#[tokio::test]
async fn refuses_exactly_what_the_server_refuses() {
    let plane = ControlPlane::start().await;
    plane.install_crd(rule_crd()).await;
    let client = plane.client();
    let ask = async |text: String| {
        let request = http::Request::post(format!("{RULES}?dryRun=All&fieldValidation=Strict"));
        let request = request.header("content-type", "application/yaml").body(text.clone().into_bytes()).unwrap();
        let refusal = client.request_text(request).await.err();
        (text, refusal)
    };
    let answers: Vec<_> = stream::iter(texts()).map(ask).buffered(8).collect().await;
    let refused = answers.iter().filter(|(_, refusal)| refusal.is_some()).count();
    assert!(refused > 150 && answers.len() - refused > 150, "{refused} of {} were refused", answers.len());
    let disagreements = answers.iter().filter_map(|(text, refusal)| {
        let reading = lint(text);
        let agrees = server_refuses(&reading) == refusal.is_some() && (refusal.is_some() || reading.rules.len() == 1);
        (!agrees).then(|| format!("{text}server: {refusal:?}\nlint: {:?}\n", reading.problems))
    });
    let disagreements: Vec<_> = disagreements.collect();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
