//! Embeds through a server that speaks OpenAI's embeddings API.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use ureq::http::{HeaderValue, StatusCode, Uri};

use crate::{Embedder, Error, Piece, Pieces, Prefixes, State, at_unit_length, files};

const KEY_VARIABLE: &str = "MEMORYD_EMBEDDING_API_KEY";

/// About 250 tokens of English, which every server takes.
const PIECE_BYTES: usize = 1000;
const OVERLAP_BYTES: usize = 200;
/// A piece that is refused is tried again at half its length, down to this.
const LEAST_PIECE_BYTES: usize = 100;
/// A recall waits for no longer, and answers by keyword.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_DIMENSIONS: usize = 16_384;
const ANSWER_BYTES_PER_INPUT: u64 = 40 * MOST_DIMENSIONS as u64;

/// After each failure in a row, the server is left alone for twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Endpoint {
    pub url: Uri,
    pub model: String,
    pub key_file: Option<PathBuf>,
    pub batch_size: usize,
    pub timeout: Duration,
}

impl Endpoint {
    /// Takes a base such as `http://localhost:11434/v1`, or the whole address.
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
        let read = |path: &PathBuf| std::fs::read_to_string(path).map_err(|error| files::at(path, error));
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
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

enum Failure {
    /// Something in the request is not to the server's liking.
    Refused(StatusCode),
    /// With how long the server asks to be left alone.
    Outage(String, Option<Duration>),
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
    /// The last one, until a request succeeds.
    outage: Mutex<Option<Outage>>,
}

/// At whitespace where there is some.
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
        let host = endpoint.url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_here = host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        // Texts go to the named server and to no other.
        let agent =
            crate::http_agent().max_redirects(0).proxy(ureq::Proxy::try_from_env().filter(|_| !is_here));
        Ok(Self {
            name: prefixes.qualify(&endpoint.model),
            authorization: endpoint.authorization()?,
            agent: agent.build().new_agent(),
            outage: Mutex::default(),
            endpoint,
            prefixes,
        })
    }

    /// An answer's body can quote a text, so no failure quotes the body.
    fn post(&self, inputs: &[String], timeout: Duration) -> Result<Vec<Option<Vec<f32>>>, Failure> {
        let broke = |error| match error {
            ureq::Error::Timeout(_) => Failure::Outage(format!("gave no answer in {timeout:?}"), None),
            other => Failure::Outage(format!("cannot be reached ({other})"), None),
        };
        let mut request = self.agent.post(&self.endpoint.url).content_type("application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let body =
            serde_json::json!({"model": self.endpoint.model, "input": inputs, "encoding_format": "float"});
        let mut answer =
            request.config().timeout_global(Some(timeout)).build().send(body.to_string()).map_err(broke)?;
        let (status, retry_after) = (answer.status(), answer.headers().get("retry-after"));
        let pause = retry_after
            .and_then(|seconds| Duration::try_from_secs_f64(seconds.to_str().ok()?.parse().ok()?).ok());
        match status.as_u16() {
            200 => {}
            400 | 413 | 422 => return Err(Failure::Refused(status)),
            401 | 403 => return Err(Failure::Outage(format!("answers {status}; check the API key"), None)),
            _ => return Err(Failure::Outage(format!("answers {status}"), pause)),
        }

        let most_bytes = ANSWER_BYTES_PER_INPUT * inputs.len() as u64;
        let body = answer.body_mut().with_config().limit(most_bytes).read_to_vec().map_err(broke)?;
        let mut items = serde_json::from_slice(&body).map_or_else(|_| Vec::new(), |Answer { data }| data);
        items.sort_by_key(|item| item.index);
        let size = items
            .first()
            .map(|first| first.embedding.len())
            .filter(|size| (1..=MOST_DIMENSIONS).contains(size));
        if items.len() != inputs.len() || items.iter().any(|item| Some(item.embedding.len()) != size) {
            return Err(Failure::Outage("does not answer with one vector for each text".into(), None));
        }
        Ok(items.iter().map(|item| at_unit_length(&item.embedding)).collect())
    }

    fn note_outage(&self, problem: &str, asked_pause: Option<Duration>) -> Error {
        let mut outage = self.outage.lock();
        let pause = outage.as_ref().map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
        let until =
            Instant::now() + asked_pause.map_or(pause, |asked| asked.clamp(pause, LONGEST_RETRY_AFTER));
        let reason = format!("the embeddings endpoint {problem}");
        tracing::warn!(retry_in = ?until - Instant::now(), "{reason}");
        *outage = Some(Outage { reason: reason.clone(), pause, until });
        Error(reason)
    }

    /// A vector for each text that the server takes. One that it refuses does not hold up the others.
    fn embed(&self, prefix: &str, texts: &[&str], timeout: Duration) -> Result<Vec<Option<Vec<f32>>>, Error> {
        if let State::Unavailable(reason) = self.state() {
            return Err(Error(reason));
        }
        let post = |texts: &[&str]| {
            self.post(&texts.iter().map(|text| [prefix, text].concat()).collect::<Vec<_>>(), timeout)
        };
        let failure = match post(texts) {
            Ok(vectors) => {
                *self.outage.lock() = None;
                return Ok(vectors);
            }
            Err(Failure::Refused(_)) if texts.len() > 1 => {
                let (first, second) = texts.split_at(texts.len() / 2);
                return Ok(
                    [self.embed(prefix, first, timeout)?, self.embed(prefix, second, timeout)?].concat()
                );
            }
            // A harmless text tells whether the fault lies with this one or with the settings.
            Err(Failure::Refused(_)) => match (post(&["hello"]), texts) {
                (Ok(_), [text]) if text.len() >= 2 * LEAST_PIECE_BYTES => {
                    return self.embed(prefix, &[&text[..text.floor_char_boundary(text.len() / 2)]], timeout);
                }
                (Ok(_), _) => return Ok(vec![None]),
                (Err(failure), _) => failure,
            },
            Err(failure) => failure,
        };
        Err(match failure {
            Failure::Refused(status) => {
                self.note_outage(&format!("answers {status}; check the model's name"), None)
            }
            Failure::Outage(problem, pause) => self.note_outage(&problem, pause),
        })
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

    fn batch_size(&self) -> usize {
        self.endpoint.batch_size
    }

    fn embed_query(&self, query: &str) -> Result<Vec<f32>, Error> {
        let (start, timeout) =
            (&query[..query.floor_char_boundary(PIECE_BYTES)], QUERY_TIMEOUT.min(self.endpoint.timeout));
        let vector = self.embed(&self.prefixes.query, &[start], timeout)?.pop().flatten();
        vector.ok_or_else(|| Error("the embeddings endpoint refuses this query".into()))
    }

    fn embed_documents<'a>(&'a self, texts: &'a [&'a str]) -> Result<Pieces<'a>, Error> {
        let cut = |(position, text): (usize, &&'a str)| {
            pieces_of(text).into_iter().map(move |piece| (position, piece))
        };
        let (positions, pieces): (Vec<usize>, Vec<&str>) = texts.iter().enumerate().flat_map(cut).unzip();
        Ok(Box::new((0..pieces.len()).step_by(self.batch_size()).flat_map(move |start| {
            let batch = &pieces[start..pieces.len().min(start + self.batch_size())];
            match self.embed(&self.prefixes.document, batch, self.endpoint.timeout) {
                Ok(vectors) => positions[start..].iter().copied().zip(vectors).map(Ok).collect(),
                Err(error) => vec![Err::<Piece, _>(error)],
            }
        })))
    }
}
