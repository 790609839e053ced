//! The functions of masks, row filters and the policy's views. The authorizer denies them to the
//! agent, who could otherwise test guesses against a pseudonym.

use std::{collections::BTreeMap, sync::Arc};

use hmac::{Hmac, KeyInit, Mac};
use rusqlite::{
    Connection, Result,
    functions::{Context, FunctionFlags},
    types::{Value, ValueRef},
};
use sha2::Sha256;
use shop_sql_ipc::argument::Argument;
use shop_sql_sqlite::{
    functions::arguments::{failure, sql_value, text},
    reserved::VARIABLE_FUNCTION,
};

use super::redaction::redact;

/// Direct only, so that no view, index or generated column of the file can call one.
const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_DIRECTONLY);
const PSEUDONYM_BYTES: usize = 16;

/// What stands before a rule function's name when a view calls it under a policy that withholds nothing.
pub const IN_VIEW_PREFIX: &str = "shop_sql_source_in_view_";

/// What rules can read besides the database.
#[derive(Clone, Default)]
pub struct RuleInputs {
    variables: Arc<BTreeMap<String, Argument>>,
    keyed: Option<Hmac<Sha256>>,
}

impl RuleInputs {
    pub fn new(variables: &BTreeMap<String, Argument>, key: Option<&[u8]>) -> Self {
        let keyed =
            key.map(|key| Hmac::new_from_slice(key).expect("HMAC takes a key of any length"));
        Self { variables: Arc::new(variables.clone()), keyed }
    }

    pub fn declaring<'a>(&self, names: impl Iterator<Item = &'a String>) -> Self {
        let unset = names.map(|name| (name.clone(), Argument::Null));
        Self {
            variables: Arc::new(unset.chain((*self.variables).clone()).collect()),
            ..self.clone()
        }
    }
}

pub fn register_rule_functions(db: &Connection, inputs: &RuleInputs, prefix: &str) -> Result<()> {
    let named = |function: &str| format!("{prefix}{function}");
    let variables = Arc::clone(&inputs.variables);
    db.create_scalar_function(
        &*named(VARIABLE_FUNCTION),
        1,
        FLAGS,
        move |call| -> Result<Value> {
            let name: String = call.get(0)?;
            variables
                .get(&name)
                .map(sql_value)
                .ok_or_else(|| failure(format!("no variable {name}")))
        },
    )?;
    if let Some(keyed) = inputs.keyed.clone() {
        let plain = keyed.clone();
        db.create_scalar_function(&*named("pseudonym"), 1, FLAGS, move |call| {
            pseudonym(plain.clone(), call)
        })?;
        db.create_scalar_function(&*named("pseudonym"), 2, FLAGS, move |call| {
            let own = call.get_or_create_aux(1, |_| key_of_kind(keyed.clone(), call))?;
            pseudonym((*own).clone(), call)
        })?;
    }
    db.create_scalar_function(&*named("email_domain"), 1, FLAGS, |call| {
        Ok(text(call, 0).and_then(|address| Some(address.rsplit_once('@')?.1.to_lowercase())))
    })?;
    db.create_scalar_function(&*named("redact"), 1, FLAGS, |call| {
        let is_text = |bytes: &[u8]| {
            str::from_utf8(bytes)
                .is_ok_and(|text| !text.contains(|c: char| c.is_control() && !"\t\n\r".contains(c)))
        };
        Ok(match call.get_raw(0) {
            // JSONB, UTF-16 and compressed text could hold anything.
            ValueRef::Blob(bytes) if !is_text(bytes) => Some("[binary]".into()),
            _ => text(call, 0).map(|text| redact(&text)),
        })
    })
}

/// A plain pseudonym shows only half of a digest, so no value's gives a kind's key away.
fn key_of_kind(keyed: Hmac<Sha256>, call: &Context) -> Result<Hmac<Sha256>> {
    let kind = text(call, 1).ok_or_else(|| failure("the kind of a pseudonym is NULL".into()))?;
    let key =
        keyed.chain_update(b"\xffkind\0").chain_update(kind.as_bytes()).finalize().into_bytes();
    Ok(Hmac::new_from_slice(&key).expect("HMAC takes a key of any length"))
}

fn pseudonym(mut keyed: Hmac<Sha256>, call: &Context) -> Result<Option<String>> {
    match call.get_raw(0) {
        ValueRef::Null => return Ok(None),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => keyed.update(bytes),
        ValueRef::Integer(_) | ValueRef::Real(_) => {
            keyed.update(text(call, 0).unwrap_or_default().as_bytes())
        }
    }
    let digest = keyed.finalize().into_bytes();
    let start: [u8; PSEUDONYM_BYTES] = std::array::from_fn(|at| digest[at]);
    Ok(Some(format!("{:032x}", u128::from_be_bytes(start))))
}
