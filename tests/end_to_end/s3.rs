//! Backups to S3: to SeaweedFS on loopback, and to a mock that records what it is sent.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::*;

struct Server {
    process: Child,
    filer: u16,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

impl Server {
    /// Sets the home's variables so that they lead to the server.
    fn start(home: &mut Home) -> Self {
        let listeners = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
        home.variables.extend([
            ("AWS_ACCESS_KEY_ID", "test-key".into()),
            ("AWS_SECRET_ACCESS_KEY", "test-secret".into()),
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", ports[6])),
            ("NO_PROXY", "*".into()),
        ]);
        let names = ["master", "volume", "filer", "s3"]
            .map(|part| [format!("-{part}.port"), format!("-{part}.port.grpc")]);
        let fixed = "server -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3.port.iceberg=0 \
                     -master.volumeSizeLimitMB=64 -volume.max=30 -volume.minFreeSpace=0 -master.peers=none -dir=.";
        std::fs::create_dir(home.path("weed")).unwrap();
        let process = home
            .program("weed", &Vec::from_iter(fixed.split_whitespace()))
            .args(names.iter().flatten().zip(ports).map(|(name, port)| format!("{name}={port}")))
            .args(["filer", "s3"].map(|part| format!("-{part}.localSocket={}", home.place(part))))
            .current_dir(home.path("weed"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let server = Self { process: process.unwrap(), filer: ports[4] };
        eventually("it has a bucket", || server.ask_filer("POST /buckets/bucket/").contains(" 201 "));
        eventually("it speaks S3", || TcpStream::connect(("127.0.0.1", ports[6])).is_ok());
        server
    }

    fn ask_filer(&self, request: &str) -> String {
        let mut answer = String::new();
        if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.filer)) {
            let asked =
                write!(stream, "{request} HTTP/1.0\r\nAccept: application/json\r\nContent-Length: 0\r\n\r\n");
            asked.and_then(|()| stream.read_to_string(&mut answer)).ok();
        }
        answer
    }
}

#[test]
#[ignore = "needs weed, SeaweedFS's server"]
fn with_weed_backups_archives_and_schedules_reach_a_bucket() {
    let mut home = Home::offline().with_clock();
    let server = Server::start(&mut home);
    let mut wire = home.serve();
    crate::backups::fill(&mut wire);
    home.run(&["backup", "s3://bucket/small/one.backup"]);
    (0..3).for_each(|_| drop(wire.put(map([("value", noise(9 << 20))]))));
    let (before, location) =
        (wire.everything(), home.json(&["backup", "s3://bucket/some/prefix"])["location"].clone());
    let name = location.as_str().unwrap().strip_prefix("s3://bucket/some/prefix/").unwrap();
    let described = server.ask_filer(&format!("GET /buckets/bucket/some/prefix/{name}?metadata=true"));
    assert!(described.to_lowercase().contains("multipart"), "{described}");

    wire.ok("forget", json!({"tiers": ["session", "discovery", "user"]}));
    assert_eq!(home.json(&["restore", "s3://bucket/small/one.backup", "--dry-run"])["restored"], 7);
    assert_eq!(home.json(&["restore", "s3://bucket/some/prefix/"])["restored"], 10);
    assert!(wire.everything() == before);
    assert_eq!(home.json(&["archive", "--older-than", "180d", "s3://bucket/old"])["deleted"], 0);
    home.set_clock(START + 200 * DAY);
    assert_eq!(home.json(&["archive", "--older-than", "180d", "s3://bucket/old"])["deleted"], 9);

    home.write("config.toml", "[backup]\nto = 's3://bucket/daily'\nkeep = 1");
    for now in [START + 200 * DAY, START + 201 * DAY] {
        home.set_clock(now);
        eventually("a backup has run", || task(&mut wire, "backup")["last_run"] == now);
        assert_eq!(task(&mut wire, "backup")["failures"], 0);
    }
    let listed = server.ask_filer("GET /buckets/bucket/daily/");
    assert!(listed.contains("20300721") && !listed.contains("20300720"), "{listed}");

    assert!(home.fails(&["restore", "s3://bucket/nothing"]).contains("no backup"));
    home.variables.insert("AWS_SECRET_ACCESS_KEY", "mistaken".into());
    assert!(home.fails(&["backup", "s3://bucket/some"]).contains("403"));
}

/// An S3 server with no objects. It takes `upload_time` to accept one, and keeps each one's signature.
fn empty_bucket(upload_time: Duration) -> (String, Arc<Mutex<Vec<String>>>) {
    let signatures = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&signatures);
    let url = serve_http(move |asked| {
        if !asked.line.starts_with("PUT ") {
            return Some((404, Vec::new(), Vec::new()));
        }
        seen.lock()
            .unwrap()
            .extend(asked.headers.iter().filter(|it| it.starts_with("authorization")).cloned());
        std::thread::sleep(upload_time);
        Some((200, vec!["ETag: \"1\"".into()], Vec::new()))
    });
    (url, signatures)
}

