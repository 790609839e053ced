//! `REGEXP`, `regexp_extract()` and `regexp_replace()`.

use std::{cell::RefCell, collections::HashMap};

use regex::{Regex, RegexBuilder};
use rusqlite::{Connection, Result, functions::Context};

use super::arguments::{FLAGS, MAX_RESULT_BYTES, failure, text, too_long};

/// Patterns can come from a column, so the cache is bounded.
const PATTERNS_KEPT: usize = 2000;
/// `\w` covers all of Unicode, so `\w{1,255}` already takes more than the crate's default.
const MAX_COMPILED_BYTES: usize = 64 << 20;

thread_local! {
    static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default();
}

/// Call this after each call, so that the next has the whole memory limit.
pub fn forget_patterns() {
    COMPILED.with_borrow_mut(HashMap::clear);
}

pub fn register(db: &Connection) -> Result<()> {
    // SQLite calls `x REGEXP y` as `regexp(y, x)`.
    db.create_scalar_function("regexp", 2, FLAGS, |call| {
        let (Some(pattern), Some(subject)) = (text(call, 0), text(call, 1)) else {
            return Ok(None);
        };
        with_compiled(&pattern, |regex| Ok(Some(regex.is_match(&subject))))
    })?;
    db.create_scalar_function("regexp_extract", 2, FLAGS, extract)?;
    db.create_scalar_function("regexp_extract", 3, FLAGS, extract)?;
    db.create_scalar_function("regexp_replace", 3, FLAGS, replace)
}

fn with_compiled<T>(pattern: &str, work: impl FnOnce(&Regex) -> Result<T>) -> Result<T> {
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(pattern) {
            return work(regex);
        }
        if compiled.len() == PATTERNS_KEPT {
            // Any one, so that a few patterns too many cost only a few compilations more.
            compiled.extract_if(|_, _| true).next();
        }
        let regex = RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
        let regex = regex.map_err(|cause| failure(format!("invalid REGEXP pattern: {cause}")))?;
        work(compiled.entry(pattern.into()).or_insert(regex))
    })
}

fn extract(call: &mut Context) -> Result<Option<String>> {
    let group = if call.len() > 2 { text(call, 2) } else { Some("0".into()) };
    let (Some(subject), Some(pattern), Some(group)) = (text(call, 0), text(call, 1), group) else {
        return Ok(None);
    };
    with_compiled(&pattern, |regex| {
        let found = match group_number(regex, &group)? {
            0 => regex.find(&subject),
            number => regex.captures(&subject).and_then(|groups| groups.get(number)),
        };
        Ok(found.map(|found| found.as_str().to_owned()))
    })
}

fn replace(call: &mut Context) -> Result<Option<String>> {
    let (Some(subject), Some(pattern), Some(replacement)) =
        (text(call, 0), text(call, 1), text(call, 2))
    else {
        return Ok(None);
    };
    with_compiled(&pattern, |regex| {
        let pieces = pieces(regex, &replacement)?;
        let (mut result, mut copied) = (String::new(), 0);
        let mut push = |text: &str| {
            let fits = result.len() + text.len() <= MAX_RESULT_BYTES.max(subject.len());
            fits.then(|| result.push_str(text)).ok_or_else(|| too_long("regexp_replace"))
        };
        for groups in regex.captures_iter(&subject) {
            let whole = groups.get_match();
            push(&subject[copied..whole.start()])?;
            for piece in &pieces {
                push(match *piece {
                    Piece::Text(text) => text,
                    Piece::Group(number) => groups.get(number).map_or("", |group| group.as_str()),
                })?;
            }
            copied = whole.end();
        }
        push(&subject[copied..])?;
        Ok(Some(result))
    })
}

enum Piece<'a> {
    Text(&'a str),
    Group(usize),
}

/// The crate's own expansion reads `$1_x` as a group named `1_x`, drops an unknown group in silence, and
/// takes the `\1` of other dialects for text.
fn pieces<'a>(regex: &Regex, mut rest: &'a str) -> Result<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    while let Some(at) = rest.find(['$', '\\']) {
        let (before, mark, after) = (&rest[..at], &rest[at..=at], &rest[at + 1..]);
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let (opening, closing) = if mark == "$" { ("{", '}') } else { ("g<", '>') };
        let enclosed = after
            .strip_prefix(opening)
            .map(|inside| inside.split_once(closing).unwrap_or((after, "")));
        let piece;
        (piece, rest) = match enclosed.or((digits > 0).then(|| after.split_at(digits))) {
            Some((group, rest)) => (Piece::Group(group_number(regex, group)?), rest),
            None => (Piece::Text(mark), after.strip_prefix(mark).unwrap_or(after)),
        };
        pieces.extend([Piece::Text(before), piece]);
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

/// `group` is a number or a name.
fn group_number(regex: &Regex, group: &str) -> Result<usize> {
    let numbered = group.parse().ok().filter(|&number| number < regex.captures_len());
    let named = || regex.capture_names().position(|name| name == Some(group));
    numbered.or_else(named).ok_or_else(|| failure(format!("the pattern has no group {group}")))
}
