//! Opens a session: connects, puts the plan in force, and checks that the policy fits.

use std::{cell::OnceCell, rc::Rc};

use shop_sql_wire::policy::Policy;

use super::{
    agent::{Schema, Session},
    fit, live,
};
use crate::{
    connection::Connection,
    error::{DatabaseFault, Result},
    storage::Files,
};

pub fn open(files: Rc<Files>, policy: &Rc<Policy>) -> Result<Session> {
    let session = if policy.restricts_data() { behind_rules(files, policy)? } else { direct(files, policy)? };
    session.connection.lock_down()?;
    fit::check(&session)?;
    Ok(session)
}

fn direct(files: Rc<Files>, policy: &Rc<Policy>) -> Result<Session> {
    let connection = Connection::direct(files, policy)?;
    connection.begin()?;
    Ok(Session { connection, policy: Rc::clone(policy), schema: OnceCell::new(), counts: Default::default() })
}

fn behind_rules(files: Rc<Files>, policy: &Rc<Policy>) -> Result<Session> {
    let mut connection = Connection::attached(files, policy)?;
    let schema_version = connection.begin()?;
    let schema = Schema::read(&connection, policy)?;
    live::apply(&mut connection, &schema.catalog, &schema.plan, policy)?;
    // Committed, since SQLite rolls back after some errors and the views must outlive that.
    connection.own_sql("COMMIT")?;
    if connection.begin()? != schema_version {
        return Err(DatabaseFault::Changed.into());
    }
    Ok(Session { connection, policy: Rc::clone(policy), schema: schema.into(), counts: Default::default() })
}
