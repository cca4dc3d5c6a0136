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
    "src/actions.js",
    "src/address.js",
    "src/api.js",
    "src/charts.js",
    "src/commands.js",
    "src/dom.js",
    "src/drafts.js",
    "src/facts.js",
    "src/forget.js",
    "src/format.js",
    "src/graph.js",
    "src/hit.js",
    "src/main.js",
    "src/positions.js",
    "src/row.js",
    "src/scope.js",
    "src/scroller.js",
    "src/status.js",
    "src/storage.js",
    "src/ticks.js",
    "src/views/add.js",
    "src/views/briefing.js",
    "src/views/context.js",
    "src/views/editor.js",
    "src/views/form.js",
    "src/views/health.js",
    "src/views/history.js",
    "src/views/injected.js",
    "src/views/memory.js",
    "src/views/overview.js",
    "src/views/projects.js",
    "src/views/review.js",
    "src/views/search.js",
    "src/views/sessions.js",
    "src/views/welcome.js",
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
