//! A service whose store, database or keys fail.

use std::{
    fs,
    process::{Command, Stdio},
};

use crate::{http::*, relay::Relay, rig::*, servers::*, support::*};

#[test]
fn a_fleets_jobs_wait_for_the_store_without_using_attempts() {
    let (rig, (relay, port)) = (Rig::fleet(), Relay::to(S3.port));
    let server = rig.serve("--attempts 1");
    let worker = rig.launch("worker", &[("AWS_ENDPOINT_URL_S3", &port.url())]);
    relay.set_down(true);
    let id = server.submit("tiny", "", WTNS, witness());
    until("it fails twice", || worker.log().find("no job is claimed for 2s"));
    assert_eq!(server.job(&id)["error"]["code"], "state_unavailable");
    relay.set_down(false);
    assert_proves(TINY, &server.ended(&id, "succeeded", 1));
}

#[test]
fn a_fleets_jobs_outlast_a_gateway_that_answers_404() {
    let (rig, (relay, port)) = (Rig::fleet(), Relay::to(S3.port));
    let server = rig.serve("--attempts 1");
    let worker = rig.launch("worker", &[("AWS_ENDPOINT_URL_S3", &port.url())]);
    relay.set_lost(true);
    let id = server.submit("tiny", "", WTNS, witness());
    until("it fails twice", || worker.log().match_indices("has to wait").nth(1).map(drop));
    relay.set_lost(false);
    assert_proves(TINY, &server.ended(&id, "succeeded", 1));
}

#[test]
fn a_fleets_clients_are_not_told_where_the_store_is() {
    let (rig, (relay, port)) = (Rig::fleet(), Relay::to(S3.port));
    let server = rig.launch("serve", &[("AWS_ENDPOINT_URL_S3", &port.url())]);
    relay.set_down(true);
    let message =
        server.post("/v1/circuits/tiny/jobs", WTNS, witness()).refused(503, "state_unavailable");
    let secrets = [&*port.0.to_string(), "/witnesses/"];
    assert!(!secrets.iter().any(|secret| message.contains(secret)), "{message}");
    assert_says(&server.log(), &secrets);
    assert_eq!((server.ask("GET /readyz").status, server.metric("store_up", "")), (503, 0));
}

#[test]
fn a_body_that_cannot_be_read_waits_and_holds_up_no_other() {
    let rig = Rig::alone();
    let mut server = rig.serve("--attempts 2");
    let bad = server.submit("gated", "", JSON, tag(1));
    rig.started(1);
    server.kill();
    let body = rig.folder.path("home/proofmill/bodies-1").join(&bad);
    fs::remove_file(&body).and_then(|()| fs::create_dir(&body)).unwrap();
    server.restart();
    until("it fails twice", || server.log().match_indices("has to wait").nth(1).map(drop));
    server.ended(&server.submit("gated", "", WTNS, witness()), "succeeded", 1);
    assert!(!server.log().contains("no job is claimed"));
    fs::remove_dir(&body).and_then(|()| fs::write(&body, tag(1))).unwrap();
    rig.open(1);
    assert_proves(TINY, &server.ended(&bad, "succeeded", 2));
}

on_both_states!(jobs_wait_for_a_key_that_is_gone_or_bad);

fn jobs_wait_for_a_key_that_is_gone_or_bad(rig: Rig) {
    let service = rig.service("--witnesses 1 --proofs 1 --claim-timeout 2", "--attempts 1");
    let ids = [1, 2, 3, 4].map(|number| service.submit("gated", "", JSON, tag(number)));
    rig.started(1);
    let key = rig.folder.take("keys/gated.zkey");
    (1..=4).for_each(|tag| rig.open(tag));
    until("the log says so", || {
        service.server.log().find("jobs have to wait: there is no circuit")
    });
    let all_wait = |code: &str| {
        until("every job waits", || {
            ids.iter()
                .map(|id| service.job(id))
                .all(|job| job["status"] == "queued" && job["error"]["code"] == code)
                .then_some(())
        })
    };
    all_wait("unknown_circuit");
    rig.folder.write("keys/gated.zkey", &key[..1000]);
    all_wait("circuit_unavailable");
    assert_eq!(rig.bodies().len(), 4);
    rig.folder.write("keys/gated.zkey", key);
    ids.iter().for_each(|id| assert_proves(TINY, &service.ended(id, "succeeded", 1)));
}

