//! Reads SQLite's plan for a query that has been printed from a draft.
//!
//! SQLite does not promise the wording of its plans, so the differential test must pass for each new
//! version of it. Most of what is read here only decides whether a plan pays. But a loop's `Access`, and
//! whether two plans have the same loops, also tell whether rows keep their order and their errors.

use shop_sql_syntax::tree::{QueryTree, SourceId};

use crate::editing::sources_of_query;

/// What SQLite's plan for a query says.
pub struct Plan {
    /// The loops over tables and subqueries, the outermost first.
    pub loops: Vec<Loop>,
    /// The lines of the loops that have no alias of the draft. Such a loop reads a table inside a view
    /// that the draft has not written out, as under live hiding.
    other_loops: Vec<String>,
    /// The sources that get a Bloom filter, which saves most look-ups of rows that would not pass.
    pub bloom_filtered: Vec<SourceId>,
    /// Whether the outermost query sorts its rows to group them, or to count distinct values.
    pub sorts_to_aggregate: bool,
    /// Whether any query in the plan does so.
    pub sorts_to_aggregate_anywhere: bool,
    /// Whether the outermost query finds its distinct rows by a b-tree of its own.
    pub has_b_tree_for_distinct: bool,
    /// Whether the outermost query sorts its result, and so needs all of it for its first row.
    pub sorts_result: bool,
}

/// One loop of a plan.
#[derive(PartialEq)]
pub struct Loop {
    /// The source that the loop reads.
    pub source: SourceId,
    /// Whether the loop belongs to the outermost query.
    pub is_outermost_query: bool,
    /// The b-tree through which the loop finds its rows.
    pub access: Access,
    /// The columns by which rows are looked up. A loop without any reads the whole source.
    pub key_columns: Vec<String>,
    /// Whether the loop reads all the rows before, or all those after, some rowid.
    pub is_open_range: bool,
}

/// The b-tree through which a loop finds its rows.
#[derive(PartialEq)]
pub enum Access {
    /// The table itself, by rowid.
    Table,
    /// A stored index. Unless it covers the query, each entry needs a look-up in the table too.
    Index { name: String, is_covering: bool },
    /// An index that SQLite builds for this query.
    AutomaticIndex,
    /// Anything else, such as a virtual table.
    Other,
}

/// Returns the alias that a draft gives to a source.
pub fn alias_of(source: SourceId) -> String {
    format!("s{source}")
}

/// Returns the source that has this alias in a draft.
pub fn source_of_alias(alias: &str) -> Option<SourceId> {
    alias.strip_prefix('s')?.parse().ok()
}

impl Plan {
    /// Reads the lines of a plan, each of which is indented by its depth.
    pub fn parse(lines: &[String]) -> Self {
        let is_aggregate_sort = |line: &str| {
            matches!(line, "USE TEMP B-TREE FOR GROUP BY" | "USE TEMP B-TREE FOR count(DISTINCT)")
        };
        let bloom_filtered = lines.iter().filter_map(|line| {
            source_of_alias(line.strip_prefix("BLOOM FILTER ON ")?.split(' ').next()?)
        });
        let other_loops = lines.iter().map(|line| line.trim_start()).filter(|line| {
            (line.starts_with("SCAN ") || line.starts_with("SEARCH "))
                && Loop::parse(line).is_none()
        });
        Self {
            loops: lines.iter().filter_map(|line| Loop::parse(line)).collect(),
            other_loops: other_loops.map(str::to_owned).collect(),
            bloom_filtered: bloom_filtered.collect(),
            sorts_to_aggregate: lines.iter().any(|line| is_aggregate_sort(line)),
            sorts_to_aggregate_anywhere: lines
                .iter()
                .any(|line| is_aggregate_sort(line.trim_start())),
            has_b_tree_for_distinct: lines
                .iter()
                .any(|line| line == "USE TEMP B-TREE FOR DISTINCT"),
            sorts_result: lines.iter().any(|line| line == "USE TEMP B-TREE FOR ORDER BY"),
        }
    }

