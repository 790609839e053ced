//! From a part of a tree back to SQL.

use crate::{
    names::{literal, typed, typed_in},
    tree::{Expr, JoinKind, Naming, Op, Query, Role, Select, Sort, SourceId, Tree, Written},
};

/// From the loosest to the tightest. `IN`, `BETWEEN` and the other words bind as `=` does.
const BINDING: [&[&str]; 9] = [
    &["OR"],
    &["AND"],
    &["NOT"],
    &["="],
    &["<", "<=", ">", ">="],
    &["&", "|", "<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
    &["||", "->", "->>"],
];
const AS_EQUALITY: usize = 3;

pub struct Printer<'a> {
    pub tree: &'a Tree,
    /// Other SQL for some parts. It must bind as a name does.
    pub replace: &'a dyn Fn(&Expr) -> Option<String>,
    /// Other SQL for some sources, without their aliases.
    pub sources: &'a [(SourceId, String)],
}

impl Tree {
    /// With names as they are written, and `WITH` clauses as subqueries.
    pub fn text(&self, expr: &Expr) -> String {
        self.text_with(expr, &|_| None)
    }

    /// The same, with other SQL for the parts for which `replace` gives some. That must bind as a name does.
    pub fn text_with(&self, expr: &Expr, replace: &dyn Fn(&Expr) -> Option<String>) -> String {
        Printer { tree: self, replace, sources: &[] }.expr(expr, 0)
    }
}

