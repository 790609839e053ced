//! Notices lost values: text that a query uses as a number or a time, and that is not wholly one.
//!
//! SQLite reports no error for such a value. It reads `'NA'` as 0 and `'1,200'` as 1, and a date
//! function gives NULL. A check says in SQL what makes a value lost, and one probe looks for such
//! values among the rows that reach the expression: those that `WHERE` keeps, and that no `CASE`,
//! `FILTER`, `AND` or `OR` around the expression turns away.

use std::{ops::ControlFlow, ptr};

use shop_sql_sqlite::connection::lossy_text;
use shop_sql_syntax::tree::{Expr, ExprKind};

use super::{
    context::{CheckContext, ExprReplacement},
    probe_sql::{replace_with_true, short_literal_sql},
    probes::ProbeResult,
    readings::OtherReading,
    sites::{ExprSite, SelectSite, SqlClause},
};
use crate::advice::stored_as::SampledValue;

/// A probe stops once it has seen this many rows with a harmful value.
const MAX_HARMFUL_ROWS: usize = 500;
/// A probe keeps at most this many different values of each sort, so that common ones crowd out no rare
/// one.
const MAX_KEPT_VALUES: usize = 20;
/// A warning quotes at most this many values in one list, and a cure names at most this many.
const MAX_QUOTED_VALUES: usize = 3;
/// `short_literal_sql` cuts a literal to this many characters.
const MAX_LITERAL_CHARACTERS: usize = 60;
/// The conditions of only this many enclosing expressions are added to a probe.
const MAX_ENCLOSING_EXPRESSIONS: usize = 30;

/// What a probe for lost values asks of each row. Each field is SQL that could stand where the
/// examined expression does.
pub struct LossTest<'t> {
    /// The value that the query reads.
    pub value: &'t str,
    /// The condition under which that value is lost.
    pub is_lost: &'t str,
    /// The condition under which the loss can change the result.
    pub is_harmful: &'t str,
    /// What the query makes of the value.
    pub as_written: &'t str,
    /// What the cure would make of the value.
    pub as_cured: &'t str,
}

/// One lost value that a probe has found.
#[derive(PartialEq)]
pub struct LostValue {
    /// The value as a SQL literal, which may have been cut short.
    pub literal: String,
    /// What the query makes of the value, as a SQL literal.
    pub becomes: String,
    /// Whether the cure gives NULL for the value.
    pub is_left_out: bool,
    /// Whether the loss can change the result.
    pub is_harmful: bool,
}

/// The different lost values that a probe has found.
#[derive(Default)]
pub struct LostValues {
    /// The values, in the order of their first rows.
    pub values: Vec<LostValue>,
    /// Whether the probe read all its rows, so that there is no other such value.
    pub is_complete: bool,
}

impl LostValue {
    /// The value's text, without the quotes of its literal.
    pub fn text(&self) -> &str {
        self.literal.trim_matches('\'')
    }

    /// Whether the value has a digit, as `5+` does. Such a text says something of a number, which a
    /// word such as `NA` does not.
    pub fn has_digit(&self) -> bool {
        self.literal.contains(|character: char| character.is_ascii_digit())
    }

    /// Whether the value may be meant as a time, which a marker such as `''` or `NA` is not.
    pub fn may_be_time(&self) -> bool {
        !SampledValue::Text(self.text().into()).is_missing_marker()
    }

    /// Reads one row of the probe, which is a JSON array.
    fn from_json(json: &str) -> Option<Self> {
        let (literal, becomes, is_left_out, is_harmful): (String, String, u8, u8) =
            serde_json::from_str(json).ok()?;
        Some(Self { literal, becomes, is_left_out: is_left_out == 1, is_harmful: is_harmful == 1 })
    }
}

impl LostValues {
    /// Iterates over the values whose loss can change the result.
    pub fn harmful(&self) -> impl Iterator<Item = &LostValue> {
        self.values.iter().filter(|value| value.is_harmful)
    }

    /// Whether the loss of some value can change the result.
    pub fn has_harmful(&self) -> bool {
        self.harmful().next().is_some()
    }

    /// Iterates over the values for which the cure gives NULL.
    pub fn left_out(&self) -> impl Iterator<Item = &LostValue> {
        self.values.iter().filter(|value| value.is_left_out)
    }

    /// Says what became of the first harmful values, as in `'NA' as 0 and '5+' as 5`.
    pub fn describe_losses(&self) -> String {
        let losses = self.harmful().map(|value| format!("{} as {}", value.literal, value.becomes));
        list_in_words(losses.collect(), true)
    }

