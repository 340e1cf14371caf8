//! Durable jobs, on both kinds of state.

use std::{collections::HashSet, fs, os::unix::fs::PermissionsExt, thread};

use sha2::{Digest, Sha256};

use crate::{http::*, rig::*, support::*};

on_both_states!(
    a_job_ends_with_a_proof_or_with_its_bad_input,
    an_idempotency_key_names_one_job,
    jobs_go_by_priority_within_bounds_and_can_be_cancelled,
    an_acknowledged_job_survives_sigkill,
    failures_are_retried_a_bounded_number_of_times,
    results_and_waiting_jobs_expire,
    sigterm_lets_a_job_end_or_gives_it_back,
);

fn a_job_ends_with_a_proof_or_with_its_bad_input(rig: Rig) {
    let service = rig.service("", "");
    for (circuit, fixture, form, file) in
        [("tiny", TINY, WTNS, "witness.wtns"), ("plonk", PLONK, JSON, "input.json")]
    {
        let reply = service.post(
            &format!("/v1/circuits/{circuit}/jobs"),
            form,
            fixture_file(fixture, file),
        );
        let id = reply.json(202)["id"].as_str().unwrap().to_owned();
        assert_eq!(reply.header("location"), Some(&*format!("/v1/jobs/{id}")));
        let job = service.ended(&id, "succeeded", 1);
        assert_proves(fixture, &job);
        assert_eq!(service.ask(&format!("DELETE /v1/jobs/{id}")).json(200), job);
        for method in ["GET", "DELETE"] {
            service.ask(&format!("{method} /v1/jobs/{id}")).refused(404, "unknown_job");
        }
    }
    for (form, body, code) in [
        (WTNS, wrong_witness(), "unsatisfied"),
        (WTNS, vec![], "bad_input"),
        (JSON, b"{}".into(), "bad_input"),
    ] {
        assert_eq!(
            service.ended(&service.submit("tiny", "", form, body), "failed", 1)["error"]["code"],
            code
        );
    }
    rig.until_no_bodies();
}

fn an_idempotency_key_names_one_job(rig: Rig) {
    let service = rig.service("", "");
    let keyed = format!("{WTNS}Idempotency-Key: '); DROP TABLE proofmill_jobs; -- NOW $1 ]\r\n");
    let send = |body: Vec<u8>| service.post("/v1/circuits/tiny/jobs", &keyed, body);
    let replies = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| send(witness()))).map(|one| one.join().unwrap())
    });
    let ids =
        HashSet::<_>::from_iter(replies.iter().map(|reply| reply.header("location").unwrap()));
    assert_eq!((ids.len(), replies.iter().filter(|reply| reply.status == 202).count()), (1, 1));
    let id = replies[0].header("location").unwrap().rsplit('/').next().unwrap();
    let job = service.ended(id, "succeeded", 1);
    assert_eq!(send(witness()).json(200), job);
    assert_says(&send(wrong_witness()).refused(409, "idempotency_conflict"), &[id]);
    service.ended(&service.submit("gated", "", &keyed, witness()), "succeeded", 1);
    rig.until_no_bodies();
}

