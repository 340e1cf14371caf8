//! The daemon, as Curio drives it.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::json;
use tonic::Code;

use crate::{
    client::{ANY_PORT, Daemon, Fields, command, keys_for},
    requests::*,
    sector::*,
    stand_in::SEALED_AND_UPDATED,
};

/// Until this is dropped, Filecoin's code waits to open WindowPoSt's key.
fn gate(keys: &Path) -> File {
    let file =
        File::open(keys.join(WINDOW.cache_params_path().unwrap().file_name().unwrap())).unwrap();
    file.lock().unwrap();
    file
}

fn http(address: &str, request: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "{request} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[tokio::test]
async fn all_four_kinds_are_proved() {
    let (_, _, keys) =
        (&*SEALED_AND_UPDATED, &*POST_KEYS, FOLDER.join("FIL_PROOFS_PARAMETER_CACHE"));
    let daemon = Daemon::start(&mut command(&keys, ANY_PORT));
    let results = tokio::join!(
        daemon.prove(porep()),
        daemon.prove(snap_deals().with(3, 0)),
        daemon.prove(window()),
        daemon.prove(winning())
    );
    let results = <[_; 4]>::from(results).map(Result::unwrap);
    let [porep, snap, window, winning] = results.each_ref().map(Fields::proof);
    assert!(SECTOR.accepts_porep(&porep) && SECTOR.accepts_update(&snap));
    assert!(SECTOR.accepts_post(WINDOW, &window) && SECTOR.accepts_post(WINNING, &winning));
    let [queue, key, synthesis, proving, total] =
        [10, 11, 12, 13, 14].map(|field| results[0].number(field));
    assert!(key.min(synthesis).min(proving) > 0 && queue + key + synthesis + proving <= total);
    assert_ne!(results[0].text(1), results[1].text(1));

    let status = daemon.client.ask("GetStatus").await.unwrap();
    assert_eq!([status.all(2).len(), status.all(3).len()], [4, 4]);
    assert_eq!([status.number(4), status.number(5)], [4, 0]);
    assert!(0 < status.number(7) && status.number(7) <= status.number(8));
    let page = http(&daemon.client.0, "GET /metrics");
    assert!(
        page.contains("proofmill_cuzk_proofs_total{kind=\"snap_deals\",outcome=\"completed\"} 1\n"),
        "{page}"
    );
}

#[tokio::test]
async fn a_bad_request_or_a_missing_key_fails_alone_with_its_cause() {
    let daemon = Daemon::start(&mut command(&keys_for("bad", &[WINDOW]), ANY_PORT));
    let not_base64 = json!({ "SectorNum": NUMBER, "Phase1Out": "!" }).to_string();
    let (vanilla, post) = (SECTOR.vanilla(WINDOW), request(3, 10).with_bytes(22, RANDOMNESS));
    let mut beyond_the_field = vanilla.clone();
    beyond_the_field[92..124].fill(0xff);
    for (request, words) in [
        (Fields::default(), "proof_kind is 0"),
        (window().with(5, 9), "priority is 9"),
        (window().with(4, 15), "registered_proof is 15"),
        (window().with(4, 0), "suits proof_kind"),
        (window().with(3, 4096), "sector_size is 4096"),
        (window().with_bytes(22, [1; 31]), "randomness has 31 bytes"),
        (window().with_bytes(22, [1; 32]), "vanilla proofs failed to verify"),
        (post.clone(), "vanilla_proofs has 0 sectors"),
        (post.clone().with_bytes(11, &vanilla[..500]), "vanilla proof"),
        (post.clone().with_bytes(11, [0; 40_961]), "has over 40960 bytes"),
        ((0..5000).fold(post.clone(), |post, _| post.with_bytes(11, [])), "has over 4096 items"),
        (post.with_bytes(11, beyond_the_field), "vanilla proof"),
        (porep().with_bytes(10, "{"), "vanilla_proof must be JSON"),
        (porep().with_bytes(10, not_base64), "must be base64"),
        (porep().with_bytes(10, envelope(b"{}")), "the output of Commit1"),
        (porep().with(20, 1), "sector_number is 1"),
        (porep().with(21, 1001), "miner 1001's sector 12"),
        (snap_deals().with_bytes(31, []), "comm_r_new has 0 bytes"),
        (snap_deals().with_bytes(11, []), "has 2 partitions"),
        (porep(), "v28-stacked-proof-of-replication"),
        (winning(), "v28-proof-of-spacetime"),
    ] {
        daemon.prove(request).await.unwrap().assert_ended(2, words);
    }
    let quoted = request(1, 5).with_bytes(10, json!("é".repeat(1 << 20)).to_string());
    assert!((1999..=2000).contains(&daemon.prove(quoted).await.unwrap().text(4).len()));
    let later = tonic::Request::new(Fields::default().with(1, 1));
    daemon.client.call("GetStatus", later).await.unwrap();
    let garbage = daemon.client.call("Prove", tonic::Request::new(Fields(vec![0xff; 9]))).await;
    assert!(garbage.unwrap_err().message().contains("decode"));
    assert_eq!(daemon.client.ask("SubmitProof").await.unwrap_err().code(), Code::Unimplemented);
    assert!(
        http(&daemon.client.0, "POST /cuzk.v1.ProvingEngine/Prove").starts_with("HTTP/1.1 505")
    );
    assert!(SECTOR.accepts_post(WINDOW, &daemon.prove(window()).await.unwrap().proof()));
}

#[tokio::test]
async fn a_full_queue_keeps_room_for_a_winning_post_and_jobs_end_with_their_clients() {
    let keys = keys_for("full", &[WINDOW, WINNING]);
    let (gate, options) =
        (gate(&keys), format!("{ANY_PORT} --queue 8 --queue-memory 1MiB --jobs 1"));
    let daemon = Daemon::start(&mut command(&keys, &options));
    let jobs = |state, count| format!("jobs{{kind=\"window_post\",state=\"{state}\"}} {count}");
    let ended =
        |how, count| format!("proofs_total{{kind=\"window_post\",outcome=\"{how}\"}} {count}");
    let refusal = async |request| {
        let status = daemon.prove(request).await.unwrap_err();
        assert_eq!(status.code(), Code::ResourceExhausted);
        status.message().rsplit(' ').next().unwrap().to_string()
    };
    for kibibytes in [900, 1100] {
        assert_eq!(
            refusal(request(1, 5).with_bytes(10, vec![0; kibibytes << 10])).await,
            "--queue-memory"
        );
    }

    let mut late = tonic::Request::new(Fields::default().with_bytes(1, window().with(5, 2).0));
    late.set_timeout(Duration::from_secs(2));
    // Either side may be the first to see that the time is up.
    match daemon.client.call("Prove", late).await {
        Ok(reply) => reply.inner(1).assert_ended(4, "deadline"),
        Err(status) => assert!(status.message().contains("Timeout"), "{status}"),
    }
    daemon.client.until(&jobs("running", 1)).await;
    let mut normal =
        Vec::from_iter((0..5).map(|_| tokio::spawn(daemon.prove(window().with(5, 2)))));
    daemon.client.until(&jobs("waiting", 5)).await;
    assert_eq!(refusal(window().with(5, 1)).await, "--queue");
    let urgent = tokio::spawn(daemon.prove(window()));
    daemon.client.until(&jobs("running", 2)).await;
    assert_eq!(refusal(window()).await, "--queue");
    assert!(SECTOR.accepts_post(WINNING, &daemon.prove(winning()).await.unwrap().proof()));
    let queue = daemon.client.ask("GetStatus").await.unwrap().all(3).remove(2).1;
    assert_eq!((&*queue.text(1), queue.number(2), queue.number(3)), ("window_post", 5, 2));

    normal.drain(1..).for_each(|client| client.abort());
    daemon.client.until(&jobs("waiting", 1)).await;
    drop(gate);
    for client in [urgent, normal.remove(0)] {
        assert!(SECTOR.accepts_post(WINDOW, &client.await.unwrap().unwrap().proof()));
    }
    for line in [ended("completed", 2), "queue_bytes 0".into(), "refused_total 4".into()] {
        daemon.client.until(&line).await;
    }
    assert_eq!(daemon.client.ask("GetStatus").await.unwrap().number(5), 5);
}

#[tokio::test]
async fn sigterm_drains_the_queue_until_the_timeout() {
    let (keys, scratch) = (keys_for("drain", &[WINDOW]), tempfile::tempdir().unwrap());
    // The second daemon finds the socket that the first left.
    let listen = format!("--listen unix://{}/socket", scratch.path().display());
    for is_patient in [true, false] {
        let (gate, seconds) = (gate(&keys), if is_patient { 600 } else { 0 });
        let mut daemon = Daemon::start(&mut command(
            &keys,
            &format!("{listen} --jobs 1 --drain-timeout {seconds}"),
        ));
        let clients = [(); 2].map(|()| tokio::spawn(daemon.prove(window())));
        daemon.client.until("jobs{kind=\"window_post\",state=\"waiting\"} 1").await;
        let rival = command(&keys, &listen).output().unwrap();
        assert!(
            rival.status.code() == Some(3)
                && String::from_utf8_lossy(&rival.stderr).contains("in use")
        );
        daemon.terminate();
        while daemon.client.ask("GetStatus").await.is_ok() {}
        let _held = Some(gate).filter(|_| !is_patient);
        for client in clients {
            let result = client.await.unwrap().unwrap();
            if is_patient {
                assert!(SECTOR.accepts_post(WINDOW, &result.proof()));
            } else {
                result.assert_ended(3, "the daemon is stopping");
            }
        }
        assert!(daemon.process.wait().unwrap().success());
    }
    let file = scratch.path().join("file");
    fs::write(&file, "kept").unwrap();
    assert!(
        !command(&keys, &format!("--listen unix://{}", file.display()))
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(fs::read(file).unwrap(), b"kept");
}

#[test]
fn a_frozen_client_does_not_hold_up_the_drain() {
    let options = format!("{ANY_PORT} --drain-timeout 120");
    let mut daemon = Daemon::start(&mut command(&keys_for("frozen", &[]), &options));
    // HTTP/2's preface and empty settings. This client never answers the ping that comes with GOAWAY.
    let mut client = TcpStream::connect(&daemon.client.0).unwrap();
    client.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
    client.read_exact(&mut [0]).unwrap();
    let asked = Instant::now();
    daemon.terminate();
    assert!(daemon.process.wait().unwrap().success() && asked.elapsed().as_secs() < 60);
}

#[test]
fn a_bad_setting_stops_it_from_starting() {
    let keys = keys_for("settings", &[]);
    for (option, value, code, words) in [
        ("--queue-memory 4", "true", 2, "with its unit"),
        ("--host-memory 128", "true", 2, "with its unit"),
        ("", "maybe", 3, "a FIL_PROOFS_ setting is invalid"),
    ] {
        let mut command = command(&keys, &format!("{ANY_PORT} {option}"));
        let output = command.env("FIL_PROOFS_VERIFY_CACHE", value).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && message.contains(words), "{message}");
    }
}

#[tokio::test]
async fn it_gets_back_to_the_gpu_after_a_fault_that_poisons_it() {
    let mut command =
        command(&keys_for("poison", &[WINDOW]), &format!("{ANY_PORT} --device emulator"));
    let mut daemon = Daemon::start(command.env("PROOFMILL_EMULATOR_FAULT", "poison:launch:5"));
    daemon.prove(window()).await.unwrap().assert_ended(2, "the daemon is restarting");
    assert_eq!(daemon.next_address(), daemon.client.0);
    daemon.client.until("restarts 1").await;
    assert!(SECTOR.accepts_post(WINDOW, &daemon.prove(window()).await.unwrap().proof()));
    assert!(!daemon.client.ask("GetStatus").await.unwrap().all(1).is_empty());
}
