//! Loads the word lists of `words.txt`, by which the names of columns and tables are judged.

use std::{collections::HashSet, sync::LazyLock};

use shop_sql_sqlite::functions::text::fold_case_and_accents;

/// One list of `words.txt`, under a heading of the form `[name: meaning]`.
pub struct WordList {
    /// The name by which the code asks for the list. Several lists can have the same name.
    name: &'static str,
    /// What the list's words suggest, such as "a phone number". Findings quote this text.
    pub meaning: &'static str,
    /// The list's words, in lower case and without accents.
    pub words: HashSet<String>,
}

/// Every word list in the file `words.txt`, parsed on first use.
static WORD_LISTS: LazyLock<Vec<WordList>> = LazyLock::new(|| {
    let sections_after_preface = include_str!("words.txt").split("\n[").skip(1);
    sections_after_preface.filter_map(parse_word_list).collect()
});

/// Parses one section of `words.txt`, which starts just after the `[` of its heading.
fn parse_word_list(section: &'static str) -> Option<WordList> {
    let (heading, words) = section.split_once("]\n")?;
    let (name, meaning) = heading.split_once(": ")?;
    Some(WordList {
        name,
        meaning,
        words: words.split_whitespace().map(fold_case_and_accents).collect(),
    })
}

/// Returns the word lists that have this name, in the order of `words.txt`.
pub fn word_lists_named(list_name: &'static str) -> impl Iterator<Item = &'static WordList> {
    WORD_LISTS.iter().filter(move |list| list.name == list_name)
}

/// Whether any word list of this name has `word`, or the singular of `word`.
pub fn is_in_word_list(list_name: &'static str, word: &str) -> bool {
    word_lists_named(list_name).any(|list| list.contains_word(word))
}

impl WordList {
    /// Whether the list has `word`, as it is or without a plural's `s` or `es`.
    pub fn contains_word(&self, word: &str) -> bool {
        let forms = [Some(word), word.strip_suffix('s'), word.strip_suffix("es")];
        forms.into_iter().flatten().any(|form| self.words.contains(form))
    }
}
