//! The files that proofmill keeps for itself, which a crash or another user may have spoilt.

use std::{
    fs::{self, File},
    time::Duration,
};

use ark_bls12_381::Fr;
use proofmill_compute::SparseMatrix;
use proofmill_host::cache::Cache;
use proofmill_runtime::{
    lease::{LockFolder, Priority, Request},
    tune::{Key, Knob, Operation, Tunes},
};
use tempfile::TempDir;

const GPU: &str = "GPU-0";
const CHOICES: Knob<u32> =
    Knob { name: "block", choices: &[("128", |size| *size = 128), ("256", |size| *size = 256)] };
static CATALOGUE: [Operation<u32>; 1] = [Operation {
    name: "sum",
    curves: &["c"],
    log_sizes: &[8, 10],
    batches: &[1],
    knobs: &[CHOICES],
}];

fn scratch() -> TempDir {
    tempfile::tempdir().expect("there is a temporary folder")
}

pub fn tune(bytes: &[u8]) -> bool {
    let tunes = Tunes::from_bytes(bytes, Key::default, &CATALOGUE);
    for row in tunes.iter().flat_map(Tunes::rows) {
        let mut size = 0;
        row.choice().apply(&mut size);
        assert!([128, 256].contains(&size));
    }
    tunes.inspect_err(|reason| assert!(!reason.to_string().contains(char::is_control))).is_ok()
}

pub fn tune_samples() -> Vec<Vec<u8>> {
    let file = r#"{"format":"proofmill-tune","version":1,
        "key":{"device":"","compute_capability":"","multiprocessors":0,"driver":"","compiler":"",
            "program":"","kernels":"","checking":""},
        "rows":[
            {"operation":"sum","curve":"c","log_size":8,"batch":1,"choices":{"block":"256"},
                "default_ms":2.0,"tuned_ms":1.5},
            {"operation":"sum","curve":"c","log_size":10,"batch":1,"choices":{},
                "default_ms":1e3,"tuned_ms":1e3}]}"#;
    vec![file.into()]
}

const MODULE: &[u8] = b"a compiled module";

/// The checksum is beyond a fuzzer, so whatever is accepted must be the sample.
pub fn cache(bytes: &[u8]) -> bool {
    let folder = scratch();
    let cache = Cache::new(Some(folder.path().into()), "cubin");
    fs::write(cache.path("key").unwrap(), bytes).unwrap();
    cache.read::<u8>("key").inspect(|(module, _)| assert_eq!(module, MODULE)).is_some()
}

pub fn cache_samples() -> Vec<Vec<u8>> {
    let folder = scratch();
    let cache = Cache::new(Some(folder.path().into()), "cubin");
    cache.write("key", MODULE, [13, 0]);
    vec![fs::read(cache.path("key").unwrap()).unwrap()]
}

/// What the cache's entries for a recorded matrix hold behind their checksums: its row starts, columns, codes and
/// dictionary. Here they are 32-bit words, each array after a byte that counts them.
pub fn matrix(mut bytes: &[u8]) -> bool {
    const WIRES: usize = 4;
    let arrays = [(); 4].map(|()| {
        let len = 4 * usize::from(*bytes.split_off_first()?);
        let (words, _) = bytes.split_off(..len)?.as_chunks();
        Some(Vec::from_iter(words.iter().copied().map(u32::from_le_bytes)))
    });
    let [Some(row_starts), Some(columns), Some(codes), Some(values)] = arrays else { return false };
    let dictionary = Vec::from_iter(values.into_iter().map(Fr::from));
    let Ok(matrix) = SparseMatrix::coded(row_starts, columns, codes, dictionary, WIRES) else {
        return false;
    };
    let ones = [Fr::from(1); WIRES];
    let by_rows: Fr = (0..matrix.rows()).map(|row| matrix.row_product(row, &ones)).sum();
    let by_terms: Fr = (0..matrix.terms()).map(|term| matrix.value(term).unwrap()).sum();
    assert_eq!(by_rows, by_terms);
    true
}

pub fn matrix_samples() -> Vec<Vec<u8>> {
    let array = |words: &[u32]| {
        Vec::from_iter(
            [words.len() as u8].into_iter().chain(words.iter().flat_map(|word| word.to_le_bytes())),
        )
    };
    let samples: [[&[u32]; 4]; 2] =
        [[&[0, 2, 2, 3, 3], &[0, 3, 1], &[1, 0, 1], &[1, 7]], [&[0, 0], &[], &[], &[1]]];
    samples.map(|arrays| arrays.map(array).concat()).into()
}

/// The bytes stand for a live process's ticket of every role, and for a note of a fault. A request
/// must then be granted or refused, at once.
pub fn locks(bytes: &[u8]) -> bool {
    let path = scratch();
    let folder = LockFolder::open(path.path()).unwrap();
    let _live = ["1.holds", "1.waits", "1.keeps", "1.asks", "GPU-0.fault"].map(|name| {
        fs::write(path.path().join(name), bytes).unwrap();
        let file = File::open(path.path().join(name)).unwrap();
        file.lock().map(|()| file).unwrap()
    });
    let tickets = folder.tickets().unwrap();
    for ticket in &tickets {
        let line = format!("{ticket} keeps {}", ticket.bytes_on(GPU));
        assert!(!line.contains(char::is_control), "{line}");
    }
    for holder_deadline in [Duration::ZERO, Duration::from_secs(30)] {
        let mut request = Request::new("fuzzing", [GPU.into(), "GPU-1".into()]);
        (request.count, request.priority) = (1, Priority::Normal);
        (request.timeout, request.holder_deadline) = (Some(Duration::ZERO), holder_deadline);
        if let Ok(mut lease) = folder.acquire(&request) {
            lease.must_yield().unwrap();
        }
    }
    folder.recent_fault(GPU, Duration::MAX).is_some() || !tickets.is_empty()
}

/// Those of version 1, which every later release must read.
pub fn lock_samples() -> Vec<Vec<u8>> {
    let ticket = r#"{"version":1,"pid":7,"job":"prove","priority":"urgent","gpus":["GPU-0"],
        "count":1,"bytes":[4096],"raises_flag":false,"preemptible":true,
        "arrived_ns":1000000000,"since_ns":2000000000,"levels":[0]}"#;
    vec![ticket.into(), r#"{"version":1,"cause":"an illegal access"}"#.into()]
}
