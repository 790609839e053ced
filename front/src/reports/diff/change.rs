//! One difference between two policies.

use serde::Serialize;
use shop_sql_syntax::token::{without_comments, without_final_semicolons};

#[derive(Serialize)]
pub struct Change {
    pub subject: String,
    pub widens: bool,
    pub message: String,
}

#[derive(Default)]
pub struct Changes(pub Vec<Change>);

impl Changes {
    pub fn add(&mut self, subject: impl Into<String>, widens: bool, message: impl Into<String>) {
        self.0.push(Change { subject: subject.into(), widens, message: message.into() });
    }
}

/// As a code span, so that text from a policy or a database is no markup in a review.
pub fn code(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) =
        ("`".repeat(longest_run + 1), if longest_run > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

pub fn sql(text: &str) -> String {
    code(&without_comments(without_final_semicolons(text)))
}
