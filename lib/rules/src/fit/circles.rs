//! Finds rules that read each other.

use std::collections::HashSet;

use crate::plan::{Plan, sources_first};

/// Each table or view whose rules lead back to it, with the next one on the way.
pub fn circles(plan: &Plan) -> Vec<(&str, String)> {
    let restricted = plan.shown().filter(|entry| entry.restriction().is_some());
    let nodes: Vec<(&str, Vec<String>)> = restricted
        .map(|entry| (entry.name.as_str(), Vec::from_iter(plan.restricted_behind(&entry.reads))))
        .collect();
    let (mut done, mut circular) = (HashSet::new(), Vec::new());
    for at in sources_first(&nodes) {
        let (name, reads) = &nodes[at];
        let open = reads
            .iter()
            .find(|other| plan.restriction(other).is_some() && !done.contains(other.as_str()));
        circular.extend(open.map(|other| (*name, other.clone())));
        done.insert(*name);
    }
    circular
}
