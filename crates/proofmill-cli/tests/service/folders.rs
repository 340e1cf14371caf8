//! Circuits that are folders, as circom and circomkit leave them.

use std::{fs, os::unix::fs::symlink, path::Path};

use crate::{http::*, rig::*, support::*};

on_both_states!(a_folder_is_a_circuit_unless_it_is_ambiguous);

fn place(rig: &Rig, path: &str, file: &str) {
    fs::create_dir_all(rig.folder.path(Path::new("keys").join(path).parent().unwrap())).unwrap();
    rig.folder.write(format!("keys/{path}"), fixture_file(BITS, file));
}

fn prove(server: &Port, circuit: &str) -> Reply {
    server.post(&format!("/v1/circuits/{circuit}/prove"), JSON, fixture_file(BITS, "input.json"))
}

fn a_folder_is_a_circuit_unless_it_is_ambiguous(rig: Rig) {
    let service = rig.service("", "");
    place(&rig, "kit/kit_js/kit.wasm", "circuit.wasm");
    prove(&service, "kit").refused(404, "unknown_circuit");
    place(&rig, "kit/groth16_pkey.zkey", "circuit.zkey");
    for ignored in ["kit/.new.zkey", "kit/.git/a.zkey", "kit/node_modules/b/b.wasm"] {
        place(&rig, ignored, "input.json");
    }
    for (target, link) in
        [("groth16_pkey.zkey", "final.zkey"), (".", "loop"), ("nowhere", "broken.zkey")]
    {
        symlink(target, rig.folder.path("keys/kit").join(link)).unwrap();
    }
    assert_proves(BITS, &prove(&service, "kit").json(200));
    let id = service.submit("kit", "", JSON, fixture_file(BITS, "input.json"));
    assert_proves(BITS, &service.ended(&id, "succeeded", 1));

    for (path, file, other) in [
        ("plonk_pkey.zkey", "circuit.zkey", "final.zkey"),
        ("old/kit.wasm", "circuit.wasm", "kit_js/kit.wasm"),
    ] {
        place(&rig, &format!("kit/{path}"), file);
        let message = prove(&service, "kit").refused(503, "circuit_unavailable");
        assert_says(&message, &["ambiguous", &format!("{path:?}"), &format!("{other:?}")]);
        assert_eq!(service.ask("GET /v1/circuits/kit").json(200)["status"], "disabled");
        assert_eq!(service.metric("circuits_disabled", ""), 1);
        fs::remove_file(rig.folder.path("keys/kit").join(path)).unwrap();
        assert_proves(BITS, &prove(&service, "kit").json(200));
    }
}

#[test]
fn a_key_finds_its_module_where_circom_leaves_it_and_outranks_a_folder() {
    let rig = Rig::alone();
    place(&rig, "flat.zkey", "circuit.zkey");
    place(&rig, "flat_js/flat.wasm", "circuit.wasm");
    place(&rig, "flat/other.zkey", "input.json");
    place(&rig, "node_modules/package/a.zkey", "circuit.zkey");
    let server = rig.serve("");
    assert_proves(BITS, &prove(&server, "flat").json(200));
    let listed = server.ask("GET /v1/circuits").json(200);
    let names =
        Vec::from_iter(listed["circuits"].as_array().unwrap().iter().map(|one| &one["name"]));
    assert_eq!(names, ["flat", "gated", "plonk", "tiny"]);
    for name in ["flat%2Fother", "..", "%2E", "..%2Fkeys%2Fflat", "flat_js"] {
        prove(&server, name).refused(404, "unknown_circuit");
    }
}

#[test]
fn a_folder_with_too_many_files_is_disabled() {
    let rig = Rig::alone();
    place(&rig, "full/a.zkey", "circuit.zkey");
    for name in (0..5_000).flat_map(|number| [format!("{number}"), format!(".{number}")]) {
        rig.folder.write(format!("keys/full/{name}"), "");
    }
    assert_says(
        &prove(&rig.serve(""), "full").refused(503, "circuit_unavailable"),
        &["over 10000 files"],
    );
}

#[test]
fn a_job_is_found_behind_hundreds_that_wait_for_their_key() {
    let rig = Rig::alone();
    let server = rig.serve("--witnesses 1 --proofs 1");
    for _ in 0..270 {
        server.submit("gated", "?priority=urgent", JSON, tag(1));
    }
    fs::remove_file(rig.folder.path("keys/gated.zkey")).unwrap();
    rig.open(1);
    let id = server.submit("tiny", "", JSON, fixture_file(TINY, "input.json"));
    assert_proves(TINY, &server.ended(&id, "succeeded", 1));
}
