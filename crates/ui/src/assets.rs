//! Serves the page's files. They contain no memories, so they need no authentication.

use memoryd_loopback::{Response, StatusCode, refuse, respond};

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "src/api.js",
    "src/charts.js",
    "src/dom.js",
    "src/format.js",
    "src/graph.js",
    "src/main.js",
    "src/scroller.js",
    "src/views/context.js",
    "src/views/editor.js",
    "src/views/memory.js",
    "src/views/overview.js",
    "src/views/search.js",
    "src/views/sessions.js",
    "vendor/uPlot.iife.min.js",
    "vendor/uPlot.min.css",
];

pub fn serve(path: &str) -> Response {
    let name = if path == "/" { "index.html" } else { path.trim_start_matches('/') };
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    match FILES.iter().find(|(file, _)| *file == name) {
        Some((_, text)) => respond(StatusCode::OK, content_type, *text),
        None => refuse(StatusCode::NOT_FOUND, "There is no such file."),
    }
}
