//! Embeds through a server that speaks OpenAI's embeddings API.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use ureq::http::{HeaderValue, StatusCode, Uri};

use crate::embedder::{Embedder, Piece, Pieces, State, normalised};
use crate::error::Error;
use crate::network::Cores;
use crate::prefixes::Prefixes;
use crate::{files, http};

const KEY_VARIABLE: &str = "MEMORYD_EMBEDDING_API_KEY";

/// This is about 250 tokens of English, which every server accepts.
const PIECE_BYTES: usize = 1000;
const OVERLAP_BYTES: usize = 200;
/// A rejected piece is retried at half its length, down to this size.
const MIN_PIECE_BYTES: usize = 100;
const TRIES_PER_TEXT: usize = 3;
const PROBE_TEXT: &str = "hello";
/// A recall waits no longer than this, and then answers by keyword.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DIMENSIONS: usize = 16_384;
const RESPONSE_BYTES_PER_INPUT: u64 = 40 * MAX_DIMENSIONS as u64;

/// The pause before the next request doubles after each consecutive failure.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Endpoint {
    pub url: Uri,
    pub model: String,
    pub key_file: Option<PathBuf>,
    pub batch_size: usize,
    pub timeout: Duration,
}

impl Endpoint {
    /// Accepts a base URL such as `http://localhost:11434/v1`, or the full URL.
    pub fn parse_url(text: &str) -> Result<Uri, Error> {
        let (path, query) = text.trim().split_at(text.trim().find('?').unwrap_or(text.trim().len()));
        let base = path.trim_end_matches('/').trim_end_matches("/embeddings");
        match format!("{base}/embeddings{query}").parse::<Uri>() {
            Ok(url) if url.authority().is_some_and(|authority| authority.as_str().contains('@')) => {
                Err(Error(format!("it must not hold a password; use `api_key_file` or {KEY_VARIABLE}")))
            }
            Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(url),
            _ => Err(Error("it must be an address that starts with http:// or https://".into())),
        }
    }

    fn authorization(&self) -> Result<Option<HeaderValue>, Error> {
        let read =
            |path: &PathBuf| std::fs::read_to_string(path).map_err(|error| files::error_at(path, error));
        let key = std::env::var(KEY_VARIABLE).ok().filter(|key| !key.is_empty()).map(Ok);
        let Some(key) = key.or_else(|| self.key_file.as_ref().map(read)).transpose()? else {
            return Ok(None);
        };
        let key = key.trim_start_matches('\u{feff}').trim();
        let header =
            HeaderValue::try_from(format!("Bearer {key}")).ok().filter(|_| key.is_ascii() && !key.is_empty());
        header.map(Some).ok_or_else(|| Error("the endpoint's API key must be one line of ASCII".into()))
    }
}

#[derive(Deserialize)]
struct Response {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

/// Holds a vector for each text, or `None` for a text that could not be embedded.
type Vectors = Vec<Option<Vec<f32>>>;

enum Failure {
    /// The server objects to something in the request.
    Refused(StatusCode),
    /// The server failed. Ollama and llama.cpp do that for particular texts, as well as when they are down.
    Failed(String),
    TimedOut(Duration),
    /// The failure does not depend on the text. The duration is the pause that the server asks for.
    Outage(String, Option<Duration>),
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Query,
    Documents,
}

struct Outage {
    reason: String,
    pause: Duration,
    until: Instant,
}

pub struct EndpointEmbedder {
    name: String,
    endpoint: Endpoint,
    prefixes: Prefixes,
    authorization: Option<HeaderValue>,
    agent: ureq::Agent,
    /// The last outage, until a request succeeds.
    outage: Mutex<Option<Outage>>,
}

/// Cuts a text into overlapping pieces, at whitespace where there is some.
fn pieces_of(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while text.len() > PIECE_BYTES {
        let cut_near = |at: usize| {
            let [from, to] = [at - OVERLAP_BYTES / 4, at].map(|at| text.floor_char_boundary(at));
            text[from..to].rfind(char::is_whitespace).map_or(to, |space| from + space)
        };
        pieces.push(&text[..cut_near(PIECE_BYTES)]);
        text = &text[cut_near(PIECE_BYTES - OVERLAP_BYTES)..];
    }
    pieces.push(text);
    pieces
}

impl EndpointEmbedder {
    pub fn new(endpoint: Endpoint, prefixes: Prefixes) -> Result<Self, Error> {
        let agent = http::agent_for(&endpoint.url);
        Ok(Self {
            name: prefixes.model_name(&endpoint.model),
            authorization: endpoint.authorization()?,
            agent: agent.build().new_agent(),
            outage: Mutex::default(),
            endpoint,
            prefixes,
        })
    }

