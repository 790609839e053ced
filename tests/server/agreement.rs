//! Live hiding, sealed hiding and a database that was edited directly must give the same rows.

use fastrand::Rng;
use rusqlite::Connection;

use crate::{
    generated::{Queries, World},
    support::*,
};

#[test]
fn both_kinds_show_what_a_copy_edited_directly_does() {
    let mut with_rows = 0;
    for shape in 0..seeds(12) {
        let world = World::new(shape, 1);
        let edited = Connection::open_in_memory().unwrap();
        edited
            .execute_batch(&format!("PRAGMA automatic_index = OFF; {}", world.visible_script))
            .unwrap();
        // So that one connection, and all that its filtering tables keep, serves every query.
        if shape % 4 == 0 {
            let_files_settle();
        }
        let mut servers = both_kinds(&world.rules).map(|policy| world.scratch.serve(&policy));
        let mut queries = Queries(Rng::with_seed(shape));
        for _ in 0..200 {
            let sql = queries.with_one_answer();
            let expected = direct(&edited, &sql);
            for (server, kind) in servers.iter_mut().zip([LIVE, SEALED]) {
                assert_eq!(
                    server.rows(&sql),
                    expected,
                    "shape {shape}, {kind}{sql}\n{}",
                    world.visible_script
                );
            }
            with_rows += usize::from(expected != json!([]));
        }
        for table in ["t0", "t1", "t2", "joined", "ruled"] {
            let [live, sealed] = servers
                .each_mut()
                .map(|server| server.ok("describe_table", json!({ "table": table })));
            assert_eq!(live, sealed);
        }
    }
    assert!(with_rows > 1200, "{with_rows}");
}
