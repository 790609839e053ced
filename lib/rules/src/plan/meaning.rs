//! Decides whether a rule or a view means the same on what the agent sees as on the real tables.
//!
//! SQLite does not fail on a name that is gone. It looks in the outer query, joins on fewer columns or counts
//! other results, and a row filter could then let every row through. The tree tells which columns a statement
//! needs, and SQLite's authorizer must agree as far as it can hear. Any doubt is an objection.
//!
//! Hiding also serves views and masks as tables, which have other affinities (`affinity.rs`) and rowids (`rowids.rs`).

use std::collections::{BTreeMap, HashMap};

use shop_sql_sqlite::{
    connection::{Author, ColumnsRead},
    error::{Result, SqliteMessage, or_sql_error},
};
use shop_sql_syntax::{
    Unreadable, all_names,
    names::{quote, typed},
    tree::{Column, Expr, Naming, Op, Tree},
};

use super::{
    affinity::{ColumnName, Operand, changed_comparison},
    data::{Entry, Exposure},
    operands::Operands,
    relations::{Expand, Relations},
    rowids::{DoubtfulRowid, doubtful_rowid},
    rule_sql::{helper_name, is_plain, query_name},
    stand_ins::missing_view,
};

pub struct Meaning {
    pub tree: Tree,
    /// Of its results on the real tables, each with whether a `*` gives it only there.
    pub results: Vec<(String, bool)>,
    /// How each of those results compares.
    pub(super) operands: Vec<Operand>,
}

pub enum Objection {
    /// In SQLite's words.
    Invalid(String),
    Unreadable(String),
    NeedsHidden {
        table: String,
        column: String,
    },
    /// A comparison with this computed column could give another answer than on the real tables.
    ComparesDifferently(ColumnName),
    MayMeanRowid(DoubtfulRowid),
}

