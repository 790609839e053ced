//! Small samples of what the agent sees, from which a column's storage is judged. They are read as
//! the agent, so nothing withheld can show in what is said of them.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};

use rusqlite::{Row, types::ValueRef};
use shop_sql_engine::{
    allowance,
    allowance::Deadline,
    catalog::{Column, Kind},
    error::{DatabaseFault, Error, Result, or_sql_error},
    sampling::{Effort, Sampler},
};
use shop_sql_hiding::{AgentView, Table};
use shop_sql_syntax::{
    names::{quote, typed},
    token::{Kind as TokenKind, Token, rewrite},
};
use shop_sql_wire::replies::Storage;

use super::{
    stored_as,
    stored_as::{Sample, Spelling, Value},
};

const EFFORT: Effort = Effort { rows: 300, stretches: 5, ticks: 1000, time: Duration::from_millis(250) };
/// A column with fewer values than this in those rows is looked for among so many more.
const FEW_VALUES: usize = 5;
const SPARSE_ROWS: usize = 20_000;
const MAX_VALUE_BYTES: usize = 20_000;
/// After a commit, a judgement of a table with more rows than this is kept for a while.
const FEW_ROWS: usize = 30;
const LIFETIME: Duration = Duration::from_secs(5);

/// What follows `FROM` in a query for all of a table's rows, in the table's own order.
pub fn all_rows_of(table: &Table, columns: &[Column]) -> String {
    // Naming every column keeps SQLite from taking each one's rows from a different index.
    let stored = columns.iter().filter(|column| !column.generated);
    let every_column: String = stored.map(|column| format!(" WHEN {} THEN 1", quote(&column.name))).collect();
    format!("{} WHERE CASE WHEN 1 THEN 1{every_column} END", quote(&table.name))
}

/// What has been said of each table's columns.
#[derive(Default)]
struct Judgements(RefCell<HashMap<String, Rc<Judged>>>);

pub struct Judged {
    pub columns: Vec<Column>,
    /// For each column, None until it has been sampled.
    storage: RefCell<Vec<Option<Option<Storage>>>>,
    /// The spelling of each sampled column that has one, and no `storage`.
    pub spellings: RefCell<HashMap<String, Spelling>>,
    /// For a view: the columns that it passes on as they are, each with its table and its name there.
    origins: Vec<(Column, Table, String)>,
    /// It holds for as long as `AgentView::changes` gives this, and in any case until the deadline.
    changes: u64,
    expiry: Cell<Deadline>,
}

pub fn judged(agent: &AgentView, table: &Table) -> Result<Rc<Judged>> {
    let judgements = agent.notes::<Judgements>();
    let holds = |judged: &&Rc<Judged>| judged.changes == agent.changes() || !judged.expiry.get().has_passed();
    if let Some(judged) = judgements.0.borrow().get(&table.name).filter(holds) {
        return Ok(Rc::clone(judged));
    }
    // A view could take any time, so the tables behind it are judged, unless rules keep them out of sight.
    let is_sampled = matches!(table.kind, Kind::Table | Kind::View) && agent.stands_as_a_table(table);
    let columns = if is_sampled { agent.columns_if_readable(table)? } else { Vec::new() };
    let origins = if table.kind == Kind::View && !is_sampled {
        or_sql_error(agent.origins(table))?.unwrap_or_default()
    } else {
        Vec::new()
    };
    let storage = vec![None; columns.len()].into();
    let (changes, expiry) = (agent.changes(), Deadline::after(LIFETIME).into());
    let judged =
        Rc::new(Judged { storage, columns, spellings: Default::default(), origins, changes, expiry });
    judgements.0.borrow_mut().insert(table.name.clone(), Rc::clone(&judged));
    Ok(judged)
}

/// The columns whose collation or type only the database's own program has, each with the table's column behind it.
pub fn foreign_columns(agent: &AgentView, table: &Table) -> Result<Vec<(Column, Column)>> {
    let is_foreign = |column: &&Column| column.may_be_encoded || column.foreign_collation.is_some();
    let judged = judged(agent, table)?;
    let mut all: Vec<_> =
        judged.columns.iter().filter(is_foreign).map(|own| (own.clone(), own.clone())).collect();
    for (column, table, name) in &judged.origins {
        let behind = self::judged(agent, table)?;
        let stored = behind.columns.iter().filter(is_foreign).find(|stored| stored.name == *name);
        all.extend(stored.map(|stored| (column.clone(), stored.clone())));
    }
    Ok(all)
}

