//! The proof that a table is tied to the tenant, and the list of tables that lack one.

use std::collections::BTreeMap;

use shop_sql_config::{Policy, TableRules};
use shop_sql_sqlite::{catalog::ObjectKind, error::Result};
use shop_sql_syntax::tables_in;

use super::{generic_relations::type_column_of, stated_filter::StatedFilter};
use crate::plan::{
    DependencyNode, Exposure, ForeignKeyLink, PlanEntry, RuleResolver, dependency_order,
    means_agents_table,
};

/// How one table is tied to the tenant.
pub enum Tie {
    /// The table is in a file that holds only this tenant's rows.
    OwnFile,
    /// A column of the table says whose each row is.
    Column {
        /// The name of the column.
        name: String,
        /// Whether every tenant also sees the rows in which the column is NULL.
        shares_null: bool,
    },
    /// The table follows these keys, each of which leads to a table that is tied exclusively.
    Parents(Vec<TieLink>),
    /// A row of the table shows only if a visible row of a tied table refers to it by one of these
    /// keys.
    Referrers(Vec<TieLink>),
}

/// A foreign key along which one table's tie reaches another.
pub struct TieLink {
    /// The foreign key.
    pub key: ForeignKeyLink,
    /// For a generic relation, the SQL of the term of its table's `rows` that fixes the type.
    pub type_condition: Option<String>,
}

/// A table or view that shows, and that is neither tied nor marked as shared.
pub struct UntiedTable {
    /// The name of the table or view.
    pub name: String,
    /// Why nothing ties it, as a clause such as "it has no rule about tenants".
    pub reason: String,
}

/// The names of a table and of one of its columns, in lower case.
#[derive(Clone, PartialEq)]
struct TableColumnName {
    table: String,
    column: String,
}

impl TableColumnName {
    /// Pairs the two names, which may be in any letter case.
    fn new(table: &str, column: &str) -> Self {
        Self { table: table.to_ascii_lowercase(), column: column.to_ascii_lowercase() }
    }
}

/// A table's tie, or else the reason why it has none.
type TieOrReason = std::result::Result<Tie, String>;

/// How each table of one database is tied to the tenant, if it is.
pub struct Ties<'a> {
    resolver: RuleResolver<'a>,
    policy: &'a Policy,
    /// Each table's rules, by the table's name in lower case.
    rules_by_table: BTreeMap<String, &'a TableRules>,
    /// The decision on each table that has rules, hidden ones too, by its name in lower case.
    decisions: BTreeMap<String, TieOrReason>,
}

impl Tie {
    /// Whether each visible row of the table belongs to one tenant alone.
    pub fn is_exclusive(&self) -> bool {
        match self {
            Self::OwnFile | Self::Parents(_) => true,
            Self::Column { shares_null, .. } => !shares_null,
            Self::Referrers(_) => false,
        }
    }
}

impl<'a> Ties<'a> {
    /// Decides how each table is tied. `policy` must be the one that the resolver's plan was
    /// computed from, in which the row filters are resolved.
    pub fn decide(resolver: RuleResolver<'a>, policy: &'a Policy) -> Result<Self> {
        let rules_by_table = policy.rules_by_table();
        let mut ties = Self { resolver, policy, rules_by_table, decisions: BTreeMap::new() };
        let mut nodes = Vec::new();
        for (name, rules) in &policy.tables {
            let related = rules.follows.0.iter().chain(&rules.referenced_by.0);
            let names_read = related.map(|other| other.table.clone()).collect();
            nodes.push(DependencyNode { name, names_read });
        }
        for position in dependency_order(&nodes) {
            let name = nodes[position].name;
            let Some(entry) = resolver.plan.entry(name) else { continue };
            let decision = ties.decide_table(entry, &policy.tables[name])?;
            ties.decisions.insert(name.to_ascii_lowercase(), decision);
        }
        Ok(ties)
    }

    /// How `table` is tied to the tenant, if it is.
    pub fn tie_of(&self, table: &str) -> Option<&Tie> {
        if self.policy.is_file_per_tenant() {
            return Some(&Tie::OwnFile);
        }
        self.decisions.get(&table.to_ascii_lowercase())?.as_ref().ok()
    }

