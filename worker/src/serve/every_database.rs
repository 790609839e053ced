//! A listing or a search that covers every database.
//!
//! # Terms
//!
//! - A **part** is the page that one database gives, as if it were served alone.
//! - The **combined page** is the reply: the parts of consecutive databases, as many as fit.
//! - A **combined offset** names a database, and an offset within that database's own listing.
//! - A search has a **gap** if a database, or something in one, could not be searched.
//!
//! # What always holds
//!
//! 1. A part is never split. A part that does not fit after the earlier ones starts the next page.
//! 2. An unavailable database is left out with a warning. The call fails only if all are.
//! 3. A search's offset records any gap so far, so that its last page does not claim `complete`.
//!
//! # An example
//!
//! The main database has 3 tables, and the attached database number 1 has 900, of which 400 fit a
//! page. The first page holds the 3 tables, since the second part does not fit after them. Its next
//! offset is 1: database 1, from its start. The second page's is `400 * OFFSET_MULTIPLIER + 1`.

use std::cmp::Ordering;

use shop_sql_config::{MAX_ATTACHED_DATABASES, Policy};
use shop_sql_messages::{
    call::{CallAnswer, CallReply, WorkerCall},
    failure::{FailureCode, truncate_with_mark},
    json::to_json,
};
use shop_sql_sqlite::error::{Error, Result};

use super::{
    databases::{DatabaseReaders, TimedRequest},
    joins,
    routing::MAIN_DATABASE_NUMBER,
    tool_calls::run_listing_tool,
};
use crate::{
    context::CallScope,
    reply::{
        failure::reply_for_error,
        listing::{AnnotatedListing, Listing},
    },
    time_shares::{
        OPENING_ALL_DATABASES, OPENING_ONE_SEALED_DATABASE, OPENING_ONE_UNSEALED_DATABASE,
        PAGE_OVER_ALL_DATABASES,
    },
    tools::{list_tables::tables_matching_filter, search::SearchPosition},
};

/// The bytes of a reply that are reserved for the keys that say where the next page starts.
const NEXT_PAGE_KEYS_BYTES: usize = 64;
/// The share of the reply size limit that the warning about unavailable databases may take, in
/// percent.
const MAX_UNAVAILABLE_WARNING_PERCENT: usize = 20;
/// An offset over all databases is the offset within one database times this multiplier, plus that
/// database's number. So no offset shifts when another database comes or goes.
const OFFSET_MULTIPLIER: u64 = MAX_ATTACHED_DATABASES as u64 + 1;

/// Where a page starts in a listing of all databases. The agent sees it as a single number.
#[derive(Clone, Copy)]
struct CombinedOffset {
    /// The number of the database in which the page starts.
    database_number: usize,
    /// The offset in that database's own listing.
    offset_in_database: u64,
}

impl CombinedOffset {
    /// Splits the `offset` argument of a call into a database's number and an offset there.
    fn decode(offset: u64) -> Self {
        Self {
            database_number: (offset % OFFSET_MULTIPLIER) as usize,
            offset_in_database: offset / OFFSET_MULTIPLIER,
        }
    }

    /// The position at the start of the listing of the database with this number.
    fn at_start_of_database(database_number: usize) -> Self {
        Self { database_number, offset_in_database: 0 }
    }

    /// Packs this position into the one number that a reply gives as `nextOffset`. For a search,
    /// the number also records whether something before the position could not be searched.
    fn encode(self, search_has_gap: bool) -> u64 {
        let mut offset_in_database = self.offset_in_database;
        if search_has_gap {
            let position = SearchPosition::from_offset(offset_in_database);
            offset_in_database = SearchPosition { follows_a_gap: true, ..position }.to_offset();
        }
        offset_in_database * OFFSET_MULTIPLIER + self.database_number as u64
    }
}

/// What a first look at every database has found, before any of them is listed.
struct DatabaseSurvey {
    /// The numbers of the databases to list: the readable ones from the call's offset on that have
    /// something to show. If there is none, it holds one readable database, to give an empty page.
    numbers_to_list: Vec<usize>,
    /// The numbers of all the databases that can be read.
    readable_numbers: Vec<usize>,
    /// How many tables match the call's filter, in all the readable databases together.
    total_tables: usize,
    /// The warning that names the unavailable databases, if there are any.
    unavailable_warning: Option<String>,
}

/// One page of a listing of all databases, while each database's part is being added to it.
#[derive(Clone)]
struct CombinedPage<'a> {
    /// Which databases are readable, and how many tables they have.
    survey: &'a DatabaseSurvey,
    /// The parts so far, as one listing. It is `None` until the first part is added.
    contents: Option<AnnotatedListing>,
    /// Whether the call is a search that had to skip something, on this page or an earlier one.
    search_has_gap: bool,
}

