//! The tables behind a call, for the audit log. The authorizer would miss one that is only joined with `USING`.

use std::collections::BTreeSet;

use shop_sql_config::lookup;
use shop_sql_rules::plan::Planned;
use shop_sql_sqlite::catalog::Kind;
use shop_sql_syntax::tables_in;

use super::view::AgentView;

impl AgentView {
    /// The visible tables and views among `names`, and those that the views read.
    pub fn tables_behind(&self, mut names: Vec<String>) -> BTreeSet<String> {
        let (mut found, Planned { catalog, plan, policy, .. }) = (BTreeSet::new(), &self.base);
        while let Some(name) = names.pop() {
            let Some(table) = self.readable_name(&name) else { continue };
            let stored = catalog.find(table);
            if !found.insert(table.to_owned()) {
                continue;
            }
            // A view with rules of its own is a table in a sealed copy, and both kinds of hiding log alike.
            let stored_view =
                stored.filter(|view| view.kind == Kind::View && plan.restriction(table).is_none());
            let of_policy = lookup(&policy.views, table).map(|view| view.sql.as_str());
            let sql = of_policy.or(stored_view.map(|view| view.columns_and_query().1));
            names.extend(sql.into_iter().flat_map(tables_in).map(|table| table.name));
        }
        found
    }
}
