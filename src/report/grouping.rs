//! Grouping that keeps the order in which cells ran.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// The values grouped by key, in the order of first appearance.
pub(super) fn group<K: Hash + Eq, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<Vec<V>> {
    let mut positions = FxHashMap::default();
    let mut groups: Vec<Vec<V>> = Vec::new();
    for (key, value) in pairs {
        let position = *positions.entry(key).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].push(value);
    }
    groups
}
