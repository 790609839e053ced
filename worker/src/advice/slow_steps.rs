//! The hint for a query that ran out of time: which step of its plan is the likely cause.
//!
//! The hint rests only on the lines that `explain_query` gives. Those say what is repeated, but not
//! how often, so a step that repeats work is blamed before one that runs once. No advice speaks of
//! an index, since the agent cannot make one.

use shop_sql_messages::failure::truncate_with_mark;

/// The most bytes of a step that a hint quotes.
const MAX_QUOTED_STEP_BYTES: usize = 200;
/// The spaces by which a step is indented beyond the step that it is a part of.
const INDENT_WIDTH: usize = 2;

/// A way in which a step can be slow. The likeliest cause of a time-out comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slowness {
    ScanInCorrelatedSubquery,
    ScanInJoin,
    Recursion,
    RepeatedRange,
    Sort,
    SingleScan,
    LookUp,
}

impl Slowness {
    /// What a step of this kind does, and what to change. It follows the quoted step.
    fn explanation(self) -> &'static str {
        match self {
            Self::ScanInCorrelatedSubquery => {
                "reads all its rows again for each row outside its correlated subquery. Compute \
                 the subquery once, with GROUP BY or a window function, and join to that."
            }
            Self::ScanInJoin => {
                "reads all its rows again for each row of the tables before it, as in a cross \
                 join. Join it by = between plain columns, or filter or aggregate each side first."
            }
            Self::Recursion => {
                "repeats until it finds no new row. Check that the recursion has an end, and use \
                 UNION or a limit on the depth if the data can have cycles."
            }
            Self::RepeatedRange => {
                "reads a range of rows for each outer row. Add an = condition, or use a window \
                 function for a running total or a rank."
            }
            Self::Sort => "sorts every row that reaches it. Filter first, or sort fewer columns.",
            Self::SingleScan => {
                "reads all its rows. Compute less for each row, or ask for a part of the rows."
            }
            Self::LookUp => "may find very many rows. Narrow its condition, or aggregate earlier.",
        }
    }
}

/// One line of a query's plan.
#[derive(Clone, Copy)]
struct PlanStep<'a> {
    /// How many steps this one is nested in.
    depth: usize,
    text: &'a str,
}

impl<'a> PlanStep<'a> {
    fn from_line(line: &'a str) -> Self {
        let text = line.trim_start_matches(' ');
        Self { depth: (line.len() - text.len()) / INDENT_WIDTH, text }
    }

    /// Whether the step is a loop over the rows of a table, a subquery or a function.
    fn is_loop(self) -> bool {
        let starts_loop =
            ["SCAN ", "SEARCH ", "MULTI-INDEX OR"].iter().any(|start| self.text.starts_with(start));
        starts_loop && self.text != "SCAN CONSTANT ROW"
    }

    /// Whether the step reads all the rows of its source. SQLite calls a scan for `min` or `max` a
    /// search, and calls every read of a virtual table a scan.
    fn is_full_scan(self) -> bool {
        if self.text.starts_with("SEARCH ") {
            return !self.text.contains(" USING ") && !self.text.contains('?');
        }
        self.is_loop() && self.text.starts_with("SCAN ") && !self.text.contains(" VIRTUAL TABLE ")
    }

    /// Whether the step finds its rows only by `<` or `>`.
    fn is_range_search(self) -> bool {
        (self.text.contains(">?") || self.text.contains("<?")) && !self.text.contains("=?")
    }
}

/// Returns the hint for a query with this plan that ran out of time, or `None` if no step of the
/// plan reads or sorts rows.
pub fn timeout_hint(plan: &[String]) -> Option<String> {
    let steps: Vec<PlanStep> = plan.iter().map(|line| PlanStep::from_line(line)).collect();
    let mut suspects = Vec::new();
    for (position, &step) in steps.iter().enumerate() {
        if let Some(slowness) = slowness_of(step, &steps[..position]) {
            suspects.push((slowness, step.text));
        }
    }
    let &(slowness, step) = suspects.iter().min_by_key(|(slowness, _)| *slowness)?;
    let mut hint = format!(
        "The likely cause is the plan's step \"{}\", which {}",
        truncate_with_mark(step, MAX_QUOTED_STEP_BYTES),
        slowness.explanation()
    );
    // A plan does not show whether a recursion ends, so one is always worth a mention.
    let has_recursion = suspects.iter().any(|(slowness, _)| *slowness == Slowness::Recursion);
    if has_recursion && slowness != Slowness::Recursion {
        hint += " Also check that the recursion has an end.";
    }
    Some(hint)
}

/// Returns the way in which a step can be slow, given the plan's steps before it.
fn slowness_of(step: PlanStep, earlier: &[PlanStep]) -> Option<Slowness> {
    if step.text == "RECURSIVE STEP" {
        return Some(Slowness::Recursion);
    }
    if step.text.starts_with("USE TEMP B-TREE ") {
        return Some(Slowness::Sort);
    }
    if !step.is_loop() {
        return None;
    }
    let is_correlated = is_in_correlated_subquery(step, earlier);
    let is_inner_loop = has_outer_loop(step, earlier);
    let slowness = if step.is_full_scan() && is_correlated {
        Slowness::ScanInCorrelatedSubquery
    } else if step.is_full_scan() && is_inner_loop {
        Slowness::ScanInJoin
    } else if step.is_range_search() && (is_correlated || is_inner_loop) {
        Slowness::RepeatedRange
    } else if step.is_full_scan() {
        Slowness::SingleScan
    } else {
        Slowness::LookUp
    };
    Some(slowness)
}

/// Whether a step is inside a loop of the same join that can give several rows. A join's loops are
/// listed at one depth, from the outermost to the innermost.
fn has_outer_loop(step: PlanStep, earlier: &[PlanStep]) -> bool {
    let same_select = earlier.iter().rev().take_while(|other| other.depth >= step.depth);
    same_select
        .filter(|other| other.depth == step.depth)
        .any(|other| other.is_loop() && !other.text.contains("(rowid=?)"))
}

/// Whether the nearest subquery around a step is run again for each outer row.
fn is_in_correlated_subquery(step: PlanStep, earlier: &[PlanStep]) -> bool {
    let mut depth = step.depth;
    for parent in earlier.iter().rev() {
        if parent.depth >= depth {
            continue;
        }
        depth = parent.depth;
        if parent.text.starts_with("CORRELATED ") {
            return true;
        }
        let parts_that_run_once = ["SCALAR SUBQUERY", "LIST SUBQUERY", "MATERIALIZE "];
        if parts_that_run_once.iter().any(|start| parent.text.starts_with(start)) {
            return false;
        }
    }
    false
}
