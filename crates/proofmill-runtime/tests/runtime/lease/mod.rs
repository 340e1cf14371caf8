//! Leases between threads, which lock each other out just as processes do.

mod bellperson;
mod opencl;

use std::{
    fs,
    os::unix::fs::symlink,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use proofmill_runtime::{
    Error, Result,
    lease::{LockFolder, Priority, Request, Role, SharedLeases, Turn},
};
use tempfile::TempDir;

fn scratch() -> (TempDir, LockFolder) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = LockFolder::open(scratch.path()).unwrap();
    (scratch, folder)
}

/// A request for the GPUs that are named by these letters.
fn request(job: &str, gpus: &str, priority: Priority) -> Request {
    let mut request = Request::new(job, gpus.chars().map(|gpu| format!("GPU-{gpu}")));
    request.priority = priority;
    request
}

fn at_once(gpus: &str) -> Request {
    let mut request = request("impatient", gpus, Priority::Normal);
    request.timeout = Some(Duration::ZERO);
    request
}

fn until(mut condition: impl FnMut() -> bool) {
    for _ in 0..60_000 {
        if condition() {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
    panic!("it never happened");
}

fn until_waiting(folder: &LockFolder, job: &str) {
    until(|| {
        folder
            .tickets()
            .unwrap()
            .iter()
            .any(|ticket| ticket.job == job && ticket.role == Role::Waits)
    });
}

#[test]
fn overlapping_requests_exclude_each_other_and_never_deadlock() {
    let ((_scratch, folder), busy) = (scratch(), [(); 3].map(|()| AtomicBool::new(false)));
    let job = |gpus, count| {
        let mut request = request("job", gpus, Priority::Normal);
        request.count = count;
        let lease = folder.acquire(&request).unwrap();
        let flags = || lease.gpus().iter().map(|gpu| &busy[gpu[4..].parse::<usize>().unwrap()]);
        assert_eq!(flags().filter(|flag| !flag.swap(true, SeqCst)).count(), count);
        thread::sleep(Duration::from_micros(200));
        flags().for_each(|flag| flag.store(false, SeqCst));
    };
    thread::scope(|scope| {
        for (gpus, count) in [("01", 2), ("12", 2), ("20", 2), ("210", 3), ("012", 1), ("102", 2)] {
            scope.spawn(move || (0..30).for_each(|_| job(gpus, count)));
        }
    });
    assert_eq!(folder.tickets().unwrap(), []);
}

#[test]
fn waiters_go_by_priority_then_arrival_and_a_job_that_yields_keeps_its_place() {
    use Priority::*;
    let ((_scratch, folder), order) = (scratch(), &Mutex::new(String::new()));
    let mut first = folder.acquire(&request("a", "0", Normal)).unwrap();
    thread::scope(|scope| {
        for (job, priority) in [
            ("b", Background),
            ("c", Normal),
            ("d", Normal),
            ("e", Urgent),
            ("f", Urgent),
            ("g", Critical),
        ] {
            thread::sleep(Duration::from_millis(2));
            assert_eq!(first.must_yield().unwrap(), job >= "f");
            let folder = &folder;
            scope.spawn(move || {
                let _lease = folder.acquire(&request(job, "0", priority)).unwrap();
                order.lock().unwrap().push_str(job);
            });
            until_waiting(folder, job);
        }
        first.wait_again().unwrap();
        order.lock().unwrap().push('a');
        drop(first);
    });
    assert_eq!(*order.lock().unwrap(), "gefacdb");
}

#[test]
fn a_wait_ends_by_timeout_or_cancellation_and_says_who_holds() {
    let (_scratch, folder) = scratch();
    let _held = folder.acquire(&request("sealing\x1b[2J", "0", Priority::Background)).unwrap();
    let message = folder.acquire(&at_once("0")).err().unwrap().to_string();
    let holder = format!(
        "GPU-0 is held by pid {} (\"sealing\\u{{1b}}[2J\", background)",
        std::process::id()
    );
    assert!(message.contains(&holder), "{message}");

    let patient = request("patient", "0", Priority::Normal);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| folder.acquire(&patient).err());
        until_waiting(&folder, "patient");
        patient.cancellation.cancel();
        assert_eq!(waiter.join().unwrap(), Some(Error::Cancelled));
    });
    assert_eq!(folder.tickets().unwrap().len(), 1);
    assert!(matches!(folder.acquire(&at_once("")), Err(Error::LeaseSize { .. })));
}

