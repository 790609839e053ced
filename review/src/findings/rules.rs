//! SQL that sees other tables as the agent does, where its author may have meant the real ones.

use shop_sql_engine::{
    connection::Author,
    error::{Result, or_sql_error},
};
use shop_sql_hiding::plan::{Entry, Exposure, enclosed, unrestricted_source};
use shop_sql_syntax::{
    names::quote,
    sources::sources,
    token::{Kind as TokenKind, Token, tokens},
};
use shop_sql_wire::{findings::FindingId, review::Verdict};

use super::examiner::{Examiner, Place};

const MAX_VIEW_DEPTH: usize = 4;

impl Examiner<'_> {
    pub fn rules_that_read_restricted(&mut self, entry: &Entry) -> Result<()> {
        let Some(restriction) = entry.restriction() else { return Ok(()) };
        let mut rules: Vec<(&str, Vec<&str>)> =
            restriction.rows.iter().map(|rows| (rows.as_str(), vec!["rows"])).collect();
        for (column, verdict) in &restriction.columns {
            if let Verdict::Masked { mask } = verdict {
                rules.push((mask, vec!["mask", column]));
            }
        }
        for (rule, key) in rules {
            let sql = format!(
                "SELECT 1 FROM {} WHERE {}",
                unrestricted_source(entry, self.connection),
                enclosed(rule)
            );
            let mut masked = self.masked_columns_read_by(&sql)?;
            // Those that a view's own query reads are not the rule's doing.
            let of_source = self.masked_columns_read_by(&format!(
                "SELECT 1 FROM {}",
                unrestricted_source(entry, self.connection)
            ))?;
            masked.retain(|read| !of_source.contains(read));
            self.judge_rule(Place::table(&entry.name, &key), rule, masked.first());
        }
        if let Some(query) = restriction.query.as_ref().filter(|_| entry.is_policy_view) {
            let masked =
                self.masked_in_computation(&query.select, &unrestricted_source(entry, self.connection))?;
            self.judge_rule(Place::table(&entry.name, &[]), &query.select, masked.as_ref());
        }
        Ok(())
    }

    fn judge_rule(&mut self, place: Place, rule: &str, masked: Option<&(String, String)>) {
        let (risk, other) = match (masked, self.negated_filtered_table(rule, 0)) {
            (Some((table, column)), _) => (
                format!("has a rule that reads {table}.{column}, and so gets its masked values"),
                table.clone(),
            ),
            (None, Some(table)) => (
                format!(
                    "has a rule that negates {table}, and so overlooks the rows that its filter withholds"
                ),
                table,
            ),
            (None, None) => return,
        };
        self.report(
            FindingId::RuleReadsRestricted,
            place,
            risk,
            format!("To read the real table, write unrestricted.{other}."),
        );
    }

    pub fn view_on_masked(&mut self, entry: &Entry) -> Result<()> {
        let (query, source) = match &entry.exposure {
            _ if entry.is_policy_view || entry.restricted_by.is_empty() => return Ok(()),
            Exposure::View(query) => (Some(query), quote(&entry.name)),
            _ => (
                entry.restriction().and_then(|rules| rules.query.as_ref()),
                unrestricted_source(entry, self.connection),
            ),
        };
        let Some(query) = query else { return Ok(()) };
        if let Some((table, column)) = self.masked_in_computation(&query.select, &source)? {
            let risk = format!(
                "computes with the masked values of {table}.{column}, so its rows can differ from the owner's"
            );
            let cure = "Hide it, or define it under [views] from the unrestricted tables.";
            self.report(FindingId::ViewOnMasked, Place::table(&entry.name, &[]), risk, cure);
        }
        Ok(())
    }

    /// A masked column that a view's `select` does more with than show.
    fn masked_in_computation(&self, select: &str, view: &str) -> Result<Option<(String, String)>> {
        let all: Vec<Token> = tokens(select).collect();
        let mut masked = self.masked_columns_read_by(&format!("SELECT * FROM {view}"))?;
        // SQLite does not report the columns of `USING`.
        for source in sources(select)
            .iter()
            .filter(|source| source.schema.is_none() && all.iter().any(|token| token.is("USING")))
        {
            masked.extend(self.masked_columns_read_by(&format!("SELECT * FROM {}", quote(&source.name)))?);
        }
        let list_ends = all.iter().position(|token| token.is("FROM")).unwrap_or(0);
        let merges_rows = all
            .iter()
            .any(|token| ["DISTINCT", "UNION", "EXCEPT", "INTERSECT"].iter().any(|word| token.is(word)));
        let is_only_shown = |at: usize| {
            let start = if at > 1 && all[at - 1].is(".") { at - 2 } else { at };
            let depth: i32 =
                all[..at].iter().map(|token| i32::from(token.is("(")) - i32::from(token.is(")"))).sum();
            let starts_item = start > 0 && (all[start - 1].is(",") || all[start - 1].is("SELECT"));
            let ends_item =
                all.get(at + 1).is_some_and(|next| [",", "FROM", "AS"].iter().any(|word| next.is(word)));
            at < list_ends && depth == 0 && starts_item && ends_item && !merges_rows
        };
        let is_alias = |at: usize| at > 0 && all[at - 1].is("AS");
        let computes_with = |column: &str| {
            (0..all.len()).any(|at| {
                all[at].kind != TokenKind::String
                    && all[at].names(column)
                    && !is_alias(at)
                    && !is_only_shown(at)
            })
        };
        Ok(masked.into_iter().find(|(_, column)| computes_with(column)))
    }

    fn masked_columns_read_by(&self, sql: &str) -> Result<Vec<(String, String)>> {
        let reads = or_sql_error(self.connection.columns_read_by(Author::Policy, sql))?.unwrap_or_default();
        let is_masked = |(table, column): &(String, String)| {
            let verdict = self.plan.restriction(table).and_then(|rules| rules.verdict(column));
            matches!(verdict, Some(Verdict::Masked { .. }))
        };
        Ok(reads.into_iter().filter(is_masked).collect())
    }

    fn negated_filtered_table(&self, rule: &str, depth: usize) -> Option<String> {
        let all: Vec<Token> = tokens(rule).collect();
        sources(rule).into_iter().filter(|source| source.schema.is_none()).find_map(|source| {
            let restricted = self.plan.restricted_behind(&[source.name.to_string()]);
            let is_filtered =
                |name: &String| self.plan.restriction(name).is_some_and(|rules| rules.rows.is_some());
            let at = all.iter().position(|token| token.start == source.start)?;
            if !restricted.iter().any(is_filtered) {
                return None;
            }
            match self.plan.entry(&source.name).map(|entry| &entry.exposure) {
                _ if is_negated(&all, at) => Some(source.name.into_owned()),
                Some(Exposure::View(query)) if depth < MAX_VIEW_DEPTH => {
                    self.negated_filtered_table(&query.select, depth + 1)
                }
                _ => None,
            }
        })
    }
}