impl<'a> Printer<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        Self { tree, replace: &|_| None, sources: &[] }
    }

    /// In parentheses, unless it binds as a name does.
    pub fn operand(&self, expr: &Expr) -> String {
        self.expr(expr, usize::MAX)
    }
    /// In parentheses, if it binds more loosely than `least`.
    fn expr(&self, expr: &Expr, least: usize) -> String {
        if let Some(replacement) = (self.replace)(expr) {
            return replacement;
        }
        let (not, plain) = match &expr.op {
            Op::Prefix("NOT")
                if matches!(
                    expr.args[0].op,
                    Op::Between | Op::InList | Op::InQuery(_) | Op::Infix("LIKE")
                ) =>
            {
                ("NOT ", &expr.args[0])
            }
            _ => ("", expr),
        };
        let (binding, args) = (binding_of(plain), &plain.args);
        let (left, right) =
            (|| self.expr(&args[0], binding), |at: usize| self.expr(&args[at], binding + 1));
        let text = match &plain.op {
            Op::Column(column) => written(&column.written),
            Op::Unknown(name) => written(name),
            Op::Result { .. } => return self.expr(&args[0], least),
            Op::Null => "NULL".into(),
            Op::Truth(truth) => truth.to_string().to_ascii_uppercase(),
            Op::Text(text) => literal(text),
            Op::Number(text) | Op::Literal(text) | Op::Variable(text) => text.clone(),
            Op::Call(call) => {
                let distinct = if call.is_distinct { "DISTINCT " } else { "" };
                let arguments = if args.is_empty() && call.name == "count" {
                    "*".into()
                } else {
                    self.list(args)
                };
                let mut text = format!(
                    "{}({distinct}{arguments}{})",
                    typed(&call.name),
                    self.order(&call.order, false)
                );
                text.extend(
                    call.filter
                        .iter()
                        .map(|filter| format!(" FILTER (WHERE {})", self.expr(filter, 0))),
                );
                if let Some(window) = &call.window {
                    let parts = format!(
                        "{}{} {}",
                        clause(" PARTITION BY ", self.list(&window.partition)),
                        self.order(&window.order, false),
                        window.frame
                    );
                    text += &format!(" OVER ({})", parts.trim());
                }
                text
            }
            Op::Prefix("NOT") => format!("NOT {}", left()),
            Op::Prefix(sign) => format!("{sign}{}", right(0)),
            Op::Infix(operator) => {
                let escape = if args.len() > 2 {
                    format!(" ESCAPE {}", self.expr(&args[2], usize::MAX))
                } else {
                    String::new()
                };
                format!("{} {not}{operator} {}{escape}", left(), right(1))
            }
            Op::Between => format!("{} {not}BETWEEN {} AND {}", left(), right(1), right(2)),
            Op::InList => format!("{} {not}IN ({})", left(), self.list(&args[1..])),
            Op::InQuery(query) => {
                format!("{} {not}IN ({})", left(), self.query(&self.tree.queries[*query]))
            }
            Op::Exists(query) => format!("EXISTS ({})", self.query(&self.tree.queries[*query])),
            Op::Scalar(query) => format!("({})", self.query(&self.tree.queries[*query])),
            Op::Case { has_base } => {
                let (base, rest) = args.split_at(usize::from(*has_base));
                let part = |part: &[Expr]| match part {
                    [when, then] => {
                        format!(" WHEN {} THEN {}", self.expr(when, 0), self.expr(then, 0))
                    }
                    otherwise => format!(" ELSE {}", self.list(otherwise)),
                };
                format!(
                    "CASE{}{} END",
                    clause(" ", self.list(base)),
                    rest.chunks(2).map(part).collect::<String>()
                )
            }
            Op::Cast(declared) => format!("CAST({} AS {declared})", self.list(args)),
            Op::Collate(collation) => format!("{} COLLATE {}", left(), typed(collation)),
            Op::Row => format!("({})", self.list(args)),
        };
        if binding < least { format!("({text})") } else { text }
    }

    fn list(&self, all: &[Expr]) -> String {
        all.iter().map(|expr| self.expr(expr, 0)).collect::<Vec<_>>().join(", ")
    }

    /// A term of `ORDER BY` or `GROUP BY`. A constant result must go by its number, or it would be taken for one.
    fn term(&self, expr: &Expr, by_number: bool) -> String {
        match &expr.op {
            Op::Result { at, .. } if by_number => (at + 1).to_string(),
            Op::Collate(collation) if by_number => {
                format!("{} COLLATE {}", self.term(&expr.args[0], true), typed(collation))
            }
            _ => self.expr(expr, 0),
        }
    }

    fn order(&self, terms: &[Sort], by_number: bool) -> String {
        let terms: Vec<String> =
            terms.iter().map(|sort| self.term(&sort.expr, by_number) + sort.direction()).collect();
        clause(" ORDER BY ", terms.join(", "))
    }

    pub fn query(&self, query: &Query) -> String {
        let arms: String = query
            .arms
            .iter()
            .map(|arm| format!(" {} {}", arm.operator, self.select(arm)))
            .collect();
        let bounds: String = query
            .limit
            .iter()
            .zip([" LIMIT ", " OFFSET "])
            .map(|(bound, word)| word.to_owned() + &self.expr(bound, 0))
            .collect();
        format!("{}{}{bounds}", arms.trim_start(), self.order(&query.order, true))
    }

    fn select(&self, arm: &Select) -> String {
        let results = arm.results.iter().map(|output| {
            let alias = if output.naming == Naming::Alias {
                format!(" AS {}", typed(&output.name))
            } else {
                String::new()
            };
            self.expr(&output.expr, 0) + &alias
        });
        let mut text = format!(
            "SELECT {}{}",
            if arm.is_distinct { "DISTINCT " } else { "" },
            results.collect::<Vec<_>>().join(", ")
        );
        text += &self.from(arm);
        text.extend(arm.filter.iter().map(|filter| format!(" WHERE {}", self.expr(filter, 0))));
        text += &clause(
            " GROUP BY ",
            arm.groups.iter().map(|group| self.term(group, true)).collect::<Vec<_>>().join(", "),
        );
        text.extend(arm.having.iter().map(|having| format!(" HAVING {}", self.expr(having, 0))));
        text
    }

    /// The `FROM` clause after a space, if there is one.
    pub fn from(&self, arm: &Select) -> String {
        let mut text = String::new();
        for (at, join) in arm.from.iter().enumerate() {
            text += if join.is_natural && join.on.is_none() { " NATURAL" } else { "" };
            text += match join.kind {
                _ if at == 0 => " FROM ",
                JoinKind::Inner => " JOIN ",
                JoinKind::Cross => " CROSS JOIN ",
                JoinKind::Left => " LEFT JOIN ",
                JoinKind::Right => " RIGHT JOIN ",
                JoinKind::Full => " FULL JOIN ",
                // No SQL, so that nothing runs with the wrong nesting.
                JoinKind::Nested => " (JOIN) ",
            };
            text += &self.aliased(join.source);
            text.extend(join.on.iter().map(|on| format!(" ON {}", self.expr(on, 0))));
        }
        text
    }

    /// A source without its alias.
    pub fn source(&self, id: SourceId) -> String {
        let source = &self.tree.sources[id];
        let mut text = match (&source.table, source.query.map(|query| &self.tree.queries[query])) {
            (Some(table), _) => typed_in(table.database.as_deref(), &table.name),
            (None, Some(query)) if query.role == Role::RenamedTable => {
                let names: Vec<String> = source
                    .columns
                    .iter()
                    .flat_map(|all| all.iter())
                    .map(|name| typed(name))
                    .collect();
                format!(
                    "(WITH renamed({}) AS ({}) SELECT * FROM renamed)",
                    names.join(", "),
                    self.query(query)
                )
            }
            (None, Some(query)) => format!("({})", self.query(query)),
            (None, None) => typed(&source.name),
        };
        text.extend(source.arguments.iter().map(|arguments| format!("({})", self.list(arguments))));
        text
    }

    pub fn aliased(&self, id: SourceId) -> String {
        let other =
            self.sources.iter().find(|(source, _)| *source == id).map(|(_, other)| other.clone());
        let (text, name) = (other.unwrap_or_else(|| self.source(id)), &self.tree.sources[id].name);
        if name.is_empty() || text == typed(name) {
            text
        } else {
            format!("{text} AS {}", typed(name))
        }
    }
}

impl Sort {
    /// What follows its expression.
    pub fn direction(&self) -> &'static str {
        match (self.descending, self.nulls_first) {
            (false, None | Some(true)) => "",
            (false, Some(false)) => " NULLS LAST",
            (true, None | Some(false)) => " DESC",
            (true, Some(true)) => " DESC NULLS FIRST",
        }
    }
}

fn binding_of(expr: &Expr) -> usize {
    match expr.op {
        Op::Prefix(operator @ "NOT") | Op::Infix(operator) => {
            BINDING.iter().position(|level| level.contains(&operator)).unwrap_or(AS_EQUALITY)
        }
        Op::Between | Op::InList | Op::InQuery(_) => AS_EQUALITY,
        Op::Collate(_) => BINDING.len(),
        Op::Prefix(_) => BINDING.len() + 1,
        _ => usize::MAX,
    }
}

fn written(Written { qualifier, name }: &Written) -> String {
    typed_in(qualifier.as_deref().filter(|qualifier| !qualifier.is_empty()), name)
}

fn clause(opening: &str, text: String) -> String {
    if text.is_empty() { text } else { format!("{opening}{text}") }
}
