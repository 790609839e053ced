//! Joins that no foreign key declares, but that names suggest and a sample of values confirms.

use std::{collections::HashMap, rc::Rc};

use shop_sql_session::AgentView;
use shop_sql_sqlite::{
    allowance,
    allowance::Deadline,
    catalog::{Affinity, Column, Kind, primary_key},
    error::{DatabaseFault, Error, Result},
};
use shop_sql_syntax::names::{quote, words};

use super::known::Known;
use crate::time_shares::CONFIRMING_ONE_LIKELY_JOIN;

const KEY_WORDS: [&str; 7] = ["id", "key", "uuid", "guid", "code", "pk", "fk"];
/// Only so many tables are looked at for their keys' names.
const MAX_TABLES: usize = 2000;
const MAX_CANDIDATES: usize = 3;
/// Of the tables that start with a column of one name, so many of the first are tried as its parent.
const MAX_NAMESAKES: usize = 30;
const SAMPLE_ROWS: usize = 2000;
const SAMPLE_VALUES: usize = 100;
const TICKS: u64 = 2000;

/// The tables have their databases' names.
#[derive(Clone)]
pub struct LikelyJoin {
    pub table: String,
    pub column: String,
    /// The table and the column.
    pub parent: String,
}

/// A table, and the column by which others may refer to it.
type Parent = (Rc<Known>, Column);

/// By the names that a reference to them could have.
pub struct Parents(HashMap<String, Vec<Parent>>);

pub fn plain_tables(agent: &AgentView) -> Result<Vec<Rc<Known>>> {
    let tables = agent.tables().filter(|table| table.kind == Kind::Table);
    tables.take(MAX_TABLES).map(|table| Known::of(agent, table)).collect()
}

impl Parents {
    pub fn among(tables: &[Rc<Known>]) -> Self {
        let mut by_name: HashMap<String, Vec<Parent>> = HashMap::new();
        for known in tables {
            let mut add = |name: String, key: &Column| {
                by_name.entry(name).or_default().push((Rc::clone(known), key.clone()))
            };
            let primary = primary_key(&known.columns);
            // A join along one part of a key would repeat rows.
            let own = match &primary[..] {
                [] => known.position("id"),
                [only] => known.position(only),
                _ => continue,
            };
            let table_words = words(&known.table.name);
            for key in own.map(|at| &known.columns[at]).into_iter() {
                // `auth_user` and `moz_places` are `user` and `place` to their children.
                (0..table_words.len())
                    .for_each(|from| add(singular(&table_words[from..].concat()), key));
            }
            // Imported tables have no keys, and most start with what would be one, such as `playerID`.
            let first = (0..known.columns.len()).find(|&at| Some(at) != own);
            let is_shared = |&at: &usize| {
                Some(at) == own
                    || known.keys.contains(&vec![at])
                    || Some(at) == first && known.foreign_keys.is_empty()
            };
            for key in (0..known.columns.len()).filter(is_shared).map(|at| &known.columns[at]) {
                add(format!("={}", key.name.to_lowercase()), key);
            }
        }
        Self(by_name)
    }

