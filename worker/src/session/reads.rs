//! The tables behind a call, for the audit log. They are found in the SQL's text, since the authorizer
//! hears nothing of a table that is only joined with `USING`.

use std::collections::BTreeSet;

use shop_sql_engine::{catalog::Kind, error::Result};
use shop_sql_policy::lookup;
use shop_sql_syntax::stored::stored_sources;

use super::agent::{Schema, Session};

impl Session {
    /// The visible tables and views among `names`, and those that the views read.
    pub fn tables_behind(&self, mut names: Vec<String>) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        while let Some(name) = names.pop() {
            let Schema { catalog, plan, .. } = self.schema()?;
            let stored = catalog.find(&name);
            let table = match self.visible_table(&name)? {
                Some(table) => &table.name,
                // No listing shows where a virtual table keeps its data, but it can then be read.
                None => match stored.filter(|_| !self.policy.restricts_data() && !self.is_sealed) {
                    Some(internal) => &internal.name,
                    None => continue,
                },
            };
            if !found.insert(table.clone()) {
                continue;
            }
            // A view with rules of its own is a table in a sealed copy, and both kinds of hiding log alike.
            let stored_view =
                stored.filter(|view| view.kind == Kind::View && plan.restriction(table).is_none());
            let of_policy = lookup(&self.policy.views, table).map(|view| view.sql.as_str());
            let sql = of_policy.or(stored_view.map(|view| view.definition())).unwrap_or_default();
            names.extend(stored_sources(sql).into_iter().map(|source| source.name.into_owned()));
        }
        Ok(found)
    }
}
