//! Which proxy the daemon uses.

use std::io::Read;
use std::net::TcpListener;

use crate::support::*;

/// The daemon gives the proxy this name, which is reserved and never resolves.
const HUB: &str = "hub.invalid";

#[test]
fn the_proxy_for_the_scheme_beats_a_socks_all_proxy_which_serves_alone() {
    for (scheme, own_variable) in
        [("https", Some("HTTPS_PROXY")), ("http", Some("http_proxy")), ("https", None)]
    {
        let [own, socks] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let mut home = Home::offline();
        for name in
            ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "NO_PROXY", "no_proxy"]
        {
            home.variables.insert(name, String::new());
        }
        home.variables.extend([
            ("HF_HUB_OFFLINE", "0".into()),
            ("HF_ENDPOINT", format!("{scheme}://{HUB}")),
            ("ALL_PROXY", format!("socks5h://{}", socks.local_addr().unwrap())),
        ]);
        home.variables
            .extend(own_variable.map(|name| (name, format!("http://{}", own.local_addr().unwrap()))));
        home.serve();

        let (expected, mut accepted) = (if own_variable.is_some() { &own } else { &socks }, None);
        expected.set_nonblocking(true).unwrap();
        eventually("the daemon asks the proxy", || {
            accepted = expected.accept().ok();
            accepted.is_some()
        });
        let (mut stream, mut first) = (accepted.unwrap().0, [0]);
        stream.set_nonblocking(false).and_then(|()| stream.read_exact(&mut first)).unwrap();
        // A SOCKS request starts with its version, and an HTTP one with its method.
        assert!(if own_variable.is_some() { first[0].is_ascii_uppercase() } else { first == [5] });
    }
}
