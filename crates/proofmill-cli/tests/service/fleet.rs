//! What only a fleet has.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use serde_json::Value;

use crate::{http::*, rig::*, servers::*, support::*};

#[test]
fn a_late_worker_cannot_settle_a_job_that_another_has_taken() {
    let rig = Rig::fleet();
    let server = rig.serve("--claim-timeout 1");
    // It sends no heartbeat, so it finds out only when it brings its proof.
    let late = rig.launch("worker --claim-timeout 3600", &[("GATE", "late")]);
    let id = server.submit("gated", "", JSON, tag(1));
    rig.started(1);
    late.signal("STOP");
    let _heir = rig.launch("worker", &[]);
    sql(rig.database(), "UPDATE proofmill_jobs SET due = 0");
    rig.started(2);
    rig.folder.write("late-1", "");
    late.signal("CONT");
    until("its proof is refused", || late.log().find("its outcome is dropped"));
    assert_eq!(
        (late.metric("proofs_total", "succeeded"), &server.job(&id)["status"]),
        (1, &"running".into())
    );
    assert_eq!(rig.bodies(), [&*id]);
    rig.open(1);
    assert_proves(TINY, &server.ended(&id, "succeeded", 2));
}

#[test]
fn a_worker_prefers_warm_circuits_within_a_priority_and_leaves_those_that_it_lacks() {
    let rig = Rig::fleet();
    let fewer = Rig { fleet: rig.fleet.clone(), ..Rig::alone() };
    rig.folder.write("keys/rare.zkey", fixture_file(TINY, "circuit.zkey"));
    let (server, _worker) = (rig.serve(""), fewer.launch("worker --proofs 1", &[]));
    server.ended(&server.submit("tiny", "", WTNS, witness()), "succeeded", 1);
    watch_changes(&rig);
    // The jobs are hidden as they arrive, so that the worker sees all of them at once.
    let hide = "CREATE FUNCTION hide() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.due = 1e15; RETURN NEW; END';
        CREATE TRIGGER hide BEFORE INSERT ON proofmill_jobs FOR EACH ROW EXECUTE FUNCTION hide()";
    sql(rig.database(), hide);
    let lacking = server.submit("rare", "?priority=urgent", WTNS, witness());
    let low = server.submit("tiny", "?priority=background", WTNS, witness());
    let cold = server.submit("plonk", "", WTNS, fixture_file(PLONK, "witness.wtns"));
    let warm = server.submit("tiny", "", WTNS, witness());
    sql(rig.database(), "UPDATE proofmill_jobs SET due = 0 WHERE status = 'queued'");
    [&low, &cold, &warm].into_iter().for_each(|id| drop(server.ended(id, "succeeded", 1)));
    let order =
        sql(rig.database(), "SELECT id FROM changes WHERE status = 'running' ORDER BY number");
    assert_eq!(Vec::from_iter(order.lines()), [warm, cold, low]);
    assert_eq!(server.job(&lacking)["attempts"], 0);
}

/// Has the database note every change of a job's status or result.
fn watch_changes(rig: &Rig) {
    let statements = "CREATE TABLE changes (number SERIAL, id TEXT, status TEXT, result TEXT);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO changes (id, status, result) VALUES (NEW.id, NEW.status, NEW.result); RETURN NULL; END';
        CREATE TRIGGER note AFTER UPDATE OF status, result ON proofmill_jobs FOR EACH ROW EXECUTE FUNCTION note()";
    sql(rig.database(), statements);
}

#[test]
fn a_broken_worker_rests_and_leaves_the_jobs_to_a_sound_one() {
    let rig = Rig::fleet();
    let server = rig.serve("--attempts 1");
    let ids = [(); 20].map(|()| server.submit("tiny", "", WTNS, witness()));
    let broken = rig.launch("worker --proofs 1 --device emulator:0 --gpu-memory 4KiB", &[]);
    until("it fails twice", || broken.log().find("no job of \"tiny\" is claimed for 2s"));
    assert!(broken.metric("proofs_total", "prover_failed") < 8, "{}", broken.log());
    let _sound = rig.launch("worker", &[]);
    for id in ids {
        assert_proves(TINY, &server.ask(&format!("GET /v1/jobs/{id}?wait=180")).json(200));
    }
}

