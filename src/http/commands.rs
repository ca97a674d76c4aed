//! `POST /api/cmd/<command>`.

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, web};
use tokio::time::timeout;
use trundle_actors::command::{MAX_PAYLOAD, Origin, Request, is_stop};

use super::{Ports, refusal};

const BODY_WITHIN: Duration = Duration::from_secs(5);

pub async fn post(
    name: web::Path<String>,
    body: web::Payload,
    ports: web::Data<Ports>,
) -> HttpResponse {
    let payload = match timeout(BODY_WITHIN, body.to_bytes_limited(MAX_PAYLOAD)).await {
        Ok(Ok(Ok(payload))) => payload,
        _ if is_stop(&name) => web::Bytes::new(),
        Ok(Err(_)) => {
            let why = format!("the payload is too large: the limit is {MAX_PAYLOAD} bytes");
            return refusal(StatusCode::PAYLOAD_TOO_LARGE, &why);
        }
        _ => return refusal(StatusCode::REQUEST_TIMEOUT, "the payload did not arrive"),
    };
    let reply = ports.commands.submit(Request {
        name: name.into_inner(),
        payload,
        origin: Origin::Http,
        retained: false,
    });
    match reply.await {
        reply if reply.ok => HttpResponse::Ok().json(reply),
        reply => HttpResponse::BadRequest().json(reply),
    }
}
