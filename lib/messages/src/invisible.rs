//! Finds characters that a model reads and a person cannot see, apart from those that emoji and scripts need.

use std::ops::Range;

/// The only sequences of tag characters that fonts draw: the flags of England, Scotland and Wales.
const FLAGS: [&str; 3] = ["gbeng", "gbsct", "gbwls"];
const FIRST_TAG: u32 = 0xe0000;
const BLACK_FLAG: char = '\u{1f3f4}';
const SOFT_HYPHEN: &str = "\u{ad}";

/// Unicode's `Default_Ignorable_Code_Point`, and the marks of annotations.
fn is_invisible(character: char) -> bool {
    matches!(character as u32,
        0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f | 0x200b..=0x200f | 0x202a..=0x202e
        | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3
        | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff)
}

/// The runs of such characters in `text`, from left to right.
pub fn runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = if text.is_ascii() { text.len() } else { 0 };
    let mut is_right_to_left = None;
    std::iter::from_fn(move || {
        loop {
            let start = end + text[end..].find(is_invisible)?;
            end = text[start..]
                .find(|character| !is_invisible(character))
                .map_or(text.len(), |length| start + length);
            let run = &text[start..end];
            let sets_direction = run.chars().count() <= 2
                && run.chars().all(is_direction_mark)
                && *is_right_to_left.get_or_insert_with(|| text.contains(is_right_to_left_letter));
            if !sets_direction
                && !is_ordinary(text[..start].chars().next_back(), run, text[end..].chars().next())
            {
                return Some(start..end);
            }
        }
    })
}

pub fn is_in(text: &str) -> bool {
    runs(text).next().is_some()
}

/// The text with `\u{e0041}` and the like in place of its invisible characters.
pub fn escaped(text: &str) -> String {
    let (mut plain, mut copied) = (String::new(), 0);
    for run in runs(text) {
        plain += &text[copied..run.start];
        plain.extend(text[run.clone()].escape_unicode());
        copied = run.end;
    }
    plain + &text[copied..]
}

fn is_ordinary(before: Option<char>, run: &str, after: Option<char>) -> bool {
    let is_flag = |name: &&str| {
        run.chars()
            .map(u32::from)
            .eq(name.bytes().chain([0x7f]).map(|tag| FIRST_TAG + u32::from(tag)))
    };
    let is_selector = |character: char| matches!(character as u32, 0x180b..=0x180f | 0xfe00..=0xfe0f | 0xe0100..=0xe011f);
    let is_joiner =
        |character: char| matches!(character, '\u{34f}' | '\u{200b}'..='\u{200d}' | '\u{2060}');
    // Emoji and symbols, and for each kind the scripts that use it.
    let is_symbol = |code: u32| matches!(code, 0xa9 | 0xae | 0x2030..=0x303f | 0x3297 | 0x3299 | 0x1f000..=0x1faff);
    let is_beside = |is_of_script: fn(u32) -> bool| {
        [before, after]
            .into_iter()
            .flatten()
            .map(u32::from)
            .any(|code| is_symbol(code) || is_of_script(code))
    };
    let may_select = is_beside(
        |code| matches!(code, 0x1000..=0x109f | 0x1800..=0x18af | 0x3400..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x3ffff),
    );
    let may_join = is_beside(
        |code| matches!(code, 0x590..=0x109f | 0x1780..=0x1cff | 0xfb1d..=0xfdff | 0xfe70..=0xfefc),
    );
    match run.chars().take(3).collect::<Vec<char>>()[..] {
        _ if run == SOFT_HYPHEN || before == Some(BLACK_FLAG) && FLAGS.iter().any(is_flag) => true,
        [only] if is_selector(only) => may_select,
        [only] => may_join && is_joiner(only),
        [first, second] => {
            may_join && (is_selector(first) || is_joiner(first)) && is_joiner(second)
        }
        _ => false,
    }
}

/// The overrides are not among them, since they make text read backwards.
fn is_direction_mark(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202c}' | '\u{2066}'..='\u{2069}')
}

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
            assert!(is_in(text) && !is_in(&escaped(text)), "{text:?}");
        }
    }

    #[test]
    fn emoji_and_scripts_are_not() {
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
            assert!(!is_in(text), "{text:?}");
        }
    }
}
