//! The stand-in, as filecoin-proofs and other callers of bellperson use it.

use std::{
    fs,
    sync::{Arc, Barrier, LazyLock, Mutex, mpsc},
    thread,
    time::Duration,
};

use bellperson::{Circuit, ConstraintSystem, SynthesisError, groth16, groth16::aggregate};
use blstrs::{Bls12, Scalar};
use filecoin_proofs_api::{post, seal, update};
use rand::rngs::OsRng;

use crate::sector::*;

/// The first proof of each kind records its matrices, and the second computes only its wires.
#[test]
fn filecoin_proofs_makes_both_kinds_of_post() {
    LazyLock::force(&POST_KEYS);
    for _ in 0..2 {
        let winning = post::generate_winning_post(&RANDOMNESS, &SECTOR.private(WINNING), PROVER);
        let window = post::generate_window_post(&RANDOMNESS, &SECTOR.private(WINDOW), PROVER);
        let (winning, window) = (winning.unwrap().remove(0).1, window.unwrap().remove(0).1);
        assert!(SECTOR.accepts_post(WINNING, &winning) && SECTOR.accepts_post(WINDOW, &window));
        assert!(!SECTOR.accepts_post(WINNING, &window));
    }
}

/// A WindowPoSt keeps that pool busy for a second or two.
#[test]
fn a_winning_post_needs_no_thread_of_the_global_pool() {
    LazyLock::force(&POST_KEYS);
    let vanilla = [SECTOR.vanilla(WINNING)];
    let prove =
        move || post::generate_winning_post_with_vanilla(WINNING, &RANDOMNESS, PROVER, &vanilla);
    prove().unwrap();

    let barrier = Arc::new(Barrier::new(rayon::current_num_threads() + 1));
    let theirs = barrier.clone();
    rayon::spawn_broadcast(move |_| (0..2).for_each(|_| _ = theirs.wait()));
    barrier.wait();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(prove()));
    let outcome = receiver.recv_timeout(Duration::from_secs(120));
    barrier.wait();
    assert!(SECTOR.accepts_post(WINNING, &outcome.expect("it waited").unwrap()[0].1));
}

/// These proofs record their matrices, which the daemon's test of them then finds in the cache.
pub static SEALED_AND_UPDATED: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    LazyLock::force(&SEALING_KEYS);
    let porep = seal::seal_commit_phase2(SECTOR.phase1.clone(), PROVER, NUMBER.into()).unwrap();
    let ([old, new, data], vanilla) = (SECTOR.update, SECTOR.partitions.clone());
    let snap =
        update::generate_empty_sector_update_proof_with_vanilla(UPDATE, vanilla, old, new, data);
    [porep.proof, snap.unwrap().0]
});

#[test]
fn filecoin_proofs_seals_and_updates_a_sector() {
    let [porep, snap] = &*SEALED_AND_UPDATED;
    assert!(SECTOR.accepts_porep(porep) && SECTOR.accepts_update(snap));
    assert!(!SECTOR.accepts_porep(snap) && !SECTOR.accepts_update(porep));
}

/// Knows a square root of 9, and panics at 0.
struct Root(u64);

impl Circuit<Scalar> for Root {
    fn synthesize<CS: ConstraintSystem<Scalar>>(
        self,
        system: &mut CS,
    ) -> Result<(), SynthesisError> {
        assert!(self.0 != 0, "no root is zero");
        let x = system.alloc(|| "x", || Ok(self.0.into()))?;
        let y = system.alloc_input(|| "y", || Ok(9.into()))?;
        system.enforce(|| "square", |a| a + x, |b| b + x, |c| c + y);
        Ok(())
    }
}

