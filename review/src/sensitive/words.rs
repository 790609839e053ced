//! The lists of `words.txt`.

use std::{collections::HashSet, sync::LazyLock};

use shop_sql_sqlite::functions::text::fold;

pub struct List {
    /// The word before the colon of its heading.
    pub name: &'static str,
    /// What the heading says after that.
    pub meaning: &'static str,
    pub words: HashSet<String>,
}

static LISTS: LazyLock<Vec<List>> = LazyLock::new(|| {
    let list = |section: &'static str| {
        let (heading, words) = section.split_once("]\n")?;
        let (name, meaning) = heading.split_once(": ")?;
        Some(List { name, meaning, words: words.split_whitespace().map(fold).collect() })
    };
    include_str!("words.txt").split("\n[").skip(1).filter_map(list).collect()
});

pub fn lists(name: &'static str) -> impl Iterator<Item = &'static List> {
    LISTS.iter().filter(move |list| list.name == name)
}

pub fn is_in(name: &'static str, word: &str) -> bool {
    lists(name).any(|list| list.has(word))
}

impl List {
    /// Also in the plural.
    pub fn has(&self, word: &str) -> bool {
        [Some(word), word.strip_suffix('s'), word.strip_suffix("es")]
            .into_iter()
            .flatten()
            .any(|form| self.words.contains(form))
    }
}
