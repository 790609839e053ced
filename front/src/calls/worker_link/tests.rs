use std::io::Write;

use nix::{fcntl::OFlag, unistd::pipe2};
use shop_sql_messages::call::Call;

use super::*;

const BUDGET: usize = 300;

/// Plays a worker that says `bytes`, then hangs up or stays silent.
async fn hear(bytes: &[u8], hangs_up: bool) -> Result<Result<Answer, CallError>, WorkerFault> {
    let ((_requests, to_worker), (from_worker, replies)) =
        (pipe2(OFlag::O_NONBLOCK).unwrap(), pipe2(OFlag::O_NONBLOCK).unwrap());
    let mut replies = std::fs::File::from(replies);
    replies.write_all(bytes).unwrap();
    let _open = (!hangs_up).then_some(replies);
    let (request, time) =
        (Request { time_left_ms: 300, ..Call::CheckPolicy.into() }, Duration::from_millis(300));
    WorkerLink::new(to_worker, from_worker)
        .unwrap()
        .exchange(&request, Instant::now() + time, BUDGET, None, &Reads::default())
        .await
}

fn answer(json: &str) -> Answer {
    Answer::new(json.into(), 1)
}

#[tokio::test]
async fn each_way_of_breaking_is_told_apart() {
    let provisional =
        frame::encode(&Reply::Provisional { answer: answer("{}"), patience_ms: u64::MAX });
    assert!(matches!(hear(b"", true).await, Err(WorkerFault::Died)));
    assert!(matches!(hear(b"", false).await, Err(WorkerFault::Overran)));
    assert!(matches!(hear(&[0xff; 4], false).await, Err(WorkerFault::Misbehaved(_))));
    assert!(matches!(hear(&provisional, true).await, Err(WorkerFault::AfterAnswering(_))));
    assert!(matches!(hear(&provisional, false).await, Err(WorkerFault::AfterAnswering(_))));
    let forged = frame::encode(&Reply::Answer(answer("{}}}\n{\"id\":9,\"result\":{}")));
    assert!(matches!(hear(&forged, false).await, Err(WorkerFault::Misbehaved(_))));
    let blocked = hear(&frame::encode(&Reply::BlockedSyscall(libc::SYS_openat as i32)), true).await;
    assert!(matches!(blocked, Err(WorkerFault::Misbehaved(cause)) if cause.contains("openat")));
}

#[tokio::test]
async fn no_bytes_from_a_worker_panic_the_front_or_break_the_budget() {
    let sound = [
        Reply::Answer(answer(r#"{"rows":[[1,"ж"]]}"#)),
        Reply::Provisional { answer: answer("{}"), patience_ms: 5 },
        Reply::Failed(Code::SqlError.because("ж".repeat(200)).hint("h").at("abc", 2)),
        Reply::Misfit(vec![Problem::new(&["tables", "t"], "gone")]),
        Reply::BlockedSyscall(-1),
    ];
    let (mut random, mut passed) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..10_000 {
        let mut bytes: Vec<u8> =
            (0..2).flat_map(|_| frame::encode(&sound[random.usize(..sound.len())])).collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { random.u8(..) } else { random.u8(250..) };
        }
        match hear(&bytes, true).await {
            Ok(Ok(answer)) | Err(WorkerFault::AfterAnswering(answer)) => {
                assert!(
                    answer.json.len() <= BUDGET
                        && answer.json.starts_with('{')
                        && !answer.json.contains('\n')
                );
                passed += 1;
            }
            Ok(Err(CallError::Failed(failure))) => {
                assert!(failure.fitted(BUDGET).to_json().len() <= BUDGET)
            }
            _ => {}
        }
    }
    assert!(passed > 500, "the mutations must leave some frames sound");
}
