//! Keeps one copy of values that many objects repeat.

use std::{borrow::Borrow, hash::Hash, sync::Arc, sync::LazyLock};

use foldhash::HashSet;
use parking_lot::Mutex;

/// A set of shared values, meant to be a `static`. Values that nobody holds are swept as it grows.
pub struct Pool<T: ?Sized>(LazyLock<Mutex<Shelf<T>>>);

struct Shelf<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

const FIRST_SWEEP: usize = 1024;

impl<T: ?Sized + Eq + Hash> Pool<T> {
    #[expect(clippy::new_without_default, reason = "only a const constructor is of use to a static")]
    pub const fn new() -> Self {
        Self(LazyLock::new(|| Mutex::new(Shelf { values: HashSet::default(), sweep_at: FIRST_SWEEP })))
    }

    /// The shared copy of `value`.
    pub fn share(&self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        let mut shelf = self.0.lock();
        if let Some(shared) = shelf.values.get(value.borrow()) {
            return shared.clone();
        }
        if shelf.values.len() >= shelf.sweep_at {
            shelf.values.retain(|shared| Arc::strong_count(shared) > 1);
            shelf.sweep_at = FIRST_SWEEP.max(shelf.values.len() * 2);
        }
        let shared: Arc<T> = value.into();
        shelf.values.insert(shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_live_values_and_sweeps_dead_ones() {
        let pool = Pool::<str>::new();
        let kept = pool.share("kept");
        for i in 0..10 * FIRST_SWEEP {
            pool.share(i.to_string());
        }
        assert!(Arc::ptr_eq(&kept, &pool.share("kept")));
        assert!(pool.0.lock().values.len() <= FIRST_SWEEP);
    }
}
