//! The findings that follow from the plan and the schema alone.

use std::collections::HashSet;

use shop_sql_engine::{
    catalog::Kind,
    connection::Author,
    error::{Result, or_sql_error},
    reserved::RESERVED_SCHEMA,
};
use shop_sql_hiding::plan::{Entry, Exposure};
use shop_sql_policy::TableAccess;
use shop_sql_syntax::names::quote;
use shop_sql_wire::{findings::FindingId, review::Verdict};

use super::examiner::{Examiner, Place};

impl Examiner<'_> {
    fn is_filtered(&self, table: &str) -> bool {
        self.plan.restriction(table).is_some_and(|rules| rules.rows.is_some())
    }

    /// The table itself if it is filtered, or a filtered one that it leads to through hidden tables.
    fn filtered_through(&self, table: &str) -> Result<Option<String>> {
        let (mut pending, mut seen) = (vec![table.to_owned()], HashSet::new());
        while let Some(name) = pending.pop() {
            if self.is_filtered(&name) {
                return Ok(Some(name));
            }
            if let Some(hidden) =
                self.catalog.find(&name).filter(|_| self.plan.conceals(&name) && seen.insert(name.clone()))
            {
                let keys = or_sql_error(self.connection.stored_foreign_keys(hidden, self.catalog))?;
                pending
                    .extend(keys.unwrap_or_default().concat().into_iter().map(|part| part.references_table));
            }
        }
        Ok(None)
    }

    pub fn unfiltered_child(&mut self, entry: &Entry) -> Result<()> {
        let table = self
            .catalog
            .find(&entry.name)
            .filter(|table| table.kind == Kind::Table && !self.is_filtered(&table.name));
        let Some(table) = table else { return Ok(()) };
        let keys = self.connection.stored_foreign_keys(table, self.catalog)?;
        for key in keys.iter().flatten() {
            let Some(filtered) = self.filtered_through(&key.references_table)? else { continue };
            let (parent, column) = (&key.references_table, &key.column);
            let risk = format!(
                "has no row filter, so it shows the rows that belong to the withheld rows of {filtered}"
            );
            let referenced = key.references_column.as_deref().unwrap_or("id");
            let cure = match self.is_filtered(parent) {
                true => {
                    format!("Pass the filter on: rows = \"{column} IN (SELECT {referenced} FROM {parent})\".")
                }
                false => format!("Give it a filter that joins unrestricted.{parent} to {filtered}."),
            };
            self.report(FindingId::UnfilteredChild, Place::table(&entry.name, &[]), risk, cure);
        }
        Ok(())
    }

    pub fn bypassed_view(&mut self, entry: &Entry) -> Result<()> {
        let Some(restriction) =
            entry.restriction().filter(|_| entry.kind == Kind::View && !entry.is_policy_view)
        else {
            return Ok(());
        };
        let sql = format!("SELECT * FROM {RESERVED_SCHEMA}.{}", quote(&entry.name));
        let Ok(stored) = self.connection.compile(Author::Server, &sql) else { return Ok(()) };
        for ((column, verdict), origin) in restriction.columns.iter().zip(stored.columns_with_metadata()) {
            let (Some(table), Some(original)) = (origin.table_name(), origin.origin_name()) else { continue };
            let is_visible_there = !self.plan.conceals(table)
                && self.plan.restriction(table).is_none_or(|rules| rules.shows_as_is(original));
            if *verdict != Verdict::Visible && is_visible_there {
                let risk = format!("is withheld on the view, but visible as {table}.{original}");
                let cure = format!("Put the rule on {table}: its views then follow it.");
                self.report(FindingId::ViewBypassed, Place::column(&entry.name, column, &[]), risk, cure);
            }
        }
        Ok(())
    }

    pub fn unexpectedly_hidden(&mut self) {
        for (name, _) in self.policy.tables.iter().filter(|(_, rules)| !rules.hidden) {
            if let Some(Entry { name, exposure: Exposure::Hidden(reason), .. }) = self.plan.entry(name) {
                let risk = format!("is listed as visible, but the agent cannot see it: {reason}");
                let cure = "Show what it needs, define it anew under [views], or say hidden = true.";
                self.report(FindingId::UnexpectedlyHidden, Place::table(name, &[]), risk, cure);
            }
        }
    }

    pub fn open_to_new(&mut self) {
        if !self.policy.restricts_data() {
            return;
        }
        if self.policy.table_access() == TableAccess::All {
            let risk = "stands for any table that is added later, which would be visible";
            self.report(
                FindingId::OpenToNew,
                Place::table("*", &[]),
                risk,
                "Set access.tables = \"listed\".",
            );
        }
        for (name, _) in self.policy.tables.iter().filter(|(_, rules)| rules.columns.is_none()) {
            if let Some(entry) =
                self.plan.entry(name).filter(|entry| entry.is_shown() && entry.kind == Kind::Table)
            {
                let cure = "List the visible ones in `columns`.";
                self.report(
                    FindingId::OpenToNew,
                    Place::table(&entry.name, &[]),
                    "would show any column that is added later",
                    cure,
                );
            }
        }
    }
}
