//! snarkjs's bytes and hashes, and a ceremony that the two tools share.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Mutex,
};

use sha2::{Digest, Sha256};

use super::*;

/// Each line has a command and the file that it makes. A command after `!` is random, so only snarkjs runs it.
const SCRIPT: &str = "\
powersoftau new CURVE 5 > powersOfTau5_0000.ptau
ptb powersOfTau5_0000.ptau 1.ptau 00ff10 10 -n=Zoë's > 1.ptau
powersoftau export challenge 1.ptau > challenge
!ptcc CURVE challenge response -e=some > response
powersoftau import response 1.ptau response 2.ptau --name=second > 2.ptau
ptir 1.ptau response bare.ptau --nopoints > bare.ptau
powersoftau prepare phase2 2.ptau powersoftau.ptau > powersoftau.ptau
powersoftau verify powersoftau.ptau >
powersoftau convert powersoftau.ptau twice.ptau > twice.ptau
powersoftau truncate powersoftau.ptau > powersoftau_01.ptau powersoftau_02.ptau powersoftau_03.ptau powersoftau_04.ptau
ptv powersoftau_03.ptau >
groth16 setup > circuit_0000.zkey
zkey new one.r1cs powersoftau_01.ptau one.zkey > one.zkey
g16s public.r1cs powersoftau.ptau public.zkey > public.zkey
g16s awkward.r1cs powersoftau_04.ptau awkward.zkey > awkward.zkey
pks awkward.r1cs powersoftau.ptau awkward-plonk.zkey > awkward-plonk.zkey
plonk setup one.r1cs > circuit.zkey
zkey beacon circuit_0000.zkey 1.zkey abcdef 11 -n=one > 1.zkey
zkb public.zkey public-1.zkey 01 10 > public-1.zkey
zkey export bellman 1.zkey > circuit.mpcparams
!zkbc CURVE circuit.mpcparams next.mpcparams -e=some > next.mpcparams
zkey import bellman 1.zkey next.mpcparams circuit_final.zkey -n=two > circuit_final.zkey
zkey verify >
zkvi >";

fn circuits(curve: &str) -> Folder {
    let folder = Folder::empty();
    let product = [vec![(1, 1)], vec![(1, 1)], vec![(2, 1)]];
    // Empty sums, constants, zeros, terms that cancel, wires out of order, a long sum, and a wire in none.
    let awkward = vec![
        [vec![], vec![], vec![]],
        [vec![], vec![(2, 5)], vec![(0, 7), (3, -1)]],
        [vec![(0, 2)], vec![(2, 1), (4, 3)], vec![(2, 2), (5, 99)]],
        [vec![(6, 99), (0, -4)], vec![(0, -1)], vec![]],
        [
            vec![(5, 0), (3, -1)],
            vec![(4, 1 << 40), (0, 99)],
            Vec::from_iter((0..8).map(|wire| (wire, 99))),
        ],
        product.clone(),
    ];
    // It fills the domain, and wire 0 is in every row. Groth16 adds a wire's repeats.
    let row = |i: u32| {
        [
            vec![(0, 1), (i % 7 + 1, -1), (i % 7 + 1, 99)],
            vec![(0, 99), (i % 3, 2)],
            vec![(i % 8, i.into())],
        ]
    };
    let full = Vec::from_iter(awkward.iter().cloned().chain((0..23).map(row)));
    folder.write("one.r1cs", r1cs(curve, 3, 0, &vec![product.clone()]));
    folder.write("public.r1cs", r1cs(curve, 3, 2, &vec![product]));
    folder.write("awkward.r1cs", r1cs(curve, 9, 2, &awkward));
    folder.write("circuit.r1cs", r1cs(curve, 9, 2, &full));
    folder
}

fn steps(curve: &str) -> impl Iterator<Item = (String, &'static str)> {
    let step = move |line: &'static str| {
        line.split_once('>').map(|(line, made)| (line.replace("CURVE", curve), made))
    };
    SCRIPT.lines().filter_map(step)
}

