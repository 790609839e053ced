//! `list_tables` and `get_database_schema`.

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
    time::{Duration, Instant},
};

use caseless::default_case_fold_str as fold;
use shop_sql_messages::{
    call::Answer,
    failure::cut,
    json::to_json,
    replies::{DatabaseSchema, ForeignKey, More, SchemaColumn, SchemaTable, TableEntry, TableList},
};
use shop_sql_rules::Table;
use shop_sql_sqlite::{
    catalog::{Kind, primary_key},
    error::{DatabaseFault, Error, Result},
};
use shop_sql_syntax::names::quote;

use super::{
    counts::{Sampler, with_samples},
    describe::{MAX_REMARK_BYTES, remarks},
};
use crate::{
    advice::{
        likely_joins::{Parents, plain_tables},
        missing,
    },
    job::Job,
    reply::{
        fitting::{fullest_page, largest_fit, nothing_fits, start},
        relationships::relationship,
    },
};

pub fn tables(job: &Job, filter: Option<&str>, offset: u64) -> Result<Answer> {
    let tables = matching(job, filter)?;
    let from = start(offset, tables.len());
    let checks_end = Instant::now() + patience(job);
    let entries =
        until_full(job, &tables[from..], |table| entry(job, table, Instant::now() < checks_end))?;
    if Instant::now() >= checks_end {
        job.warn(
            "Some views were not checked, for lack of time, so one of them may turn out unavailable.".into(),
        );
    }
    let render = |count| {
        to_json(&TableList {
            tables: entries[..count].into(),
            more: More::after(from + count, tables.len()),
        })
    };
    fullest_page(entries.len(), job.budget(), render)
        .ok_or_else(|| nothing_fits("table", job.budget()))
}

pub fn schema(job: &Job, filter: Option<&str>, offset: u64) -> Result<Answer> {
    let tables = matching(job, filter)?;
    let from = start(offset, tables.len());
    let parents = Parents::among(&plain_tables(job.agent)?);
    // By table, kept for the second pass, which adds the views' samples.
    let likely = RefCell::new(HashMap::<String, Vec<String>>::new());
    let render = |page: &[SchemaTable]| {
        let likely_of = |table: &SchemaTable| {
            likely.borrow().get(&table.entry.name).cloned().unwrap_or_default()
        };
        let relationships = page.iter().flat_map(relationships).collect();
        to_json(&DatabaseSchema {
            tables: page.into(),
            relationships,
            likely_relationships: page.iter().flat_map(likely_of).collect(),
            more: More::after(from + page.len(), tables.len()),
        })
    };
    with_samples(job, |sampler| {
        let described = until_full(job, &tables[from..], |table| {
            let described = schema_table(job, table, sampler)?;
            if let Entry::Vacant(unknown) = likely.borrow_mut().entry(table.name.clone()) {
                let joins = job.likely_joins(&parents, table)?.into_iter();
                unknown.insert(
                    joins
                        .map(|join| format!("{}.{} -> {}", join.table, join.column, join.parent))
                        .collect(),
                );
            }
            Ok(described)
        })?;
        let page = fullest_page(described.len(), job.budget(), |count| render(&described[..count]))
            .or_else(|| {
                let wide = described.first()?;
                let fitted = largest_fit(0..=wide.columns.len(), job.budget(), |count| {
                    render(&[narrowed(wide, count)])
                });
                fitted.map(|answer| Answer { rows: 1, ..answer })
            })
            .ok_or_else(|| nothing_fits("table", job.budget()))?;
        job.report_reads(|| {
            described
                .iter()
                .take(page.rows as usize)
                .map(|table| table.entry.name.clone())
                .collect()
        })?;
        Ok(page)
    })
}

/// The time for compiling views. A chain of them takes time as the square of its length.
fn patience(job: &Job) -> Duration {
    crate::time_shares::COMPILING_VIEWS.duration_before(job.deadline)
}

pub fn matching<'a>(job: &'a Job, filter: Option<&str>) -> Result<Vec<&'a Table>> {
    let tables = job.agent.tables();
    let Some(wanted) = filter.map(fold) else { return Ok(tables.collect()) };
    let mut found = Vec::new();
    let ends = Instant::now() + patience(job);
    for table in tables {
        let is_too_late = table.kind == Kind::View && Instant::now() >= ends;
        if is_too_late {
            job.warn(
                "For lack of time, some views were matched by their name and not by their columns."
                    .into(),
            );
        }
        let matches = |name: &str| fold(name).contains(&wanted);
        if matches(&table.name)
            || !is_too_late
                && job.agent.columns_if_readable(table)?.iter().any(|column| matches(&column.name))
        {
            found.push(table);
        }
    }
    Ok(found)
}

