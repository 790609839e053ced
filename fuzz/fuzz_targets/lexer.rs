//! No text panics the lexer, and what it admits is one statement that it would admit again.
#![no_main]

use shop_sql_syntax::{dialect, gate, names, token};

libfuzzer_sys::fuzz_target!(|sql: &str| {
    let mut end = 0;
    for token in token::tokens(sql) {
        assert!(token.start >= end && !token.text.is_empty());
        end = token.end();
        if let Some(name) = token.name() {
            let quoted = names::quote(&name);
            assert!(token::tokens(&quoted).map(|token| token.name()).eq([Some(name)]));
        }
    }
    if let Ok(query) = admission::admit(sql, usize::MAX) {
        assert!(token::tokens(query.text()).all(|token| !token.is(";")));
        assert_eq!(admission::admit(query.text(), usize::MAX).unwrap().text(), query.text());
    }
    let _ = (
        admission::check_expression(sql),
        dialect::hint_for_syntax(sql, sql.len() / 2),
        dialect::hint_for_name(sql),
    );
});