/// What snarkjs makes and prints, which is kept between runs.
fn reference(curve: &str) -> Folder {
    static RUNNING: Mutex<()> = Mutex::new(());
    let (folder, mut hasher) = (circuits(curve), DefaultHasher::new());
    (SCRIPT, Vec::from_iter(files_in(&folder.path("")).into_values())).hash(&mut hasher);
    let (kept, _alone) =
        (lasting().join(format!("ceremony-{:x}", hasher.finish())), RUNNING.lock());
    if !kept.exists() {
        for (number, (line, _)) in steps(curve).enumerate() {
            folder.write(format!("{number}.txt"), folder.snarkjs(line.trim_start_matches('!')));
        }
        let draft = tempfile::tempdir_in(lasting()).unwrap().keep();
        for (path, bytes) in files_in(&folder.path("")) {
            fs::write(draft.join(path.file_name().unwrap()), bytes.unwrap()).unwrap();
        }
        fs::rename(draft, &kept).unwrap();
    }
    Folder::copy_of(&kept)
}

fn same_bytes_and_hashes(curve: &str, device: &str) {
    let (ours, theirs, mut compared) = (circuits(curve), reference(curve), 0);
    for (number, (line, made)) in steps(curve).enumerate() {
        if line.starts_with('!') {
            ours.write(made.trim(), theirs.read(made.trim()));
            continue;
        }
        let printed = spaced(&String::from_utf8(theirs.read(&format!("{number}.txt"))).unwrap());
        for (title, hash) in hashes(&ours.on(device, &line).succeeds().stdout) {
            assert_says(&printed, &[&format!("{title} {hash}")]);
            compared += 1;
        }
        for name in made.split_whitespace() {
            assert!(ours.read(name) == theirs.read(name), "{line}: {name} differs");
        }
    }
    assert_eq!(compared, 32);
}

fn bn254(device: &str) {
    same_bytes_and_hashes("bn128", device);
}
on_every_device!(bn254);

fn bls12_381(device: &str) {
    same_bytes_and_hashes("bls12381", device);
}
on_every_device!(bls12_381);

fn fflonk_keys_have_snarkjs_s_bytes(device: &str) {
    let folder = circuits("bn128");
    for line in ["ptn bn128 8 0.ptau", "ptc 0.ptau 1.ptau", "pt2 1.ptau powersoftau.ptau"] {
        folder.proofmill(line).succeeds();
    }
    // In the first constraint k·B − C cancels, and six gates just leave room for the two spare rows.
    let cancelling = [vec![(0, 2)], vec![(1, 1), (2, 3)], vec![(1, 2), (2, 0)]];
    folder.write("six.r1cs", r1cs("bn128", 3, 1, &vec![cancelling; 5]));
    for name in ["one", "awkward", "six"] {
        folder.snarkjs(&format!("fflonk setup {name}.r1cs"));
        let theirs = folder.take("circuit.zkey");
        folder.on(device, &format!("ffs {name}.r1cs")).succeeds();
        assert!(folder.take("circuit.zkey") == theirs, "{name}");
    }
}
on_every_device!(fflonk_keys_have_snarkjs_s_bytes);

#[test]
fn the_two_tools_take_turns() {
    let folder = Folder::of(TINY);
    let ours = |line: &str| hashes(&folder.proofmill(line).succeeds().stdout);
    let shown = |line: &str, index: usize| ours(line)[index].1.replace(' ', "");
    ours("ptn BN-254 4 0.ptau");
    folder.snarkjs("ptc 0.ptau 1.ptau -e=a");
    let first = shown("powersoftau contribute 1.ptau 2.ptau -e=b --name=ours -v", 0);
    folder.snarkjs("ptec 2.ptau round.challenge");
    let second = shown("powersoftau challenge contribute bn128 round.challenge --entropy=-c", 2);
    folder.snarkjs("ptir 2.ptau round.response 3.ptau");
    ours("pt2 3.ptau powersoftau.ptau");
    ours(&format!("ptv powersoftau.ptau --expect {first} --expect {second}"));
    let report = spaced(&folder.snarkjs("ptv powersoftau.ptau")).replace(' ', "");
    assert_says(&report, &["PowersofTauOk!", &first, &second]);

    ours("g16s");
    folder.snarkjs("zkc circuit_0000.zkey 1.zkey -e=d");
    let first = shown("zkey contribute 1.zkey 2.zkey -n ours", 1);
    folder.snarkjs("zkeb 2.zkey");
    let second = shown("zkey bellman contribute bn128 circuit.mpcparams next.mpcparams -e=e", 0);
    folder.snarkjs("zkib 2.zkey next.mpcparams circuit_final.zkey");
    for form in ["", "r1cs", "init"] {
        ours(&format!("zkey verify {form} --expect {first} --expect {second}"));
    }
    assert_says(&spaced(&folder.snarkjs("zkv")).replace(' ', ""), &["ZKeyOk!", &first, &second]);
    ours("g16p");
    ours("zkev circuit_final.zkey verification_key.json");
    folder.snarkjs_verifies();
}

