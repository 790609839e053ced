//! The tool `list_tables`, and what the other tools that list tables share with it.

use caseless::default_case_fold_str as fold_case;
use shop_sql_messages::{
    failure::truncate_with_mark,
    json::to_json,
    replies::{TableEntry, TableList},
};
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{
    catalog::ObjectKind,
    error::{DatabaseFault, Error, Result},
};
use shop_sql_syntax::names::quote_name;

use crate::{
    advice::missing_features,
    context::ToolContext,
    reply::{
        listing::Listing,
        paging::{PageStart, describe_until_full, nothing_fits_error},
    },
    time_shares::{COMPILING_VIEWS, DESCRIBING_TABLES},
};

/// The most bytes that a listing shows of a column's default value, or of why a table is
/// unavailable. A longer text would crowd out the rest of the listing.
pub const MAX_REMARK_BYTES: usize = 500;

/// Lists one page of the visible tables and views that match `filter`.
pub fn list_tables(context: &ToolContext, filter: Option<&str>, offset: u64) -> Result<Listing> {
    let tables = tables_matching_filter(context, filter)?;
    let start = PageStart::new(offset, tables.len());
    let deadline_for_views = COMPILING_VIEWS.deadline_before(context.deadline);
    let entries = describe_until_full(
        &tables[start.first_item..],
        context.byte_budget(),
        DESCRIBING_TABLES.deadline_before(context.deadline),
        |entry| to_json(entry).len(),
        |table| {
            if deadline_for_views.has_passed() {
                Ok(unchecked_table_entry(context, table))
            } else {
                checked_table_entry(context, table)
            }
        },
    )?;
    if deadline_for_views.has_passed() {
        let warning = "Some views were not checked, for lack of time, so one of them may turn out \
                       unavailable.";
        context.add_warning(warning.into());
    }
    let byte_budget = context.byte_budget();
    let page = Listing::with_most_items_that_fit(entries.len(), byte_budget, |count| {
        Listing::Tables(TableList {
            tables: entries[..count].to_vec().into(),
            more: start.next_page_after(count),
        })
    });
    page.ok_or_else(|| nothing_fits_error("table", byte_budget))
}

/// The visible tables and views whose own name, or one of whose columns' names, contains `filter`
/// in any letter case. Without a filter, all of them are returned.
pub fn tables_matching_filter<'a>(
    context: &'a ToolContext,
    filter: Option<&str>,
) -> Result<Vec<&'a VisibleTable>> {
    let view = context.agent_view;
    let Some(filter) = filter.map(fold_case) else { return Ok(view.tables().collect()) };
    let contains_filter = |name: &str| fold_case(name).contains(&filter);
    let deadline_for_views = COMPILING_VIEWS.deadline_before(context.deadline);
    let mut matching = Vec::new();
    for table in view.tables() {
        let lacks_time_for_columns =
            table.kind == ObjectKind::View && deadline_for_views.has_passed();
        if lacks_time_for_columns {
            let warning =
                "For lack of time, some views were matched by their name and not by their columns.";
            context.add_warning(warning.into());
        }
        if contains_filter(&table.name) {
            matching.push(table);
        } else if !lacks_time_for_columns {
            let columns = view.columns_if_readable(table)?;
            if columns.iter().any(|column| contains_filter(&column.name)) {
                matching.push(table);
            }
        }
    }
    Ok(matching)
}

/// A table's entry in a listing. A view or a virtual table is compiled first, and its entry says
/// why it is unavailable if that fails.
pub fn checked_table_entry(context: &ToolContext, table: &VisibleTable) -> Result<TableEntry> {
    let mut entry = unchecked_table_entry(context, table);
    if table.kind != ObjectKind::Table {
        let compiled = context.agent_view.compile_for_tool(&select_all_sql(table)).map(drop);
        entry.unavailable = why_table_is_unavailable(context, table, compiled)?;
    }
    Ok(entry)
}

/// A table's entry in a listing, made without checking that the table can be read.
fn unchecked_table_entry(context: &ToolContext, table: &VisibleTable) -> TableEntry {
    TableEntry {
        name: table.name.clone(),
        database: context.attached_name().map(Into::into),
        kind: if table.kind == ObjectKind::Table { None } else { Some(table.kind.name().into()) },
        description: context.policy.description_of(&table.name).cloned(),
        unavailable: None,
    }
}

/// Turns the `outcome` of reading one table into a remark on why that table is unavailable, or into
/// `None` if it was read. An error that concerns the whole call, and not that table, is passed on.
pub fn why_table_is_unavailable(
    context: &ToolContext,
    table: &VisibleTable,
    outcome: Result<()>,
) -> Result<Option<String>> {
    let cause = match outcome {
        Ok(()) => return Ok(None),
        Err(error) if !context.agent_view.is_in_transaction() => return Err(error),
        Err(Error::Failed(failure)) => failure.message,
        Err(Error::DatabaseUnavailable(DatabaseFault::Damaged(cause))) => cause,
        Err(error) => return Err(error),
    };
    let remark = match hint_for_unreadable_table(context, table, &cause) {
        Some(hint) => format!("{cause}. {hint}"),
        None => cause,
    };
    Ok(Some(truncate_with_mark(&remark, MAX_REMARK_BYTES)))
}

/// A hint at another way to reach a table's data, if the error message `cause` says that the table
/// needs a module, function or collation that this server lacks.
pub fn hint_for_unreadable_table(
    context: &ToolContext,
    table: &VisibleTable,
    cause: &str,
) -> Option<String> {
    missing_features::hint_for_missing_feature(context.agent_view, cause, &select_all_sql(table))
}

/// The SQL of a query for all the columns and rows of a table.
fn select_all_sql(table: &VisibleTable) -> String {
    format!("SELECT * FROM {}", quote_name(&table.name))
}
