//! `REGEXP` and `casefold()`.

use std::{cell::RefCell, collections::HashMap};

use regex::{Regex, RegexBuilder};
use rusqlite::{Connection, Result};

use super::arguments::{FLAGS, failure, text};

/// Patterns can come from a column, so the cache is bounded.
const PATTERNS_KEPT: usize = 2000;
/// `\w` covers all of Unicode, so `\w{1,255}` already takes more than the crate's default.
const MAX_COMPILED_BYTES: usize = 64 << 20;

thread_local! {
    static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default();
}

/// After each call, so that the next has the whole memory limit.
pub fn forget_patterns() {
    COMPILED.with_borrow_mut(HashMap::clear);
}

pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("casefold", 1, FLAGS, |call| {
        Ok(text(call, 0).map(|text| caseless::default_case_fold_str(&text)))
    })?;
    // SQLite calls `x REGEXP y` as `regexp(y, x)`.
    db.create_scalar_function("regexp", 2, FLAGS, |call| {
        let (Some(pattern), Some(subject)) = (text(call, 0), text(call, 1)) else { return Ok(None) };
        COMPILED.with_borrow_mut(|compiled| is_match(compiled, &pattern, &subject)).map(Some)
    })
}

fn is_match(compiled: &mut HashMap<String, Regex>, pattern: &str, subject: &str) -> Result<bool> {
    if let Some(regex) = compiled.get(pattern) {
        return Ok(regex.is_match(subject));
    }
    if compiled.len() == PATTERNS_KEPT {
        // Any one, so that a few patterns too many cost only a few compilations more.
        compiled.extract_if(|_, _| true).next();
    }
    let regex = RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
    let regex = regex.map_err(|cause| failure(format!("invalid REGEXP pattern: {cause}")))?;
    Ok(compiled.entry(pattern.into()).or_insert(regex).is_match(subject))
}
