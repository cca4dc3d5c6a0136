//! Reads the URL, the `PG*` variables and the password file as libpq does.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Check};
use crate::remote::with_causes;
use crate::server_url::{ServerUrl, percent_decode, percent_encode};

const DEFAULT_PORT: u16 = 5432;

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Splits a line of the password file at each `:`. A backslash escapes the next character.
fn fields(line: &str) -> Vec<String> {
    let mut fields = vec![String::new()];
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        let last = fields.len() - 1;
        match character {
            ':' => fields.push(String::new()),
            '\\' => fields[last].extend(characters.next()),
            other => fields[last].push(other),
        }
    }
    fields
}

/// Returns the password of the first line whose host, port, database and user match.
fn password_from_file(path: &Path, config: &Config) -> Result<Option<String>, String> {
    let Ok(found) = path.metadata() else { return Ok(None) };
    if found.permissions().mode() & 0o077 != 0 {
        tracing::warn!(file = %path.display(), "the password file is not used, because other users can access it; set its mode to 0600");
        return Ok(None);
    }
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name,
        _ => "localhost",
    };
    let port = config.get_ports().first().unwrap_or(&DEFAULT_PORT).to_string();
    let user = config.get_user().map(String::from).or_else(|| variable("USER")).unwrap_or_default();
    let wanted = [host, &port, config.get_dbname().unwrap_or(&user), &user];
    let fits =
        |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, it)| field == "*" || field == it);
    let text = fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
    Ok(lines.map(fields).filter(fits).find_map(|fields| fields.into_iter().nth(wanted.len())))
}

pub fn read(address: &ServerUrl) -> Result<(Config, MakeRustlsConnect), String> {
    let mut address = address.clone();
    // The driver does not know these options.
    let mut take = |name: &str| {
        let given = address.options.extract_if(.., |(option, _)| option == name).last();
        given
            .map(|(_, value)| percent_decode(&value))
            .or_else(|| variable(&format!("PG{}", name.to_uppercase())))
    };
    let in_home = |name: &str| env::home_dir().map(|home| home.join(name)).filter(|path| path.exists());
    let mode = take("sslmode");
    let [roots, certificate, key, passwords] = [
        ("sslrootcert", ".postgresql/root.crt"),
        ("sslcert", ".postgresql/postgresql.crt"),
        ("sslkey", ".postgresql/postgresql.key"),
        ("passfile", ".pgpass"),
    ]
    .map(|(name, usual)| take(name).map(PathBuf::from).or_else(|| in_home(usual)));

    let has = |address: &ServerUrl, name: &str| address.options.iter().any(|(option, _)| option == name);
    let host = variable("PGHOST").unwrap_or_else(|| "localhost".into());
    if address.hosts.is_empty() && !has(&address, "host") && !has(&address, "hostaddr") {
        address.options.extend(host.split(',').map(|host| ("host".into(), percent_encode(host))));
    }
    // The driver would give a host in the URL the default port, whatever an option or PGPORT says.
    if !address.hosts.is_empty() && !address.hosts.contains(':') {
        let hosts = std::mem::take(&mut address.hosts);
        address.options.extend(hosts.split(',').map(|host| ("host".into(), host.into())));
    }
    let has_port = has(&address, "port") || !address.hosts.is_empty();
    for (name, from, is_given) in [
        ("port", "PGPORT", has_port),
        ("user", "PGUSER", !address.user.is_empty()),
        ("dbname", "PGDATABASE", !address.path.is_empty()),
        ("password", "PGPASSWORD", !address.password.is_empty()),
        ("options", "PGOPTIONS", false),
        ("application_name", "PGAPPNAME", false),
    ] {
        let value = variable(from).filter(|_| !is_given && !has(&address, name));
        address.options.extend(value.map(|value| (name.into(), percent_encode(&value))));
    }

    let mut config: Config = address.url().parse().map_err(|error| with_causes(&error))?;
    if config.get_application_name().is_none() {
        config.application_name("memoryd");
    }
    if let (None, Some(path)) = (config.get_password(), passwords)
        && let Some(password) = password_from_file(&path, &config)?
    {
        config.password(password);
    }
    let is_system = roots.as_deref() == Some(Path::new("system"));
    let (mode, check) = match &*mode
        .unwrap_or_else(|| if is_system { "verify-full" } else { "prefer" }.into())
    {
        "disable" => (SslMode::Disable, Check::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
        "require" if roots.is_none() => (SslMode::Require, Check::Nothing),
        "require" | "verify-ca" if roots.is_some() && !is_system => (SslMode::Require, Check::Issuer),
        // Anyone can get a certificate from a public issuer, so the host name must be checked too.
        "require" | "verify-ca" | "verify-full" => (SslMode::Require, Check::IssuerAndName),
        _ => {
            return Err(
                "`sslmode` must be one of disable, allow, prefer, require, verify-ca and verify-full".into(),
            );
        }
    };
    config.ssl_mode(mode);
    let tls = tls::configure(check, roots.filter(|_| !is_system), certificate.zip(key));
    Ok((
        config,
        MakeRustlsConnect::new(tls.map_err(|error| format!("its TLS settings are invalid: {error}"))?),
    ))
}
