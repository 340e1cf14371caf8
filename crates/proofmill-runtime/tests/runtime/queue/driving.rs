//! Who submits, and when.

use std::{
    convert::Infallible,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use proofmill_runtime::{Error, Outcome, Secrecy, Submitter};

use super::rig::{Rig, SHORT_DEADLINE};

const PATIENCE: Duration = Duration::from_secs(60);

/// A queue whose caller is told of work, and the channel that tells it.
fn driven_by_caller(seed: u64) -> (Rig, mpsc::Receiver<()>) {
    let (tell, told) = mpsc::channel();
    let submitter = Submitter::Caller(Arc::new(move || _ = tell.send(())));
    (
        Rig::with(seed, |options| {
            (options.submitter, options.hang_deadline) = (submitter, SHORT_DEADLINE)
        }),
        told,
    )
}

/// Records a closure that reports its thread.
fn which_thread(rig: &Rig) -> mpsc::Receiver<thread::Thread> {
    let (report, reported) = mpsc::channel();
    rig.queue.call("report", &[], move |_| report.send(thread::current())).unwrap();
    reported
}

#[test]
fn a_batch_goes_when_full_or_flushed_or_needed() {
    let rig = Rig::with(17, |options| options.batch_commands = 4);
    let a = rig.queue.allocate("a", 1, Secrecy::Public).unwrap();
    let fill = |times| (0..times).for_each(|value| drop(rig.queue.fill(a.all(), value).unwrap()));
    fill(5);
    assert_eq!(rig.queue.pending(), ["fill a"]);
    rig.queue.flush().unwrap();
    assert!(rig.queue.pending().is_empty());
    fill(2);
    assert_eq!(rig.read(&a).unwrap(), [1]);
    let statistics = rig.queue.statistics();
    assert_eq!(statistics.batch_sizes, [(1, 1), (3, 1), (4, 1)].into());
    assert_eq!((statistics.blocked_calls, statistics.blocked_now), (1, 0));
}

#[test]
fn a_full_queue_pushes_back_whoever_submits() {
    // Nobody answers the caller's notices here, so the recorders have to help themselves.
    for submitter in [Submitter::Recorder, Submitter::OwnThread, Submitter::Caller(Arc::new(|| ()))]
    {
        let rig =
            Rig::with(1, |options| (options.submitter, options.batch_commands) = (submitter, 8));
        let ones = rig.filled("ones", &[1], Secrecy::Public);
        let expected = (0..1000).fold(0u8, |value, _| value.wrapping_mul(3).wrapping_add(1));
        let record = || {
            let own = rig.filled("own", &[0], Secrecy::Public);
            for _ in 0..1000 {
                rig.mix(own.all(), ones.all());
                assert!(rig.queue.pending().len() <= 8 * 8 + 4);
            }
            assert_eq!(rig.read(&own).unwrap(), [expected]);
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(record))));
    }
}

#[test]
fn the_queues_own_thread_submits_and_runs_closures() {
    let rig = Rig::with(18, |options| options.submitter = Submitter::OwnThread);
    let reported = which_thread(&rig);
    rig.queue.flush().unwrap();
    assert_eq!(reported.recv_timeout(PATIENCE).unwrap().name(), Some("proofmill queue"));
    let reported = which_thread(&rig);
    rig.queue.synchronize().unwrap();
    assert_eq!(reported.try_recv().unwrap().name(), Some("proofmill queue"));
}

#[test]
fn a_caller_is_told_of_work_and_runs_it() {
    let (rig, told) = driven_by_caller(19);
    let reported = which_thread(&rig);
    assert!(told.try_recv().is_err());
    thread::scope(|scope| {
        scope.spawn(|| rig.queue.flush().unwrap());
        told.recv_timeout(PATIENCE).unwrap();
        assert_eq!(rig.queue.pending(), ["report"]);
        rig.queue.drive().unwrap();
    });
    assert_eq!(reported.try_recv().unwrap().id(), thread::current().id());
}

#[test]
fn a_queue_that_nobody_drives_is_an_error_and_loses_nothing() {
    let (rig, _told) = driven_by_caller(20);
    let reported = which_thread(&rig);
    let waited = thread::scope(|scope| scope.spawn(|| rig.queue.synchronize()).join().unwrap());
    assert!(matches!(waited, Err(Error::NotDriven(_))), "{waited:?}");
    rig.queue.drive().unwrap();
    reported.try_recv().unwrap();
}

#[test]
fn a_closure_stands_between_earlier_and_later_commands() {
    let rig = Rig::new(21, None);
    let a = Arc::new(rig.queue.allocate("a", 1, Secrecy::Public).unwrap());
    let earlier = rig.queue.fill(a.all(), 1).unwrap();
    let (queue, shared) = (rig.queue.clone(), a.clone());
    let closure = move |_: &dyn proofmill_driver::Device| {
        assert_eq!(earlier.outcome(), Outcome::Finished);
        assert_eq!(queue.pending(), ["fill a"]);
        assert_eq!(queue.fill(shared.all(), 3).unwrap().wait(), Err(Error::WaitInClosure));
        Ok::<_, Infallible>(())
    };
    let call = rig.queue.call("look", &[], closure).unwrap();
    rig.queue.fill(a.all(), 2).unwrap();
    call.wait().unwrap();
    assert_eq!(rig.read(&a).unwrap(), [3]);
}

#[test]
fn one_queue_waits_for_another() {
    let (first, second) = (Rig::new(22, None), Rig::new(23, None));
    let [a, b] = [&first, &second].map(|rig| rig.filled("b", &[1], Secrecy::Public));
    let theirs = first.queue.fill(a.all(), 2).unwrap();
    second.queue.wait_for(&theirs, &[b.all()]).unwrap();
    second.read(&b).unwrap();
    assert_eq!(theirs.outcome(), Outcome::Finished);

    let failed = first.queue.call("refuse", &[], |_| Err("no")).unwrap();
    second.queue.wait_for(&failed, &[b.all()]).unwrap();
    assert!(second.read(&b).unwrap_err().to_string().contains("refuse"));
}

#[test]
fn two_queues_wait_for_each_other_in_turn() {
    let (first, second) = (Rig::new(24, None), Rig::new(25, None));
    let [a, b] = [&first, &second].map(|rig| rig.filled("b", &[1], Secrecy::Public));
    first.queue.wait_for(&second.queue.fill(b.all(), 2).unwrap(), &[a.all()]).unwrap();
    second.queue.wait_for(&first.queue.fill(a.all(), 3).unwrap(), &[b.all()]).unwrap();
    assert_eq!([first.read(&a), second.read(&b)], [Ok(vec![3]), Ok(vec![2])]);
}

#[test]
fn a_closure_and_its_helpers_record_more_uploads_than_the_ring_holds() {
    let rig = Rig::new(26, None);
    let a = Arc::new(rig.filled("a", &[0; 10], Secrecy::Public));
    let shared = a.clone();
    let upload = move |i: usize| {
        shared.queue().upload(shared.all().part(i..i + 1), |out| out[0] = i as u8).map(drop)
    };
    let closure = move |_: &dyn proofmill_driver::Device| {
        thread::spawn(move || (0..10).try_for_each(upload)).join().unwrap()
    };
    rig.queue.call("upload", &[], closure).unwrap().wait().unwrap();
    assert_eq!(rig.read(&a).unwrap(), Vec::from_iter(0..10));
}
