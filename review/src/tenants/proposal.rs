//! Chooses the rule that would tie each table to a tenant.

use std::collections::{BTreeMap, HashSet};

use shop_sql_messages::findings::{NamedRelation, related_tables_toml};
use shop_sql_session::RealData;
use shop_sql_sqlite::error::Result;

use super::{
    following::{
        ParentKeys, choose_keys_to_follow, foreign_key_may_be_null, sort_out_parent_keys,
        with_descendant_tables,
    },
    real_columns::{ColumnsByTable, read_real_columns},
    tenant_columns::{
        TenantColumns, find_tenant_columns, longer_tenant_column, tenant_variable_type,
    },
    unclear_ownership::find_unclear_ownership,
    users::{is_membership, is_table_of_users},
};
use crate::foreign_keys::{DeclaredForeignKey, ForeignKeyGraph};

/// The rule that is proposed for each ordinary table of a database.
pub struct TieProposals<'k> {
    /// The proposal for each table, by its name as the schema spells it.
    pub by_table: BTreeMap<String, ProposedTie<'k>>,
    /// A remark on some tables' rules, by the table's name.
    pub notes: BTreeMap<String, String>,
    /// The type that the tenant's variable needs. It is `None` if no table has a tenant column.
    pub variable_type: Option<&'static str>,
}

/// The rule that would tie one table to a tenant, or the reason why there is none.
pub enum ProposedTie<'k> {
    /// The key `tenant`, with this column.
    Column(String),
    /// The key `follows`.
    Follows {
        /// The parents to follow.
        parents: Vec<NamedRelation>,
        /// The table's other keys to tenants' rows. They may be NULL, so they cannot be followed.
        optional_keys: Vec<&'k DeclaredForeignKey>,
    },
    /// The key `referenced_by`, with these referring tables.
    ReferencedBy(Vec<NamedRelation>),
    /// No rule, since each of these keys to tenants' rows is NULL in some rows.
    OnlyOptionalKeys(Vec<&'k DeclaredForeignKey>),
    /// No rule, although the rows seem to belong to tenants. The value says why.
    Unclear(String),
    /// No rule, since no key leads from the table to a tenant. These tied tables refer to it.
    Unrelated(Vec<NamedRelation>),
}