impl Relations<'_> {
    /// `own` is the view whose mask or filter `query` holds, if any. `column_list` is that of a stored view.
    pub fn meaning(
        self,
        author: Author,
        column_list: &str,
        query: &str,
        own: Option<&Entry>,
    ) -> Result<std::result::Result<Meaning, Objection>> {
        let (names, heard) = match or_sql_error(self.rehearse(author, column_list, query, own))? {
            Ok(compiled) => compiled,
            Err(cause) => return Ok(Err(Objection::Invalid(cause))),
        };
        let tree = self
            .tree(query, Expand::Nothing)
            .map_err(|Unreadable(cause)| Objection::Unreadable(cause));
        Ok(tree.and_then(|tree| self.judged(tree, names, heard, !column_list.trim().is_empty())))
    }

    /// Compiles `query` on stand-ins that have all the real columns. Returns its results' names, and what it reads.
    pub fn rehearse(
        self,
        author: Author,
        column_list: &str,
        query: &str,
        own: Option<&Entry>,
    ) -> Result<(Vec<String>, ColumnsRead)> {
        let own_query =
            own.and_then(|view| Some((query_name(&view.name), empty_view(&view.query()?.columns))));
        self.set_empty_stand_ins(query, own_query, |entry| {
            match (entry.query(), entry.restriction()) {
                (Some(query), _) => query.real_columns.clone(),
                (None, rules) => rules
                    .iter()
                    .flat_map(|rules| &rules.columns)
                    .map(|(name, _)| name.clone())
                    .collect(),
            }
        })?;
        let name = quote(&helper_name("view"));
        let sql = format!("WITH {name} {column_list}\nAS ({query}\n) SELECT * FROM {name}");
        let (statement, heard) =
            self.connection.compile_noting_reads(author, &self.with_real_schema(&sql))?;
        Ok((statement.column_names().map(String::from).collect(), heard))
    }

    /// Puts a view without data in front of each table that `sql` could name and that the plan changes.
    pub fn set_empty_stand_ins(
        self,
        sql: &str,
        other: Option<(String, String)>,
        columns_of: impl Fn(&Entry) -> Vec<String>,
    ) -> Result<()> {
        let named = all_names(sql)
            .into_iter()
            .filter(is_plain)
            .filter_map(|table| self.plan.entry(&table.name));
        let stand_in = |entry: &Entry| match entry.exposure {
            Exposure::Whole | Exposure::Rebuilt => None,
            Exposure::Hidden(_) if !self.connection.is_attached() && !entry.is_policy_view => None,
            Exposure::Hidden(_) => Some((entry.name.clone(), missing_view(&entry.name))),
            Exposure::View(_) | Exposure::Restricted(_) => {
                Some((entry.name.clone(), empty_view(&columns_of(entry))))
            }
        };
        let views: BTreeMap<String, String> = named.filter_map(stand_in).chain(other).collect();
        if views.is_empty() {
            Ok(())
        } else {
            self.connection.set_temporary_views(&Vec::from_iter(views))
        }
    }

    fn judged(
        self,
        tree: Tree,
        names: Vec<String>,
        heard: ColumnsRead,
        results_are_counted: bool,
    ) -> std::result::Result<Meaning, Objection> {
        let outputs = &tree.root().arms[0].results;
        let is_lost =
            |node: &Expr| matches!(&node.op, Op::Unknown(name) if name.qualifier.is_some());
        if tree.is_approximate {
            return Err(Objection::Unreadable(
                "it has a join in parentheses with an alias, USING or NATURAL".into(),
            ));
        } else if outputs.len() != names.len() || tree.nodes().any(is_lost) {
            return Err(Objection::Unreadable(
                "not all of its names could be traced to their tables".into(),
            ));
        }
        let behind =
            |expr| Expr::column(expr).map(|column| tree.stored(column)).unwrap_or_default();
        let counted =
            outputs.iter().filter(|_| results_are_counted).flat_map(|output| behind(&output.expr));
        let place = |column: &Column| {
            Some((self.seen(&tree, column)?.name.clone(), tree.name_of(column).to_owned()))
        };
        // The arms of a UNION ALL stay in line only if they all lose the same places.
        let hidden_in =
            |expr| behind(expr).into_iter().find(|column| self.is_hidden(&tree, column));
        let out_of_line =
            tree.queries.iter().flat_map(|query| query.arms.windows(2)).flat_map(|arms| {
                let pairs = arms[0].results.iter().zip(&arms[1].results);
                pairs.filter_map(|(one, other)| hidden_in(&one.expr).xor(hidden_in(&other.expr)))
            });
        let needed = tree
            .needed()
            .into_iter()
            .chain(counted)
            .chain(out_of_line)
            .find(|column| self.is_hidden(&tree, column));
        // SQLite may name a hidden column only as often as a `*` stands for it.
        let results =
            tree.queries.iter().flat_map(|query| &query.arms).flat_map(|arm| &arm.results);
        let mut starred: HashMap<(String, String), usize> = HashMap::new();
        for column in results
            .filter(|output| output.naming == Naming::Star)
            .filter_map(|output| place(output.expr.column()?))
        {
            *starred.entry(column).or_default() += 1;
        }
        let is_unexplained = |read: &(String, String)| {
            let left = starred.entry(read.clone()).or_default();
            self.connection.is_attached()
                && !read.1.is_empty()
                && self.plan.entry(&read.0).is_some_and(|entry| entry.lacks(&read.1))
                && std::mem::replace(left, left.saturating_sub(1)) == 0
        };
        if let Some((table, column)) =
            needed.and_then(place).or_else(|| heard.into_iter().find(is_unexplained))
        {
            return Err(Objection::NeedsHidden { table, column });
        }
        if let Some(doubtful) = doubtful_rowid(self, &tree) {
            return Err(Objection::MayMeanRowid(doubtful));
        }
        let operands = Operands::new(self, &tree);
        if let Some(column) = changed_comparison(&tree, &operands) {
            return Err(Objection::ComparesDifferently(column));
        }
        let operands = operands.of_statement().to_vec();
        let is_hidden = outputs
            .iter()
            .map(|output| behind(&output.expr).iter().any(|column| self.is_hidden(&tree, column)));
        let results = names.into_iter().zip(is_hidden).collect();
        Ok(Meaning { tree, results, operands })
    }
}

impl Objection {
    /// For the author of a rule.
    pub fn with_its_cure(self) -> String {
        match self {
            Self::Invalid(cause) => match SqliteMessage::classify(&cause) {
                SqliteMessage::NoSuchFunction(name) if name.eq_ignore_ascii_case("pseudonym") => {
                    format!("{cause}. It needs a key: set secrets.key_file.")
                }
                SqliteMessage::NoSuchTable(_) => format!(
                    "{cause}. A plain name means what the agent sees, and unrestricted.NAME the real table."
                ),
                _ => format!("{}.", cause.trim_end_matches('.')),
            },
            Self::Unreadable(cause) => {
                format!("the server cannot tell what it means: {cause}. Write it more plainly.")
            }
            Self::NeedsHidden { table, column } => format!(
                "it needs {table}.{column}, which is hidden, and a plain name means what the agent sees. To read the real \
                 table, write unrestricted.{}.",
                typed(&table)
            ),
            Self::ComparesDifferently(ColumnName { table, column }) => format!(
                "it compares {table}.{column}, which is computed and has no type, so 2 and '2' could be equal on the real \
                 tables and differ here. Say how to compare it: write CAST({0} AS TEXT) or CAST({0} AS NUMERIC), in the \
                 comparison or around the column's definition.",
                typed(&column)
            ),
            Self::MayMeanRowid(DoubtfulRowid { name, table }) => format!(
                "{name} could mean the rowid of {table}, which hiding can add or take away. Write it as TABLE.{name}, with \
                 a name or an alias that only the intended table has."
            ),
        }
    }
}

fn empty_view(columns: &[String]) -> String {
    let nulls: Vec<String> =
        columns.iter().map(|name| format!("NULL AS {}", quote(name))).collect();
    format!("AS SELECT {}", nulls.join(", "))
}