    /// Lists the values that the cure leaves out, as in `'NA' and '5+'`. Those with a digit come
    /// first, since they are the greater loss. Returns `None` if none was found.
    pub fn describe_left_out(&self) -> Option<String> {
        let mut values: Vec<&LostValue> = self.left_out().collect();
        values.sort_by_key(|value| !value.has_digit());
        let literals: Vec<String> = values.iter().map(|value| value.literal.clone()).collect();
        (!literals.is_empty()).then(|| list_in_words(literals, self.is_complete))
    }

    /// Applies `convert` to the SQL `value`, in a way that shows that the values which it cannot read
    /// are left out on purpose. So the cure draws no warning of its own. Only a value that
    /// `needs_consent` would draw one.
    pub fn conversion_with_consent(
        &self,
        value: &str,
        convert: &dyn Fn(&str) -> String,
        needs_consent: fn(&LostValue) -> bool,
    ) -> String {
        let unread: Vec<&LostValue> = self.left_out().filter(|lost| needs_consent(lost)).collect();
        let is_cut = |lost: &&LostValue| lost.literal.chars().count() >= MAX_LITERAL_CHARACTERS;
        let can_name_all =
            self.is_complete && unread.len() <= MAX_QUOTED_VALUES && !unread.iter().any(is_cut);
        if unread.is_empty() || can_name_all {
            return convert(&null_for_sql(value, unread));
        }
        let converted = convert(value);
        format!("iif({converted} IS NOT NULL, {converted})")
    }

    /// Keeps a value, unless it has been seen before or there are too many like it.
    fn add(&mut self, value: LostValue) {
        if self.values.contains(&value) {
            return;
        }
        let sort_of = |it: &LostValue| (it.is_harmful, it.is_left_out, it.has_digit());
        let alike = self.values.iter().filter(|kept| sort_of(kept) == sort_of(&value)).count();
        if alike < MAX_KEPT_VALUES {
            self.values.push(value);
        } else {
            self.is_complete = false;
        }
    }
}

/// Returns SQL that gives the SQL `value`, or NULL where that is one of `unwanted`.
pub fn null_for_sql<'v>(value: &str, unwanted: impl IntoIterator<Item = &'v LostValue>) -> String {
    let mut sql = value.to_owned();
    for lost in unwanted {
        sql = format!("nullif({sql}, {})", lost.literal);
    }
    sql
}

