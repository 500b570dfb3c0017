//! Places many pods one after another, each taking room from the next.

use std::{cmp::Reverse, collections::VecDeque, rc::Rc};

use foldhash::{HashMap, HashSet};

use super::{Class, Fleet, Needs, Obstacles, VolumeObstacle, spread::Domains};
use crate::model::{Pod, Str, Unmodelled};

/// A spread with more domains than this is no help in finding a node.
const MOST_LANES: usize = 64;

/// So many pods like this one.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub pod: &'a Pod,
    pub size: usize,
}

/// How a batch fared.
#[derive(Clone, Debug, Default)]
pub struct Landing {
    pub placed: usize,
    /// Why those that were placed might not be.
    pub doubts: Vec<Unmodelled>,
    /// Why those that were not placed might be.
    pub hope: Option<Unmodelled>,
    /// Why those that were not placed were not.
    pub hindrance: Hindrance,
    /// The zone or the node of its volume.
    pub volume_place: Option<Str>,
}

/// What most narrows the choice of nodes for a replacement that finds none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hindrance {
    /// None of the nodes that it may use is open.
    #[default]
    NoOpenNode,
    Volume,
    Spread,
    Affinity,
    HostPort,
    Room,
}

/// What has been learnt about one set of open nodes and one size of pod.
struct Round<'a> {
    /// The nodes that may still have room, by the domain of a spread. Taking them in turn spreads pods, as the
    /// scheduler does.
    lanes: Vec<VecDeque<u32>>,
    next_lane: usize,
    /// Pods of these classes went round once and found no place.
    hopeless: HashMap<Class<'a>, Hindrance>,
    /// By priority: whether some node has pods that could be preempted.
    preemptible: HashMap<i32, bool>,
}

impl Round<'_> {
    fn new(open: &[u32], domains: Option<&Domains>) -> Self {
        let mut lanes = vec![VecDeque::new(); domains.map_or(1, |domains| domains.len)];
        for &at in open {
            if let Some(lane) = domains.map_or(Some(0), |domains| domains.of_slot[at as usize]) {
                lanes[lane as usize].push_back(at);
            }
        }
        Self { lanes, next_lane: 0, hopeless: HashMap::default(), preemptible: HashMap::default() }
    }
}

