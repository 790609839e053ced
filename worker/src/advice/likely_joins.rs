//! Joins that no foreign key declares, but that names suggest and a sample of values confirms.

use std::{collections::HashMap, time::Duration};

use shop_sql_engine::{
    allowance,
    catalog::{Affinity, Column, Kind, primary_key},
    error::{DatabaseFault, Error, Result},
};
use shop_sql_hiding::Table;
use shop_sql_syntax::names::{quote, words};
use shop_sql_wire::replies::ForeignKey;

use super::samples;
use crate::job::Job;

const KEY_WORDS: [&str; 7] = ["id", "key", "uuid", "guid", "code", "pk", "fk"];
/// Only so many tables are looked at for their keys' names.
const MAX_TABLES: usize = 2000;
const MAX_CANDIDATES: usize = 3;
const SAMPLE_ROWS: usize = 2000;
const SAMPLE_VALUES: usize = 100;
const TICKS: u64 = 2000;
const TIME: Duration = Duration::from_millis(200);

pub struct LikelyJoin {
    pub column: String,
    pub parent: String,
    pub parent_column: String,
}

/// The tables that have a key of one column, by the names that a reference to them could have.
pub struct Parents<'a>(HashMap<String, Vec<(&'a Table, Column)>>);

impl<'a> Parents<'a> {
    pub fn of(job: &'a Job) -> Result<Self> {
        let mut by_name: HashMap<String, Vec<(&Table, Column)>> = HashMap::new();
        for table in job.agent.tables().filter(|table| table.kind == Kind::Table).take(MAX_TABLES) {
            let columns = &samples::judged(job.agent, table)?.columns;
            let name = match &primary_key(columns)[..] {
                [only] => only.clone(),
                [] => "id".into(),
                // A join along one part of it would repeat rows.
                _ => continue,
            };
            let Some(key) = columns.iter().find(|column| column.name.eq_ignore_ascii_case(&name)) else {
                continue;
            };
            let table_words = words(&table.name);
            // `auth_user` and `moz_places` are `user` and `place` to their children.
            let mut names: Vec<String> =
                (0..table_words.len()).map(|from| singular(&table_words[from..].concat())).collect();
            names.push(format!("={}", key.name.to_lowercase()));
            for name in names {
                by_name.entry(name).or_default().push((table, key.clone()));
            }
        }
        Ok(Self(by_name))
    }

    pub fn likely_joins(&self, job: &Job, table: &Table, declared: &[ForeignKey]) -> Result<Vec<LikelyJoin>> {
        let columns = &samples::judged(job.agent, table)?.columns;
        let is_own_key = |column: &Column| column.key_position > 0 && primary_key(columns).len() == 1;
        let is_declared =
            |column: &Column| declared.iter().any(|key| key.column.eq_ignore_ascii_case(&column.name));
        let mut joins = Vec::new();
        for column in
            columns.iter().filter(|column| !is_declared(column) && !only_seems_to_join(column, columns))
        {
            let mut confirmed = Vec::new();
            for (parent, key) in self.candidates(table, column) {
                // A table that extends another has a key such as `visit_id`.
                let extends = singular(&words(&parent.name).concat()) + "id" == words(&column.name).concat();
                if is_own_key(column) && !extends {
                    continue;
                }
                if is_confirmed(job, table, column, parent, &key.name)? {
                    confirmed.push(LikelyJoin {
                        column: column.name.clone(),
                        parent: parent.name.clone(),
                        parent_column: key.name.clone(),
                    });
                }
            }
            // Small numbers are in every table's key, so two that fit say nothing.
            joins.extend(confirmed.pop().filter(|_| confirmed.is_empty()));
        }
        Ok(joins)
    }

    fn candidates(&self, table: &Table, column: &Column) -> Vec<&(&'a Table, Column)> {
        let mut stem = words(&column.name);
        let says_key = stem.last().is_some_and(|last| KEY_WORDS.contains(&last.as_str()));
        let joined = stem.concat();
        if says_key {
            stem.pop();
        }
        // `users` counts them.
        if !says_key && joined.ends_with('s') && !joined.ends_with("ss") && !joined.ends_with("us") {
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
        let could_join = |(parent, key): &&(&Table, Column)| {
            let affinities =
                [&column.declared_type, &key.declared_type].map(|declared| Affinity::of(declared));
            let is_itself = parent.name == table.name
                && (key.name == column.name || stem.len() == 1 && !says_key && stem != ["parent"]);
            !is_itself && (affinities[0] == affinities[1] || affinities.contains(&Affinity::None) || says_key)
        };
        let found = names
            .iter()
            .filter_map(|name| self.0.get(name))
            .map(|all| all.iter().filter(could_join).collect::<Vec<_>>());
        let mut best = found.into_iter().find(|some| !some.is_empty()).unwrap_or_default();
        let is_exact = |(parent, _): &&(&Table, Column)| singular(&words(&parent.name).concat()) == names[0];
        if best.iter().any(is_exact) {
            best.retain(is_exact);
        }
        if best.len() > MAX_CANDIDATES { Vec::new() } else { best }
    }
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
fn is_confirmed(job: &Job, table: &Table, column: &Column, parent: &Table, key: &str) -> Result<bool> {
    let (column, table) = (quote(&column.name), quote(&table.name));
    let some =
        format!("SELECT {column} AS v FROM {table} WHERE +{column} NOT IN (0, -1, '') LIMIT {SAMPLE_ROWS}");
    let is_there = format!(
        "(SELECT count(*) FROM {} AS parent WHERE parent.{} = sample.v) = 1",
        quote(&parent.name),
        quote(key)
    );
    let sql = format!(
        "SELECT avg({is_there}) >= 0.95 FROM (SELECT DISTINCT v FROM ({some}) LIMIT {SAMPLE_VALUES}) AS sample"
    );
    let confirmed = allowance::within_ticks(
        TIME.min(job.deadline.time_left() / 100),
        TICKS,
        || -> Result<Option<bool>> { Ok(job.agent.prepare(&sql)?.query_row([], |row| row.get(0))?) },
    );
    match confirmed {
        Err(Error::Failed(_) | Error::AllowanceSpent | Error::Unavailable(DatabaseFault::Damaged(_))) => {
            Ok(false)
        }
        other => Ok(other? == Some(true)),
    }
}
