//! A worker's answers to `policy check` and `policy init`: the likely mistakes in a policy, and a
//! first policy for a database. No answer here quotes a stored value.

use serde::{Deserialize, Serialize};
use shop_sql_ipc::problem::PolicyProblem;

use crate::json::to_json;

/// The kinds of likely mistake that `policy check` finds in a policy, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PolicyFindingKind {
    /// The row filters read a variable, and nothing proves that a table shows only the tenant's rows.
    NotTied,
    /// A visible row refers to a row that is another tenant's.
    CrossesTenants,
    /// For some row, a column's masked value still holds the whole original value.
    WeakMask,
    /// A table has rows, and its row filter withholds none of them.
    FilterPassesAll,
    /// A table's rule reads another table's masked column, or negates a filtered table, and so
    /// excludes too little.
    RuleReadsRestricted,
    /// A table's rows belong to the rows of a filtered table, but are not filtered alike.
    UnfilteredChild,
    /// A subquery in a rule names the outer row's column without its table, so a column that is
    /// added later could take its place.
    BareOuterName,
    /// A foreign key is hidden or masked in one of its two tables, and not alike in the other.
    KeyWithheldOnOneSide,
    /// Two unrelated columns get the same pseudonym for the same value, so the agent can link them.
    SharedPseudonyms,
    /// A view of the policy, or a mask, reads withheld data under `unrestricted.`.
    ReleasesWithheld,
    /// The policy withholds a column or rows of a view, but shows them in the table behind the
    /// view.
    ViewBypassed,
    /// Triggers fill a visible table from withheld data.
    CopiedByTrigger,
    /// A visible column's name or values suggest a secret or personal data.
    SensitiveColumn,
    /// A stored view computes with masked values, so its rows can differ from those that the
    /// database's owner sees.
    ViewOnMasked,
    /// The policy lists a table as visible, but the table ends up hidden.
    UnexpectedlyHidden,
    /// A name in a table's `columns` is no column of that table.
    MissingColumn,
    /// A column or a table that is added to the database later would be visible, although the
    /// policy withholds other things.
    OpenToNew,
    /// A named query, a view, a row filter or a definition in the policy has SQL that is likely to
    /// give a wrong result.
    DoubtfulQuery,
}

impl PolicyFindingKind {
    /// Returns the kind of finding as reports and the policy's `review.accept` spell it, such as
    /// `weak-mask`.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotTied => "not-tied",
            Self::CrossesTenants => "crosses-tenants",
            Self::WeakMask => "weak-mask",
            Self::FilterPassesAll => "filter-passes-all",
            Self::RuleReadsRestricted => "rule-reads-restricted",
            Self::UnfilteredChild => "unfiltered-child",
            Self::BareOuterName => "bare-outer-name",
            Self::KeyWithheldOnOneSide => "key-withheld-on-one-side",
            Self::SharedPseudonyms => "shared-pseudonyms",
            Self::ReleasesWithheld => "releases-withheld",
            Self::ViewBypassed => "view-bypassed",
            Self::CopiedByTrigger => "copied-by-trigger",
            Self::SensitiveColumn => "sensitive-column",
            Self::ViewOnMasked => "view-on-masked",
            Self::UnexpectedlyHidden => "unexpectedly-hidden",
            Self::MissingColumn => "missing-column",
            Self::OpenToNew => "open-to-new",
            Self::DoubtfulQuery => "doubtful-query",
        }
    }
}

/// One likely mistake that `policy check` found in a policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicyFinding {
    /// The kind of mistake.
    pub id: PolicyFindingKind,
    /// The name of the table that the finding is about, or `*` for all tables.
    pub table: String,
    /// The name of the column that the finding is about, or `None` if it is about a whole table.
    pub column: Option<String>,
    /// What could go wrong, as a clause that is printed after the name of the table or column.
    pub risk: String,
    /// A sentence that says how to mend the policy.
    pub cure: String,
    /// The path of the key in the policy file that is nearest to the mistake, such as `["tables",
    /// "orders"]`. It gives the finding its line number.
    pub key: Vec<String>,
}

impl PolicyFinding {
    /// Returns what the finding is about, as `table` or `table.column`.
    pub fn subject(&self) -> String {
        match &self.column {
            Some(column) => format!("{}.{column}", self.table),
            None => self.table.clone(),
        }
    }
}