    /// Whether the policy says that every tenant may see the same rows of `table`.
    pub fn is_marked_shared(&self, table: &str) -> bool {
        self.rules_by_table.get(&table.to_ascii_lowercase()).is_some_and(|rules| rules.shared)
    }

    /// Lists each table and view that shows rows of its own, and is neither tied nor shared.
    pub fn untied_tables(&self) -> Vec<UntiedTable> {
        let mut untied = Vec::new();
        for entry in self.resolver.plan.entries() {
            let name = &entry.name;
            if !shows_real_rows(entry) || self.tie_of(name).is_some() || self.is_marked_shared(name)
            {
                continue;
            }
            let reason = match self.decisions.get(&name.to_ascii_lowercase()) {
                Some(Err(reason)) => reason.clone(),
                _ => reason_without_rules(entry).into(),
            };
            untied.push(UntiedTable { name: name.clone(), reason });
        }
        untied
    }

    /// Decides how one table is tied. The tables that its `rules` name must have been decided.
    fn decide_table(&self, entry: &PlanEntry, rules: &TableRules) -> Result<TieOrReason> {
        if let Some(name) = self.exclusive_tenant_column(entry, rules) {
            return Ok(Ok(Tie::Column { name, shares_null: false }));
        }

        let mut reason = None;
        let mut parent_links = Vec::new();
        for parent in &rules.follows.0 {
            let table = &parent.table;
            match self.tie_of(table) {
                None => reason = Some(format!("it follows {table}, which is not tied")),
                Some(tie) if !tie.is_exclusive() => {
                    reason =
                        Some(format!("it follows {table}, whose rows several tenants can see"));
                }
                Some(_) => match self.link(&entry.name, table, &parent.columns)? {
                    Ok(link) => parent_links.push(link),
                    Err(objection) => reason = Some(objection),
                },
            }
        }
        if !parent_links.is_empty() {
            return Ok(Ok(Tie::Parents(parent_links)));
        }

        if let Some(tenant) = &rules.tenant {
            return Ok(Ok(Tie::Column { name: tenant.column.clone(), shares_null: true }));
        }
        if !rules.referenced_by.0.is_empty() {
            return self.decide_by_referrers(entry, rules);
        }

        if reason.is_none() && rules.stated_row_filter().is_some() {
            let variable = self.policy.tenant_variable().map_or("tenant", |(name, _)| name);
            reason = Some(format!(
                "no top-level AND term of its `rows` is a `column = :{variable}` that compares exactly"
            ));
        }
        Ok(Err(reason.unwrap_or_else(|| reason_without_rules(entry).into())))
    }

    /// Decides whether a table is tied by its `referenced_by`. Any one referring table can make a
    /// row visible, so all of them must be tied.
    fn decide_by_referrers(&self, entry: &PlanEntry, rules: &TableRules) -> Result<TieOrReason> {
        let mut links = Vec::new();
        for referrer in &rules.referenced_by.0 {
            if self.tie_of(&referrer.table).is_none() {
                return Ok(Err(format!(
                    "it is referenced by {}, which is not tied",
                    referrer.table
                )));
            }
            match self.link(&referrer.table, &entry.name, &referrer.columns)? {
                Ok(link) => links.push(link),
                Err(objection) => return Ok(Err(objection)),
            }
        }
        Ok(Ok(Tie::Referrers(links)))
    }

    /// The name of a column that equals the tenant's variable in every visible row of the table.
    fn exclusive_tenant_column(&self, entry: &PlanEntry, rules: &TableRules) -> Option<String> {
        if let Some(tenant) = &rules.tenant
            && !tenant.shares_null
        {
            return Some(tenant.column.clone());
        }
        let (variable, declaration) = self.policy.tenant_variable()?;
        self.stated_filter_of(&entry.name)?.column_equal_to_variable(variable, declaration.kind)
    }

