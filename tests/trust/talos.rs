//! Talos configs and patches under `nodegate lint`.

use nodegate::lint::{Linter, Problem, Strictness};

use crate::command::run_with_input;

fn lint(text: &str) -> Vec<Problem> {
    Linter::new(Strictness::AsKubectl).read(text).problems
}

fn verdict(text: &str) -> String {
    lint(text).iter().map(|problem| format!("{} {}", problem.severity, problem.kind())).collect::<Vec<_>>().join("; ")
}

#[test]
fn the_role_decides_the_severity() {
    let next = "---\napiVersion: v1alpha1\nkind: KubeNodeConfig\n";
    for (settings, kind, [worker, control_plane, unstated]) in [
        ("  nodeLabels: {node-role.kubernetes.io/db: ''}".into(), "talos-protected-label", ["error", "", "warning"]),
        (format!("{next}labels:\n  node-role.kubernetes.io/db:"), "talos-protected-label", ["error", "", "warning"]),
        ("  nodeTaints: {dedicated: 'db:NoSchedule'}".into(), "talos-taint", ["error", "", "warning"]),
        (format!("{next}taints: {{dedicated: NoSchedule}}"), "talos-taint", ["warning", "", "warning"]),
        (
            "  nodeTaints: {readiness.k8s.io/cni: NoSchedule}".into(),
            "talos-readiness-taint",
            ["error", "warning", "warning"],
        ),
        ("  kubelet: {extraArgs: {node-labels: 'a=b, k8s.io/x=y'}}".into(), "kubelet-protected-label", ["error"; 3]),
        ("  kubelet: {extraArgs: {node-labels: [k8s.io/x=y]}}".into(), "kubelet-protected-label", ["error"; 3]),
        ("  nodeLabels: {topology.kubernetes.io/zone: a, node.kubernetes.io/x: b, c: d}".into(), "", [""; 3]),
        ("  nodeLabels: {k8s.io/x: {$patch: delete}}\n  nodeTaints: {$patch: delete}".into(), "", [""; 3]),
        (format!("{next}skipNodeRegistration: true\nlabels: {{k8s.io/x: y}}"), "", [""; 3]),
        ("  kubelet: {extraConfig: {registerWithTaints: [{key: readiness.k8s.io/cni}]}}".into(), "", [""; 3]),
    ] {
        for (role, severity) in [("type: worker", worker), ("type: controlplane", control_plane), ("a: b", unstated)] {
            let text = format!("machine:\n  {role}\n{settings}\n");
            let expected = if severity.is_empty() { String::new() } else { format!("{severity} {kind}") };
            assert_eq!(verdict(&text), expected, "{text}");
        }
    }
}

#[test]
fn each_config_in_a_file_keeps_its_own_role() {
    let config = |role| format!("machine:\n  nodeLabels: {{k8s.io/x: y}}\n  type: {role}\n---\n");
    let problems = lint(&(config("controlplane") + &config("worker")));
    assert_eq!(problems.iter().map(|problem| problem.place.as_ref().unwrap().line).collect::<Vec<_>>(), [6]);
}

#[test]
fn json_patches_are_read_and_fixes_are_kubectl_commands() {
    let patch = "
- {op: add, path: /machine/nodeLabels/node-role.kubernetes.io~1db, value: 'true'}
- {op: remove, path: /machine/nodeLabels/k8s.io~1old}
- {op: replace, path: /machine/nodeTaints, value: {a: 'db:NoExecute', b: PreferNoSchedule, c: '$(id):'}}
";
    let problems = lint(patch);
    let commands: Vec<_> =
        problems.iter().map(|one| one.fix().unwrap().split_once(": ").unwrap().1.to_owned()).collect();
    assert_eq!(
        commands,
        [
            "kubectl label node NODE node-role.kubernetes.io/db=true",
            "kubectl taint node NODE a=db:NoExecute",
            "kubectl taint node NODE b:PreferNoSchedule",
            "kubectl taint node NODE c=VALUE:NoSchedule",
        ]
    );
}

#[tokio::test]
async fn secrets_are_never_echoed() {
    let one_line = r#"{"machine": {"type": "worker", "token": "s3cret", "nodeLabels": {"k8s.io/x": "y"}}}"#;
    for (config, says) in [(one_line, "k8s.io/x"), ("machine:\n  token: s3cret: x\n", "not valid YAML")] {
        for format in ["text", "json"] {
            let run = run_with_input(&["lint", "-", "-o", format], config.as_bytes()).await;
            assert_eq!(run.code, 1, "{run:?}");
            assert!(run.out.contains(says) && !format!("{run:?}").contains("s3cret"), "{run:?}");
        }
    }
}
