//! Opens an `AgentView`.

use std::rc::Rc;

use shop_sql_engine::{
    error::{DatabaseFault, Result},
    storage::{Broker, Files},
};

use super::view::AgentView;
use crate::{
    live,
    live::Gates,
    plan::{Planned, compute},
    rules::{Rules, check_fit},
};

impl AgentView {
    /// On the database itself. `pinning` is as for `check_fit`.
    pub(crate) fn on_database(rules: &Rules, files: &Rc<Files>, pinning: Option<&Broker>) -> Result<Self> {
        let agent = Self::unlocked(rules, files, |planned| check_fit(planned, pinning))?;
        agent.base.connection.lock_down()?;
        Ok(agent)
    }

    /// On a database or its copy, joined by `others`. Each has been opened alone or sealed, so the policy fits.
    pub(crate) fn on_checked(rules: &Rules, first: &Rc<Files>, others: &[(&str, Rc<Files>)]) -> Result<Self> {
        let agent = match rules.policy.seals() {
            true => Self::on_copy(rules.open_directly(first)?)?,
            false => Self::unlocked(rules, first, |_| Ok(()))?,
        };
        others.iter().try_for_each(|(name, files)| agent.base.connection.join(name, files))?;
        agent.base.connection.lock_down()?;
        Ok(agent)
    }

    fn unlocked(rules: &Rules, files: &Rc<Files>, check: impl Fn(&Planned) -> Result<()>) -> Result<Self> {
        if !rules.policy.has_rules() {
            let mut planned = rules.open_directly(files)?;
            planned.plan = compute(&planned.connection, &planned.catalog, &planned.policy)?;
            check(&planned)?;
            return Ok(Self::on_file(planned, Gates::default()));
        }
        let mut planned = rules.plan_apart(files, None)?;
        check(&planned)?;
        let gates = live::apply(&mut planned)?;
        // Committed, since SQLite rolls back after some errors and the views must outlive that.
        let schema_version = planned.connection.schema_version()?;
        planned.connection.own_sql("COMMIT")?;
        if planned.connection.begin()? != schema_version {
            return Err(DatabaseFault::Changed.into());
        }
        Ok(Self::on_file(planned, gates))
    }
}
