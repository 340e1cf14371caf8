//! `prove --server` and `loadtest`.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
};

use serde_json::json;

use crate::{http::until, rig::*, servers::*, support::*};

#[test]
fn snarkjs_accepts_what_prove_gets_from_a_server() {
    let rig = Rig::alone();
    let server = rig.serve("");
    for (fixture, protocol, arguments) in [
        (TINY, "groth16", "tiny witness.wtns"),
        (PLONK, "plonk", "elsewhere/plonk.zkey input.json"),
    ] {
        let folder = Folder::of(fixture);
        let (public, _) = (folder.take("public.json"), folder.take("proof.json"));
        let line = format!(
            "{protocol} prove {arguments} proof.json public.json --json --server {}/",
            server.url()
        );
        folder.proofmill(&line).succeeds().assert_ran_on("cpu");
        assert_eq!(folder.read("public.json"), public);
        assert_says(&folder.snarkjs(&VERIFY.replace("groth16", protocol)), &["OK!"]);
    }
    let folder = Folder::of(TINY);
    folder.write("wrong.wtns", wrong_witness());
    for (arguments, code, words) in [
        ("tiny wrong.wtns", 1, "wrong.wtns was refused"),
        ("tiny circuit.r1cs", 2, "circuit.r1cs was refused"),
        ("tiny absent.wtns", 2, "absent.wtns"),
        ("absent witness.wtns", 2, "no circuit \"absent\""),
        ("../circuits/tiny witness.wtns", 2, "no circuit"),
        ("plonk witness.wtns", 2, "proofmill plonk prove"),
    ] {
        folder
            .proofmill(&format!("groth16 prove {arguments} --server {}", server.url()))
            .fails(code, &[words]);
    }
    folder.proofmill("groth16 prove tiny --server 127.0.0.1").fails(2, &["no HTTP URL"]);
    let url = server.url();
    drop(server);
    folder
        .proofmill(&format!("groth16 prove tiny --server {url}"))
        .fails(3, &[&url, "didn't answer"]);
}

#[test]
fn a_servers_wrong_proof_is_not_written() {
    let (folder, listener) = (Folder::of(TINY), TcpListener::bind("127.0.0.1:0").unwrap());
    let line = format!("groth16 prove tiny --server http://{}", listener.local_addr().unwrap());
    let answers = [
        (0, folder.json("verification_key.json")),
        (witness().len(), json!({ "proof": folder.json("proof.json"), "public": ["1", "2"] })),
    ];
    thread::spawn(move || {
        for (body_bytes, answer) in answers {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            stream.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.read_exact(&mut vec![0; body_bytes]).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{answer}")
                .unwrap();
        }
    });
    folder.proofmill(&line).fails(3, &["the server's answer isn't valid"]);
}

#[test]
fn the_loadtest_counts_proofs_and_failures() {
    let rig = Rig::alone();
    let server = rig.serve("--queue-jobs 4");
    let run = |arguments: &str| {
        rig.command(&format!(
            "loadtest proofs keys/tiny.zkey {arguments} --seconds 0.3 --json --server {}",
            server.url()
        ))
    };
    let found = run("witness.wtns --clients 3").succeeds().json();
    assert_eq!(found["service"]["proofs"], server.metric("proofs_total", "succeeded") - 1);
    assert!(
        found["library"]["proofs_per_second"].as_f64() > Some(0.0)
            && found["memory_bytes"][1]["prover"].as_u64() > Some(0)
    );
    run("witness.wtns --circuit absent").fails(2, &["absent"]);
    let flooded = run("input.json --clients 64").exits(3);
    assert_eq!(flooded.json()["service"]["failures"], server.metric("requests_total", "429"));
    assert_says(&flooded.stderr, &["the queue is full"]);
}

#[test]
fn the_loadtest_of_a_fleets_queue_leaves_nothing_behind() {
    let url = POSTGRES.create("loadtest");
    let found = Rig::alone()
        .command(&format!("loadtest queue --jobs 200 --backlog 10 --json --database {url}"))
        .succeeds()
        .json();
    assert!(found["jobs_per_second"].as_f64() > Some(0.0));
    assert_eq!(sql(&url, "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'proofmill%'"), "0");
}

#[test]
fn a_frozen_server_is_given_up_and_a_slow_one_is_not() {
    let rig = Rig::alone();
    let server = rig.serve("");
    rig.folder.write("tag.json", tag(1));
    let line = format!("groth16 prove gated tag.json --server {} --server-timeout 2", server.url());
    thread::scope(|scope| {
        let client = scope.spawn(|| rig.command(&line).exits(3));
        rig.started(1);
        // It outlasts the timeout.
        until("it is asked for life", || {
            (server.metric("requests_total", "healthz") > 6).then_some(())
        });
        assert!(!client.is_finished());
        server.signal("STOP");
        assert_says(
            &client.join().unwrap().stderr,
            &["isn't answering", "silent for 2s", "--server-timeout"],
        );
    });
    rig.command(&line).fails(3, &["silent for 2s"]);
}
