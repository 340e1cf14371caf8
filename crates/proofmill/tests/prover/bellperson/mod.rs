//! bellperson's circuits, against bellperson itself.

mod circuits;
mod compact;
mod refusals;

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use ark_std::rand::{SeedableRng, rngs::StdRng};
use bellperson::{
    Circuit, ConstraintSystem, SynthesisError, gadgets::multipack, groth16 as theirs,
};
use blstrs::{Bls12, Scalar};
use circuits::{Preimage, Random};
use proofmill::{
    DeviceChoice, Engine, Job, Source,
    bellperson::{self as ours, Parameters},
};
use proofmill_bench::Pairs;
use sha2::{Digest, Sha256};

use crate::{
    case::{LARGE, machine, on_gpus, sized},
    support::{any_gpu, emulated},
};

type Theirs = theirs::Parameters<Bls12>;

fn rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

fn cpu() -> Engine {
    Engine::new(DeviceChoice::Cpu)
}

fn their_parameters(circuit: impl Circuit<Scalar>) -> Theirs {
    theirs::generate_random_parameters(circuit, &mut rng(1)).unwrap()
}

fn file_of(parameters: &Theirs) -> Vec<u8> {
    let mut file = Vec::new();
    parameters.write(&mut file).unwrap();
    file
}

fn load(engine: &Engine, file: Vec<u8>) -> proofmill::Result<Parameters> {
    Parameters::load(engine, Source::from_bytes("test.params", file))
}

fn bytes_of(proof: &theirs::Proof<Bls12>) -> Vec<u8> {
    let mut bytes = Vec::new();
    proof.write(&mut bytes).unwrap();
    bytes
}

fn they_accept(parameters: &Theirs, proof: &ours::Proof, public: &[Scalar]) -> bool {
    let proof = theirs::Proof::read(proof.as_ref()).unwrap();
    theirs::verify_proof(&theirs::prepare_verifying_key(&parameters.vk), &proof, public).unwrap()
}

/// On each engine, with and without recorded matrices, the proof is bellperson's.
fn assert_same(
    engines: &[Engine],
    parameters: &Theirs,
    circuit: impl Circuit<Scalar> + Copy + Send,
    public: &[Scalar],
) {
    let expected = theirs::create_random_proof(circuit, parameters, &mut rng(2)).unwrap();
    for engine in engines {
        let loaded = load(engine, file_of(parameters)).unwrap();
        for ours in [loaded.record(circuit).unwrap(), loaded] {
            let proof = ours::create_random_proof(circuit, &ours, &mut rng(2)).unwrap();
            assert_eq!(proof.as_ref(), bytes_of(&expected));
            assert!(they_accept(parameters, &proof, public));
        }
    }
}

/// Parameters of ours, as bellperson reads them.
fn dev(engine: &Engine, circuit: impl Circuit<Scalar>, checks_subgroups: bool) -> Theirs {
    let mut file = Vec::new();
    Parameters::dev(engine, circuit).unwrap().write(&mut file).unwrap();
    Theirs::read(&file[..], checks_subgroups).unwrap()
}

fn sha256_on(engine: Engine) {
    let circuit = Preimage(b"abc");
    let public =
        multipack::compute_multipacking(&multipack::bytes_to_bits(&Sha256::digest(b"abc")));
    assert_same(std::slice::from_ref(&engine), &dev(&engine, circuit, false), circuit, &public);
}

#[test]
fn a_sha256_circuit_has_bellpersons_proof() {
    sha256_on(cpu());
}

fn random_circuits_on(engines: &[Engine]) {
    // The first has only the constant's row.
    for (seed, parts, rows) in [(0, 0, 0), (1, 1, 1), (2, 1, 3), (3, 2, 7), (4, 3, 20), (5, 4, 31)]
    {
        let circuit = Random::new(seed, parts, rows);
        assert_same(engines, &their_parameters(circuit), circuit, &circuit.public_inputs());
    }
}