/// No file may grow beyond 4 KiB, which is room for the requests' bodies and the log.
#[test]
fn a_database_that_takes_no_writes_shows_and_loses_no_job() {
    let rig = Rig::alone();
    let server = rig.serve("--attempts 1 --claim-timeout 1");
    let id = server.submit("gated", "", JSON, tag(1));
    rig.started(1);
    server.limit_file_size("4096");
    rig.open(1);
    until("it says so", || server.log().find("isn't stored yet"));
    assert_says(&server.log(), &["the database of jobs failed"]);
    assert_eq!((server.ask("GET /readyz").status, server.metric("database_up", "")), (503, 0));
    server.limit_file_size("unlimited");
    assert_proves(TINY, &server.ended(&id, "succeeded", 1));
    until("it is ready", || (server.ask("GET /readyz").status == 200).then_some(()));
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_full_tmpfs_refuses_new_jobs_and_keeps_room_to_end_the_old() {
    let rig = Rig::alone();
    fs::create_dir(rig.folder.path("disk")).unwrap();
    let server = rig.launch_with("serve --state disk", |command| {
        let mut inner = Command::new("unshare");
        let script = r#"mount -t tmpfs -o size=10m tmpfs disk && exec "$@""#;
        inner.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]);
        inner.arg(command.get_program()).args(command.get_args()).current_dir(rig.folder.path(""));
        inner.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        inner.stdout(Stdio::null()).stderr(Stdio::null());
        *command = inner;
    });
    let padded = tag(1) + &" ".repeat(1 << 20);
    let id = server.submit("gated", "", JSON, &padded);
    server.post("/v1/circuits/gated/jobs", JSON, &padded).refused(503, "state_unavailable");
    rig.open(1);
    assert_proves(TINY, &server.ended(&id, "succeeded", 1));
    until("there is room again", || {
        (server.post("/v1/circuits/gated/jobs", JSON, &padded).status == 202).then_some(())
    });
}

#[test]
fn a_fleets_outcome_that_the_database_refuses_holds_up_no_other_job() {
    let rig = Rig::fleet();
    let service = rig.service("--proofs 1", "--attempts 1");
    sql(
        rig.database(),
        "ALTER TABLE proofmill_jobs ADD CONSTRAINT no_plonk CHECK (result IS NULL OR circuit <> 'plonk')",
    );
    let refused = service.submit("plonk", "", WTNS, fixture_file(PLONK, "witness.wtns"));
    service.ended(&service.submit("tiny", "", WTNS, witness()), "succeeded", 1);
    until("it is queued again", || {
        (service.job(&refused)["error"]["code"] == "state_unavailable").then_some(())
    });
    sql(rig.database(), "ALTER TABLE proofmill_jobs DROP CONSTRAINT no_plonk");
    assert_proves(PLONK, &service.ended(&refused, "succeeded", 1));
}

