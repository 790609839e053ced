//! `summarize_database`: a line for each table.

use std::time::Instant;

use shop_sql_engine::{
    catalog::{Column, Kind, stand_in_for},
    error::Result,
};
use shop_sql_hiding::Table;
use shop_sql_policy::lookup;
use shop_sql_syntax::names::{typed, typed_in};
use shop_sql_wire::{
    call::Answer,
    failure::cut,
    json::to_json,
    replies::{AboutDatabase, More, Summary},
};

use super::{
    counts::{Sampler, with_samples},
    listing::{entry, matching, why_not},
};
use crate::{
    advice::{Parents, samples},
    job::Job,
    reply::{
        fitting::{fullest_page, largest_fit, nothing_fits, start},
        relationships::{listed, target},
    },
};

/// A table's line in two lengths.
#[derive(Default)]
struct Line {
    full: String,
    /// Without types, and without the SQL that reads odd columns.
    brief: String,
}

impl Line {
    fn add(&mut self, text: &str) {
        self.full += text;
        self.brief += text;
    }
}

pub fn database(job: &Job, filter: Option<&str>, offset: u64) -> Result<Answer> {
    let tables = matching(job, filter)?;
    let from = start(offset, tables.len());
    let parents = Parents::of(job)?;
    let render = |lines: &[String]| {
        to_json(&Summary {
            database: (offset == 0).then(|| about(job)),
            total_tables: tables.len(),
            tables: lines.into(),
            more: More::after(from + lines.len(), tables.len()),
        })
    };
    with_samples(job, |sampler| {
        let ends = Instant::now() + job.deadline.time_left() / 4;
        let (mut full, mut brief, mut bytes) = (Vec::new(), Vec::new(), 0);
        for table in &tables[from..] {
            let line = line(job, table, &parents, sampler)?;
            bytes += line.brief.len();
            full.push(line.full);
            brief.push(line.brief);
            if bytes > job.budget() || Instant::now() > ends {
                break;
            }
        }
        job.report_reads(|| tables[from..][..full.len()].iter().map(|table| table.name.clone()).collect())?;
        // The whole database in one reply is worth more than the types, which describe_table has.
        let all = |lines: &[String]| largest_fit(lines.len()..=lines.len(), job.budget(), |_| render(lines));
        let in_one = all(&full).or_else(|| all(&brief).filter(|_| from + brief.len() == tables.len()));
        let only_its_start =
            || largest_fit(0..=job.budget(), job.budget(), |bytes| render(&[cut(&brief[0], bytes)]));
        in_one
            .or_else(|| fullest_page(brief.len(), job.budget(), |count| render(&brief[..count])))
            .or_else(|| only_its_start().map(|answer| Answer { rows: 1, ..answer }))
            .ok_or_else(|| nothing_fits("table", job.budget()))
    })
}

fn about(job: &Job) -> AboutDatabase {
    let path = job.settings.source.name();
    let short = |text: &str| cut(text, job.policy.limits.max_reply_bytes / 8);
    AboutDatabase {
        name: job.database().map(Into::into),
        file: short(path.rsplit('/').next().unwrap_or_default()),
        description: job.policy.database.description.as_deref().map(short),
    }
}

fn line(job: &Job, table: &Table, parents: &Parents, sampler: &mut Sampler) -> Result<Line> {
    let entry = entry(job, table, true)?;
    let mut line = Line::default();
    line.add(&typed_in(job.database(), &table.name));
    let unavailable = match entry.unavailable {
        Some(cause) => Some(cause),
        None => why_not(job, table, describe(job, table, parents, sampler, &mut line))?,
    };
    if let Some(cause) = unavailable {
        line.add(&format!(" (unavailable: {cause})"));
    }
    if let Some(description) = entry.description {
        line.add(&format!(" -- {description}"));
    }
    Ok(line)
}

fn describe(
    job: &Job,
    table: &Table,
    parents: &Parents,
    sampler: &mut Sampler,
    line: &mut Line,
) -> Result<()> {
    let agent = job.agent;
    let columns = agent.columns(table)?;
    let kind = match &table.kind {
        Kind::View => Some("view".to_owned()),
        Kind::Virtual(module) => Some(module.clone()),
        _ => None,
    };
    let rows = sampler.count(table)?.map(|count| format!("{count} row{}", if count == 1 { "" } else { "s" }));
    let facts: Vec<String> = kind.into_iter().chain(rows).collect();
    line.add(&if facts.is_empty() { ":".into() } else { format!(" ({}):", facts.join(", ")) });
    let keys = agent.foreign_keys(table)?;
    let likely = parents.likely_joins(job, table, &keys.concat())?;
    let storage = samples::storage(agent, table, |column| !column.is_rowid)?;
    for (at, column) in columns.iter().enumerate() {
        line.add(&format!("{} {}", if at == 0 { "" } else { "," }, typed(&column.name)));
        if !column.declared_type.is_empty() {
            line.full += &format!(" {}", column.declared_type);
        }
        line.add(&marks(column));
        for key in
            keys.iter().filter(|key| key.len() == 1 && key[0].column.eq_ignore_ascii_case(&column.name))
        {
            line.add(&format!(" -> {}", target(job.database(), key)));
        }
        for join in likely.iter().filter(|join| join.column == column.name) {
            line.add(&format!(" likely -> {}.{}", job.full_name(&join.parent), join.parent_column));
        }
        for (_, storage) in storage.iter().filter(|(name, _)| *name == column.name) {
            let reading = storage.sql.as_ref().or(storage.note.as_ref()).map_or("", String::as_str);
            let doubt = if storage.sql.is_none() { "?" } else { "" };
            line.full += &format!(" [{}{doubt}: {reading}]", storage.kind.name());
            line.brief += &format!(" [{}{doubt}]", storage.kind.name());
        }
        if let Some(note) =
            job.policy.rules_for(&table.name).and_then(|rules| lookup(&rules.notes, &column.name))
        {
            line.add(&format!(" ({note})"));
        }
    }
    for key in keys.iter().filter(|key| key.len() > 1) {
        line.add(&format!(
            "; ({}) -> {}",
            listed(key, |part| Some(&part.column)),
            target(job.database(), key)
        ));
    }
    Ok(())
}

fn marks(column: &Column) -> String {
    let collation = column
        .foreign_collation
        .as_ref()
        .map(|name| format!(" (compared as {}, not {name})", stand_in_for(name)));
    let marks =
        [(column.key_position > 0, " key"), (column.masked, " masked"), (column.may_be_encoded, " encoded")];
    marks
        .into_iter()
        .filter_map(|(applies, mark)| applies.then_some(mark))
        .chain(collation.as_deref())
        .collect()
}
