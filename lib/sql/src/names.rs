//! Quotes names for SQL, finds names in text, and guesses which name a mistyped one meant.

use crate::token::{Token, is_name_byte, tokens};

/// The names by which SQL can read a table's rowid, unless a column has taken them.
pub const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

/// Whether `name` is one of `ROWID_NAMES`, in any letter case.
pub fn is_rowid_name(name: &str) -> bool {
    ROWID_NAMES.iter().any(|rowid| rowid.eq_ignore_ascii_case(name))
}

/// The keywords that must be quoted to serve as a name, because SQLite otherwise rejects them or
/// takes them for a value.
#[rustfmt::skip]
const RESERVED_KEYWORDS: &[&str] = &[
    "add", "all", "alter", "and", "as", "autoincrement", "between", "case", "cast", "check", "collate", "commit",
    "constraint", "create", "current_date", "current_time", "current_timestamp", "default", "deferrable", "delete",
    "distinct", "drop", "else", "escape", "except", "exists", "foreign", "from", "group", "having", "in", "index",
    "insert", "intersect", "into", "is", "isnull", "join", "limit", "not", "nothing", "notnull", "null", "on", "or",
    "order", "primary", "raise", "references", "returning", "select", "set", "table", "then", "to", "transaction",
    "union", "unique", "update", "using", "values", "when", "where",
];

/// Quotes a name for SQL. Backticks are used because, unlike double quotes, SQLite never takes them
/// for a string.
pub fn quote_name(name: &str) -> String {
    if !name.as_bytes().contains(&b'`') {
        return ["`", name, "`"].concat();
    }
    format!("`{}`", name.replace('`', "``"))
}

/// Writes `text` as a SQL string literal, in single quotes.
pub fn string_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Rewrites a double-quoted token with backticks, so that SQLite cannot take it for a string.
/// Returns `None` for any other token.
pub fn double_quotes_to_backticks(token: &Token) -> Option<String> {
    if !token.is_double_quoted() {
        return None;
    }
    Some(quote_name(&token.as_name()?))
}

/// Writes a name as a person would type it in SQL: in double quotes only if it is a keyword or not
/// a plain word.
pub fn quote_if_needed(name: &str) -> String {
    let plain = name.bytes().all(is_name_byte)
        && name.starts_with(|c: char| !c.is_ascii_digit() && c != '$');
    if plain && !RESERVED_KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(name)) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

/// Writes `database.table` without quotes, or only `table` if no database is given.
pub fn qualified_name(database: Option<&str>, table: &str) -> String {
    database.map_or_else(|| table.to_owned(), |database| format!("{database}.{table}"))
}

/// Writes `database.table`, or only `table` if no database is given. Each part is quoted if SQL
/// needs that.
pub fn qualified_name_for_sql(database: Option<&str>, table: &str) -> String {
    qualified_name(database.map(quote_if_needed).as_deref(), &quote_if_needed(table))
}

/// Everything in `sql` that could be a name, in lower case. The words in its comments and strings
/// are included.
pub fn mentioned_names(sql: &str) -> impl Iterator<Item = String> {
    let words =
        sql.split(|c: char| c.is_ascii() && !is_name_byte(c as u8)).filter(|word| !word.is_empty());
    let quoted =
        tokens(sql).filter_map(|token| token.as_name().map(|name| name.to_ascii_lowercase()));
    words.map(str::to_ascii_lowercase).chain(quoted)
}

