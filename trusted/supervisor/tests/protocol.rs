//! Tests the real supervisor with stand-in children, which send requests that break its protocol.

use std::{
    fs::{self, File},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    thread::sleep,
    time::Duration,
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::wait::{WaitStatus, waitpid},
    unistd::{dup2_stderr, read, write},
};
use shop_sql_ipc::{
    frame,
    supervision::{
        CopyFileKind, DatabaseFileKind, DatabaseRequest, FrontReply, FrontRequest,
        MAX_SUPERVISOR_REPLY_BYTES, WorkerRequest,
    },
};
use shop_sql_sandbox::{descriptors, process};
use shop_sql_supervisor::{
    ChildMainFunctions, FrontMain, LaunchPurpose, SetupFlags, SupervisorSetup, WorkerDescriptors,
    launch_supervisor,
};

/// How long a test waits for another process. Only a process that hangs takes this long.
const HANG_TIMEOUT_MS: u16 = 30_000;
/// The supervisor's exit status after it has killed its front.
const FRONT_KILLED_STATUS: i32 = 128 + libc::SIGKILL;
/// The exit status of a stand-in front that has run its whole script.
const FRONT_FINISHED_STATUS: i32 = 7;

fn main() {
    a_front_that_sends_a_malformed_request_is_ended();
    a_front_that_takes_no_replies_is_ended();
    a_front_that_hangs_up_keeps_its_own_status();
    a_worker_that_sends_a_malformed_request_is_ended_alone();
    a_sealed_worker_that_asks_for_what_it_was_not_promised_is_ended();
}

/// Makes malformed variants of a valid request's frame: cut short, too long, or with wrong tags.
fn malformed_variants(valid: &[u8]) -> Vec<Vec<u8>> {
    let [length, 0, 0, 0, kind, ref arguments @ ..] = *valid else { panic!("{valid:?}") };
    vec![
        vec![],
        vec![length, 0],
        valid[..valid.len() - 1].to_vec(),
        [&[length + 1, 0, 0, 0, kind], arguments, &[0]].concat(),
        [&[length, 0, 0, 0, 99], arguments].concat(),
        [&[length, 0, 0, 0, kind, 99], &arguments[1..]].concat(),
        [&[255, 255, 255, 255, kind], arguments].concat(),
        [valid, &[0]].concat(),
        [valid, valid].concat(),
        [valid, &[0; 4000]].concat(),
    ]
}

fn a_front_that_sends_a_malformed_request_is_ended() {
    let mut requests =
        malformed_variants(&frame::encode_frame(&FrontRequest::StopWorker { slot: 0 }));
    // The default policy has two worker slots, 0 and 1, so slot 2 does not exist.
    requests.push(frame::encode_frame(&FrontRequest::StartWorker { slot: 2 }));
    // No export folder is configured.
    requests.push(frame::encode_frame(&FrontRequest::CreateExport));
    for request in requests {
        let (status, stderr) = run_supervisor(&|supervisor| {
            write(supervisor, &request).unwrap();
            sleep(Duration::from_millis(HANG_TIMEOUT_MS.into()));
        });
        assert_eq!(status, FRONT_KILLED_STATUS, "{request:?}: {stderr}");
        assert!(stderr.contains("the front broke"), "{stderr}");
    }
}

fn a_front_that_takes_no_replies_is_ended() {
    let (status, stderr) = run_supervisor(&|supervisor| {
        for _ in 0..100_000 {
            write(supervisor, &frame::encode_frame(&FrontRequest::StartWorker { slot: 1 }))
                .unwrap();
        }
    });
    assert_eq!(status, FRONT_KILLED_STATUS, "{stderr}");
}

fn a_front_that_hangs_up_keeps_its_own_status() {
    assert_eq!(run_supervisor(&|_| {}), (FRONT_FINISHED_STATUS, String::new()));
}

fn a_worker_that_sends_a_malformed_request_is_ended_alone() {
    let ended = run_supervisor(&|supervisor| {
        let open = |database| {
            frame::encode_frame(&DatabaseRequest {
                request: WorkerRequest::Open(DatabaseFileKind::Database),
                database,
            })
        };
        let valid = open(0);
        for request in malformed_variants(&valid).into_iter().chain([open(1)]) {
            assert_eq!(send_through_worker(supervisor, &request), "", "{request:?}");
            assert_eq!(send_through_worker(supervisor, &valid), "answered");
        }
    });
    assert_eq!(ended, (FRONT_FINISHED_STATUS, String::new()));
}