/// Describes tables until they would overfill a reply, so that a page costs no more than it shows.
fn until_full<T: serde::Serialize>(
    job: &Job,
    tables: &[&Table],
    mut describe: impl FnMut(&Table) -> Result<T>,
) -> Result<Vec<T>> {
    let (mut described, mut bytes) = (Vec::new(), 0);
    let ends = Instant::now() + crate::time_shares::DESCRIBING_TABLES.duration_before(job.deadline);
    for table in tables {
        if bytes > job.budget() || !described.is_empty() && Instant::now() >= ends {
            break;
        }
        let item = describe(table)?;
        bytes += to_json(&item).len();
        described.push(item);
    }
    Ok(described)
}

pub fn entry(job: &Job, table: &Table, is_checked: bool) -> Result<TableEntry> {
    let is_plain = table.kind == Kind::Table;
    let compiles = || {
        let sql = format!("SELECT * FROM {}", quote(&table.name));
        job.agent.prepare(&sql).map(drop)
    };
    Ok(TableEntry {
        name: table.name.clone(),
        database: job.database().map(Into::into),
        kind: (!is_plain).then(|| table.kind.name().into()),
        description: job.policy.description_of(&table.name).cloned(),
        unavailable: if is_plain || !is_checked { None } else { why_not(job, table, compiles())? },
    })
}

/// Turns what is wrong with one table into a remark on it.
pub fn why_not(job: &Job, table: &Table, outcome: Result<()>) -> Result<Option<String>> {
    let cause = match outcome {
        Ok(()) => return Ok(None),
        Err(error) if !job.agent.holds_its_snapshot() => return Err(error),
        Err(Error::Failed(failure)) => failure.message,
        Err(Error::Unavailable(DatabaseFault::Damaged(cause))) => cause,
        Err(error) => return Err(error),
    };
    let way_round = missing::hint_for_missing(
        job.agent,
        &cause,
        &format!("SELECT * FROM {}", quote(&table.name)),
    );
    Ok(Some(cut(
        &way_round.map_or(cause.clone(), |hint| format!("{cause}. {hint}")),
        MAX_REMARK_BYTES,
    )))
}

fn schema_table(job: &Job, table: &Table, sampler: &mut Sampler) -> Result<SchemaTable> {
    let entry = entry(job, table, true)?;
    let mut described = SchemaTable {
        entry,
        row_count: None,
        columns: Vec::new(),
        primary_key: Vec::new(),
        foreign_keys: Vec::new(),
        sample_rows: Vec::new(),
        truncated: false,
    };
    if described.entry.unavailable.is_none() {
        described.entry.unavailable =
            why_not(job, table, fill(job, table, sampler, &mut described))?;
    }
    Ok(described)
}

fn fill(
    job: &Job,
    table: &Table,
    sampler: &mut Sampler,
    described: &mut SchemaTable,
) -> Result<()> {
    let columns = job.agent.columns(table)?;
    described.primary_key = primary_key(&columns);
    described.foreign_keys = job.agent.foreign_keys(table)?.concat();
    described.columns.extend(columns.into_iter().map(|column| SchemaColumn {
        remarks: remarks(job, table, &column),
        name: column.name,
        declared_type: column.declared_type,
        not_null: column.not_null,
        default_value: column.default.map(|default| cut(&default, MAX_REMARK_BYTES)),
        is_primary_key: column.key_position > 0,
    }));
    described.row_count = sampler.count(table)?;
    described.sample_rows = sampler.rows(table)?;
    Ok(())
}

/// A table's first `count` columns. Names matter more than samples, which go first.
fn narrowed(table: &SchemaTable, count: usize) -> SchemaTable {
    let mut narrow = SchemaTable {
        truncated: count < table.columns.len(),
        sample_rows: Vec::new(),
        ..table.clone()
    };
    narrow.columns.truncate(count);
    let is_shown =
        |part: &ForeignKey| narrow.columns.iter().any(|column| column.name == part.column);
    let is_whole = |key: Option<u32>| {
        key.is_none() || table.foreign_keys.iter().filter(|part| part.key == key).all(is_shown)
    };
    narrow.foreign_keys = table
        .foreign_keys
        .iter()
        .filter(|part| is_shown(part) && is_whole(part.key))
        .cloned()
        .collect();
    narrow
}

fn relationships(table: &SchemaTable) -> impl Iterator<Item = String> {
    let keys = table.foreign_keys.chunk_by(|one, next| one.key.is_some() && one.key == next.key);
    keys.map(|key| relationship(table.entry.database.as_deref(), &table.entry.name, key))
}
