//! Filecoin's trees in the library, and what a faulty device or file does to them.

use std::fs::{self, File};

use proofmill::{
    DeviceChoice, Engine, Error, Job,
    filecoin::{Data, InclusionProof, Layout, Node, TreeFile, build_treed, comm_d, commp, treed},
};
use proofmill_driver::emulator::{Call, Effect, Fault};

use crate::support::{any_gpu, emulated};

fn cpu() -> Engine {
    Engine::new(DeviceChoice::Cpu)
}

fn noise(len: usize) -> Vec<u8> {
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

#[test]
fn a_wrong_result_in_the_sample_starts_a_file_again_and_ends_a_stream() {
    let (file, bytes, (engine, emulator)) = (
        tempfile::NamedTempFile::new().unwrap(),
        noise(32_000),
        emulated(DeviceChoice::Gpu(vec![0])),
    );
    fs::write(&file, &bytes).unwrap();
    let root = commp(&engine, Data::open(&file).unwrap(), None).unwrap().root;
    for call in [Call::Upload, Call::Download] {
        emulator.inject(Fault::new(Effect::Corrupt, call, 1));
        assert_eq!(commp(&engine, Data::open(&file).unwrap(), None).unwrap().root, root);
    }
    emulator.inject(Fault::new(Effect::Corrupt, Call::Upload, 1));
    assert!(matches!(
        commp(&engine, Data::from_reader("stream", &bytes[..]), None),
        Err(Error::WrongResult(_))
    ));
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
