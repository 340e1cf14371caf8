//! Proofs that a client waits for.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::{http::*, rig::*, support::*};

on_both_states!(witnesses_and_inputs_become_proofs, the_routes_of_rapidsnark_work);

#[test]
fn an_fflonk_key_is_served_too() {
    let (rig, fixture) = (Rig::alone(), "fflonk-bn128-tiny");
    rig.folder.write("keys/fflonk.zkey", fixture_file(fixture, "circuit.zkey"));
    let (server, folder) = (rig.serve(""), Folder::of(fixture));
    folder.take("proof.json");
    folder.proofmill(&format!("fflonk prove fflonk --server {}", server.url())).succeeds();
    assert_says(&folder.snarkjs("ffv verification_key.json"), &["VERIFIED SUCCESSFULLY"]);
}

fn witnesses_and_inputs_become_proofs(rig: Rig) {
    let server = rig.serve("");
    for (circuit, fixture) in [("tiny", TINY), ("plonk", PLONK)] {
        for (form, file) in [(WTNS, "witness.wtns"), (JSON, "input.json")] {
            let reply = server.post(
                &format!("/v1/circuits/{circuit}/prove"),
                form,
                fixture_file(fixture, file),
            );
            assert_proves(fixture, &reply.json(200));
            assert_eq!(reply.header("proofmill-device"), Some("cpu"));
        }
        let key = server.ask(&format!("GET /v1/circuits/{circuit}/verification_key"));
        assert_eq!(key.body.as_bytes(), fixture_file(fixture, "verification_key.json"));
    }
    assert_eq!(
        server.metric("proofs_total", r#"circuit="tiny",outcome="succeeded",device="cpu""#),
        2
    );
    assert_eq!(server.metric("stage_seconds_count", r#""witness""#), 2);

    let unsatisfied = server.post(PROVE_TINY, WTNS, wrong_witness()).refused(422, "unsatisfied");
    assert_says(&unsatisfied, &["witness.wtns", "of tiny.zkey"]);
    for (form, body, words) in [
        (WTNS, &witness()[..100], "witness.wtns"),
        (WTNS, &[], "witness.wtns"),
        (WTNS, &fixture_file(PLONK, "witness.wtns"), "curve"),
        (WTNS, b"{}", "check the request's body and Content-Type"),
        (JSON, &witness(), "check the request's body and Content-Type"),
        (JSON, b"{", "input.json"),
        (JSON, br#"{"k": 1, "x": 2, "y": 3, "z": 4}"#, "input.json"),
    ] {
        assert_says(&server.post(PROVE_TINY, form, body).refused(400, "bad_input"), &[words]);
    }
    assert_eq!((rig.bodies().len(), server.metric("queue_bytes", "")), (0, 0));
}

fn the_routes_of_rapidsnark_work(rig: Rig) {
    let server = rig.serve("");
    let status = || server.ask("GET /status").json(200);
    let input = |circuit: &str, body: &[u8]| {
        let reply = server.post(&format!("/input/{circuit}"), "", body);
        assert_eq!((reply.status, &*reply.body), (200, ""));
    };
    assert_eq!(
        ["POST /start", "POST /stop", "POST /cancel"].map(|line| server.ask(line).status),
        [200; 3]
    );
    assert_eq!(status(), json!({ "status": "ready" }));
    input("gated", tag(1).as_bytes());
    let generator = rig.started(1).1.remove(0);
    assert_eq!(status(), json!({ "status": "busy" }));
    server.ask("POST /cancel");
    until_gone(&generator);
    assert_eq!(status(), json!({ "status": "aborted" }));

    input("gated", tag(2).as_bytes());
    let displaced = rig.started(2).1.remove(1);
    input("tiny", &fixture_file(TINY, "input.json"));
    until_gone(&displaced);
    let ended =
        until("the job ends", || Some(status()).filter(|status| status["status"] != "busy"));
    let parsed = |name: &str| serde_json::from_str::<Value>(ended[name].as_str().unwrap()).unwrap();
    assert_eq!(ended["status"], "success");
    assert_proves(TINY, &json!({ "proof": parsed("proof"), "public": parsed("pubData") }));
    input("absent", b"{}");
    assert_eq!(status()["status"], "failed");
    assert_says(status()["error"].as_str().unwrap(), &["no circuit \"absent\""]);
}

#[test]
fn witnesses_are_computed_side_by_side_and_by_priority() {
    let rig = Rig::alone();
    let server = rig.serve("--witnesses 2");
    let mut sent = Vec::new();
    for (number, priority) in (1..).zip(["normal", "normal", "background", "normal", "urgent"]) {
        sent.push(server.send(&format!("{PROVE_GATED}?priority={priority}"), JSON, tag(number)));
        server.until_metric("stage_seconds_count", "upload", number.into());
        rig.started(number.min(2) as usize);
    }
    assert_eq!(rig.started(3).0, [1, 2, 5]);
    assert_proves(TINY, &server.post(PROVE_TINY, WTNS, witness()).json(200));
    [1, 5].into_iter().for_each(|tag| rig.open(tag));
    assert_eq!(rig.started(4).0, [1, 2, 5, 4]);
    [2, 3, 4].into_iter().for_each(|tag| rig.open(tag));
    sent.into_iter().for_each(|sent| assert_proves(TINY, &sent.reply().json(200)));
    assert!(!server.log().contains("secret"), "{}", server.log());
}

#[test]
fn a_generator_that_fails_or_never_ends_is_an_error() {
    let rig = Rig::alone();
    let server = rig.serve("--witness-timeout 1");
    let endless = server.send(PROVE_GATED, JSON, tag(1));
    rig.folder.write("open-2", "crash");
    assert_says(
        &server.post(PROVE_GATED, JSON, tag(2)).refused(500, "generator_failed"),
        &["status: 7"],
    );
    assert_says(&endless.reply().refused(500, "generator_failed"), &["didn't finish"]);
    fs::remove_file(rig.folder.path("keys/gated")).unwrap();
    rig.folder.write("keys/gated.wasm", fixture_file(BITS, "circuit.wasm"));
    let mismatch = server.post(PROVE_GATED, JSON, fixture_file(BITS, "input.json"));
    assert_says(&mismatch.refused(500, "generator_failed"), &["gated.wasm", "the key has 7"]);
}

#[test]
fn a_client_that_leaves_cancels_its_witness() {
    let rig = Rig::alone();
    let server = rig.serve("");
    let sent = server.send(PROVE_GATED, JSON, tag(1));
    let generator = rig.started(1).1.remove(0);
    drop(sent);
    until_gone(&generator);
    server.until_metric("queue_jobs", "", 0);
    assert_eq!(server.metric("proofs_total", "cancelled"), 1);
}

/// Another program holds the GPU meanwhile, so the proofs stay in its line, where `devices` shows them.
/// The library's tests show that a holder yields to a higher waiter.
#[test]
fn an_urgent_proof_reaches_the_gpu_past_full_slots_and_a_client_that_leaves_cancels_its_proof() {
    let rig = Rig::alone();
    let server = rig.serve("--device emulator:0 --proofs 1");
    assert_proves(TINY, &server.post(PROVE_TINY, WTNS, witness()).json(200));
    let until_listed = |list: &str, priorities: &[&str]| {
        until("the GPU's line changes", || {
            let devices = rig.folder.on("emulator", "devices --json").succeeds().json();
            let listed = devices["gpus"][0][list]
                .as_array()?
                .iter()
                .map(|one| one["priority"].as_str().unwrap());
            listed.eq(priorities.iter().copied()).then_some(())
        })
    };
    let mut holder =
        rig.command("lease run --device emulator:0 --priority background -- cat").command;
    let mut holder = holder.stdin(Stdio::piped()).spawn().unwrap();
    until_listed("holders", &["background"]);

    let send =
        |priority| server.send(&format!("{PROVE_TINY}?priority={priority}"), WTNS, witness());
    let leaving = send("normal");
    until_listed("waiters", &["normal"]);
    let behind = send("background");
    let urgent = send("urgent");
    until_listed("waiters", &["urgent", "normal"]);
    drop(leaving);
    until_listed("waiters", &["urgent"]);
    holder.wait().unwrap();
    for reply in [urgent.reply(), behind.reply()] {
        assert_proves(TINY, &reply.json(200));
        assert_eq!(reply.header("proofmill-device"), Some("emulator:0"));
    }
    assert!(server.metric("gpu_bytes", "") > 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_serves_many_clients() {
    let rig = Rig::alone();
    serves_many_clients(&rig.serve_on("gpu"), 64, "gpu");
}

#[test]
fn the_emulator_serves_many_clients() {
    let rig = Rig::alone();
    serves_many_clients(&rig.serve("--device emulator:0"), 12, "emulator");
}

/// They all send at once, so their witnesses share batches, with a bad one among them.
fn serves_many_clients(server: &Node, clients: usize, device: &str) {
    let body = |client| if client == 7 { wrong_witness() } else { witness() };
    let mut sent =
        Vec::from_iter((0..=clients).map(|client| server.send(PROVE_TINY, WTNS, body(client))));
    sent.remove(7).reply().refused(422, "unsatisfied");
    sent.into_iter().for_each(|sent| assert_proves(TINY, &sent.reply().json(200)));
    assert_eq!(
        server.metric("proofs_total", &format!(r#""succeeded",device="{device}:"#)),
        clients as u64
    );
}
