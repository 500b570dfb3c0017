//! One run: a spell of changes and faults, then calm, then the deletion of every rule.

use std::{sync::Arc, time::Duration};

use http::Method;
use nodegate::{controller::Election, demo::Backup};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    fleet::{Fleet, NODE_NAMES, draw_skew},
    network::{LATEST_LANDING_MILLIS, MISHAPS, Mishap, Weather},
    oracle,
    replica::Replica,
    rules::{RULE_NAMES, Rule},
    world::{Outcome, RULES, Tracing, World, text},
};

const STEPS: usize = 40;
/// How long the controllers get to put things right once the faults are over.
const RECOVERY: f64 = 240.0;
/// The cluster is at rest when this many checks in a row, 4 s apart, find nothing wrong.
const CALM_CHECKS: usize = 3;

struct Story {
    world: Arc<World>,
    fleet: Fleet,
    replicas: [Replica; 2],
    backup: Option<Backup>,
}

pub async fn play(seed: u64, tracing: Tracing) -> Outcome {
    let mut story = Story::begin(World::new(seed, tracing));
    for _ in 0..STEPS {
        story.step().await;
        let pause = story.world.up_to(story.world.pick(&[10, 10, 300, 2000, 6000]));
        story.wait(pause).await;
    }
    story.end_faults();
    story.await_rest().await;
    for name in RULE_NAMES {
        story.delete_rule(name);
    }
    story.await_rest().await;
    std::mem::take(&mut *story.world.outcome.lock())
}

impl Story {
    fn begin(world: Arc<World>) -> Self {
        let lease_in = |namespace: &str| Election::Lease { namespace: Some(namespace.into()) };
        let second = match world.dice().u8(..10) {
            0..6 => lease_in("default"),
            6..9 => lease_in("kube-public"),
            _ => Election::Guest,
        };
        let lease_list_forbidden = second == lease_in("default") && world.chance(30);
        let replicas = [("left", lease_in("default")), ("right", second)].map(|(name, election)| {
            let mut replica = Replica::new(name, election, draw_skew(&world));
            replica.weather.lock().lease_list_forbidden = lease_list_forbidden;
            replica.start(&world);
            replica
        });
        let mut story = Self { world, fleet: Fleet::default(), replicas, backup: None };
        Fleet::add_outsider(&story.world);
        for name in &NODE_NAMES[1..] {
            story.fleet.join(&story.world, name);
        }
        oracle::take_census(&story.world);
        story.stir_rule(RULE_NAMES[0]);
        story
    }

    async fn step(&mut self) {
        let world = self.world.clone();
        let roll = world.dice().u8(..100);
        match roll {
            0..35 => {
                self.fleet.stir(&world, world.pick(&NODE_NAMES));
                oracle::take_census(&world);
            }
            35..43 => self.fleet.storm(&world),
            43..63 => self.stir_rule(world.pick(&RULE_NAMES)),
            63..80 => self.change_weather(),
            80..92 => self.stir_replica(),
            92..95 => self.hand_over_in_a_storm().await,
            95..97 => {
                world.log(|| "etcd is backed up".into());
                self.backup = Some(world.server.back_up());
            }
            97..99 => self.restart_server().await,
            _ => {
                world.log(|| "the server forgets its history".into());
                world.server.forget_history();
            }
        }
    }

    /// Time passes, and the reporters beat.
    async fn wait(&mut self, span: Duration) {
        let end = Instant::now() + span;
        while Instant::now() < end {
            sleep((end - Instant::now()).min(Duration::from_secs(4))).await;
            self.fleet.beat(&self.world);
        }
        if let Some(replica) = self.replicas.iter().find(|replica| replica.has_died()) {
            self.world.violate(format!("{} has died", replica.name));
        }
    }

    fn stir_rule(&mut self, name: &'static str) {
        let (world, path) = (&self.world, format!("{RULES}/{name}"));
        let stored = world.get(&path);
        world.oracle.lock().rule_changed.insert(name, world.now());
        if stored.is_null() {
            let number = world.oracle.lock().rules.len();
            let (mut rule, dry_run) = (Rule::draw(world, name, number), world.chance(15));
            rule.uid = text(&world.send(Method::POST, RULES, &rule.manifest(world, dry_run))["metadata"]["uid"]).into();
            world.log(|| format!("created, with dryRun {dry_run}: {rule:?}"));
            if world.chance(30) {
                Fleet::forge_note(world, &rule.uid);
            }
            world.oracle.lock().rules.push(rule);
        } else if stored["spec"]["dryRun"] == true || world.chance(30) {
            let dry_run = stored["spec"]["dryRun"] != true;
            world.log(|| format!("rule {name}: dryRun {dry_run}"));
            world.send(Method::PATCH, &path, &json!({"spec": {"dryRun": dry_run}}));
        } else {
            self.delete_rule(name);
        }
    }

    fn delete_rule(&self, name: &'static str) {
        self.world.log(|| format!("rule {name} is deleted"));
        self.world.oracle.lock().rule_changed.insert(name, self.world.now());
        self.world.send(Method::DELETE, &format!("{RULES}/{name}"), &Value::Null);
    }

