//! The tuner's search, and its file.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use proofmill_runtime::tune::{Case, Key, Knob, Operation, Rejection, Row, Tunes};
use proptest::prelude::*;
use serde_json::{Value, json};

/// The settings are simply the milliseconds that the work takes.
static CATALOGUE: [Operation<u64>; 1] = [Operation {
    name: "work",
    curves: &["c"],
    log_sizes: &[10, 12],
    batches: &[1],
    knobs: &[
        Knob {
            name: "first",
            choices: &[("same", |_| {}), ("slow", |ms| *ms += 50), ("fast", |ms| *ms -= 200)],
        },
        Knob { name: "second", choices: &[("same", |_| {}), ("barely", |ms| *ms -= 1)] },
        Knob { name: "third", choices: &[("same", |_| {}), ("fast", |ms| *ms -= 100)] },
    ],
}];

fn case(log_size: u32) -> Case<u64> {
    CATALOGUE[0].case("c", log_size, 1).unwrap()
}

/// `observe` gets each trial's number and true time.
fn searched(
    log_size: u32,
    budget: Duration,
    mut observe: impl FnMut(usize, u64) -> Result<Option<u64>, &'static str>,
) -> Result<Option<Row<u64>>, &'static str> {
    let mut trials = 0..;
    case(log_size).search(Instant::now() + budget, |choice| {
        let mut milliseconds = 1000;
        choice.apply(&mut milliseconds);
        Ok(observe(trials.next().unwrap(), milliseconds)?.map(Duration::from_millis))
    })
}

const AMPLE: Duration = Duration::from_secs(3600);

fn tunes(log_sizes: &[u32]) -> Tunes<u64> {
    let mut tunes = Tunes::new(Key::default());
    for &log_size in log_sizes {
        tunes.insert(searched(log_size, AMPLE, |_, ms| Ok(Some(ms))).unwrap().unwrap());
    }
    tunes
}

fn read(path: &Path) -> Result<Option<Tunes<u64>>, Rejection> {
    Tunes::read(path, Key::default, &CATALOGUE)
}

fn text() -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    tunes(&[10]).save(file.path()).unwrap();
    fs::read(file.path()).unwrap()
}

#[test]
fn a_search_keeps_clear_gains_that_it_can_repeat() {
    let winner = |budget, observe: fn(usize, u64) -> _| {
        let row = searched(10, budget, observe)?;
        Ok(row.map(|row| format!("{}: {:?} {:?}", row.choice(), row.default_time(), row.time())))
    };
    let is = |text: &str| Ok(Some(text.to_owned()));
    assert_eq!(winner(AMPLE, |_, ms| Ok(Some(ms))), is("first fast, third fast: 1s 700ms"));
    assert_eq!(winner(Duration::ZERO, |_, ms| Ok(Some(ms))), is("the defaults: 1s 1s"));
    assert_eq!(
        winner(AMPLE, |trial, ms| Ok(Some(if trial == 1 { 5 } else { ms }))),
        is("the defaults: 1s 1s")
    );
    assert_eq!(winner(AMPLE, |_, ms| Ok((ms != 800).then_some(ms))), is("third fast: 1s 900ms"));
    assert_eq!(winner(AMPLE, |_, _| Ok(None)), Ok(None));
    assert_eq!(
        winner(AMPLE, |_, ms| if ms == 800 { Err("wrong") } else { Ok(Some(ms)) }),
        Err("wrong")
    );
}

#[test]
fn a_saved_file_is_private_and_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("new/tune.json"), folder.path().join("link"));
    assert!(Tunes::read(&path, || unreachable!(), &CATALOGUE).unwrap().is_none());
    tunes(&[10]).save(&path).unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    tunes(&[12]).save(&link).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let found = read(&path).unwrap().unwrap();
    let row = found.row(case(12)).unwrap();
    assert_eq!(
        (row.choice().to_string(), row.time().as_millis()),
        ("first fast, third fast".into(), 700)
    );
    assert!(found.row(case(10)).is_none());
    assert!(read(folder.path()).err().unwrap().to_string().contains("no regular file"));
}