    /// The other databases in which a column of `table` may have its parent.
    pub fn databases_near<'a>(
        &'a self,
        table: &'a Known,
    ) -> impl Iterator<Item = &'a Option<String>> {
        let parents = undeclared(table).flat_map(|column| self.candidates(table, column));
        parents.map(|(parent, _)| &parent.database).filter(|database| **database != table.database)
    }

    /// With `across`, only those to another database.
    pub fn likely_joins(
        &self,
        agent: &AgentView,
        deadline: Deadline,
        table: &Known,
        across: bool,
    ) -> Result<Vec<LikelyJoin>> {
        let mut joins = Vec::new();
        for column in undeclared(table) {
            let mut confirmed = Vec::new();
            for (parent, key) in self.candidates(table, column) {
                // A table that extends another has a key such as `visit_id`.
                let extends = singular(&words(&parent.table.name).concat()) + "id"
                    == words(&column.name).concat();
                let is_own_key = column.key_position > 0 && primary_key(&table.columns).len() == 1;
                let is_wanted =
                    (!is_own_key || extends) && across == (parent.database != table.database);
                if is_wanted && is_confirmed(agent, deadline, table, column, parent, &key.name)? {
                    let parent = format!("{}.{}", parent.name(), key.name);
                    confirmed.push(LikelyJoin {
                        table: table.name(),
                        column: column.name.clone(),
                        parent,
                    });
                }
            }
            // Small numbers are in every table's key, so two that fit say nothing.
            joins.extend(confirmed.pop().filter(|_| confirmed.is_empty()));
        }
        Ok(joins)
    }

    fn candidates(&self, known: &Known, column: &Column) -> Vec<&Parent> {
        let table = &known.table;
        let mut stem = words(&column.name);
        let says_key = stem.last().is_some_and(|last| KEY_WORDS.contains(&last.as_str()));
        let joined = stem.concat();
        if says_key {
            stem.pop();
        }
        // `users` counts them.
        if !says_key && joined.ends_with('s') && !joined.ends_with("ss") && !joined.ends_with("us")
        {
            return Vec::new();
        }
        let own = singular(&words(&table.name).concat());
        // The best reading first: its whole name, a key of its name, `userid`, and then `created_by_user_id`.
        let mut names = vec![singular(&stem.concat())];
        names.extend(
            (!stem.is_empty() && (says_key || joined.ends_with("id")))
                .then(|| format!("={}", column.name.to_lowercase())),
        );
        names.extend(joined.strip_suffix("id").map(singular));
        names.extend((stem == ["parent"]).then_some(own));
        names.extend(
            (1..stem.len())
                .filter(|_| says_key || stem[0] == "from")
                .map(|from| singular(&stem[from..].concat())),
        );
        let could_join = |(parent, key): &&Parent| {
            let affinities =
                [&column.declared_type, &key.declared_type].map(|declared| Affinity::of(declared));
            let is_itself = parent.name() == known.name()
                && (key.name == column.name || stem.len() == 1 && !says_key && stem != ["parent"]);
            !is_itself
                && (affinities[0] == affinities[1]
                    || affinities.contains(&Affinity::None)
                    || says_key)
        };
        let found = names
            .iter()
            .filter_map(|name| self.0.get(name))
            .map(|all| all.iter().filter(could_join).collect::<Vec<_>>());
        let mut best = found.into_iter().find(|some| !some.is_empty()).unwrap_or_default();
        let preferences: [&dyn Fn(&&Parent) -> bool; 3] = [
            &|(parent, _)| parent.database == known.database,
            &|(parent, _)| singular(&words(&parent.table.name).concat()) == names[0],
            &|(_, key)| key.key_position > 0,
        ];
        for is_preferred in preferences {
            if best.iter().any(is_preferred) {
                best.retain(is_preferred);
            }
        }
        let are_namesakes = best
            .iter()
            .all(|(_, key)| key.key_position == 0 && key.name.eq_ignore_ascii_case(&column.name));
        if best.len() > if are_namesakes { MAX_NAMESAKES } else { MAX_CANDIDATES } {
            Vec::new()
        } else {
            best
        }
    }
}

fn undeclared(table: &Known) -> impl Iterator<Item = &Column> {
    let is_declared = |column: &Column| {
        table.foreign_keys.iter().flatten().any(|key| key.column.eq_ignore_ascii_case(&column.name))
    };
    table
        .columns
        .iter()
        .filter(move |column| !is_declared(column) && !only_seems_to_join(column, &table.columns))
}

/// Its values may well be in the table that it names, as small numbers are in any.
fn only_seems_to_join(column: &Column, columns: &[Column]) -> bool {
    let own = words(&column.name);
    match &own[..] {
        // A place in a list.
        [only] => only == "order",
        [first, ..] if ["external", "remote", "legacy"].contains(&first.as_str()) => true,
        // With `parent_type` beside it, `parent_id` leads to several tables.
        [first, _] if first == "parent" => {
            columns.iter().any(|other| words(&other.name) == ["parent", "type"])
        }
        _ => false,
    }
}

fn singular(name: &str) -> String {
    match name.strip_suffix("ies") {
        Some(start) => format!("{start}y"),
        // So that `address` and `addresses`, and `status` and `statuses`, come out alike.
        None => name.trim_end_matches(['s', 'e']).into(),
    }
}

/// Whether nearly all of a sample of its values are in the parent, once each. Programs write 0, -1 or '' for none.
fn is_confirmed(
    agent: &AgentView,
    deadline: Deadline,
    table: &Known,
    column: &Column,
    parent: &Known,
    key: &str,
) -> Result<bool> {
    let (column, table, parent, key) = (quote(&column.name), table.sql(), parent.sql(), quote(key));
    let some = format!(
        "SELECT {column} AS v FROM {table} WHERE +{column} NOT IN (0, -1, '') LIMIT {SAMPLE_ROWS}"
    );
    let once = format!(
        "SELECT 1 FROM {parent} WHERE {key} IN (SELECT v FROM sampled_values) GROUP BY {key} HAVING count(*) = 1"
    );
    // The first rows settle most tables that repeat the value, and so cannot be its parent.
    let repeats = format!(
        "SELECT count({key}) > count(DISTINCT {key}) * 1.05 FROM (SELECT {key} FROM {parent} LIMIT {SAMPLE_VALUES})"
    );
    let sql = format!(
        "WITH sampled_values AS MATERIALIZED (SELECT DISTINCT v FROM ({some}) LIMIT {SAMPLE_VALUES})
        SELECT 1 WHERE NOT ({repeats}) AND (SELECT count(*) FROM ({once})) >= 0.95 * (SELECT nullif(count(*), 0) FROM sampled_values)"
    );
    let confirmed = allowance::within_ticks(
        CONFIRMING_ONE_LIKELY_JOIN.duration_before(deadline),
        TICKS,
        || -> Result<bool> { Ok(agent.prepare(&sql)?.exists([])?) },
    );
    match confirmed {
        Err(
            Error::Failed(_)
            | Error::AllowanceSpent
            | Error::Unavailable(DatabaseFault::Damaged(_)),
        ) => Ok(false),
        other => other,
    }
}