fn a_sealed_worker_that_asks_for_what_it_was_not_promised_is_ended() {
    let ended = run_supervisor_with_flags(
        SetupFlags { always_seal: true, ..SetupFlags::default() },
        &|supervisor| {
            let copy = |awaited| WorkerRequest::Copy { awaited, held: None };
            for (request, outcome) in [
                (copy(None), "answered"),
                (copy(Some(1)), "answered"),
                (copy(Some(9)), ""),
                (WorkerRequest::Open(DatabaseFileKind::Database), ""),
                (WorkerRequest::PinRulesDigest { group: 0, digest: 1 }, ""),
                (WorkerRequest::EmptyFile(CopyFileKind::ChangedPages), ""),
            ] {
                assert_eq!(
                    send_through_worker(
                        supervisor,
                        &frame::encode_frame(&DatabaseRequest { request, database: 0 })
                    ),
                    outcome,
                    "{request:?}"
                );
            }
        },
    );
    assert_eq!(ended, (FRONT_FINISHED_STATUS, String::new()));
}

/// Has the next worker send `request` to the supervisor, and returns what the worker then tells the
/// front. The text is empty if the supervisor killed the worker.
fn send_through_worker(supervisor: &OwnedFd, request: &[u8]) -> String {
    let mut buffer = [0; MAX_SUPERVISOR_REPLY_BYTES];
    let (reply, pipes) = descriptors::receive_with_descriptors(supervisor, &mut buffer).unwrap();
    assert_eq!(frame::decode_whole_frame::<FrontReply>(reply).unwrap(), FrontReply::Started);
    write(&pipes[0], &frame::encode_frame(&request)).unwrap();
    assert_eq!(
        poll(&mut [PollFd::new(pipes[1].as_fd(), PollFlags::POLLIN)], HANG_TIMEOUT_MS),
        Ok(1)
    );
    let length = read(&pipes[1], &mut buffer).unwrap();
    write(supervisor, &frame::encode_frame(&FrontRequest::StartWorker { slot: 0 })).unwrap();
    String::from_utf8_lossy(&buffer[..length]).into()
}

/// The main function of a stand-in worker. It passes one message from the front on to the
/// supervisor, and tells the front whether a reply came.
fn relaying_worker_main(
    WorkerDescriptors {
        request_pipe: requests,
        reply_pipe: replies,
        supervisor_socket: supervisor,
        ..
    }: WorkerDescriptors,
) -> i32 {
    descriptors::close_all_except(&[
        requests.as_raw_fd(),
        replies.as_raw_fd(),
        supervisor.as_raw_fd(),
    ])
    .unwrap();
    let Ok(request) = frame::read_frame::<Vec<u8>>(File::from(requests), 5000) else { return 1 };
    write(&supervisor, &request).unwrap();
    let outcome = match read(&supervisor, &mut [0; MAX_SUPERVISOR_REPLY_BYTES]) {
        Ok(1..) => "answered",
        _ => "cut off, but alive",
    };
    write(replies, outcome.as_bytes()).unwrap();
    0
}

/// Launches a supervisor with the default flags, whose front runs `front_script`. Returns the
/// supervisor's exit status and its stderr.
fn run_supervisor(front_script: &dyn Fn(&OwnedFd)) -> (i32, String) {
    run_supervisor_with_flags(SetupFlags::default(), front_script)
}

/// Launches a supervisor with these flags, whose front runs `front_script` on its channel to the
/// supervisor. Returns the supervisor's exit status and its stderr.
fn run_supervisor_with_flags(flags: SetupFlags, front_script: &dyn Fn(&OwnedFd)) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let [db, stderr] = ["test.db", "stderr"].map(|name| folder.path().join(name));
    fs::write(&db, "").unwrap();
    let children =
        ChildMainFunctions { sealer: &|_, _| 1, worker: &|_, handed| relaying_worker_main(handed) };
    let front: FrontMain = &|_, handed| {
        descriptors::close_all_except(&[libc::STDERR_FILENO, handed.supervisor_socket.as_raw_fd()])
            .unwrap();
        front_script(&handed.supervisor_socket);
        drop(handed.supervisor_socket);
        // The pause lets a supervisor that wrongly kills a front for hanging up do so.
        sleep(Duration::from_millis(200));
        process::exit(FRONT_FINISHED_STATUS)
    };
    let supervisor = process::fork_child(c"test", || {
        dup2_stderr(File::create(&stderr).unwrap()).unwrap();
        let setup = SupervisorSetup::load(&SetupFlags { db: Some(db), ..flags }, &[]);
        setup
            .and_then(|setup| launch_supervisor(&setup, LaunchPurpose::ToolCalls, front, &children))
            .unwrap_or(2)
    });
    let WaitStatus::Exited(_, status) = waitpid(supervisor.unwrap(), None).unwrap() else {
        panic!("it was killed")
    };
    (status, fs::read_to_string(stderr).unwrap())
}
