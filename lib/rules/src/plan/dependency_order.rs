//! Sorts tables and views so that each comes after those that it reads.

use std::collections::HashMap;

/// A table or view, with the names of the tables and views that it depends on.
pub struct DependencyNode<'a> {
    /// The name of the table or view.
    pub name: &'a str,
    /// The names, in any letter case, of the tables and views that this one reads.
    pub names_read: Vec<String>,
}

/// Returns the position of every node in `nodes`, ordered so that each node comes after the nodes that it reads.
/// Nodes that read each other in a circle are the one exception. A name that is no node's is ignored.
pub fn dependency_order(nodes: &[DependencyNode]) -> Vec<usize> {
    let mut position_by_name = HashMap::new();
    for (position, node) in nodes.iter().enumerate() {
        position_by_name.insert(node.name.to_ascii_lowercase(), position);
    }
    let mut is_visited = vec![false; nodes.len()];
    let mut order = Vec::new();
    // The depth-first search keeps its own stack, since a chain of views can be thousands long. Each item is a
    // node's position, and the names that the node reads and that have not been looked at yet.
    let mut stack = Vec::new();
    for start in 0..nodes.len() {
        if is_visited[start] {
            continue;
        }
        is_visited[start] = true;
        stack.push((start, nodes[start].names_read.iter()));
        while let Some((position, remaining_reads)) = stack.last_mut() {
            let Some(name) = remaining_reads.next() else {
                order.push(*position);
                stack.pop();
                continue;
            };
            if let Some(&source) = position_by_name.get(&name.to_ascii_lowercase())
                && !is_visited[source]
            {
                is_visited[source] = true;
                stack.push((source, nodes[source].names_read.iter()));
            }
        }
    }
    order
}
