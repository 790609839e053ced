//! Keeps text from a database, an agent or a file from acting on a terminal or a log.

use std::fmt::Write;

use shop_sql_messages::invisible;

/// Controls, and the characters that break a line or reorder the text around them.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// On one line, with `\n`, `\u{1b}` and the like in place of active and invisible characters.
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
        _ => {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(out, "\\u{unit:04x}").expect("writing to memory cannot fail");
            }
        }
    })
}

fn replace_active(text: &str, escape: impl Fn(&mut String, char)) -> String {
    let mut out = String::with_capacity(text.len());
    let mut hidden = invisible::runs(text).peekable();
    for (at, character) in text.char_indices() {
        hidden.next_if(|run| run.end <= at);
        if is_active(character) || hidden.peek().is_some_and(|run| run.contains(&at)) {
            escape(&mut out, character)
        } else {
            out.push(character)
        }
    }
    out
}

#[cfg(test)]
mod tests;
