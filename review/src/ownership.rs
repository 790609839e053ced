//! Writes the SQL that says whose a row of a tied table is.
//!
//! This differs from the table's row filter, which also withholds some of the tenant's own rows and
//! may show rows that are nobody's.

use shop_sql_rules::{
    plan::{column_of_table, parenthesized_rule_sql, tenant_condition},
    tenants::{Tie, Ties},
};
use shop_sql_session::RealData;

/// Writes conditions on the owner of a row, by following the ties of the row's table.
#[derive(Clone, Copy)]
pub struct OwnershipSql<'a> {
    /// The real database, and the policy that it is read under.
    pub real: RealData<'a>,
    /// How each table is tied to the tenant.
    pub ties: &'a Ties<'a>,
}

/// Whom a row is asked to belong to.
#[derive(Clone, Copy)]
enum Owner {
    /// The tenant that the variable names.
    ThisTenant,
    /// Any tenant at all.
    AnyTenant,
}

impl OwnershipSql<'_> {
    /// The condition, in the language of rules, that a row of `table` belongs to another tenant and
    /// not to this one. Returns `None` unless a column or a key ties the table.
    pub fn belongs_to_another_tenant(self, table: &str) -> Option<String> {
        let is_own = self.belongs_to(Owner::ThisTenant, table)?;
        let has_owner = self.belongs_to(Owner::AnyTenant, table)?;
        Some(format!("NOT coalesce({is_own}, 0) AND {has_owner}"))
    }

    /// The condition, ready to compile, that a row of `table` belongs to no tenant. Returns `None`
    /// unless a column or a key ties the table.
    pub fn belongs_to_no_tenant(self, table: &str) -> Option<String> {
        let has_owner = self.belongs_to(Owner::AnyTenant, table)?;
        Some(format!("NOT coalesce({}, 0)", parenthesized_rule_sql(&has_owner)))
    }

    /// The condition, in the language of rules, that a row of `table` belongs to `owner`.
    fn belongs_to(self, owner: Owner, table: &str) -> Option<String> {
        let mut terms = Vec::new();
        match (self.ties.tie_of(table)?, owner) {
            (Tie::OwnFile, _) => None,
            (Tie::Column { name, .. }, Owner::ThisTenant) => {
                tenant_condition(self.real.policy, self.real.connection, table, name)
            }
            (Tie::Column { name, .. }, Owner::AnyTenant) => {
                Some(format!("{} IS NOT NULL", column_of_table(table, name)))
            }
            (Tie::Parents(links), _) => {
                for link in links {
                    let parent_belongs = self.belongs_to(owner, &link.key.parent_table)?;
                    terms.push(link.key.parent_row_meets(&parent_belongs));
                    terms.extend(link.type_condition.clone());
                }
                Some(terms.join(" AND "))
            }
            (Tie::Referrers(links), _) => {
                for link in links {
                    let mut child_counts = self.belongs_to(owner, &link.key.child_table)?;
                    if let Some(has_type) = &link.type_condition {
                        child_counts += &format!(" AND {has_type}");
                    }
                    terms.push(link.key.some_child_row_meets(&child_counts));
                }
                Some(format!("({})", terms.join(" OR ")))
            }
        }
    }
}