/// Joins the first `items` as in `a, b and c`. Unless the list `is_complete`, it says that there may
/// be more.
pub fn list_in_words(mut items: Vec<String>, is_complete: bool) -> String {
    if items.len() > MAX_QUOTED_VALUES {
        items.truncate(MAX_QUOTED_VALUES);
        items.push("others".into());
    } else if !is_complete {
        items.push("perhaps others".into());
    }
    match &items[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// Words what a cure does, as a sentence that follows a warning's evidence: which values it leaves
/// out, and what the query then gives. The text is empty if neither is known.
pub fn describe_cure(left_out: Option<String>, reading: &OtherReading) -> String {
    let value = match reading {
        OtherReading::Differs { value } => value.as_ref(),
        OtherReading::Same | OtherReading::Unknown => None,
    };
    match (left_out, value) {
        (Some(left_out), Some(value)) => {
            format!(". The other reading leaves out {left_out}, and gives {value}")
        }
        (Some(left_out), None) => format!(". The other reading leaves out {left_out}"),
        (None, Some(value)) => format!(". The other reading gives {value}"),
        (None, None) => String::new(),
    }
}

/// Adds `NULLS LAST` to the cure `fixed`, if it replaces a whole term of an ascending `ORDER BY`. The
/// values that the cure leaves out would otherwise come first.
pub fn nulls_last_if_sorted(site: &ExprSite, fixed: String) -> String {
    let mut order = site.scope.query.order.iter();
    let sorts_nulls_first = order.any(|sort| {
        site.is_same_node(&sort.expr) && !sort.descending && sort.nulls_first.is_none()
    });
    if sorts_nulls_first { format!("{fixed} NULLS LAST") } else { fixed }
}

/// Whether an expression is `x IS NULL` or `x IS NOT NULL`.
pub fn is_null_test(expr: &Expr) -> bool {
    matches!(expr.op, ExprKind::Infix("IS" | "IS NOT")) && expr.args[1].op == ExprKind::Null
}

/// Whether an expression's value comes from several rows, because it holds an aggregate or a window
/// function.
pub fn reads_several_rows(expr: &Expr) -> bool {
    expr.subexpressions().any(is_aggregate_or_window_call)
}

/// Whether an expression is itself the call of an aggregate or a window function.
pub fn is_aggregate_or_window_call(expr: &Expr) -> bool {
    expr.is_aggregate() || expr.as_call().is_some_and(|call| call.window.is_some())
}

impl CheckContext<'_> {
    /// Probes for the lost values of `operand`, among the rows that reach the expression `site`.
    pub fn find_lost_values(&self, site: &ExprSite, operand: &Expr, test: &LossTest) -> LostValues {
        let mut found = LostValues::default();
        if self.probes.is_exhausted() {
            return found;
        }
        let LossTest { value, is_lost, is_harmful, as_written, as_cured } = test;
        let description = format!(
            "json_array({}, {}, ({as_cured}) IS NULL, ({is_harmful}) IS TRUE)",
            short_literal_sql(value),
            short_literal_sql(as_written),
        );
        let mut conditions = vec![format!("({is_lost})")];
        conditions.extend(self.conditions_to_reach(site));
        let condition = conditions.join(" AND ");

        if self.is_correlated(&site.scope) || reads_several_rows(operand) {
            let condition = format!("{condition} AND ({is_harmful})");
            if let ProbeResult::Found(json) = self.find_example(site, &description, &condition) {
                found.values.extend(LostValue::from_json(&json));
            }
            return found;
        }

        let switched_off = conditions_that_hide_losses(site);
        let rows = self.row_source_sql_replacing(site.scope.select, &switched_off, &[]);
        let mut harmful_rows = 0;
        found.is_complete = true;
        let outcome =
            self.probes.scan_rows(&format!("SELECT {description}{rows} AND {condition}"), |row| {
                if let Some(value) = lossy_text(row, 0).as_deref().and_then(LostValue::from_json) {
                    harmful_rows += usize::from(value.is_harmful);
                    found.add(value);
                }
                if harmful_rows < MAX_HARMFUL_ROWS {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
        if outcome != ProbeResult::NotFound {
            found.is_complete = false;
        }
        found
    }

    /// Probes for the values of `operand` that a cure would leave out, because its conversion
    /// `as_cured` gives NULL for them.
    pub fn find_values_left_out(
        &self,
        site: &ExprSite,
        operand: &Expr,
        as_cured: &str,
    ) -> LostValues {
        let value = self.operand_sql(operand);
        let test = LossTest {
            value: &value,
            is_lost: &format!("({as_cured}) IS NULL AND {value} IS NOT NULL"),
            is_harmful: "1",
            as_written: "NULL",
            as_cured: "NULL",
        };
        self.find_lost_values(site, operand, &test)
    }

    /// Whether the rows that reach `site` may yet be dropped unseen: by a `LIMIT`, or by
    /// an outer query's condition. A condition decides which rows there are, so its rows always count.
    pub fn rows_may_be_dropped_later(&self, site: &ExprSite) -> bool {
        if site.clause != SqlClause::ResultColumns {
            return false;
        }
        let is_in_aggregate = site.expr.is_aggregate()
            || site.ancestors().any(|outer| is_aggregate_or_window_call(outer.expr));
        if !is_in_aggregate && !site.scope.query.limit.is_empty() {
            return true;
        }
        let is_filtering_outer_select = |select: &SelectSite| {
            !ptr::eq(select.query, site.scope.query) && select.select.filter.is_some()
        };
        !ptr::eq(site.scope.query, self.tree.root())
            && self.sites.selects.iter().any(is_filtering_outer_select)
    }

    /// Whether the result is seen to stay the same when the expression `site` gives `stand_in` for
    /// each value that `is_lost`. Those values' rows are then dropped later, and do not count.
    pub fn lost_rows_are_unused(&self, site: &ExprSite, is_lost: &str, stand_in: &str) -> bool {
        if !self.rows_may_be_dropped_later(site) {
            return false;
        }
        let marked = format!("iif({is_lost}, {stand_in}, {})", self.sql_of(site.expr));
        !matches!(self.compare_with_reading(&[(site.expr, marked)]), OtherReading::Differs { .. })
    }

    /// Whether the query itself deals with a NULL from the expression `site`: it tests for one, or
    /// falls back on another expression that reads the data.
    pub fn allows_for_null(&self, site: &ExprSite) -> bool {
        let Some(parent) = site.parent_expr() else { return false };
        if !parent.is_call_of(&["coalesce", "ifnull"]) {
            return is_null_test(parent);
        }
        let mut fallbacks = parent.args.iter().skip_while(|part| !site.is_same_node(part)).skip(1);
        fallbacks.any(|fallback| fallback.columns().next().is_some())
    }

    /// Returns the conditions under which a row's value of the expression `site` is used, as far as
    /// the expressions around it decide that.
    fn conditions_to_reach(&self, site: &ExprSite) -> Vec<String> {
        let mut guards = Vec::new();
        if let Some(filter) = site.expr.as_call().and_then(|call| call.filter.as_ref()) {
            guards.push(Guard::IsTrue(filter));
        }
        let mut inner = site.expr;
        for outer in site.ancestors().take(MAX_ENCLOSING_EXPRESSIONS) {
            guards.extend(guards_of_part(outer.expr, inner));
            if is_aggregate_or_window_call(outer.expr) {
                break;
            }
            inner = outer.expr;
        }

        let mut conditions = Vec::new();
        for guard in guards {
            let (tested, test) = match guard {
                Guard::IsTrue(tested) => (tested, "IS TRUE".into()),
                Guard::IsNotTrue(tested) => (tested, "IS NOT TRUE".into()),
                Guard::IsNotFalse(tested) => (tested, "IS NOT FALSE".into()),
                Guard::IsNull(tested) => (tested, "IS NULL".into()),
                Guard::Equals(tested, other) => (tested, format!("= {}", self.operand_sql(other))),
                Guard::Differs(tested, other) => {
                    (tested, format!("= {} IS NOT TRUE", self.operand_sql(other)))
                }
            };
            if !reads_several_rows(tested) {
                conditions.push(format!("{} {test}", self.operand_sql(tested)));
            }
        }
        conditions
    }
}

/// A test that a row must pass before one part of an expression counts.
enum Guard<'a> {
    /// The condition must be true, as that of the part's own `WHEN` must.
    IsTrue(&'a Expr),
    /// The condition must not be true, as that of an earlier `WHEN` must not.
    IsNotTrue(&'a Expr),
    /// The condition must not be false, as the other side of an `AND` must not.
    IsNotFalse(&'a Expr),
    /// The value must be NULL, as an earlier argument of `coalesce` must.
    IsNull(&'a Expr),
    /// The base of a `CASE` must equal this `WHEN`.
    Equals(&'a Expr, &'a Expr),
    /// The base of a `CASE` must not equal this `WHEN`.
    Differs(&'a Expr, &'a Expr),
}

/// Returns the tests that a row must pass before `part`, an operand of `whole`, counts.
fn guards_of_part<'a>(whole: &'a Expr, part: &Expr) -> Vec<Guard<'a>> {
    let Some(index) = whole.args.iter().position(|operand| ptr::eq(operand, part)) else {
        return Vec::new();
    };
    match &whole.op {
        ExprKind::Infix("AND") => vec![Guard::IsNotFalse(&whole.args[1 - index])],
        ExprKind::Infix("OR") => vec![Guard::IsNotTrue(&whole.args[1 - index])],
        ExprKind::Case { has_base: true } if index > 0 => {
            guards_of_branch(Some(&whole.args[0]), &whole.args[1..], index - 1)
        }
        ExprKind::Case { has_base: false } => guards_of_branch(None, &whole.args, index),
        ExprKind::Call(call) => match call.name.as_str() {
            "if" | "iif" => guards_of_branch(None, &whole.args, index),
            "coalesce" | "ifnull" => whole.args[..index].iter().map(Guard::IsNull).collect(),
            _ => call.filter.iter().map(Guard::IsTrue).collect(),
        },
        _ => Vec::new(),
    }
}

/// Returns the tests that a row must pass to reach `branches[index]`. `branches` holds each `WHEN` of
/// a `CASE` followed by its `THEN`, and last any `ELSE`.
fn guards_of_branch<'a>(
    base: Option<&'a Expr>,
    branches: &'a [Expr],
    index: usize,
) -> Vec<Guard<'a>> {
    let mut guards = Vec::new();
    for when_index in (0..index).step_by(2) {
        let when = &branches[when_index];
        let is_own_when = when_index + 1 == index;
        guards.push(match (base, is_own_when) {
            (None, true) => Guard::IsTrue(when),
            (None, false) => Guard::IsNotTrue(when),
            (Some(base), true) => Guard::Equals(base, when),
            (Some(base), false) => Guard::Differs(base, when),
        });
    }
    guards
}

/// Returns replacements that switch off the condition in which `site` stands, since a lost value
/// drops its row there. If `site` is a call, which gives NULL for a lost value, the other comparisons
/// of the same call are switched off too.
fn conditions_that_hide_losses<'a>(site: &ExprSite<'a>) -> Vec<ExprReplacement<'a>> {
    if site.clause != SqlClause::OnOrWhere {
        return Vec::new();
    }
    let mut replacements = vec![replace_with_true(site.outermost_expr())];
    if site.expr.as_call().is_some() {
        for other in site.scope.select.conditions() {
            if other.is_comparison() && other.args.contains(site.expr) {
                replacements.push(replace_with_true(other));
            }
        }
    }
    replacements
}
