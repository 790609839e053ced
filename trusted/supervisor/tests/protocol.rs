//! The real supervisor, with children that send what the real ones never would.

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
        Addressed, FrontReply, FrontRequest, Layer, MAX_REPLY_BYTES, Part, WorkerRequest,
    },
};
use shop_sql_sandbox::{descriptors, process};
use shop_sql_supervisor::{Children, Flags, FrontCode, Purpose, Setup, WorkerDescriptors, launch};

/// Only a hang takes this long.
const PATIENCE_MS: u16 = 30_000;
const KILLED: i32 = 128 + libc::SIGKILL;
/// The status of a front that got to the end of its part.
const DONE: i32 = 7;

fn main() {
    a_front_that_sends_a_malformed_request_is_ended();
    a_front_that_takes_no_replies_is_ended();
    a_front_that_hangs_up_keeps_its_own_status();
    a_worker_that_sends_a_malformed_request_is_ended_alone();
    a_sealed_worker_that_asks_for_what_it_was_not_promised_is_ended();
}

/// Ways to spoil a request of a kind and its arguments.
fn malformed(sound: &[u8]) -> Vec<Vec<u8>> {
    let [length, 0, 0, 0, kind, ref arguments @ ..] = *sound else { panic!("{sound:?}") };
    vec![
        vec![],
        vec![length, 0],
        sound[..sound.len() - 1].to_vec(),
        [&[length + 1, 0, 0, 0, kind], arguments, &[0]].concat(),
        [&[length, 0, 0, 0, 99], arguments].concat(),
        [&[length, 0, 0, 0, kind, 99], &arguments[1..]].concat(),
        [&[255, 255, 255, 255, kind], arguments].concat(),
        [sound, &[0]].concat(),
        [sound, sound].concat(),
        [sound, &[0; 4000]].concat(),
    ]
}

fn a_front_that_sends_a_malformed_request_is_ended() {
    let mut requests = malformed(&frame::encode(&FrontRequest::StopWorker { slot: 0 }));
    // The default policy has two slots.
    requests.push(frame::encode(&FrontRequest::StartWorker { slot: 2 }));
    for request in requests {
        let (status, stderr) = supervise(&|supervisor| {
            write(supervisor, &request).unwrap();
            sleep(Duration::from_millis(PATIENCE_MS.into()));
        });
        assert_eq!(status, KILLED, "{request:?}: {stderr}");
        assert!(stderr.contains("the front broke"), "{stderr}");
    }
}

fn a_front_that_takes_no_replies_is_ended() {
    let (status, stderr) = supervise(&|supervisor| {
        for _ in 0..100_000 {
            write(supervisor, &frame::encode(&FrontRequest::StartWorker { slot: 1 })).unwrap();
        }
    });
    assert_eq!(status, KILLED, "{stderr}");
}

fn a_front_that_hangs_up_keeps_its_own_status() {
    assert_eq!(supervise(&|_| {}), (DONE, String::new()));
}

fn a_worker_that_sends_a_malformed_request_is_ended_alone() {
    let ended = supervise(&|supervisor| {
        let open = |database| {
            frame::encode(&Addressed { request: WorkerRequest::Open(Part::Database), database })
        };
        let sound = open(0);
        for request in malformed(&sound).into_iter().chain([open(1)]) {
            assert_eq!(through_a_worker(supervisor, &request), "", "{request:?}");
            assert_eq!(through_a_worker(supervisor, &sound), "answered");
        }
    });
    assert_eq!(ended, (DONE, String::new()));
}

fn a_sealed_worker_that_asks_for_what_it_was_not_promised_is_ended() {
    let ended = supervise_under(Flags { always_seal: true, ..Flags::default() }, &|supervisor| {
        let copy = |awaited| WorkerRequest::Copy { awaited, held: None };
        for (request, outcome) in [
            (copy(None), "answered"),
            (copy(Some(1)), "answered"),
            (copy(Some(9)), ""),
            (WorkerRequest::Open(Part::Database), ""),
            (WorkerRequest::Pin(1), ""),
            (WorkerRequest::EmptyFile(Layer::Changes), ""),
        ] {
            assert_eq!(
                through_a_worker(supervisor, &frame::encode(&Addressed { request, database: 0 })),
                outcome,
                "{request:?}"
            );
        }
    });
    assert_eq!(ended, (DONE, String::new()));
}

/// Has the next worker send `request`, and returns what it then says: nothing, if it was killed.
fn through_a_worker(supervisor: &OwnedFd, request: &[u8]) -> String {
    let mut buffer = [0; MAX_REPLY_BYTES];
    let (reply, pipes) = descriptors::receive(supervisor, &mut buffer).unwrap();
    assert_eq!(frame::decode_message::<FrontReply>(reply).unwrap(), FrontReply::Started);
    write(&pipes[0], &frame::encode(&request)).unwrap();
    assert_eq!(poll(&mut [PollFd::new(pipes[1].as_fd(), PollFlags::POLLIN)], PATIENCE_MS), Ok(1));
    let length = read(&pipes[1], &mut buffer).unwrap();
    write(supervisor, &frame::encode(&FrontRequest::StartWorker { slot: 0 })).unwrap();
    String::from_utf8_lossy(&buffer[..length]).into()
}

/// Passes one message from the front on to the supervisor, and says whether a reply came.
fn relay(WorkerDescriptors { requests, replies, supervisor, .. }: WorkerDescriptors) -> i32 {
    descriptors::close_all_except(&[
        requests.as_raw_fd(),
        replies.as_raw_fd(),
        supervisor.as_raw_fd(),
    ])
    .unwrap();
    let Ok(request) = frame::read::<Vec<u8>>(File::from(requests), 5000) else { return 1 };
    write(&supervisor, &request).unwrap();
    let outcome = match read(&supervisor, &mut [0; MAX_REPLY_BYTES]) {
        Ok(1..) => "answered",
        _ => "cut off, but alive",
    };
    write(replies, outcome.as_bytes()).unwrap();
    0
}

fn supervise(part: &dyn Fn(&OwnedFd)) -> (i32, String) {
    supervise_under(Flags::default(), part)
}

/// Launches a supervisor whose front plays `part`. Returns its exit status and its stderr.
fn supervise_under(flags: Flags, part: &dyn Fn(&OwnedFd)) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let [db, stderr] = ["test.db", "stderr"].map(|name| folder.path().join(name));
    fs::write(&db, "").unwrap();
    let children = Children { sealer: &|_, _| 1, worker: &|_, handed| relay(handed) };
    let front: FrontCode = &|_, handed| {
        descriptors::close_all_except(&[libc::STDERR_FILENO, handed.supervisor.as_raw_fd()])
            .unwrap();
        part(&handed.supervisor);
        drop(handed.supervisor);
        // Time for a supervisor that takes this amiss to act.
        sleep(Duration::from_millis(200));
        process::exit(DONE)
    };
    let supervisor = process::spawn(c"test", || {
        dup2_stderr(File::create(&stderr).unwrap()).unwrap();
        let setup = Setup::load(&Flags { db: Some(db), ..flags }, &[]);
        setup.and_then(|setup| launch(&setup, Purpose::Calls, front, &children)).unwrap_or(2)
    });
    let WaitStatus::Exited(_, status) = waitpid(supervisor.unwrap(), None).unwrap() else {
        panic!("it was killed")
    };
    (status, fs::read_to_string(stderr).unwrap())
}
