//! Compares two whole policies: first the tables of each database, and then the other settings.

use shop_sql_config::{MAIN_DATABASE_NAME, Policy, ServerConfig};
use shop_sql_messages::comparison::PolicyComparison;
use shop_sql_syntax::names::qualified_name;

use crate::{
    change::{PolicyChange, PolicyChanges},
    old_and_new::OldAndNew,
    settings::compare_settings,
    sql_text::calls_pseudonym,
    tables::compare_tables,
};

/// A worker's report on what the old and the new policy do to the tables of one database.
pub struct DatabaseVerdicts<'a> {
    /// The database's name in SQL: `main`, or the name under which it is attached.
    pub database_name: &'a str,
    /// Each table's verdict under both policies, and the counts of rows gained and lost.
    pub verdicts: PolicyComparison,
}

/// Returns the names of the databases that both policies serve, with `main` first. A database that
/// only one policy serves is reported as a changed setting, and its tables are not compared.
pub fn databases_in_both(configs: OldAndNew<&ServerConfig>) -> Vec<&str> {
    let mut names = vec![MAIN_DATABASE_NAME];
    for name in configs.new.policy.databases.keys() {
        if policies_of_attached(configs, name).is_some() {
            names.push(name);
        }
    }
    names
}

/// Returns every change from the old policy to the new one, with the changes that widen access
/// first. `databases` must have an entry for each name that [`databases_in_both`] returns.
pub fn changes_between(
    configs: OldAndNew<&ServerConfig>,
    databases: &[DatabaseVerdicts],
) -> Vec<PolicyChange> {
    let old_has_pseudonyms = shows_pseudonyms(&configs.old.policy);
    let mut changes = PolicyChanges::default();
    for DatabaseVerdicts { database_name, verdicts } in databases {
        if *database_name == MAIN_DATABASE_NAME {
            let policies = configs.map(|config| &config.policy);
            changes.changes.extend(compare_tables(policies, verdicts, old_has_pseudonyms));
        } else if let Some(OldAndNew { old, new }) = policies_of_attached(configs, database_name) {
            let policies = OldAndNew { old: &old, new: &new };
            for change in compare_tables(policies, verdicts, old_has_pseudonyms) {
                let subject = qualified_subject(&change.subject, database_name, &new);
                changes.add(subject, change.widens, change.message);
            }
        }
    }
    compare_settings(configs, &mut changes);
    changes.changes.sort_by_key(|change| !change.widens);
    changes.changes
}

/// Returns the old and the new policy as they apply to one attached database, if both attach it.
fn policies_of_attached(
    configs: OldAndNew<&ServerConfig>,
    database: &str,
) -> Option<OldAndNew<Policy>> {
    let old = configs.old.policy.for_attached_database(database)?;
    let new = configs.new.policy.for_attached_database(database)?;
    Some(OldAndNew { old, new })
}

/// Puts an attached database's name before the subject of a change to one of its tables. A named
/// query belongs to no database, so its subject gets no such prefix.
fn qualified_subject(subject: &str, database: &str, new_policy: &Policy) -> String {
    let query_name = subject.strip_prefix("queries.");
    let is_named_query = query_name.is_some_and(|name| new_policy.queries.contains_key(name));
    let prefix = if is_named_query { None } else { Some(database) };
    qualified_name(prefix, subject)
}

/// Whether any mask or view of the policy calls `pseudonym()`, in any of the policy's databases.
fn shows_pseudonyms(policy: &Policy) -> bool {
    let attached_tables = policy.databases.values().flat_map(|database| database.tables.values());
    let all_tables = policy.tables.values().chain(attached_tables);
    let masks = all_tables.flat_map(|rules| rules.mask.values());
    let views = policy.views.values().map(|view| &view.sql);
    masks.chain(views).any(|sql| calls_pseudonym(sql))
}
