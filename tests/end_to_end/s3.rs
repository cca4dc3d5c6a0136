//! Backups to a real S3 server: SeaweedFS, on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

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
    /// Sets the home's variables to reach it.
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

#[test]
fn a_faulty_location_is_named() {
    let (home, _) = start();
    assert!(home.fails(&["backup", "gs://bucket"]).contains("not supported"));
    assert!(home.fails(&["backup", "s3://"]).contains("s3://bucket/prefix"));
    assert!(home.fails(&["restore", &home.place("absent")]).contains("not there"));
}
