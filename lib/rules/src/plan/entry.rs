//! What the plan says of one table or view.

use std::collections::BTreeSet;

use shop_sql_messages::review::PolicyVisibility;
use shop_sql_sqlite::{catalog::ObjectKind, reserved::RESERVED_SCHEMA};
use shop_sql_syntax::names::quote_name;

use super::{
    affinity::ComparisonOperand,
    rule_sql::{name_of_view_before_rules, rule_query},
};

/// The plan's record of one table or view: whether the agent sees it, and under which rules.
#[derive(Debug)]
pub struct PlanEntry {
    /// The name of the table or view, as the database or the policy spells it.
    pub name: String,
    /// Whether this is a table, a view, a virtual table or an internal table.
    pub kind: ObjectKind,
    /// How much of the table or view the agent sees.
    pub exposure: Exposure,
    /// The tables and views that this entry's definition and rules read by plain names, that is, as the agent sees them.
    pub tables_read: Vec<String>,
    /// The entry's depth in the order of dependencies. An entry reads only entries of a lower level, unless its rules are circular.
    pub dependency_level: usize,
    /// The restricted tables and views that this view's definition reads, through any chain of views. Empty for a table.
    pub restricted_sources: BTreeSet<String>,
    /// Whether the entry is one of the policy's `[views]`, and so is not in the database file.
    pub is_policy_view: bool,
}

/// How much of a table or view the agent sees.
#[derive(Debug)]
pub enum Exposure {
    /// The agent sees nothing of the table or view. The value is the reason, for a reviewer.
    Hidden(String),
    /// The agent sees the table or view exactly as it is stored.
    Whole,
    /// The agent sees a stored view that has no rules of its own. The view reads other tables as the agent sees them.
    View(ViewQuery),
    /// The agent sees the table or view with some columns hidden or masked, or with a row filter. Each of the
    /// policy's `[views]` counts as restricted too.
    Restricted(Restriction),
    /// The agent sees a full-text table that the sealer builds anew from the visible part of its content.
    Rebuilt,
}

/// The query that defines a view, and the columns that it gives.
#[derive(Clone, Debug)]
pub struct ViewQuery {
    /// The names of the columns that the query gives when it reads the tables as the agent sees them.
    pub columns: Vec<String>,
    /// The names of the columns that the query gives on the real tables, where a `*` includes the hidden columns.
    pub(super) real_columns: Vec<String>,
    /// The text of the `SELECT`, in which no table has `main.` before it.
    pub select: String,
    /// How each of `real_columns` behaves in a comparison. The list is empty for a view that no rule touches, since
    /// such a view compares as the real one does.
    pub(super) operands: Vec<ComparisonOperand>,
}

/// The rules under which the agent sees a table or view.
#[derive(Debug)]
pub struct Restriction {
    /// For a view, the query whose result the rules apply to. A table has `None`.
    pub query: Option<ViewQuery>,
    /// Each column's name, and whether the column is visible, masked or hidden.
    pub columns: Vec<(String, PolicyVisibility)>,
    /// The row filter: an SQL condition that a row must meet to be visible.
    pub row_filter: Option<String>,
    /// The order in which the agent gets the rows, where no visible key gives one.
    pub(super) row_order: RestrictedRowOrder,
}

/// The order in which a table or view with rules gives its rows, where no visible key gives one.
#[derive(Debug)]
pub enum RestrictedRowOrder {
    /// The rows come as the view's query gives them, since that order can tell of nothing that is withheld.
    AsQueryGives,
    /// The rows are sorted by these terms of the view's `ORDER BY`, and then by their visible values.
    ByTermsThenValues(Vec<SortTerm>),
}

/// One term of an `ORDER BY`.
#[derive(Clone, Debug, PartialEq)]
pub struct SortTerm {
    /// The SQL expression to sort by.
    pub expression: String,
    /// Whether larger values come first.
    pub descending: bool,
}

impl Restriction {
    /// The name and the verdict of each column that is visible or masked.
    pub fn shown_columns(&self) -> impl Iterator<Item = &(String, PolicyVisibility)> {
        self.columns.iter().filter(|(_, verdict)| !verdict.is_hidden())
    }

    /// The names of the hidden columns, in lower case.
    pub(super) fn hidden_column_names(&self) -> impl Iterator<Item = String> {
        let hidden = self.columns.iter().filter(|(_, verdict)| verdict.is_hidden());
        hidden.map(|(name, _)| name.to_ascii_lowercase())
    }

