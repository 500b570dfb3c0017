//! The memory that one server's connections share. Nobody waits for room: the longest idle connection gives way.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// What a connection is charged before it sends anything. This also bounds the number of open files.
const PER_CONNECTION: usize = 32 << 10;

pub struct MemoryBudget {
    limit: usize,
    accounts: Mutex<Accounts>,
}

#[derive(Default)]
struct Accounts {
    /// With the connections that have been told to close, until they have.
    total: usize,
    /// Counts up, to number the connections and to order their activity.
    clock: u64,
    by_id: BTreeMap<u64, Account>,
}

struct Account {
    peer: IpAddr,
    bytes: usize,
    /// When it was opened, or a request on it began or was answered. A trickle of bytes does not count.
    active: u64,
    evicted: CancellationToken,
}

/// One connection's part of a [`MemoryBudget`], which dropping it gives back.
pub struct Allowance {
    budget: Arc<MemoryBudget>,
    id: u64,
    /// Cancelled when the connection must close.
    pub evicted: CancellationToken,
}

impl MemoryBudget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, accounts: Mutex::default() })
    }

    pub fn admit(self: &Arc<Self>, peer: IpAddr) -> Allowance {
        let evicted = CancellationToken::new();
        let mut accounts = self.accounts.lock();
        let id = accounts.tick();
        accounts.by_id.insert(id, Account { peer, bytes: 0, active: id, evicted: evicted.clone() });
        drop(accounts);
        let share = Allowance { budget: self.clone(), id, evicted };
        share.charge(PER_CONNECTION);
        share
    }

    /// Frees a file for a process that has run out of them. False if there is no connection to close.
    pub fn evict_one(&self) -> bool {
        self.accounts.lock().next_to_go(self.limit).inspect(|account| account.evicted.cancel()).is_some()
    }
}

impl Accounts {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn staying(&self) -> impl Iterator<Item = &Account> {
        self.by_id.values().filter(|account| !account.evicted.is_cancelled())
    }

    /// A peer with several connections and most of the budget gives way first, so that it cannot push out the others.
    fn next_to_go(&self, limit: usize) -> Option<&Account> {
        let mut by_peer = BTreeMap::<IpAddr, (usize, usize)>::new();
        for account in self.staying() {
            let (connections, bytes) = by_peer.entry(account.peer).or_default();
            *connections += 1;
            *bytes += account.bytes;
        }
        let greedy = by_peer.into_iter().find(|(_, (connections, bytes))| *connections > 1 && *bytes > limit / 2);
        let greedy = greedy.map(|(peer, _)| peer);
        self.staying().min_by_key(|account| (Some(account.peer) != greedy, account.active))
    }

    /// The last connection stays whatever it holds, so that a page larger than the budget can still be served.
    fn make_room(&self, limit: usize) {
        while self.staying().map(|account| account.bytes).sum::<usize>() > limit && self.staying().count() > 1 {
            if let Some(account) = self.next_to_go(limit) {
                account.evicted.cancel();
            }
        }
    }
}

impl Allowance {
    /// Returns all that the connection has been charged.
    pub fn charge(&self, bytes: usize) -> usize {
        let accounts = &mut *self.budget.accounts.lock();
        let Some(account) = accounts.by_id.get_mut(&self.id) else { return 0 };
        account.bytes += bytes;
        let charged = account.bytes;
        accounts.total += bytes;
        if accounts.total > self.budget.limit {
            accounts.make_room(self.budget.limit);
        }
        charged
    }

    pub fn mark_active(&self) {
        let mut accounts = self.budget.accounts.lock();
        let now = accounts.tick();
        accounts.by_id.entry(self.id).and_modify(|account| account.active = now);
    }

    /// Whether the budget is overdrawn until evicted connections have closed.
    pub fn is_overdrawn(&self) -> bool {
        let accounts = self.budget.accounts.lock();
        accounts.total > self.budget.limit && accounts.by_id.len() > 1
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        let mut accounts = self.budget.accounts.lock();
        if let Some(account) = accounts.by_id.remove(&self.id) {
            accounts.total -= account.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peer(number: u8) -> IpAddr {
        [127, 0, 0, number].into()
    }

    fn evicted(shares: &[Allowance]) -> Vec<bool> {
        shares.iter().map(|share| share.evicted.is_cancelled()).collect()
    }

    #[test]
    fn the_longest_idle_connection_gives_way() {
        let budget = MemoryBudget::new(3 * PER_CONNECTION);
        let mut shares = vec![budget.admit(peer(1)), budget.admit(peer(2)), budget.admit(peer(3))];
        shares[0].mark_active();
        shares.push(budget.admit(peer(4)));
        assert_eq!(evicted(&shares), [false, true, false, false]);
        assert!(shares[0].is_overdrawn());
        shares.remove(1);
        assert!(!shares[0].is_overdrawn());

        shares[2].charge(1);
        assert_eq!(evicted(&shares), [false, true, false]);
    }

    #[test]
    fn a_peer_with_most_of_the_budget_pushes_out_only_its_own() {
        let budget = MemoryBudget::new(4 * PER_CONNECTION);
        let shares = [1, 2, 2, 2, 2, 2].map(|number| budget.admit(peer(number)));
        assert_eq!(evicted(&shares), [false, true, true, false, false, false]);
    }

    #[test]
    fn a_connection_that_is_alone_may_pass_the_budget() {
        let share = MemoryBudget::new(PER_CONNECTION).admit(peer(1));
        share.charge(PER_CONNECTION);
        assert!(!share.evicted.is_cancelled() && !share.is_overdrawn());
    }
}
