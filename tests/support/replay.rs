//! Whether a recording gives back what it was given.

use nodegate::{
    model::{Cluster, Kind, Slim},
    recording::{Memory, Player, Recorder},
};

/// Records the cluster as one moment, and checks that playing it gives equal objects.
pub fn assert_survives_recording(cluster: &Cluster) {
    let (memory, now) = (Memory::default(), chrono::Utc::now());
    let mut recorder = Recorder::new(memory.clone(), "test");
    recorder.observe(cluster, now).and_then(|()| recorder.close()).unwrap();
    let played = Player::new(memory.recording().unwrap(), cluster.knowledge.clone()).at(now).unwrap();
    assert_same(&played, cluster);
}

#[track_caller]
pub fn assert_same(played: &Cluster, real: &Cluster) {
    assert_eq!(played.replay.unwrap().damaged, None);
    assert!(played.nodes.keys().eq(real.nodes.keys()));
    for (played, real) in played.nodes.values().zip(real.nodes.values()) {
        let mut expected = (**real).clone();
        (expected.version, expected.seen, expected.annotation_room) =
            (played.version.clone(), played.seen, played.annotation_room);
        for (condition, own) in expected.conditions.iter_mut().zip(&played.conditions) {
            (condition.heard, condition.flips, condition.revived) = (own.heard, own.flips.clone(), own.revived);
        }
        assert_eq!(**played, expected);
    }
    assert_eq!(played.pods.len(), real.pods.len());
    played.pods.iter().zip(real.pods.iter()).for_each(|(played, real)| assert_eq!(played, real));
    let rules =
        |cluster: &Cluster| Vec::from_iter(cluster.rules.values().map(|rule| (rule.slim(), rule.brakes.clone())));
    assert_eq!(rules(played), rules(real));
    assert_eq!(played.node_claims, real.node_claims);
    played.tables.changes(&real.tables, |kind, key, now| panic!("{kind:?} {key} came back as {now:?}"));
    for kind in Kind::watched() {
        assert_eq!(played.feed(kind).listed, real.feed(kind).listed, "{kind:?}");
    }
}
