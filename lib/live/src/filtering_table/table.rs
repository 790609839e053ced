//! The filtering table of one table or view: its declaration, and the scans, statements and join
//! indexes that it keeps.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use rusqlite::ffi;
use shop_sql_rules::plan::{MAX_COLUMNS, VisibleTableSql, reserved_name_for};
use shop_sql_sqlite::{
    catalog::Affinity,
    connection::{CodeResult, RawValue, RuleStatement},
};
use shop_sql_syntax::names::quote_name;

use shop_sql_sqlite::connection::ColumnDeclaration;

use super::{
    condition::{ConditionForm, ConditionOperator, OfferedCondition},
    join_index::JoinIndex,
    request::{ScanRequest, can_push_down},
    scan::{FilteringTableScan, ScanProposal, propose_scan},
    seek::{VisibleIndex, visible_indexes},
};

/// The most planned scans that a filtering table keeps between calls, so that a repeated look-up
/// compiles nothing anew.
const MAX_SCANS_KEPT: usize = 64;
/// The most compiled statements that a filtering table keeps while no cursor uses them.
const MAX_IDLE_STATEMENTS: usize = 16;

/// A function that compiles SQL with the rights of the policy's rules, which may read the real
/// tables.
pub type RuleCompiler<'a> = &'a dyn Fn(&str) -> CodeResult<RuleStatement>;

/// The virtual table through which live hiding reads one table or view with rules.
pub struct FilteringTable {
    /// The pieces of SQL that select the visible rows and columns.
    pub(super) visible_table: VisibleTableSql,
    /// The table's rowid and indexes, as far as the agent may know of them.
    indexes: Vec<VisibleIndex>,
    /// The affinity of each of the filtering table's columns.
    affinities: Vec<Affinity>,
    /// The number of rows that SQLite's planner is told that the table has.
    estimated_rows: f64,
    /// The most memory that one join index may take.
    pub(super) max_join_index_bytes: usize,
    /// The scans that have been planned. SQLite refers to a scan by its position in this list.
    scans: RefCell<Vec<Rc<FilteringTableScan>>>,
    /// The compiled statements that no cursor is using, oldest first.
    idle_statements: RefCell<Vec<FilteringTableStatement>>,
    /// For each scan that this call has probed without a real index, whether a join index has been
    /// built.
    pub(super) join_indexes: RefCell<HashMap<JoinIndexKey, JoinIndexState>>,
    /// Whether the filtering table's own query is being compiled or stepped. A rule that reaches
    /// the filtering table meanwhile is circular.
    is_running_own_query: Cell<bool>,
    /// Whether the statement that is being compiled may have an `IN` with a row value or a
    /// `COLLATE`. SQLite offers such an `IN` in a misleading form, so the filtering table then
    /// takes no list and no equality with a varying value.
    may_meet_unsafe_list: Rc<Cell<bool>>,
}

/// A planned scan of a filtering table, with the number by which SQLite refers to it.
#[derive(Clone)]
pub struct NumberedScan {
    /// The scan's position in the filtering table's list of planned scans.
    pub number: usize,
    /// What the filtering table's own query selects, tests and sorts by.
    pub scan: Rc<FilteringTableScan>,
}

/// A filtering table's own compiled query, with what it was compiled for.
pub struct FilteringTableStatement {
    /// The number of the scan that the statement carries out.
    scan_number: usize,
    /// The form that each of the scan's conditions has in the statement.
    condition_forms: Vec<ConditionForm>,
    /// The compiled SQLite statement, which reads the real table with a rule's rights.
    pub statement: RuleStatement,
}

/// What identifies a join index within one call: a scan, and the values of that scan's constant
/// conditions.
#[derive(PartialEq, Eq, Hash)]
pub struct JoinIndexKey {
    /// The number of the scan whose rows the join index holds.
    pub scan_number: usize,
    /// The values of the scan's constant conditions, encoded one after the other.
    pub encoded_constants: Vec<u8>,
}

/// Whether a filtering table has built a join index for a scan that is probed without a real index.
#[derive(Clone)]
pub enum JoinIndexState {
    /// The scan has been probed once and may never be again, so no join index has been built yet.
    ProbedOnce,
    /// The join index has been built, and serves each further probe.
    Built(Rc<JoinIndex>),
    /// The visible rows do not fit in a join index, so every probe reads the table.
    TooLarge,
}

impl FilteringTableStatement {
    /// Whether this statement carries out the scan with this number, with its conditions in these
    /// forms.
    pub fn is_compiled_for(&self, scan_number: usize, forms: &[ConditionForm]) -> bool {
        self.scan_number == scan_number && self.condition_forms == forms
    }
}

