//! The arguments of `CREATE VIRTUAL TABLE`.

use super::list::{ListItem, ParenthesizedList};
use crate::token::{Token, TokenKind};

/// A `CREATE VIRTUAL TABLE` statement, split into its module's arguments.
#[derive(Debug)]
pub struct CreateVirtualTable<'a> {
    arguments: Vec<ListItem<'a>>,
}

/// What the arguments of a full-text table say about where its text is stored.
#[derive(Debug, Default)]
pub struct FullTextOptions {
    /// The table that holds the full-text table's text. The value is `None` if the full-text table
    /// stores the text itself, and empty if no text is stored.
    pub content: Option<String>,
    /// The column of the content table that serves as the full-text table's rowid.
    pub content_rowid: Option<String>,
    /// The columns that the full-text table reads from its content table.
    pub columns: Vec<String>,
    /// The SQL function that FTS4 calls to uncompress the text that it has stored.
    pub uncompress: Option<String>,
}

impl<'a> CreateVirtualTable<'a> {
    /// Splits a `CREATE VIRTUAL TABLE` statement into its module's arguments.
    pub fn parse(sql: &'a str) -> Self {
        Self { arguments: ParenthesizedList::parse(sql).items }
    }

    /// Reads the arguments as those of a full-text table. Returns `None` unless `module`, which is
    /// in lower case, is one of SQLite's full-text modules.
    pub fn full_text_options(&self, module: &str) -> Option<FullTextOptions> {
        if !["fts3", "fts4", "fts5"].contains(&module) {
            return None;
        }
        let mut found = FullTextOptions::default();
        for argument in &self.arguments {
            let Some(ModuleSetting { key, value, .. }) = ModuleSetting::parse(argument) else {
                let column = name_or_text(&argument.tokens()[0]);
                let is_tokenizer = module != "fts5" && column.eq_ignore_ascii_case("tokenize");
                if !is_tokenizer {
                    found.columns.push(column);
                }
                continue;
            };
            if module == "fts3" {
                // FTS3 has no settings, and takes `content=x` for a column.
            } else if is_prefix_of_key(&key, "content") {
                found.content = Some(value);
            } else if is_prefix_of_key(&key, "content_rowid") {
                found.content_rowid = Some(value);
            } else if key == "languageid" {
                found.columns.push(value);
            } else if key == "uncompress" {
                found.uncompress = Some(value);
            }
        }
        Some(found)
    }

    /// Everything in the arguments that could name a table which the module reads. The arguments of
    /// a module that `stores_data` are its columns, apart from `content = table`.
    pub fn possible_tables(&self, stores_data: bool) -> Vec<String> {
        let mut names = Vec::new();
        for argument in &self.arguments {
            match ModuleSetting::parse(argument) {
                Some(setting) if is_prefix_of_key(&setting.key, "content") => {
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

/// A virtual table's argument of the form `key = value`.
struct ModuleSetting<'a> {
    /// The setting's key, in lower case.
    key: String,
    /// The setting's value, without quotes. A module gets text and not tokens, so a bare value such
    /// as `case-notes` is one name.
    value: String,
    /// All the text after the setting's `=`. FTS4 takes even a leading space for a part of the
    /// value.
    as_written: &'a str,
}

impl<'a> ModuleSetting<'a> {
    /// Splits a virtual table's argument at its `=`. Returns `None` unless it has the form `key =
    /// value`.
    fn parse(argument: &ListItem<'a>) -> Option<Self> {
        let [key, equals, rest @ ..] = argument.tokens() else { return None };
        if !equals.is("=") {
            return None;
        }
        let value = match rest.first() {
            None => String::new(),
            Some(first) if matches!(first.kind, TokenKind::String | TokenKind::QuotedName) => {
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

/// Whether `key` is `full_key` or a prefix of it. FTS5 accepts any prefix of a setting's key.
fn is_prefix_of_key(key: &str, full_key: &str) -> bool {
    full_key.starts_with(key)
}

/// The name that a token stands for, without quotes, or else the token's text.
fn name_or_text(token: &Token) -> String {
    token.as_name().map_or_else(|| token.text.into(), String::from)
}

/// The names that the given tokens could stand for, without quotes.
fn names_among(all: &[Token]) -> Vec<String> {
    all.iter().filter_map(Token::as_name).map(String::from).collect()
}
