//! The state that all checks for mistakes in a policy share, and the collecting of their findings.

use std::collections::BTreeSet;

use shop_sql_config::Policy;
use shop_sql_messages::{
    findings::{FindingsReply, PolicyFinding, PolicyFindingKind},
    review::PolicyVisibility,
};
use shop_sql_rules::plan::{
    PlanEntry, ViewExpansion, VisibilityPlan, means_agents_table, rule_query,
};
use shop_sql_session::RealData;
use shop_sql_syntax::tree::{Expr, QueryTree, RowSource, SourceId};

/// The index of a rule's own table among the tables in the rule's syntax tree.
pub const RULES_OWN_TABLE: SourceId = 0;
/// The table name of a finding that is about all tables.
pub const ALL_TABLES: &str = "*";

/// Looks for likely mistakes in a policy, and collects a warning, called a finding, for each. The
/// checks are methods in the neighbouring modules.
pub struct PolicyMistakeFinder<'a> {
    /// Access to the real database, including what the policy withholds.
    pub real: RealData<'a>,
    /// What the policy does to each table and view of the database.
    pub plan: &'a VisibilityPlan,
    /// The policy that is being checked.
    pub policy: &'a Policy,
    /// The warnings of likely mistakes that have been reported so far.
    findings: Vec<PolicyFinding>,
    /// The names of the tables that were too large to read whole, so that only a sample was checked.
    pub sampled_tables: BTreeSet<String>,
    /// The names of the tables on which reading failed, because of a rule, a view's SQL or damage.
    pub unreadable_tables: BTreeSet<String>,
}

/// The table or column that a finding is about, and the rule in the policy that is at fault.
#[derive(Clone, Copy)]
pub struct FindingSubject<'a> {
    /// The name of the table or view that the finding is about.
    table: &'a str,
    /// The name of the column that the finding is about, or `None` if it is about the whole table.
    column: Option<&'a str>,
    /// The table's mask or row filter that is at fault, or `None` if no single rule is.
    faulty_rule: Option<RuleKey<'a>>,
}

/// Identifies one rule of a table in the policy file.
#[derive(Clone, Copy)]
pub enum RuleKey<'a> {
    /// The table's row filter, under the key `rows`.
    RowFilter,
    /// The mask of the named column, under the key `mask.COLUMN`.
    MaskOfColumn(&'a str),
}

impl<'a> FindingSubject<'a> {
    /// Makes the subject of a finding that is about a whole table or view.
    pub fn whole_table(table: &'a str) -> Self {
        Self { table, column: None, faulty_rule: None }
    }

    /// Makes the subject of a finding that is about one column.
    pub fn table_column(table: &'a str, column: &'a str) -> Self {
        Self { table, column: Some(column), faulty_rule: None }
    }

    /// Names the mask or row filter that is at fault, so that the finding points to its line.
    pub fn caused_by_rule(self, rule: RuleKey<'a>) -> Self {
        Self { faulty_rule: Some(rule), ..self }
    }
}

impl<'a> PolicyMistakeFinder<'a> {
    /// Makes a finder for the policy that `real` is read under, with no findings yet.
    pub fn new(real: RealData<'a>) -> Self {
        Self {
            real,
            plan: real.plan,
            policy: real.policy,
            findings: Vec::new(),
            sampled_tables: BTreeSet::new(),
            unreadable_tables: BTreeSet::new(),
        }
    }

    /// Records a likely mistake in the policy. `risk` says what could go wrong, as a clause that follows
    /// the subject's name. `cure` says in a sentence how to mend the policy.
    pub fn report_finding(
        &mut self,
        id: PolicyFindingKind,
        subject: FindingSubject,
        risk: impl Into<String>,
        cure: impl Into<String>,
    ) {
        self.findings.push(PolicyFinding {
            id,
            table: subject.table.into(),
            column: subject.column.map(Into::into),
            risk: risk.into(),
            cure: cure.into(),
            key: self.nearest_policy_key(subject),
        });
    }