impl FilteringTable {
    /// Makes the filtering table for a table or view with this `shape`. SQLite does not know of it
    /// until it is registered.
    pub fn new(
        mut shape: VisibleTableSql,
        estimated_rows: f64,
        max_join_index_bytes: usize,
        may_meet_unsafe_list: Rc<Cell<bool>>,
    ) -> Self {
        // Columns that cannot be computed go first, since only of the first 63 does SQLite say
        // whether a query uses them. The temporary view in front of the filtering table restores
        // the real order.
        shape.columns.sort_by_key(|column| column.read_error.is_none());
        if shape.columns.len() + shape.stored_key.len() > MAX_COLUMNS {
            // There is no room for the key, so rows are counted as a view's are.
            shape.stored_key.clear();
            shape.is_sorted_by_values = true;
        }
        let affinities =
            shape.columns.iter().map(|column| Affinity::from_declared_type(&column.affinity_type));
        Self {
            indexes: visible_indexes(&shape),
            affinities: affinities.collect(),
            visible_table: shape,
            estimated_rows,
            max_join_index_bytes,
            scans: RefCell::default(),
            idle_statements: RefCell::default(),
            join_indexes: RefCell::default(),
            is_running_own_query: Cell::new(false),
            may_meet_unsafe_list,
        }
    }

    /// The `CREATE TABLE` statement that tells SQLite the filtering table's columns.
    ///
    /// It includes the real key, which SQLite needs to tell rows apart for `OR` and `RIGHT JOIN`.
    /// The key's columns have names that the agent cannot write, and the temporary view in front of
    /// the filtering table does not select them.
    pub(super) fn declaration_sql(&self) -> String {
        let mut columns = Vec::new();
        for column in &self.visible_table.columns {
            let name = quote_name(&column.declaration.name);
            let declared_type = type_for_declaration(&column.affinity_type);
            let not_null =
                if column.declaration.not_null && !column.is_masked { "NOT NULL" } else { "" };
            columns.push(format!("{name} {declared_type} {not_null} COLLATE {}", column.collation));
        }
        if self.visible_table.stored_key.is_empty() {
            return format!("CREATE TABLE x ({})", columns.join(", "));
        }
        let mut key_names = Vec::new();
        for position in 0..self.visible_table.stored_key.len() {
            let name = quote_name(&reserved_name_for(&position.to_string()));
            columns.push(format!("{name} HIDDEN"));
            key_names.push(name);
        }
        format!(
            "CREATE TABLE x ({}, PRIMARY KEY ({})) WITHOUT ROWID",
            columns.join(", "),
            key_names.join(", ")
        )
    }

    /// The declared type and the collation of a column, if this is the filtering table `table_name`.
    pub(crate) fn column_declaration(
        &self,
        table_name: &str,
        column_name: &str,
    ) -> Option<ColumnDeclaration> {
        if table_name != reserved_name_for(&self.visible_table.name) {
            return None;
        }
        let mut columns = self.visible_table.columns.iter();
        let column = columns.find(|column| column.declaration.name == column_name)?;
        Some(ColumnDeclaration {
            declared_type: type_for_declaration(&column.affinity_type).to_string(),
            collation: column.collation.trim_matches('"').to_owned(),
        })
    }

    /// Whether `condition` certainly means what SQLite says. It may not if it could come from an
    /// `IN` with a row value or a `COLLATE`.
    pub(super) fn can_trust_condition(&self, condition: &OfferedCondition) -> bool {
        let could_come_from_list = match condition.operator {
            ConditionOperator::In => true,
            ConditionOperator::Equal => !condition.is_constant,
            _ => false,
        };
        !(could_come_from_list && self.may_meet_unsafe_list.get())
    }

    /// SQLite's own error message, if `request` uses a column that cannot be computed. The agent
    /// may read that message, since no rule is to blame.
    pub(super) fn unreadable_column_error(&self, request: &ScanRequest) -> Option<&str> {
        for (position, column) in self.visible_table.columns.iter().enumerate() {
            if request.uses_column(position) && column.read_error.is_some() {
                return column.read_error.as_deref();
            }
        }
        None
    }

    /// Plans a scan for `request` and keeps it. Returns the proposal, and the number by which the
    /// scan can be found again.
    pub(super) fn plan_scan(&self, request: &ScanRequest) -> (ScanProposal, usize) {
        let proposal =
            propose_scan(&self.visible_table, &self.indexes, self.estimated_rows, request);
        let mut scans = self.scans.borrow_mut();
        if let Some(number) = scans.iter().position(|known| *known == proposal.scan) {
            return (proposal, number);
        }
        scans.push(Rc::clone(&proposal.scan));
        (proposal, scans.len() - 1)
    }