/// Answers a call that lists or searches every database, with one page of the combined result.
pub fn list_every_database(
    databases: &mut DatabaseReaders,
    timed: TimedRequest,
) -> Result<CallAnswer> {
    let call = &timed.request.call;
    let max_reply_bytes = databases.settings.policy.limits.max_reply_bytes;
    let start = CombinedOffset::decode(offset_argument_of_call(call));
    let survey = survey_databases(databases, timed, start.database_number)?;
    let mut cross_database_joins = Vec::new();
    if matches!(call, WorkerCall::Summary { .. } | WorkerCall::DatabaseSchema { .. }) {
        // Likely joins are only a help, so no listing fails for want of them.
        cross_database_joins =
            joins::find_likely_joins_between_databases(databases, &survey.readable_numbers, timed)
                .unwrap_or_default();
    }
    let mut reserved_bytes = NEXT_PAGE_KEYS_BYTES;
    if let Some(warning) = &survey.unavailable_warning {
        reserved_bytes += r#","warnings":"#.len() + to_json(&[warning]).len();
    }
    let search_has_gap = matches!(call, WorkerCall::Search { .. })
        && (survey.unavailable_warning.is_some()
            || SearchPosition::from_offset(start.offset_in_database).follows_a_gap);

    let page_deadline = PAGE_OVER_ALL_DATABASES.deadline_before(timed.deadline);
    let mut page = CombinedPage { survey: &survey, contents: None, search_has_gap };
    for &number in &survey.numbers_to_list {
        let offset = match number.cmp(&start.database_number) {
            // A database before the start only has to give an empty page, as it does past its end.
            Ordering::Less => u64::MAX,
            Ordering::Equal => start.offset_in_database,
            Ordering::Greater => 0,
        };
        let part = databases.read_as_agent(number, timed, |context| {
            let combine =
                |part| page.with_part_if_it_fits(number, part, max_reply_bytes).to_answer();
            let context = context.with_scope(CallScope::PartOfListing {
                reserved_bytes,
                cross_database_joins: &cross_database_joins,
                combine_with_earlier_parts: &combine,
            });
            context.list_with_tool(|| run_listing_tool(&context, offset))
        })?;
        page = page.with_part_if_it_fits(number, part, max_reply_bytes);
        if !page.includes_end_of_database(number) || page_deadline.has_passed() {
            break;
        }
    }
    Ok(page.to_answer())
}

impl CombinedPage<'_> {
    /// A copy of this page with one more database's part, if that keeps within `max_bytes` or is
    /// the first part. Otherwise the copy is unchanged, and its next offset leads to that part.
    fn with_part_if_it_fits(
        &self,
        number: usize,
        part: AnnotatedListing,
        max_bytes: usize,
    ) -> Self {
        let longer = self.with_part(number, part);
        if self.contents.is_none() || longer.to_answer().json.len() <= max_bytes {
            longer
        } else {
            self.clone()
        }
    }

    /// A copy of this page with the part of the database `number` added, and with its next offset,
    /// its total of tables and its `complete` key brought up to date.
    fn with_part(&self, number: usize, part: AnnotatedListing) -> Self {
        let part_ended_with_gap = match &part.listing {
            Listing::Search { page, .. } => !page.complete && page.next_offset.is_none(),
            _ => false,
        };
        let search_has_gap = self.search_has_gap || part_ended_with_gap;
        let next_page = match part.listing.next_offset() {
            Some(offset_in_database) => {
                Some(CombinedOffset { database_number: number, offset_in_database })
            }
            None => self.start_of_database_after(number),
        };

        let mut contents = match self.contents.clone() {
            Some(mut earlier_parts) => {
                earlier_parts.append_listing(part);
                earlier_parts
            }
            None => {
                let warnings = Vec::from_iter(self.survey.unavailable_warning.clone());
                let mut first_part = AnnotatedListing { warnings, ..part };
                first_part.add_new_warnings(part.warnings);
                first_part
            }
        };
        contents.listing.set_next_offset(next_page.map(|next| next.encode(search_has_gap)));
        match &mut contents.listing {
            Listing::Summary(summary) => summary.total_tables = self.survey.total_tables,
            Listing::Search { page, .. } => page.complete = next_page.is_none() && !search_has_gap,
            Listing::Tables(_) | Listing::Schema(_) => {}
        }
        Self { survey: self.survey, contents: Some(contents), search_has_gap }
    }

    /// The position at which the next database after `number` starts, if another is to be listed.
    fn start_of_database_after(&self, number: usize) -> Option<CombinedOffset> {
        let next_number = self.survey.numbers_to_list.iter().find(|&&other| other > number)?;
        Some(CombinedOffset::at_start_of_database(*next_number))
    }

    /// Whether this page has the listing of the database `number` up to its end, so that the next
    /// database's part may follow.
    fn includes_end_of_database(&self, number: usize) -> bool {
        let next_database = self.start_of_database_after(number);
        let next_offset = self.contents.as_ref().and_then(|all| all.listing.next_offset());
        next_offset == next_database.map(|start| start.encode(self.search_has_gap))
    }

    /// Writes this combined page as the JSON answer to the call.
    fn to_answer(&self) -> CallAnswer {
        self.contents.as_ref().expect("the first part is always added").to_answer()
    }
}

