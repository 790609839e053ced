//! Works out which tables a call has read, for the audit log. SQLite's authorizer cannot be asked for this: it
//! would miss a table that is only joined with `USING`.

use std::collections::BTreeSet;

use shop_sql_config::get_ignoring_case;
use shop_sql_rules::plan::PlannedDatabase;
use shop_sql_sqlite::catalog::ObjectKind;
use shop_sql_syntax::tables_in;

use super::view::AgentVisibleDatabase;

impl AgentVisibleDatabase {
    /// Returns the visible tables and views among `names`, together with all that those views read.
    pub fn tables_and_their_sources(&self, names: Vec<String>) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let mut pending = names;
        loop {
            let Some(name) = pending.pop() else { return found };
            let Some(table) = self.readable_name(&name) else { continue };
            if found.contains(table) {
                continue;
            }
            found.insert(table.to_owned());
            if let Some(query) = self.view_query_for_audit(table) {
                pending.extend(tables_in(query).into_iter().map(|source| source.name));
            }
        }
    }

    /// The query of the view called `name`, if the audit log should also list the tables that the view reads.
    fn view_query_for_audit(&self, name: &str) -> Option<&str> {
        let PlannedDatabase { catalog, plan, policy, .. } = &self.planned;
        if let Some(view) = get_ignoring_case(&policy.views, name) {
            return Some(&view.sql);
        }
        let stored = catalog.find(name)?;
        // A view with rules of its own is a table in a sealed copy, and both kinds of hiding must log alike.
        if stored.kind != ObjectKind::View || plan.restriction(name).is_some() {
            return None;
        }
        Some(stored.columns_and_query().1)
    }
}