    /// Finds the scan that was planned under this number.
    pub(super) fn find_scan(&self, number: usize) -> CodeResult<NumberedScan> {
        let scan = self.scans.borrow().get(number).cloned().ok_or(ffi::SQLITE_INTERNAL)?;
        Ok(NumberedScan { number, scan })
    }

    /// Chooses the form in which `condition`, with this `value`, goes into the filtering table's
    /// own query.
    pub(super) fn condition_form(
        &self,
        condition: &OfferedCondition,
        value: RawValue,
    ) -> CodeResult<ConditionForm> {
        if !can_push_down(&self.visible_table, condition.column) {
            return Ok(ConditionForm::Omitted);
        }
        condition.safe_form(self.affinities[condition.column], value)
    }

    /// Frees the filtering table's join indexes. Call this at the end of each call, since the data
    /// may then change.
    pub fn forget_join_indexes(&self) {
        self.join_indexes.take();
    }

    /// Whether the filtering table has planned more scans than it should keep between calls.
    pub fn has_too_many_scans(&self) -> bool {
        self.scans.borrow().len() > MAX_SCANS_KEPT
    }

    /// Forgets the filtering table's scans and statements. Call this on all filtering tables or
    /// none, since one filtering table's statement can hold the number of another filtering table's
    /// scan.
    pub fn forget_scans(&self) {
        self.scans.take();
        self.finalize_idle_statements();
    }

    /// Frees the compiled statements that no cursor is using.
    pub(super) fn finalize_idle_statements(&self) {
        self.idle_statements.take();
    }

    /// Runs `work`, which compiles or steps the filtering table's own query. Fails if such work is
    /// already under way, which means that the table's rules lead back to the table.
    pub(super) fn unless_reentered<T>(
        &self,
        work: impl FnOnce() -> CodeResult<T>,
    ) -> CodeResult<T> {
        if self.is_running_own_query.get() {
            return Err(ffi::SQLITE_ERROR);
        }
        self.is_running_own_query.set(true);
        let result = work();
        self.is_running_own_query.set(false);
        result
    }

    /// Returns a statement that carries out a scan with its conditions in these `forms`. An idle
    /// statement is used if one fits, and otherwise a new one is compiled.
    pub(super) fn take_statement(
        &self,
        NumberedScan { number, scan }: &NumberedScan,
        forms: &[ConditionForm],
        compile: RuleCompiler,
    ) -> CodeResult<FilteringTableStatement> {
        let idle_position = self
            .idle_statements
            .borrow()
            .iter()
            .position(|idle| idle.is_compiled_for(*number, forms));
        if let Some(position) = idle_position {
            return Ok(self.idle_statements.borrow_mut().remove(position));
        }
        let sql = self.scan_sql(scan, forms);
        let statement = self.unless_reentered(|| compile(&sql))?;
        Ok(FilteringTableStatement {
            scan_number: *number,
            condition_forms: forms.into(),
            statement,
        })
    }

    /// Writes the filtering table's own query for `scan`, with the scan's conditions in these
    /// `forms`.
    fn scan_sql(&self, scan: &FilteringTableScan, forms: &[ConditionForm]) -> String {
        let mut conditions = Vec::new();
        for (taken, &form) in scan.conditions.iter().zip(forms) {
            let column = &self.visible_table.columns[taken.condition.column];
            conditions.extend(taken.condition.to_sql(&column.value_sql, form));
        }
        let mut results: Vec<&str> = scan.results.expressions.iter().map(String::as_str).collect();
        if results.is_empty() {
            results.push("1");
        }
        self.visible_table.select_visible_rows(&results, &conditions, &scan.order)
    }

    /// Takes back a statement that a cursor has finished with, and keeps it for later use.
    pub(super) fn return_statement(&self, mut returned: FilteringTableStatement) {
        returned.statement.reset();
        let mut idle = self.idle_statements.borrow_mut();
        let mut evicted = None;
        if idle.len() == MAX_IDLE_STATEMENTS {
            evicted = Some(idle.remove(0));
        }
        idle.push(returned);
        // Finalizing a statement can call back into a filtering table, so the list must not be
        // borrowed meanwhile.
        drop(idle);
        drop(evicted);
    }
}

/// The quoted type with which a filtering table declares a column, so that the column gets the
/// affinity of `affinity_type`. The word `hidden` is left out, since in a virtual table's
/// declaration it would hide the column.
fn type_for_declaration(affinity_type: &str) -> String {
    if affinity_type.is_empty() {
        return String::new();
    }
    let words: Vec<&str> =
        affinity_type.split(' ').filter(|word| !word.eq_ignore_ascii_case("hidden")).collect();
    let remaining = words.join(" ");
    if remaining.is_empty() { "NUMERIC".into() } else { quote_name(&remaining) }
}
