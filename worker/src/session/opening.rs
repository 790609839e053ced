//! Opens a session: connects, puts the plan in force, and checks that the policy fits.

use std::{collections::HashSet, rc::Rc};

use shop_sql_engine::{
    catalog::Placement,
    connection::Connection,
    error::{DatabaseFault, Result},
    storage::Files,
};
use shop_sql_policy::Policy;

use super::{
    agent::{Schema, Session},
    fit, live,
};
use crate::{rule_functions, rule_functions::RuleInputs, settings::Settings};

pub struct Opener {
    policy: Rc<Policy>,
    inputs: RuleInputs,
}

impl Opener {
    pub fn new(settings: &Settings, key: Option<&[u8]>) -> Self {
        // `policy diff` opens no key. It shows no value, and only needs `pseudonym()` to compile.
        let key = key.or((settings.reviewing && settings.policy.secrets.key_file.is_some()).then_some(&[]));
        Self { policy: Rc::new(settings.policy.clone()), inputs: RuleInputs::new(&settings.variables, key) }
    }

    /// The same, for another policy.
    pub(super) fn under(&self, policy: Policy) -> Self {
        Self { policy: Rc::new(policy), inputs: self.inputs.clone() }
    }

    /// On the database itself, for reading only.
    pub(super) fn on_database(&self, files: Rc<Files>) -> Result<Session> {
        let session = if self.policy.has_rules() { self.behind_rules(files)? } else { self.direct(files)? };
        session.connection.lock_down()?;
        fit::check(&session)?;
        Ok(session)
    }

    /// The sealer has checked that the policy fits.
    pub(super) fn on_copy(&self, files: Rc<Files>) -> Result<Session> {
        let session = Session { is_sealed: true, ..self.direct(files)? };
        session.connection.lock_down()?;
        Ok(session)
    }

    /// On several databases or copies, of which this opener's is `first`. Each has been opened alone, so the policy fits.
    pub(super) fn on_several(&self, first: &Rc<Files>, others: &[(&str, Rc<Files>)]) -> Result<Session> {
        let is_sealed = self.policy.seals();
        let session = match self.policy.has_rules() && !is_sealed {
            true => self.behind_rules(Rc::clone(first))?,
            false => Session { is_sealed, ..self.direct(Rc::clone(first))? },
        };
        for (name, files) in others {
            session.connection.join(name, files)?;
        }
        session.connection.lock_down()?;
        Ok(session)
    }

    /// On the database itself, and able to write a copy.
    pub fn for_sealing(&self, files: Rc<Files>) -> Result<Session> {
        let session = self.behind_rules(files)?;
        fit::check(&session)?;
        Ok(session)
    }

    fn direct(&self, files: Rc<Files>) -> Result<Session> {
        let mut connection = Connection::open(&files, Placement::Main(self.policy.attached_as.as_deref()))?;
        connection.allow_agent(HashSet::new(), self.policy.access.deny_functions.clone())?;
        Ok(Session::new(connection, &self.policy))
    }

    fn behind_rules(&self, files: Rc<Files>) -> Result<Session> {
        let mut connection = Connection::open(&files, Placement::Apart)?;
        rule_functions::register(connection.for_module().0, &self.inputs)?;
        let schema_version =
            connection.own_number(&format!("PRAGMA {}.schema_version", connection.schema))?;
        let schema = Schema::read(&connection, &self.policy)?;
        let stand_ins = live::apply(&mut connection, &schema.catalog, &schema.plan, &self.policy)?;
        // Committed, since SQLite rolls back after some errors and the views must outlive that.
        connection.own_sql("COMMIT")?;
        if connection.begin()? != schema_version {
            return Err(DatabaseFault::Changed.into());
        }
        Ok(Session { schema: schema.into(), stand_ins, ..Session::new(connection, &self.policy) })
    }
}
