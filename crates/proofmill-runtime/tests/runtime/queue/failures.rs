//! Each command's outcome.

use proofmill_driver::emulator::{Call, Effect, Fault};
use proofmill_runtime::{Error, Outcome, Secrecy};

use super::rig::{Rig, SHORT_DEADLINE};

#[test]
fn a_failure_reaches_only_what_depends_on_it() {
    let rig = Rig::new(6, None);
    let [a, b, c] = ["a", "b", "c"].map(|name| rig.filled(name, &[1], Secrecy::Secret));
    rig.emulator.inject(Fault::new(Effect::Fail, Call::Launch, 1));
    rig.mix(a.all(), c.all());
    rig.mix(b.all(), a.all());
    for failed in [&a, &b] {
        assert!(
            matches!(rig.read(failed), Err(Error::Command { command, .. }) if command == "mix a")
        );
    }
    assert_eq!(rig.read(&c).unwrap(), [1]);
    drop((a, b));
    assert_eq!(rig.read(&rig.filled("reused", &[9], Secrecy::Public)).unwrap(), [9]);
}

#[test]
fn sticky_errors_and_hangs_end_in_an_error() {
    for effect in [Effect::Poison, Effect::Hang] {
        let rig = Rig::with(7, |options| options.hang_deadline = SHORT_DEADLINE);
        let [a, b] = ["a", "b"].map(|name| rig.filled(name, &[1], Secrecy::Secret));
        rig.emulator.inject(Fault::new(effect, Call::Launch, 1));
        rig.mix(a.all(), b.all());
        assert!(rig.read(&a).unwrap_err().is_poisoned());
        assert!(rig.queue.allocate("later", 1, Secrecy::Public).unwrap_err().is_poisoned());
    }
}

#[test]
fn receipts_and_subscribers_learn_what_failed_and_what_was_skipped() {
    let rig = Rig::new(14, None);
    let [a, b, c] = ["a", "b", "c"].map(|name| rig.filled(name, &[1], Secrecy::Public));
    let subscription = rig.queue.subscribe();
    rig.emulator.inject(Fault::new(Effect::Fail, Call::Launch, 1));
    rig.emulator.inject(Fault::new(Effect::Fail, Call::Fill, 1));
    let fine = rig.queue.copy(b.all(), c.all()).unwrap();
    let receipts = [
        fine,
        rig.mix(a.all(), c.all()),
        rig.mix(b.all(), a.all()),
        rig.queue.fill(c.all(), 0).unwrap(),
    ];
    assert_eq!(receipts[1].outcome(), Outcome::Recorded);
    rig.queue.synchronize().unwrap();

    let [first, second] = [1, 3].map(|index| receipts[index].wait().unwrap_err());
    assert!(first.to_string().contains("\"mix a\"") && second.to_string().contains("\"fill c\""));
    let outcomes = [
        Outcome::Finished,
        Outcome::Failed(first.clone()),
        Outcome::Skipped(first.clone()),
        Outcome::Failed(second.clone()),
    ];
    assert_eq!(receipts.map(|receipt| receipt.outcome()), outcomes);
    assert_eq!(rig.queue.first_error().as_ref(), Some(&first));
    assert_eq!(subscription.try_iter().collect::<Vec<_>>(), [first.clone(), second.clone()]);
    assert_eq!(rig.queue.take_errors(), [first, second]);
    assert_eq!(rig.queue.first_error(), None);
}

#[test]
fn debug_mode_names_the_command_behind_an_asynchronous_fault() {
    for debug in [true, false] {
        let rig = Rig::with(15, |options| options.debug = debug);
        let [a, b] = ["a", "b"].map(|name| rig.filled(name, &[1], Secrecy::Public));
        rig.queue.synchronize().unwrap();
        rig.emulator.inject(Fault::new(Effect::Poison, Call::Poll, 1));
        rig.mix(a.all(), b.all());
        let error = rig.mix(b.all(), a.all()).wait().unwrap_err();
        assert!(error.is_poisoned());
        assert_eq!(matches!(error, Error::Command { command, .. } if command == "mix a"), debug);
    }
}

#[test]
fn a_closure_that_fails_or_panics_fails_its_regions() {
    let rig = Rig::new(16, None);
    let [a, b, c] = ["a", "b", "c"].map(|name| rig.filled(name, &[1], Secrecy::Public));
    rig.queue.call("refuse", &[a.all()], |_| Err("no")).unwrap();
    rig.queue
        .call("panic", &[b.all()], |_| -> Result<(), String> { panic!("on purpose") })
        .unwrap();
    // A skipped closure is dropped, with whatever it owns.
    let owned = rig.filled("owned", &[1], Secrecy::Secret);
    let skipped = rig.queue.call("skip", &[a.all()], move |_| Err(format!("{owned:?}"))).unwrap();
    assert_eq!(rig.read(&a), Err(Error::Closure("refuse".into(), "no".into())));
    assert!(matches!(rig.read(&b), Err(Error::Closure(..))));
    assert!(matches!(skipped.outcome(), Outcome::Skipped(_)));
    assert_eq!(rig.read(&c).unwrap(), [1]);
}
