//! The policy as a whole, and the questions about it that span several of its sections.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use shop_sql_ipc::tool::Tool;

use super::{
    sections::{
        AccessSection, AttachedDatabase, AuditSection, BusinessTermDefinition, DatabaseSection,
        ExportsSection, HidingMode, NamedQuery, ParameterDeclaration, PolicyLimits, PolicyTest,
        PolicyView, ReviewRules, SandboxSection, SealedCopySection, SecretsSection, TableAccess,
    },
    table_rules::TableRules,
};

/// The name by which SQL refers to the first database, as opposed to the attached ones.
pub const MAIN_DATABASE_NAME: &str = "main";
/// The most databases that can be attached beside the main one.
pub const MAX_ATTACHED_DATABASES: usize = 64;

/// A parsed policy file, which says what the agent may see and do, with the defaults filled in.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The version of the policy file's format: 1 or 2.
    pub version: u32,
    /// The policy's `[database]` section: the main database's path and description.
    pub database: DatabaseSection,
    /// The policy's `[limits]` section: the bounds on a call's rows, bytes, time and memory.
    pub limits: PolicyLimits,
    /// The policy's `[sandbox]` section, which says whether Landlock is required.
    pub sandbox: SandboxSection,
    /// The policy's `[access]` section: which tables, tools and functions the agent gets.
    pub access: AccessSection,
    /// The policy's `[audit]` section: the paths of the audit log and of its key.
    pub audit: AuditSection,
    /// The policy's `[exports]` section: the folder for `export_query`, and the limit on its bytes.
    pub exports: ExportsSection,
    /// The rules for the main database's tables, by the table's name.
    pub tables: BTreeMap<String, TableRules>,
    /// The queries that the policy offers to the agent as tools, by the tool's name.
    pub queries: BTreeMap<String, NamedQuery>,
    /// The policy's `[sealed]` section: how old and how large a sealed copy may be.
    pub sealed: SealedCopySection,
    /// The policy's `[secrets]` section: the path of the key for `pseudonym()`.
    pub secrets: SecretsSection,
    /// The variables that the policy's SQL may read, by name. `--set` gives them values.
    pub variables: BTreeMap<String, ParameterDeclaration>,
    /// The views that the policy adds for the agent, by name.
    pub views: BTreeMap<String, PolicyView>,
    /// The business terms that the policy explains to the agent, by the term.
    pub definitions: BTreeMap<String, BusinessTermDefinition>,
    /// The test queries that `policy check` runs as the agent.
    #[serde(default)]
    pub tests: Vec<PolicyTest>,
    /// The policy's `[review]` section: the findings of `policy check` that are accepted.
    pub review: ReviewRules,
    /// The databases other than `main`, by name, including those that `--attach` adds.
    #[serde(default)]
    pub databases: BTreeMap<String, AttachedDatabase>,
    /// The name of the attached database that this policy is for, if `for_attached_database`
    /// derived it from a whole policy. No policy file can set this field.
    #[serde(skip)]
    pub attached_as: Option<String>,
    /// In a policy derived for an attached database: the whole policy that it was derived from. No
    /// policy file can set this field.
    #[serde(skip)]
    pub derived_from: Option<Arc<Policy>>,
}

impl Policy {
    /// Whether the policy withholds any table, column, value or row from the agent.
    pub fn restricts_data(&self) -> bool {
        self.table_access() != TableAccess::All || self.has_rule_that_withholds()
    }

    /// Whether a rule for any table, in any database, hides, masks or filters something.
    fn has_rule_that_withholds(&self) -> bool {
        self.rules_of_all_databases().any(|rules| rules.hidden || rules.withholds_part_of_table())
    }

    /// The policy as its file states it: this one, unless it was derived for an attached database.
    pub fn whole(&self) -> &Self {
        self.derived_from.as_deref().unwrap_or(self)
    }

    /// The rules of every table of every database of the whole policy.
    pub fn rules_of_all_databases(&self) -> impl Iterator<Item = &TableRules> {
        let whole = self.whole();
        let attached_rules = whole.databases.values().flat_map(|database| database.tables.values());
        whole.tables.values().chain(attached_rules)
    }

    /// Which tables the agent sees: the key `access.tables`, or its default. If any rule withholds
    /// something, the default is only the named tables, because a table that is added later could
    /// hold a copy of what the rule withholds.
    pub fn table_access(&self) -> TableAccess {
        match self.access.tables {
            Some(stated) => stated,
            None if self.has_rule_that_withholds() => TableAccess::Named,
            None => TableAccess::All,
        }
    }

    /// The names of all served databases: `main`, and then the attached ones. A database's number
    /// is its place in this order.
    pub fn database_names(&self) -> impl Iterator<Item = &str> {
        [MAIN_DATABASE_NAME].into_iter().chain(self.databases.keys().map(String::as_str))
    }