/// All the likely mistakes that a worker found in a policy for one database, and the limits of its
/// search.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FindingsReply {
    /// The likely mistakes in the policy, with the gravest kinds first.
    pub found: Vec<PolicyFinding>,
    /// The names of the tables of which only a sample of the rows was checked.
    pub sampled: Vec<String>,
    /// The names of the tables and views that could not be read to the end, because a rule or a
    /// view raises an error on some row.
    pub failing: Vec<String>,
    /// Whether a table that raises an error when it is read has a mask, a row filter or other SQL
    /// from the policy.
    pub has_failing_rule: bool,
    /// How many tables are hidden only because the policy does not name them.
    pub unnamed_tables: usize,
}

/// What the operator is told of a policy that fits its databases.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FitNotices {
    /// How many tables are hidden only because the policy does not name them.
    pub unnamed_tables: usize,
    /// The names in `columns` that their tables lack, each with its key in the policy file.
    pub missing_columns: Vec<PolicyProblem>,
}

/// The likely mistakes that the checks on queries found in one piece of a policy's SQL.
#[derive(Debug, Serialize, Deserialize)]
pub struct PolicySqlWarnings {
    /// The likely mistakes in the SQL. Each pair is the name of the check that found one, and the
    /// part of the SQL that it is in.
    pub doubts: Vec<(String, String)>,
}

/// The result of running one of the policy's tests.
#[derive(Debug, Serialize, Deserialize)]
pub struct PolicyTestReply {
    /// How the test's result differs from the expected one, in words. `None` if the test passed.
    pub difference: Option<String>,
}

/// A first policy for one database, which `policy init` prints for a person to edit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DraftedPolicy {
    /// What the drafted policy says about each table and view.
    pub tables: Vec<DraftTable>,
    /// The names of the tables of which only a sample of the rows was checked.
    pub sampled: Vec<String>,
    /// The size of the database, which shows whether a copy of it would fit in memory.
    pub database_bytes: u64,
    /// The type to declare for the policy's variable `tenant`. `None` if no tenant column was asked
    /// for, or no table has it.
    pub tenant_type: Option<String>,
}

/// What the policy that `policy init` drafts says about one table or view.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DraftTable {
    /// The name of the table or view.
    pub name: String,
    /// The reason why the drafted policy hides the table, or `None` if it shows the table.
    pub left_out: Option<String>,
    /// Whether another table's `follows` or `referenced_by` names this table. If so, the drafted
    /// policy keeps this table's rules even when it hides the table.
    pub is_needed_by_other_rules: bool,
    /// Remarks on the table's rules, a sentence or two each, which are printed as comments.
    pub notes: Vec<String>,
    /// The column that says which tenant a row belongs to, if the table has one.
    pub tenant: Option<String>,
    /// Whether the table, which is then left out, would need `shared = true` to be shown.
    pub shared: bool,
    /// The SQL condition that a row of the table must meet to be visible, if the table is filtered.
    pub rows: Option<String>,
    /// The parent tables that this table follows.
    pub follows: Vec<NamedRelation>,
    /// The tables whose visible rows make the rows of this table visible, by referring to them.
    pub referenced_by: Vec<NamedRelation>,
    /// What the drafted policy says about each column. The list is empty for a view or a virtual
    /// table, which is shown or hidden as a whole.
    pub columns: Vec<DraftColumn>,
}

/// One entry of a table's `follows` or `referenced_by`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedRelation {
    /// The name of the other table.
    pub table: String,
    /// The foreign key's columns. They are left out if it is the only declared key between the two.
    pub columns: Vec<String>,
}

/// Writes the value of a `follows` or a `referenced_by` as TOML. Names get JSON's escapes, which mean
/// the same in TOML.
pub fn related_tables_toml(relations: &[NamedRelation]) -> String {
    let mut entries = Vec::new();
    for NamedRelation { table, columns } in relations {
        let table = to_json(table);
        if columns.is_empty() {
            entries.push(table);
        } else {
            let columns: Vec<String> = columns.iter().map(to_json).collect();
            entries.push(format!("{{ table = {table}, columns = [{}] }}", columns.join(", ")));
        }
    }
    match &entries[..] {
        [only] => only.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}

/// What the policy that `policy init` drafts says about one column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DraftColumn {
    /// The column's name.
    pub name: String,
    /// The reason why the drafted policy hides the column, or `None` if it shows the column.
    pub left_out: Option<String>,
    /// The `kind` argument to suggest for masking the column with `pseudonym()`. Columns that a
    /// foreign key joins get the same kind, so that their pseudonyms still join.
    pub kind: String,
}