#[test]
fn a_silent_holder_is_passed_unless_it_cannot_yield_and_learns_of_it() {
    let (_scratch, folder) = scratch();
    let mut deaf = request("deaf", "1", Priority::Normal);
    deaf.preemptible = false;
    let _deaf = folder.acquire(&deaf).unwrap();
    let mut silent = folder.acquire(&request("silent", "0", Priority::Urgent)).unwrap();
    let hasty = |gpu| {
        let mut request = at_once(gpu);
        request.holder_deadline = Duration::from_millis(100);
        folder.acquire(&request)
    };
    thread::sleep(Duration::from_millis(150));
    assert!(hasty("1").is_err() && folder.acquire(&at_once("0")).is_err());
    let passed = hasty("0").unwrap();
    assert!(silent.must_yield().unwrap());
    drop(silent);
    assert!(folder.acquire(&at_once("0")).is_err());
    drop(passed);
    folder.acquire(&at_once("0")).unwrap();
}

#[test]
fn a_waiter_that_stops_with_the_lock_in_hand_is_passed() {
    let (scratch, folder) = scratch();
    let in_hand = fs::File::create(scratch.path().join("GPU-0.0.lock")).unwrap();
    in_hand.lock().unwrap();
    let (mut stopped, mut later) =
        (request("stopped", "0", Priority::Normal), request("later", "0", Priority::Normal));
    let cancellation = stopped.cancellation.clone();
    stopped.on_wait = Some(std::sync::Arc::new(move |_| until(|| cancellation.is_cancelled())));
    (later.holder_deadline, later.timeout) =
        (Duration::from_millis(300), Some(Duration::from_secs(30)));
    thread::scope(|scope| {
        scope.spawn(|| folder.acquire(&stopped).map(drop));
        let passed = folder.acquire(&later).map(drop);
        stopped.cancellation.cancel();
        assert_eq!(passed, Ok(()));
    });
}

#[test]
fn links_and_garbage_are_harmless() {
    let ((scratch, folder), elsewhere) = (scratch(), tempfile::tempdir().unwrap());
    let (within, target) = (|name| scratch.path().join(name), elsewhere.path().join("target"));
    symlink(&target, within("GPU-0.0.lock")).unwrap();
    symlink("/dev/zero", within("link.waits")).unwrap();
    fs::create_dir(within("GPU-0.1.lock")).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .args(["GPU-0.2.lock", "pipe.waits"].map(within))
            .status()
            .unwrap()
            .success()
    );
    let texts =
        [("a.waits", "[1]"), ("b.waits", "{\"version\":1}"), ("c.waits", "\0"), ("notes", "")];
    texts.iter().for_each(|(name, text)| fs::write(within(name), text).unwrap());

    let _held = folder.acquire(&at_once("0/")).unwrap();
    assert!(folder.acquire(&at_once("0")).is_err());
    assert!(!target.exists() && texts.iter().all(|(name, _)| within(name).exists()));
    assert_eq!(folder.tickets().unwrap().len(), 1);
    let error = LockFolder::open(within("notes")).unwrap_err().to_string();
    assert!(error.contains("notes") && error.contains("PROOFMILL_LOCK_DIR"), "{error}");
}

