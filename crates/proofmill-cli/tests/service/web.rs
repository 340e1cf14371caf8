//! What web applications need: verification, gzip and other origins.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::{http::*, rig::*, support::*};

const GZIP: &str = "Content-Encoding: gzip\r\n";

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn only_valid_proofs_verify() {
    let rig = Rig::alone();
    let server = rig.serve("");
    let send = |circuit: &str, body: &[u8]| {
        server.post(&format!("/v1/circuits/{circuit}/verify"), JSON, body)
    };
    let verdict =
        |circuit: &str, claim: &Value| send(circuit, claim.to_string().as_bytes()).json(200);
    let prove = |circuit: &str, fixture| {
        server
            .post(
                &format!("/v1/circuits/{circuit}/prove"),
                WTNS,
                fixture_file(fixture, "witness.wtns"),
            )
            .json(200)
    };
    let (valid, good, of_plonk) =
        (json!({ "valid": true }), prove("tiny", TINY), prove("plonk", PLONK));
    assert_eq!(verdict("tiny", &good), valid);
    assert_eq!(verdict("plonk", &of_plonk), valid);
    assert_eq!(
        verdict("tiny", &json!({ "proof": good["proof"], "publicSignals": good["public"] })),
        valid
    );
    assert_eq!(send("tiny", format!("\u{feff}{good:#}\r\n").as_bytes()).json(200), valid);

    for (place, value) in [
        ("/public/0", json!("1")),
        ("/public/0", json!("9".repeat(78))),
        ("/public", json!([])),
        ("/public", json!(2)),
        ("/proof/pi_a/0", json!("5")),
        ("/proof", of_plonk["proof"].clone()),
    ] {
        let mut bad = good.clone();
        *bad.pointer_mut(place).unwrap() = value;
        let answer = verdict("tiny", &bad);
        assert_eq!(answer["valid"], false, "{place}");
        assert!(!answer["reason"].as_str().unwrap().contains("keys/"), "{answer}");
    }
    let twice = json!({ "proof": good["proof"], "public": good["public"], "publicSignals": ["1"] });
    for body in ["", "{}", r#"{"proof": {}, "public": ["1"#, &twice.to_string()] {
        send("tiny", body.as_bytes()).refused(400, "bad_input");
    }
    send("tiny", &[b' '; 20 << 10]).refused(413, "too_large");
    send("none", b"{}").refused(404, "unknown_circuit");

    rig.folder.write("keys/tiny.zkey", fixture_file(BITS, "circuit.zkey"));
    assert_eq!(verdict("tiny", &good)["valid"], false);
}

#[test]
fn gzip_bodies_are_expanded_within_the_limit() {
    let rig = Rig::alone();
    let (server, witness) = (rig.serve(""), witness());
    let send = |form: &str, body: &[u8]| server.post(PROVE_TINY, &format!("{form}{GZIP}"), body);
    assert_proves(TINY, &send(WTNS, &gzip(&witness)).json(200));
    let two_members = [gzip(&witness[..50]), gzip(&witness[50..])].concat();
    assert_proves(TINY, &send(WTNS, &two_members).json(200));
    let in_capitals = format!("{WTNS}Content-Encoding: GZIP\r\n");
    assert_proves(TINY, &server.post(PROVE_TINY, &in_capitals, gzip(&witness)).json(200));
    let proved = send(JSON, &gzip(fixture_file(TINY, "input.json"))).json(200);
    let verdict =
        server.post("/v1/circuits/tiny/verify", &format!("{JSON}{GZIP}"), gzip(proved.to_string()));
    assert_eq!(verdict.json(200)["valid"], true);

    // A job is the same job however its body travels.
    let (jobs, keyed) = ("/v1/circuits/tiny/jobs", format!("{WTNS}Idempotency-Key: k\r\n"));
    let id = server.submit("tiny", "", &format!("{keyed}{GZIP}"), gzip(&witness));
    assert_eq!(server.post(jobs, &keyed, &witness).json(200)["id"], *id);

    let (whole, bomb) = (gzip(&witness), gzip(vec![0; 200 << 10]));
    assert!(bomb.len() < 4 << 10);
    send(WTNS, &bomb).refused(413, "too_large");
    // Empty stored blocks, after the header's ten bytes, expand to nothing.
    let padded = |blocks| [&whole[..10], &b"\0\0\0\xff\xff".repeat(blocks), &whole[10..]].concat();
    assert_proves(TINY, &send(WTNS, &padded(10)).json(200));
    send(WTNS, &padded(2000)).refused(413, "too_large");
    let (mut changed, extended) = (whole.clone(), [&whole[..], b"more"].concat());
    changed[whole.len() - 6] ^= 1;
    for damaged in [&whole[..whole.len() - 4], &changed, &extended, &witness] {
        assert_says(&send(WTNS, damaged).refused(400, "bad_request"), &["gzip"]);
    }
}

#[test]
fn a_gzip_body_counts_as_its_own_size_once_it_is_read() {
    let rig = Rig::alone();
    let server = rig.serve("");
    let sent = server.send(PROVE_GATED, &format!("{JSON}{GZIP}"), gzip(tag(1)));
    rig.started(1);
    assert_eq!(server.metric("queue_bytes", ""), tag(1).len() as u64 + 7 * 32 + 4096);
    rig.open(1);
    assert_proves(TINY, &sent.reply().json(200));
    server.until_metric("queue_bytes", "", 0);
}

#[test]
fn only_the_allowed_origins_may_call() {
    const ALLOWS: &str = "access-control-allow-origin";
    let (rig, app) = (Rig::alone(), "https://app.example.com");
    let prove = |server: &Node, origin: &str| {
        server.post(PROVE_TINY, &format!("{WTNS}Origin: {origin}\r\n"), witness())
    };
    let preflight = |server: &Node, origin: &str| {
        let headers = format!("Origin: {origin}\r\nAccess-Control-Request-Method: POST\r\n");
        server.try_send(&format!("OPTIONS {PROVE_TINY}"), &headers, &[]).unwrap().reply()
    };
    let server = rig.serve("--allow-origin https://APP.example.com:443/,capacitor://localhost");
    let answer = prove(&server, app);
    assert_proves(TINY, &answer.json(200));
    assert_eq!(answer.header(ALLOWS), Some(app));
    assert_says(answer.header("access-control-expose-headers").unwrap(), &["proofmill-device"]);
    for origin in ["https://app.example.com.example.net", "http://app.example.com", "null"] {
        let refusal = prove(&server, origin);
        refusal.refused(403, "forbidden");
        assert_eq!([refusal.header(ALLOWS), preflight(&server, origin).header(ALLOWS)], [None; 2]);
    }
    drop(server);

    let server = rig.serve("--allow-origin * --token secret");
    let answer = preflight(&server, app);
    assert_eq!((answer.status, answer.header(ALLOWS)), (200, Some("*")));
    assert_says(
        answer.header("access-control-allow-headers").unwrap(),
        &["authorization", "content-encoding"],
    );
    let refusal = prove(&server, app);
    refusal.refused(401, "unauthorized");
    assert_eq!(refusal.header(ALLOWS), Some("*"));

    rig.command("serve --keys keys --allow-origin *").fails(2, &["no token"]);
    for bad in ["app.example.com", "https://app.example.com/page", "https://*.example.com", "null"]
    {
        rig.command(&format!("serve --keys keys --allow-origin {bad}"))
            .fails(2, &["a scheme, a host"]);
    }
}