fn home_with_aws_files(config: &str, credentials: &str) -> Home {
    let mut home = Home::offline();
    home.variables.extend([("HOME", home.place("")), ("NO_PROXY", "*".into())]);
    std::fs::create_dir(home.path(".aws")).unwrap();
    home.write(".aws/config", config);
    home.write(".aws/credentials", credentials);
    home
}

/// The library's limit is 30 seconds of real time, which no controlled clock reaches.
#[test]
fn a_slow_upload_is_given_time() {
    let (url, uploads) = empty_bucket(Duration::from_secs(32));
    let keys = "[default]\naws_access_key_id = a\naws_secret_access_key = b";
    home_with_aws_files(&format!("[default]\nendpoint_url = {url}"), keys)
        .run(&["backup", "s3://bucket/one.backup"]);
    assert_eq!(uploads.lock().unwrap().len(), 1);
}

#[test]
fn keys_region_and_endpoint_come_from_the_aws_profile_unless_variables_give_them() {
    let (url, signatures) = empty_bucket(Duration::ZERO);
    let config = format!(
        "\u{feff}# mine\r\n[default]\r\nregion=\"eu-west-2\" # London\r\nendpoint_url = {url}\r\n\r\n\
         [profile  Work]\nRegion = us-west-1\nservices = local\n\
         credential_process = echo '{{\"AccessKeyId\": \"PRINTED\", \"SecretAccessKey\": \"a;#b\"}}'\n\
         [services local]\ns3 =\n  endpoint_url = {url}\n\
         [profile company]\nendpoint_url = {url}\nsso_session = company\n"
    );
    let mut home =
        home_with_aws_files(&config, "[default]\naws_access_key_id = SAVED\naws_secret_access_key = s");
    let backup = ["backup", "s3://bucket/one.backup"];
    for (variables, key, region) in [
        (&[][..], "SAVED", "eu-west-2"),
        (&[("AWS_PROFILE", "Work")], "PRINTED", "us-west-1"),
        (
            &[("AWS_ACCESS_KEY_ID", "GIVEN"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_REGION", "ap-south-1")],
            "GIVEN",
            "ap-south-1",
        ),
    ] {
        succeeded(home.command(&backup).envs(variables.iter().copied()).output().unwrap());
        let signature = signatures.lock().unwrap().pop().unwrap();
        assert!(signature.contains(&format!("={key}/")) && signature.contains(region), "{signature}");
    }
    home.variables.insert("AWS_REGION", "ｅu-west-2".into());
    assert!(home.fails(&backup).contains("region has a space or a character that is not ASCII"));
    for (profile, cause) in [("company", "`sso_session`"), ("absent", "not in ~/.aws")] {
        home.variables.insert("AWS_PROFILE", profile.into());
        assert!(home.fails(&backup).contains(cause));
    }
}
