//! The arguments of `CREATE VIRTUAL TABLE`.

use super::list::{Item, List};
use crate::token::{Kind, Token};

/// A virtual table's statement, split up.
#[derive(Debug)]
pub struct VirtualTable<'a> {
    arguments: Vec<Item<'a>>,
}

/// What a full-text table's arguments say of its content.
#[derive(Debug, Default)]
pub struct FullText {
    /// The table that holds its text. None if it keeps its own, and empty if it has none.
    pub content: Option<String>,
    /// The column of that table that it takes for the rowid.
    pub content_rowid: Option<String>,
    /// The columns that it reads of its content.
    pub columns: Vec<String>,
    /// The function that FTS4 passes its stored text through.
    pub uncompress: Option<String>,
}

impl<'a> VirtualTable<'a> {
    /// Splits a virtual table's statement.
    pub fn of(sql: &'a str) -> Self {
        Self { arguments: List::of(sql).items }
    }

    /// None unless `module`, which is in lower case, is one of SQLite's full-text modules.
    pub fn full_text(&self, module: &str) -> Option<FullText> {
        if !["fts3", "fts4", "fts5"].contains(&module) {
            return None;
        }
        let mut found = FullText::default();
        for argument in &self.arguments {
            let Some(Setting { key, value, .. }) = Setting::of(argument) else {
                let column = name_or_text(&argument.tokens()[0]);
                let is_tokenizer = module != "fts5" && column.eq_ignore_ascii_case("tokenize");
                if !is_tokenizer {
                    found.columns.push(column);
                }
                continue;
            };
            if module == "fts3" {
                // It has no settings, and takes `content=x` for a column.
            } else if abbreviates(&key, "content") {
                found.content = Some(value);
            } else if abbreviates(&key, "content_rowid") {
                found.content_rowid = Some(value);
            } else if key == "languageid" {
                found.columns.push(value);
            } else if key == "uncompress" {
                found.uncompress = Some(value);
            }
        }
        Some(found)
    }

    /// Everything in the arguments that could name a table which the module reads. The arguments of a module
    /// that `stores_data` are its columns, apart from `content = table`.
    pub fn possible_tables(&self, stores_data: bool) -> Vec<String> {
        let mut names = Vec::new();
        for argument in &self.arguments {
            match Setting::of(argument) {
                Some(setting) if abbreviates(&setting.key, "content") => {
                    names.extend(names_among(&argument.tokens()[2..]));
                    names.push(setting.value);
                    names.push(setting.as_written.into());
                }
                _ if stores_data => {}
                _ => {
                    names.extend(names_among(argument.tokens()));
                    names.push(argument.text().into());
                }
            }
        }
        names.dedup();
        names
    }
}

/// An argument of the form `key = value`.
struct Setting<'a> {
    /// In lower case.
    key: String,
    /// Without its quotes. A module gets text and not tokens, so a bare value such as `case-notes` is one name.
    value: String,
    /// All that follows the `=`. FTS4 takes even a leading space for a part of the name.
    as_written: &'a str,
}

impl<'a> Setting<'a> {
    fn of(argument: &Item<'a>) -> Option<Self> {
        let [key, equals, rest @ ..] = argument.tokens() else { return None };
        if !equals.is("=") {
            return None;
        }
        let value = match rest.first() {
            None => String::new(),
            Some(first) if matches!(first.kind, Kind::String | Kind::QuotedName) => {
                name_or_text(first)
            }
            Some(first) => argument.text_from(first.start).into(),
        };
        Some(Self {
            key: name_or_text(key).to_ascii_lowercase(),
            value,
            as_written: argument.text_from(equals.end()),
        })
    }
}

/// FTS5 accepts any prefix of a setting's key.
fn abbreviates(key: &str, full_key: &str) -> bool {
    full_key.starts_with(key)
}

fn name_or_text(token: &Token) -> String {
    token.name().map_or_else(|| token.text.into(), String::from)
}

fn names_among(all: &[Token]) -> Vec<String> {
    all.iter().filter_map(Token::name).map(String::from).collect()
}