    /// The SQL expression of each mask, followed by that of the row filter.
    pub fn masks_and_filter(&self) -> impl Iterator<Item = &str> {
        let masks = self.columns.iter().filter_map(|(_, verdict)| match verdict {
            PolicyVisibility::Masked { mask } => Some(mask),
            PolicyVisibility::Visible | PolicyVisibility::Hidden { .. } => None,
        });
        masks.chain(&self.row_filter).map(String::as_str)
    }

    /// Whether any column is hidden or masked.
    pub fn withholds_columns(&self) -> bool {
        self.columns.iter().any(|(_, verdict)| *verdict != PolicyVisibility::Visible)
    }

    /// Whether the column called `column`, in any letter case, is visible, masked or hidden. Returns `None` if there is none.
    pub fn column_verdict(&self, column: &str) -> Option<&PolicyVisibility> {
        let (_, verdict) =
            self.columns.iter().find(|(name, _)| name.eq_ignore_ascii_case(column))?;
        Some(verdict)
    }

    /// The same as `column_verdict`, for a column that is expected at `position` among all the columns. Going through
    /// a wide table in order then needs no search.
    pub(super) fn column_verdict_at(
        &self,
        position: usize,
        column: &str,
    ) -> Option<&PolicyVisibility> {
        match self.columns.get(position) {
            Some((name, verdict))
                if name == column && !name.contains(char::REPLACEMENT_CHARACTER) =>
            {
                Some(verdict)
            }
            // Names that are not UTF-8 can come out alike, and then the first one's verdict counts.
            _ => self.column_verdict(column),
        }
    }

    /// Whether the agent sees the real values of `column`, which is so if it is neither hidden nor masked.
    pub fn shows_column_unmasked(&self, column: &str) -> bool {
        self.column_verdict(column) == Some(&PolicyVisibility::Visible)
    }

    /// Whether `column` is neither visible nor masked. That includes any name that is no column, such as `rowid`.
    pub(super) fn hides_column(&self, column: &str) -> bool {
        self.column_verdict(column).is_none_or(PolicyVisibility::is_hidden)
    }
}

impl PlanEntry {
    /// Whether the agent sees this table or view at all.
    pub fn is_shown(&self) -> bool {
        !matches!(self.exposure, Exposure::Hidden(_))
    }

    /// The rules under which the agent sees this table or view, if it is shown and has any.
    pub fn restriction(&self) -> Option<&Restriction> {
        match &self.exposure {
            Exposure::Restricted(restriction) => Some(restriction),
            _ => None,
        }
    }

    /// The query that defines this entry, if the entry is a view that is shown.
    pub fn view_query(&self) -> Option<&ViewQuery> {
        match &self.exposure {
            Exposure::View(query) => Some(query),
            Exposure::Restricted(restriction) => restriction.query.as_ref(),
            Exposure::Hidden(_) | Exposure::Whole | Exposure::Rebuilt => None,
        }
    }

    /// The SQL after `FROM` that reads all rows and columns of this table or view, before its own rules apply.
    pub fn source_before_rules(&self) -> String {
        let name = quote_name(&self.name);
        let is_view_with_rules = self.restriction().is_some_and(|rules| rules.query.is_some());
        if is_view_with_rules {
            format!("temp.{} AS {name}", quote_name(&name_of_view_before_rules(&self.name)))
        } else {
            format!("{RESERVED_SCHEMA}.{name}")
        }
    }

    /// All the SQL behind this entry, as queries: a view's definition, and then each mask and the row filter.
    pub fn definition_and_rule_queries(&self) -> impl Iterator<Item = String> {
        let mut queries = Vec::new();
        if let Some(query) = self.view_query() {
            queries.push(query.select.clone());
        }
        if let Some(restriction) = self.restriction() {
            for rule in restriction.masks_and_filter() {
                queries.push(rule_query(&self.source_before_rules(), rule));
            }
        }
        queries.into_iter()
    }

    /// Whether the agent's version of this table or view lacks `column`, which is a column or a rowid name of the real one.
    pub fn hides_column(&self, column: &str) -> bool {
        match &self.exposure {
            Exposure::Whole | Exposure::Rebuilt => false,
            Exposure::Hidden(_) => true,
            Exposure::View(query) => {
                !query.columns.iter().any(|name| name.eq_ignore_ascii_case(column))
            }
            Exposure::Restricted(restriction) => restriction.hides_column(column),
        }
    }
}
