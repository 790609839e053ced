//! Recognises a table of users, and the tables that make its users members of a tenant.

use shop_sql_session::RealData;
use shop_sql_syntax::names::words_of_name;

use super::tenant_columns::TenantColumns;
use crate::foreign_keys::DeclaredForeignKey;

/// The last words of the names of tables whose rows are the application's users.
const USER_WORDS: &[&str] = &[
    "user",
    "customuser",
    "account",
    "login",
    "identity",
    "identities",
    "principal",
    "staff",
    "employee",
    "agent",
    "member",
    "person",
    "people",
];
/// The last words of the names of tables that make a user a member of something.
const MEMBERSHIP_WORDS: &[&str] = &[
    "member",
    "membership",
    "user",
    "role",
    "access",
    "grant",
    "seat",
    "staff",
    "employee",
    "employment",
    "collaborator",
    "participant",
];
/// The words in the name of a key that refers to whoever made a membership, and not to the member.
const AUTHOR_WORDS: &[&str] = &["by", "inviter", "creator", "author"];

/// Whether a table's name says that its rows are users.
pub fn is_table_of_users(table: &str) -> bool {
    ends_with_word(table, USER_WORDS)
}

/// Whether a foreign key to a table of users says that the user is a member of the tenant that the
/// referring row belongs to. Either the referring table's name says so, or that table has one row
/// for each pair of a tenant and a user.
pub fn is_membership(
    key: &DeclaredForeignKey,
    real: RealData,
    tenant_columns: &TenantColumns,
) -> bool {
    let mut key_words = key.child_columns().flat_map(|column| words_of_name(column));
    if key_words.any(|word| AUTHOR_WORDS.contains(&word.as_str())) {
        return false;
    }
    if ends_with_word(&key.child_table, MEMBERSHIP_WORDS) {
        return true;
    }
    let Some(tenant_column) = tenant_columns.get(key.child_table.as_str()) else { return false };
    let is_tenant_or_user = |name: &str| {
        let mut names = key.child_columns().chain([&tenant_column.name]);
        names.any(|known| known.eq_ignore_ascii_case(name))
    };
    let indexes = real.connection.stored_indexes(&key.child_table).unwrap_or_default();
    indexes.iter().any(|index| {
        index.unique
            && index.columns.len() == key.column_pairs.len() + 1
            && index
                .columns
                .iter()
                .all(|column| column.name.as_deref().is_some_and(is_tenant_or_user))
    })
}

/// Whether the last word of `name`, or its singular, is one of `words`.
fn ends_with_word(name: &str, words: &[&str]) -> bool {
    let name_words = words_of_name(name);
    let Some(last) = name_words.last() else { return false };
    words.iter().any(|word| last == word || last.strip_suffix('s') == Some(word))
}
