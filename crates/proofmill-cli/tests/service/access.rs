//! How a fleet gets into its database and its store: by TLS, and by a machine's role.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use crate::{http::*, rig::*, servers::*, support::*};

const WORKER: &str = "worker --keys keys --listen 127.0.0.1:0";

#[test]
fn a_fleet_verifies_its_databases_certificate_when_told_to() {
    let postgres = Postgres::new();
    let mut rig = Rig::fleet_on(&postgres);
    let strict = format!("{}?sslmode=verify-full", rig.database());
    let refuses = |url: &str, cause: &str| {
        rig.command(WORKER).env("PROOFMILL_DATABASE", url).fails(3, &["the database", cause]);
    };
    refuses(&strict, "TLS");
    let certificate = postgres.demand_tls();
    refuses(&strict, "certificate");
    refuses(&format!("{}?sslmode=disable", rig.database()), "no encryption");

    rig.fleet.as_mut().unwrap().0 = format!("{strict}&sslrootcert={}", certificate.display());
    let service = rig.service("", "");
    let id = service.submit("tiny", "", WTNS, witness());
    assert_proves(TINY, &service.ended(&id, "succeeded", 1));
}

/// Hands the tests' keys to whoever shows `token`, as the agent of a container's role does.
fn agent(token: &'static str) -> Port {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = Port(listener.local_addr().unwrap().port());
    let keys = serde_json::json!({
        "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY, "Token": "", "Expiration": "2200-01-01T00:00:00Z",
    });
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let _ = match head.iter().any(|line| line.ends_with(token)) {
                true => write!(stream, "HTTP/1.0 200 OK\r\n\r\n{keys}"),
                false => write!(stream, "HTTP/1.0 403 Forbidden\r\n\r\n"),
            };
        }
    });
    port
}

#[test]
fn a_fleets_worker_takes_its_roles_credentials_only_when_told_to() {
    let (rig, agent) = (Rig::fleet(), agent("the-right-token").url());
    let with_role = |command: &mut Command| {
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &agent);
        command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token");
        // It keeps the client on loopback, should that ever pass over the container's role.
        command.env("AWS_METADATA_ENDPOINT", &agent);
    };
    let worker = |options: &str| {
        let mut run = rig.command(&format!("{WORKER} {options}"));
        with_role(&mut run.command);
        run
    };
    rig.folder.write("token", "another");
    worker("--cloud-role").fails(3, &["the store of witnesses", "403"]);
    rig.folder.write("token", "the-right-token");
    worker("").fails(2, &["no credentials", "--cloud-role"]);

    let (server, _worker) = (rig.serve(""), rig.launch_with("worker --cloud-role", with_role));
    let id = server.submit("tiny", "", WTNS, witness());
    assert_proves(TINY, &server.ended(&id, "succeeded", 1));
}
