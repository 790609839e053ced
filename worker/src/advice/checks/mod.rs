//! Finds valid SQL that gives a wrong result.
//!
//! A check is a suspicion from the query's tree, which the keys or a small probe of the data then settle. Probes run as
//! the agent and on the query's own snapshot. Each check has a file, and a table of cases in `tests/server/checks/`.

mod arbitrary_row;
mod exam;
mod fan_out;
mod integer_division;
mod keys;
mod misread;
mod no_such_value;
mod null;
mod odd_join;
mod probes;
mod sites;
mod stored_as;
mod time;
mod values;

use std::rc::Rc;

pub use exam::Doubt;
pub use probes::{Ran, TIME};
use shop_sql_config::MAIN;
use shop_sql_ipc::argument::Argument;
use shop_sql_session::AgentView;
use shop_sql_syntax::{
    Relation, read,
    tree::{Expr, TableName, Tree},
};

use self::{exam::Exam, probes::Probes, sites::Sites};
use super::known::Known;

const MAX_DOUBTS: usize = 5;
const MAX_QUERIES: usize = 200;
const MAX_SIZE: usize = 1000;

/// The gravest first. Of two that doubt the same part of a query, only the earlier speaks.
const CHECKS: [fn(&Exam); 9] = [
    fan_out::check,
    odd_join::check,
    stored_as::check,
    time::check,
    no_such_value::check,
    null::check,
    misread::check,
    integer_division::check,
    arbitrary_row::check,
];

/// `joined` are the tables of a query on several databases. A query that cannot be parsed gets no checks.
pub fn doubts(
    agent: &AgentView,
    joined: &[Rc<Known>],
    sql: &str,
    arguments: &[(String, Argument)],
    ran: Ran,
) -> Vec<Doubt> {
    let find = |table: &TableName| {
        let is_in = |own: &Option<String>| {
            own.as_deref()
                .unwrap_or(MAIN)
                .eq_ignore_ascii_case(table.database.as_deref().unwrap_or(MAIN))
        };
        let is_it = |known: &&Rc<Known>| {
            is_in(&known.database) && known.table.name.eq_ignore_ascii_case(&table.name)
        };
        let own = || {
            Known::of(
                agent,
                agent.table(&table.name).filter(|_| is_in(&agent.policy().attached_as))?,
            )
            .ok()
        };
        joined.iter().find(is_it).cloned().or_else(own)
    };
    let schema = |table: &TableName| {
        find(table).map(|known| Rc::clone(&known.relation)).or_else(|| built_in(table))
    };
    let Some(tree) =
        read(sql, &schema).ok().filter(|tree| !tree.is_approximate && !is_too_involved(tree))
    else {
        return Vec::new();
    };
    let exam = Exam {
        tree: &tree,
        sites: Sites::of(&tree),
        known: tree.sources.iter().map(|source| find(source.table.as_ref()?)).collect(),
        find: &find,
        probes: Probes::new(agent, arguments, ran),
        doubts: Default::default(),
    };
    CHECKS
        .iter()
        .take_while(|_| exam.doubts.borrow().len() < MAX_DOUBTS)
        .for_each(|check| check(&exam));
    exam.doubts.take().into_iter().take(MAX_DOUBTS).map(|(_, doubt)| doubt).collect()
}

/// Subqueries that each use the last one's column twice double the work at every step, here and in SQLite.
fn is_too_involved(tree: &Tree) -> bool {
    // For each query, the size of each result once the subqueries that it reads are written into it.
    let mut sizes: Vec<Vec<usize>> = Vec::new();
    for query in tree.queries.iter().take(MAX_QUERIES) {
        let size = |node: &Expr| {
            let behind = node
                .column()
                .and_then(|column| sizes.get(tree.sources[column.source].query?)?.get(column.at?));
            behind.copied().unwrap_or(1)
        };
        let own = query.arms[0]
            .results
            .iter()
            .map(|output| output.expr.nodes().map(size).sum::<usize>().min(MAX_SIZE))
            .collect();
        sizes.push(own);
    }
    tree.queries.len() > MAX_QUERIES || sizes.iter().flatten().any(|&size| size == MAX_SIZE)
}

fn built_in(table: &TableName) -> Option<Rc<Relation>> {
    let columns = match table.name.to_ascii_lowercase().as_str() {
        "generate_series" => "value",
        "json_each" | "json_tree" => "key value type atom id parent fullkey path",
        _ => return None,
    };
    Some(Rc::new(Relation {
        columns: columns.split(' ').map(String::from).collect(),
        ..Relation::default()
    }))
}
