//! Rewords what a tool says to an agent for a person, who has commands and no tools.

use shop_sql_messages::{failure::CallFailure, replies::ColumnEncoding};
use shop_sql_syntax::admission::USE_PARAMS_HINT;

use crate::output::inert::escape_for_terminal;

/// Phrases that a hint or a warning addresses to an agent, each with the words that replace it for
/// a person at a terminal. The replacements are made in this order.
const AGENT_PHRASE_REPLACEMENTS: &[(&str, &str)] = &[
    (", or get_database_schema for both", ""),
    ("list_tables", "`schema`"),
    ("get_database_schema", "`schema`"),
    ("summarize_database", "`summarize`"),
    ("describe_table", "`schema TABLE`"),
    ("profile_table", "`profile TABLE`"),
    ("explain_query", "`explain`"),
    ("query_database", "`query`"),
    ("search_values", "`search`"),
    (USE_PARAMS_HINT, " Or write :name, and give its value with --param."),
    (" Tell the user so; no other wording will work.", ""),
    (" Tell the user so.", ""),
    (
        "Every later call is denied too. Answer from what you have, and tell the user.",
        "That is limits.session_bytes.",
    ),
];

/// Rewords a hint or a warning for a person at a terminal. The names of commands replace those of
/// tools, and control characters are escaped.
pub fn reword_for_person(text: &str) -> String {
    let mut text = escape_for_terminal(text);
    for (for_agent, for_person) in AGENT_PHRASE_REPLACEMENTS {
        text = text.replace(for_agent, for_person);
    }
    text
}

/// Returns a call's failure as a person sees it: its code, its message, its position in the SQL,
/// and its hint on a second line.
pub fn describe_failure_for_person(failure: &CallFailure) -> String {
    let code_prefix = format!("{}: ", failure.code.name());
    // One error message already starts with its own code, and that code should not be printed
    // twice.
    let message = failure.message.strip_prefix(&code_prefix).unwrap_or(&failure.message);
    let mut text = format!("{code_prefix}{}", escape_for_terminal(message));
    if let Some(position) = failure.position {
        text += &format!(" (at character {})", position.saturating_add(1));
    }
    if let Some(hint) = &failure.hint {
        text += &format!("\nhint: {}", reword_for_person(hint));
    }
    text
}

/// Returns a phrase that says how a column's values are encoded, such as "stored as unix_seconds",
/// followed by the SQL that converts them or by a note.
pub fn describe_column_encoding(ColumnEncoding { kind, sql, note }: &ColumnEncoding) -> String {
    match sql {
        Some(sql) => format!("stored as {}: {sql}", kind.name()),
        None => {
            format!("perhaps stored as {}. {}", kind.name(), note.as_deref().unwrap_or_default())
        }
    }
}