fn jobs_go_by_priority_within_bounds_and_can_be_cancelled(rig: Rig) {
    let service = rig.service("--witnesses 1 --proofs 1", "--backlog-jobs 6 --backlog-bytes 1KiB");
    let submit = |number, priority| {
        service.submit("gated", &format!("?priority={priority}"), JSON, tag(number))
    };
    let running = submit(1, "normal");
    let generator = rig.started(1).1.remove(0);
    let held = submit(2, "normal");
    service.until_metric("jobs_running", "", 2);
    let large = service.post("/v1/circuits/tiny/jobs", WTNS, [0; 1000]);
    assert_says(&large.refused(429, "queue_full"), &["2 jobs"]);
    let [last, cancelled, next, critical] =
        [(3, "background"), (4, "normal"), (5, "normal"), (6, "critical")]
            .map(|(number, priority)| submit(number, priority));
    assert_eq!(rig.started(2).0, [1, 6]);
    let full = service.post("/v1/circuits/gated/jobs", JSON, tag(7));
    assert_eq!(
        (full.refused(429, "queue_full").contains("6 jobs"), full.header("retry-after")),
        (true, Some("1"))
    );
    assert_eq!(service.ask(&format!("GET /v1/jobs/{next}?wait=0.1")).json(200)["status"], "queued");
    assert_eq!(rig.bodies().len(), 6);

    rig.open(6);
    assert_eq!(service.ended(&critical, "succeeded", 1)["priority"], "critical");
    let waiter = service.try_send(&format!("GET /v1/jobs/{running}?wait=300"), "", &[]).unwrap();
    for id in [&cancelled, &running] {
        assert_eq!(service.ask(&format!("DELETE /v1/jobs/{id}")).json(200)["status"], "cancelled");
    }
    assert_eq!(waiter.reply().json(200)["status"], "cancelled");
    until_gone(&generator);
    for (count, tag) in (3..).zip([2, 5, 3]) {
        assert_eq!(rig.started(count).0.last(), Some(&tag));
        rig.open(tag);
    }
    [held, next, last]
        .iter()
        .for_each(|id| assert_proves(TINY, &service.ended(id, "succeeded", 1)));
    service.ended(&cancelled, "cancelled", 0);
    rig.until_no_bodies();
}

fn an_acknowledged_job_survives_sigkill(rig: Rig) {
    let mut service = rig.service("--claim-timeout 2 --witnesses 1 --proofs 1", "");
    let done = service.submit("tiny", "", WTNS, witness());
    let result = service.ended(&done, "succeeded", 1);
    // A kill before that body's deletion would leave it to a sweep, two minutes later.
    rig.until_no_bodies();
    let ids = [1, 2, 3].map(|number| service.submit("gated", "", JSON, tag(number)));
    let (prover, generator) = (service.runner().prover(), rig.started(1).1.remove(0));
    service.until_metric("jobs_running", "", 2);
    service.runner().kill();
    [prover, generator].iter().for_each(|orphan| until_gone(orphan));
    [1, 2, 3].into_iter().for_each(|tag| rig.open(tag));
    service.server.restart();
    if rig.fleet.is_some() {
        service.runner().restart();
    }
    for (id, attempts) in ids.iter().zip([2, 2, 1]) {
        assert_proves(TINY, &service.ended(id, "succeeded", attempts));
    }
    assert_eq!(service.job(&done), result);
    rig.until_no_bodies();
}

fn failures_are_retried_a_bounded_number_of_times(rig: Rig) {
    let mut service = rig.service("--witnesses 2", "--attempts 2");
    rig.folder.write("open-1", "crash");
    let hopeless = service.submit("gated", "", JSON, tag(1));
    let mended = service.submit("gated", "", JSON, tag(2));
    let (tags, generators) = rig.started(2);
    signal("KILL", &generators[tags.iter().position(|&tag| tag == 2).unwrap()]);
    until("the attempt fails", || service.job(&mended).get("error").cloned());
    rig.open(2);
    assert_eq!(service.ended(&mended, "succeeded", 2).get("error"), None);
    assert_eq!(service.ended(&hopeless, "failed", 2)["error"]["code"], "generator_failed");
    let told = service.job(&hopeless).to_string() + &service.runner().log();
    assert!(told.contains("exit status: 7") && !told.contains("secret"), "{told}");
    rig.until_no_bodies();
}

fn results_and_waiting_jobs_expire(rig: Rig) {
    let service = rig
        .service("--claim-timeout 2 --witnesses 1 --proofs 1", "--keep-results 2 --job-timeout 2");
    let done = service.submit("tiny", "", WTNS, witness());
    let job = service.ended(&done, "succeeded", 1);
    assert!(job["expires_ms"].as_u64().unwrap() >= job["created_ms"].as_u64().unwrap() + 2000);
    let [slow, _, starved] = [1, 2, 3].map(|number| service.submit("gated", "", JSON, tag(number)));
    assert_eq!(service.ended(&starved, "failed", 0)["error"]["code"], "expired");
    for id in [done, starved] {
        until("the result is deleted", || {
            (service.ask(&format!("GET /v1/jobs/{id}")).status == 404).then_some(())
        });
    }
    // It has outlasted both timeouts, by its heartbeats.
    [1, 2].into_iter().for_each(|tag| rig.open(tag));
    service.ended(&slow, "succeeded", 1);
    rig.until_no_bodies();
}

