//! `serve` and `worker`, over loopback. The tests with `fleet` in their names start PostgreSQL and SeaweedFS.

#[expect(dead_code, unused_macros, reason = "the command line's tests use the rest")]
#[path = "../cli/support.rs"]
mod support;
#[expect(dead_code, reason = "the command line's tests use the rest")]
#[path = "../cli/tools.rs"]
mod tools;

#[macro_use]
mod rig;

mod access;
mod client;
mod fleet;
mod folders;
mod guards;
mod http;
mod jobs;
mod keys;
mod outages;
mod proving;
mod recovery;
mod relay;
mod servers;
mod upgrade;
mod web;
