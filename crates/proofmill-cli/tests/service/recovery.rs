//! Provers that die, and servers that stop.

use crate::{http::*, rig::*, support::*};

const POISON: (&str, &str) = ("PROOFMILL_EMULATOR_FAULT", "poison:launch:5");

on_both_states!(
    after_a_fault_that_poisons_the_gpu_every_job_is_proved_on_it,
    sigterm_drains_the_requests_in_progress
);

fn after_a_fault_that_poisons_the_gpu_every_job_is_proved_on_it(rig: Rig) {
    let server = rig.launch("serve --device emulator:0", &[POISON]);
    let worker = rig.fleet.as_ref().map(|_| rig.launch("worker --device emulator:0", &[POISON]));
    let (sent, job) =
        (server.send(PROVE_TINY, WTNS, witness()), server.submit("tiny", "", WTNS, witness()));
    let (reply, job) = (sent.reply(), server.ended(&job, "succeeded", 1));
    [&reply.json(200), &job].into_iter().for_each(|answer| assert_proves(TINY, answer));
    assert_eq!([reply.header("proofmill-device"), job["device"].as_str()], [Some("emulator:0"); 2]);
    for node in worker.iter().chain([&server]) {
        assert_eq!(node.metric("prover_restarts_total", ""), 1);
        assert_says(&node.log(), &["the prover was started again", "an injected fault"]);
    }
}

#[test]
fn a_gpu_that_is_poisoned_every_time_is_an_error() {
    let rig = Rig::alone();
    let server = rig.launch(
        "serve --device emulator:0",
        &[POISON, ("PROOFMILL_EMULATOR_FAULT_AGAIN", POISON.1)],
    );
    let message = server.post(PROVE_TINY, WTNS, witness()).refused(500, "prover_failed");
    assert_says(&message, &["4 times", "an injected fault"]);
}

#[test]
fn a_prover_that_is_killed_loses_no_request() {
    let rig = Rig::alone();
    let server = rig.serve("--proofs 2");
    let prover = server.prover();
    signal("STOP", &prover);
    let sent = [(); 5].map(|()| server.send(PROVE_TINY, WTNS, witness()));
    server.until_metric("stage_seconds_count", "upload", 5);
    server.until_metric("stage_seconds_count", r#""queue""#, 2);
    signal("KILL", prover);
    sent.into_iter().for_each(|sent| assert_proves(TINY, &sent.reply().json(200)));
    signal("KILL", server.prover());
    server.until_metric("prover_restarts_total", "", 2);
    assert_eq!(server.ask("GET /readyz").status, 200);
}

/// The key's path makes each order so long that the prover's socket holds fewer than twenty.
#[test]
fn a_burst_that_fills_the_socket_waits_for_the_prover() {
    let (rig, folder) =
        (Rig::alone(), format!("keys/deep{}", format!("/{}", "x".repeat(250)).repeat(13)));
    std::fs::create_dir_all(rig.folder.path(&folder)).unwrap();
    rig.folder.write(format!("{folder}/a.zkey"), fixture_file(TINY, "circuit.zkey"));
    let server = rig.serve("--proofs 24");
    let prover = server.prover();
    signal("STOP", &prover);
    let sent = [(); 24].map(|()| server.send("/v1/circuits/deep/prove", WTNS, witness()));
    server.until_metric("stage_seconds_count", r#""queue""#, 24);
    signal("CONT", &prover);
    sent.into_iter().for_each(|sent| assert_proves(TINY, &sent.reply().json(200)));
    assert_eq!(server.metric("prover_restarts_total", ""), 0);
}

#[test]
#[ignore = "needs a GPU"]
fn after_three_deaths_the_cpu_stands_in_until_the_gpu_is_tried_again() {
    let rig = Rig::alone();
    let server = rig.serve_on("auto");
    let device = || {
        let reply = server.post(PROVE_TINY, WTNS, witness());
        assert_proves(TINY, &reply.json(200));
        reply.header("proofmill-device").unwrap().split(':').next().unwrap().to_owned()
    };
    let mut restarts = 0;
    // A proof starts the count anew.
    for (deaths, expected) in [(2, "gpu"), (2, "gpu"), (3, "cpu")] {
        for _ in 0..deaths {
            signal("KILL", server.prover());
            restarts += 1;
            server.until_metric("prover_restarts_total", "", restarts);
        }
        assert_eq!(device(), expected);
    }
    assert_says(&server.log(), &["on the CPU for a minute"]);
    until("the GPU proves again", || (device() == "gpu").then_some(()));
}

fn sigterm_drains_the_requests_in_progress(rig: Rig) {
    let mut server = rig.serve("--drain-timeout 600");
    let sent = server.send(PROVE_GATED, JSON, tag(1));
    let (prover, _) = (server.prover(), rig.started(1));
    // systemd signals every process of a service.
    signal("TERM", &prover);
    server.signal("TERM");
    until("it drains", || (server.ask("GET /readyz").status == 503).then_some(()));
    for route in ["prove", "jobs"] {
        server
            .post(&format!("/v1/circuits/tiny/{route}"), WTNS, witness())
            .refused(503, "draining");
    }
    rig.open(1);
    assert_proves(TINY, &sent.reply().json(200));
    assert_eq!(server.exit_code(), Some(0));
    assert!(!server.log().contains("warning"), "{}", server.log());
    until_gone(&prover);
}

#[test]
fn a_drain_has_a_limit() {
    let rig = Rig::alone();
    let mut server = rig.serve("--drain-timeout 0.2");
    let sent = server.send(PROVE_GATED, JSON, tag(1));
    let generator = rig.started(1).1.remove(0);
    server.signal("TERM");
    sent.reply().refused(503, "draining");
    assert_eq!(server.exit_code(), Some(0));
    until_gone(&generator);
}
