//! The gRPC methods, and the page of metrics.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, Version, header::CONTENT_TYPE},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http_body_util::BodyExt;
use prost::Message;
use tonic::{Status, server::Grpc};
use tonic_prost::ProstCodec;

use crate::{
    jobs::Daemon,
    messages::{MetricsResponse, ProveRequest, ProveResponse},
    metrics::MEDIA_TYPE,
    queue::Held,
};

/// As much as Curio sends.
const MAX_MESSAGE_BYTES: u32 = 256 << 20;
/// The other methods' requests have no fields, and any that a later client adds are ignored.
const MAX_QUERY_BYTES: usize = 4 << 10;
/// A message begins with a flag, and then its length in four big-endian bytes.
const PREFIX_BYTES: usize = 5;
/// A stalled upload gives back its memory after this long.
const UPLOAD_TIME: Duration = Duration::from_secs(120);

type Shared = State<Arc<Daemon>>;

pub fn metrics() -> Router<Arc<Daemon>> {
    let page = async |State(daemon): Shared| ([(CONTENT_TYPE, MEDIA_TYPE)], daemon.metrics_text());
    Router::new().route("/metrics", get(page))
}

pub fn all() -> Router<Arc<Daemon>> {
    let status = async |State(daemon): Shared, request| {
        unary(request, MAX_QUERY_BYTES, async |()| Ok(daemon.status())).await
    };
    let text = async |State(daemon): Shared, request| {
        unary(request, MAX_QUERY_BYTES, async |()| {
            Ok(MetricsResponse { prometheus_text: daemon.metrics_text() })
        })
        .await
    };
    let unknown = async || {
        Status::unimplemented("only Prove, GetStatus and GetMetrics are served").into_http::<Body>()
    };
    Router::new()
        .route("/cuzk.v1.ProvingEngine/Prove", post(prove))
        .route("/cuzk.v1.ProvingEngine/GetStatus", post(status))
        .route("/cuzk.v1.ProvingEngine/GetMetrics", post(text))
        .fallback(unknown)
        .layer(middleware::from_fn(only_grpc))
        .merge(metrics())
}

/// Other clients get an HTTP error, since they would take gRPC's 200 for success. That keeps out web pages too, which
/// can post to loopback: no browser speaks HTTP/2 without TLS.
async fn only_grpc(request: Request, next: Next) -> Response {
    let media_type = request.headers().get(CONTENT_TYPE);
    let is_grpc = media_type.is_some_and(|given| given.as_bytes().starts_with(b"application/grpc"));
    let status = match request.version() {
        Version::HTTP_2 if is_grpc => return next.run(request).await,
        Version::HTTP_2 => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        _ => StatusCode::HTTP_VERSION_NOT_SUPPORTED,
    };
    (status, "this is a gRPC service; use a gRPC client, or get /metrics\n").into_response()
}

async fn unary<In, Out, Answer>(
    request: Request,
    max_bytes: usize,
    answer: impl FnOnce(In) -> Answer,
) -> Response
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    Answer: Future<Output = Result<Out, Status>>,
{
    let mut answer = Some(answer);
    let service = tower::service_fn(|request: tonic::Request<In>| {
        let answer = answer.take().expect("a unary call has one message")(request.into_inner());
        async { answer.await.map(tonic::Response::new) }
    });
    let mut grpc = Grpc::new(ProstCodec::<Out, In>::default()).max_decoding_message_size(max_bytes);
    grpc.unary(service, request).await.map(Body::new)
}

/// gRPC's `grpc-timeout`: up to eight digits and a unit.
fn timeout(header: &str) -> Option<Duration> {
    let (count, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

/// Reads a body of one message, once the queue has room for the length that it declares.
async fn receive(daemon: &Daemon, mut body: Body) -> Result<(Vec<u8>, Held), Status> {
    let (mut bytes, mut held, mut is_whole) = (Vec::new(), None, false);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|cause| Status::cancelled(cause.to_string()))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        let Some([_, length @ ..]) = bytes.first_chunk::<PREFIX_BYTES>().copied() else { continue };
        let length = u32::from_be_bytes(length);
        if length > MAX_MESSAGE_BYTES {
            return Err(Status::resource_exhausted(format!(
                "the message has {length} bytes; send at most 256 MiB"
            )));
        }
        let Some(missing) = (PREFIX_BYTES + length as usize).checked_sub(bytes.len()) else {
            return Err(Status::invalid_argument(
                "the body goes on after its message; send only one",
            ));
        };
        if held.is_none() {
            held = Some(daemon.queue.hold(length)?);
            bytes.reserve_exact(missing);
        }
        is_whole = missing == 0;
    }
    let short =
        || Status::invalid_argument("the body ends before its message does; send all of it");
    Ok((bytes, held.filter(|_| is_whole).ok_or_else(short)?))
}

async fn prove(State(daemon): Shared, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let allowed =
        head.headers.get("grpc-timeout").and_then(|header| timeout(header.to_str().ok()?));
    let deadline = allowed.and_then(|allowed| Instant::now().checked_add(allowed));
    let refuse = |status| {
        daemon.metrics.refused.inc();
        status
    };
    let received = tokio::time::timeout(UPLOAD_TIME, receive(&daemon, body)).await;
    let late = |_| Err(Status::deadline_exceeded("the message took over two minutes to arrive"));
    let (bytes, held) = match received.unwrap_or_else(late).map_err(refuse) {
        Ok(received) => received,
        Err(status) => return status.into_http(),
    };
    let (length, daemon) = (bytes.len(), &daemon);
    let answer = |ProveRequest { submit }| async move {
        let result = daemon.prove(submit.unwrap_or_default().0, held, deadline).await;
        Ok(ProveResponse { result: Some(result.map_err(refuse)?) })
    };
    unary(Request::from_parts(head, bytes.into()), length, answer).await
}
