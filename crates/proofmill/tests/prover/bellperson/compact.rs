//! Compact parameters: recorded matrices, their cache, and packed witnesses.

use std::{
    fs,
    path::{Path, PathBuf},
};

use proofmill::{ErrorKind, bellperson::CompactParameters};
use proofmill_host::cache::Cache;

use super::{circuits::Simple, refusals::assert_refused, *};

fn compact(engine: &Engine, theirs: &Theirs, cache: Option<&Path>) -> CompactParameters {
    CompactParameters::load(engine, Source::from_bytes("test.params", file_of(theirs)), cache)
        .unwrap()
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    let mut all = Vec::from_iter(fs::read_dir(cache).unwrap().map(|entry| entry.unwrap().path()));
    all.sort();
    all
}

/// Proves two circuits, and says whether their matrices had to be recorded.
fn records(parameters: &CompactParameters, theirs: &Theirs, circuit: Random) -> bool {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let job = Job::default().on_progress(move |progress| {
        counter.fetch_add((progress.stage == "recording the circuit").into(), SeqCst);
    });
    let circuits = [1, 2].map(|values| Random { values, ..circuit });
    let proofs = parameters.for_job(job).prove_batch(circuits.into()).unwrap();
    assert_eq!(proofs.len(), 2);
    for (proof, circuit) in proofs.iter().zip(circuits) {
        assert!(they_accept(theirs, proof, &circuit.public_inputs()));
    }
    assert!(count.load(SeqCst) < 2);
    count.load(SeqCst) == 1
}

#[test]
fn matrices_are_recorded_once_and_again_if_their_cache_is_damaged() {
    let cache = tempfile::tempdir().unwrap();
    for (engine, circuit) in
        [(cpu(), Random::new(0, 0, 0)), (emulated(any_gpu()).0, Random::new(5, 4, 31))]
    {
        let theirs = their_parameters(circuit);
        let load = |engine| compact(engine, &theirs, Some(cache.path()));
        let first = load(&engine);
        assert!(records(&first, &theirs, circuit) && !records(&first, &theirs, circuit));
        let (cpu, all) = (cpu(), entries(cache.path()));
        assert!(!records(&load(&cpu), &theirs, circuit));
        assert_eq!(all.len(), 12);
        for entry in &all {
            let whole = fs::read(entry).unwrap();
            fs::write(entry, [&[whole[0] ^ 1], &whole[1..]].concat()).unwrap();
            assert!(records(&load(&cpu), &theirs, circuit));
            assert!(fs::read(entry).unwrap() == whole);
        }
        all.iter().try_for_each(fs::remove_file).unwrap();
    }
    let (circuit, file) = (Random::new(3, 2, 7), tempfile::NamedTempFile::new().unwrap());
    let theirs = their_parameters(circuit);
    assert!(records(&compact(&cpu(), &theirs, Some(file.path())), &theirs, circuit));
}

#[test]
fn a_wrong_array_with_a_right_checksum_gives_a_valid_proof_or_is_dropped() {
    let (folder, circuit) = (tempfile::tempdir().unwrap(), Random::new(3, 2, 7));
    let (theirs, cache) =
        (their_parameters(circuit), Cache::new(Some(folder.path().into()), "matrix"));
    let prove = || compact(&cpu(), &theirs, Some(folder.path())).prove_batch(vec![circuit]);
    prove().unwrap();
    let arrays = Vec::from_iter(entries(folder.path()).iter().map(|path| {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        (cache.read::<u8>(&name).unwrap().0, name)
    }));
    for (whole, name) in arrays.iter().filter(|(whole, _)| !whole.is_empty()) {
        let (before, rest) = whole.split_at(whole.len() / 8 * 4);
        // The middle word is changed, put out of range, and left out.
        for word in [&[rest[0] ^ 1, rest[1], rest[2], rest[3]][..], &[0xff; 4], &[]] {
            assert!(arrays.iter().all(|(whole, name)| cache.write(name, whole, [0; 2])));
            cache.write(name, &[before, word, &rest[4..]].concat(), [0; 2]);
            match prove() {
                Ok(proofs) => assert!(they_accept(&theirs, &proofs[0], &circuit.public_inputs())),
                Err(error) => {
                    assert!(error.to_string().contains("were deleted"), "{name}: {error}")
                }
            }
        }
    }
}

