//! A listing or a search over every database: each answers as if alone, and the answers are joined.

use std::{cmp::Ordering, time::Instant};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shop_sql_config::MAX_ATTACHED;
use shop_sql_messages::{
    call::{Answer, Call, Reply},
    failure::{Code, cut},
    json::to_json,
};
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
};

use super::{
    databases::{Asked, Databases},
    joins,
};
use crate::{
    job::{Job, Role},
    reply::failure::reply_for,
    tools::{listing::matching, search::Position},
};

/// This much is reserved for the keys that say where the next page starts.
const PAGING_BYTES: usize = 64;

/// The keys of every such reply.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listing {
    #[serde(skip_serializing_if = "Option::is_none")]
    database: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    definitions: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_tables: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tables: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matches: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    relationships: Option<Vec<String>>,
    #[serde(rename = "likely_relationships", skip_serializing_if = "Option::is_none")]
    likely_relationships: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    complete: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    as_of: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// Whether it is a search, and a database or a part of one could not be searched, on this page or an earlier one.
    #[serde(skip)]
    has_gap: bool,
}

/// An offset is a database's own times this, plus its number. So none shifts when another database comes or goes.
const STEP: u64 = MAX_ATTACHED as u64 + 1;

struct Survey {
    /// The databases from the offset on that can be read and have something to list, or else any one that can be read.
    numbers: Vec<usize>,
    readable: Vec<usize>,
    total_tables: u64,
    warnings: Vec<String>,
}

