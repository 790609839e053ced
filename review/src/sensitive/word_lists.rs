//! Loads the word lists of `words.txt`, by which the names of columns and tables are judged.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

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

/// Every word list in the file `words.txt`, by its name. The file is parsed on first use.
static WORD_LISTS: LazyLock<HashMap<&str, Vec<WordList>>> = LazyLock::new(|| {
    let sections_after_preface = include_str!("words.txt").split("\n[").skip(1);
    let mut lists_by_name: HashMap<&str, Vec<WordList>> = HashMap::new();
    for list in sections_after_preface.filter_map(parse_word_list) {
        lists_by_name.entry(list.name).or_default().push(list);
    }
    lists_by_name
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
    WORD_LISTS.get(list_name).into_iter().flatten()
}

/// Whether any word list of this name has `word`, or the singular of `word`.
pub fn is_in_word_list(list_name: &'static str, word: &str) -> bool {
    word_lists_named(list_name).any(|list| list.contains_word(word))
}

/// Returns `word` as it is, and without a plural's `s` or `es`.
pub fn singular_forms(word: &str) -> impl Iterator<Item = &str> {
    [Some(word), word.strip_suffix('s'), word.strip_suffix("es")].into_iter().flatten()
}

impl WordList {
    /// Whether the list has `word`, as it is or without a plural's `s` or `es`.
    pub fn contains_word(&self, word: &str) -> bool {
        singular_forms(word).any(|form| self.words.contains(form))
    }
}
