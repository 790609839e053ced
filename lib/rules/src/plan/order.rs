//! Orders things that read each other.

use std::collections::HashMap;

/// Each node is a name and the names that it reads. Returns every node's index, after those of the
/// nodes that it reads, except within a circle.
pub fn sources_first(nodes: &[(&str, Vec<String>)]) -> Vec<usize> {
    let index: HashMap<String, usize> =
        nodes.iter().enumerate().map(|(at, (name, _))| (name.to_ascii_lowercase(), at)).collect();
    let mut visited = vec![false; nodes.len()];
    let mut order = Vec::new();
    // A stack of its own, since a chain of views can be thousands long.
    let mut path = Vec::new();
    for start in 0..nodes.len() {
        if !visited[start] {
            visited[start] = true;
            path.push((start, nodes[start].1.iter()));
        }
        while let Some((node, sources)) = path.last_mut() {
            let mut known =
                sources.filter_map(|source| index.get(&source.to_ascii_lowercase()).copied());
            match known.find(|&source| !visited[source]) {
                Some(source) => {
                    visited[source] = true;
                    path.push((source, nodes[source].1.iter()));
                }
                None => {
                    order.push(*node);
                    path.pop();
                }
            }
        }
    }
    order
}
