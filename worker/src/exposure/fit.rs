//! Checks that everything the policy names exists in the database. A typo must not expose anything.

use shop_sql_lexer::{gate, names::suggestion};
use shop_sql_wire::{
    call::Problem,
    policy::{Policy, TableRules},
};

use super::views::{enclosed, helper_name, unrestricted_source};
use crate::{
    error::{Error, Result},
    sql::{
        Session,
        catalog::{Kind, Object},
    },
};

/// More would not fit a frame, or be read.
const MAX_PROBLEMS: usize = 20;

pub fn check_fit(session: &Session, policy: &Policy) -> Result<()> {
    let mut check = Check { session, problems: Vec::new() };
    for (name, rules) in &policy.tables {
        let catalog = session.catalog()?;
        match catalog.find(name) {
            Some(table) => check.table(name, table, rules)?,
            None => {
                let near = suggestion(name, catalog.objects().iter().map(|table| table.name.as_str()));
                check.report(&["tables", name], format!("the database has no table or view {name}.{near}"));
            }
        }
    }
    for name in &policy.access.deny_functions {
        let known = session.function_names()?;
        if !known.iter().any(|function| function.eq_ignore_ascii_case(name)) {
            let near = suggestion(name, known.iter().map(String::as_str));
            check.report(&["access", "deny_functions"], format!("there is no function {name}.{near}"));
        }
    }
    for (name, query) in &policy.queries {
        let compiled = gate::admit_with_placeholders(&query.sql).map_err(Error::from);
        check.compiles(
            &["queries", name, "sql"],
            compiled.and_then(|query| session.prepare(&query).map(drop)),
            &[],
        )?;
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

    fn table(&mut self, key: &str, table: &Object, rules: &TableRules) -> Result<()> {
        let named = (rules.hide.iter().map(|name| (vec!["hide"], name)))
            .chain(rules.columns.iter().flatten().map(|name| (vec!["columns"], name)))
            .chain(rules.mask.keys().map(|name| (vec!["mask", name], name)))
            .chain(rules.notes.keys().map(|name| (vec!["notes", name], name)));
        let columns = if named.clone().next().is_some() || rules.rows.is_some() {
            self.column_names(table)?
        } else {
            Vec::new()
        };
        for (inner_key, name) in named {
            if !columns.iter().any(|column| column.eq_ignore_ascii_case(name)) {
                let near = suggestion(name, columns.iter().map(String::as_str));
                self.report(
                    &[&["tables", key], &inner_key[..]].concat(),
                    format!("{} has no column {name}.{near}", table.name),
                );
            }
        }
        // A view that could not be copied is hidden whole, and has no source to try these on.
        if table.kind == Kind::View
            && self.session.exposure.hides_table(&table.name)
            && !self.has_helper(table)
        {
            return Ok(());
        }
        let masks = rules.mask.iter().map(|(column, mask)| (vec!["tables", key, "mask", column], mask));
        for (key, expression) in
            masks.chain(rules.rows.iter().map(|rows| (vec!["tables", key, "rows"], rows)))
        {
            if let Some(name) = self.session.exposure.rebound_name(expression, table, self.session.catalog()?)
            {
                let message = format!(
                    "a subquery sees other tables as the agent does, where {name} is hidden, so the bare name could \
                     mean another table's column. Write it as table.{name}."
                );
                self.report(&key, message);
                continue;
            }
            // In a WHERE clause, an aggregate is an error rather than a change to the view's rows.
            let sql = format!("SELECT 1 FROM {} WHERE {}", unrestricted_source(table), enclosed(expression));
            self.compiles(&key, self.session.db.prepare(&sql).map(drop).map_err(Error::from), &columns)?;
        }
        Ok(())
    }

    fn has_helper(&self, view: &Object) -> bool {
        self.session.stored_columns("temp", &helper_name(&view.name)).is_ok_and(|columns| !columns.is_empty())
    }

    fn column_names(&self, table: &Object) -> Result<Vec<String>> {
        // A view that names `main.` is missing from the attached schema, and only its copies tell its columns.
        let places = [
            (self.session.schema, table.name.clone()),
            ("temp", helper_name(&table.name)),
            ("temp", table.name.clone()),
        ];
        for (schema, name) in places {
            match self.session.stored_columns(schema, &name) {
                Ok(columns) if !columns.is_empty() => {
                    return Ok(columns.into_iter().map(|column| column.name).collect());
                }
                Ok(_) | Err(Error::Failed(_)) => {}
                Err(other) => return Err(other),
            }
        }
        Ok(Vec::new())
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