fn sigterm_lets_a_job_end_or_gives_it_back(rig: Rig) {
    let mut service = rig.service("--witnesses 2 --drain-timeout 600", "");
    let [finished, unfinished] =
        [1, 2].map(|number| service.submit("gated", "", JSON, tag(number)));
    rig.started(2);
    service.runner().signal("TERM");
    until("it drains", || (service.runner().ask("GET /readyz").status == 503).then_some(()));
    rig.open(1);
    service.ended(&finished, "succeeded", 1);
    service.runner().signal("TERM");
    assert_eq!(service.runner().exit_code(), Some(0));
    rig.open(2);
    service.runner().restart();
    assert_proves(TINY, &service.ended(&unfinished, "succeeded", 1));
}

#[test]
fn a_changed_body_is_not_proved_and_a_stray_one_is_swept() {
    let rig = Rig::alone();
    let mut server = rig.serve("--attempts 2");
    let id = server.submit("gated", "", JSON, tag(1));
    rig.started(1);
    server.kill();
    for name in [&id, &"0".repeat(32)] {
        rig.folder.write(format!("home/proofmill/bodies-1/{name}"), tag(2));
    }
    rig.open(2);
    server.restart();
    until("it is refused", || {
        server.job(&id)["error"]["message"].as_str()?.find("changed in the store")
    });
    assert_eq!(rig.bodies(), [&*id]);
    rig.open(1);
    rig.folder.write(format!("home/proofmill/bodies-1/{id}"), tag(1));
    server.ended(&id, "succeeded", 2);
    assert_eq!(rig.started(2).0, [1, 1]);
    rig.until_no_bodies();
}

#[test]
fn a_state_folder_has_one_server_and_a_sound_database() {
    let rig = Rig::alone();
    let (mut server, line) =
        (rig.serve("--state mine"), "serve --keys keys --listen 127.0.0.1:0 --state mine");
    rig.command(line).fails(3, &["\"mine\" is in use", "--state"]);
    server.kill();
    fs::remove_dir_all(rig.folder.path("mine")).unwrap();
    fs::create_dir(rig.folder.path("mine")).unwrap();
    rig.folder.write("mine/jobs.sqlite", witness());
    rig.command(line).fails(3, &["jobs.sqlite", "not a database"]);
    assert_eq!(rig.folder.read("mine/jobs.sqlite"), witness());
    rig.command(&format!("{line}/jobs.sqlite")).fails(3, &["can't hold the jobs' state"]);
}

#[test]
fn the_state_is_private_and_keeps_no_trace_of_a_deleted_job() {
    let rig = Rig::alone();
    fs::create_dir(rig.folder.path("open")).unwrap();
    let mut server = rig.serve("--state open --keep-results 3 --claim-timeout 1");
    let files =
        || ["", "-wal", "-shm"].map(|ending| rig.folder.path(format!("open/jobs.sqlite{ending}")));
    let modes = || files().map(|file| file.metadata().unwrap().permissions().mode() & 0o777);
    let digest = format!("{:x}", Sha256::digest(witness()));
    let has_trace = || {
        files()
            .iter()
            .any(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(&digest))
    };
    let prove =
        || server.ended(&server.submit("tiny", "", WTNS, witness()), "succeeded", 1)["id"].take();
    let id = prove();
    assert_eq!((modes(), has_trace()), ([0o600; 3], true));
    server.ask(&format!("DELETE /v1/jobs/{}", id.as_str().unwrap())).json(200);
    assert!(!has_trace());
    prove();
    until("an expired result leaves none either", || (!has_trace()).then_some(()));

    server.kill();
    files()
        .iter()
        .for_each(|file| fs::set_permissions(file, fs::Permissions::from_mode(0o644)).unwrap());
    server.restart();
    assert_eq!(modes(), [0o600; 3]);
}
