//! The texts that the editor starts from.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::FlowSeq;

use crate::{
    lint::{healthy_status, slug},
    model::{Effect, Mode, Node, POOL_LABELS, READINESS_PREFIX, Rule, Status},
};

/// Names and texts.
pub const TEMPLATES: [(&str, &str); 4] = [
    ("CNI", include_str!("templates/cni.yaml")),
    ("GPU driver", include_str!("templates/gpu-driver.yaml")),
    ("security agent", include_str!("templates/security-agent.yaml")),
    ("problem detector", include_str!("templates/problem-detector.yaml")),
];

/// The rule as a person would write it, quoted wherever kubectl needs it.
pub fn text_of_rule(rule: &Rule) -> String {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    let yaml = serde_saphyr::to_string_with_options(&Styled(&rule.manifest()), options).unwrap_or_default();
    BIDI.chars().fold(yaml, |yaml, c| yaml.replace(&format!("\\0{c}"), &format!("\\u{:04x}", u32::from(c))))
}

/// These reorder the text around them, and serde_saphyr leaves them raw. A NUL before each makes it use double quotes,
/// inside which the pair can be replaced with an escape.
const BIDI: &str = "\u{202a}\u{202b}\u{202c}\u{202d}\u{202e}\u{2066}\u{2067}\u{2068}\u{2069}";

/// Puts a list of words on one line, and the NUL before each of [`BIDI`].
struct Styled<'a>(&'a Value);

impl Serialize for Styled<'_> {
    fn serialize<S: Serializer>(&self, yaml: S) -> Result<S::Ok, S::Error> {
        let marked = |text: &str| BIDI.chars().fold(text.to_owned(), |text, c| text.replace(c, &format!("\0{c}")));
        match self.0 {
            Value::String(text) => marked(text).serialize(yaml),
            Value::Array(words) if words.iter().all(Value::is_string) => {
                FlowSeq(words.iter().map(Styled).collect::<Vec<_>>()).serialize(yaml)
            }
            Value::Array(items) => yaml.collect_seq(items.iter().map(Styled)),
            Value::Object(fields) => yaml.collect_map(fields.iter().map(|(key, value)| (marked(key), Styled(value)))),
            other => other.serialize(yaml),
        }
    }
}

/// A dry run for the node's pool. With no `condition`, it takes one that is not the kubelet's, if the node has one.
pub fn text_for_node(node: &Node, condition: Option<&str>) -> String {
    let added = node.conditions.iter().map(|condition| &*condition.kind).find(|kind| healthy_status(kind).is_none());
    let kind = condition.or(added).unwrap_or("Ready");
    let names_a_fault = ["Pressure", "Unavailable", "Problem", "Error", "Unhealthy", "Frequent", "Corrupt", "NotReady"];
    let guess = if names_a_fault.iter().any(|word| kind.contains(word)) { Status::False } else { Status::True };
    let need = serde_json::json!({"type": kind, "requiredStatus": healthy_status(kind).unwrap_or(guess)});

    let mut keys = POOL_LABELS.into_iter().chain(["kubernetes.io/os", "kubernetes.io/hostname"]);
    let (key, value) =
        keys.find_map(|key| Some((key, &**node.labels.get(key)?))).unwrap_or(("kubernetes.io/os", "linux"));
    let name = kebab(kind.rsplit('/').next().unwrap_or(kind));
    let manifest = serde_json::json!({
        "metadata": {"name": name},
        "spec": {
            "conditions": [need],
            "taint": {"key": format!("{READINESS_PREFIX}{name}"), "effect": Effect::NoSchedule},
            "enforcementMode": Mode::Continuous,
            "nodeSelector": {"matchLabels": {key: value}},
            "dryRun": true,
        },
    });
    serde_json::from_value(manifest).map(|rule| text_of_rule(&rule)).unwrap_or_default()
}

/// `CSIDriverReady` becomes `csi-driver-ready`.
fn kebab(name: &str) -> String {
    let letters: Vec<_> = name.chars().collect();
    let mut words = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(char::is_ascii_lowercase);
        if letter.is_ascii_uppercase() && (is_lower(at.wrapping_sub(1)) || is_lower(at + 1)) {
            words.push('-');
        }
        words.push(letter.to_ascii_lowercase());
    }
    slug(&words)
}
