//! The scripts and the stylesheet, served from the binary under a folder named by their content.

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

include!(concat!(env!("OUT_DIR"), "/assets.rs"));

pub async fn serve(Path((version, name)): Path<(String, String)>) -> Response {
    let file = FILES.iter().find(|(file, _)| *file == name).map(|(_, text)| *text);
    let (media_type, text) = match file {
        None if name == "kcap.css" => ("text/css; charset=utf-8", STYLESHEET),
        None => return StatusCode::NOT_FOUND.into_response(),
        Some(text) if name.ends_with(".svg") => ("image/svg+xml", text),
        Some(text) => ("text/javascript; charset=utf-8", text),
    };
    // A page from before an upgrade asks for the old folder; what it gets must not be kept under that name.
    let is_current = FOLDER.strip_prefix("/assets/") == Some(&version);
    let caching = if is_current { "public, max-age=31536000, immutable" } else { "no-store" };
    ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, caching)], text).into_response()
}
