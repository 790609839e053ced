//! The SQL functions for regular expressions: the `REGEXP` operator, `regexp_extract()` and
//! `regexp_replace()`.

use std::{cell::RefCell, collections::HashMap};

use regex::{Regex, RegexBuilder};
use rusqlite::{Connection, Result, functions::Context};

use super::arguments::{
    MAX_RESULT_BYTES, PURE_FUNCTION_FLAGS, function_error, result_too_long, text_argument,
};

/// The most compiled regular expressions that are cached. The cache needs a bound because patterns
/// can come from a column.
const MAX_CACHED_PATTERNS: usize = 2000;
/// The most memory that one compiled regular expression may take. `\w` covers all of Unicode, so
/// `\w{1,255}` already exceeds the `regex` crate's default.
const MAX_COMPILED_BYTES: usize = 64 << 20;

thread_local! {
    /// The cache of compiled regular expressions, by their patterns.
    static COMPILED_PATTERNS: RefCell<HashMap<String, Regex>> = RefCell::default();
}

/// Empties the cache of compiled regular expressions. Call this after each tool call, so that the
/// next one has the whole memory limit.
pub fn clear_regex_cache() {
    COMPILED_PATTERNS.with_borrow_mut(HashMap::clear);
}

/// Registers the SQL functions for regular expressions on a connection.
pub fn register(db: &Connection) -> Result<()> {
    // SQLite calls `x REGEXP y` as `regexp(y, x)`.
    db.create_scalar_function("regexp", 2, PURE_FUNCTION_FLAGS, |call| {
        let (Some(pattern), Some(subject)) = (text_argument(call, 0), text_argument(call, 1))
        else {
            return Ok(None);
        };
        with_compiled_pattern(&pattern, |regex| Ok(Some(regex.is_match(&subject))))
    })?;
    db.create_scalar_function("regexp_extract", 2, PURE_FUNCTION_FLAGS, regexp_extract)?;
    db.create_scalar_function("regexp_extract", 3, PURE_FUNCTION_FLAGS, regexp_extract)?;
    db.create_scalar_function("regexp_replace", 3, PURE_FUNCTION_FLAGS, regexp_replace)
}

/// Runs `work` with the compiled form of a regular expression, which is taken from the cache or
/// added to it.
fn with_compiled_pattern<T>(pattern: &str, work: impl FnOnce(&Regex) -> Result<T>) -> Result<T> {
    COMPILED_PATTERNS.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(pattern) {
            return work(regex);
        }
        if compiled.len() == MAX_CACHED_PATTERNS {
            // One arbitrary pattern is evicted, so that a few patterns too many cost only a few
            // more compilations.
            compiled.extract_if(|_, _| true).next();
        }
        let regex = RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
        let regex =
            regex.map_err(|cause| function_error(format!("invalid REGEXP pattern: {cause}")))?;
        work(compiled.entry(pattern.into()).or_insert(regex))
    })
}

/// The SQL function `regexp_extract(text, pattern [, group])`, which gives the first match or one
/// of its groups.
fn regexp_extract(call: &mut Context) -> Result<Option<String>> {
    let group = if call.len() > 2 { text_argument(call, 2) } else { Some("0".into()) };
    let (Some(subject), Some(pattern), Some(group)) =
        (text_argument(call, 0), text_argument(call, 1), group)
    else {
        return Ok(None);
    };
    with_compiled_pattern(&pattern, |regex| {
        let found = match group_number(regex, &group)? {
            0 => regex.find(&subject),
            number => regex.captures(&subject).and_then(|groups| groups.get(number)),
        };
        Ok(found.map(|found| found.as_str().to_owned()))
    })
}

/// The SQL function `regexp_replace(text, pattern, replacement)`, which replaces every match.
fn regexp_replace(call: &mut Context) -> Result<Option<String>> {
    let (Some(subject), Some(pattern), Some(replacement)) =
        (text_argument(call, 0), text_argument(call, 1), text_argument(call, 2))
    else {
        return Ok(None);
    };
    with_compiled_pattern(&pattern, |regex| {
        let pieces = parse_replacement(regex, &replacement)?;
        let max_bytes = MAX_RESULT_BYTES.max(subject.len());
        let mut result = String::new();
        let mut append = |text: &str| {
            if result.len() + text.len() > max_bytes {
                return Err(result_too_long("regexp_replace"));
            }
            result.push_str(text);
            Ok(())
        };
        let mut copied = 0;
        for groups in regex.captures_iter(&subject) {
            let whole = groups.get_match();
            append(&subject[copied..whole.start()])?;
            for piece in &pieces {
                append(match *piece {
                    ReplacementPiece::Text(text) => text,
                    ReplacementPiece::Group(number) => {
                        groups.get(number).map_or("", |group| group.as_str())
                    }
                })?;
            }
            copied = whole.end();
        }
        append(&subject[copied..])?;
        Ok(Some(result))
    })
}

/// One part of the replacement text of `regexp_replace()`.
enum ReplacementPiece<'a> {
    /// Text that is copied as it is.
    Text(&'a str),
    /// A reference such as `$1` to the capture group with this number.
    Group(usize),
}

/// Splits the replacement text of `regexp_replace()` into plain text and references to groups.
/// The `regex` crate's own expansion is not used: it reads `$1_x` as a group named `1_x`, drops an
/// unknown group in silence, and takes the `\1` of other dialects for text.
fn parse_replacement<'a>(regex: &Regex, mut rest: &'a str) -> Result<Vec<ReplacementPiece<'a>>> {
    let mut pieces = Vec::new();
    while let Some(at) = rest.find(['$', '\\']) {
        pieces.push(ReplacementPiece::Text(&rest[..at]));
        let mark = &rest[at..=at];
        let after_mark = &rest[at + 1..];
        if let Some((group, after_group)) = split_group_reference(mark, after_mark) {
            pieces.push(ReplacementPiece::Group(group_number(regex, group)?));
            rest = after_group;
        } else {
            // A `$` or `\` that refers to no group is plain text, and may be doubled.
            pieces.push(ReplacementPiece::Text(mark));
            rest = after_mark.strip_prefix(mark).unwrap_or(after_mark);
        }
    }
    pieces.push(ReplacementPiece::Text(rest));
    Ok(pieces)
}

/// Splits the text after a `$` or `\` in a replacement into a group's name or number, and the rest.
/// The forms are `$1`, `\1`, `${name}` and `\g<name>`. An unclosed bracket gives a name that no
/// group has.
fn split_group_reference<'a>(mark: &str, after_mark: &'a str) -> Option<(&'a str, &'a str)> {
    let (opening, closing) = if mark == "$" { ("{", '}') } else { ("g<", '>') };
    if let Some(inside) = after_mark.strip_prefix(opening) {
        return Some(inside.split_once(closing).unwrap_or((after_mark, "")));
    }
    let digits = after_mark.bytes().take_while(u8::is_ascii_digit).count();
    if digits == 0 {
        return None;
    }
    Some(after_mark.split_at(digits))
}

/// The number of the capture group that `group` names or numbers. Fails if the regular expression
/// has no such group.
fn group_number(regex: &Regex, group: &str) -> Result<usize> {
    let numbered = group.parse().ok().filter(|&number| number < regex.captures_len());
    let named = || regex.capture_names().position(|name| name == Some(group));
    numbered
        .or_else(named)
        .ok_or_else(|| function_error(format!("the pattern has no group {group}")))
}