/// Opens every database to learn whether it can be read, and how many of its tables match the
/// call's filter. Fails if no database can be read.
fn survey_databases(
    databases: &mut DatabaseReaders,
    timed: TimedRequest,
    first_number: usize,
) -> Result<DatabaseSurvey> {
    let policy = &databases.settings.policy;
    let call = &timed.request.call;
    let lists_definitions =
        matches!(call, WorkerCall::Summary { .. }) && !policy.definitions.is_empty();
    let survey_deadline = OPENING_ALL_DATABASES.deadline_before(timed.deadline);
    let share_of_each = if policy.uses_sealed_copy() {
        OPENING_ONE_SEALED_DATABASE
    } else {
        OPENING_ONE_UNSEALED_DATABASE
    };

    let mut numbers_to_list = Vec::new();
    let mut readable_numbers = Vec::new();
    let mut total_tables = 0;
    let mut errors_by_name = Vec::new();
    for (number, name) in policy.database_names().enumerate() {
        let opening =
            TimedRequest { deadline: share_of_each.deadline_before(survey_deadline), ..timed };
        let outcome = databases.read_as_agent(number, opening, |mut context| {
            // The short deadline is only for opening the database.
            context.deadline = timed.deadline;
            Ok(tables_matching_filter(&context, filter_argument_of_call(call))?.len())
        });
        match outcome {
            Ok(table_count) => {
                readable_numbers.push(number);
                total_tables += table_count;
                let has_definitions = number == MAIN_DATABASE_NUMBER && lists_definitions;
                if number >= first_number && (table_count > 0 || has_definitions) {
                    numbers_to_list.push(number);
                }
            }
            Err(error) => errors_by_name.push((name, error)),
        }
    }

    let Some(&first_readable) = readable_numbers.first() else {
        let (_, error_of_main) = errors_by_name.swap_remove(MAIN_DATABASE_NUMBER);
        return Err(error_of_main);
    };
    if numbers_to_list.is_empty() {
        numbers_to_list.push(first_readable);
    }
    let unavailable_warning = warning_of_unavailable_databases(errors_by_name, policy);
    Ok(DatabaseSurvey { numbers_to_list, readable_numbers, total_tables, unavailable_warning })
}

/// The warning that names the databases which a listing leaves out, and says why each is
/// unavailable. Returns `None` if no database had an error.
fn warning_of_unavailable_databases(
    errors_by_name: Vec<(&str, Error)>,
    policy: &Policy,
) -> Option<String> {
    if errors_by_name.is_empty() {
        return None;
    }
    let mut names = Vec::new();
    let mut causes = Vec::new();
    for (name, error) in errors_by_name {
        names.push(name);
        causes.push(match reply_for_error(error, name, policy) {
            CallReply::Failed(failure) if failure.code == FailureCode::DatabaseUnavailable => {
                failure.message
            }
            CallReply::Failed(failure) => format!("{name}: {}", failure.message),
            // The details of a mismatch can name hidden things, so the agent gets none of them.
            _ => format!("The schema of {name} no longer fits the policy."),
        });
    }
    let warning = format!("Left out, as unavailable: {}. {}", names.join(", "), causes.join(" "));
    Some(truncate_with_mark(
        &warning,
        policy.limits.max_reply_bytes * MAX_UNAVAILABLE_WARNING_PERCENT / 100,
    ))
}

/// The `filter` argument of a call that lists tables, if it has one.
fn filter_argument_of_call(call: &WorkerCall) -> Option<&str> {
    match call {
        WorkerCall::ListTables { filter, .. }
        | WorkerCall::DatabaseSchema { filter, .. }
        | WorkerCall::Summary { filter, .. } => filter.as_deref(),
        _ => None,
    }
}

/// The `offset` argument of a call that lists or searches every database.
fn offset_argument_of_call(call: &WorkerCall) -> u64 {
    match call {
        WorkerCall::ListTables { offset, .. }
        | WorkerCall::DatabaseSchema { offset, .. }
        | WorkerCall::Summary { offset, .. }
        | WorkerCall::Search { offset, .. } => *offset,
        _ => unreachable!("only these calls cover every database"),
    }
}
