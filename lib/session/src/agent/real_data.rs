//! The real tables, for a reviewer's commands.

use shop_sql_config::Policy;
use shop_sql_rules::plan::{Plan, Planned, Relations};
use shop_sql_sqlite::{catalog::Catalog, connection::Connection};

use super::view::AgentView;

/// Plain names on its connection mean what the agent sees, as they do in a rule.
#[derive(Clone, Copy)]
pub struct RealData<'a> {
    pub agent: &'a AgentView,
    pub connection: &'a Connection,
    pub catalog: &'a Catalog,
    pub plan: &'a Plan,
    pub policy: &'a Policy,
}

impl<'a> RealData<'a> {
    pub(crate) fn behind(agent: &'a AgentView) -> Self {
        let Planned { connection, policy, catalog, plan } = &agent.base;
        Self { agent, connection, catalog, plan, policy }
    }

    pub fn relations(&self) -> Relations<'a> {
        self.agent.base.relations()
    }
}
