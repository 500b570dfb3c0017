//! Recordings: what goes in comes out, within limits, whatever happens to the files.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use chrono::TimeDelta;
use nodegate::{
    cluster::{self, Access, Api},
    demo::{self, Fleet},
    model::{Cluster, Kind, Knowledge, Time},
    recording::{Export, Folder, Limits, Memory, Player, Recorder, Recording, RecordingError, Sink},
};
use serde_json::json;

use crate::{
    churn::{Churn, agent_rule, start},
    support::{assert_same, assert_survives_recording, command, finish},
};

fn minutes(count: i64) -> Time {
    start() + TimeDelta::minutes(count)
}

/// Records these hours of a small cluster, and returns the cluster at every 40th change.
fn record(sink: impl Sink, hours: &[i64]) -> Vec<(Time, Cluster)> {
    let (mut churn, mut recorder, mut seen) = (Churn::new(30, 120, 1), Recorder::new(sink, "prod"), Vec::new());
    for (index, &hour) in hours.iter().enumerate() {
        churn.hour(hour, |cluster, at| {
            recorder.observe(cluster, at).and_then(|()| recorder.flush()).unwrap();
            seen.push((at, cluster.clone()));
        });
        if hours.get(index + 1) != Some(&(hour + 1)) {
            recorder.close().unwrap();
        }
    }
    seen.into_iter().step_by(40).collect()
}

fn folder_of(hours: &[i64]) -> (tempfile::TempDir, Vec<(Time, Cluster)>) {
    let folder = tempfile::tempdir().unwrap();
    let seen = record(Folder::open(folder.path(), "prod", Limits::default()).unwrap(), hours);
    (folder, seen)
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|own| own == "ngr"));
    files.sort();
    files
}

fn player(path: &Path) -> Player {
    Player::new(Recording::open(path).unwrap(), Knowledge::default())
}

#[tokio::test]
async fn every_object_of_the_demo_comes_back_equal() {
    let memory = demo::still(Fleet::default(), start()).await.unwrap();
    assert_survives_recording(
        &cluster::snapshot(&Api::from_client(memory.client(), Access::ReadOnly), &Kind::watched()).await,
    );
}

#[test]
fn any_moment_comes_back_in_any_order() {
    let (folder, mut seen) = folder_of(&[0, 1, 2, 5]);
    fastrand::Rng::with_seed(1).shuffle(&mut seen);
    let mut player = player(folder.path());
    assert!(seen.len() > 30);
    seen.iter().for_each(|(at, cluster)| assert_same(&player.at(*at).unwrap(), cluster));
}

#[test]
fn a_time_that_was_not_recorded_is_refused_and_a_gap_is_told() {
    let (folder, _) = folder_of(&[0, 5]);
    let mut player = player(folder.path());
    let refusal = |player: &mut Player, at| player.at(minutes(at)).unwrap_err().to_string();
    assert_eq!(refusal(&mut player, 90), "nothing was recorded from 2027-01-01T01:00:00Z to 2027-01-01T05:00:00Z");
    assert!(refusal(&mut player, -1).starts_with("the recording covers 2027-01-01T00:00:00Z to 2027-01-01T06:00:00Z"));
    let gaps = player.recording().history(&Knowledge::default(), None, minutes(360)).unwrap().coverage.gaps;
    assert_eq!(Vec::from_iter(gaps.iter().map(|gap| (gap.from, gap.to))), [(minutes(60), minutes(300))]);
}

#[test]
fn steps_visit_the_same_changes_both_ways() {
    let (folder, _) = folder_of(&[0, 1]);
    let mut player = player(folder.path());
    let forward: Vec<_> = std::iter::successors(Some(start()), |at| player.next_change(*at).unwrap()).skip(1).collect();
    let mut back: Vec<_> =
        std::iter::successors(Some(minutes(120)), |at| player.previous_change(*at).unwrap()).skip(1).collect();
    back.reverse();
    assert!(forward.len() >= 12, "{forward:?}");
    assert_eq!(forward, back);
}

#[test]
fn an_export_has_its_span_and_nothing_else() {
    let (folder, seen) = folder_of(&[0, 1, 3]);
    let (file, span) = (folder.path().join("ticket"), (minutes(50), minutes(200)));
    let output = Export::to(Export::create(&file).unwrap());
    Recording::open(folder.path()).unwrap().export(span.0, span.1, output, &file).unwrap();
    let mut player = player(&file);
    assert!(Recording::is_at(&file));
    assert_eq!((player.recording().span(), player.recording().context().as_deref()), (span, Some("prod")));
    let within = seen.iter().filter(|(at, _)| (span.0..span.1).contains(at));
    assert!(within.map(|(at, cluster)| assert_same(&player.at(*at).unwrap(), cluster)).count() > 10);
    assert!(matches!(player.at(minutes(150)), Err(RecordingError::InGap { .. })));
}