#[test]
fn proofs_are_read_and_aggregated_as_the_real_crate_does() {
    let path = FOLDER.join("aggregated.params");
    let made = groth16::generate_random_parameters::<Bls12, _, _>(Root(3), &mut OsRng).unwrap();
    made.write(fs::File::create(&path).unwrap()).unwrap();
    let key = groth16::MappedParameters::new(path).unwrap();
    let proofs =
        groth16::create_random_proof_batch(vec![Root(3), Root(3)], &key, &mut OsRng).unwrap();

    // `read_many` is the real crate's. The top bits of a point's first byte are its flags.
    let mut bytes = Vec::new();
    proofs[0].write(&mut bytes).unwrap();
    let mut variants = vec![bytes.clone(), bytes[..191].to_vec()];
    for point in [0..48, 48..144, 144..192] {
        let mut identity = bytes.clone();
        identity[point.clone()].fill(0);
        identity[point.start] = 0xc0;
        variants.push(identity);
        for bit in 0..8 {
            variants.push(bytes.clone());
            variants.last_mut().unwrap()[point.start] ^= 1 << bit;
        }
    }
    for bytes in variants {
        let theirs = groth16::Proof::<Bls12>::read_many(&bytes, 1).ok();
        assert_eq!(groth16::Proof::read(&bytes[..]).ok().map(|proof| vec![proof]), theirs);
    }

    let (proving, verifying) = aggregate::setup_fake_srs(&mut OsRng, 2).specialize(2);
    let version = aggregate::AggregateVersion::V2;
    let whole = aggregate::aggregate_proofs::<Bls12>(&proving, b"", &proofs, version).unwrap();
    let key = groth16::prepare_verifying_key(&key.vk);
    let accepts = |input: u64| {
        let inputs = [vec![9.into()], vec![input.into()]];
        aggregate::verify_aggregate_proof(&verifying, &key, OsRng, &inputs, &whole, b"", version)
    };
    assert!(accepts(9).unwrap() && !accepts(8).unwrap());
}

struct Lines(Mutex<String>);

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        if record.target().starts_with("bellperson") {
            *self.0.lock().unwrap() += &format!("{}\n", record.args());
        }
    }

    fn flush(&self) {}
}

#[test]
fn a_key_is_ranked_by_its_size_and_a_failure_is_an_error() {
    static LOG: Lines = Lines(Mutex::new(String::new()));
    let path = FOLDER.join("root.params");
    log::set_logger(&LOG).map(|()| log::set_max_level(log::LevelFilter::Info)).unwrap();
    let made = groth16::generate_random_parameters::<Bls12, _, _>(Root(3), &mut OsRng).unwrap();
    let file = fs::File::create(&path).unwrap();
    made.write(&file).unwrap();
    let key = groth16::SuprasealParameters::new(path.clone()).unwrap();
    let roots = |count| Vec::from_iter((0..count).map(|_| Root(3)));

    groth16::create_random_proof_batch(roots(3), &key, &mut OsRng).unwrap();
    groth16::create_random_proof_batch_in_priority(roots(4), &key, &mut OsRng).unwrap();
    // What follows a key's lists is ignored.
    file.set_len((1 << 30) + 1).unwrap();
    let proofs =
        groth16::create_random_proof_batch_in_priority(roots(5), &key, &mut OsRng).unwrap();
    let prepared = groth16::prepare_verifying_key(&key.vk);
    assert!(
        proofs.iter().all(|proof| groth16::verify_proof(&prepared, proof, &[9.into()]).unwrap())
    );
    for (count, priority) in [(3, "normal"), (4, "critical"), (5, "urgent")] {
        let is_it =
            |line: &str| line.contains(&format!("a batch of {count} ")) && line.ends_with(priority);
        assert!(LOG.0.lock().unwrap().lines().any(is_it), "{priority}");
    }

    let refusal = |root| {
        groth16::create_random_proof_batch(vec![Root(3), Root(root)], &key, &mut OsRng)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(4).contains("circuit 1 of the batch: the witness doesn't satisfy"));
    assert!(refusal(0).contains("no root is zero"));
    file.set_len(2000).unwrap();
    assert!(refusal(3).contains("root.params: the file ends before"));
    fs::remove_file(&path).unwrap();
    assert!(refusal(3).contains("root.params: No such file"));
}
