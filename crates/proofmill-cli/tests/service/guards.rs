//! What a server refuses.

use std::{
    io::{Read, Write},
    thread,
    time::Duration,
};

use crate::{http::*, rig::*, support::*};

on_both_states!(
    bad_requests_get_stable_codes_and_names_never_become_paths,
    a_bodys_limit_follows_its_circuit,
    a_full_queue_answers_429_and_recovers,
    slow_clients_time_out
);

#[test]
fn bad_options_are_refused_before_anything_is_made() {
    let rig = Rig::alone();
    rig.folder.write("empty", "\n");
    for (line, words) in [
        // The address is one of those that are kept for documents, so no machine has it.
        ("serve --keys keys --listen 192.0.2.1:0", "PROOFMILL_TOKEN"),
        ("serve --keys keys --listen 8080", "127.0.0.1:8080"),
        ("serve --keys absent --listen 127.0.0.1:0", "\"absent\" can't be listed"),
        ("serve --keys keys --listen 127.0.0.1:0 --token-file empty", "no bearer token"),
        ("serve --keys keys --listen 127.0.0.1:0 --client-timeout 0", "above zero"),
        ("worker --keys keys", "--database"),
    ] {
        rig.command(line).fails(2, &[words]);
    }
    let server = rig.serve("");
    assert_eq!(server.log(), format!("listening on {}\n", server.url()));
    rig.command(&format!("serve --keys keys --listen 127.0.0.1:{}", server.0))
        .fails(3, &["--listen"]);
    assert_says(
        &rig.command("serve --keys keys --listen 127.0.0.1:0 --state other --device gpu")
            .exits(3)
            .stderr,
        &["GPU"],
    );
}

#[test]
fn every_route_is_documented_and_all_but_the_probes_need_the_token() {
    let rig = Rig::alone();
    rig.folder.write("token", "sesame\n");
    let server = rig.serve("--token-file token");
    let ask = |line: &str, token: &str| {
        server.try_send(line, &format!("Authorization: {token}\r\n"), &[]).unwrap().reply()
    };
    let document = ask("GET /openapi.json", "bearer sesame").json(200);
    let paths = document["paths"].as_object().unwrap();
    let routes =
        include_str!("../../../proofmill-server/src/http/mod.rs").split(".route(\"").skip(1);
    let routes = Vec::from_iter(routes.map(|rest| rest.split_once('"').unwrap().0));
    assert!(
        routes.len() == paths.len() && routes.iter().all(|&route| paths.contains_key(route)),
        "{routes:?}"
    );
    for (path, operations) in paths {
        for (method, operation) in operations.as_object().unwrap() {
            let line = format!(
                "{} {}",
                method.to_uppercase(),
                path.replace("{name}", "tiny").replace("{id}", "0")
            );
            let allowed = ask(&line, "Bearer sesame");
            assert!(
                allowed.status != 401
                    && allowed.status != 405
                    && !allowed.body.contains("no such route"),
                "{line}"
            );
            for reply in [server.ask(&line), ask(&line, "Bearer sesam"), ask(&line, "Basic sesame")]
            {
                if operation.get("security").is_some() {
                    assert_eq!(reply.status, 200);
                } else {
                    reply.refused(401, "unauthorized");
                    assert_eq!(reply.header("www-authenticate"), Some("Bearer"));
                }
            }
        }
    }
    let line = format!("groth16 prove tiny witness.wtns --server {}", server.url());
    rig.command(&line).fails(2, &["token"]);
    rig.command(&line).env("PROOFMILL_TOKEN", "sesame").succeeds();
}

