//! Parses a rule or a view into a tree, in which each name means what it would if no column were hidden.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind},
    connection::GuardedConnection,
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::{
    RelationSchema, ResolveError, resolve_query,
    token::replace_tokens,
    tree::{ColumnRef, QueryTree, TableName},
};

use super::{
    entries::VisibilityPlan,
    entry::PlanEntry,
    rule_sql::{MAIN_FOR_UNRESTRICTED, means_agents_table, name_of_view_before_rules},
};

/// Says which table and column each name in a rule or a view means, going by the schema and the plan.
#[derive(Clone, Copy)]
pub struct RuleResolver<'a> {
    /// The connection from which the real tables' columns are read.
    pub connection: &'a GuardedConnection,
    /// Every table and view in the file, hidden ones too.
    pub catalog: &'a Catalog,
    /// What the policy shows, as far as that has been decided.
    pub plan: &'a VisibilityPlan,
}

/// Which of the views that a query reads have their own queries included in its tree.
#[derive(Clone, Copy, PartialEq)]
pub enum ViewExpansion {
    /// No view's query is included, so each view counts as a table.
    NoViews,
    /// A view's query is included if the view is read as the agent sees it, and has no rules of its own.
    ViewsWithoutRules,
    /// Every view's query is included.
    AllViews,
}

impl<'a> RuleResolver<'a> {
    /// Parses the query `sql` into a tree, in which each name is resolved as it would be if no column were hidden.
    pub fn parse(self, sql: &str, expand: ViewExpansion) -> Result<QueryTree, ResolveError> {
        let looked_up = RefCell::new(HashMap::new());
        resolve_query(sql, &|table| {
            let mut looked_up = looked_up.borrow_mut();
            let relation = looked_up
                .entry((means_agents_table(table), table.name.clone()))
                .or_insert_with(|| self.look_up_table(table, expand).map(Rc::new));
            relation.clone()
        })
    }

    /// The columns of the table or view that a query calls `table`, with the view's query if `expand` includes it.
    fn look_up_table(self, table: &TableName, expand: ViewExpansion) -> Option<RelationSchema> {
        if means_agents_table(table)
            && let Some(view) = self.look_up_shown_view(&table.name, expand)
        {
            return Some(view);
        }
        let mut relation = self.connection.relation_schema(&table.name)?;
        relation.view_query = match self.catalog.find(&table.name) {
            Some(view) if view.kind == ObjectKind::View && expand == ViewExpansion::AllViews => {
                Some(view.columns_and_query().1.into())
            }
            _ => None,
        };
        Some(relation)
    }

    /// The columns of the view `name`, with its query if `expand` includes it. Returns `None` unless the plan shows
    /// such a view. `name` may also be that of the temporary view through which a view's own rules read its query.
    fn look_up_shown_view(self, name: &str, expand: ViewExpansion) -> Option<RelationSchema> {
        let view_of_own_rule = name.strip_prefix(&name_of_view_before_rules(""));
        let entry = self.plan.entry(view_of_own_rule.unwrap_or(name))?;
        let query = entry.view_query()?;
        // A view's own rules are the outermost query, so there a lost column is an error and can mean nothing else.
        let columns = if view_of_own_rule.is_some() { &query.columns } else { &query.real_columns };
        let is_expanded = match expand {
            ViewExpansion::NoViews => false,
            ViewExpansion::ViewsWithoutRules => entry.restriction().is_none(),
            ViewExpansion::AllViews => true,
        };
        let columns_match_query = columns.len() == query.real_columns.len();
        let definition =
            if is_expanded && columns_match_query { Some(query.select.clone()) } else { None };
        Some(RelationSchema {
            columns: columns[..].into(),
            implicit_columns: Vec::new(),
            view_query: definition,
        })
    }

    /// The plan's entry for the table or view that `column` belongs to, if the query reads that as the agent sees
    /// it. Returns `None` for a column of a subquery or of `unrestricted.TABLE`.
    pub fn entry_of_column(self, tree: &QueryTree, column: &ColumnRef) -> Option<&'a PlanEntry> {
        let table = tree.sources[column.source].table.as_ref()?;
        if !means_agents_table(table) {
            return None;
        }
        self.plan.entry(&table.name)
    }

    /// Whether `column` is read from a table as the agent sees it, and is hidden there.
    pub fn is_column_hidden(self, tree: &QueryTree, column: &ColumnRef) -> bool {
        let Some(entry) = self.entry_of_column(tree, column) else { return false };
        self.can_hide_anything() && entry.hides_column(tree.declared_name(column))
    }

    /// Whether the file is attached under the reserved schema name. Otherwise the file is `main`, where SQL
    /// can read every table, even an internal one that the plan does not list as shown.
    pub(super) fn can_hide_anything(self) -> bool {
        self.connection.is_attached()
    }

    /// Makes a rule's SQL name the real tables by the schema that they have on this connection. `sql` names them by
    /// the reserved schema name, which becomes `main` if the policy withholds nothing.
    pub fn with_real_schema(self, sql: &str) -> String {
        if self.connection.is_attached() {
            return sql.to_owned();
        }
        replace_tokens(sql, |token| {
            if token.is(RESERVED_SCHEMA) { Some(MAIN_FOR_UNRESTRICTED.into()) } else { None }
        })
    }

    /// The names of the columns that a table or view has before its own rules apply. Empty if it cannot be read.
    pub(crate) fn column_names_before_rules(self, entry: &PlanEntry) -> Vec<String> {
        if let Some(query) = entry.view_query() {
            return query.columns.clone();
        }
        if let Some(restriction) = entry.restriction() {
            return restriction.columns.iter().map(|(name, _)| name.clone()).collect();
        }
        match self.connection.relation_schema(&entry.name) {
            Some(stored) => stored.columns.to_vec(),
            None => Vec::new(),
        }
    }
}