    /// More often than not, the leader.
    fn victim(&mut self) -> &mut Replica {
        let leader = self.replicas.iter().position(Replica::is_leading);
        let index = match leader {
            Some(leader) if self.world.chance(40) => leader,
            _ => self.world.pick(&[0, 1]),
        };
        &mut self.replicas[index]
    }

    fn change_weather(&mut self) {
        let world = self.world.clone();
        let lag = |percent| if world.chance(percent) { world.up_to(8000) } else { Duration::ZERO };
        let replica = self.victim();
        let mut weather = replica.weather.lock();
        *weather = Weather {
            mishap: world.chance(60).then(|| (world.pick(&MISHAPS), world.pick(&[10, 50, 100]))),
            only_node_writes: world.chance(65),
            node_watch_lag: lag(50),
            rule_watch_lag: lag(20),
            node_watch_forbidden: world.chance(4),
            lease_list_forbidden: weather.lease_list_forbidden,
        };
        world.log(|| format!("{}: {weather:?}", replica.name));
    }

    fn stir_replica(&mut self) {
        let world = self.world.clone();
        let replica = self.victim();
        if !replica.is_running() {
            return replica.start(&world);
        }
        let roll = world.dice().u8(..10);
        match roll {
            0..2 => {
                world.log(|| format!("{} crashes", replica.name));
                replica.crash();
            }
            2..6 => {
                world.log(|| format!("{} is told to stop", replica.name));
                replica.stop();
            }
            6..8 => {
                let span = world.up_to(world.pick(&[3000, 12_000, 25_000]));
                world.log(|| format!("{} is paused for {span:?}", replica.name));
                replica.pause(span);
            }
            _ => {
                *replica.skew.lock() = draw_skew(&world);
                world.log(|| format!("{}'s clock is set, and is ahead by {}", replica.name, replica.skew.lock()));
            }
        }
        if !replica.is_running() && world.chance(70) {
            replica.start(&world);
        }
    }

    /// What makes a hand-over hard, all at once, since chance alone seldom brings it together.
    async fn hand_over_in_a_storm(&mut self) {
        let world = self.world.clone();
        let Some(leader) = self.replicas.iter().position(Replica::is_leading) else { return };
        let crashes = world.chance(50);
        world.log(|| format!("{} leaves in a storm; it crashes: {crashes}", self.replicas[leader].name));
        self.replicas[1 - leader].weather.lock().node_watch_lag = Duration::from_secs(6);
        {
            let mut weather = self.replicas[leader].weather.lock();
            weather.mishap = crashes.then_some((Mishap::LandsLate(LATEST_LANDING_MILLIS), 100));
            weather.only_node_writes = true;
        }
        self.fleet.storm(&world);
        sleep(Duration::from_millis(50)).await;
        if crashes {
            self.replicas[leader].crash();
        } else {
            self.replicas[leader].stop();
        }
        for name in RULE_NAMES.into_iter().filter(|_| world.chance(60)) {
            self.delete_rule(name);
        }
        // With no heartbeats, each of which would make a late write conflict.
        sleep(Duration::from_secs(if crashes { 20 } else { 3 })).await;
        self.replicas[leader].start(&world);
    }

    /// With a restore of etcd, if there is a backup.
    async fn restart_server(&mut self) {
        let world = &self.world;
        world.log(|| "the server stops".into());
        world.uptime.lock().cancel();
        sleep(Duration::from_secs(1) + world.up_to(world.pick(&[2000, 14_000]))).await;
        if let Some(backup) = &self.backup {
            world.log(|| "etcd is restored".into());
            world.server.roll_back(backup);
            world.oracle.lock().rule_changed = RULE_NAMES.map(|name| (name, world.now())).into();
            world.oracle.lock().restored = world.now();
            oracle::take_census(world);
        }
        *world.uptime.lock() = CancellationToken::new();
    }

    /// One fault may last, since the other replica can work around it.
    fn end_faults(&mut self) {
        let world = self.world.clone();
        world.log(|| "the faults end".into());
        for replica in &mut self.replicas {
            let lease_list_forbidden = replica.weather.lock().lease_list_forbidden;
            *replica.weather.lock() = Weather { lease_list_forbidden, ..Weather::default() };
            if !replica.is_running() {
                replica.start(&world);
            }
        }
        if world.chance(10) {
            let replica = self.victim();
            world.log(|| format!("{} may never watch nodes again", replica.name));
            replica.weather.lock().node_watch_forbidden = true;
        }
    }

    async fn await_rest(&mut self) {
        let (deadline, mut calm) = (self.world.now() + RECOVERY, 0);
        while calm < CALM_CHECKS {
            self.wait(Duration::from_secs(4)).await;
            match oracle::unrest(&self.world, &self.fleet) {
                None => calm += 1,
                Some(problem) if self.world.now() > deadline => {
                    return self.world.violate(format!("at rest, {problem}"));
                }
                Some(_) => calm = 0,
            }
        }
    }
}
