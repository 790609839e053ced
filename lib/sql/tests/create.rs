//! What the scanners find in stored `CREATE` statements.

use shop_sql_syntax::create::{
    self, CreateIndex, CreateTable, CreateVirtualTable, CreatedName, CreatedObject, ListItem,
};

#[test]
fn a_head_names_what_is_created_unless_sqlite_would_never_store_it() {
    let name = |text: &str, end| CreatedName { text: text.into(), end };
    for (sql, head) in [
        ("CREATE TABLE IF NOT EXISTS [a b] (c)", Some(CreatedObject::Table(name("a b", 32)))),
        ("CREATE VIEW if AS SELECT 1", Some(CreatedObject::View(name("if", 14)))),
        (
            "CREATE VIRTUAL TABLE f USING FTS5(a)",
            Some(CreatedObject::VirtualTable { name: name("f", 22), module: "fts5".into() }),
        ),
        ("CREATE UNIQUE INDEX i ON t (a)", Some(CreatedObject::Index)),
        (
            "CREATE TRIGGER r DELETE ON main.t BEGIN END",
            Some(CreatedObject::Trigger { table: "t".into() }),
        ),
        ("CREATE FUNCTION f", Some(CreatedObject::Unknown)),
        ("CREATE TEMP TABLE t (a)", None),
        ("CREATE TABLE main.t (a)", None),
        ("CREATE TABLE", None),
    ] {
        assert_eq!(CreatedObject::parse(sql), head, "{sql}");
    }
}

#[test]
fn a_table_s_columns_are_found_past_commas_and_parentheses_in_types_strings_and_comments() {
    let table = CreateTable::parse(
        "CREATE TABLE t (a DECIMAL(9, 2) CHECK (CAST(a AS INT)), /* x, ( */ 'b,' AS (a || ')'), c AS (a) STORED, UNIQUE (a, c))",
    );
    let names: Vec<String> = table.columns.iter().map(|column| column.name()).collect();
    assert_eq!(names, ["a", "b,", "c"]);
    assert_eq!(table.virtual_generated_columns(), [("b,".to_owned(), "(a || ')')")]);
}

#[test]
fn what_follows_a_statement_s_semicolon_is_no_part_of_it() {
    assert!(!CreateTable::parse("CREATE TABLE t (a); WITHOUT ROWID").has_option("WITHOUT"));
    assert!(
        CreateTable::parse("CREATE TABLE t (a PRIMARY KEY) WITHOUT ROWID; f()")
            .has_option("WITHOUT")
    );
    let index = CreateIndex::parse("CREATE INDEX i ON t (f(a, b) DESC, c) WHERE c; DROP TABLE t");
    assert_eq!(index.terms.iter().map(ListItem::text).collect::<Vec<_>>(), ["f(a, b) DESC", "c"]);
    assert_eq!(index.condition, "WHERE c");
    assert_eq!(create::first_statement("USING m(a; b); c"), "USING m(a; b)");
}

#[test]
fn a_module_s_arguments_name_a_table_as_the_module_reads_them() {
    for (arguments, stores_data, table) in [
        ("(a, content='my notes')", true, "my notes"),
        ("(a; b, c = notes)", true, "notes"),
        ("(a, content=case-notes)", true, "case-notes"),
        ("(a, content= notes)", true, " notes"),
        ("(a, content=2024)", true, "2024"),
        ("(2024, row)", false, "2024"),
        ("(main, case-notes)", false, "case-notes"),
    ] {
        let found = CreateVirtualTable::parse(arguments).possible_tables(stores_data);
        assert!(found.contains(&table.into()), "{arguments}: {found:?}");
    }
    assert!(CreateVirtualTable::parse("(notes, tokenize=porter)").possible_tables(true).is_empty());
}
