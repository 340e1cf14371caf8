//! The folder of keys, as it changes under a server.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
};

use serde_json::{Value, json};

use crate::{http::*, rig::*, support::*};

on_both_states!(
    keys_are_added_replaced_and_removed_without_a_restart,
    a_bad_key_disables_only_its_circuit_until_it_is_mended,
    the_key_used_longest_ago_makes_room
);

fn having(server: &Node, status: &str) -> Vec<String> {
    let Value::Array(mut circuits) = server.ask("GET /v1/circuits").json(200)["circuits"].take()
    else {
        panic!()
    };
    circuits.retain(|circuit| circuit["status"] == status);
    circuits.iter().map(|circuit| circuit["name"].as_str().unwrap().into()).collect()
}

fn prove(server: &Node, circuit: &str, fixture: &str) -> Reply {
    server.post(
        &format!("/v1/circuits/{circuit}/prove"),
        WTNS,
        fixture_file(fixture, "witness.wtns"),
    )
}

fn keys_are_added_replaced_and_removed_without_a_restart(rig: Rig) {
    let (server, name) = (rig.serve(""), "n%C3%A9w%20%22v1.2%22");
    let path = "keys/néw \"v1.2\".zkey";
    prove(&server, name, TINY).refused(404, "unknown_circuit");
    for fixture in [TINY, PLONK, BITS] {
        rig.folder.write(path, fixture_file(fixture, "circuit.zkey"));
        assert_proves(fixture, &prove(&server, name, fixture).json(200));
    }
    let described = json!({
        "name": "néw \"v1.2\"", "status": "warm", "protocol": "groth16", "curve": "bn128", "wires": 912,
        "public_signals": 1, "max_witness_bytes": 912 * 32 + 4096, "max_input_bytes": null,
    });
    assert_eq!(server.ask(&format!("GET /v1/circuits/{name}")).json(200), described);
    assert_eq!(server.metric("proofs_total", r#"circuit="néw \"v1.2\"""#), 3);
    let input = || {
        server.post(&format!("/v1/circuits/{name}/prove"), JSON, fixture_file(BITS, "input.json"))
    };
    input().refused(415, "no_generator");
    rig.folder.write(path.replace("zkey", "wasm"), "no module");
    input().refused(500, "generator_failed");
    rig.folder.write(path.replace("zkey", "wasm"), fixture_file(BITS, "circuit.wasm"));
    assert_proves(BITS, &input().json(200));
    assert_eq!(having(&server, "cold"), ["gated", "plonk", "tiny"]);

    fs::remove_file(rig.folder.path(path)).unwrap();
    prove(&server, name, BITS).refused(404, "unknown_circuit");
    server.until_metric("key_bytes", "", 0);
}

fn a_bad_key_disables_only_its_circuit_until_it_is_mended(rig: Rig) {
    let key = fixture_file(TINY, "circuit.zkey");
    rig.folder.write("keys/deep.zkey", key_with_deep_damage());
    rig.folder.write("keys/short.zkey", &key[..1000]);
    fs::create_dir(rig.folder.path("keys/folder.zkey")).unwrap();
    let server = rig.serve("");
    assert_eq!(having(&server, "disabled"), ["short"]);
    for name in ["deep", "short"] {
        let message = prove(&server, name, TINY).refused(503, "circuit_unavailable");
        assert!(message.starts_with(&format!("{name}.zkey: the file is ")), "{message}");
    }
    assert_eq!(having(&server, "disabled"), ["deep", "short"]);
    assert_eq!(
        (server.metric("circuits_disabled", ""), server.ask("GET /readyz").status),
        (2, 200)
    );
    assert_proves(TINY, &prove(&server, "tiny", TINY).json(200));
    rig.folder.write("keys/deep.zkey", key);
    assert_proves(TINY, &prove(&server, "deep", TINY).json(200));
}

fn the_key_used_longest_ago_makes_room(rig: Rig) {
    rig.folder.write("keys/third.zkey", fixture_file(TINY, "circuit.zkey"));
    let server = rig.serve("--key-memory 10000 --proofs 6");
    for name in ["tiny", "gated", "tiny", "third"] {
        assert_proves(TINY, &prove(&server, name, TINY).json(200));
    }
    assert_eq!(having(&server, "warm"), ["third", "tiny"]);
    assert_says(
        &prove(&server, "plonk", PLONK).refused(503, "circuit_unavailable"),
        &["--key-memory"],
    );
    let send = |name| server.send(&format!("/v1/circuits/{name}/prove"), WTNS, witness());
    for sent in Vec::from_iter(["tiny", "gated", "third"].repeat(8).into_iter().map(send)) {
        assert_proves(TINY, &sent.reply().json(200));
        assert!(server.metric("key_bytes", "") <= 10_000);
    }
}

/// The keys have no mark, as those of 0.1.0, so nothing in a mix of the two shows that it is one.
#[test]
fn no_witness_is_blamed_while_its_key_is_overwritten_in_place() {
    let rig = Rig::alone();
    let [old, new] = ["old", "new"].map(|name| {
        rig.command(&format!("groth16 dev-setup circuit.r1cs {name}")).succeeds();
        let key = rig.folder.read(name);
        key[..key.len() - 64].to_vec()
    });
    rig.folder.write("keys/live.zkey", &old);
    let server = rig.serve("--attempts 1");
    let overwrite = |range: std::ops::Range<usize>| {
        let file = File::options().write(true).open(rig.folder.path("keys/live.zkey")).unwrap();
        file.write_all_at(&new[range.clone()], range.start as u64).map(|()| file).unwrap()
    };
    let (path, header) = ("/v1/circuits/live/prove", 700);

    // One writer pauses with the file open, and another closes it between two parts.
    let writer = overwrite(0..header);
    let id = server.submit("live", "", WTNS, witness());
    assert_says(
        &server.post(path, WTNS, witness()).refused(503, "circuit_unavailable"),
        &["being written"],
    );
    overwrite(0..header);
    drop(writer);
    let sent = server.send(path, WTNS, witness());
    overwrite(header..new.len());
    let status = sent.reply().status;
    assert!([200, 503].contains(&status), "{status}");
    server.ended(&id, "succeeded", 1);
    server.post(path, WTNS, wrong_witness()).refused(422, "unsatisfied");
}