/// Splits a name such as `OrderDate` or `order_date` into its words, in lower case.
pub fn words_of_name(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut spaced = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        let after_lower = at > 0 && letters[at - 1].is_lowercase();
        let before_lower = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (after_lower || before_lower) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|letter: char| !letter.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

/// How many characters of two names are compared to find a misspelling. Comparing costs the product
/// of the lengths, and nobody mistypes the end of a longer name.
const MAX_COMPARED_CHARS: usize = 64;
/// A misspelt name may have one wrong character in this many.
const CHARS_PER_TYPO: usize = 4;
/// The fewest bytes that a name must have to count as an abbreviation of a longer name.
const MIN_ABBREVIATION_BYTES: usize = 4;

/// How far a known name is from a name that was not found. The fields are compared in order, and
/// the smallest value is the best match.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone, Copy)]
struct NameDistance {
    /// Whether the two names differ by more than a misspelling, so that one only contains the
    /// other.
    is_only_abbreviation: bool,
    /// Whether the longer name does not start with the shorter one.
    is_not_prefix: bool,
    /// The number of edits that turn one name into the other.
    edits: usize,
}

/// The candidate that `wanted` most likely misspells or abbreviates, if any is close.
pub fn nearest_name<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let wanted = comparable_form(wanted);
    let close_candidates = candidates.into_iter().filter_map(|candidate| {
        Some((distance_if_close(&wanted, &comparable_form(candidate))?, candidate))
    });
    close_candidates.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

/// The first letters and digits of a name, in lower case, for comparing it with other names.
fn comparable_form(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .take(MAX_COMPARED_CHARS)
        .collect()
}

/// The distance between two names, if `wanted` misspells `known` or one abbreviates the other.
fn distance_if_close(wanted: &str, known: &str) -> Option<NameDistance> {
    let length = wanted.chars().count();
    let edits = strsim::osa_distance(wanted, known);
    let (shorter, longer) =
        if wanted.len() < known.len() { (wanted, known) } else { (known, wanted) };
    let is_misspelt = edits <= (length / CHARS_PER_TYPO).max(1) && edits < length;
    let is_abbreviated = shorter.len() >= MIN_ABBREVIATION_BYTES && longer.contains(shorter);
    if !is_misspelt && !is_abbreviated {
        return None;
    }
    Some(NameDistance {
        is_only_abbreviation: !is_misspelt,
        is_not_prefix: !longer.starts_with(shorter),
        edits,
    })
}

/// The shortest function name in which one wrong letter counts as a typo.
const MIN_LENGTH_FOR_WRONG_LETTER: usize = 7;
/// The shortest function name in which one missing or extra letter counts as a typo.
const MIN_LENGTH_FOR_MISSING_LETTER: usize = 5;

/// The known SQL function that `wanted` is a typo of, if any. This is stricter than `nearest_name`,
/// since names that are short or differ at an end belong to functions with other jobs: `mod` and
/// `mode`, or `log10` and `log1p`.
pub fn mistyped_function<'a>(
    wanted: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let letters_of = |name: &str| name.to_ascii_lowercase().replace('_', "").into_bytes();
    let wanted = letters_of(wanted);
    let mut typos = Vec::new();
    for candidate in known {
        let other = letters_of(candidate);
        if wanted.len().abs_diff(other.len()) > 1 {
            continue;
        }
        let edits = strsim::generic_levenshtein(&wanted, &other);
        let is_swap = edits == 2 && strsim::generic_damerau_levenshtein(&wanted, &other) == 1;
        let has_same_ends = wanted.first() == other.first() && wanted.last() == other.last();
        let min_length = if wanted.len() == other.len() {
            MIN_LENGTH_FOR_WRONG_LETTER
        } else {
            MIN_LENGTH_FOR_MISSING_LETTER
        };
        let is_inner_typo = edits == 1 && has_same_ends && other.len() >= min_length;
        if edits == 0 || is_swap || is_inner_typo {
            typos.push((edits, candidate));
        }
    }
    typos.into_iter().min_by_key(|&(edits, _)| edits).map(|(_, candidate)| candidate)
}

/// The sentence ` Did you mean …?` with the candidate nearest to `wanted`. The text is empty if no
/// candidate is close.
pub fn did_you_mean<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest_name(wanted, candidates)
        .map(|name| format!(" Did you mean {}?", quote_if_needed(name)))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_misses_are_found_and_far_ones_are_not() {
        let columns = ["id", "customer_id", "total_amount", "OrderDate", "status"];
        for (wanted, expected) in [
            ("totl_amount", Some("total_amount")),
            ("total", Some("total_amount")),
            ("order_date", Some("OrderDate")),
            ("stauts", Some("status")),
            ("country", None),
            ("x", None),
        ] {
            assert_eq!(nearest_name(wanted, columns), expected, "{wanted}");
        }
    }

    #[test]
    fn a_function_with_another_job_is_no_typo() {
        let known = [
            "mod",
            "log10",
            "ltrim",
            "var_pop",
            "median",
            "count",
            "group_concat",
            "coalesce",
            "cos",
        ];
        for wanted in ["mode", "log1p", "btrim", "covar_pop", "cot", "count_big", "medians"] {
            assert_eq!(mistyped_function(wanted, known), None, "{wanted}");
        }
        for (wanted, meant) in [
            ("meidan", "median"),
            ("COUT", "count"),
            ("groupconcat", "group_concat"),
            ("coalasce", "coalesce"),
        ] {
            assert_eq!(mistyped_function(wanted, known), Some(meant));
        }
    }

    #[test]
    fn quoting_round_trips() {
        for name in ["a", "a b", "a`b\"c]", "1st", ""] {
            for quoted in [quote_name(name), quote_if_needed(name)] {
                let names: Vec<_> = tokens(&quoted).map(|token| token.as_name().unwrap()).collect();
                assert_eq!(names, [name]);
            }
        }
    }
}
