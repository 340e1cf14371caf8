//! The queues that release 0.1.0 stored open whole.

use std::{fs, path::PathBuf};

use crate::{http::*, rig::*, servers::*, support::*};

fn stored(name: &str) -> PathBuf {
    checkout().join("tests/fixtures/state-0.1.0").join(name)
}

#[test]
fn sqlite() {
    let rig = Rig::alone();
    let [ended, waiting] = ["48ed5ef921ec87ef0b8f069f7a130519", "767a14296a5868451f19a22c7aa1c8a0"];
    fs::create_dir_all(rig.folder.path("old/bodies-1")).unwrap();
    for file in ["jobs.sqlite", &format!("bodies-1/{waiting}")] {
        rig.folder.write(format!("old/{file}"), fs::read(stored(file)).unwrap());
    }
    let mut server = rig.serve("--state old");
    let new = server.submit("tiny", "?priority=critical", WTNS, witness());
    server.ended(&new, "succeeded", 1);
    server.ended(waiting, "succeeded", 1);
    server.restart();
    for (id, priority) in [(ended, "urgent"), (waiting, "background"), (&new, "critical")] {
        let job = server.job(id);
        assert_eq!(job["priority"], priority);
        assert_proves(TINY, &job);
    }
}

#[test]
fn fleet() {
    const QUEUE: &str = "067e4c1e8d7561e41410ea376cf94eed";
    let [proved, failed, cancelled, with_input, with_witness] = [
        "b8cd0fde6babf3424c53751c2e15631c",
        "649244740f729b503e7061808645cb5c",
        "247d41df82fc8c09d096107b99cc23a6",
        "6833c4c705dbb2114aceaaa0389ca98e",
        "c62110d7ea5577de97488388647f1b44",
    ];
    let rig = Rig::fleet();
    sql(rig.database(), &fs::read_to_string(stored("fleet/database.sql")).unwrap());
    for id in [with_input, with_witness] {
        let (prefix, name) = (&rig.fleet.as_ref().unwrap().1, format!("bodies-1/{QUEUE}/{id}"));
        S3.put(&format!("{prefix}/{name}"), &fs::read(stored("fleet").join(&name)).unwrap());
    }

    let service = rig.service("", "");
    let new = service.submit("tiny", "?priority=critical", WTNS, witness());
    for (id, priority) in [
        (proved, "urgent"),
        (with_input, "background"),
        (with_witness, "normal"),
        (&new, "critical"),
    ] {
        let job = service.ended(id, "succeeded", 1);
        assert_eq!(job["priority"], priority);
        assert_proves(TINY, &job);
    }
    assert_eq!(service.ended(failed, "failed", 1)["error"]["code"], "unsatisfied");
    service.ended(cancelled, "cancelled", 0);
    let keyed = format!("{JSON}Idempotency-Key: order-1729\r\n");
    let again = service.post("/v1/circuits/tiny/jobs", &keyed, fixture_file(TINY, "input.json"));
    assert_eq!(again.json(200)["id"], with_input);
    rig.until_no_bodies();
}
