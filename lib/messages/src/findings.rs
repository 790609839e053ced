//! What a worker tells `policy check` and `policy init`. None of it quotes a value.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FindingId {
    WeakMask,
    FilterPassesAll,
    RuleReadsRestricted,
    UnfilteredChild,
    BareOuterName,
    KeyWithheldOnOneSide,
    SharedPseudonyms,
    SmallGroup,
    ViewBypassed,
    CopiedByTrigger,
    SensitiveColumn,
    ViewOnMasked,
    UnexpectedlyHidden,
    OpenToNew,
    DoubtfulQuery,
}

impl FindingId {
    pub fn name(self) -> &'static str {
        match self {
            Self::WeakMask => "weak-mask",
            Self::FilterPassesAll => "filter-passes-all",
            Self::RuleReadsRestricted => "rule-reads-restricted",
            Self::UnfilteredChild => "unfiltered-child",
            Self::BareOuterName => "bare-outer-name",
            Self::KeyWithheldOnOneSide => "key-withheld-on-one-side",
            Self::SharedPseudonyms => "shared-pseudonyms",
            Self::SmallGroup => "small-group",
            Self::ViewBypassed => "view-bypassed",
            Self::CopiedByTrigger => "copied-by-trigger",
            Self::SensitiveColumn => "sensitive-column",
            Self::ViewOnMasked => "view-on-masked",
            Self::UnexpectedlyHidden => "unexpectedly-hidden",
            Self::OpenToNew => "open-to-new",
            Self::DoubtfulQuery => "doubtful-query",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: FindingId,
    /// `*` for all tables.
    pub table: String,
    pub column: Option<String>,
    /// What could go wrong, as a clause that follows the subject.
    pub risk: String,
    /// How to mend it, as a sentence.
    pub cure: String,
    /// The policy's key that it is nearest to.
    pub key: Vec<String>,
}

impl Finding {
    pub fn subject(&self) -> String {
        self.column.as_ref().map_or(self.table.clone(), |column| format!("{}.{column}", self.table))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// The gravest kinds first.
    pub found: Vec<Finding>,
    /// The tables of which only some rows were looked at.
    pub sampled: Vec<String>,
    /// The tables on some row of which a rule or a view fails.
    pub failing: Vec<String>,
    /// Whether one of those has a mask, a row filter or the policy's own SQL.
    pub has_failing_rule: bool,
    /// How many tables are hidden only because the policy does not name them.
    pub unnamed_tables: usize,
}

/// Each the name of a check, and the part of a query that it doubts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Doubts {
    pub doubts: Vec<(String, String)>,
}

/// How a test's rows differ from those expected.
#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub difference: Option<String>,
}

/// A starting policy.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    pub tables: Vec<DraftTable>,
    pub sampled: Vec<String>,
    pub database_bytes: u64,
    /// The type of the variable `tenant`, if a table has the column that was asked for.
    pub tenant_type: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DraftTable {
    pub name: String,
    /// Why, if it is.
    pub left_out: Option<String>,
    /// Another table follows it, so it keeps its filter even if it is left out.
    pub is_followed: bool,
    pub rows: Option<String>,
    /// Each a parent, and the columns that lead to it unless those are its only declared key.
    pub follows: Vec<(String, Vec<String>)>,
    /// Empty for a view or a virtual table, which is shown or left out whole.
    pub columns: Vec<DraftColumn>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DraftColumn {
    pub name: String,
    /// Why, if it is.
    pub left_out: Option<String>,
    /// The kind for its pseudonyms, which the columns that a foreign key joins have in common.
    pub kind: String,
}
