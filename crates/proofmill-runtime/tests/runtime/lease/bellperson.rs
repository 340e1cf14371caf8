//! Beside a process that locks files as bellperson does.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use proofmill_driver::{Driver, Emulator, EmulatorOptions};
use proofmill_runtime::{
    Error, Memory, Placement, Queue, QueueOptions, Secrecy,
    lease::{Bellperson, Keeper},
};

use super::*;

const ALL: &str = "bellman.gpu.lock";
const FLAG: &str = "bellman.priority.lock";

fn beside(folder: &Path, mut request: Request, preempts: bool) -> Request {
    let locks = request.bellperson.insert(Bellperson::default());
    (locks.folder, locks.preempts) = (folder.into(), preempts);
    request
}

/// It opens each file to create and truncate it.
fn try_lock(folder: &Path, name: &str) -> Option<File> {
    Some(File::create(folder.join(name)).unwrap()).filter(|file| file.try_lock().is_ok())
}

#[test]
fn each_keeps_the_other_out_in_both_of_its_modes() {
    let (scratch, folder) = scratch();
    let mut ours = beside(scratch.path(), at_once("A"), false);
    ours.priority = Priority::Urgent;
    for name in [ALL, "bellman.gpu.lock.a"] {
        let theirs = try_lock(scratch.path(), name).unwrap();
        let message = folder.acquire(&ours).err().unwrap().to_string();
        assert!(message.contains("bellperson"), "{message}");
        drop(theirs);
        let _lease = folder.acquire(&ours).unwrap();
        assert!(try_lock(scratch.path(), name).is_none());
        assert!(
            ["bellman.gpu.lock.b", FLAG]
                .iter()
                .all(|name| try_lock(scratch.path(), name).is_some())
        );
    }
}

#[test]
fn its_flag_is_obeyed_and_raised_only_on_request() {
    let (scratch, folder) = scratch();
    let urgent =
        |gpu, preempts| beside(scratch.path(), request("urgent", gpu, Priority::Urgent), preempts);
    let mut lease = folder.acquire(&urgent("0", false)).unwrap();
    let flag = try_lock(scratch.path(), FLAG).unwrap();
    until(|| lease.must_yield().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| lease.wait_again().unwrap());
        until(|| try_lock(scratch.path(), ALL).is_some());
        drop(flag);
    });

    let _raiser = folder.acquire(&urgent("1", true)).unwrap();
    assert!(try_lock(scratch.path(), FLAG).is_none());
    thread::sleep(Duration::from_millis(2));
    assert!(!lease.must_yield().unwrap());
}

#[test]
fn holders_that_overlap_for_ever_still_let_it_in() {
    let ((scratch, folder), served) = (scratch(), AtomicBool::new(false));
    thread::scope(|scope| {
        for gpu in ["0", "1"] {
            let request = beside(scratch.path(), request("endless", gpu, Priority::Normal), false);
            let (mut lease, served) = (folder.acquire(&request).unwrap(), &served);
            scope.spawn(move || {
                until(|| {
                    if lease.must_yield().unwrap() {
                        lease.wait_again().unwrap();
                    }
                    served.load(SeqCst)
                })
            });
        }
        File::create(scratch.path().join(ALL)).unwrap().lock().unwrap();
        served.store(true, SeqCst);
    });
}

#[test]
fn in_a_sticky_folder_no_file_is_made_and_one_that_appears_is_locked() {
    let ((_scratch, folder), shared) = (scratch(), tempfile::tempdir().unwrap());
    fs::set_permissions(&shared, Permissions::from_mode(0o1777)).unwrap();
    let urgent = beside(shared.path(), request("ours", "0", Priority::Urgent), true);
    let mut lease = folder.acquire(&urgent).unwrap();
    assert_eq!((lease.must_yield(), fs::read_dir(&shared).unwrap().count()), (Ok(false), 0));
    // The second time, a cleaner of /tmp has removed the file that we hold.
    for _ in 0..2 {
        let theirs = try_lock(shared.path(), ALL).unwrap();
        until(|| lease.must_yield().unwrap());
        thread::scope(|scope| {
            let waiting = scope.spawn(|| lease.wait_again().unwrap());
            thread::sleep(Duration::from_millis(50));
            assert!(!waiting.is_finished());
            drop(theirs);
        });
        assert!(try_lock(shared.path(), ALL).is_none());
        fs::remove_file(shared.path().join(ALL)).unwrap();
    }
}

/// Root can open any file, but not a link that leads to itself.
#[test]
fn a_lock_that_cannot_be_opened_is_an_error_and_not_a_free_gpu() {
    for name in [ALL, "bellman.gpu.lock.a", FLAG] {
        let (scratch, folder) = scratch();
        symlink(name, scratch.path().join(name)).unwrap();
        let error = folder.acquire(&beside(scratch.path(), at_once("A"), false)).err().unwrap();
        assert!(
            matches!(&error, Error::BellpersonLock { file, .. } if file.ends_with(name)),
            "{error}"
        );
    }
}

#[test]
fn a_keeper_that_cannot_open_a_lock_gives_up_its_memory_and_says_so() {
    let (scratch, folder) = scratch();
    symlink(ALL, scratch.path().join(ALL)).unwrap();
    let device = Emulator::new(EmulatorOptions::default()).open(0).unwrap();
    let memory = Memory::new(vec![Queue::new(device, &QueueOptions::default()).unwrap()]).unwrap();
    let slot = memory.slot(&Placement::on(0), "kept", 1024, Secrecy::Public).unwrap();
    slot.write(&[7; 1024]).unwrap();
    let request = beside(scratch.path(), at_once("A"), false);
    let _keeper = Keeper::start(&folder, &request, &memory).unwrap();
    until(|| folder.tickets().unwrap().iter().any(|ticket| ticket.bytes == [0]));
    assert_eq!(memory.usage()[0].spilled, 1024);
}
