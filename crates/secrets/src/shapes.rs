//! Finds the credentials that can be told by their own form.

use std::ops::Range;
use std::sync::LazyLock;

use leakguard::{Kind, Redactor};
use regex::Regex;

use crate::value::{is_placeholder, looks_generated};

/// leakguard also finds personal data, such as addresses, which a memory should keep.
const KINDS: [Kind; 11] = [
    Kind::AwsAccessKey,
    Kind::AzureConnectionString,
    Kind::DiscordToken,
    Kind::GitHubToken,
    Kind::GoogleApiKey,
    Kind::Jwt,
    Kind::OpenAiKey,
    Kind::PrivateKey,
    Kind::SlackToken,
    Kind::StripeKey,
    Kind::TelegramToken,
];

/// The prefixes that other well-known services give their tokens, and the URLs that are credentials themselves.
const PREFIXES: &str = "AGE-SECRET-KEY-1 ATATT ATBB dapi dckr_pat_ doo_v1_ dop_v1_ dor_v1_ dp.pt. dp.st. figd_ fo1_ \
    GOCSPX- glc_ gldt- glpat- glptt- glrt- glsa_ gsk_ hf_ hvb. hvs. lin_api_ lsv2_ nfp_ npm_ NRAK- ntn_ nvapi- \
    ops_ pcsk_ PMAK- pplx- pscale_ pul- pypi- r8_ rubygems_ sb_secret_ sbp_ secret_ SG. shpat_ shpca_ shppa_ shpss_ \
    sk_ sntrys_ sntryu_ sq0atp- sq0csp- sqp_ squ_ tskey- tvly- whsec_ xai- xapp- xkeysib- xoxc- xoxe ya29. \
    hooks.slack.com/services/ discord.com/api/webhooks/";
const SHORTEST_TOKEN: usize = 20;

/// The lines of a private key that was pasted without its last line. Line ends may be escaped, as in JSON.
static OPEN_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:[ \t\r\n]|\\[rn])*[A-Za-z0-9+/=]{16,})+")
        .expect("a valid pattern")
});

fn is_in_token(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

/// Returns the length of the start of `text` whose characters all pass `is_part`.
fn run_of(text: &str, is_part: impl Fn(char) -> bool) -> usize {
    text.find(|c| !is_part(c)).unwrap_or(text.len())
}

fn with_prefix<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut examined = 0;
    text.match_indices(prefix).filter_map(move |(start, _)| {
        if start < examined || text[..start].ends_with(is_in_token) {
            return None;
        }
        let rest = &text[start + prefix.len()..];
        let body = &rest[..run_of(rest, |c| is_in_token(c) || (c == '/' && prefix.ends_with('/')))];
        examined = start + prefix.len() + body.len();
        let body = body.trim_end_matches('.');
        // Some services use only capitals or only letters.
        let is_token = looks_generated(body) || body.split(['_', '-', '.']).any(|part| part.len() >= 32);
        (body.len() >= SHORTEST_TOKEN && is_token).then(|| start..start + prefix.len() + body.len())
    })
}

/// People paste passwords that have `@`, `#` or `/` in them without escaping those, so the last `@` counts.
fn passwords_in_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    text.split("://").filter_map(move |part| {
        let start = next;
        next += part.len() + "://".len();
        let url = &part[..run_of(part, |c| !c.is_whitespace() && !"\"'`".contains(c))];
        let (user, rest) =
            url.split_once(':').filter(|(user, _)| start > 0 && !user.contains(['/', '?', '[']))?;
        let is_port = rest.split_once(['/', '?', ',']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        let first = rest.find('@').filter(|_| !is_port)?;
        let authority = &rest[..first + run_of(&rest[first..], |c| c != '/' && c != '?')];
        let password = &authority[..authority.rfind('@')?];
        let start = start + user.len() + 1;
        (!is_placeholder(password)).then(|| start..start + password.len())
    })
}

pub fn find(text: &str) -> Vec<Range<usize>> {
    let known = Redactor::only(&KINDS).find(text).into_iter().filter(|found| {
        let token = found.text(text);
        match found.kind {
            // A name such as `sk-learn-compatible-estimators` has the same prefix.
            Kind::OpenAiKey => {
                token.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
                    && !is_placeholder(token)
            }
            // Text that only mentions a key's first and last lines puts them in quotes.
            Kind::PrivateKey => {
                let body = token.split("-----").nth(2).unwrap_or_default();
                !body.starts_with(['"', '\'', '`']) || body.split_whitespace().any(looks_generated)
            }
            Kind::AzureConnectionString => true,
            _ => !is_placeholder(token),
        }
    });
    let mut found: Vec<_> = known.map(|found| found.start..found.end).collect();
    found.extend(PREFIXES.split_whitespace().flat_map(|prefix| with_prefix(text, prefix)));
    found.extend(passwords_in_urls(text));
    if text.contains("PRIVATE KEY") {
        found.extend(OPEN_KEY.find_iter(text).map(|key| key.range()));
    }
    found
}
