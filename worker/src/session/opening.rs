//! Opens a session: connects, puts the plan in force, and checks that the policy fits.

use std::rc::Rc;

use shop_sql_policy::Policy;

use super::{
    agent::{Schema, Session},
    fit, live,
};
use crate::{
    catalog::{Catalog, without_main},
    connection::{Connection, StandInSchema},
    error::{DatabaseFault, Error, Result},
    functions::rules::RuleInputs,
    settings::Settings,
    storage::Files,
};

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
            session.connection.join(name, files, self.stand_in_for_joining(files)?.as_ref())?;
        }
        session.connection.lock_down()?;
        Ok(session)
    }

    /// None if the database's own schema will do.
    fn stand_in_for_joining(&self, files: &Rc<Files>) -> Result<Option<StandInSchema>> {
        let alone = understood(|| Connection::direct(Rc::clone(files), &self.policy))?;
        if alone.map(|connection| connection.names_itself_main()).transpose()? == Some(false) {
            return Ok(None);
        }
        let mut schema = self.understood_schema(files)?;
        for view in schema.rows.iter_mut().filter(|row| row.kind == "view") {
            view.sql = view.sql.as_deref().map(without_main);
        }
        Ok(Some(schema))
    }

    /// On the database itself, and able to write a copy.
    pub fn for_sealing(&self, files: Rc<Files>) -> Result<Session> {
        let session = self.behind_rules(files)?;
        fit::check(&session)?;
        Ok(session)
    }

    fn direct(&self, files: Rc<Files>) -> Result<Session> {
        let connection = self.begun(&files, || Connection::direct(Rc::clone(&files), &self.policy))?;
        Ok(Session::new(connection, &self.policy))
    }

    /// A connection in its transaction, on as much of the schema as SQLite can understand.
    fn begun(&self, files: &Rc<Files>, connect: impl Fn() -> Result<Connection>) -> Result<Connection> {
        let parses_strictly = || understood(|| Connection::direct(Rc::clone(files), &self.policy));
        if let Some(connection) = understood(&connect)?
            && (!connection.may_have_misread_a_table()? || parses_strictly()?.is_some())
        {
            return Ok(connection);
        }
        Connection::with_schema(self.understood_schema(files)?, files, connect)
    }

    fn understood_schema(&self, files: &Rc<Files>) -> Result<StandInSchema> {
        let lenient = Connection::direct(Rc::clone(files), &self.policy)?;
        lenient.skip_unknown_syntax()?;
        lenient.begin()?;
        // It fails on a schema that misnames a table, which no fork writes.
        Catalog::load(&lenient)?;
        lenient.understood_schema()
    }

    fn behind_rules(&self, files: Rc<Files>) -> Result<Session> {
        let mut connection =
            self.begun(&files, || Connection::attached(Rc::clone(&files), &self.policy, &self.inputs))?;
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

/// A connection in its transaction, unless the schema has things that only another program knows.
fn understood(connect: impl Fn() -> Result<Connection>) -> Result<Option<Connection>> {
    match connect().and_then(|connection| connection.begin().map(|_| connection)) {
        Ok(connection) if connection.understands_its_schema()? => Ok(Some(connection)),
        // To SQLite, a fork's syntax is damage.
        Ok(_) | Err(Error::Unavailable(DatabaseFault::Damaged(_))) => Ok(None),
        Err(other) => Err(other),
    }
}