/// The SHA-256s of snarkjs 0.7.6's files, where its quirks begin. From 2^15 rows on, the circuit's hash
/// covers one point too many, which a `.ptau` of that power lacks. From the power 14 on, a record has stale
/// bytes from several runs of points.
const KEPT: [(&str, u32, &str, &str); 5] = [
    (
        "bn128",
        15,
        "g16s circuit.r1cs large.ptau made",
        "614c665295ce10507ff566c55d8f1c27990396e9dd566167a8f9c664fbe7e628",
    ),
    (
        "bn128",
        16,
        "g16s circuit.r1cs large.ptau made",
        "6b874d7193e4772dc3784023a73db2b2f446613cca6ee0a271f23f28d536f5a8",
    ),
    (
        "bls12381",
        15,
        "g16s circuit.r1cs large.ptau made",
        "e93a92b31aaff9659059f51df89caab9dd4a828b18cb8e054495fc188c5886f6",
    ),
    (
        "bn128",
        14,
        "ptb large.ptau made 01 10",
        "b601ddf809c5b02ff5e50d509716502c8c67843bbe6b83b051b2dd25cb4bfd80",
    ),
    (
        "bls12381",
        13,
        "ptb large.ptau made 01 10",
        "b366600186673223c3b62a21aa8d02b4a8d257fbd414de03b07315f19ab6da5b",
    ),
];

/// Neither command checks that the points are powers, so the large file repeats a small one's.
fn assert_kept_hashes(run: impl Fn(&Folder, &str)) {
    let made = KEPT.map(|(curve, power, line, _)| {
        let folder = Folder::empty();
        for line in
            [&format!("ptn {curve} 3 0.ptau"), "ptb 0.ptau 1.ptau 02 10", "pt2 1.ptau 2.ptau"]
        {
            folder.proofmill(line).succeeds();
        }
        folder.alter("2.ptau", "large.ptau", |sections| {
            let (g1, n) = (section(sections, 4).len() / 8, 1 << power);
            let lens = [2 * n - 1, 2 * n, n, n, 4 * n - 1, 4 * n - 2, 2 * n - 1, 2 * n - 1];
            for (id, len) in [2, 3, 4, 5, 12, 13, 14, 15].into_iter().zip(lens) {
                let points = section(sections, id);
                *points = points.iter().copied().cycle().take(len * g1).collect();
            }
            *section(sections, 1).last_chunk_mut::<8>().unwrap() =
                [power.to_le_bytes(); 2].concat().try_into().unwrap();
        });
        let rows = (0..1 << 14).map(|i| [vec![(i % 5, 1)], vec![(i % 3, -1)], vec![]]);
        folder.write("circuit.r1cs", r1cs(curve, 5, 1, &rows.collect()));
        run(&folder, line);
        hex::encode(Sha256::digest(folder.read("made")))
    });
    assert_eq!(made, KEPT.map(|(.., hash)| hash));
}

#[test]
fn large_files_have_the_kept_hashes() {
    assert_kept_hashes(|folder, line| drop(folder.proofmill(line).succeeds()));
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpus_large_files_have_the_kept_hashes() {
    assert_kept_hashes(|folder, line| drop(folder.on("gpu", line).succeeds()));
}

#[test]
#[ignore = "snarkjs takes minutes"]
fn snarkjs_gives_the_kept_hashes() {
    assert_kept_hashes(|folder, line| drop(folder.snarkjs(line)));
}

#[test]
fn a_public_key_from_before_may_2023_verifies() {
    let folder = Folder::copy_of(&checkout().join("tests/fixtures/ceremony"));
    assert_says(
        &folder.proofmill("zkv p0tion.r1cs hermez.ptau p0tion.zkey").succeeds().stdout,
        &["ZKey Ok!"],
    );
}
