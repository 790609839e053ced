//! The tool `summarize_database`: the policy's definitions, and a line of text for each table.

mod table_line;

use caseless::default_case_fold_str as fold_case;
use shop_sql_messages::{
    failure::truncate_with_mark,
    replies::{AboutDatabase, DatabaseSummary, TermDefinition},
};
use shop_sql_sqlite::error::Result;

use self::table_line::{TableLine, summarize_table};
use super::{
    counts::{CountAndSampleReader, build_with_counts_and_samples},
    list_tables::tables_matching_filter,
};
use crate::{
    advice::likely_joins::ParentKeyIndex,
    context::ToolContext,
    reply::{
        listing::Listing,
        paging::{PageStart, describe_until_full, nothing_fits_error},
    },
    time_shares::DESCRIBING_TABLES,
};

/// The database's file name and its description may each take the reply size limit divided by this
/// number.
const HEADER_TEXT_DIVISOR: usize = 8;

/// Makes the pages of a database's summary that start at one offset.
struct SummaryPageMaker<'a> {
    /// The database's name, file and description, which only the first page has.
    header: Option<AboutDatabase>,
    /// The policy's definitions that no earlier page has shown.
    definitions: &'a [TermDefinition],
    /// How many tables match the call's filter, on all pages together.
    total_tables: usize,
    /// Where the page starts, in a list of all the definitions followed by all the tables.
    start: PageStart,
}

/// Summarizes one page of the definitions and tables that match `filter`. The offset counts the
/// definitions first, and then the tables.
pub fn summarize_database(
    context: &ToolContext,
    filter: Option<&str>,
    offset: u64,
) -> Result<Listing> {
    let all_definitions = definitions_matching_filter(context, filter);
    let all_tables = tables_matching_filter(context, filter)?;
    let start = PageStart::new(offset, all_definitions.len() + all_tables.len());
    let definitions = &all_definitions[start.first_item.min(all_definitions.len())..];
    let tables = &all_tables[start.first_item.saturating_sub(all_definitions.len())..];
    let parents = ParentKeyIndex::of_database(context.agent_view)?;
    let header = if offset == 0 { Some(summary_header(context)) } else { None };
    let maker = SummaryPageMaker { header, definitions, total_tables: all_tables.len(), start };

    // Definitions that would take over half of a page get pages of their own.
    let byte_budget = context.byte_budget();
    if !definitions.is_empty()
        && (tables.is_empty() || maker.page_with_lines(&[]).json_bytes() > byte_budget / 2)
    {
        let make_page = |count| maker.page_with_items(&definitions[..count], &[]);
        return Listing::with_most_items_that_fit(definitions.len(), byte_budget, make_page)
            .ok_or_else(|| nothing_fits_error("definition", byte_budget));
    }

    let build_page = |reader: &mut CountAndSampleReader| {
        let byte_budget = context.byte_budget();
        let lines = describe_until_full(
            tables,
            byte_budget,
            DESCRIBING_TABLES.deadline_before(context.deadline),
            |line: &TableLine| line.brief_text.len(),
            |table| summarize_table(context, table, &parents, reader),
        )?;
        let described = &tables[..lines.len()];
        context
            .report_tables_read(|| described.iter().map(|table| table.name.clone()).collect())?;
        maker.fit_lines(lines, byte_budget).ok_or_else(|| nothing_fits_error("table", byte_budget))
    };
    build_with_counts_and_samples(context, build_page, |page, patience| {
        context.send_provisional_listing(page, patience)
    })
}

impl SummaryPageMaker<'_> {
    /// The most informative page of tables' lines that fits the byte budget: all the full lines, or
    /// else as many brief lines as fit, or else the start of the first brief line.
    fn fit_lines(&self, lines: Vec<TableLine>, byte_budget: usize) -> Option<Listing> {
        let (full_lines, brief_lines): (Vec<String>, Vec<String>) =
            lines.into_iter().map(|line| (line.full_text, line.brief_text)).unzip();
        let with_full_lines = self.page_with_lines(&full_lines);
        if with_full_lines.json_bytes() <= byte_budget {
            return Some(with_full_lines);
        }
        // Having the whole database in one reply is worth more than having the columns' types,
        // which `describe_table` gives.
        let with_brief_lines =
            Listing::with_most_items_that_fit(brief_lines.len(), byte_budget, |count| {
                self.page_with_lines(&brief_lines[..count])
            });
        if with_brief_lines.is_some() {
            return with_brief_lines;
        }
        let first_line = brief_lines.first()?;
        Listing::largest_that_fits(0..=byte_budget, byte_budget, |max_line_bytes| {
            self.page_with_lines(&[truncate_with_mark(first_line, max_line_bytes)])
        })
    }

    /// A summary page with all the remaining definitions, followed by these lines about tables.
    fn page_with_lines(&self, lines: &[String]) -> Listing {
        self.page_with_items(self.definitions, lines)
    }

    /// A summary page with these definitions, followed by these lines about tables.
    fn page_with_items(&self, definitions: &[TermDefinition], lines: &[String]) -> Listing {
        Listing::Summary(DatabaseSummary {
            database: self.header.clone(),
            definitions: definitions.to_vec().into(),
            total_tables: self.total_tables,
            tables: lines.to_vec().into(),
            more: self.start.next_page_after(definitions.len() + lines.len()),
        })
    }
}

/// The policy's definitions of business terms whose name, description or SQL contains `filter`, in
/// any letter case. Without a filter, all of them are returned.
fn definitions_matching_filter(context: &ToolContext, filter: Option<&str>) -> Vec<TermDefinition> {
    let filter = fold_case(filter.unwrap_or_default());
    let contains_filter = |text: &str| fold_case(text).contains(&filter);
    let mut matching = Vec::new();
    for (name, definition) in &context.policy.definitions {
        if contains_filter(name)
            || contains_filter(&definition.description)
            || definition.sql.as_deref().is_some_and(contains_filter)
        {
            matching.push(TermDefinition {
                name: name.clone(),
                description: definition.description.clone(),
                sql: definition.sql.clone(),
            });
        }
    }
    matching
}

/// What a summary's first page says of the database itself: its name, its file's name without the
/// folder, and the policy's description of it.
fn summary_header(context: &ToolContext) -> AboutDatabase {
    let path = context.settings.source.display_name();
    let max_bytes = context.policy.limits.max_reply_bytes / HEADER_TEXT_DIVISOR;
    let shorten = |text: &str| truncate_with_mark(text, max_bytes);
    AboutDatabase {
        name: context.attached_name().map(Into::into),
        file: shorten(path.rsplit('/').next().unwrap_or_default()),
        description: context.policy.database.description.as_deref().map(shorten),
    }
}