    /// The `rows` of `table` as the policy states it, parsed, if it has one.
    fn stated_filter_of(&self, table: &str) -> Option<StatedFilter<'a>> {
        let filter = self.rules_by_table.get(&table.to_ascii_lowercase())?.stated_row_filter()?;
        StatedFilter::parse(self.resolver, self.resolver.plan.entry(table)?, filter)
    }

    /// Finds the key by which `columns` of `child` refer to `parent`. The inner error says why that
    /// key ties nothing.
    fn link(
        &self,
        child: &str,
        parent: &str,
        columns: &[String],
    ) -> Result<std::result::Result<TieLink, String>> {
        let RuleResolver { connection, catalog, .. } = self.resolver;
        let key = match ForeignKeyLink::find(connection, catalog, child, parent, columns)? {
            Ok(key) => key,
            Err(mistake) => return Ok(Err(mistake)),
        };
        // A declared key names its one parent table, whatever the columns beside it are called.
        if key.is_declared {
            return Ok(Ok(TieLink { key, type_condition: None }));
        }
        for (column, parent_column) in key.column_names() {
            let target = self.end_of_declared_keys(child, column)?;
            let is_declared_elsewhere = target != TableColumnName::new(child, column)
                && target != self.end_of_declared_keys(parent, parent_column)?;
            if is_declared_elsewhere {
                let table = target.table;
                return Ok(Err(format!(
                    "the schema declares {child}.{column} as a key to {table}, not to {parent}"
                )));
            }
        }
        let all_columns: Vec<String> =
            connection.stored_columns(child)?.into_iter().map(|column| column.name).collect();
        let mut type_conditions = Vec::new();
        for column in columns {
            let Some(type_column) = type_column_of(column, &all_columns) else { continue };
            if columns.contains(type_column) {
                continue;
            }
            let filter = self.stated_filter_of(child);
            let Some(term) = filter.and_then(|filter| filter.term_that_fixes(type_column)) else {
                return Ok(Err(format!(
                    "{child}.{column} can refer to a row of any table, unless the `rows` of {child} \
                     has a top-level AND term that fixes {type_column}"
                )));
            };
            type_conditions.push(term);
        }
        let type_condition =
            if type_conditions.is_empty() { None } else { Some(type_conditions.join(" AND ")) };
        Ok(Ok(TieLink { key, type_condition }))
    }

    /// Follows the declared foreign keys from a column as far as they go. Two columns that end at
    /// different ones hold different kinds of id.
    fn end_of_declared_keys(&self, table: &str, column: &str) -> Result<TableColumnName> {
        let RuleResolver { connection, catalog, .. } = self.resolver;
        let mut visited = vec![TableColumnName::new(table, column)];
        loop {
            let current = visited[visited.len() - 1].clone();
            let stored =
                catalog.find(&current.table).filter(|stored| stored.kind == ObjectKind::Table);
            let Some(stored) = stored else { return Ok(current) };
            let parts = connection.stored_foreign_keys(stored, catalog)?.concat();
            let next = parts.iter().find_map(|part| {
                let target =
                    TableColumnName::new(&part.references_table, part.references_column.as_ref()?);
                part.column.eq_ignore_ascii_case(&current.column).then_some(target)
            });
            match next {
                Some(next) if !visited.contains(&next) => visited.push(next),
                _ => return Ok(current),
            }
        }
    }
}

/// Whether an entry shows rows that come from the real tables. A view or a rebuilt full-text table
/// that reads only what the agent sees does not, and so needs no tie.
fn shows_real_rows(entry: &PlanEntry) -> bool {
    if matches!(entry.exposure, Exposure::Hidden(_) | Exposure::Rebuilt) {
        return false;
    }
    if entry.kind != ObjectKind::View {
        return true;
    }
    let Some(query) = entry.view_query().filter(|_| entry.is_policy_view) else { return false };
    !tables_in(&query.select).iter().all(means_agents_table)
}

/// Why a table or view is not tied, if no rule of its own says anything about tenants.
fn reason_without_rules(entry: &PlanEntry) -> &'static str {
    if entry.is_policy_view {
        "it reads `unrestricted.` tables, which hold every tenant's rows"
    } else {
        "it has no rule about tenants"
    }
}
