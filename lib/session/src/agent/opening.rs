//! Opens an `AgentVisibleDatabase`, and chooses how its connection enforces the policy.
//!
//! | The policy | For the agent | For a reviewer |
//! |---|---|---|
//! | Withholds nothing | The file itself, with the policy's `[views]` (`added_views.rs`) | The same |
//! | Has sealed hiding | The sealed copy | Plain views on the file (`reviewer_views.rs`) |
//! | Has live hiding, and withholds something | Filtering tables on the file (`shop-sql-live`) | The same plain views |
//!
//! `FileSetup::LiveHiding` is the only way into `shop-sql-live`. A policy's `[[tests]]` count as
//! the agent, unless they name `unrestricted.`.

use std::rc::Rc;

use shop_sql_config::Policy;
use shop_sql_rules::{
    PolicyWithInputs, ServedSnapshot, check_fit, manifest, plan::PlannedDatabase,
};
use shop_sql_sqlite::{error::Result, storage::DatabaseFiles};

use super::{
    added_views::create_added_views,
    reviewer_views::create_reviewer_views,
    view::{AgentVisibleDatabase, Enforcement},
};

/// Whose SQL a connection will run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// The agent, who must not learn anything that the policy withholds.
    Agent,
    /// A person who reviews the policy at the command line, and who may read the whole file.
    Reviewer,
}

/// How a connection to the database's own file, as opposed to a sealed copy, is set up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileSetup {
    /// The file is `main`, and all of it can be read. The policy's `[views]` are added to it.
    NothingWithheld,
    /// Plain temporary views apply the rules. They give the right rows, but they keep no secret.
    ReviewerViews,
    /// Live hiding keeps what the policy withholds from the agent.
    LiveHiding,
}

impl FileSetup {
    /// Chooses the set-up that `audience` needs under `policy`.
    pub(crate) fn choose(policy: &Policy, audience: Audience) -> Self {
        // A sealer plans the policy's views as if something were withheld, and a reviewer must see
        // that same plan.
        let seals_its_views = policy.uses_sealed_copy() && policy.has_rules();
        if !policy.restricts_data() && !seals_its_views {
            return Self::NothingWithheld;
        }
        match audience {
            Audience::Reviewer => Self::ReviewerViews,
            Audience::Agent => Self::LiveHiding,
        }
    }
}

impl AgentVisibleDatabase {
    /// Opens the database's own file, and fails unless the policy fits it. With `served`, the names
    /// in the rules must also mean what they did when the server started.
    pub(crate) fn open_file(
        rules: &PolicyWithInputs,
        files: &Rc<DatabaseFiles>,
        setup: FileSetup,
        served: Option<ServedSnapshot>,
    ) -> Result<Self> {
        let planned = plan_file(rules, files, setup)?;
        check_fit(&planned, served)?;
        let agent = enforce_plan(planned, setup)?;
        agent.planned.connection.lock_down()?;
        Ok(agent)
    }

    /// Opens `first` for the agent, and attaches each of `others` under its name. All are sealed
    /// copies if the policy seals. The caller must have read each database alone, which proves that
    /// the policy fits.
    pub(crate) fn open_already_checked(
        rules: &PolicyWithInputs,
        first: &Rc<DatabaseFiles>,
        others: &[(&str, Rc<DatabaseFiles>)],
    ) -> Result<Self> {
        let agent = if rules.policy.uses_sealed_copy() {
            let copy = rules.open_as_main(first)?;
            let tables = manifest::read_tables(&copy.connection)?;
            Self::new(copy, Enforcement::SealedCopy, tables)
        } else {
            let setup = FileSetup::choose(&rules.policy, Audience::Agent);
            enforce_plan(plan_file(rules, first, setup)?, setup)?
        };
        for (name, files) in others {
            agent.planned.connection.attach_for_join(name, files)?;
        }
        agent.planned.connection.lock_down()?;
        Ok(agent)
    }
}

/// Opens a connection to the database's own file, and computes what the policy shows of it.
fn plan_file(
    rules: &PolicyWithInputs,
    files: &Rc<DatabaseFiles>,
    setup: FileSetup,
) -> Result<PlannedDatabase> {
    match setup {
        FileSetup::NothingWithheld => rules.plan_with_nothing_withheld(files),
        FileSetup::ReviewerViews | FileSetup::LiveHiding => {
            rules.plan_under_reserved_schema(files, None)
        }
    }
}

/// Creates the temporary views, and any filtering tables, through which SQL sees what the plan
/// shows.
fn enforce_plan(mut planned: PlannedDatabase, setup: FileSetup) -> Result<AgentVisibleDatabase> {
    let enforcement = match setup {
        FileSetup::NothingWithheld => {
            create_added_views(&mut planned)?;
            Enforcement::NothingWithheld
        }
        FileSetup::ReviewerViews => Enforcement::ReviewerViews(create_reviewer_views(&planned)?),
        FileSetup::LiveHiding => {
            Enforcement::Live(shop_sql_live::enforce_live_hiding(&mut planned)?)
        }
    };
    if planned.policy.has_rules() {
        // Commit the temporary views, since SQLite rolls back after some errors and the views must
        // outlive that.
        planned.connection.restart_read()?;
    }
    let tables = planned.plan.shown_entries().map(Into::into).collect();
    Ok(AgentVisibleDatabase::new(planned, enforcement, tables))
}