impl ProposedTie<'_> {
    /// The proposal as a line of a policy file, if it is a rule.
    pub fn as_setting(&self) -> Option<String> {
        match self {
            Self::Column(column) => Some(format!("tenant = {column:?}")),
            Self::Follows { parents, .. } => {
                Some(format!("follows = {}", related_tables_toml(parents)))
            }
            Self::ReferencedBy(referrers) => {
                Some(format!("referenced_by = {}", related_tables_toml(referrers)))
            }
            Self::OnlyOptionalKeys(_) | Self::Unclear(_) | Self::Unrelated(_) => None,
        }
    }

    /// The names of the tables whose rules this rule depends on.
    pub fn related_tables(&self) -> Vec<&str> {
        match self {
            Self::Follows { parents: related, .. } | Self::ReferencedBy(related) => {
                related.iter().map(|relation| relation.table.as_str()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether the rule gives each visible row one tenant, so that other tables can follow it.
    fn is_exclusive(&self) -> bool {
        matches!(self, Self::Column(_) | Self::Follows { .. })
    }
}

/// Proposes a rule for every ordinary table. `tenant_column_name` names the column that holds a
/// row's tenant id.
pub fn propose_ties<'k>(
    real: RealData,
    foreign_keys: &'k ForeignKeyGraph,
    tenant_column_name: &str,
) -> Result<TieProposals<'k>> {
    let columns = read_real_columns(real)?;
    let tenant_columns = find_tenant_columns(&columns, foreign_keys, tenant_column_name);
    let mut usable_keys = Vec::new();
    for key in foreign_keys.keys.iter().filter(|key| key.child_table != key.parent_table) {
        if key.to_link(real)?.is_some() {
            usable_keys.push(key);
        }
    }
    let mut proposer = TieProposer {
        real,
        foreign_keys,
        columns: &columns,
        tenant_columns: &tenant_columns,
        usable_keys,
        by_table: BTreeMap::new(),
        notes: BTreeMap::new(),
    };
    for (table, column) in &tenant_columns {
        proposer.by_table.insert((*table).into(), ProposedTie::Column(column.name.clone()));
    }
    let anchored = proposer.anchored_tables(tenant_column_name);
    proposer.tie_users_by_memberships(&anchored);
    let users_of_several_tenants = proposer.set_apart_users_with_home_tenant();
    proposer.set_aside_unclear_tables(tenant_column_name, &anchored);
    proposer.follow_parents()?;
    proposer.decide_remaining_tables(users_of_several_tenants);
    Ok(TieProposals {
        by_table: proposer.by_table,
        notes: proposer.notes,
        variable_type: tenant_variable_type(real, &tenant_columns)?,
    })
}

/// The steps of `propose_ties`. Each decides only tables that no earlier step has decided.
struct TieProposer<'a, 'k> {
    real: RealData<'a>,
    foreign_keys: &'k ForeignKeyGraph,
    columns: &'a ColumnsByTable,
    tenant_columns: &'a TenantColumns<'a>,
    /// The foreign keys that lead to another table, and to at most one of its rows.
    usable_keys: Vec<&'k DeclaredForeignKey>,
    /// The tables that have been decided.
    by_table: BTreeMap<String, ProposedTie<'k>>,
    /// A remark on some tables' rules, by the table's name.
    notes: BTreeMap<String, String>,
}

impl<'a, 'k: 'a> TieProposer<'a, 'k> {
    /// The usable foreign keys of the tables that have not been decided.
    fn keys_of_undecided_tables(&self) -> Vec<&'k DeclaredForeignKey> {
        let mut keys = self.usable_keys.clone();
        keys.retain(|key| !self.by_table.contains_key(&key.child_table));
        keys
    }

    /// The names of the tables that have a tenant column.
    fn tables_with_tenant_column(&self) -> HashSet<&'a str> {
        self.tenant_columns.keys().copied().collect()
    }

    /// The names of the tables whose rows certainly have an owner.
    fn anchored_tables(&self, tenant_column_name: &str) -> HashSet<&'a str> {
        let mut keys = self.keys_of_undecided_tables();
        keys.retain(|key| {
            let is_to_tenants =
                self.tenant_columns.get(key.parent_table.as_str()).is_some_and(|column| {
                    key.parent_columns().all(|name| column.name.eq_ignore_ascii_case(name))
                });
            (is_to_tenants || !is_table_of_users(&key.parent_table))
                && !foreign_key_may_be_null(key, self.columns)
                && longer_tenant_column(&self.columns[&key.child_table], tenant_column_name)
                    .is_none()
        });
        with_descendant_tables(self.tables_with_tenant_column(), &keys)
    }

    /// Ties each table of users that is not `anchored` through the memberships that refer to it.
    fn tie_users_by_memberships(&mut self, anchored: &HashSet<&str>) {
        let mut memberships: BTreeMap<&String, Vec<NamedRelation>> = BTreeMap::new();
        for key in &self.usable_keys {
            if is_table_of_users(&key.parent_table)
                && !anchored.contains(key.parent_table.as_str())
                && anchored.contains(key.child_table.as_str())
                && is_membership(key, self.real, self.tenant_columns)
            {
                let relation = self.foreign_keys.relation_to_child(key);
                memberships.entry(&key.parent_table).or_default().push(relation);
            }
        }
        for (users, referrers) in memberships {
            self.by_table.insert(users.clone(), ProposedTie::ReferencedBy(referrers));
        }
    }

    /// Finds each table of users that has a tenant column and memberships too. The column then names
    /// only one of a user's tenants, so no other table may follow the users.
    fn set_apart_users_with_home_tenant(&mut self) -> HashSet<&'k str> {
        let mut tables = HashSet::new();
        for key in &self.usable_keys {
            let Some(column) = self.tenant_columns.get(key.parent_table.as_str()) else { continue };
            let is_to_tenants =
                key.parent_columns().any(|name| column.name.eq_ignore_ascii_case(name));
            if is_table_of_users(&key.parent_table)
                && !is_to_tenants
                && self.tenant_columns.contains_key(key.child_table.as_str())
                && is_membership(key, self.real, self.tenant_columns)
            {
                let note = format!(
                    "Members whose {} is another tenant's are withheld. To show all members, replace \
                     `tenant` with referenced_by = {}.",
                    column.name,
                    related_tables_toml(&[self.foreign_keys.relation_to_child(key)])
                );
                self.notes.insert(key.parent_table.clone(), note);
                tables.insert(key.parent_table.as_str());
            }
        }
        self.usable_keys.retain(|key| !tables.contains(key.parent_table.as_str()));
        tables
    }

    /// Gives no rule to each table whose declared keys may not say whose its rows are, nor to the
    /// tables that belong to it.
    fn set_aside_unclear_tables(&mut self, tenant_column_name: &str, anchored: &HashSet<&str>) {
        let mut keys = self.keys_of_undecided_tables();
        let owned = with_descendant_tables(self.tables_with_tenant_column(), &keys);
        let mut reasons = find_unclear_ownership(self.columns, self.foreign_keys, &owned);
        for (table, columns) in self.columns {
            if let Some(column) = longer_tenant_column(columns, tenant_column_name) {
                let name = &column.name;
                let reason = format!(
                    "has only {name}, which can be another tenant's id. If it says whose the row \
                     is, write tenant = {name:?}"
                );
                reasons.insert(table, reason);
            }
        }
        reasons.retain(|table, _| !anchored.contains(table) && !self.by_table.contains_key(*table));
        keys.retain(|key| !anchored.contains(key.child_table.as_str()));
        for table in with_descendant_tables(reasons.keys().copied().collect(), &keys) {
            let reason = match reasons.get(table) {
                Some(reason) => reason.clone(),
                None => "belongs to a table that no key ties to a tenant".into(),
            };
            self.by_table.insert(table.into(), ProposedTie::Unclear(reason));
        }
    }

    /// Has each table follow its parents, if its foreign keys lead to a table with a tenant column.
    fn follow_parents(&mut self) -> Result<()> {
        let keys = self.keys_of_undecided_tables();
        for (child, mut keys) in
            choose_keys_to_follow(self.tables_with_tenant_column(), keys, self.columns)
        {
            // A key to a table without a rule could be the one that says whose the row is.
            let has_untied_parent = keys.iter().any(|key| {
                !self.is_tied_exclusively(&key.parent_table)
                    && !foreign_key_may_be_null(key, self.columns)
            });
            keys.retain(|key| self.is_tied_exclusively(&key.parent_table));
            if has_untied_parent || keys.is_empty() {
                let reason = "belongs to a table that no key ties to a tenant";
                self.by_table.insert(child.into(), ProposedTie::Unclear(reason.into()));
                continue;
            }
            let ParentKeys { required, optional } =
                sort_out_parent_keys(keys, self.real, self.columns, self.tenant_columns)?;
            let parents: Vec<NamedRelation> =
                required.iter().map(|key| self.foreign_keys.relation_to_parent(key)).collect();
            if required.iter().any(|key| foreign_key_may_be_null(key, self.columns)) {
                self.notes.insert(
                    child.into(),
                    "A row in which a followed key is NULL is withheld.".into(),
                );
            }
            let proposal = if parents.is_empty() {
                ProposedTie::OnlyOptionalKeys(optional)
            } else {
                ProposedTie::Follows { parents, optional_keys: optional }
            };
            self.by_table.insert(child.into(), proposal);
        }
        Ok(())
    }

    /// Whether `table` has been given a rule that other tables can follow.
    fn is_tied_exclusively(&self, table: &str) -> bool {
        self.by_table.get(table).is_some_and(ProposedTie::is_exclusive)
    }

    /// Decides the tables from which no key leads to a tenant column. `tables_of_users` names those
    /// whose users can be in several tenants, although they have a tenant column.
    fn decide_remaining_tables(&mut self, mut tables_of_users: HashSet<&'a str>) {
        let mut referrers: BTreeMap<&str, Vec<NamedRelation>> = BTreeMap::new();
        for key in self.usable_keys.iter().filter(|key| self.is_tied_exclusively(&key.child_table))
        {
            let relation = self.foreign_keys.relation_to_child(key);
            referrers.entry(&key.parent_table).or_default().push(relation);
        }
        for (&table, relations) in &referrers {
            if is_table_of_users(table) && !self.by_table.contains_key(table) {
                self.by_table.insert(table.into(), ProposedTie::ReferencedBy(relations.clone()));
            }
        }

        for table in self.columns.keys() {
            if let Some(ProposedTie::ReferencedBy(_)) = self.by_table.get(table) {
                tables_of_users.insert(table.as_str());
            }
        }
        let mut keys: Vec<&DeclaredForeignKey> = self.foreign_keys.keys.iter().collect();
        keys.retain(|key| !self.by_table.contains_key(&key.child_table));
        let belong_to_users = with_descendant_tables(tables_of_users, &keys);
        for table in self.columns.keys() {
            let proposal = if belong_to_users.contains(table.as_str()) {
                ProposedTie::Unclear(
                    "belongs to users, and a user can be in several tenants".into(),
                )
            } else {
                ProposedTie::Unrelated(referrers.remove(table.as_str()).unwrap_or_default())
            };
            self.by_table.entry(table.clone()).or_insert(proposal);
        }
    }
}
