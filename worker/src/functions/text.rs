//! `REGEXP` and `casefold()`.

use std::{borrow::Cow, cell::RefCell, collections::HashMap};

use regex::Regex;
use rusqlite::{Connection, Result, functions::Context, types::ValueRef};

use super::{FLAGS, failure};

/// Patterns can come from a column, so the cache is bounded.
const PATTERNS_KEPT: usize = 32;

pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("casefold", 1, FLAGS, |call| {
        Ok(text(call, 0).map(|text| caseless::default_case_fold_str(&text)))
    })?;
    let compiled = RefCell::new(HashMap::<String, Regex>::new());
    // SQLite calls `x REGEXP y` as `regexp(y, x)`.
    db.create_scalar_function("regexp", 2, FLAGS, move |call| {
        let (Some(pattern), Some(subject)) = (text(call, 0), text(call, 1)) else { return Ok(None) };
        let mut compiled = compiled.borrow_mut();
        if let Some(regex) = compiled.get(&*pattern) {
            return Ok(Some(regex.is_match(&subject)));
        }
        if compiled.len() == PATTERNS_KEPT {
            compiled.clear();
        }
        let regex =
            Regex::new(&pattern).map_err(|cause| failure(format!("invalid REGEXP pattern: {cause}")))?;
        Ok(Some(compiled.entry(pattern.into_owned()).or_insert(regex).is_match(&subject)))
    })
}

fn text<'a>(call: &'a Context, argument: usize) -> Option<Cow<'a, str>> {
    match call.get_raw(argument) {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(integer.to_string().into()),
        ValueRef::Real(real) => Some(format!("{real:?}").into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
    }
}
