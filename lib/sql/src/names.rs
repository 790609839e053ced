//! Names: writing them into SQL, finding them in text, and guessing which one was meant.

use crate::token::{Token, is_name_byte, tokens};

/// The names by which SQL can read a table's rowid, unless a column has taken them.
pub const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

/// Whether `name` is one of `ROWID_NAMES`, in any letter case.
pub fn is_rowid_name(name: &str) -> bool {
    ROWID_NAMES.iter().any(|rowid| rowid.eq_ignore_ascii_case(name))
}

/// The keywords that SQLite never takes for a name, or takes for a value.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "add", "all", "alter", "and", "as", "autoincrement", "between", "case", "cast", "check", "collate", "commit",
    "constraint", "create", "current_date", "current_time", "current_timestamp", "default", "deferrable", "delete",
    "distinct", "drop", "else", "escape", "except", "exists", "foreign", "from", "group", "having", "in", "index",
    "insert", "intersect", "into", "is", "isnull", "join", "limit", "not", "nothing", "notnull", "null", "on", "or",
    "order", "primary", "raise", "references", "returning", "select", "set", "table", "then", "to", "transaction",
    "union", "unique", "update", "using", "values", "when", "where",
];

/// In backticks, which, unlike double quotes, SQLite never takes for a string.
pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// For `rewrite`: makes a double-quoted token a name and nothing else.
pub fn strictly_quoted(token: &Token) -> Option<String> {
    token.name().filter(|_| token.is_double_quoted()).map(|name| quote(&name))
}

/// As a person would type it in SQL: quoted only where it is not a plain word.
pub fn typed(name: &str) -> String {
    let plain = name.bytes().all(is_name_byte)
        && name.starts_with(|c: char| !c.is_ascii_digit() && c != '$');
    if plain && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(name)) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

/// A table's name after its database's, unless that is the first. Neither is quoted.
pub fn in_database(database: Option<&str>, table: &str) -> String {
    database.map_or_else(|| table.to_owned(), |database| format!("{database}.{table}"))
}

/// The same, as it must be typed in SQL.
pub fn typed_in(database: Option<&str>, table: &str) -> String {
    in_database(database.map(typed).as_deref(), &typed(table))
}

/// Everything in `sql` that could be a name, in lower case: the words in comments and strings too.
pub fn mentioned(sql: &str) -> impl Iterator<Item = String> {
    let words =
        sql.split(|c: char| c.is_ascii() && !is_name_byte(c as u8)).filter(|word| !word.is_empty());
    let quoted = tokens(sql).filter_map(|token| token.name().map(|name| name.to_ascii_lowercase()));
    words.map(str::to_ascii_lowercase).chain(quoted)
}

/// In lower case.
pub fn words(name: &str) -> Vec<String> {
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

/// The candidate that `wanted` most likely misspells or abbreviates, if any is close.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing costs the product of the lengths, and nobody mistypes the end of a longer name.
    const COMPARED_CHARS: usize = 64;
    let plain = |name: &str| -> String {
        name.chars()
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_lowercase)
            .take(COMPARED_CHARS)
            .collect()
    };
    let wanted = plain(wanted);
    let length = wanted.chars().count();
    let scored = candidates.into_iter().filter_map(|candidate| {
        let other = plain(candidate);
        let distance = strsim::osa_distance(&wanted, &other);
        let (shorter, longer) =
            if wanted.len() < other.len() { (&wanted, &other) } else { (&other, &wanted) };
        let misspelt = distance <= (length / 4).max(1) && distance < length;
        let abbreviated = shorter.len() >= 4 && longer.contains(shorter.as_str());
        (misspelt || abbreviated)
            .then_some(((!misspelt, !longer.starts_with(shorter.as_str()), distance), candidate))
    });
    scored.min_by_key(|&(rank, _)| rank).map(|(_, candidate)| candidate)
}

/// The function that `wanted` mistypes. Stricter than `nearest`, since names that differ at an end or
/// are short belong to functions with other jobs: `mod` and `mode`, `log10` and `log1p`.
pub fn mistyped_function<'a>(
    wanted: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let plain = |name: &str| name.to_ascii_lowercase().replace('_', "").into_bytes();
    let wanted = plain(wanted);
    let slips = known.into_iter().filter_map(|candidate| {
        let other = plain(candidate);
        if wanted.len().abs_diff(other.len()) > 1 {
            return None;
        }
        let edits = strsim::generic_levenshtein(&wanted, &other);
        let is_swap = edits == 2 && strsim::generic_damerau_levenshtein(&wanted, &other) == 1;
        let has_same_ends = wanted.first() == other.first() && wanted.last() == other.last();
        let long_enough = other.len() >= if wanted.len() == other.len() { 7 } else { 5 };
        (edits == 0 || is_swap || edits == 1 && has_same_ends && long_enough)
            .then_some((edits, candidate))
    });
    slips.min_by_key(|&(edits, _)| edits).map(|(_, candidate)| candidate)
}

/// ` Did you mean …?`, or nothing.
pub fn suggestion<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(wanted, candidates)
        .map(|name| format!(" Did you mean {}?", typed(name)))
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
            assert_eq!(nearest(wanted, columns), expected, "{wanted}");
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
            for quoted in [quote(name), typed(name)] {
                let names: Vec<_> = tokens(&quoted).map(|token| token.name().unwrap()).collect();
                assert_eq!(names, [name]);
            }
        }
    }
}
