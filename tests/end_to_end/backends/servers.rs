//! Reaching a server: failures, passwords, TLS, durability, and a backend for each tier.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn tier(wire: &mut Wire) -> Value {
    wire.ok("info", json!({}))["tiers"][3].clone()
}

#[track_caller]
fn refusal(url: &str) -> String {
    Home::offline().on(url).fails(&["start"])
}

#[test]
#[cfg(not(feature = "postgres"))]
fn a_binary_without_a_backend_says_how_to_get_it() {
    assert!(refusal("postgres://localhost").contains("--features postgres"));
}

#[test]
#[cfg(feature = "full")]
fn a_backend_that_cannot_be_reached_is_an_error_with_no_password() {
    // The port is bound but not listening, so that no other program can answer there.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let place = socket.local_addr().unwrap();
    for scheme in ["postgres", "redis", "rediss", "mongodb", "neo4j"] {
        let home = Home::offline().on(&format!("{scheme}://name:hunter2@{place}"));
        let message = home.fails(&["remember", "never in sled"]);
        assert!(message.contains(&format!("{scheme}://name@{place}")), "{message}");
        let log = fs::read_to_string(home.path("memoryd.log")).unwrap();
        assert!(![message, log, home.run(&["config"])].concat().contains("hunter2"));
        assert!(!home.path("data/log").exists() && !home.path("key").exists());
    }
    for (url, cause) in [
        (format!("postgres://name:hunter2/x@{place}"), "%2F"),
        (format!("postgres://{place}/db?password=hunter2"), "refused"),
        (format!("postgres://{place}?colour=hunter2"), "colour"),
        (format!("redis://{place}?store=a-hunter2"), "`store`"),
        ("host=localhost password=hunter2".into(), "no backend"),
        ("sqlite:///hunter2".into(), "sqlite alone"),
    ] {
        let message = refusal(&url).replace("colour=hunter2", "");
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn cypher_needs_a_graph() {
    start().1.refused("cypher", json!({"query": "RETURN 1"}), "unsupported", "neo4j");
}

#[test]
#[cfg(not(feature = "kuzu"))]
fn a_binary_without_kuzu_says_how_to_get_it() {
    assert!(refusal("kuzu").contains("scripts/kuzu install"));
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn each_tier_has_its_own_backend_and_servers_see_only_sealed_data_with_postgres_with_redis() {
    let servers = ["redis", "postgres"].map(|kind| Database::started(kind, &[]));
    let [redis, postgres] = servers.each_ref().map(|server| &server.url);
    let (mut home, _) = start_with_config(&format!(
        "[tiers]\nworking = 'memory'\nsession = '{redis}'\ndiscovery = '{postgres}'\nuser = 'file'"
    ));
    let mut wire = home.connect("walrus user");
    let tiers = ["working", "session", "discovery", "user"];
    let memory = |tier| json!({"tier": tier, "session": "walrus session", "key": "walrus key", "text": format!("walrus {tier}")});
    let ids = tiers.map(|tier| wire.put(memory(tier)));
    assert_eq!(wire.recalled(json!({"query": "walrus"}), "id").len(), 4);
    let prompt = wire.ok("context", json!({"query": "walrus", "session": "walrus session"}));
    assert!(tiers.iter().all(|tier| prompt["text"].as_str().unwrap().contains(&format!("walrus {tier}"))));
    let both = ids[1..3].iter().map(|id| json!({"op": "delete", "args": {"id": id}})).collect::<Vec<_>>();
    wire.refused("batch", json!({"ops": both}), "unsupported", "atomic");
    let described = wire.ok("info", json!({}))["tiers"].clone();
    assert_eq!(each(&described, "backend"), ["memory", "redis", "postgres", "file"]);
    assert_eq!(each(&described, "durability"), ["volatile", "durable", "durable", "durable"]);
    assert_eq!(
        each(&described, "capabilities"),
        [json!([]), json!(["shared"]), json!(["shared"]), json!([])]
    );

    home.crash_and_restart();
    assert_eq!(home.connect("walrus user").count(json!({})), 3);
    let placement = fs::read_to_string(home.path("data/tiers.json")).unwrap();
    assert!(
        ![home.run(&["status"]), home.run(&["config"]), home.log(), placement].concat().contains(PASSWORD)
    );
    for (file, bytes) in servers.iter().flat_map(|it| files_under(it.folder.path())).chain(home.data()) {
        assert!(!bytes.windows(7).any(|part| part == b"walrus "), "{file:?}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn durability_is_what_the_server_is_set_to_with_redis() {
    for (options, durability, cause) in [
        (&["--appendfsync", "everysec"][..], "delayed", "everysec"),
        (&["--appendonly", "no", "--save", "60 1"], "delayed", "snapshot"),
        (&["--rename-command", "CONFIG", ""], "delayed", "not told"),
        (&["--appendonly", "no"], "volatile", "does not persist"),
        (&["--maxmemory-policy", "allkeys-lru"], "volatile", "may evict"),
    ] {
        let server = Database::started("redis", options);
        let mut home = Home::offline().on(&server.url);
        if durability == "volatile" {
            assert!(home.fails(&["start"]).contains(cause));
            home.write("config.toml", "allow_volatile = true");
        }
        let tier = tier(&mut home.serve());
        assert!(
            tier["durability"] == durability && tier["detail"].as_str().unwrap().contains(cause),
            "{tier}"
        );
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_full_server_refuses_writes_whole_and_takes_deletes_with_redis() {
    ["noeviction", "volatile-lru"].into_iter().for_each(fill_redis);
}

fn fill_redis(policy: &str) {
    let server = Database::started("redis", &["--maxmemory", "8mb", "--maxmemory-policy", policy]);
    let mut home = Home::offline().on(&server.url);
    let (mut wire, mut stored) = (home.serve(), 0);
    assert_eq!(tier(&mut wire)["durability"], "durable");
    let put = || map([("value", noise(200_000))]);
    let error = loop {
        match wire.call("put", put()).get("error") {
            Some(error) => break error.clone(),
            None => stored += 1,
        }
    };
    assert!(error["code"] == "unavailable" && error.to_string().contains("maxmemory"), "{error}");
    wire.assert_verifies();
    assert_eq!(wire.ok("forget", json!({"tiers": ["user"]}))["deleted"], stored);
    wire.put(put());
}

#[test]
#[ignore = "needs Redis"]
fn a_server_that_has_lost_its_store_or_its_last_commits_is_noticed_with_redis() {
    let mut server = Database::started("redis", &[]);
    let mut home = Home::offline().on(&server.url);
    let (mut wire, log) = (home.serve(), server.folder.path().join("appendonlydir"));
    wire.put(json!({"text": "kept"}));
    let earlier = files_under(&log);
    wire.put(json!({"text": "lost"}));
    server.crash();
    earlier.iter().for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    server.start();
    assert_eq!(wire.count(json!({"consistent": true})), 1);
    wire.put(json!({"text": "later"}));
    assert_eq!(wire.listed(json!({}), "text"), ["kept", "later"]);

    server.crash();
    fs::remove_dir_all(log).unwrap();
    server.start();
    for (op, arguments) in [("count", json!({"consistent": true})), ("put", json!({"text": "nowhere"}))] {
        wire.refused(op, arguments, "unavailable", "no longer has the store");
    }
    home.stop();
    assert!(home.fails(&["serve"]).contains("no longer in redis://"));
}

#[test]
#[ignore = "needs MongoDB"]
fn a_server_outside_a_replica_set_gets_a_clear_message_with_mongodb() {
    let server = Database::started("mongodb", &["--quiet"]);
    assert!(refusal(&server.url).contains("--replSet"));
    let message = refusal(&server.url.replace("://", "://name:hunter2@"));
    assert!(message.contains("uthentication") && !message.contains("hunter2"), "{message}");
}

/// Makes `ca.pem`, and `server.pem` with `server.key` for localhost. Returns the first.
fn make_certificates(server: &Database) -> String {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let script = format!(
        "{new} -subj /CN=issuer -keyout ca.key -out ca.pem && {new} -subj /CN=other -keyout other.key -out other.pem &&
         {new} -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    );
    succeeded(
        std::process::Command::new("sh")
            .args(["-c", &script])
            .current_dir(server.folder.path())
            .output()
            .unwrap(),
    );
    server.folder.path().join("ca.pem").display().to_string()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_and_passwords_are_as_libpq_has_them_with_postgres() {
    let tls = ["--ssl=on", "--ssl_cert_file=../server.pem", "--ssl_key_file=../server.key", "--hba_file=hba"];
    let mut server = Database::new("postgres", &tls);
    let (issuer, port) = (make_certificates(&server), server.port);
    fs::write(server.folder.path().join("hba"), "hostssl all all 127.0.0.1/32 scram-sha-256").unwrap();
    server.start();
    let (by_name, stranger) =
        (server.url.replace("127.0.0.1", "localhost"), issuer.replace("ca.pem", "other.pem"));
    for (url, refused_for) in [
        (server.url.clone(), None),
        (format!("{}?sslmode=require&connect_timeout=5&application_name=mine", server.url), None),
        (format!("{}?sslmode=verify-ca&sslrootcert={issuer}", server.url), None),
        (format!("{by_name}?sslmode=verify-full&sslrootcert={issuer}"), None),
        (format!("{}?sslmode=disable", server.url), Some("no encryption")),
        (format!("{}?sslmode=verify-full&sslrootcert={issuer}", server.url), Some("not valid for name")),
        (format!("{by_name}?sslmode=require&sslrootcert={stranger}"), Some("UnknownIssuer")),
        (format!("{by_name}?sslmode=verify-full"), Some("UnknownIssuer")),
        (server.url.replace(PASSWORD, "hunter2"), Some("password authentication failed")),
    ] {
        let mut home = Home::offline().on(&own_store(&url));
        assert_eq!(home.try_serve().is_none(), refused_for.is_some(), "{url}: {}", home.log());
        assert!(
            home.log().contains(refused_for.unwrap_or("")) && !home.log().contains("hunter2"),
            "{}",
            home.log()
        );
    }

    let mut home = Home::offline().on(&own_store("postgres://"));
    let place = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port.to_string()),
        ("PGUSER", "tester"),
        ("PGDATABASE", "postgres"),
    ];
    home.variables.extend(place.map(|(name, value)| (name, value.into())));
    let file = home.write(
        "passwords",
        format!("\u{feff}# mine\r\nother:*:*:*:no\r\n\r\n*:{port}:*:tester:{PASSWORD}\r\n"),
    );
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    for (name, value) in [("PGPASSWORD", PASSWORD.into()), ("PGPASSFILE", file)] {
        home.variables.insert(name, value);
        assert_eq!(tier(&mut home.serve())["backend"], "postgres");
        home.stop();
        home.variables.remove(name);
    }
}

#[test]
#[ignore = "needs Redis"]
fn tls_checks_the_certificate_with_redis() {
    let tls =
        "--port 0 --tls-auth-clients no --tls-cert-file server.pem --tls-key-file server.key --tls-port";
    let mut server = Database::new("redis", &Vec::from_iter(tls.split(' ')));
    server.options.push(server.port.to_string());
    let issuer = make_certificates(&server);
    server.start();
    let mut home =
        Home::offline().on(&server.url.replace("redis:", "rediss:").replace("127.0.0.1", "localhost"));
    assert!(home.fails(&["serve"]).contains("UnknownIssuer"));
    home.variables.insert("SSL_CERT_FILE", issuer);
    home.serve().put(json!({"text": "over TLS"}));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_version_1_certificate_serves_unless_its_issuer_is_to_be_checked_with_postgres() {
    let mut server = Database::new("postgres", &[]);
    let issuer = make_certificates(&server);
    // PostgreSQL's manual makes a certificate in this way. Since OpenSSL 3.2, only `req -x509v1` still gives version 1.
    let script =
        "openssl req -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out request.pem &&
        { openssl req -x509v1 -config /dev/null -in request.pem -CA ca.pem -CAkey ca.key -out server.pem ||
          openssl x509 -req -in request.pem -CA ca.pem -CAkey ca.key -out server.pem; } &&
        openssl x509 -in server.pem -noout -text";
    let made =
        std::process::Command::new("sh").args(["-c", script]).current_dir(server.folder.path()).output();
    assert!(succeeded(made.unwrap()).contains("Version: 1"));
    fs::write(server.folder.path().join("hba"), "hostssl all all 127.0.0.1/32 scram-sha-256").unwrap();
    for version in ["TLSv1.2", "TLSv1.3"] {
        let options = format!(
            "--ssl=on --ssl_cert_file=../server.pem --ssl_key_file=../server.key --hba_file=hba \
             --ssl_max_protocol_version={version}"
        );
        server.options = options.split(' ').map(Into::into).collect();
        server.start();
        for mode in ["prefer", "require"] {
            let mut home = Home::offline().on(&own_store(&format!("{}?sslmode={mode}", server.url)));
            home.serve().put(json!({"text": "over TLS"}));
        }
        let message = refusal(&format!("{}?sslmode=verify-ca&sslrootcert={issuer}", server.url));
        assert!(message.contains("X.509 version 1"), "{message}");
        server.crash();
    }
}

#[test]
#[ignore = "needs MongoDB"]
fn a_login_with_only_read_and_write_rights_works_over_tls_with_mongodb() {
    let mut server = Database::new("mongodb", &["--secured"]);
    let issuer = make_certificates(&server);
    server.start();
    let trusting = |issuer: &str| format!("{}&tlsCAFile={}", server.url, issuer.replace('/', "%2F"));
    let mut home = Home::offline().on(&trusting(&issuer));
    let mut wire = home.serve();
    wire.put_all([json!({"text": "kept"}), json!({"key": "gone", "text": "deleted"})]);
    wire.ok("delete", json!({"key": "gone"}));
    wire.ok("compact", json!({}));
    assert_eq!(home.crash_and_restart().listed(json!({}), "text"), ["kept"]);
    assert!(!(home.log() + &home.run(&["status"])).contains(PASSWORD));

    for (url, cause) in [
        (trusting(&issuer).replace(PASSWORD, "hunter2"), "uthentication"),
        (trusting(&issuer).replace(&format!("tester:{PASSWORD}@"), ""), "uthentication"),
        (trusting(&issuer.replace("ca.pem", "other.pem")), "UnknownIssuer"),
        (trusting(&issuer).replace("localhost", "127.0.0.1"), "not valid for name"),
    ] {
        let message = refusal(&url);
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}
