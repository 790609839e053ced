use std::fs;

use nix::sys::signal::Signal;

use crate::support::*;

fn mixed_call(server: &mut Server, n: u64) {
    match n % 100 {
        0 => {
            let id = server.start_query(ENDLESS);
            assert_eq!(server.rows("SELECT 1"), json!([[1]]));
            server.cancel(id);
        }
        50 if n % 500 == 50 => {
            server.workers().into_iter().for_each(|worker| signal(worker, Signal::SIGKILL))
        }
        1..10 => {
            assert_eq!(server.error(&format!("SELECT nope_{n} FROM orders"))["code"], "SQL_ERROR")
        }
        10..15 => assert_eq!(server.error("DROP TABLE orders")["code"], "READ_ONLY_VIOLATION"),
        15..20 => {
            assert_eq!(server.ok("describe_table", json!({ "table": "orders" }))["rowCount"], 750)
        }
        20..30 => assert_eq!(server.query(&format!("SELECT *, {n} FROM orders"))["totalRows"], 750),
        _ => assert_eq!(
            server.rows(&format!("SELECT id + {n} FROM orders WHERE id = 1")),
            json!([[n + 1]])
        ),
    }
}

#[test]
#[ignore = "slow, and counting descriptors needs root: cargo test --release --test server soak -- --ignored --nocapture"]
fn memory_and_descriptors_stay_flat_over_100_000_calls() {
    let scratch = Scratch::shop();
    let owner = connect(&scratch.db);
    owner.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    let mut server =
        scratch.serve(&format!("{SEALED}audit.path = 'log'\ntables.customers.hide = ['email']"));
    let samples = (0..10).map(|round| {
        for n in round * 10_000..(round + 1) * 10_000 {
            if n % 10 == 0 {
                let id = n % 750 + 1;
                owner
                    .execute_batch(&format!("UPDATE orders SET total_amount = {n} WHERE id = {id}"))
                    .unwrap();
            }
            mixed_call(&mut server, n);
        }
        let descriptors = server
            .processes()
            .into_iter()
            .map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count());
        (descriptors.sum::<usize>(), server.private_kibibytes())
    });
    let samples: Vec<_> = samples.collect();
    println!("(descriptors, private KiB) after each 10,000 calls: {samples:?}");
    assert!(samples[9].0 <= samples[0].0 + 2 && samples[9].1 < samples[0].1 + 1024);
}