#[test]
fn a_fleet_runs_on_a_database_in_latin_1() {
    let mut rig = Rig::fleet();
    sql(
        &POSTGRES.url("postgres"),
        "CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0",
    );
    rig.fleet.as_mut().unwrap().0 = POSTGRES.url("latin");
    for name in ["名", "é"] {
        rig.folder.write(format!("keys/{name}.zkey"), fixture_file(TINY, "circuit.zkey"));
    }
    let service = rig.service("", "");
    let job = service.ended(&service.submit("tiny", "", JSON, r#"{"名😀":1}"#), "failed", 1);
    assert_says(job["error"]["message"].as_str().unwrap(), &["名😀"]);
    service.ended(&service.submit("%C3%A9", "", WTNS, witness()), "succeeded", 1);
}

#[test]
fn a_fleet_starts_on_a_published_database_that_is_new_or_was_made_by_0_1_0() {
    let rig = Rig::fleet();
    sql(rig.database(), "CREATE PUBLICATION everything FOR ALL TABLES");
    let mut server = rig.serve("");
    let id = server.submit("tiny", "", WTNS, witness());
    sql(rig.database(), "UPDATE proofmill_schema SET version = 1");
    sql(rig.database(), "ALTER TABLE proofmill_schema DROP CONSTRAINT proofmill_schema_pkey");
    server.restart();
    let _worker = rig.launch("worker", &[]);
    assert_proves(TINY, &server.ended(&id, "succeeded", 1));
    assert_eq!(
        sql(rig.database(), "UPDATE proofmill_schema SET version = version RETURNING version"),
        "2"
    );
}

#[test]
fn a_fleet_acts_on_every_parameter_of_its_url_or_refuses_it() {
    let rig = Rig::fleet();
    let url = |query: &str| format!("{}?{query}", rig.database());
    let worker = |query| rig.command("worker --keys keys").env("PROOFMILL_DATABASE", url(query));
    worker("target_session_attrs=standby").fails(2, &["must take writes"]);
    worker("channel_binding=require").fails(2, &["channel_binding"]);
    let server =
        rig.launch("serve", &[("PROOFMILL_DATABASE", &url("target_session_attrs=read-write"))]);
    assert_eq!(server.ask("GET /readyz").status, 200);
    let name = &rig.fleet.as_ref().unwrap().1;
    let admin = POSTGRES.url("postgres");
    sql(&admin, &format!("ALTER DATABASE {name} SET default_transaction_read_only = on"));
    worker("target_session_attrs=read-write").fails(3, &["read-only, and target_session_attrs"]);
    sql(
        &admin,
        &format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"),
    );
    until("it isn't ready", || (server.ask("GET /readyz").status == 503).then_some(()));
}

#[test]
fn a_fleets_later_starts_need_no_right_to_create_tables() {
    let rig = Rig::fleet();
    let server = rig.serve("");
    sql(
        rig.database(),
        "CREATE ROLE modest LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO modest; REVOKE CREATE ON SCHEMA public FROM PUBLIC",
    );
    let url = rig.database().replace("tests@", "modest@");
    let _worker = rig.launch("worker", &[("PROOFMILL_DATABASE", &url)]);
    let id = server.submit("tiny", "", WTNS, witness());
    assert_proves(TINY, &server.ended(&id, "succeeded", 1));
}

#[test]
fn a_fleets_worker_outlasts_a_database_that_goes_silent() {
    let (rig, (relay, port)) = (Rig::fleet(), Relay::to(POSTGRES.port));
    let url = rig.database().replace(&format!(":{}/", POSTGRES.port.0), &format!(":{}/", port.0));
    let (server, worker) = (rig.serve(""), rig.launch("worker", &[("PROOFMILL_DATABASE", &url)]));
    for fail in [Relay::silence, |_: &Relay| {}, Relay::silence] {
        fail(&relay);
        let id = server.submit("tiny", "", WTNS, witness());
        assert_proves(TINY, &server.ask(&format!("GET /v1/jobs/{id}?wait=180")).json(200));
    }
    relay.set_down(true);
    until("it says so", || worker.log().find("no job can be claimed: the database"));
}

#[test]
fn a_fleets_jobs_expire_when_every_worker_finds_their_key_bad() {
    let rig = Rig::fleet();
    rig.folder.write("keys/deep.zkey", key_with_deep_damage());
    let service = rig.service("--claim-timeout 1 --proofs 1", "--attempts 1 --job-timeout 5");
    for id in [(); 4].map(|()| service.submit("deep", "", WTNS, witness())) {
        assert_eq!(service.ended(&id, "failed", 0)["error"]["code"], "expired");
    }
    rig.until_no_bodies();
}

/// Unprompted, it looks for a job once a second. Here each of its claims is counted, and then comes to nothing.
#[test]
fn a_fleets_worker_is_woken_by_a_notification() {
    let rig = Rig::fleet();
    let server = rig.serve("");
    server.submit("tiny", "", WTNS, witness());
    let count = "CREATE SEQUENCE looks;
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM nextval(''looks'') WHERE current_query() LIKE ''WITH head%''; RETURN NULL; END';
        CREATE TRIGGER look BEFORE UPDATE ON proofmill_jobs FOR EACH ROW EXECUTE FUNCTION look()";
    sql(rig.database(), count);
    let _worker = rig.launch("worker", &[]);
    let started = std::time::Instant::now();
    until("it looks more often than its clock says", || {
        let notify =
            "NOTIFY proofmill_jobs_1, 'application/octet-stream'; SELECT last_value FROM looks";
        let looks: u64 = sql(rig.database(), notify).parse().unwrap();
        (looks > 2 * started.elapsed().as_secs() + 10).then_some(())
    });
}
