//! What the policy lets the agent see.
//!
//! SQLite's authorizer cannot hide data: `USING` and `NATURAL` joins skip it. So the file is
//! attached under a reserved name that agent SQL may not contain, and a TEMP view, which SQLite
//! finds first, stands in front of every table that is hidden or restricted. A hidden column then
//! has no name by which to reach it.

mod derived;
mod fit;
mod rebinding;
mod views;

use std::collections::{HashMap, HashSet};

pub use fit::check_fit;
use shop_sql_lexer::{names::mentioned, token::tokens};
use shop_sql_wire::{
    failure::{Code, Failure},
    review::Verdict,
};
pub use views::enforce;

pub const RESERVED_SCHEMA: &str = "shop_sql_source";
/// These cannot be shadowed by a view, so their names are refused.
const SCHEMA_TABLES: &[&str] =
    &["sqlite_master", "sqlite_schema", "sqlite_temp_master", "sqlite_temp_schema"];

/// Empty under a policy that restricts nothing. Keys are in lower case.
#[derive(Default)]
pub struct Exposure {
    /// Each hidden table or view, and why.
    hidden: HashMap<String, String>,
    /// Each table or view with rules for its columns or rows, and the verdict on every column.
    reshaped: HashMap<String, Vec<(String, Verdict)>>,
    restricts_a_virtual_table: bool,
}

impl Exposure {
    pub fn hides_table(&self, table: &str) -> bool {
        self.why_hidden(table).is_some()
    }

    /// FTS5's functions take a cursor's number, so they can be aimed at any full-text table that
    /// the query reads, and would return its hidden columns.
    pub fn unsafe_functions(&self) -> &'static [&'static str] {
        if self.restricts_a_virtual_table { &["highlight", "snippet", "fts5_get_locale"] } else { &[] }
    }

    pub fn why_hidden(&self, table: &str) -> Option<&str> {
        self.hidden.get(&table.to_ascii_lowercase()).map(String::as_str)
    }

    /// None for a table that is shown as it is.
    pub fn column_verdicts(&self, table: &str) -> Option<&[(String, Verdict)]> {
        self.reshaped.get(&table.to_ascii_lowercase()).map(Vec::as_slice)
    }

    pub fn column(&self, table: &str, column: &str) -> &Verdict {
        let mut verdicts = self.column_verdicts(table).into_iter().flatten();
        verdicts
            .find(|(name, _)| name.eq_ignore_ascii_case(column))
            .map_or(&Verdict::Visible, |(_, verdict)| verdict)
    }

    pub fn withholds_columns_of(&self, table: &str) -> bool {
        self.column_verdicts(table).into_iter().flatten().any(|(_, verdict)| *verdict != Verdict::Visible)
    }

    /// Whether a table's `CREATE` statement can be shown without naming anything withheld.
    pub fn may_show_sql(&self, table: &str, sql: &str) -> bool {
        let hidden_columns = hidden_names(self.reshaped.values().flatten());
        !self.withholds_columns_of(table)
            && !mentioned(sql).any(|name| self.hidden.contains_key(&name) || hidden_columns.contains(&name))
    }

    /// Words an error about a hidden table exactly as one about a table that does not exist.
    pub fn as_if_unknown(&self, message: &str, sql: &str) -> String {
        let called = message.strip_prefix('\'').and_then(|rest| rest.strip_suffix("' is not a function"));
        let Some(name) =
            message.strip_prefix("no such table: ").or(called.filter(|name| self.hides_table(name)))
        else {
            return message.to_owned();
        };
        // A hidden table's error has lost the agent's spelling and `temp.`, so every such error does.
        let name = name
            .split_at_checked(5)
            .filter(|(schema, _)| schema.eq_ignore_ascii_case("temp."))
            .map_or(name, |s| s.1);
        let spelling = tokens(sql).find(|token| token.names(name)).and_then(|token| token.name());
        format!("no such table: {}", spelling.as_deref().unwrap_or(name))
    }

    fn restricts(&self, table: &str) -> bool {
        self.hides_table(table) || self.column_verdicts(table).is_some()
    }

    fn hide(&mut self, table: &str, reason: impl Into<String>) {
        self.hidden.entry(table.to_ascii_lowercase()).or_insert_with(|| reason.into());
    }
}

/// In lower case.
fn hidden_names<'a>(columns: impl Iterator<Item = &'a (String, Verdict)>) -> HashSet<String> {
    columns.filter(|(_, verdict)| verdict.is_hidden()).map(|(name, _)| name.to_ascii_lowercase()).collect()
}

/// Refuses SQL that names a way around the views, however it is quoted.
pub fn screen(sql: &str) -> Result<(), Failure> {
    for name in tokens(sql).filter_map(|token| token.name()) {
        let lower = name.to_ascii_lowercase();
        if lower.contains(RESERVED_SCHEMA) || SCHEMA_TABLES.contains(&lower.as_str()) {
            return Err(closed_by_policy(&name));
        }
    }
    Ok(())
}

pub fn closed_by_policy(what: &str) -> Failure {
    Code::PolicyDenied
        .because(format!("The policy does not allow {what} in a query."))
        .hint("Use list_tables and describe_table to see the schema.")
}

pub fn without_reserved_name(text: &str) -> String {
    text.replace(&format!("{RESERVED_SCHEMA}."), "").replace(&views::helper_name(""), "")
}
