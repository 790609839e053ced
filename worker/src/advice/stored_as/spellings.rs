//! The spellings of each short text in a column's sample, which differ in letter case or in the spaces
//! around them.

use std::collections::{BTreeSet, HashMap};

use super::sample::ColumnSample;

/// The longest text, in bytes, whose spellings are noted.
const MAX_TEXT_BYTES: usize = 60;

/// The spellings of each short text in a column's sample.
#[derive(Default)]
pub struct SampledSpellings {
    /// The spellings, by their text in lower case and without outer spaces.
    by_text: HashMap<String, BTreeSet<String>>,
    /// Whether the sample was taken from every row of the table.
    pub covers_whole_column: bool,
}

impl SampledSpellings {
    /// Collects the spellings of the sample's short texts that have a letter.
    pub fn of(sample: &ColumnSample) -> Self {
        let mut spellings: HashMap<String, BTreeSet<String>> = HashMap::new();
        for text in sample.values.iter().filter_map(|value| value.as_text()) {
            if text.len() <= MAX_TEXT_BYTES && text.contains(char::is_alphabetic) {
                spellings.entry(plain_spelling(text)).or_default().insert(text.into());
            }
        }
        Self { by_text: spellings, covers_whole_column: sample.covers_whole_column }
    }

    /// Whether the sample holds some text with a space before or after it.
    pub fn has_outer_spaces(&self) -> bool {
        self.by_text.values().flatten().any(|spelling| spelling.trim_matches(' ') != spelling)
    }

    /// Whether the sample holds some text in two spellings.
    pub fn mixes_spellings(&self) -> bool {
        self.by_text.values().any(|spellings| spellings.len() > 1)
    }

    /// Whether the sample holds `text`, spelt exactly so.
    pub fn has(&self, text: &str) -> bool {
        self.by_text.get(&plain_spelling(text)).is_some_and(|spellings| spellings.contains(text))
    }

    /// The other spellings in which the sample holds `text`.
    pub fn other_spellings_of<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let spellings = self.by_text.get(&plain_spelling(text)).into_iter().flatten();
        spellings.map(String::as_str).filter(move |spelling| *spelling != text)
    }
}

/// A text in lower case and without the spaces around it.
pub fn plain_spelling(text: &str) -> String {
    text.trim_matches(' ').to_lowercase()
}
