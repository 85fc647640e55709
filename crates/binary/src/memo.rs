//! Answers that are worked out once and shared between threads.

use std::hash::Hash;
use std::sync::{PoisonError, RwLock};

use rustc_hash::FxHashMap;

/// A cache for a pure function. No thread waits for another's work, so two may do the same.
pub struct Memo<K, V>(RwLock<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(RwLock::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// The answer for the key, from `find` unless it is known.
    pub fn get(&self, key: K, find: impl FnOnce() -> V) -> V {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        known.unwrap_or_else(|| {
            let found = find();
            self.learn([(key, found.clone())]);
            found
        })
    }

    pub(crate) fn learn(&self, answers: impl IntoIterator<Item = (K, V)>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).extend(answers);
    }
}
