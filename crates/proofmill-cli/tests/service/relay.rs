//! A hop between a process and one of the tests' servers, which can fail as a network does.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    thread,
};

use crate::http::Port;

#[derive(Default)]
pub struct Relay {
    /// Connections that were made before it last changed pass nothing on.
    era: AtomicU32,
    is_down: AtomicBool,
    is_lost: AtomicBool,
}

impl Relay {
    pub fn to(server: Port) -> (Arc<Self>, Port) {
        let (relay, listener) = (Arc::<Self>::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let started = (relay.clone(), Port(listener.local_addr().unwrap().port()));
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(("127.0.0.1", server.0)).unwrap();
                for ends in [[&near, &far], [&far, &near]] {
                    let (relay, ends) = (relay.clone(), ends.map(|end| end.try_clone().unwrap()));
                    thread::spawn(move || relay.carry(ends));
                }
            }
        });
        started
    }

    fn carry(&self, [mut from, mut to]: [TcpStream; 2]) {
        let (era, mut bytes) = (self.era.load(SeqCst), [0; 8192]);
        while let Ok(len @ 1..) = from.read(&mut bytes) {
            if self.is_lost.load(SeqCst) {
                let _ = from.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
                continue;
            }
            let is_silent = era != self.era.load(SeqCst);
            if self.is_down.load(SeqCst) || (!is_silent && to.write_all(&bytes[..len]).is_err()) {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }

    /// Every open connection stays open, and says nothing more.
    pub fn silence(&self) {
        self.era.fetch_add(1, SeqCst);
    }

    /// While it has lost its server, it answers every request with 404.
    pub fn set_lost(&self, is_lost: bool) {
        self.is_lost.store(is_lost, SeqCst);
    }

    /// While it is down, it closes every connection that is used.
    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }
}