#[test]
fn bits_and_parts_are_packed() {
    let digest = multipack::bytes_to_bits(&Sha256::digest(b"abc"));
    let theirs = dev(&cpu(), Preimage(b"abc"), false);
    let proofs = compact(&cpu(), &theirs, None).prove_batch(vec![Preimage(b"abc"); 2]).unwrap();
    assert!(they_accept(&theirs, &proofs[1], &multipack::compute_multipacking(&digest)));

    let circuit = Pairs::new(8, false).unwrap();
    let theirs = dev(&cpu(), circuit, false);
    let proofs = compact(&cpu(), &theirs, None).prove_batch(vec![circuit; 2]).unwrap();
    assert!(they_accept(&theirs, &proofs[1], &[Pairs::INPUT.into()]));
}

#[test]
fn another_circuits_matrices_in_the_cache_give_an_error_and_are_dropped() {
    let [(right, own), (doubled, other)] = [Simple::Right, Simple::Doubled]
        .map(|circuit| (their_parameters(circuit), tempfile::tempdir().unwrap()));
    let load = || compact(&cpu(), &right, Some(own.path()));
    load().prove_batch(vec![Simple::Right]).unwrap();
    compact(&cpu(), &doubled, Some(other.path())).prove_batch(vec![Simple::Doubled]).unwrap();
    for (from, to) in entries(other.path()).into_iter().zip(entries(own.path())) {
        fs::copy(from, to).unwrap();
    }
    let misled = load();
    assert_refused(
        misled.prove_batch(vec![Simple::Right]),
        ErrorKind::BadInput,
        "so they were deleted",
    );
    assert!(entries(own.path()).is_empty());
    // Nor is a first circuit believed until its proof verifies.
    assert_refused(misled.prove_batch(vec![Simple::Doubled]), ErrorKind::BadInput, "don't match");
    assert!(entries(own.path()).is_empty());
    assert!(they_accept(&right, &misled.prove_batch(vec![Simple::Right]).unwrap()[0], &[]));
}

#[test]
fn a_bad_circuit_fails_alone_before_and_after_the_recording() {
    let (cache, bad) = (tempfile::tempdir().unwrap(), ErrorKind::BadInput);
    let parameters = compact(&cpu(), &their_parameters(Simple::Right), Some(cache.path()));
    for _ in 0..2 {
        for (circuit, words) in [
            (Simple::NoValue, "could not be computed"),
            (Simple::PartWithoutConstant, "no input for the constant"),
            (Simple::ExtraInput, "public inputs is 1, and theirs is 0"),
            (Simple::ManyWires, "more private wires than the 1 of its parameters"),
            (Simple::Panics, "is too few"),
        ] {
            assert_refused(parameters.prove_batch(vec![circuit]), bad, words);
        }
        parameters.prove_batch(vec![Simple::Right]).unwrap();
    }
    assert_refused(parameters.prove_batch(vec![Simple::ReadsWires]), bad, "reads wires back");

    let circuit = Random::new(4, 3, 20);
    let parameters = compact(&cpu(), &their_parameters(circuit), Some(cache.path()));
    let batch =
        parameters.prove_batch(vec![circuit, circuit, Random { spoilt: Some(45), ..circuit }]);
    assert_refused(
        batch,
        ErrorKind::Invalid,
        "circuit 2 of the batch: the witness doesn't satisfy the circuit of test.params: row 45",
    );
    assert_eq!(entries(cache.path()).len(), 24);
}