#[test]
fn writers_at_once_leave_a_whole_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("tune.json");
    thread::scope(|scope| {
        for sizes in [&[10][..], &[10, 12]] {
            scope.spawn(move || {
                for _ in 0..20 {
                    tunes(sizes).save(path).unwrap();
                    assert!(read(path).unwrap().unwrap().row(case(10)).is_some());
                }
            });
        }
    });
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn each_flaw_rejects_the_whole_file() {
    let text = text();
    let good: Value = serde_json::from_slice(&text).unwrap();
    let rejection = |bytes: &[u8]| Tunes::from_bytes(bytes, Key::default, &CATALOGUE).err();
    let changed = |object: &str, field: &str, value: Value| {
        let mut file = good.clone();
        file.pointer_mut(object).unwrap()[field] = value;
        rejection(file.to_string().as_bytes()).unwrap()
    };
    for (field, _) in Key::default().fields() {
        let found =
            changed("/key", field, if field == "multiprocessors" { json!(7) } else { json!("7") });
        assert!(
            found.is_stale() && found.to_string().contains(&format!("the {field} \"7\"")),
            "{found}"
        );
    }
    let row = &good["rows"][0];
    for (object, field, value, words) in [
        ("", "format", json!("other"), "no tune file"),
        ("", "version", json!(2), "unknown version 2"),
        ("", "extra", json!(1), "unknown field `extra`"),
        ("", "rows", json!([row, row]), "two rows for work c 2^10"),
        ("/key", "\u{1b}[2J", json!(1), "unknown field `\u{fffd}[2J`"),
        ("/rows/0", "threads", json!(1024), "unknown field `threads`"),
        ("/rows/0", "operation", json!("play"), "unknown case"),
        ("/rows/0", "curve", json!("d"), "unknown case"),
        ("/rows/0", "log_size", json!(11), "unknown case"),
        ("/rows/0", "batch", json!(2), "unknown case"),
        ("/rows/0/choices", "first", json!("1024"), "unknown choice"),
        ("/rows/0/choices", "fourth", json!("fast"), "unknown choice"),
        ("/rows/0/choices", "first", json!(2), "invalid type"),
        ("/rows/0", "tuned_ms", json!(0), "finite and positive"),
        ("/rows/0", "default_ms", json!(-1), "finite and positive"),
        ("/rows/0", "tuned_ms", json!(1e300), "finite and positive"),
        ("/rows/0", "tuned_ms", json!(null), "invalid type"),
    ] {
        let found = changed(object, field, value);
        assert!(!found.is_stale() && found.to_string().contains(words), "{found}");
    }
    let padded = |len: usize| [&text[..], &vec![b' '; len - text.len()]].concat();
    assert_eq!(rejection(&padded(4 << 20)), None);
    assert_eq!(rejection(&padded((4 << 20) + 1)).unwrap().to_string(), "it is over 4 MiB");
    assert_eq!(rejection(&["\u{feff}".as_bytes(), &text].concat()), None);
    assert!((0..text.len() - 1).all(|len| rejection(&text[..len]).is_some()));
    assert!(rejection(&[b'['; 100_000]).is_some());
}

#[test]
fn a_damaged_file_gives_only_approved_settings() {
    let (text, rng) = (text(), proptest::test_runner::RngSeed::Fixed(1));
    let config = ProptestConfig {
        cases: 2000,
        rng_seed: rng,
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |(at in 0..text.len(), byte: u8)| {
        let mut text = text.clone();
        text[at] = byte;
        for row in Tunes::from_bytes(&text, Key::default, &CATALOGUE).iter().flat_map(Tunes::rows) {
            prop_assert_eq!(row.choice().to_string(), "first fast, third fast");
        }
    });
}