#[test]
fn files_are_private_and_a_folder_has_one_writer_and_one_cluster() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("new");
    let sink = Folder::open(&path, "prod", Limits::default()).unwrap();
    assert!(matches!(Folder::open(&path, "prod", Limits::default()), Err(RecordingError::Taken(_))));
    record(sink, &[0]);
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&path), mode(&files(&path)[0])), (0o700, 0o600));
    // A child that another test is starting holds the lock's descriptor until it has started.
    let other = std::iter::repeat_with(|| Folder::open(&path, "staging", Limits::default()).err());
    let refusal = other.flatten().find(|error| !matches!(error, RecordingError::Taken(_)));
    assert!(matches!(refusal, Some(RecordingError::OtherCluster { .. })));
}

#[test]
fn the_oldest_goes_past_either_limit_and_no_other_file_does() {
    let hours: Vec<_> = (0..8).collect();
    for limits in
        [Limits { age: TimeDelta::hours(4), ..Limits::default() }, Limits { bytes: 40_000, ..Limits::default() }]
    {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("ticket.ngr"), "").unwrap();
        let seen = record(Folder::open(folder.path(), "prod", limits).unwrap(), &hours);
        let mut player = player(folder.path());
        let (from, until) = player.recording().span();
        assert!(from >= minutes(120) && from < minutes(450) && until == minutes(480), "{limits:?} kept from {from}");
        assert!(files(folder.path()).iter().map(|file| fs::metadata(file).unwrap().len()).sum::<u64>() <= limits.bytes);
        assert!(folder.path().join("ticket.ngr").exists());
        seen.last().into_iter().for_each(|(at, cluster)| assert_same(&player.at(*at).unwrap(), cluster));
    }
}

#[test]
fn damage_costs_only_its_own_piece_and_is_told() {
    let (folder, seen) = folder_of(&[0, 1, 2]);
    let second = &files(folder.path())[1];
    let mut bytes = fs::read(second).unwrap();
    let in_its_changes = bytes.len() - 50;
    bytes[in_its_changes] ^= 1;
    fs::write(second, bytes).unwrap();
    let mut player = player(folder.path());
    for (at, cluster) in &seen {
        match player.at(*at).unwrap() {
            played if (minutes(60)..minutes(120)).contains(at) => assert!(played.replay.unwrap().damaged.is_some()),
            played => assert_same(&played, cluster),
        }
    }
    let gaps = player.recording().history(&Knowledge::default(), None, minutes(180)).unwrap().coverage.gaps;
    assert_eq!(Vec::from_iter(gaps.iter().map(|gap| &*gap.cause)), ["the recording is damaged"]);
}

#[test]
fn history_names_a_spoilt_snapshot_a_cut_file_and_one_that_cannot_be_read() {
    type Spoil = fn(&mut Vec<u8>);
    let cases: [(Spoil, &str); 3] = [
        (|bytes| bytes[200] ^= 1, "the recording is damaged at 2027-01-01T00:00:00Z"),
        (|bytes| bytes.truncate(bytes.len() - 5), "the recording is damaged at "),
        (|bytes| bytes.fill(7), ".ngr cannot be read"),
    ];
    for (spoil, told) in cases {
        let (folder, _) = folder_of(&[0, 1]);
        let first = &files(folder.path())[0];
        let mut bytes = fs::read(first).unwrap();
        spoil(&mut bytes);
        fs::write(first, bytes).unwrap();
        let history = Recording::open(folder.path()).unwrap().history(&Knowledge::default(), None, minutes(120));
        let unread = history.unwrap().coverage.unread;
        assert!(unread.len() == 1 && unread[0].contains(told), "{unread:?}");
    }
}

/// Takes only part of what it is given between these writes, as a disk does when it fills.
struct Filling(Memory, usize, std::ops::Range<usize>);