#[test]
fn a_server_can_leave_all_proving_to_its_workers() {
    let rig = Rig::fleet();
    let (server, worker) = (rig.serve("--workers-only"), rig.launch("worker", &[]));
    assert_proves(TINY, &server.post(PROVE_TINY, WTNS, witness()).json(200));
    server.post(PROVE_TINY, WTNS, wrong_witness()).refused(422, "unsatisfied");
    let sent = server.send(PROVE_GATED, JSON, tag(1));
    let generator = rig.started(1).1.remove(0);
    drop(sent);
    until_gone(&generator);
    worker.until_metric("proofs_total", "", 3);
    assert_eq!(server.metric("proofs_total", ""), 0);
    let listeners = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'";
    assert_eq!(sql(rig.database(), listeners), "2");
    rig.until_no_bodies();
}

#[test]
fn a_wrong_database_store_or_version_stops_the_start() {
    let rig = Rig::fleet();
    let worker = |options: &str| rig.command(&format!("worker --keys keys {options}"));
    worker("--database mysql://127.0.0.1/jobs").fails(2, &["postgres://"]);
    worker("--store /witnesses").fails(2, &["s3://BUCKET"]);
    worker(&format!("--database {}", POSTGRES.url("absent")))
        .fails(3, &["\"absent\" does not exist"]);
    worker("").env("AWS_SECRET_ACCESS_KEY", "wrong").fails(3, &["the store of witnesses", "403"]);
    sql(rig.database(), "UPDATE proofmill_schema SET version = version + 1");
    worker("").fails(3, &["has version 3", "upgrade proofmill"]);
}

const JOBS: usize = 1000;
const CLIENTS: usize = 4;

/// Sends a job until it is acknowledged, as a careful client does. Its number is a public signal.
fn submit_surely(server: Port, number: usize) -> String {
    let (headers, input) = (
        format!("{JSON}Idempotency-Key: {number}\r\n"),
        format!(r#"{{"k": {number}, "x": 3, "y": 5}}"#),
    );
    until("a job is acknowledged", || {
        let reply = server
            .try_send("POST /v1/circuits/tiny/jobs", &headers, input.as_bytes())
            .ok()?
            .try_reply()
            .ok()?;
        assert!([200, 202, 429, 503].contains(&reply.status), "{reply:?}");
        Some(reply.header("location")?.rsplit('/').next()?.to_owned())
    })
}

#[test]
fn a_thousand_jobs_each_end_with_one_valid_result_while_everything_is_killed() {
    let postgres = Postgres::new();
    let rig = Rig::fleet_on(&postgres);
    let mut server = rig.serve("--claim-timeout 2 --attempts 20 --backlog-jobs 200");
    let mut workers = [(); 3].map(|()| rig.launch("worker --claim-timeout 2", &[]));
    watch_changes(&rig);
    let (port, acknowledged) = (*server, &AtomicUsize::new(0));
    let ids = thread::scope(|scope| {
        let client = |first| {
            let numbers = (first..JOBS)
                .step_by(CLIENTS)
                .map(move |number| (number, submit_surely(port, number)));
            scope.spawn(move || {
                Vec::from_iter(numbers.inspect(|_| _ = acknowledged.fetch_add(1, Relaxed)))
            })
        };
        let clients = Vec::from_iter((0..CLIENTS).map(client));
        for step in 1..12 {
            until("more jobs are sent", || {
                (acknowledged.load(Relaxed) >= step * JOBS / 12).then_some(())
            });
            match step {
                2 | 9 => server.restart(),
                4 | 7 => {
                    postgres.crash();
                    assert_eq!(server.ask("GET /readyz").status, 503);
                    postgres.start();
                }
                _ => workers[step % 3].restart(),
            }
        }
        Vec::from_iter(clients.into_iter().flat_map(|client| client.join().unwrap()))
    });

    for (number, id) in &ids {
        let job = server.ask(&format!("GET /v1/jobs/{id}?wait=180")).json(200);
        assert_eq!(job["status"], "succeeded", "{job}");
        assert_eq!(verified(TINY, &job)[1], Value::from(number.to_string()));
    }
    let counts = "SELECT (SELECT count(*) FROM proofmill_jobs), count(*), count(DISTINCT id), \
        (SELECT count(*) > 0 FROM proofmill_jobs WHERE attempts > 1) FROM changes WHERE result IS NOT NULL";
    assert_eq!((ids.len(), sql(rig.database(), counts)), (JOBS, format!("{JOBS}|{JOBS}|{JOBS}|t")));
    // A body whose job was never acknowledged is swept only after an hour.
    until("the witnesses are deleted", || {
        rig.bodies().iter().all(|body| ids.iter().all(|(_, id)| id != body)).then_some(())
    });
}
