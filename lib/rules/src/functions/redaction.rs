//! The SQL function `redact()`: puts labels in place of what looks personal, and keeps valid JSON valid.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;
use shop_sql_messages::json::to_json;

use super::personal_data::find_personal_data;

/// How many times JSON may be nested inside JSON strings and still be redacted as JSON. Deeper JSON counts as plain text.
const MAX_NESTED_JSON_DEPTH: usize = 8;

/// The pattern that matches one string or one number in valid JSON.
static JSON_STRING_OR_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"\\]|\\.)*"|[-0-9][-+.0-9eE]*"#).expect("tests compile it"));

/// Returns `text` with a label such as `[email]` in place of each piece of personal data. Valid JSON stays valid.
pub fn redact(text: &str) -> String {
    redact_json_or_text(text, 0)
}

/// Redacts each string and number of `text` alone if `text` is JSON, and otherwise redacts it as plain text.
/// `depth` is the number of JSON strings that `text` was inside.
fn redact_json_or_text(text: &str, depth: usize) -> String {
    let is_json = text.trim_start().starts_with(['{', '[', '"'])
        && serde_json::from_str::<IgnoredAny>(text).is_ok();
    if !is_json || depth == MAX_NESTED_JSON_DEPTH {
        return redact_plain_text(text);
    }
    let replaced = JSON_STRING_OR_NUMBER.replace_all(text, |captures: &Captures| {
        let token = &captures[0];
        let value: String =
            serde_json::from_str(token).unwrap_or_else(|_| token.trim_matches('"').into());
        let redacted = redact_json_or_text(&value, depth + 1);
        if redacted == value { token.to_owned() } else { to_json(&redacted) }
    });
    replaced.into_owned()
}

/// Puts a label in place of each piece of personal data in `text`, without regard to any structure.
fn redact_plain_text(text: &str) -> String {
    let mut redacted = String::new();
    let mut copied_up_to = 0;
    for (range, kind) in find_personal_data(text) {
        redacted += &text[copied_up_to..range.start];
        redacted += kind.label();
        copied_up_to = range.end;
    }
    redacted + &text[copied_up_to..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_escape_or_other_script_hides_a_value() {
        for (text, expected) in [
            (r#"{"m":"card:\n5555555555554444"}"#, r#"{"m":"card:\n[card]"}"#),
            (r#"["hi\nmia@example.org", "mia\u0040example.org"]"#, r#"["hi\n[email]", "[email]"]"#),
            (r#"{"c": 5555555555554444, "n": -1.5e3}"#, r#"{"c": "[card]", "n": -1.5e3}"#),
            (r#"{"j":"{\"c\":5555555555554444}"}"#, r#"{"j":"{\"c\":\"[card]\"}"}"#),
            (r#"["\ud800\n5555555555554444"]"#, r#"["\\ud800\\n[card]"]"#),
            (r#"log {"m":"a\\n5555555555554444"#, r#"log {"m":"a\\n[card]"#),
            (
                "?to=mia%40example.org&next=%2Fa%3Fe%3Dmia%2540example.org",
                "?to=[email]&next=%2Fa%3Fe%3D[email]",
            ),
            ("c=5555+5555+5555+4444&d=5555%205555%205555%204444", "c=[card]&d=[card]"),
            ("50%5555555555554444", "50%[card]"),
            ("5555%A05555&thinsp;5555&ndash;4444 ௫௫௫௫௫௫௫௫៥៥៥៥౪౪౪౪", "[card] [card]"),
            ("mia&#64;example.org, 5555&nbsp;5555&nbsp;5555&nbsp;4444", "[email], [card]"),
            ("5555\u{a0}5555\u{202f}5555\u{2009}4444 5555‑5555‑5555‑4444", "[card] [card]"),
            (
                "tel ０９０－１２３４－５６７８, ｍｉａ＠ｅｘａｍｐｌｅ．ｏｒｇ",
                "tel [phone], [email]",
            ),
            ("٥٥٥٥٥٥٥٥٥٥٥٥٤٤٤٤ 5555\u{200b}555555554444", "[card] [card]"),
            (r"100% of C:\new &c; ½", r"100% of C:\new &c; ½"),
        ] {
            assert_eq!(redact(text), expected);
        }
    }
}
