//! Opens an `AgentView`.

use std::rc::Rc;

use shop_sql_live::Gates;
use shop_sql_rules::{
    Rules, Served, check_fit,
    plan::{Planned, compute},
};
use shop_sql_sqlite::{error::Result, storage::Files};

use super::view::AgentView;

impl AgentView {
    /// On the database itself. `served` is as for `check_fit`.
    pub(crate) fn on_database(
        rules: &Rules,
        files: &Rc<Files>,
        served: Option<Served>,
    ) -> Result<Self> {
        let agent = Self::unlocked(rules, files, |planned| check_fit(planned, served))?;
        agent.base.connection.lock_down()?;
        Ok(agent)
    }

    /// On a database or its copy, joined by `others`. Each has been opened alone or sealed, so the policy fits.
    pub(crate) fn on_checked(
        rules: &Rules,
        first: &Rc<Files>,
        others: &[(&str, Rc<Files>)],
    ) -> Result<Self> {
        let agent = match rules.policy.seals() {
            true => Self::on_copy(rules.open_directly(first)?)?,
            false => Self::unlocked(rules, first, |_| Ok(()))?,
        };
        others.iter().try_for_each(|(name, files)| agent.base.connection.join(name, files))?;
        agent.base.connection.lock_down()?;
        Ok(agent)
    }

    fn unlocked(
        rules: &Rules,
        files: &Rc<Files>,
        check: impl Fn(&Planned) -> Result<()>,
    ) -> Result<Self> {
        if !rules.policy.has_rules() {
            let mut planned = rules.open_directly(files)?;
            planned.plan = compute(&planned.connection, &planned.catalog, &planned.policy)?;
            check(&planned)?;
            return Ok(Self::on_file(planned, Gates::default()));
        }
        let mut planned = rules.plan_apart(files, None)?;
        check(&planned)?;
        let gates = shop_sql_live::apply(&mut planned)?;
        // Committed, since SQLite rolls back after some errors and the views must outlive that.
        planned.connection.begin_again()?;
        Ok(Self::on_file(planned, gates))
    }
}
