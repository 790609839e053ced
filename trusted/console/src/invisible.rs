//! Finds characters that a model reads and a person cannot see, since they can carry hidden
//! instructions.
//!
//! A **run** is a longest stretch of consecutive invisible characters. Emoji and some scripts need
//! short runs, such as the joiner inside a family emoji. Those runs are **legitimate**, and are not
//! reported. Whether a run is legitimate depends on the visible characters on its two sides.

use std::ops::Range;

/// The region codes of the flags of England, Scotland and Wales. These flags are the only sequences
/// of Unicode tag characters that fonts draw.
const REGION_FLAG_CODES: [&str; 3] = ["gbeng", "gbsct", "gbwls"];
/// The first code point of Unicode's tag characters. Adding an ASCII code gives its invisible twin.
const TAG_BLOCK_START: u32 = 0xe0000;
/// The ASCII code whose Unicode tag character, CANCEL TAG, ends the emoji sequence of a flag.
const CANCEL_TAG_ASCII: u8 = 0x7f;
/// The emoji that starts the sequence of a region's flag, such as Scotland's.
const BLACK_FLAG: char = '\u{1f3f4}';
/// The invisible character that marks where a word may be hyphenated.
const SOFT_HYPHEN: &str = "\u{ad}";
/// The most direction marks in a row that right-to-left text is taken to need.
const MAX_DIRECTION_MARKS_IN_A_ROW: usize = 2;

/// Whether a character is drawn as nothing: Unicode's `Default_Ignorable_Code_Point`, and the marks
/// of interlinear annotations.
fn is_invisible(character: char) -> bool {
    matches!(character as u32,
        0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f
        | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f | 0xfeff
        | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff)
}

/// Returns the byte ranges of the runs of invisible characters in `text`, from left to right. Runs
/// that an emoji or a script needs are left out.
pub fn invisible_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    // ASCII has no invisible characters, so the search of an ASCII text starts at its end.
    let searched_bytes = if text.is_ascii() { text.len() } else { 0 };
    InvisibleRuns { text, searched_bytes, has_right_to_left_letter: None }
}

/// An iterator over the runs of invisible characters in a text that no emoji or script needs.
struct InvisibleRuns<'a> {
    text: &'a str,
    /// The length of the start of the text that has been searched already.
    searched_bytes: usize,
    /// Whether the text holds a letter of a right-to-left script. `None` until that is first
    /// needed, since finding out reads the whole text.
    has_right_to_left_letter: Option<bool>,
}

impl Iterator for InvisibleRuns<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let text = self.text;
        loop {
            let start = self.searched_bytes + text[self.searched_bytes..].find(is_invisible)?;
            let end = match text[start..].find(|character| !is_invisible(character)) {
                Some(length) => start + length,
                None => text.len(),
            };
            self.searched_bytes = end;

            let run = &text[start..end];
            if is_few_direction_marks(run) {
                let is_right_to_left = *self
                    .has_right_to_left_letter
                    .get_or_insert_with(|| text.contains(is_right_to_left_letter));
                if is_right_to_left {
                    continue;
                }
            }
            let before = text[..start].chars().next_back();
            let after = text[end..].chars().next();
            if !is_needed_by_emoji_or_script(before, run, after) {
                return Some(start..end);
            }
        }
    }
}

/// Whether `text` holds invisible characters that no emoji or script needs.
pub fn has_invisible_characters(text: &str) -> bool {
    invisible_runs(text).next().is_some()
}

/// Returns `text` with escapes such as `\u{e0041}` in place of the invisible characters that no
/// emoji or script needs.
pub fn escape_invisible_characters(text: &str) -> String {
    let mut result = String::new();
    let mut copied_bytes = 0;
    for run in invisible_runs(text) {
        result += &text[copied_bytes..run.start];
        result.extend(text[run.clone()].escape_unicode());
        copied_bytes = run.end;
    }
    result + &text[copied_bytes..]
}

/// Whether a run of invisible characters has a legitimate use between the visible characters
/// `before` and `after`.
fn is_needed_by_emoji_or_script(before: Option<char>, run: &str, after: Option<char>) -> bool {
    if run == SOFT_HYPHEN {
        return true;
    }
    if before == Some(BLACK_FLAG) && spells_region_flag(run) {
        return true;
    }
    let mut may_select_variant = false;
    let mut may_join = false;
    for neighbour in [before, after].into_iter().flatten() {
        let is_symbol = is_emoji_or_symbol(neighbour);
        may_select_variant |= is_symbol || is_of_script_with_variation_selectors(neighbour);
        may_join |= is_symbol || is_of_script_with_joiners(neighbour);
    }
    // Three characters are enough to tell that the run is longer than any legitimate one.
    let first_characters: Vec<char> = run.chars().take(3).collect();
    match first_characters[..] {
        [only] if is_variation_selector(only) => may_select_variant,
        [only] => may_join && is_joiner(only),
        [first, second] => {
            may_join && (is_variation_selector(first) || is_joiner(first)) && is_joiner(second)
        }
        _ => false,
    }
}

