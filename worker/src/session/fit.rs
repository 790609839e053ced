//! Checks that everything the policy names exists in the database. A typo must not expose anything.

use shop_sql_lexer::{gate, names::suggestion};
use shop_sql_wire::{call::Problem, policy::TableRules};

use super::{
    agent::{Schema, Session},
    live::unrestricted_source,
};
use crate::{
    catalog::Kind,
    connection::Author,
    error::{Error, Result, or_sql_error},
    plan::{Entry, Exposure, enclosed, rebound_name},
};

/// More would not fit a frame, or be read.
const MAX_PROBLEMS: usize = 20;

pub fn check(session: &Session) -> Result<()> {
    let policy = &session.policy;
    let mut check = Check { session, problems: Vec::new() };
    for (name, rules) in &policy.tables {
        let Schema { catalog, plan, .. } = session.schema()?;
        match plan.entry(name) {
            Some(entry) => check.table(name, entry, rules)?,
            None if check.problems.len() < MAX_PROBLEMS => {
                let near = suggestion(name, catalog.objects().iter().map(|table| table.name.as_str()));
                check.report(&["tables", name], format!("the database has no table or view {name}.{near}"));
            }
            None => {}
        }
    }
    for name in &policy.access.deny_functions {
        let known = session.connection.function_names()?;
        if !known.iter().any(|function| function.eq_ignore_ascii_case(name)) {
            let near = suggestion(name, known.iter().map(String::as_str));
            check.report(&["access", "deny_functions"], format!("there is no function {name}.{near}"));
        }
    }
    for (name, query) in &policy.queries {
        let admitted = gate::admit_with_placeholders(&query.sql).map_err(Error::from);
        let compiled = admitted.and_then(|query| session.prepare(&query).map(drop));
        check.compiles(&["queries", name, "sql"], compiled, &[])?;
    }
    if check.problems.is_empty() { Ok(()) } else { Err(Error::Misfit(check.problems)) }
}

struct Check<'a> {
    session: &'a Session,
    problems: Vec<Problem>,
}

impl Check<'_> {
    fn report(&mut self, key: &[&str], message: String) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(Problem::new(key, shop_sql_wire::failure::cut(&message, 1000)));
        }
    }

    fn table(&mut self, key: &str, entry: &Entry, rules: &TableRules) -> Result<()> {
        if !rules.reshapes() && rules.notes.is_empty() {
            return Ok(());
        }
        let columns = self.column_names(entry)?;
        // A view that the rules cannot be tried on is hidden whole, so a typo exposes nothing.
        let is_hidden_view = entry.kind == Kind::View && !entry.is_shown();
        if is_hidden_view && columns.is_empty() {
            return Ok(());
        }
        let named = (rules.hide.iter().map(|name| (vec!["hide"], name)))
            .chain(rules.columns.iter().flatten().map(|name| (vec!["columns"], name)))
            .chain(rules.mask.keys().map(|name| (vec!["mask", name], name)))
            .chain(rules.notes.keys().map(|name| (vec!["notes", name], name)));
        for (inner_key, name) in named {
            if !columns.iter().any(|column| column.eq_ignore_ascii_case(name)) {
                let near = suggestion(name, columns.iter().map(String::as_str));
                let key = [&["tables", key], &inner_key[..]].concat();
                self.report(&key, format!("{} has no column {name}.{near}", entry.name));
            }
        }
        if is_hidden_view {
            return Ok(());
        }
        for (column, mask) in &rules.mask {
            self.expression(&["tables", key, "mask", column], entry, mask, &columns)?;
        }
        if let Some(rows) = &rules.rows {
            self.expression(&["tables", key, "rows"], entry, rows, &columns)?;
        }
        Ok(())
    }

    fn expression(
        &mut self,
        key: &[&str],
        entry: &Entry,
        expression: &str,
        columns: &[String],
    ) -> Result<()> {
        if let Some(name) = rebound_name(expression, &self.session.schema()?.plan) {
            let message = format!(
                "a subquery sees other tables as the agent does, where {name} is hidden, so the bare name could \
                 mean another table's column. Write it as table.{name}."
            );
            self.report(key, message);
            return Ok(());
        }
        // In a WHERE clause, an aggregate is an error rather than a change to the view's rows.
        let sql = format!("SELECT 1 FROM {} WHERE {}", unrestricted_source(entry), enclosed(expression));
        let compiled = self.session.connection.compile(Author::Policy, &sql);
        self.compiles(key, compiled.map(drop).map_err(Error::from), columns)
    }

    fn column_names(&self, entry: &Entry) -> Result<Vec<String>> {
        Ok(match &entry.exposure {
            Exposure::Restricted(restriction) => {
                restriction.columns.iter().map(|(name, _)| name.clone()).collect()
            }
            Exposure::View(query) => query.columns.clone(),
            Exposure::Whole | Exposure::Hidden(_) => {
                let stored = or_sql_error(self.session.connection.stored_columns(&entry.name))?;
                stored.unwrap_or_default().into_iter().map(|column| column.name).collect()
            }
        })
    }

    fn compiles(&mut self, key: &[&str], compiled: Result<()>, columns: &[String]) -> Result<()> {
        let Err(Error::Failed(failure)) = compiled else { return compiled };
        let missing = failure.message.strip_prefix("no such column: ");
        let near = missing.map(|name| suggestion(name, columns.iter().map(String::as_str)));
        let advice = failure.hint.map(|hint| format!(" {hint}")).or(near).unwrap_or_default();
        self.report(key, format!("{}.{advice}", failure.message.trim_end_matches('.')));
        Ok(())
    }
}
