//! The state of one query's planning, which each kind of plan adds to.

use std::sync::Arc;

use shop_sql_sqlite::connection::{TemporaryRows, TemporaryTable, TemporaryTableDefinition};
use shop_sql_syntax::tree::SourceId;

use crate::{
    draft::Draft,
    sampling::SampledTable,
    session::Session,
    steps::{Plan, source_of_alias},
};

/// How a query is to be planned.
#[derive(Clone, Copy)]
pub struct PlanOptions {
    /// How much of the result the caller will read.
    pub demand: Demand,
    /// The most memory that the plan's tables may take together.
    pub max_bytes: usize,
    /// On what grounds plans are chosen.
    pub choice: Choice,
}

/// On what grounds plans are chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// A plan is used if samples and trials show that it pays.
    Measured,
    /// No row is read to choose a plan, so rows that the agent may not see cannot affect the choice.
    /// Rows are then only hashed where SQLite would sort them.
    ByShape,
    /// Each plan is used wherever it is safe. Tests force plans, so that small tables are enough to
    /// compare them with plain SQLite.
    Forced {
        /// Whether an index that could hold either rowids or a copy of the rows holds the copy.
        prefers_copies: bool,
    },
}

/// How much of a query's result the caller will read.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    /// A page of rows. A query that SQLite can answer row by row is best left to it.
    FirstRows,
    /// Every row.
    AllRows,
}

/// A query that is being rewritten, and the temporary tables that it reads so far.
pub struct Planner<'a> {
    pub session: Session<'a>,
    pub draft: Draft,
    pub options: PlanOptions,
    /// Whether tables get their rows. They stay empty if the plan is only explained.
    pub fills_tables: bool,
    /// How much memory further tables may take.
    pub bytes_left: usize,
    /// The temporary tables so far.
    pub tables: Vec<TemporaryTable<'a>>,
    /// The lines that say how the tables are filled, if the plan is only explained.
    pub explanation: Vec<String>,
}

impl<'a> Planner<'a> {
    /// Starts to plan a draft that has no changes yet.
    pub fn new(
        session: Session<'a>,
        draft: Draft,
        options: PlanOptions,
        fills_tables: bool,
    ) -> Self {
        Self {
            session,
            draft,
            options,
            fills_tables,
            bytes_left: options.max_bytes,
            tables: Vec::new(),
            explanation: Vec::new(),
        }
    }

    /// Returns whether each plan is used wherever it is safe, even if it does not pay.
    pub fn is_forced(&self) -> bool {
        matches!(self.options.choice, Choice::Forced { .. })
    }

    /// Opens a source for sampling. Returns `None` unless it is a stored table that has a rowid.
    pub fn sampled_table(&self, source: SourceId) -> Option<SampledTable<'_>> {
        let (name, columns) = self.draft.stored_table(source)?;
        SampledTable::open(&self.session, name, columns)
    }

    /// Returns SQLite's plan for a query that has been printed from the draft.
    pub fn sqlite_plan(&self, query_sql: &str) -> Option<Plan> {
        let lines = self.session.database.plan_lines(&self.draft.statement_around(query_sql))?;
        Some(Plan::parse(&lines))
    }

    /// Returns the lines of SQLite's plan for a statement, with the names that the agent wrote in
    /// place of the draft's aliases.
    pub fn readable_plan_lines(&self, statement_sql: &str) -> Option<Vec<String>> {
        let mut lines = self.session.database.plan_lines(statement_sql)?;
        for line in &mut lines {
            let mut words: Vec<&str> = line.split(' ').collect();
            let alias = words.iter().enumerate().find_map(|(position, word)| {
                Some((position, self.draft.written_names.get(source_of_alias(word)?)?))
            });
            if let Some((position, written_name)) = alias {
                words[position] = written_name;
                *line = words.join(" ");
            }
        }
        Some(lines)
    }

    /// Adds a temporary table that takes `bytes` of memory, and returns its name.
    pub fn add_table(
        &mut self,
        columns: Vec<String>,
        argument_count: usize,
        rows: Arc<dyn TemporaryRows>,
        bytes: usize,
    ) -> Option<String> {
        let name = format!("shop_sql_table_{}", self.tables.len());
        // A stored table of that name would be read in place of the temporary one.
        if self.session.database.compile(&format!("SELECT 1 FROM {name}")).is_some() {
            return None;
        }
        let definition =
            TemporaryTableDefinition { name: name.clone(), columns, argument_count, rows };
        self.tables.push(self.session.database.add_temporary_table(definition)?);
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        Some(name)
    }

    /// Adds to the explanation a heading, and under it the steps of the statement that fills a table.
    pub fn explain_filling(&mut self, heading: String, statement_sql: &str) {
        if self.fills_tables {
            return;
        }
        let lines = self.readable_plan_lines(statement_sql).unwrap_or_default();
        self.explanation.push(heading);
        self.explanation.extend(lines.iter().map(|line| format!("  {line}")));
    }
}
