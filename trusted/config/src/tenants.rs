//! The questions about tenants that a policy's text alone can answer.

use std::path::Path;

use crate::{
    path_variables::path_holds_variable,
    settings::{ParameterDeclaration, Policy, get_ignoring_case},
};

/// The name of the variable that says who the tenant is, if a policy has several variables.
pub const TENANT_VARIABLE: &str = "tenant";

impl Policy {
    /// The name and the declaration of the variable that says who the tenant is: the one named
    /// `tenant`, or else the policy's only variable.
    pub fn tenant_variable(&self) -> Option<(&String, &ParameterDeclaration)> {
        if self.variables.len() == 1 {
            return self.variables.first_key_value();
        }
        self.variables.get_key_value(TENANT_VARIABLE)
    }

    /// Whether the policy file sets `tenant` in the rules of any table or view, in the main database
    /// or in an attached one.
    pub fn has_tenant_key(&self) -> bool {
        self.rules_of_all_databases().any(|rules| rules.tenant.is_some())
    }

    /// Whether each tenant has a file of its own for this policy's database.
    pub fn is_file_per_tenant(&self) -> bool {
        self.database.path.as_deref().is_some_and(|path| self.path_depends_on_tenant(path))
    }

    /// Whether every table that shows must be tied to the tenant, or be marked as shared.
    pub fn requires_ties(&self) -> bool {
        let whole = self.whole();
        let mut attached_paths = whole.databases.values().map(|database| &database.path);
        whole.has_tenant_key()
            || whole.is_file_per_tenant()
            || attached_paths.any(|path| whole.path_depends_on_tenant(path))
    }

    /// Whether any of the policy's databases is one file for all tenants.
    pub(crate) fn has_file_for_all_tenants(&self) -> bool {
        let mut attached_paths = self.databases.values().map(|database| &database.path);
        !self.is_file_per_tenant() || attached_paths.any(|path| !self.path_depends_on_tenant(path))
    }

    /// Whether a database's path holds the tenant's variable.
    fn path_depends_on_tenant(&self, path: &Path) -> bool {
        self.tenant_variable().is_some_and(|(name, _)| path_holds_variable(path, name))
    }

    /// Copies the keys `tenant` and `shared` of each of `[views]` into that view's section under
    /// `[tables]`, so that all other code finds a view's rules where it finds a table's.
    pub(crate) fn copy_view_keys_to_table_rules(&mut self) {
        for (name, view) in &self.views {
            if view.tenant.is_none() && !view.shared {
                continue;
            }
            let section = self.tables.keys().find(|key| key.eq_ignore_ascii_case(name));
            let rules = self.tables.entry(section.unwrap_or(name).clone()).or_default();
            rules.shared |= view.shared;
            if rules.tenant.is_none() {
                rules.tenant.clone_from(&view.tenant);
            }
        }
    }

    /// The section of the policy file that states the key `tenant` or `shared` of this table or
    /// view: `views` or `tables`.
    pub fn section_with_tenant_keys(&self, table: &str) -> &'static str {
        if get_ignoring_case(&self.views, table).is_some() { "views" } else { "tables" }
    }
}
