use std::io::Write;

use nix::{fcntl::OFlag, unistd::pipe2};
use shop_sql_messages::call::WorkerCall;

use self::AfterWriting::{HangUp, StaySilent};
use super::*;

const MAX_ANSWER_BYTES: usize = 300;

/// What a fake worker does with its reply pipe after it has written its bytes.
enum AfterWriting {
    HangUp,
    StaySilent,
}

/// Makes a call to a fake worker that replies with `bytes`, and returns how the call ends.
async fn call_fake_worker(
    bytes: &[u8],
    after_writing: AfterWriting,
) -> Result<Result<CallAnswer, CallError>, WorkerFault> {
    let (_requests, to_worker) = pipe2(OFlag::O_NONBLOCK).unwrap();
    let (from_worker, replies) = pipe2(OFlag::O_NONBLOCK).unwrap();
    let mut replies = std::fs::File::from(replies);
    replies.write_all(bytes).unwrap();
    if matches!(after_writing, HangUp) {
        drop(replies);
    }
    let request = CallRequest { time_left_ms: 300, ..WorkerCall::CheckPolicy.into() };
    let settings = CallSettings {
        max_answer_bytes: MAX_ANSWER_BYTES,
        ..CallSettings::unlogged(Duration::from_millis(300))
    };
    let deadline = Instant::now() + settings.time_limit;
    let mut worker = WorkerLink::new(to_worker, from_worker, Arc::default()).unwrap();
    worker.send_request_and_await_reply(&request, deadline, &settings).await
}

fn answer(json: &str) -> CallAnswer {
    CallAnswer::new(json.into(), 1)
}

#[tokio::test]
async fn each_fault_of_a_worker_is_told_apart() {
    let provisional = frame::encode_frame(&CallReply::Provisional {
        answer: answer("{}"),
        max_wait_ms: u64::MAX,
    });
    assert!(matches!(call_fake_worker(b"", HangUp).await, Err(WorkerFault::Died)));
    assert!(matches!(call_fake_worker(b"", StaySilent).await, Err(WorkerFault::TimedOut)));
    assert!(matches!(
        call_fake_worker(&[0xff; 4], StaySilent).await,
        Err(WorkerFault::Misbehaved(_))
    ));
    assert!(matches!(
        call_fake_worker(&provisional, HangUp).await,
        Err(WorkerFault::AfterProvisionalAnswer(_))
    ));
    assert!(matches!(
        call_fake_worker(&provisional, StaySilent).await,
        Err(WorkerFault::AfterProvisionalAnswer(_))
    ));
    let forged = frame::encode_frame(&CallReply::Answer(answer("{}}}\n{\"id\":9,\"result\":{}")));
    assert!(matches!(call_fake_worker(&forged, StaySilent).await, Err(WorkerFault::Misbehaved(_))));
    let blocked = call_fake_worker(
        &frame::encode_frame(&CallReply::BlockedSyscall(libc::SYS_openat as i32)),
        HangUp,
    )
    .await;
    assert!(matches!(blocked, Err(WorkerFault::Misbehaved(cause)) if cause.contains("openat")));
}

#[tokio::test]
async fn no_bytes_from_a_worker_panic_the_front_or_break_the_budget() {
    let sound = [
        CallReply::Answer(answer(r#"{"rows":[[1,"ж"]]}"#)),
        CallReply::Provisional { answer: answer("{}"), max_wait_ms: 5 },
        CallReply::Failed(
            FailureCode::SqlError
                .with_message("ж".repeat(200))
                .with_hint("h")
                .with_sql_position("abc", 2),
        ),
        CallReply::PolicyMismatch(vec![PolicyProblem::new(&["tables", "t"], "gone")]),
        CallReply::BlockedSyscall(-1),
    ];
    let (mut random, mut passed) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..10_000 {
        let mut bytes: Vec<u8> =
            (0..2).flat_map(|_| frame::encode_frame(&sound[random.usize(..sound.len())])).collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { random.u8(..) } else { random.u8(250..) };
        }
        match call_fake_worker(&bytes, HangUp).await {
            Ok(Ok(answer)) | Err(WorkerFault::AfterProvisionalAnswer(answer)) => {
                assert!(
                    answer.json.len() <= MAX_ANSWER_BYTES
                        && answer.json.starts_with('{')
                        && !answer.json.contains('\n')
                );
                passed += 1;
            }
            Ok(Err(CallError::Failed(failure))) => {
                assert!(
                    failure.escaped_and_truncated(MAX_ANSWER_BYTES).to_json().len()
                        <= MAX_ANSWER_BYTES
                )
            }
            _ => {}
        }
    }
    assert!(passed > 500, "the mutations must leave some frames sound");
}
