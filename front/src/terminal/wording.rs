//! What a tool says to an agent, in words for a person who has commands and no tools.

use shop_sql_messages::{failure::Failure, replies::Storage};
use shop_sql_syntax::admission::OR_USE_PARAMS;

use crate::output::inert::inert;

const IN_OTHER_WORDS: &[(&str, &str)] = &[
    (", or get_database_schema for both", ""),
    ("list_tables", "`schema`"),
    ("get_database_schema", "`schema`"),
    ("summarize_database", "`summarize`"),
    ("describe_table", "`schema TABLE`"),
    ("profile_table", "`profile TABLE`"),
    ("explain_query", "`explain`"),
    ("query_database", "`query`"),
    ("search_values", "`search`"),
    (OR_USE_PARAMS, " Or write :name, and give its value with --param."),
    (" Tell the user so; no other wording will work.", ""),
    (" Tell the user so.", ""),
    (
        "Every later call is denied too. Answer from what you have, and tell the user.",
        "That is limits.session_bytes.",
    ),
];

/// For a hint or a warning.
pub fn for_a_person(text: &str) -> String {
    IN_OTHER_WORDS.iter().fold(inert(text), |text, (tool, command)| text.replace(tool, command))
}

pub fn in_words(Failure { code, message, hint, position }: &Failure) -> String {
    let label = format!("{}: ", code.name());
    // The interface has one message that starts with its own code.
    let mut words = label.clone() + &inert(message.strip_prefix(&label).unwrap_or(message));
    if let Some(at) = position {
        words += &format!(" (at character {})", at.saturating_add(1));
    }
    if let Some(hint) = hint {
        words += &format!("\nhint: {}", for_a_person(hint));
    }
    words
}

pub fn stored_as(Storage { kind, sql, note }: &Storage) -> String {
    match sql {
        Some(sql) => format!("stored as {}: {sql}", kind.name()),
        None => {
            format!("perhaps stored as {}. {}", kind.name(), note.as_deref().unwrap_or_default())
        }
    }
}
