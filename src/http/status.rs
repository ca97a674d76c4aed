//! What the node says about itself.

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, web};
use trundle_actors::monitor::Status;

use super::Ports;
use crate::logging;

pub async fn health(ports: web::Data<Ports>) -> HttpResponse {
    let health = ports.monitor.health();
    let status = match health.status {
        Status::Failing => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    };
    HttpResponse::build(status).json(health)
}

pub async fn metrics(ports: web::Data<Ports>) -> HttpResponse {
    ports.monitor.set_total(
        "log_lines_dropped",
        "Log lines that stderr did not take",
        &[],
        logging::dropped_lines(),
    );
    HttpResponse::Ok()
        .content_type("text/plain; version=0.0.4; charset=utf-8")
        .body(ports.monitor.metrics())
}