impl Sink for Filling {
    fn begin(&mut self, from: Time) -> io::Result<()> {
        self.0.begin(from)
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.1 += 1;
        let is_full = self.2.contains(&self.1);
        self.0.write(offset, if is_full { &bytes[..bytes.len() / 2] } else { bytes })?;
        if is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn end(&mut self) -> io::Result<()> {
        self.0.end()
    }
}

#[test]
fn a_full_disk_loses_nothing_that_was_written_and_recording_goes_on_after_it() {
    let memory = Memory::default();
    let (mut recorder, mut seen) = (Recorder::new(Filling(memory.clone(), 0, 100..120), "prod"), Vec::new());
    Churn::new(30, 120, 1).hour(0, |cluster, at| {
        let outcome = recorder.observe(cluster, at).and_then(|()| recorder.flush());
        seen.push((at, cluster.clone(), outcome.is_ok()));
    });
    let mut player = Player::new(memory.recording().unwrap(), Knowledge::default());
    assert_eq!(seen.iter().filter(|(.., was_written)| !was_written).count(), 20);
    for (at, cluster, _) in seen.iter().filter(|(.., was_written)| *was_written) {
        assert_same(&player.at(*at).unwrap(), cluster);
    }
}

fn first_format() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/history/format-1.ngr")
}

/// The file is never made again: it stands for those that users have. It is an export of the demo's past.
#[tokio::test]
async fn a_recording_of_the_first_format_opens_whole() {
    let home = tempfile::tempdir().unwrap();
    let run = async |words: &[&str]| finish(command(home.path()).args(words).arg("--from").arg(first_format())).await;
    insta::assert_snapshot!(run(&["history"]).await.out);
    let status = run(&["status", "-o", "json"]).await.json();
    assert_eq!((status["nodes"].as_array().unwrap().len(), status["rules"].as_array().unwrap().len()), (44, 6));
    assert!(!status.to_string().contains("damaged-recording"));
}

/// Each frame's place, the length of its payload, and its records.
fn frames(bytes: &[u8]) -> Vec<(usize, usize, Vec<u8>)> {
    let starts = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"\xF5NGR\x01"));
    let frames = starts.map(|at| {
        let length = u32::from_le_bytes(bytes[at + 22..at + 26].try_into().unwrap()) as usize;
        (at, length, zstd::decode_all(&bytes[at + 34..at + 34 + length]).unwrap_or_default())
    });
    frames.collect()
}

fn reseal(header: &mut [u8]) {
    let checksum = crc32fast::hash(&header[..30]);
    header[30..34].copy_from_slice(&checksum.to_le_bytes());
}

#[test]
fn a_later_format_is_refused_by_name() {
    let (folder, mut bytes) = (tempfile::tempdir().unwrap(), fs::read(first_format()).unwrap());
    let at = frames(&bytes)[0].0;
    bytes[at + 4] = 2;
    reseal(&mut bytes[at..]);
    fs::write(folder.path().join("a.ngr"), bytes).unwrap();
    assert!(matches!(Recording::open(folder.path()), Err(RecordingError::Newer { version: 2, .. })));
}

/// Most rounds put right the checksums, so that the damage reaches the decoder. `NODEGATE_ROUNDS` runs more of them.
#[test]
fn no_bytes_make_the_reader_panic() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), fs::read(first_format()).unwrap());
    let (file, frames, rule) = (folder.path().join("a.ngr"), frames(&whole), agent_rule("NoExecute", json!({})));
    let rounds = std::env::var("NODEGATE_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let mut opened = 0;
    for seed in 0..rounds {
        let (mut dice, mut bytes) = (fastrand::Rng::with_seed(seed), whole.clone());
        let (at, length, mut records) = frames[dice.usize(..frames.len())].clone();
        let mut spoil = |bytes: &mut [u8]| {
            for _ in 0..dice.usize(1..4).min(bytes.len()) {
                bytes[dice.usize(..bytes.len())] = dice.u8(..);
            }
        };
        match seed % 6 {
            0 => spoil(&mut bytes),
            1 => bytes.truncate(at + length / 2),
            2 => spoil(&mut bytes[at + 5..at + 30]),
            _ => {
                spoil(&mut records);
                let payload = zstd::bulk::compress(&records, 1).unwrap();
                bytes[at + 22..at + 26].copy_from_slice(&(payload.len() as u32).to_le_bytes());
                bytes[at + 26..at + 30].copy_from_slice(&crc32fast::hash(&payload).to_le_bytes());
                bytes.splice(at + 34..at + 34 + length, payload);
            }
        }
        if seed % 6 >= 2 {
            reseal(&mut bytes[at..]);
        }
        fs::write(&file, bytes).unwrap();
        let Ok(recording) = Recording::open(&file) else { continue };
        let (knowledge, (from, until)) = (Knowledge::default(), recording.span());
        recording.history(&knowledge, None, until).unwrap();
        recording.backtest(&rule, &knowledge, until).unwrap();
        let mut player = Player::new(recording, knowledge);
        player.next_change(from).unwrap();
        nodegate::analysis::findings(&player.at(until).unwrap(), until);
        opened += 1;
    }
    assert!(opened > rounds / 2);
}
