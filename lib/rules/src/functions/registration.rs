//! Registers the SQL functions of masks, row filters and the policy's views. SQLite's authorizer denies them to the
//! agent, who could otherwise test guesses against a pseudonym.

use std::{collections::BTreeMap, sync::Arc};

use hmac::{Hmac, KeyInit, Mac};
use rusqlite::{
    Connection, Result,
    functions::{Context, FunctionFlags},
    types::{Value, ValueRef},
};
use sha2::Sha256;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_sqlite::{
    functions::arguments::{function_error, sql_value, text_argument},
    reserved::VARIABLE_FUNCTION,
};

use super::redaction::redact;

/// The prefix of the second name that each rule function has under a policy that withholds nothing. The policy's
/// views call the functions by those names, which the agent's SQL may not contain.
pub const RULE_FUNCTION_ALIAS_PREFIX: &str = "shop_sql_source_in_view_";

/// SQLite's flags for each rule function. `DIRECTONLY` keeps the file's views, indexes and generated columns from calling one.
const RULE_FUNCTION_FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_DIRECTONLY);
/// How many bytes of a value's HMAC-SHA-256 make up its pseudonym.
const PSEUDONYM_BYTES: usize = 16;

/// What rules can read besides the database: the values of the policy's variables, and the key for pseudonyms.
#[derive(Clone, Default)]
pub struct RuleInputs {
    /// The value of each of the policy's variables, by its name.
    variables: Arc<BTreeMap<String, ParameterValue>>,
    /// An HMAC that is set up with the key for pseudonyms, if there is a key.
    pseudonym_hmac: Option<Hmac<Sha256>>,
}

impl RuleInputs {
    /// Holds the values of the policy's variables and, if there is one, the key for pseudonyms.
    pub fn new(variables: &BTreeMap<String, ParameterValue>, key: Option<&[u8]>) -> Self {
        Self { variables: Arc::new(variables.clone()), pseudonym_hmac: key.map(hmac_with_key) }
    }

    /// Returns these inputs with a NULL variable added for each of `names` that has no value yet.
    pub fn with_missing_variables_null<'a>(&self, names: impl Iterator<Item = &'a String>) -> Self {
        let mut variables = (*self.variables).clone();
        for name in names {
            variables.entry(name.clone()).or_insert(ParameterValue::Null);
        }
        Self { variables: Arc::new(variables), pseudonym_hmac: self.pseudonym_hmac.clone() }
    }
}

/// Registers each SQL function that rules may call, with `prefix` before its name. Without a key there is no `pseudonym()`.
pub fn register_rule_functions(db: &Connection, inputs: &RuleInputs, prefix: &str) -> Result<()> {
    let flags = RULE_FUNCTION_FLAGS;
    let variables = Arc::clone(&inputs.variables);
    db.create_scalar_function(&*format!("{prefix}{VARIABLE_FUNCTION}"), 1, flags, move |call| {
        variable_value(&variables, call)
    })?;
    if let Some(hmac) = &inputs.pseudonym_hmac {
        let name = format!("{prefix}pseudonym");
        let hmac_for_plain = hmac.clone();
        db.create_scalar_function(&*name, 1, flags, move |call| {
            Ok(pseudonym(hmac_for_plain.clone(), call))
        })?;
        let hmac_for_kinds = hmac.clone();
        db.create_scalar_function(&*name, 2, flags, move |call| {
            let hmac =
                call.get_or_create_aux(1, |_| hmac_for_kind(hmac_for_kinds.clone(), call))?;
            Ok(pseudonym((*hmac).clone(), call))
        })?;
    }
    db.create_scalar_function(&*format!("{prefix}email_domain"), 1, flags, |call| {
        Ok(email_domain(call))
    })?;
    db.create_scalar_function(&*format!("{prefix}redact"), 1, flags, |call| {
        Ok(redact_argument(call))
    })
}

/// The value of the policy's variable that the SQL call's first argument names.
fn variable_value(variables: &BTreeMap<String, ParameterValue>, call: &Context) -> Result<Value> {
    let name: String = call.get(0)?;
    match variables.get(&name) {
        Some(value) => Ok(sql_value(value)),
        None => Err(function_error(format!("no variable {name}"))),
    }
}

/// The SQL function `email_domain(x)`: what follows the last `@` in `x`, in lower case, or NULL if there is no `@`.
fn email_domain(call: &Context) -> Option<String> {
    let address = text_argument(call, 0)?;
    let (_, domain) = address.rsplit_once('@')?;
    Some(domain.to_lowercase())
}

/// The SQL function `redact(x)`: the text of `x`, with labels in place of what looks personal.
fn redact_argument(call: &Context) -> Option<String> {
    // JSONB, UTF-16 and compressed text could hold anything.
    if let ValueRef::Blob(bytes) = call.get_raw(0)
        && !is_plain_text(bytes)
    {
        return Some("[binary]".into());
    }
    Some(redact(&text_argument(call, 0)?))
}

/// Whether `bytes` are UTF-8 with no control character other than a tab or a line break.
fn is_plain_text(bytes: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(bytes) else { return false };
    !text.contains(|character: char| character.is_control() && !"\t\n\r".contains(character))
}

/// Sets up an HMAC-SHA-256 with `key`.
fn hmac_with_key(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

/// Derives the HMAC for the `kind` in a call of `pseudonym(x, kind)`, from the HMAC with the policy's key. The
/// kind's key is a whole digest, and a pseudonym shows only half of one, so no pseudonym gives that key away.
fn hmac_for_kind(mut hmac: Hmac<Sha256>, call: &Context) -> Result<Hmac<Sha256>> {
    let kind = text_argument(call, 1)
        .ok_or_else(|| function_error("the kind of a pseudonym is NULL".into()))?;
    hmac.update(b"\xffkind\0");
    hmac.update(kind.as_bytes());
    Ok(hmac_with_key(&hmac.finalize().into_bytes()))
}

/// The pseudonym of the SQL call's first argument: the first half of its HMAC, in hex. NULL stays NULL.
fn pseudonym(mut hmac: Hmac<Sha256>, call: &Context) -> Option<String> {
    match call.get_raw(0) {
        ValueRef::Null => return None,
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => hmac.update(bytes),
        ValueRef::Integer(_) | ValueRef::Real(_) => {
            hmac.update(text_argument(call, 0).unwrap_or_default().as_bytes())
        }
    }
    let digest = hmac.finalize().into_bytes();
    let first_half: [u8; PSEUDONYM_BYTES] = std::array::from_fn(|position| digest[position]);
    Some(format!("{:032x}", u128::from_be_bytes(first_half)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use shop_sql_sqlite::reserved::rule_function_names;

    use super::*;

    /// The authorizer denies only the listed functions to the agent.
    #[test]
    fn every_registered_rule_function_is_listed_as_one() {
        let db = Connection::open_in_memory().unwrap();
        let function_names = || -> BTreeSet<String> {
            let mut statement = db.prepare("SELECT name FROM pragma_function_list").unwrap();
            statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
        };
        let before = function_names();
        register_rule_functions(&db, &RuleInputs::new(&BTreeMap::new(), Some(b"key")), "").unwrap();
        assert_eq!(&function_names() - &before, rule_function_names().map(String::from).collect());
    }
}