    /// Returns whether two plans read their rows in the same way and order.
    pub fn has_same_loops_as(&self, other: &Self) -> bool {
        self.loops == other.loops && self.other_loops == other.other_loops
    }

    /// Returns whether the plan's only loop reads all the rows of its source.
    pub fn is_one_scan(&self) -> bool {
        matches!(&self.loops[..], [only] if only.is_full_scan()) && self.other_loops.is_empty()
    }

    /// Returns the position of the first loop that reads `source`.
    pub fn position_of(&self, source: SourceId) -> Option<usize> {
        self.loops.iter().position(|found| found.source == source)
    }

    /// Returns the first loop over each of these sources, in the plan's order.
    pub fn first_loops_over(&self, sources: &[SourceId]) -> Vec<&Loop> {
        let mut positions: Vec<usize> =
            sources.iter().filter_map(|&source| self.position_of(source)).collect();
        positions.sort_unstable();
        positions.into_iter().map(|position| &self.loops[position]).collect()
    }

    /// Returns the positions, in order, of the loops that give a source's rows to its join. That is
    /// the source's own loop, unless it is a subquery that SQLite has merged into the join.
    pub fn positions_for(&self, tree: &QueryTree, source: SourceId) -> Vec<usize> {
        if let Some(position) = self.position_of(source) {
            return vec![position];
        }
        let Some(query) = tree.sources[source].query else { return Vec::new() };
        let mut positions: Vec<usize> = sources_of_query(&tree.queries[query])
            .flat_map(|inner| self.positions_for(tree, inner))
            .collect();
        positions.sort_unstable();
        positions
    }
}

impl Loop {
    /// Returns whether two loops, in any plans, read one source's rows in the same way and order.
    pub fn reads_like(&self, other: &Self) -> bool {
        (self.source, &self.access, &self.key_columns)
            == (other.source, &other.access, &other.key_columns)
    }

    /// Returns whether the loop reads its whole source each time that it runs.
    pub fn is_full_scan(&self) -> bool {
        self.key_columns.is_empty()
    }

    /// Parses a line such as `SEARCH s2 USING COVERING INDEX by_day (shop=? AND day>?)`.
    fn parse(line: &str) -> Option<Self> {
        let text = line.trim_start();
        let text = text.strip_prefix("SCAN ").or_else(|| text.strip_prefix("SEARCH "))?;
        let text = text.strip_suffix(" LEFT-JOIN").unwrap_or(text);
        let (alias, rest) = text.split_once(' ').unwrap_or((text, ""));
        let rest = rest.strip_prefix("EXISTS").unwrap_or(rest).trim_start();
        let (method, keys) = match rest.strip_suffix(')') {
            Some(unclosed) => unclosed.rsplit_once(" (")?,
            None => (rest, ""),
        };
        let access = if method.is_empty() || method == "USING INTEGER PRIMARY KEY" {
            Access::Table
        } else if let Some(name) = method.strip_prefix("USING INDEX ") {
            Access::Index { name: name.into(), is_covering: false }
        } else if let Some(name) = method.strip_prefix("USING COVERING INDEX ") {
            Access::Index { name: name.into(), is_covering: true }
        } else if method.starts_with("USING AUTOMATIC ") {
            Access::AutomaticIndex
        } else {
            Access::Other
        };
        let mut key_columns: Vec<String> = keys
            .split(" AND ")
            .filter(|key| !key.is_empty())
            .map(|key| key.trim_end_matches(['?', '=', '<', '>']).to_owned())
            .collect();
        key_columns.dedup();
        Some(Self {
            source: source_of_alias(alias)?,
            is_outermost_query: !line.starts_with(' '),
            access,
            key_columns,
            is_open_range: matches!(keys, "rowid<?" | "rowid>?"),
        })
    }
}
