//! `describe_table`.

use shop_sql_config::lookup;
use shop_sql_messages::{
    call::Answer,
    failure::cut,
    json::to_json,
    replies::{ColumnRemarks, DescribedColumn, DescribedKey, More, TableDescription},
};
use shop_sql_rules::Table;
use shop_sql_sqlite::{
    catalog::Column,
    error::{Error, Result},
};
use shop_sql_syntax::names::quote;

use super::counts::with_samples;
use crate::{
    advice::{known, missing},
    job::Job,
    reply::fitting::{fullest_page, nothing_fits, start},
};

/// A default value or an error's cause is cut here, so that it does not crowd out the rest of a listing.
pub const MAX_REMARK_BYTES: usize = 500;

pub fn table(job: &Job, table: &Table, offset: u64) -> Result<Answer> {
    let agent = job.agent;
    let budget = job.budget();
    let columns = columns_of(job, table)?;
    let mut all: Vec<DescribedColumn> =
        columns.into_iter().map(|column| described(job, table, column)).collect();
    let mut storage = known::storage(agent, table)?;
    for column in &mut all {
        column.remarks.storage = storage.remove(&column.name);
    }
    let keys = agent.foreign_keys(table)?.concat();
    let indexes = agent.indexes(table)?;
    let from = start(offset, all.len());
    let sql = agent.statement(table)?.filter(|_| from == 0);

    // Each key and index goes with the page that holds its first column, or else with the first page.
    let position = |name: &str| {
        all.iter().position(|column| column.name.eq_ignore_ascii_case(name)).unwrap_or(0)
    };
    let keys: Vec<_> = keys.iter().map(|key| (position(&key.column), key)).collect();
    let indexes: Vec<_> = indexes
        .iter()
        .map(|index| (index.columns.first().map_or(0, |name| position(name)), index))
        .collect();
    let render = |count: usize, row_count: Option<u64>, sql_bytes: usize, with_indexes: bool| {
        let page = from..from + count;
        let indexes = indexes.iter().filter(|(at, _)| page.contains(at)).map(|&(_, index)| index);
        let foreign_keys =
            keys.iter().filter(|(at, _)| page.contains(at)).map(|(_, key)| DescribedKey {
                column: key.column.as_str().into(),
                references_table: key.references_table.as_str().into(),
                references_column: key.references_column.as_deref().map(Into::into),
                key: key.key,
            });
        to_json(&TableDescription {
            table: table.name.as_str().into(),
            database: job.database().map(Into::into),
            description: job.policy.description_of(&table.name).cloned(),
            columns: all[page.clone()].into(),
            foreign_keys: foreign_keys.collect(),
            truncated: !with_indexes && indexes.clone().next().is_some(),
            indexes: indexes.filter(|_| with_indexes).cloned().collect(),
            row_count,
            sql: sql.as_ref().map(|sql| cut(sql, sql_bytes)),
            more: More::after(page.end, all.len()),
        })
    };
    with_samples(job, |sampler| {
        let row_count = match sampler.count(table) {
            Err(Error::Failed(_)) => None,
            counted => counted?,
        };
        let left = all.len() - from;
        let whole = Answer::new(render(left, row_count, budget, true), left as u64);
        Some(whole)
            .filter(|whole| whole.json.len() <= budget)
            .or_else(|| {
                fullest_page(left, budget, |count| render(count, row_count, budget / 4, true))
            })
            .or_else(|| fullest_page(left, budget, |count| render(count, row_count, 0, false)))
            .ok_or_else(|| nothing_fits("column", budget))
    })
}

/// If they cannot be read, the error says where the data still is.
pub fn columns_of(job: &Job, table: &Table) -> Result<Vec<Column>> {
    let mut failure = match job.agent.columns(table) {
        Err(Error::Failed(failure)) => failure,
        other => return other,
    };
    failure.hint = missing::hint_for_missing(
        job.agent,
        &failure.message,
        &format!("SELECT * FROM {}", quote(&table.name)),
    );
    Err(failure.into())
}

fn described(job: &Job, table: &Table, column: Column) -> DescribedColumn {
    DescribedColumn {
        remarks: remarks(job, table, &column),
        name: column.name,
        declared_type: column.declared_type,
        nullable: !column.not_null,
        primary_key: column.key_position > 0,
        default: column.default.map(|default| cut(&default, MAX_REMARK_BYTES)),
    }
}

pub fn remarks(job: &Job, table: &Table, column: &Column) -> ColumnRemarks {
    let note =
        job.policy.rules_for(&table.name).and_then(|rules| lookup(&rules.notes, &column.name));
    ColumnRemarks {
        generated: column.generated,
        masked: column.masked,
        description: note.cloned(),
        storage: None,
    }
}