    /// A response body can quote a user's text, so no error quotes the body.
    fn post(&self, inputs: &[String], timeout: Duration) -> Result<Vectors, Failure> {
        let to_failure = |error| match error {
            ureq::Error::Timeout(_) => Failure::TimedOut(timeout),
            other => Failure::Failed(format!("cannot be reached ({other})")),
        };
        let mut request = self.agent.post(&self.endpoint.url).content_type("application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let body =
            serde_json::json!({"model": self.endpoint.model, "input": inputs, "encoding_format": "float"});
        let mut answer = request
            .config()
            .timeout_global(Some(timeout))
            .build()
            .send(body.to_string())
            .map_err(to_failure)?;
        let status = answer.status();
        let retry_after = answer.headers().get("retry-after");
        let pause = retry_after
            .and_then(|seconds| Duration::try_from_secs_f64(seconds.to_str().ok()?.parse().ok()?).ok());
        match status.as_u16() {
            200 => {}
            400 | 413 | 422 => return Err(Failure::Refused(status)),
            500 | 502 | 504 if pause.is_none() => return Err(Failure::Failed(format!("answers {status}"))),
            401 | 403 => return Err(Failure::Outage(format!("answers {status}; check the API key"), None)),
            _ => return Err(Failure::Outage(format!("answers {status}"), pause)),
        }

        let max_bytes = RESPONSE_BYTES_PER_INPUT * inputs.len() as u64;
        let body = answer.body_mut().with_config().limit(max_bytes).read_to_vec().map_err(to_failure)?;
        let mut items = serde_json::from_slice(&body).map_or_else(|_| Vec::new(), |Response { data }| data);
        items.sort_by_key(|item| item.index);
        let size = items
            .first()
            .map(|first| first.embedding.len())
            .filter(|size| (1..=MAX_DIMENSIONS).contains(size));
        if items.len() != inputs.len() || items.iter().any(|item| Some(item.embedding.len()) != size) {
            return Err(Failure::Failed("does not answer with one vector for each text".into()));
        }
        Ok(items.iter().map(|item| normalised(&item.embedding)).collect())
    }

    fn record_outage(&self, failure: Failure) -> Error {
        let (problem, asked_pause) = match failure {
            Failure::Refused(status) => (format!("answers {status}; check the model's name"), None),
            Failure::Failed(problem) => (problem, None),
            Failure::TimedOut(timeout) => (format!("gave no answer in {timeout:?}"), None),
            Failure::Outage(problem, pause) => (problem, pause),
        };
        let mut outage = self.outage.lock();
        let pause = outage.as_ref().map_or(FIRST_PAUSE, |last| MAX_PAUSE.min(last.pause * 2));
        let until = Instant::now() + asked_pause.map_or(pause, |asked| asked.clamp(pause, MAX_RETRY_AFTER));
        let reason = format!("the embeddings endpoint {problem}");
        tracing::warn!(retry_in = ?until - Instant::now(), "{reason}");
        *outage = Some(Outage { reason: reason.clone(), pause, until });
        Error(reason)
    }

    /// Returns `None` if these texts cause the failure, which is the case if the server accepts a probe text.
    fn try_texts(&self, purpose: Purpose, texts: &[&str]) -> Result<Option<Vectors>, Failure> {
        let (prefix, timeout) = match purpose {
            Purpose::Query => (&self.prefixes.query, QUERY_TIMEOUT.min(self.endpoint.timeout)),
            Purpose::Documents => (&self.prefixes.document, self.endpoint.timeout),
        };
        let post = |texts: &[&str]| {
            self.post(&texts.iter().map(|text| [prefix, *text].concat()).collect::<Vec<_>>(), timeout)
        };
        // A batch is split after one failure. A text is blamed only after several, since the server may be flaky.
        for _ in 0..if texts.len() > 1 { 1 } else { TRIES_PER_TEXT } {
            match post(texts) {
                Ok(vectors) => return Ok(Some(vectors)),
                Err(failure @ Failure::Outage(..)) => return Err(failure),
                Err(failure @ Failure::TimedOut(_)) if purpose == Purpose::Query => return Err(failure),
                Err(Failure::Refused(_)) => return post(&[PROBE_TEXT]).map(|_| None),
                Err(Failure::Failed(_) | Failure::TimedOut(_)) => drop(post(&[PROBE_TEXT])?),
            }
        }
        Ok(None)
    }

    /// Returns a vector for each text that the server accepts. A rejected text does not block the others.
    fn embed(&self, purpose: Purpose, texts: &[&str]) -> Result<Vectors, Error> {
        if let State::Unavailable(reason) = self.state() {
            return Err(Error(reason));
        }
        let vectors = self.try_texts(purpose, texts).map_err(|failure| self.record_outage(failure))?;
        *self.outage.lock() = None;
        match (vectors, texts) {
            (Some(vectors), _) => Ok(vectors),
            (None, [text]) if text.len() >= 2 * MIN_PIECE_BYTES => {
                self.embed(purpose, &[&text[..text.floor_char_boundary(text.len() / 2)]])
            }
            (None, [] | [_]) => Ok(vec![None; texts.len()]),
            (None, _) => {
                let (first, second) = texts.split_at(texts.len() / 2);
                Ok([self.embed(purpose, first)?, self.embed(purpose, second)?].concat())
            }
        }
    }
}

impl Embedder for EndpointEmbedder {
    fn name(&self) -> &str {
        &self.name
    }