impl<'a> Fleet<'a> {
    /// A landing for each batch, in the same order.
    pub fn place_all(&mut self, batches: &[Batch<'a>]) -> Vec<Landing> {
        let mut open = HashMap::default();
        let mut work = Vec::with_capacity(batches.len());
        for (i, batch) in batches.iter().enumerate() {
            let needs = self.needs(batch.pod);
            // `work` keeps the reach, so its address is not used again.
            let nodes = open.entry((Rc::as_ptr(&needs.reach), needs.volumes.whereabouts()));
            let nodes = Rc::clone(nodes.or_insert_with(|| self.open_nodes(&needs)));
            work.push((i, needs, nodes));
        }
        // The scheduler's order is not known beyond priority. The hardest go first, so that a pod is not called
        // stranded for room that an easier one could have left it.
        let mut order: Vec<_> = work.iter().collect();
        order.sort_by_key(|(_, needs, open)| {
            let shape = &needs.pod.shape;
            let (doubtful, follows) = (!needs.doubts.is_empty(), !shape.pod_affinity.is_empty());
            (Reverse(shape.priority), doubtful, follows, open.len(), Reverse(&needs.demand))
        });

        let mut landings = vec![Landing::default(); batches.len()];
        let (mut rounds, mut size) = (HashMap::default(), None);
        for (i, needs, open) in order {
            // Equal requests come together, so the rounds of other sizes are done with.
            if size.replace(&needs.demand) != Some(&needs.demand) {
                rounds.clear();
            }
            let spread = self.spreads.coarsest(&needs.spread).filter(|(_, domains)| domains.len <= MOST_LANES);
            let (constraint, domains) = spread.unzip();
            let round = rounds.entry((Rc::as_ptr(open), domains.as_ref().map(Rc::as_ptr)));
            let round = round.or_insert_with(|| Round::new(open, domains.as_deref()));
            let mut landing = Landing { doubts: needs.doubts.clone(), ..Landing::default() };
            while landing.placed < batches[*i].size {
                if let Err(hindrance) = self.place(needs, constraint, round) {
                    landing.hindrance = if open.is_empty() { self.why_none_is_open(needs) } else { hindrance };
                    landing.volume_place = needs.volumes.place().cloned();
                    landing.hope = self.hope(needs, open, landing.hindrance, round);
                    break;
                }
                landing.placed += 1;
            }
            landings[*i] = landing;
        }
        landings
    }

    /// Those that it tolerates, and on which its volumes can be mounted.
    fn open_nodes(&self, needs: &Needs<'a>) -> Rc<[u32]> {
        let is_open = |&&(at, access): &&(usize, Obstacles)| {
            access.are_none() && needs.volumes.are_mountable_on(self.slots[at].node)
        };
        let position = |&(at, _): &(usize, Obstacles)| at as u32;
        let Some(candidates) = needs.volumes.candidates(&self.slots) else {
            return needs.reach.iter().filter(is_open).map(position).collect();
        };
        let eligible = candidates.iter().filter_map(|at| needs.reach.binary_search_by_key(at, |(at, _)| *at).ok());
        eligible.map(|index| &needs.reach[index]).filter(is_open).map(position).collect()
    }

    fn why_none_is_open(&self, needs: &Needs) -> Hindrance {
        let has_volume = !needs.volumes.whereabouts().is_empty();
        if has_volume && needs.reach.iter().any(|(_, access)| access.are_none()) {
            Hindrance::Volume
        } else {
            Hindrance::NoOpenNode
        }
    }

    /// `constraint` is the spread by whose domains the round has its lanes.
    fn place(&mut self, needs: &Needs<'a>, constraint: Option<usize>, round: &mut Round<'a>) -> Result<(), Hindrance> {
        if needs.blocker.is_some() {
            return Err(Hindrance::Volume);
        }
        if !round.hopeless.is_empty()
            && let Some(hindrance) = round.hopeless.get(&needs.class())
        {
            return Err(*hindrance);
        }
        let mut hindrances = HashSet::default();
        for lane in (0..round.lanes.len()).map(|step| (round.next_lane + step) % round.lanes.len()).collect::<Vec<_>>()
        {
            let queue = &mut round.lanes[lane];
            if constraint.is_some_and(|index| !self.spreads.allow_domain(&needs.spread, index, lane as u32)) {
                hindrances.extend((!queue.is_empty()).then_some(Hindrance::Spread));
            } else if self.place_in(needs, queue, &mut hindrances) {
                round.next_lane = lane + 1;
                return Ok(());
            }
        }
        let telling = [Hindrance::Spread, Hindrance::Affinity, Hindrance::HostPort, Hindrance::Volume];
        let hindrance = telling.into_iter().find(|hindrance| hindrances.contains(hindrance)).unwrap_or(Hindrance::Room);
        round.hopeless.insert(needs.class(), hindrance);
        Err(hindrance)
    }

    /// Notes in `hindrances` what kept it off the nodes that have room.
    fn place_in(&mut self, needs: &Needs<'a>, queue: &mut VecDeque<u32>, hindrances: &mut HashSet<Hindrance>) -> bool {
        for _ in 0..queue.len() {
            let Some(turn) = queue.pop_front() else { break };
            let at = turn as usize;
            if self.short_of(&needs.demand, at, &[]).is_some() {
                continue;
            }
            let obstacles = self.obstacles(needs, at, Obstacles::default());
            // Pods that want company would go round the whole fleet to come back here.
            if obstacles.are_none() && !needs.pod.shape.pod_affinity.is_empty() {
                queue.push_front(turn);
            } else {
                queue.push_back(turn);
            }
            hindrances.insert(match obstacles {
                _ if obstacles.are_none() => {
                    self.settle(needs, at);
                    return true;
                }
                Obstacles { spread: true, .. } => Hindrance::Spread,
                Obstacles { affinity: true, .. } | Obstacles { anti_affinity: true, .. } => Hindrance::Affinity,
                Obstacles { host_port: true, .. } => Hindrance::HostPort,
                Obstacles { volume: Some(VolumeObstacle::NoneToBind | VolumeObstacle::AttachLimit), .. } => {
                    Hindrance::Volume
                }
                _ => Hindrance::Room,
            });
        }
        false
    }

    fn hope(&self, needs: &Needs, open: &[u32], hindrance: Hindrance, round: &mut Round) -> Option<Unmodelled> {
        let shape = &needs.pod.shape;
        if shape.unmodelled.contains(&Unmodelled::Scheduler) {
            return Some(Unmodelled::Scheduler);
        }
        // Replicas have one priority, so they never preempt each other to even out their spread.
        let could_help = shape.preempts && needs.blocker.is_none() && hindrance != Hindrance::Spread;
        let could_preempt = || open.iter().any(|&at| self.slots[at as usize].could_be_preempted_by(shape));
        (could_help && *round.preemptible.entry(shape.priority).or_insert_with(could_preempt))
            .then_some(Unmodelled::Preemption)
    }
}