fn bad_requests_get_stable_codes_and_names_never_become_paths(rig: Rig) {
    let server = rig.serve("");
    let outside = rig.folder.path("circuit").display().to_string().replace('/', "%2F");
    for name in ["..%2Fcircuit", ".%2Ftiny", "tiny%00", "tiny.zkey", "..", &outside] {
        server
            .post(&format!("/v1/circuits/{name}/prove"), WTNS, witness())
            .refused(404, "unknown_circuit");
    }
    for (line, status, code) in [
        ("GET /v2", 404, "unknown_route"),
        ("GET /v1/circuits/tiny/prove", 405, "method_not_allowed"),
        ("POST /healthz", 405, "method_not_allowed"),
        ("GET /v1/circuits/%FF", 400, "bad_request"),
        ("DELETE /v1/jobs/..%2Flock", 404, "unknown_job"),
        ("GET /v1/jobs/0?wait=-1", 400, "bad_request"),
        ("POST /v1/circuits/tiny/prove", 415, "unsupported_media_type"),
    ] {
        server.ask(line).refused(status, code);
    }
    assert_eq!(server.ask("PUT /status").header("allow"), Some("GET,HEAD"));
    for query in ["priority=high", "priorty=urgent", "priority=urgent&priority=normal"] {
        server.post(&format!("{PROVE_TINY}?{query}"), WTNS, witness()).refused(400, "bad_request");
    }
    let long_key = format!("{WTNS}Idempotency-Key: {}\r\n", "k".repeat(256));
    server.post("/v1/circuits/tiny/jobs", &long_key, witness()).refused(400, "bad_request");
    server
        .post(PROVE_TINY, &format!("{WTNS}Content-Encoding: br\r\n"), witness())
        .refused(415, "unsupported_media_type");
    assert_eq!(
        server.metric("requests_total", r#"route="/v1/circuits/{name}/prove",status="404""#),
        6
    );
}

fn a_bodys_limit_follows_its_circuit(rig: Rig) {
    let server = rig.serve("");
    let chunked = |body: &[u8]| {
        let body = [format!("{:x}\r\n", body.len()).as_bytes(), body, b"\r\n0\r\n\r\n"].concat();
        let headers = format!("{WTNS}Transfer-Encoding: chunked\r\n");
        server.begin(&format!("POST {PROVE_TINY}"), &headers, &body).unwrap().reply()
    };
    assert_proves(TINY, &chunked(&witness()).json(200));
    let most = 7 * 32 + 4096;
    chunked(&vec![0; most]).refused(400, "bad_input");
    chunked(&vec![0; most + 1]).refused(413, "too_large");
    let crowded = format!(r#"{{"k": [{}0]}}"#, "[[]],".repeat(200_000));
    assert_says(
        &server.post(PROVE_TINY, JSON, crowded).refused(400, "bad_input"),
        &["only 1 of the circuit's 3 input values"],
    );
    for form in [WTNS, JSON] {
        server.post(PROVE_TINY, form, vec![0; 32 << 20]).refused(413, "too_large");
    }
}

fn a_full_queue_answers_429_and_recovers(rig: Rig) {
    let server = rig.serve("--queue-jobs 2 --queue-bytes 8KiB");
    let first = server.send(PROVE_GATED, JSON, tag(1));
    rig.started(1);
    let assert_full = |reply: Reply| {
        reply.refused(429, "queue_full");
        assert_eq!(reply.header("retry-after"), Some("1"));
    };
    assert_full(server.post(PROVE_GATED, JSON, tag(2)));
    let headers = format!("{WTNS}Content-Length: {}\r\n", witness().len());
    let mut second = server.begin(&format!("POST {PROVE_TINY}"), &headers, &[]).unwrap();
    server.until_metric("queue_jobs", "", 2);
    assert_full(server.post(PROVE_TINY, WTNS, witness()));

    let line = format!("groth16 prove tiny witness.wtns --server {}", server.url());
    thread::scope(|scope| {
        let patient = scope.spawn(|| rig.command(&line).succeeds().stderr);
        until("it is refused", || (server.metric("requests_total", "429") > 2).then_some(()));
        second.0.write_all(&witness()).unwrap();
        assert_says(&patient.join().unwrap(), &["asked again"]);
    });
    rig.open(1);
    [first, second].into_iter().for_each(|sent| assert_proves(TINY, &sent.reply().json(200)));
}

fn slow_clients_time_out(rig: Rig) {
    let server = rig.serve("--client-timeout 1");
    let waiting = server.send(PROVE_GATED, JSON, tag(1));
    let begin = || {
        server
            .begin(
                &format!("POST {PROVE_TINY}"),
                &format!("{WTNS}Content-Length: 4000\r\n"),
                b"wtns",
            )
            .unwrap()
    };
    let (silent, half_head) = (server.raw(b"").unwrap(), server.raw(b"GET /healthz HT").unwrap());
    let (stalled, mut trickling) = (begin(), begin());
    until("both bodies time out", || {
        let _ = trickling.0.write_all(b"\0");
        thread::sleep(Duration::from_millis(100));
        (server.metric("requests_total", "408") == 2).then_some(())
    });
    stalled.reply().refused(408, "timeout");
    for mut sent in [silent, half_head] {
        assert_eq!(sent.0.read(&mut [0]).unwrap(), 0);
    }
    // A client that only waits isn't slow.
    rig.open(1);
    assert_proves(TINY, &waiting.reply().json(200));
}

#[test]
fn without_a_token_no_foreign_page_is_answered() {
    let rig = Rig::alone();
    let ask = |server: &Node, line: &str, headers: &str| {
        server
            .raw(format!("{line} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n").as_bytes())
            .unwrap()
            .reply()
    };
    let server = rig.serve("");
    for headers in [
        "Host: rebound.example:8080",
        "Host: 127.0.0.1.example",
        "Host: localhost@example.com",
        "Host: 0.0.0.0:8080",
        "Host: 127.0.0.1\r\nOrigin: https://example.com",
        "Host: 127.0.0.1\r\nOrigin: http://localhost.example.com",
        "Host: 127.0.0.1\r\nOrigin: null",
    ] {
        for line in ["GET /status", "POST /input/tiny"] {
            ask(&server, line, headers).refused(403, "forbidden");
        }
    }
    for headers in [
        "Host: LocalHost:8080",
        "Host: [::1]:8080",
        "Host: 127.0.0.1\r\nOrigin: http://localhost:3000",
    ] {
        assert_eq!(ask(&server, "GET /status", headers).json(200)["status"], "ready");
    }
    drop(server);
    let server = rig.serve("--token secret");
    ask(&server, "GET /status", "Host: prover.example\r\nAuthorization: Bearer secret").json(200);
}
