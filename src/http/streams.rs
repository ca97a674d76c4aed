//! `GET /api/streams/<name>`: a stream as JSON lines.

use std::convert::Infallible;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, web};
use futures::stream::unfold;

use super::live::{Seats, Watch};
use super::{Ports, refusal};

const KEPT: usize = 512;

pub async fn get(
    name: web::Path<String>,
    ports: web::Data<Ports>,
    seats: web::Data<Seats>,
) -> HttpResponse {
    let Some(seat) = seats.take() else {
        return Seats::refuse();
    };
    let watch = match Watch::open(&ports, &name, KEPT) {
        Ok(watch) => watch,
        Err(why) => return refusal(StatusCode::NOT_FOUND, &why),
    };
    let lines = unfold((watch, seat), async |(mut watch, seat)| {
        watch.records.wait().await.then(|| {
            let mut lines = watch.batch().join(&b'\n');
            lines.push(b'\n');
            (Ok::<_, Infallible>(web::Bytes::from(lines)), (watch, seat))
        })
    });
    HttpResponse::Ok()
        .content_type("application/x-ndjson")
        .streaming(lines)
}
