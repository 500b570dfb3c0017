//! Whether one condition is a typo for another. It is stricter than `suggest`, as a wrong guess here ends up in a rule.

use crate::{analysis::reporters::KUBELET_CONDITIONS, model::keystrokes};

/// Ordered from nearest to farthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    /// This many keystrokes apart, leaving case and the domain aside.
    Typo(usize),
    /// `XReady` and `XNotReady`: few keystrokes apart, and no typo to correct blindly.
    Opposite,
}

/// Longer than any condition type or label that Kubernetes takes.
const LONGEST: usize = 320;

pub fn similarity(wanted: &str, found: &str) -> Option<Similarity> {
    if wanted.len().max(found.len()) > LONGEST {
        return None;
    }
    // `example.com/Ready` is not the kubelet's.
    if wanted.contains('/') && KUBELET_CONDITIONS.contains(&found) {
        return None;
    }
    let [a, b] = [wanted, found].map(|name| name.rsplit('/').next().unwrap_or(name).to_lowercase());
    if negates(&a, &b) || negates(&b, &a) {
        return Some(Similarity::Opposite);
    }
    // A shared ending says nothing: CNIReady is no typo for CSIReady.
    let (a, b) = a.strip_suffix("ready").zip(b.strip_suffix("ready")).unwrap_or((&a, &b));
    let distance = keystrokes(a, b);
    let swapped = distance == 1 && sorted(a) == sorted(b);
    (swapped || distance <= (a.len().max(b.len()) / 4).min(2)).then_some(Similarity::Typo(distance))
}

fn sorted(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.sort_unstable();
    bytes
}

fn negates(longer: &str, shorter: &str) -> bool {
    let mut negations = ["not", "non", "no", "un", "dis"].into_iter().flat_map(|word| longer.match_indices(word));
    negations.any(|(at, word)| [&longer[..at], &longer[at + word.len()..]].concat() == shorter)
}

#[cfg(test)]
mod tests {
    use super::{
        Similarity::{Opposite, Typo},
        similarity,
    };

    #[test]
    fn tells_typos_from_opposites_and_from_strangers() {
        for (wanted, found, expected) in [
            ("CsiReady", "CSIReady", Some(Typo(0))),
            ("CalicoReady", "projectcalico.org/CalicoReady", Some(Typo(0))),
            ("CalicoRedy", "CalicoReady", Some(Typo(1))),
            ("CINReady", "CNIReady", Some(Typo(1))),
            ("a.io/NetwrokReady", "a.io/NetworkReady", Some(Typo(1))),
            ("GPUReady", "GPUNotReady", Some(Opposite)),
            ("NetworkAvailable", "NetworkUnavailable", Some(Opposite)),
            ("a.io/DiskUnhealthy", "a.io/DiskHealthy", Some(Opposite)),
            ("CNIReady", "CSIReady", None),
            ("GPUReady", "Ready", None),
            ("example.com/Ready", "Ready", None),
            ("example.com/CNIReady", "example.com/DNSReady", None),
        ] {
            assert_eq!(similarity(wanted, found), expected, "{wanted} and {found}");
        }
    }
}
