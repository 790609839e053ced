//! `summarize_database`: a line for each table.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use caseless::default_case_fold_str as fold;
use shop_sql_config::lookup;
use shop_sql_messages::{
    call::Answer,
    failure::cut,
    json::to_json,
    replies::{AboutDatabase, Definition, More, Summary},
};
use shop_sql_rules::Table;
use shop_sql_sqlite::{
    allowance,
    catalog::{Column, Kind, stand_in_for},
    error::Result,
};
use shop_sql_syntax::names::{quote, typed, typed_in};

use super::{
    counts::{Sampler, with_samples},
    listing::{entry, matching, why_not},
};
use crate::{
    advice::{
        known,
        known::Known,
        likely_joins::{Parents, plain_tables},
    },
    job::Job,
    reply::{
        fitting::{fullest_page, largest_fit, nothing_fits, start},
        relationships::{listed, target},
    },
};

const JSON_KEYS: usize = 8;
/// For proving that a column is always NULL.
const NULL_TICKS: u64 = 1000;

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

/// The policy's definitions that the filter keeps.
pub fn definitions(job: &Job, filter: Option<&str>) -> Vec<Definition> {
    let wanted = fold(filter.unwrap_or_default());
    let all = job.policy.definitions.iter().map(|(name, own)| Definition {
        name: name.clone(),
        description: own.description.clone(),
        sql: own.sql.clone(),
    });
    all.filter(|own| {
        [&own.name, &own.description]
            .into_iter()
            .chain(&own.sql)
            .any(|text| fold(text).contains(&wanted))
    })
    .collect()
}

/// The offset counts the definitions, and then the tables.
pub fn database(job: &Job, filter: Option<&str>, offset: u64) -> Result<Answer> {
    let (definitions, tables) = (definitions(job, filter), matching(job, filter)?);
    let total = definitions.len() + tables.len();
    let first = start(offset, total);
    let (words, from) =
        (&definitions[first.min(definitions.len())..], first.saturating_sub(definitions.len()));
    let parents = Parents::among(&plain_tables(job.agent)?);
    let page = |words: &[Definition], lines: &[String]| {
        to_json(&Summary {
            database: (offset == 0).then(|| about(job)),
            definitions: words.into(),
            total_tables: tables.len(),
            tables: lines.into(),
            more: More::after(first + words.len() + lines.len(), total),
        })
    };
    let render = |lines: &[String]| page(words, lines);
    if !words.is_empty() && (tables.is_empty() || render(&[]).len() > job.budget() / 2) {
        return fullest_page(words.len(), job.budget(), |count| page(&words[..count], &[]))
            .ok_or_else(|| nothing_fits("definition", job.budget()));
    }
    with_samples(job, |sampler| {
        let ends =
            Instant::now() + crate::time_shares::DESCRIBING_TABLES.duration_before(job.deadline);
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
        job.report_reads(|| {
            tables[from..][..full.len()].iter().map(|table| table.name.clone()).collect()
        })?;
        // The whole database in one reply is worth more than the types, which describe_table has.
        let all = |lines: &[String]| {
            largest_fit(lines.len()..=lines.len(), job.budget(), |_| render(lines))
        };
        let in_one =
            all(&full).or_else(|| all(&brief).filter(|_| from + brief.len() == tables.len()));
        let only_its_start = || {
            largest_fit(0..=job.budget(), job.budget(), |bytes| render(&[cut(&brief[0], bytes)]))
        };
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
    let rows = sampler
        .count(table)?
        .map(|count| format!("{count} row{}", if count == 1 { "" } else { "s" }));
    let facts: Vec<String> = kind.into_iter().chain(rows).collect();
    line.add(&if facts.is_empty() { ":".into() } else { format!(" ({}):", facts.join(", ")) });
    let keys = agent.foreign_keys(table)?;
    let (likely, storage) = (job.likely_joins(parents, table)?, known::storage(agent, table)?);
    let known = Known::of(agent, table)?;
    let judgements = known.judge(agent, &Vec::from_iter(0..known.columns.len()))?;
    // By the SQL that reads it, the first column of this table that is stored so.
    let mut first_so: HashMap<String, &str> = HashMap::new();
    for (at, column) in columns.iter().enumerate() {
        line.add(&format!("{} {}", if at == 0 { "" } else { "," }, typed(&column.name)));
        if !column.declared_type.is_empty() {
            line.full += &format!(" {}", column.declared_type);
        }
        line.add(&marks(column));
        for key in keys
            .iter()
            .filter(|key| key.len() == 1 && key[0].column.eq_ignore_ascii_case(&column.name))
        {
            line.add(&format!(" -> {}", target(job.database(), key)));
        }
        for join in likely.iter().filter(|join| join.column == column.name) {
            line.add(&format!(" likely -> {}", join.parent));
        }
        if judgements.get(at).is_some_and(|judged| judged.seems_null)
            && is_always_null(job, table, column)
        {
            line.add(" [always NULL]");
        }
        if let Some(storage) = storage.get(&column.name) {
            let kind = storage.kind.name() + if storage.sql.is_none() { "?" } else { "" };
            let keys = judgements.get(at).map_or(&[][..], |judged| &judged.json_keys);
            let unnamed = known::applied(storage, &column.name, "?");
            let first = *first_so
                .entry(unnamed.sql.or(unnamed.note).unwrap_or_default())
                .or_insert(&column.name);
            let reading = match () {
                _ if !keys.is_empty() => {
                    cut(&format!("keys {}", keys[..keys.len().min(JSON_KEYS)].join(", ")), 200)
                }
                _ if first != column.name => format!("as {}", typed(first)),
                _ => storage.sql.clone().or(storage.note.clone()).unwrap_or_default(),
            };
            line.full += &format!(" [{kind}: {reading}]");
            line.brief += &format!(" [{kind}]");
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

fn is_always_null(job: &Job, table: &Table, column: &Column) -> bool {
    let sql =
        format!("SELECT 1 FROM {} WHERE {} IS NOT NULL", quote(&table.name), quote(&column.name));
    let has_a_value = || -> Result<bool> { Ok(job.agent.prepare(&sql)?.exists([])?) };
    allowance::within_ticks(Duration::from_secs(1), NULL_TICKS, has_a_value)
        .is_ok_and(|has_a_value| !has_a_value)
}

fn marks(column: &Column) -> String {
    let collation = column
        .foreign_collation
        .as_ref()
        .map(|name| format!(" (compared as {}, not {name})", stand_in_for(name)));
    let marks = [
        (column.key_position > 0, " key"),
        (column.masked, " masked"),
        (column.may_be_encoded, " encoded"),
    ];
    marks
        .into_iter()
        .filter_map(|(applies, mark)| applies.then_some(mark))
        .chain(collation.as_deref())
        .collect()
}