    fn state(&self) -> State {
        match &*self.outage.lock() {
            Some(outage) if Instant::now() < outage.until => State::Unavailable(outage.reason.clone()),
            _ => State::Ready,
        }
    }

    fn batch_size(&self, _: Cores) -> usize {
        self.endpoint.batch_size
    }

    fn embed_query(&self, query: &str) -> Result<Vec<f32>, Error> {
        let start = &query[..query.floor_char_boundary(PIECE_BYTES)];
        let vector = self.embed(Purpose::Query, &[start])?.pop().flatten();
        vector.ok_or_else(|| Error("the embeddings endpoint refuses this query".into()))
    }

    fn embed_documents<'a>(&'a self, texts: &'a [&'a str], _: Cores) -> Result<Pieces<'a>, Error> {
        let cut = |(position, text): (usize, &&'a str)| {
            pieces_of(text).into_iter().map(move |piece| (position, piece))
        };
        let (positions, pieces): (Vec<usize>, Vec<&str>) = texts.iter().enumerate().flat_map(cut).unzip();
        Ok(Box::new((0..pieces.len()).step_by(self.endpoint.batch_size).flat_map(move |start| {
            let batch = &pieces[start..pieces.len().min(start + self.endpoint.batch_size)];
            match self.embed(Purpose::Documents, batch) {
                Ok(vectors) => positions[start..].iter().copied().zip(vectors).map(Ok).collect(),
                Err(error) => vec![Err::<Piece, _>(error)],
            }
        })))
    }
}