/// Whether fewer rows in the table at this token could let more rows through.
fn is_negated(all: &[Token], at: usize) -> bool {
    let (before, after) =
        (same_condition(all[..at].iter().rev(), "("), same_condition(all[at..].iter(), ")"));
    let is_plain_not =
        |next: &Token| ["NULL", "LIKE", "GLOB", "BETWEEN", "REGEXP"].iter().any(|word| next.is(word));
    let has_not = before.windows(2).any(|pair| pair[1].is("NOT") && !is_plain_not(pair[0]));
    let rest: String = after.iter().map(|token| token.text.to_ascii_uppercase()).collect();
    let asks_for_none =
        [")=0", ")==0", ")<1", ")ISNULL", ")ISFALSE", ")IS0"].iter().any(|ending| rest.contains(ending));
    let tests_for_null =
        all[at..].windows(2).any(|pair| pair[0].is("IS") && pair[1].is("NULL") || pair[1].is("ISNULL"));
    let is_anti_join = before.iter().take(3).any(|token| token.is("LEFT")) && tests_for_null;
    // A count that is compared with an upper bound, or a condition that chooses between values.
    let wants_some = [")>", ")<>0", ")!=0"].iter().any(|ending| rest.contains(ending));
    let counts = before.iter().any(|token| token.is("count"))
        && before.iter().any(|token| token.is("("))
        && !wants_some;
    let chooses = before.iter().any(|token| ["WHEN", "iif", "if"].iter().any(|word| token.is(word)));
    has_not
        || counts
        || chooses
        || asks_for_none
        || is_anti_join
        || before.iter().any(|token| token.is("EXCEPT"))
}

/// Walking away from a table's name, the tokens that enclose it: neither other parentheses' contents,
/// nor what an AND or an OR sets apart. `leaving` is the parenthesis that leads outwards.
fn same_condition<'a>(walk: impl Iterator<Item = &'a Token<'a>>, leaving: &str) -> Vec<&'a Token<'a>> {
    let (mut kept, mut depth, mut is_set_apart) = (Vec::new(), 0, false);
    for token in walk {
        if token.is(leaving) && depth == 0 {
            is_set_apart = false;
            kept.push(token);
        } else if token.is("(") || token.is(")") {
            depth += if token.is(leaving) { -1 } else { 1 };
        } else if depth == 0 {
            is_set_apart |= token.is("AND") || token.is("OR");
            kept.extend((!is_set_apart).then_some(token));
        }
    }
    kept
}
