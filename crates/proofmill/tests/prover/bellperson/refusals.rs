//! Wrong circuits, wrong values and damaged parameters.

use ark_std::rand::Rng;
use proofmill::{Error, ErrorKind, Result};

use super::{circuits::Simple, *};

#[track_caller]
pub(super) fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.err().expect("it should fail");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
}

#[test]
fn the_first_unsatisfied_row_is_named() {
    let circuit = Random::new(4, 3, 20);
    let loaded = load(&cpu(), file_of(&their_parameters(circuit))).unwrap();
    for parameters in [loaded.record(circuit).unwrap(), loaded] {
        for row in [0, 19, 45] {
            let (spoilt, words) = (
                Random { spoilt: Some(row), ..circuit },
                format!("test.params: row {row} is the first"),
            );
            assert_refused(parameters.prove(spoilt), ErrorKind::Invalid, &words);
            let batch = parameters.prove_batch(vec![circuit, circuit, spoilt, circuit]);
            assert_refused(
                batch,
                ErrorKind::Invalid,
                "circuit 2 of the batch: the witness doesn't satisfy",
            );
        }
        parameters.prove(circuit).unwrap();
    }
}

#[test]
fn parameters_of_another_circuit_are_refused() {
    let loaded = load(&cpu(), file_of(&their_parameters(Simple::Right))).unwrap();
    for (circuit, words) in [
        (Simple::ExtraInput, "public inputs is 1, and theirs is 0"),
        (Simple::ExtraRows, "power of two, is 4, and theirs is 2"),
        (Simple::InB, "wires in B is 2, and theirs is 1"),
        (Simple::Doubled, "test.params: these parameters don't match the circuit, or are damaged"),
    ] {
        assert_refused(loaded.prove(circuit), ErrorKind::BadInput, words);
        assert_refused(
            loaded.record(circuit).and_then(|own| own.prove(circuit)),
            ErrorKind::BadInput,
            words,
        );
    }
    assert_refused(
        loaded.prove(Random::new(0, 0, 0)),
        ErrorKind::BadInput,
        "private wires is 0, and theirs is 1",
    );
    loaded.prove(Simple::Right).unwrap();
}

#[test]
fn a_circuits_mistakes_are_errors() {
    let (engine, bad) = (cpu(), ErrorKind::BadInput);
    let loaded = Parameters::dev(&engine, Simple::NoValue).unwrap();
    assert_refused(loaded.prove(Simple::NoValue), bad, "could not be computed");
    for (circuit, words) in [
        (Simple::Stray, "never allocated"),
        (Simple::PartWithoutConstant, "no input for the constant"),
    ] {
        assert_refused(loaded.prove(circuit), bad, words);
        assert_refused(loaded.record(circuit), bad, words);
    }
    assert_refused(
        Parameters::dev(&engine, Simple::Unconstrained),
        bad,
        "wire 0 is in no constraint",
    );
    let uneven = ours::create_proof_batch(vec![Simple::Right], &loaded, vec![1.into()], Vec::new());
    assert_refused(uneven, bad, "one r and one s");
}

/// Cancels its own job, and would then never end.
struct Endless(Job);

impl Circuit<Scalar> for Endless {
    fn synthesize<CS: ConstraintSystem<Scalar>>(
        self,
        cs: &mut CS,
    ) -> std::result::Result<(), SynthesisError> {
        self.0.cancellation.cancel();
        loop {
            cs.alloc(|| "x", || Ok(0.into()))?;
        }
    }
}

#[test]
fn a_synthesis_can_be_cancelled() {
    let job = Job::default();
    let loaded = Parameters::dev(&cpu(), Simple::Right).unwrap().for_job(job.clone());
    assert_eq!(loaded.prove(Endless(job)), Err(Error::Cancelled));
}

#[test]
fn damage_to_a_file_is_named() {
    let (engine, bad) = (cpu(), ErrorKind::BadInput);
    let file = file_of(&their_parameters(Simple::Right));
    let (h, last) = (864 + 4 + 96 + 4, file.len() - 192);
    let changed = |at: usize, bytes: &[u8]| {
        let mut file = file.clone();
        file[at..][..bytes.len()].copy_from_slice(bytes);
        load(&engine, file)
    };
    let infinity = [&[0x40][..], &[0; 95]].concat();
    assert_refused(load(&engine, file[..h - 4].into()), bad, "only a verifying key");
    assert_refused(load(&engine, file[..last].into()), bad, "ends before the list b_g2");
    assert_refused(load(&engine, b"zkey and so on".into()), bad, "seems to be a proving key");
    assert_refused(changed(864, &[0xff; 4]), bad, "ends before the list ic");
    assert_refused(changed(last - 4, &[0; 4]), bad, "no circuit has lists");
    assert_refused(
        changed(96, &infinity),
        bad,
        "beta in G1 in the header is the point at infinity",
    );
    assert_refused(changed(h, &[0; 96]), bad, "point 0 in the list h is not on the curve");
    assert_refused(changed(h, &[0x1f]), bad, "not below the field's modulus");
    assert_refused(changed(last, &[file[last] | 0x80]), bad, "in the list b_g2 has flags");
    let as_key = proofmill::PreparedKey::load(&engine, Source::from_bytes("test.params", &file));
    assert_refused(as_key, bad, "seems to be a file of bellperson's parameters");

    for seed in 0..200 {
        let at = rng(seed).gen_range(0..file.len());
        assert_refused(load(&engine, file[..at].into()), bad, "test.params: ");
        assert_refused(changed(at, &[file[at] ^ 1 << (seed % 8)]), bad, "test.params: ");
    }
}