pub fn run(
    databases: &mut Databases,
    asked: Asked,
    answer: &dyn Fn(Job, &Call) -> Result<Answer>,
) -> Result<Answer> {
    let budget = databases.settings.policy.limits.max_reply_bytes;
    let mut call = asked.request.call.clone();
    let offset = *offset_of(&mut call);
    let first = (offset % STEP) as usize;
    let Survey { numbers, readable, total_tables, warnings } = survey(databases, asked, first)?;
    let across = match call {
        // They are only a help, so no listing fails for them.
        Call::Summary { .. } | Call::DatabaseSchema { .. } => {
            joins::likely(databases, &readable, asked).unwrap_or_default()
        }
        _ => Vec::new(),
    };
    let reserved = PAGING_BYTES
        + if warnings.is_empty() { 0 } else { r#","warnings":"#.len() + to_json(&warnings).len() };
    let ends = Instant::now()
        + crate::time_shares::PAGE_OVER_ALL_DATABASES.duration_before(asked.deadline);
    let lacks_a_database = !warnings.is_empty();
    let has_gap = matches!(call, Call::Search { .. })
        && (lacks_a_database || Position::from_offset(offset / STEP).follows_a_gap);
    let mut listing = Listing { warnings, has_gap, ..Listing::default() };
    for (at, &number) in numbers.iter().enumerate() {
        let following = numbers.get(at + 1).map(|&next| next as u64);
        let with_part = |part: &Answer| -> Result<Listing> {
            let longer = listing.followed_by(part, number, following, total_tables)?;
            // Otherwise it starts the next page, which `listing` already points to.
            Ok(if at == 0 || to_json(&longer).len() <= budget { longer } else { listing.clone() })
        };
        let whole = |part: &Answer| Ok(with_part(part)?.into_answer());
        *offset_of(&mut call) = match number.cmp(&first) {
            // Asked past its end, it gives an empty reply.
            Ordering::Less => u64::MAX,
            Ordering::Equal => offset / STEP,
            Ordering::Greater => 0,
        };
        let part = databases.read(number, asked, |job| {
            let mut job = Job::new(job.settings, job.reading, job.request, job.deadline);
            job.role = Role::Part { reserved, across: &across, whole: &whole };
            answer(job, &call)
        })?;
        listing = with_part(&part)?;
        let start_of_following = following.map(|next| joint_offset(next, 0, listing.has_gap));
        if listing.next_offset != start_of_following || Instant::now() >= ends {
            break;
        }
    }
    Ok(listing.into_answer())
}

/// Fails if no database can be read.
fn survey(databases: &mut Databases, asked: Asked, first: usize) -> Result<Survey> {
    let policy = &databases.settings.policy;
    let (mut counts, mut failures) = (Vec::new(), Vec::new());
    let ends =
        Deadline::after(crate::time_shares::OPENING_ALL_DATABASES.duration_before(asked.deadline));
    for (number, name) in policy.database_names().enumerate() {
        // No database may use up the time of those after it.
        let share = if policy.seals() {
            crate::time_shares::OPENING_ONE_SEALED_DATABASE
        } else {
            crate::time_shares::OPENING_ONE_UNSEALED_DATABASE
        };
        let deadline = share.deadline_before(ends);
        let count = |job: Job| {
            Ok(matching(
                &Job::new(job.settings, job.reading, job.request, asked.deadline),
                filter_of(&job.request.call),
            )?
            .len() as u64)
        };
        match databases.read(number, Asked { deadline, ..asked }, count) {
            Ok(tables) => counts.push((number, tables)),
            Err(error) => failures.push((name, error)),
        }
    }
    let Some(&(any, _)) = counts.first() else { return Err(failures.swap_remove(0).1) };
    let has_definitions =
        matches!(asked.request.call, Call::Summary { .. }) && !policy.definitions.is_empty();
    let left = counts.iter().filter(|&&(number, tables)| {
        number >= first && (tables > 0 || number == 0 && has_definitions)
    });
    let numbers: Vec<usize> = left.map(|&(number, _)| number).collect();
    let names: Vec<&str> = failures.iter().map(|(name, _)| *name).collect();
    let causes = failures.into_iter().map(|(name, error)| match reply_for(error, name, policy) {
        Reply::Failed(failure) if failure.code == Code::DatabaseUnavailable => failure.message,
        Reply::Failed(failure) => format!("{name}: {}", failure.message),
        _ => format!("The schema of {name} no longer fits the policy."),
    });
    let warning = (!names.is_empty()).then(|| {
        let causes = causes.collect::<Vec<_>>().join(" ");
        cut(
            &format!("Left out, as unavailable: {}. {causes}", names.join(", ")),
            policy.limits.max_reply_bytes / 5,
        )
    });
    Ok(Survey {
        numbers: if numbers.is_empty() { vec![any] } else { numbers },
        readable: counts.iter().map(|&(number, _)| number).collect(),
        total_tables: counts.iter().map(|(_, tables)| tables).sum(),
        warnings: Vec::from_iter(warning),
    })
}

impl Listing {
    fn followed_by(
        &self,
        part: &Answer,
        number: usize,
        following: Option<u64>,
        total: u64,
    ) -> Result<Self> {
        let part: Self = serde_json::from_str(&part.json)
            .map_err(|cause| Error::from(Code::WorkerFailed.because(cause.to_string())))?;
        let ended_with_gap = part.complete == Some(false) && part.next_offset.is_none();
        let has_gap = self.has_gap || ended_with_gap;
        let next_offset = match part.next_offset {
            Some(own) => Some(joint_offset(number as u64, own, has_gap)),
            None => following.map(|next| joint_offset(next, 0, has_gap)),
        };
        let mut warnings = self.warnings.clone();
        warnings
            .extend(part.warnings.into_iter().filter(|warning| !self.warnings.contains(warning)));
        Ok(Self {
            database: self.database.clone().or(part.database),
            definitions: self.definitions.clone().or(part.definitions),
            total_tables: part.total_tables.and(Some(total)),
            tables: joined(&self.tables, part.tables),
            matches: joined(&self.matches, part.matches),
            relationships: joined(&self.relationships, part.relationships),
            likely_relationships: joined(&self.likely_relationships, part.likely_relationships),
            complete: part.complete.and(Some(next_offset.is_none() && !has_gap)),
            has_more: part.complete.is_none() && next_offset.is_some(),
            next_offset,
            as_of: self.as_of.clone().into_iter().chain(part.as_of).min(),
            warnings,
            has_gap,
        })
    }

    fn into_answer(self) -> Answer {
        let rows = self.tables.iter().chain(&self.matches).map(Vec::len).sum::<usize>() as u64;
        Answer::new(to_json(&self), rows)
    }
}

/// The offset that leads to a database, and to its `own` offset there. That of a search also tells of a gap before it.
fn joint_offset(database: u64, own: u64, has_gap: bool) -> u64 {
    let own = if has_gap {
        Position { follows_a_gap: true, ..Position::from_offset(own) }.offset()
    } else {
        own
    };
    own * STEP + database
}

fn joined<T: Clone>(first: &Option<Vec<T>>, second: Option<Vec<T>>) -> Option<Vec<T>> {
    first.clone().into_iter().chain(second).reduce(|first, second| [first, second].concat())
}

fn filter_of(call: &Call) -> Option<&str> {
    match call {
        Call::ListTables { filter, .. }
        | Call::DatabaseSchema { filter, .. }
        | Call::Summary { filter, .. } => filter.as_deref(),
        _ => None,
    }
}

fn offset_of(call: &mut Call) -> &mut u64 {
    match call {
        Call::ListTables { offset, .. }
        | Call::DatabaseSchema { offset, .. }
        | Call::Summary { offset, .. }
        | Call::Search { offset, .. } => offset,
        _ => unreachable!("only these cover every database"),
    }
}