#[test]
fn overlapping_jobs_share_a_lease_but_not_for_ever() {
    let ((_scratch, folder), served) = (scratch(), AtomicBool::new(false));
    let (shared, job) =
        (SharedLeases::new(folder.clone()), request("pipeline", "0", Priority::Normal));
    drop([shared.join(&job).unwrap(), shared.join(&job).unwrap()]);
    assert_eq!(folder.tickets().unwrap(), []);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                until(|| {
                    let _turn = shared.join(&job).unwrap();
                    thread::sleep(Duration::from_millis(20));
                    served.load(SeqCst)
                })
            });
            thread::sleep(Duration::from_millis(7));
        }
        let _lease = folder.acquire(&request("equal", "0", Priority::Normal)).unwrap();
        served.store(true, SeqCst);
    });
}

/// Runs `test` with the only turn on a lease, while many more jobs wait to share it behind the `rival`. Returns how the
/// rival's wait ended.
fn with_a_crowd_behind(mut rival: Request, test: impl FnOnce(Turn) -> Option<Turn>) -> Result<()> {
    let (_scratch, folder) = scratch();
    let (shared, job) = (SharedLeases::new(folder.clone()), request("job", "0", Priority::Normal));
    let turn = shared.join(&job).unwrap();
    // A younger lease would admit them.
    thread::sleep(Duration::from_millis(300));
    turn.checkpoint(|| Result::Ok(())).unwrap();
    rival.timeout = Some(Duration::from_secs(20));
    thread::scope(|scope| {
        let rival = scope.spawn(|| folder.acquire(&rival).map(drop));
        until_waiting(&folder, "rival");
        for _ in 0..24 {
            scope.spawn(|| shared.join(&job).map(drop));
        }
        until(|| folder.tickets().unwrap().len() >= 26 || rival.is_finished());
        let _kept = test(turn);
        let outcome = rival.join().unwrap();
        job.cancellation.cancel();
        outcome
    })
}

#[test]
fn a_lease_ends_with_its_last_job_however_many_wait_to_share_it() {
    assert_eq!(with_a_crowd_behind(request("rival", "0", Priority::Normal), |_| None), Ok(()));
}

#[test]
fn jobs_that_wait_to_share_a_lease_give_no_heartbeat_for_its_silent_holder() {
    let mut rival = request("rival", "0", Priority::Normal);
    rival.holder_deadline = Duration::from_secs(1);
    assert_eq!(with_a_crowd_behind(rival, Some), Ok(()));
}

#[test]
fn a_job_with_a_choice_takes_a_free_gpu_before_it_shares_one() {
    let (_scratch, folder) = scratch();
    let (shared, mut job) =
        (SharedLeases::new(folder.clone()), request("any", "012", Priority::Normal));
    job.count = 1;
    let _other = folder.acquire(&at_once("0")).unwrap();
    let turns = [(); 4].map(|()| shared.join(&job).unwrap());
    let gpus = turns.each_ref().map(|turn| &*turn.request().gpus[0]);
    assert_eq!(gpus, ["GPU-1", "GPU-2", "GPU-1", "GPU-2"]);
}

#[test]
fn a_fault_is_remembered_for_a_while() {
    let ((_scratch, folder), minute) = (scratch(), Duration::from_secs(60));
    folder.note_fault("GPU-0", "smoke\x1b[2J").unwrap();
    assert_eq!(folder.recent_fault("GPU-0", minute).unwrap(), "smoke [2J");
    assert_eq!(
        (folder.recent_fault("GPU-0", Duration::ZERO), folder.recent_fault("GPU-1", minute)),
        (None, None)
    );
}

#[test]
fn a_folder_that_is_removed_is_made_again() {
    let (scratch, folder) = scratch();
    fs::remove_dir_all(scratch.path()).unwrap();
    assert_eq!(folder.tickets().unwrap(), []);
    fs::remove_dir_all(scratch.path()).unwrap();
    let _held = folder.acquire(&at_once("a")).unwrap();
    assert!(matches!(folder.acquire(&at_once("a")), Err(Error::LeaseTimeout(..))));
}
