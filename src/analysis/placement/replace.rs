//! Places many pods one after another, each taking room from the next.

use std::{cmp::Reverse, collections::VecDeque, rc::Rc};

use foldhash::{HashMap, HashSet};

use super::{Demand, Fleet, Obstacles, Reach, Ties};
use crate::model::{Pod, Shape, Unmodelled};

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
}

/// What has been learnt about one set of eligible nodes and one size of pod.
struct Round {
    /// The nodes that may still have room. Taking them in turn spreads pods, as the scheduler does.
    queue: VecDeque<u32>,
    /// Pods with these ties went round once and found no place.
    hopeless: HashSet<Ties>,
    /// By priority: whether some node has pods that could be preempted.
    preemptible: HashMap<i32, bool>,
}

impl<'a> Fleet<'a> {
    /// A landing for each batch, in the same order.
    pub fn place_all(&mut self, batches: &[Batch<'a>]) -> Vec<Landing> {
        let mut open = HashMap::default();
        let mut work: Vec<_> = (batches.iter().enumerate())
            .map(|(i, batch)| {
                let reach = self.reach(batch.pod);
                // Keeping the reach keeps its address from being used again.
                let (_, nodes) = open.entry(Rc::as_ptr(&reach)).or_insert_with(|| (reach.clone(), open_nodes(&reach)));
                (i, Rc::clone(nodes))
            })
            .collect();
        // The scheduler's order is not known beyond priority. The hardest go first, so that a pod is not called
        // stranded for room that an easier one could have left it.
        work.sort_by_key(|(i, open)| {
            let shape: &Shape = &batches[*i].pod.shape;
            let (doubtful, follows) = (!shape.unmodelled.is_empty(), !shape.pod_affinity.is_empty());
            (Reverse(shape.priority), doubtful, follows, open.len(), Reverse(&shape.requests))
        });

        let mut landings = vec![Landing::default(); batches.len()];
        let mut rounds = HashMap::default();
        let mut size = None;
        for (i, open) in work {
            let Batch { pod, size: wanted } = batches[i];
            // Equal requests come together, so the rounds of other sizes are done with.
            if size.replace(&pod.shape.requests) != Some(&pod.shape.requests) {
                rounds.clear();
            }
            let demand = self.demand(&pod.shape);
            let round = rounds.entry(Rc::as_ptr(&open)).or_insert_with(|| Round {
                queue: open.to_vec().into(),
                hopeless: HashSet::default(),
                preemptible: HashMap::default(),
            });
            let ties = self.neighbours.ties(pod);
            let placed = (0..wanted).take_while(|_| self.place(pod, &demand, &ties, round)).count();
            let hope = if placed == wanted { None } else { self.hope(&pod.shape, &open, round) };
            landings[i] = Landing { placed, doubts: self.doubts(pod), hope };
        }
        landings
    }

    fn place(&mut self, pod: &Pod, demand: &Demand, ties: &Ties, round: &mut Round) -> bool {
        if round.queue.is_empty() || round.hopeless.contains(ties) {
            return false;
        }
        for _ in 0..round.queue.len() {
            let Some(turn) = round.queue.pop_front() else { break };
            let at = turn as usize;
            if self.short_of(demand, at).is_some() {
                continue;
            }
            let node = self.slots[at].node;
            if self.neighbours.is_repelled(ties, node) || self.neighbours.lacks_company(ties, node) {
                round.queue.push_back(turn);
                continue;
            }
            demand.iter().for_each(|&(column, amount)| self.free[column][at] -= amount);
            self.neighbours.settle(ties, node);
            // Pods that want company would go round the whole fleet to come back here.
            if pod.shape.pod_affinity.is_empty() {
                round.queue.push_back(turn)
            } else {
                round.queue.push_front(turn)
            }
            return true;
        }
        round.hopeless.insert(ties.clone());
        false
    }

    fn hope(&self, shape: &Shape, open: &[u32], round: &mut Round) -> Option<Unmodelled> {
        if shape.unmodelled.contains(&Unmodelled::Scheduler) {
            return Some(Unmodelled::Scheduler);
        }
        let could_preempt = || open.iter().any(|&at| self.slots[at as usize].could_be_preempted_by(shape));
        (shape.preempts && *round.preemptible.entry(shape.priority).or_insert_with(could_preempt))
            .then_some(Unmodelled::Preemption)
    }
}

fn open_nodes(reach: &Reach) -> Rc<[u32]> {
    reach.iter().filter(|(_, access)| Obstacles::are_none(*access)).map(|(at, _)| *at as u32).collect()
}
