//! Filecoin's trees in the library, and what a faulty device or file does to them.

use std::{
    fs::{self, File},
    io::{self, Read},
};

use proofmill::{
    DeviceChoice, Engine, Error, Job, Options,
    filecoin::{Data, InclusionProof, Layout, Node, TreeFile, build_treed, comm_d, commp, treed},
};
use proofmill_driver::{
    Emulator, EmulatorOptions,
    emulator::{Call, Effect, Fault},
};

use crate::support::{any_gpu, emulated};

fn cpu() -> Engine {
    Engine::new(DeviceChoice::Cpu)
}

pub fn noise(len: usize) -> Vec<u8> {
    (0..len as u64)
        .map(|i| ((i + len as u64).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
        .collect()
}

#[test]
fn pieces_give_their_sector_s_root_and_are_proved_to_be_in_it() {
    let (scratch, mut sector, mut pieces) =
        (tempfile::tempdir().unwrap(), vec![0; 127 * 64], Vec::new());
    let placed = [(100, 0), (1000, 1024), (200, 2048), (128, 2304)];
    for (len, start) in placed {
        sector[start / 128 * 127..][..len].copy_from_slice(&noise(len));
        let piece = commp(&cpu(), Data::from_reader("piece", &noise(len)[..]), None).unwrap();
        pieces.push((piece.root, piece.padded_size));
    }
    let (mut layout, path) = (Layout::default(), scratch.path().join("tree"));
    (layout.sector_size, layout.is_unpadded) = (Some(8192), true);
    let root = treed(&cpu(), Data::from_reader("sector", &sector[..]), layout, &path).unwrap().root;
    assert_eq!(comm_d(&pieces, 8192), Ok(root));
    assert!(
        comm_d(&pieces, 2048).unwrap_err().to_string().contains("piece 2 would end at byte 2304")
    );

    let tree = TreeFile::open(&path).unwrap();
    for ((node, size), (_, start)) in pieces.into_iter().zip(placed) {
        let proof = tree.inclusion_proof((size / 32).ilog2(), start as u64 / size).unwrap();
        assert!(proof.verifies(node, size, root, 8192));
        assert!(
            !proof.verifies(node, 2 * size, root, 8192)
                && !proof.verifies(Node([1; 32]), size, root, 8192)
        );
        for index in [proof.index ^ 1, proof.index + 8192 / size] {
            assert!(!InclusionProof { index, ..proof.clone() }.verifies(node, size, root, 8192));
        }
    }
    assert!(tree.inclusion_proof(0, 256).is_err() && tree.inclusion_proof(9, 0).is_err());

    let [leaves, again] = ["leaves", "again"].map(|name| scratch.path().join(name));
    fs::write(&leaves, &fs::read(&path).unwrap()[..8192]).unwrap();
    assert_eq!(build_treed(&leaves, &again, &mut [], 1 << 30).unwrap(), root.0);
    assert!(fs::read(again).unwrap() == fs::read(path).unwrap());
}

#[test]
fn a_stream_survives_a_failed_command_and_zeros_cost_no_hashing() {
    let (bytes, (engine, emulator)) =
        ([noise(9000), vec![0; 9 << 20], noise(300)].concat(), emulated(any_gpu()));
    let root = |engine: &Engine| {
        commp(engine, Data::from_reader("stream", &bytes[..]), Some(1 << 40)).unwrap().root
    };
    assert_eq!(root(&engine), root(&cpu()));
    assert!(emulator.counters(0).bytes_uploaded < 2 << 20);
    emulator.inject(Fault::new(Effect::Fail, Call::Launch, 1));
    assert_eq!((root(&engine), emulator.counters(0).faults), (root(&cpu()), 1));
}

/// Corrupts the first call of a kind, then the second, and so on, from the GPU's start to the result.
/// `job` returns its root and any tree. The budget cuts the data into several uploads.
fn sweep(job: impl Fn(&Engine) -> (Node, Vec<u8>)) {
    let (expected, mut options) = (job(&cpu()), Options::from(DeviceChoice::Gpu(vec![0])));
    options.gpu_memory = Some(64 << 10);
    for call in [Call::Upload, Call::Launch, Call::Download] {
        for nth in 1.. {
            let faults = vec![Fault::new(Effect::Corrupt, call, nth)];
            let emulator =
                Emulator::new(EmulatorOptions { seed: nth, faults, ..EmulatorOptions::default() });
            let found = job(&Engine::emulated(options.clone(), emulator.clone()));
            assert!(found == expected, "{call:?} {nth}");
            if emulator.counters(0).faults == 0 {
                assert!(nth > 6, "there are only {nth} calls of the kind {call:?}");
                break;
            }
        }
    }
}

#[test]
fn no_corrupted_call_changes_a_tree() {
    let scratch = tempfile::tempdir().unwrap();
    let [sector, tree] = ["sector", "tree"].map(|name| scratch.path().join(name));
    fs::write(&sector, noise(128 << 10)).unwrap();
    sweep(|engine| {
        let built = treed(engine, Data::open(&sector).unwrap(), Layout::default(), &tree).unwrap();
        (built.root, fs::read(&tree).unwrap())
    });
    sweep(|engine| (TreeFile::open(&tree).unwrap().check(engine, None).unwrap().root, Vec::new()));
}

/// Only the subtrees' roots are downloaded after the first chunk, of 4 MiB.
#[test]
fn no_corrupted_call_changes_the_commitment_of_a_stream() {
    let bytes = [noise(20_000), vec![0; (127 << 15) - 20_000], noise(100_000)].concat();
    sweep(|engine| {
        (commp(engine, Data::from_reader("stream", &bytes[..]), None).unwrap().root, Vec::new())
    });
}

#[test]
fn lasting_corruption_is_an_error() {
    let bytes = noise(100_000);
    let piece = |engine: &Engine| commp(engine, Data::from_reader("stream", &bytes[..]), None);
    for call in [Call::Upload, Call::Launch, Call::Download] {
        let (engine, emulator) = emulated(DeviceChoice::Gpu(vec![0]));
        let root = piece(&engine).unwrap().root;
        emulator.inject(Fault::new(Effect::Corrupt, call, 1).onwards());
        // The host finishes each chunk that fails, so only a long stream outlasts the retry.
        assert_eq!(piece(&engine).unwrap().root, root);
        let long = Data::from_reader("long", Sparse(0).take(1 << 30));
        assert!(matches!(commp(&engine, long, None), Err(Error::WrongResult(_))), "{call:?}");
    }
}

/// Zeros, but for one byte at the start of each chunk's payload, so that there is little to hash.
struct Sparse(usize);

impl Read for Sparse {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        for byte in &mut *bytes {
            (*byte, self.0) = (
                if self.0.is_multiple_of(127 << 15) { 1 | (self.0 >> 20) as u8 } else { 0 },
                self.0 + 1,
            );
        }
        Ok(bytes.len())
    }
}

#[test]
fn an_input_that_shrinks_leaves_no_tree() {
    let scratch = tempfile::tempdir().unwrap();
    let file = File::create(scratch.path().join("sector")).unwrap();
    file.set_len(16 << 20).unwrap();
    let engine = cpu().for_job(Job::default().on_progress(move |_| file.set_len(100).unwrap()));
    let sector = Data::open(scratch.path().join("sector")).unwrap();
    let error = treed(&engine, sector, Layout::default(), scratch.path().join("tree")).unwrap_err();
    assert!(error.to_string().contains("sector: it shrank"), "{error}");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
}
