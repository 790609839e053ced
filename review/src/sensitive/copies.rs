//! Finds the columns that hold the values of a sensitive column, under another name.
//!
//! A **source** is a sensitive column, and a **candidate** is any other. The sources' sampled values
//! go into one table of hashes, in which a few values of each candidate are looked up. So the work
//! grows with the number of columns, and not with the number of pairs.

use std::collections::{BTreeMap, HashMap};

use super::profile::{ValueFingerprint, ValueProfile};

/// How many different values of a candidate are looked up.
pub const VALUES_PER_CANDIDATE: usize = 64;
/// How many values of all sources are kept. Each later source adds only as many as a candidate has.
const MAX_SOURCE_VALUES: usize = 400_000;
/// The least weight of the values that a copy shares with its source: three numbers of five digits.
const MIN_SHARED_WEIGHT: usize = 15;

/// Collects sources and candidates, each under a name of the type `Column`.
pub struct CopyFinder<Column> {
    sources: Vec<Column>,
    /// For each hash of a value, the index of the first source that holds the value.
    source_by_hash: HashMap<u64, usize>,
    candidates: Vec<(Column, Vec<ValueFingerprint>)>,
}

impl<Column> CopyFinder<Column> {
    /// Makes a finder that knows no column yet.
    pub fn new() -> Self {
        Self { sources: Vec::new(), source_by_hash: HashMap::new(), candidates: Vec::new() }
    }

    /// Adds a sensitive column, unless it holds categories, which unrelated columns share.
    pub fn add_source(&mut self, column: Column, profile: &ValueProfile) {
        if profile.holds_categories() {
            return;
        }
        let room = MAX_SOURCE_VALUES.saturating_sub(self.source_by_hash.len());
        for value in profile.fingerprints.iter().take(room.max(VALUES_PER_CANDIDATE)) {
            self.source_by_hash.entry(value.hash).or_insert(self.sources.len());
        }
        self.sources.push(column);
    }

    /// Adds a column that could be a copy.
    pub fn add_candidate(&mut self, column: Column, profile: &ValueProfile) {
        let values = profile.fingerprints.iter().take(VALUES_PER_CANDIDATE);
        self.candidates.push((column, values.copied().collect()));
    }

    /// Lists each candidate of whose values two thirds are in sources, with the source that has most.
    pub fn copies_with_sources(&self) -> Vec<(&Column, &Column)> {
        let mut copies = Vec::new();
        for (candidate, values) in &self.candidates {
            let mut shared_count = 0;
            let mut weight_by_source = BTreeMap::<usize, usize>::new();
            for value in values {
                if let Some(&source) = self.source_by_hash.get(&value.hash) {
                    shared_count += 1;
                    *weight_by_source.entry(source).or_default() += value.weight;
                }
            }
            let heaviest = weight_by_source.into_iter().max_by_key(|&(_, weight)| weight);
            let Some((source, weight)) = heaviest else { continue };
            if shared_count * 3 >= values.len() * 2 && weight >= MIN_SHARED_WEIGHT {
                copies.push((candidate, &self.sources[source]));
            }
        }
        copies
    }
}