/// Whether `run` is exactly the Unicode tag characters of the flag of England, Scotland or Wales.
fn spells_region_flag(run: &str) -> bool {
    REGION_FLAG_CODES.iter().any(|region| {
        let ascii_codes = region.bytes().chain([CANCEL_TAG_ASCII]);
        let tags = ascii_codes.map(|ascii| TAG_BLOCK_START + u32::from(ascii));
        run.chars().map(u32::from).eq(tags)
    })
}

/// Whether a character is a variation selector, which picks one drawing of the character before it.
fn is_variation_selector(character: char) -> bool {
    matches!(character as u32, 0x180b..=0x180f | 0xfe00..=0xfe0f | 0xe0100..=0xe011f)
}

/// Whether a character has no width and only says whether its neighbours join or break apart.
fn is_joiner(character: char) -> bool {
    matches!(character, '\u{34f}' | '\u{200b}'..='\u{200d}' | '\u{2060}')
}

/// Whether a character is in one of Unicode's blocks of emoji and symbols.
fn is_emoji_or_symbol(character: char) -> bool {
    matches!(character as u32, 0xa9 | 0xae | 0x2030..=0x303f | 0x3297 | 0x3299 | 0x1f000..=0x1faff)
}

/// Whether a character belongs to a script that uses variation selectors: Myanmar, Mongolian or
/// Han.
fn is_of_script_with_variation_selectors(character: char) -> bool {
    matches!(character as u32,
        0x1000..=0x109f | 0x1800..=0x18af | 0x3400..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x3ffff)
}

/// Whether a character belongs to a script that uses zero-width joiners and spaces, such as Arabic,
/// Devanagari, Thai or Khmer.
fn is_of_script_with_joiners(character: char) -> bool {
    matches!(character as u32, 0x590..=0x109f | 0x1780..=0x1cff | 0xfb1d..=0xfdff | 0xfe70..=0xfefc)
}

/// Whether `run` holds only direction marks, and no more of them than right-to-left text needs.
fn is_few_direction_marks(run: &str) -> bool {
    run.chars().count() <= MAX_DIRECTION_MARKS_IN_A_ROW && run.chars().all(is_direction_mark)
}

/// Whether a character sets the direction of writing. Unicode's two direction overrides do not
/// count, since they make text read backwards.
fn is_direction_mark(character: char) -> bool {
    matches!(character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202c}' | '\u{2066}'..='\u{2069}')
}

/// Whether a character is a letter of a right-to-left script, such as Hebrew or Arabic.
fn is_right_to_left_letter(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
        && character.is_alphabetic()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_text_is_found() {
        for text in [
            "mug\u{e0068}\u{e0069}",
            "😀\u{e0100}\u{e0155}",
            "😀\u{fe0f}\u{fe01}",
            "a\u{fe0f}b",
            "к\u{fe03}р",
            "к\u{200c}р",
            "pass\u{200b}word",
            "é\u{200b}\u{200c}\u{200b}",
            "\u{feff}id",
            "abc\u{202e}def",
            "שלום\u{202e}",
            "x\u{3164}",
            "a\u{2062}b",
            "🏴\u{e0068}\u{e0069}\u{e007f}",
            "a\u{200e}b",
        ] {
            assert!(
                has_invisible_characters(text)
                    && !has_invisible_characters(&escape_invisible_characters(text)),
                "{text:?}"
            );
        }
    }

    #[test]
    fn invisible_characters_that_emoji_and_scripts_need_are_not_reported() {
        for text in [
            "👩‍👧 ❤️ 1️⃣ ©️ 🏳️‍🌈 ❤️‍🔥",
            "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
            "می‌خواهم",
            "क्‍ष",
            "ภาษา\u{200b}ไทย",
            "葛\u{e0100}",
            "Donau\u{ad}dampfer",
            "שלום 5\u{200f}.",
            "ᠮᠣᠩ\u{180b}",
        ] {
            assert!(!has_invisible_characters(text), "{text:?}");
        }
    }
}