fn storage_in_view(
    agent: &AgentView,
    judged: &Judged,
    is_wanted: &dyn Fn(&Column) -> bool,
) -> Result<Vec<(String, Storage)>> {
    let mut all = Vec::new();
    for (column, table, name) in judged.origins.iter().filter(|(column, ..)| is_wanted(column)) {
        let is_origin: &dyn Fn(&Column) -> bool = &|original| original.name == *name && !original.is_rowid;
        for (_, mut storage) in storage(agent, table, is_origin)? {
            let renamed = |sql: String| {
                let is_column = |token: &Token| {
                    token.kind != TokenKind::String
                        && token.names(name)
                        && !sql[token.end()..].starts_with('(')
                };
                rewrite(&sql, |token| is_column(token).then(|| typed(&column.name)))
            };
            storage.sql = storage.sql.map(renamed);
            // A note spells out SQL only where there is more than one reading.
            storage.note = storage.note.map(|note| match note.find('(') {
                Some(at) => format!("{}{}", &note[..at], renamed(note[at..].into())),
                None => note,
            });
            all.push((column.name.clone(), storage));
        }
    }
    Ok(all)
}

/// The odd ones among the wanted columns, by name.
pub fn storage(
    agent: &AgentView,
    table: &Table,
    is_wanted: impl Fn(&Column) -> bool,
) -> Result<Vec<(String, Storage)>> {
    let judged = judged(agent, table)?;
    if !judged.origins.is_empty() {
        return storage_in_view(agent, &judged, &is_wanted);
    }
    let wanted: Vec<usize> = (0..judged.columns.len()).filter(|&at| is_wanted(&judged.columns[at])).collect();
    let unknown: Vec<usize> =
        wanted.iter().copied().filter(|&at| judged.storage.borrow()[at].is_none()).collect();
    if !unknown.is_empty() {
        let (samples, rows) = sample(agent, table, &judged.columns, &unknown)?;
        for (&at, sample) in unknown.iter().zip(&samples) {
            let storage = stored_as::judge(sample);
            if let (None, Some(spelling)) = (&storage, sample.spelling()) {
                judged.spellings.borrow_mut().insert(sample.name.clone(), spelling);
            }
            judged.storage.borrow_mut()[at] = Some(storage);
        }
        if rows <= FEW_ROWS {
            judged.expiry.set(Deadline::after(Duration::ZERO));
        }
    }
    let storage = judged.storage.borrow();
    Ok(wanted
        .into_iter()
        .filter_map(|at| Some((judged.columns[at].name.clone(), storage[at].clone()??)))
        .collect())
}

/// Returns the samples, and the number of rows that were read.
fn sample(
    agent: &AgentView,
    table: &Table,
    columns: &[Column],
    wanted: &[usize],
) -> Result<(Vec<Sample>, usize)> {
    let new = |&at: &usize| {
        let Column { name, declared_type, .. } = columns[at].clone();
        Sample { name, declared_type, values: Vec::new(), is_whole: false }
    };
    let mut samples: Vec<Sample> = wanted.iter().map(new).collect();
    let short = |sample: &Sample| {
        format!("CASE WHEN octet_length({0}) <= {MAX_VALUE_BYTES} THEN {0} END", quote(&sample.name))
    };
    let select = format!(
        "SELECT {} FROM {}",
        samples.iter().map(short).collect::<Vec<_>>().join(", "),
        all_rows_of(table, columns)
    );
    let (name, key, mut rows) = (quote(&table.name), agent.integer_key(table, columns), 0);
    let sampler = Sampler { compile: &|sql| agent.prepare(sql), table: &name, key: key.as_deref() };
    let outcome = sampler.visit(&select, &EFFORT, &mut |row| {
        rows += 1;
        add_row(row, &mut samples);
    });
    let outcome = outcome.and_then(|is_whole| {
        samples.iter_mut().for_each(|sample| sample.is_whole = is_whole);
        let mut sparse = samples.iter_mut().filter(|sample| !is_whole && sample.values.len() < FEW_VALUES);
        allowance::within_ticks(EFFORT.time, EFFORT.ticks, || {
            sparse.try_for_each(|sample| {
                let some = format!(
                    "SELECT {} AS v FROM {} LIMIT {SPARSE_ROWS}",
                    short(sample),
                    all_rows_of(table, columns)
                );
                let mut statement =
                    agent.prepare(&format!("SELECT v FROM ({some}) WHERE v IS NOT NULL LIMIT 60"))?;
                let mut cursor = statement.raw_query();
                while let Some(row) = cursor.next()? {
                    add_row(row, std::slice::from_mut(sample));
                }
                Ok(())
            })
        })
    });
    match outcome {
        // It is judged on what was read. The call's own query will meet the fault, if it must.
        Err(Error::Failed(_) | Error::AllowanceSpent | Error::Unavailable(DatabaseFault::Damaged(_)))
        | Ok(()) => Ok((samples, rows)),
        Err(other) => Err(other),
    }
}

fn add_row(row: &Row, samples: &mut [Sample]) {
    for (at, sample) in samples.iter_mut().enumerate() {
        sample.values.push(match row.get_ref_unwrap(at) {
            ValueRef::Null => continue,
            ValueRef::Integer(integer) => Value::Integer(integer),
            ValueRef::Real(real) => Value::Real(real),
            ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
            ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
        });
    }
}
