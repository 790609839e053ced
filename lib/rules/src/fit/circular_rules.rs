//! Finds tables and views whose rules read each other in a circle.

use std::collections::HashSet;

use crate::plan::{DependencyNode, VisibilityPlan, dependency_order};

/// Returns the name of each table or view whose rules lead back to it, with the next table or view in that circle.
pub fn find_circular_rules(plan: &VisibilityPlan) -> Vec<(&str, String)> {
    let mut nodes = Vec::new();
    for entry in plan.shown_entries().filter(|entry| entry.restriction().is_some()) {
        let reads = Vec::from_iter(plan.restricted_tables_reached(&entry.tables_read));
        nodes.push(DependencyNode { name: &entry.name, names_read: reads });
    }
    let mut passed = HashSet::new();
    let mut circular = Vec::new();
    for position in dependency_order(&nodes) {
        let DependencyNode { name, names_read: reads } = &nodes[position];
        // In this order, a node reads a later node, or itself, only as part of a circle.
        let is_still_ahead =
            |read: &&String| plan.restriction(read).is_some() && !passed.contains(read.as_str());
        if let Some(next) = reads.iter().find(is_still_ahead) {
            circular.push((*name, next.clone()));
        }
        passed.insert(*name);
    }
    circular
}
