//! Escapes text from a database, an agent or a file, so that the text cannot control a terminal,
//! forge a line of a log, or hide characters from the person who reads it.

use std::fmt::Write;

use crate::invisible;

/// Returns whether a character can change how a terminal shows other text: a control character, a
/// line or paragraph separator, or a character that reorders the text around it.
fn affects_display(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns `text` on one line, with escapes such as `\n` and `\u{1b}` in place of its control
/// characters and invisible characters.
pub fn escape_for_terminal(text: &str) -> String {
    escape_unsafe_characters(text, |escaped, character| escaped.extend(character.escape_default()))
}

/// Returns `text` with its line breaks kept, and with escapes such as `\u{1b}` in place of its
/// other control characters and its invisible characters.
pub fn escape_lines_for_terminal(text: &str) -> String {
    let escaped_lines: Vec<String> = text.split('\n').map(escape_for_terminal).collect();
    escaped_lines.join("\n")
}

/// Returns JSON text of the same value as `json`, with `\uXXXX` escapes in place of control
/// characters and invisible characters. A JSON encoder escapes only the controls below U+0020.
pub fn escape_json_for_terminal(json: &str) -> String {
    escape_unsafe_characters(json, |escaped, character| {
        if character == '\n' {
            escaped.push('\n');
            return;
        }
        for code_unit in character.encode_utf16(&mut [0; 2]) {
            write!(escaped, "\\u{code_unit:04x}").expect("writing to memory cannot fail");
        }
    })
}

/// Copies `text`, and calls `append_escape` in place of copying each character that is invisible
/// or can affect the display.
fn escape_unsafe_characters(text: &str, append_escape: impl Fn(&mut String, char)) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut invisible_runs = invisible::invisible_runs(text);
    let mut next_run = invisible_runs.next();
    for (offset, character) in text.char_indices() {
        if next_run.as_ref().is_some_and(|run| run.end <= offset) {
            next_run = invisible_runs.next();
        }
        let is_invisible = next_run.as_ref().is_some_and(|run| run.contains(&offset));
        if is_invisible || affects_display(character) {
            append_escape(&mut escaped, character);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests;