#[test]
fn random_circuits_have_bellpersons_proofs() {
    random_circuits_on(&[cpu(), emulated(any_gpu()).0]);
}

#[test]
fn small_budgets_and_several_devices_give_bellpersons_proof() {
    let circuit = Random::new(6, 3, 150);
    let parameters = dev(&emulated(any_gpu()).0, circuit, true);
    let engine = |devices, budget| machine(sized(&vec![LARGE; devices]), budget).0;
    let least = |devices| {
        let starved = load(&engine(devices, Some(0)), file_of(&parameters)).unwrap();
        let minimums = [starved.record(circuit).unwrap(), starved].map(|starved| {
            match ours::create_random_proof(circuit, &starved, &mut rng(0)) {
                Err(proofmill::Error::Device(proofmill_compute::Error::TooLittleMemory {
                    minimum,
                    ..
                })) => minimum,
                other => panic!("{other:?}"),
            }
        });
        engine(devices, minimums.into_iter().max())
    };
    assert_same(
        &[least(1), least(2), engine(3, None)],
        &parameters,
        circuit,
        &circuit.public_inputs(),
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_real_gpu_gives_bellpersons_proofs() {
    let gpu = |ordinals: &[usize], budget| Engine::new(on_gpus(ordinals.into(), budget));
    sha256_on(gpu(&[0], None));
    random_circuits_on(&[gpu(&[0], None)]);
    let circuit = Pairs::new(crate::support::gpu_size(18, 10), false).unwrap();
    let engines = [gpu(&[0], None), gpu(&[0], Some(96 << 20)), gpu(&[0, 0], None)];
    assert_same(&engines, &dev(&engines[0], circuit, false), circuit, &[Pairs::INPUT.into()]);
}

#[test]
fn the_benchmarks_circuit_is_shaped_like_filecoins() {
    let circuit = Pairs::new(6, false).unwrap();
    let parameters = their_parameters(circuit);
    assert_eq!(
        [parameters.h.len(), parameters.l.len(), parameters.a.len(), parameters.b_g2.len()],
        [63, 62, 64, 32]
    );
    assert_same(&[cpu()], &parameters, circuit, &[Pairs::INPUT.into()]);
    assert!(!they_accept(
        &parameters,
        &load(&cpu(), file_of(&parameters)).unwrap().prove(circuit).unwrap(),
        &[7.into()]
    ));
}

#[test]
fn parameters_are_written_as_they_were_read() {
    let (file, mut written) = (file_of(&their_parameters(Random::new(3, 2, 7))), Vec::new());
    load(&cpu(), [&file[..], b"a ceremony's transcript"].concat())
        .unwrap()
        .write(&mut written)
        .unwrap();
    assert!(written == file);
}

#[test]
fn a_vk_file_is_described_and_checked() {
    let (theirs, mut file) = (their_parameters(Random::new(3, 2, 7)), Vec::new());
    theirs.vk.write(&mut file).unwrap();
    let inspect = |file: &[u8]| proofmill::inspect::inspect(Source::from_bytes("test.vk", file));
    let (facts, damage) = inspect(&file);
    assert_eq!((&facts["kind"], damage), (&"bellperson verifying key".into(), None));
    assert_eq!(facts["public_signals"], theirs.vk.ic.len() - 1);
    *file.last_mut().unwrap() ^= 1;
    assert!(inspect(&file).1.unwrap().to_string().contains("the list ic"));
}

#[test]
fn batches_have_bellpersons_proofs_in_order() {
    let circuits = Vec::from_iter((0..5).map(|values| Random { values, ..Random::new(3, 2, 7) }));
    let parameters = their_parameters(circuits[0]);
    let expected =
        theirs::create_random_proof_batch(circuits.clone(), &parameters, &mut rng(3)).unwrap();
    let (engine, emulator) = emulated(any_gpu());
    let loaded = load(&engine, file_of(&parameters)).unwrap();
    let batches = [
        ours::create_random_proof_batch(circuits.clone(), &loaded, &mut rng(3)),
        ours::create_random_proof_batch_in_priority(
            circuits.clone(),
            &loaded.with_host_memory(0),
            &mut rng(3),
        ),
    ];
    for batch in batches {
        assert!(
            batch.unwrap().iter().map(|proof| proof.as_ref()).eq(expected.iter().map(bytes_of))
        );
    }
    let (one, expected) =
        (circuits[0], theirs::create_random_proof(circuits[0], &parameters, &mut rng(4)));
    let [r, s] = [(); 2].map({
        let mut rng = rng(4);
        move |()| <blstrs::Scalar as ff::Field>::random(&mut rng)
    });
    let singles = [
        ours::create_random_proof_in_priority(one, &loaded, &mut rng(4)).unwrap(),
        ours::create_proof_in_priority(one, &loaded, r, s).unwrap(),
        ours::create_proof_batch_in_priority(vec![one], &loaded, vec![r], vec![s])
            .unwrap()
            .remove(0),
    ];
    assert_eq!(
        singles.map(|proof| proof.to_bytes().to_vec()).to_vec(),
        vec![bytes_of(&expected.unwrap()); 3]
    );
    assert_eq!(loaded.prove_batch(Vec::<Random>::new()), Ok(Vec::new()));
    assert_eq!(loaded.device().id(), "emulator:0");

    // The bases are resident, so a proof uploads only its witness, Az and Bz.
    let before = emulator.counters(0).bytes_uploaded;
    ours::create_proof(one, &loaded, r, s).unwrap();
    assert!(emulator.counters(0).bytes_uploaded - before < file_of(&parameters).len() as u64 / 2);
}

/// Counts itself as it starts, and uses rayon's pool as Filecoin's circuits do.
struct Counted(Random, Arc<AtomicUsize>);

impl Circuit<Scalar> for Counted {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        rayon::join(|| self.1.fetch_add(1, SeqCst), || ());
        self.0.synthesize(cs)
    }
}

#[test]
fn a_batch_synthesizes_ahead_only_within_its_budget() {
    let circuit = Random::new(3, 2, 7);
    let parameters = their_parameters(circuit);
    // What the budget counts for each circuit.
    let each = 66 * (parameters.vk.ic.len() + parameters.l.len() + 2 * (parameters.h.len() + 1));
    for room in [1, 2] {
        let (started, held) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Vec::new())));
        let (counter, seen) = (started.clone(), held.clone());
        let job = Job::default().on_progress(move |progress| {
            if (progress.stage, progress.done) == ("verifying", 1.0) {
                let done = seen.lock().unwrap().len();
                // This proof doesn't end until the next synthesis that there is room for has begun.
                while counter.load(SeqCst) < (done + room).min(4) {
                    std::thread::yield_now();
                }
                seen.lock().unwrap().push(counter.load(SeqCst) - done);
            }
        });
        let loaded = load(&cpu(), file_of(&parameters)).unwrap().for_job(job);
        let circuits = Vec::from_iter((0..4).map(|_| Counted(circuit, started.clone())));
        loaded.with_host_memory((room + 1) * each - 1).prove_batch(circuits).unwrap();
        assert_eq!(*held.lock().unwrap(), [room, room, room, 1]);
    }
}

#[test]
fn batches_may_fill_rayons_pool() {
    use rayon::prelude::*;
    let circuit = Random::new(3, 2, 7);
    let loaded = load(&cpu(), file_of(&their_parameters(circuit))).unwrap();
    let batch = |_| {
        loaded.prove_batch(vec![Counted(circuit, Arc::default()), Counted(circuit, Arc::default())])
    };
    let count = 2 * rayon::current_num_threads();
    assert_eq!(
        (0..count).into_par_iter().map(batch).map(|proofs| proofs.unwrap().len()).sum::<usize>(),
        2 * count
    );
}
