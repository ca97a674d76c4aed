//! Lists recordings and streams them, a piece at a time as the client takes them.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use actix_web::body::SizedStream;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, ContentDisposition, Range};
use actix_web::web::{self, Bytes};
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use futures::{Stream, stream};
use trundle_actors::recording::Folder;

use super::live::{Seat, Seats};
use super::refusal;

const PIECE: u64 = 32 << 10;

pub async fn list(folder: web::Data<Folder>) -> HttpResponse {
    match off_thread(move || folder.list()).await {
        Ok(listings) => HttpResponse::Ok().json(listings),
        Err(error) => failure(&error),
    }
}

pub async fn download(
    folder: web::Data<Folder>,
    name: web::Path<String>,
    seats: web::Data<Seats>,
    request: HttpRequest,
) -> HttpResponse {
    let Some(seat) = seats.take() else {
        return Seats::refuse();
    };
    let disposition = ContentDisposition::attachment(name.as_str());
    let open = move || {
        let file = folder.open(&name)?;
        Ok((file.metadata()?.len(), file))
    };
    let (size, file) = match off_thread(open).await {
        Ok(opened) => opened,
        Err(error) => return failure(&error),
    };
    let mut response = HttpResponse::Ok();
    // A recording only ever grows, so a download can be resumed without a validator.
    let (start, end) = match request.get_header() {
        Some(Range::Bytes(ranges)) if ranges.len() == 1 => {
            let Some((first, last)) = ranges[0].to_satisfiable_range(size) else {
                return HttpResponse::RangeNotSatisfiable()
                    .insert_header((header::CONTENT_RANGE, format!("bytes */{size}")))
                    .finish();
            };
            let range = format!("bytes {first}-{last}/{size}");
            response.status(StatusCode::PARTIAL_CONTENT);
            response.insert_header((header::CONTENT_RANGE, range));
            (first, last + 1)
        }
        _ => (0, size),
    };
    response
        .content_type("application/octet-stream")
        .insert_header((header::ACCEPT_RANGES, "bytes"))
        .insert_header(disposition)
        .body(SizedStream::new(
            end - start,
            pieces(file, seat, start, end),
        ))
}

fn pieces(file: File, seat: Seat, start: u64, end: u64) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold((file, seat, start), move |(file, seat, at)| async move {
        if at == end {
            return Ok(None);
        }
        let mut piece = vec![0; (end - at).min(PIECE) as usize];
        off_thread(move || {
            file.read_exact_at(&mut piece, at)?;
            let next = at + piece.len() as u64;
            Ok(Some((piece.into(), (file, seat, next))))
        })
        .await
    })
}

/// A slow SD card must not hold up a `stop` that comes over HTTP.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    web::block(work).await.map_err(io::Error::other)?
}

fn failure(error: &io::Error) -> HttpResponse {
    match error.kind() {
        ErrorKind::NotFound => refusal(StatusCode::NOT_FOUND, "there is no such recording"),
        _ => refusal(
            StatusCode::INTERNAL_SERVER_ERROR,
            &format!("cannot read the recordings: {error}"),
        ),
    }
}
