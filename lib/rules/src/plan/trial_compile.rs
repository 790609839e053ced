//! Has SQLite compile a rule or a view without running it, on empty views that stand in for the restricted tables.

use std::collections::BTreeMap;

use shop_sql_sqlite::{
    connection::{ColumnsRead, SqlAuthor},
    error::Result,
};
use shop_sql_syntax::{names::quote_name, possible_table_names};

use super::{
    entry::{Exposure, PlanEntry},
    resolver::RuleResolver,
    rule_sql::{means_agents_table, name_of_view_before_rules, reserved_name_for},
    stand_ins::{empty_view_definition, no_such_table_definition},
};

/// A rule or a view's definition, in the form of a query, that is to be compiled and checked.
#[derive(Clone, Copy)]
pub struct QueryToCheck<'a> {
    /// Whose rights SQLite's authorizer grants the query.
    pub author: SqlAuthor,
    /// The text of the `SELECT`.
    pub sql: &'a str,
    /// The parenthesized column names that a stored view declares before its `AS`. Empty for anything else.
    pub column_list: &'a str,
    /// The table or view whose mask or row filter the query holds, or `None` if the query defines a view.
    pub rule_of: Option<&'a PlanEntry>,
}

/// What SQLite reports of a query that it has compiled but not run.
pub struct TrialCompilation {
    /// The names of the query's result columns.
    pub result_names: Vec<String>,
    /// The table and the column of each read that SQLite's authorizer was asked about, apart from reads of real tables.
    pub columns_read: ColumnsRead,
}

impl RuleResolver<'_> {
    /// Compiles `query` on empty views that have all the real columns of the restricted tables, hidden ones too.
    /// A hidden table is missing. This replaces the connection's temporary views.
    pub(super) fn trial_compile(self, query: QueryToCheck) -> Result<TrialCompilation> {
        // A view's own rules read the view's query under a name of its own.
        let mut own_view = None;
        if let Some(entry) = query.rule_of
            && let Some(view_query) = entry.view_query()
        {
            own_view = Some((
                name_of_view_before_rules(&entry.name),
                empty_view_definition(&view_query.columns),
            ));
        }
        self.create_empty_stand_ins(query.sql, own_view, real_column_names)?;

        let name = quote_name(&reserved_name_for("view"));
        let QueryToCheck { author, sql, column_list, .. } = query;
        let wrapped = format!("WITH {name} {column_list}\nAS ({sql}\n) SELECT * FROM {name}");
        let (statement, columns_read) =
            self.connection.compile_recording_reads(author, &self.with_real_schema(&wrapped))?;
        let result_names = statement.column_names().map(String::from).collect();
        Ok(TrialCompilation { result_names, columns_read })
    }

    /// Puts a temporary view without data in front of each table that `sql` could name and that the plan changes.
    /// `columns_of` gives each such view's columns. `extra_view` is the name and the definition of one more view.
    pub(crate) fn create_empty_stand_ins(
        self,
        sql: &str,
        extra_view: Option<(String, String)>,
        columns_of: impl Fn(&PlanEntry) -> Vec<String>,
    ) -> Result<()> {
        let mut views = BTreeMap::new();
        for table in possible_table_names(sql).into_iter().filter(means_agents_table) {
            let Some(entry) = self.plan.entry(&table.name) else { continue };
            let definition = match entry.exposure {
                Exposure::Whole | Exposure::Rebuilt => continue,
                // Where nothing is withheld, an internal table is unlisted but can be read.
                Exposure::Hidden(_) if !self.can_hide_anything() && !entry.is_policy_view => {
                    continue;
                }
                Exposure::Hidden(_) => no_such_table_definition(&entry.name),
                Exposure::View(_) | Exposure::Restricted(_) => {
                    empty_view_definition(&columns_of(entry))
                }
            };
            views.insert(entry.name.clone(), definition);
        }
        views.extend(extra_view);
        if views.is_empty() {
            return Ok(());
        }
        self.connection.set_temporary_views(&Vec::from_iter(views))
    }
}

/// The names of all the columns that a shown view or a restricted table would have if no column were hidden.
fn real_column_names(entry: &PlanEntry) -> Vec<String> {
    if let Some(query) = entry.view_query() {
        return query.real_columns.clone();
    }
    match entry.restriction() {
        Some(restriction) => restriction.columns.iter().map(|(name, _)| name.clone()).collect(),
        None => Vec::new(),
    }
}