    /// Derives the policy for the attached database `name`, as if that database were served alone.
    /// If the whole policy uses sealed copies, the derived one does too. Returns `None` if no such
    /// database is attached.
    pub fn for_attached_database(&self, name: &str) -> Option<Self> {
        let database = get_ignoring_case(&self.databases, name)?;
        Some(Self {
            version: self.version,
            database: DatabaseSection {
                path: Some(database.path.clone()),
                description: database.description.clone(),
            },
            limits: self.limits,
            sandbox: self.sandbox.clone(),
            access: self.access.clone(),
            audit: self.audit.clone(),
            exports: self.exports.clone(),
            tables: database.tables.clone(),
            queries: self.queries.clone(),
            sealed: SealedCopySection { always_seal: self.uses_sealed_copy(), ..self.sealed },
            secrets: self.secrets.clone(),
            variables: self.variables.clone(),
            views: BTreeMap::new(),
            definitions: BTreeMap::new(),
            tests: Vec::new(),
            review: ReviewRules::default(),
            databases: BTreeMap::new(),
            attached_as: Some(name.into()),
            derived_from: Some(Arc::new(self.clone())),
        })
    }

    /// Derives a policy that has the same limits, withholds nothing and needs no table to be tied,
    /// so that a reviewer's command can read the real tables.
    pub fn without_rules(&self) -> Self {
        let access = AccessSection {
            tables: Some(TableAccess::All),
            deny_functions: Vec::new(),
            ..self.access.clone()
        };
        Self {
            tables: BTreeMap::new(),
            queries: BTreeMap::new(),
            views: BTreeMap::new(),
            databases: BTreeMap::new(),
            access,
            derived_from: None,
            ..self.clone()
        }
    }

    /// Translates one of this policy's keys to the key that the policy file uses. For an attached
    /// database's policy, `tables.T` becomes `databases.NAME.tables.T`. Other keys stay the same.
    pub fn key_in_file(&self, key: Vec<String>) -> Vec<String> {
        let is_under_tables = key.first().is_some_and(|section| section == "tables");
        match &self.attached_as {
            Some(name) if is_under_tables => [vec!["databases".into(), name.clone()], key].concat(),
            _ => key,
        }
    }

    /// Whether the policy withholds data or adds views, so that what the agent sees differs from
    /// the database file.
    pub fn has_rules(&self) -> bool {
        self.restricts_data() || !self.views.is_empty()
    }

    /// Whether the agent's SQL runs on a sealed copy of the visible data, and not on the database
    /// file. A policy that withholds nothing needs no copy.
    pub fn uses_sealed_copy(&self) -> bool {
        self.sealed.always_seal
            || (self.access.hiding == HidingMode::Sealed && self.restricts_data())
    }

    /// Whether the policy must be checked against the database, because it names a table, a column
    /// or a function that the database might lack, or needs each table to be tied or shared.
    pub fn needs_check_against_database(&self) -> bool {
        self.table_access() == TableAccess::Named
            || !self.tables.is_empty()
            || !self.views.is_empty()
            || self.databases.values().any(|database| !database.tables.is_empty())
            || !self.queries.is_empty()
            || (self.requires_ties() && self.has_file_for_all_tenants())
            || !self.access.deny_functions.is_empty()
    }

    /// Whether the agent gets this built-in tool: `access.tools` lists the tool, and no named query
    /// has taken its name. `export_query` comes with `query_database`, if there is an export folder.
    pub fn offers_tool(&self, tool: Tool) -> bool {
        let is_allowed = match tool {
            Tool::ExportQuery => {
                self.exports.path.is_some() && self.offers_tool(Tool::QueryDatabase)
            }
            _ => self.access.tools.contains(&tool),
        };
        is_allowed && !self.queries.contains_key(tool.name())
    }

    /// The rules of each table, by the table's name in lower case, for looking up many tables.
    pub fn rules_by_table(&self) -> BTreeMap<String, &TableRules> {
        self.tables.iter().map(|(name, rules)| (name.to_ascii_lowercase(), rules)).collect()
    }

    /// The policy's rules for a table, if it has any. The table's name matches in any letter case.
    pub fn rules_for(&self, table: &str) -> Option<&TableRules> {
        // No two names differ only in letter case, and the exact one is found without a scan.
        self.tables.get(table).or_else(|| get_ignoring_case(&self.tables, table))
    }

    /// The description that the policy gives to one of its own views, or else to a table.
    pub fn description_of(&self, table: &str) -> Option<&String> {
        if let Some(PolicyView { description: Some(description), .. }) =
            get_ignoring_case(&self.views, table)
        {
            return Some(description);
        }
        self.rules_for(table)?.description.as_ref()
    }
}

/// Finds the map's entry whose key is `name` in any ASCII letter case, which is how SQL matches
/// names.
pub fn get_ignoring_case<'a, T>(entries: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    entries.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}