    /// Returns the path of the key in the policy file that is nearest to a finding's subject, such as
    /// `["tables", "orders", "rows"]`.
    fn nearest_policy_key(&self, subject: FindingSubject) -> Vec<String> {
        let table = subject.table;
        let key = if table == ALL_TABLES {
            vec!["access", "tables"]
        } else if self.plan.entry(table).is_some_and(|entry| entry.is_policy_view) {
            vec!["views", table]
        } else {
            match subject.faulty_rule {
                None => vec!["tables", table],
                Some(RuleKey::RowFilter) => vec!["tables", table, "rows"],
                Some(RuleKey::MaskOfColumn(column)) => vec!["tables", table, "mask", column],
            }
        };
        self.policy.key_in_file(key.into_iter().map(Into::into).collect())
    }

    /// Parses a table's mask or row filter as the `WHERE` clause of a query on that table, which
    /// resolves the names in it. Returns `None` if the rule cannot be parsed.
    pub fn parse_rule(&self, entry: &PlanEntry, rule: &str) -> Option<QueryTree> {
        self.real
            .resolver()
            .parse(&rule_query(&entry.source_before_rules(), rule), ViewExpansion::NoViews)
            .ok()
    }

    /// Parses the query of a view that the policy defines. Returns `None` for any other table or view,
    /// and if the policy withholds nothing, since a view can then reveal nothing.
    pub fn parse_policy_view(&self, entry: &PlanEntry) -> Option<QueryTree> {
        if !entry.is_policy_view || !self.policy.restricts_data() {
            return None;
        }
        self.real.resolver().parse(&entry.view_query()?.select, ViewExpansion::NoViews).ok()
    }

    /// Whether an item of a `FROM` clause gives only the rows that pass some row filter: its own, or that
    /// of a table behind it if it is a view. A table under `unrestricted.` gives all its rows.
    pub fn is_read_through_row_filter(&self, source: &RowSource) -> bool {
        let Some(table) = &source.table else { return false };
        if !means_agents_table(table) {
            return false;
        }
        let restricted_tables =
            self.plan.restricted_tables_reached(std::slice::from_ref(&table.name));
        restricted_tables
            .iter()
            .any(|name| self.plan.restriction(name).is_some_and(|rules| rules.row_filter.is_some()))
    }

    /// Returns the collected findings, with the gravest kinds first. Findings of the same kind and
    /// subject are reduced to the first.
    pub fn into_findings(mut self) -> FindingsReply {
        self.findings.sort_by(|a, b| (a.id, &a.table).cmp(&(b.id, &b.table)));
        let mut seen = BTreeSet::new();
        let mut found = Vec::new();
        for finding in self.findings {
            let is_new = seen.insert((finding.id, finding.subject()));
            if is_new {
                found.push(finding);
            }
        }
        let mut unreadable = self.unreadable_tables.iter().filter_map(|name| self.plan.entry(name));
        FindingsReply {
            has_failing_rule: unreadable.any(has_sql_from_policy),
            unnamed_tables: self.plan.unnamed_table_count,
            found,
            sampled: Vec::from_iter(self.sampled_tables),
            failing: Vec::from_iter(self.unreadable_tables),
        }
    }
}

/// Whether reading a table runs SQL from the policy: a mask, a row filter or a view's definition.
fn has_sql_from_policy(entry: &PlanEntry) -> bool {
    entry.is_policy_view
        || entry.restriction().is_some_and(|restriction| restriction.masks_and_filter().count() > 0)
}

/// Returns the mask or row filter in a syntax tree that `parse_rule` made: the query's `WHERE` clause.
pub fn rule_expression(parsed_rule: &QueryTree) -> Option<&Expr> {
    parsed_rule.root().arms[0].filter.as_ref()
}

/// Lists a table's masked columns, each as the column's name and the SQL of its mask.
pub fn masked_columns(entry: &PlanEntry) -> Vec<(&str, &str)> {
    let Some(restriction) = entry.restriction() else { return Vec::new() };
    let mut masked = Vec::new();
    for (column, verdict) in &restriction.columns {
        if let PolicyVisibility::Masked { mask } = verdict {
            masked.push((column.as_str(), mask.as_str()));
        }
    }
    masked
}
