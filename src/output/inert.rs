//! Keeps text from a database, an agent or a file from acting on a terminal or a log.

use std::fmt::Write;

/// Controls, and the characters that break a line or reorder the text around them.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// On one line, with `\n`, `\u{1b}` and the like in place of active characters.
pub fn inert(text: &str) -> String {
    replace_active(text, |out, character| out.extend(character.escape_default()))
}

/// As `inert`, but keeps line breaks.
pub fn inert_lines(text: &str) -> String {
    text.split('\n').map(inert).collect::<Vec<_>>().join("\n")
}

/// The same JSON value. An encoder escapes only the controls below U+0020.
pub fn inert_json(json: &str) -> String {
    replace_active(json, |out, character| match character {
        '\n' => out.push('\n'),
        _ => write!(out, "\\u{:04x}", character as u32).expect("writing to memory cannot fail"),
    })
}

fn replace_active(text: &str, escape: impl Fn(&mut String, char)) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) { escape(&mut out, character) } else { out.push(character) }
    }
    out
}

#[cfg(test)]
mod tests;
