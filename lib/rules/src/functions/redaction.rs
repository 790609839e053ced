//! `redact()`: puts labels in place of what looks personal, and keeps valid JSON valid.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;
use shop_sql_messages::json::to_json;

use super::personal_data::find;

/// JSON within more strings than this is taken for text.
const MAX_DEPTH: usize = 8;

static JSON_STRING_OR_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"\\]|\\.)*"|[-0-9][-+.0-9eE]*"#).expect("tests compile it"));

pub fn redact(text: &str) -> String {
    at_depth(text, 0)
}

fn at_depth(text: &str, depth: usize) -> String {
    let is_json = text.trim_start().starts_with(['{', '[', '"'])
        && serde_json::from_str::<IgnoredAny>(text).is_ok();
    if !is_json || depth == MAX_DEPTH {
        return in_text(text);
    }
    let replaced = JSON_STRING_OR_NUMBER.replace_all(text, |token: &Captures| {
        let value: String =
            serde_json::from_str(&token[0]).unwrap_or_else(|_| token[0].trim_matches('"').into());
        let redacted = at_depth(&value, depth + 1);
        if redacted == value { token[0].to_owned() } else { to_json(&redacted) }
    });
    replaced.into_owned()
}

fn in_text(text: &str) -> String {
    let (mut redacted, mut copied) = (String::new(), 0);
    for (place, found) in find(text) {
        redacted += &text[copied..place.start];
        redacted += found.label();
        copied = place.end;
    }
    redacted + &text[copied..]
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
