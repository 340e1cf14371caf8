//! Connections: which address, how many, and for how long.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use proofmill::{Error, Result};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::Process;
use crate::{failure::Code, phase::Phase};

/// Each may hold a buffer, a socket and two files in memory.
const MAX_CONNECTIONS: u64 = 8192;
const BUFFER_BYTES: usize = 512 << 10;
/// How long connections have to send their last answers.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Listener {
    socket: TcpListener,
    /// Its address, as `--listen` has it.
    pub(crate) given: String,
}

impl Listener {
    pub(crate) fn bind(text: &str, has_token: bool) -> Result<Self> {
        let address =
            text.to_socket_addrs().ok().and_then(|mut all| all.next()).ok_or_else(|| {
                Error::Usage(format!(
                    "--listen {text:?} is no address; give one like 127.0.0.1:8080"
                ))
            })?;
        if !has_token && !address.ip().to_canonical().is_loopback() {
            return Err(Error::Usage(format!(
                "{address} isn't loopback, so others could use the service; give a bearer token in \
                 PROOFMILL_TOKEN or --token-file, or listen on 127.0.0.1"
            )));
        }
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        let refused = |error| {
            Code::Unknown.because(format_args!(
                "{address} can't be listened on: {error}; give --listen another address"
            ))
        };
        Ok(Self { socket: listen().map_err(refused)?, given: text.into() })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// It returns once the process is stopping, and the last answers have gone.
    pub(crate) async fn serve(self, router: Router, process: Arc<Process>) {
        let limit = MAX_CONNECTIONS.min(proofmill_host::os::max_open_files() / 4) as u32;
        let room = Arc::new(Semaphore::new(limit as usize));
        let accept = async {
            while let Ok(permit) = room.clone().acquire_owned().await {
                let Ok((stream, _)) = self.socket.accept().await else {
                    sleep(Duration::from_millis(50)).await;
                    continue;
                };
                let connection = serve_connection(stream, router.clone(), process.clone());
                tokio::spawn(async move {
                    connection.await;
                    drop(permit);
                });
            }
        };
        tokio::select! {
            () = accept => {}
            () = process.lifetime.reached(Phase::Stopping) => {}
        }
        drop(self);
        let _ = timeout(CLOSE_TIMEOUT, room.acquire_many(limit)).await;
    }
}

/// Has the kernel end a connection whose client has vanished, or won't read its answer.
fn watch(stream: &TcpStream, timeout: Duration) -> io::Result<()> {
    let probe = (timeout / 2).clamp(Duration::from_secs(1), Duration::from_secs(3600));
    stream.set_nodelay(true)?;
    proofmill_host::os::keep_alive(stream, probe)
}

/// Whatever goes wrong here is the client's, and ends only its connection.
async fn serve_connection(mut stream: TcpStream, router: Router, process: Arc<Process>) {
    let _ = watch(&stream, process.client_timeout);
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(process.client_timeout)
            .max_buf_size(BUFFER_BYTES);
        let mut connection = pin!(
            http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router))
        );
        tokio::select! {
            ended = &mut connection => if ended.is_err() { return },
            () = process.lifetime.reached(Phase::Stopping) => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
                return;
            }
        }
    }
    // Closing with a refused body unread would reset the connection, and its client could miss the answer.
    let mut rest = tokio::io::BufReader::with_capacity(BUFFER_BYTES / 8, stream);
    let _ = timeout(process.client_timeout, tokio::io::copy_buf(&mut rest, &mut tokio::io::sink()))
        .await;
}
