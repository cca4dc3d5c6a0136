//! A web server on loopback, which answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

pub struct Asked {
    /// The request line, such as `GET /path HTTP/1.1`.
    pub line: String,
    /// Each header has the form `name: value`, with the name in lower case.
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

/// A status, header lines and a body.
pub type Answer = (u16, Vec<String>, Vec<u8>);

fn read_request(stream: &TcpStream) -> Asked {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let (line, headers): (_, Vec<String>) = (lines.next().unwrap_or_default(), lines.collect());
    let length = headers.iter().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok();
    Asked { line, headers, body }
}

/// Returns the server's address. If there is no answer, the client waits until it gives up.
pub fn serve_http(answer: impl Fn(&Asked) -> Option<Answer> + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            std::thread::spawn(move || {
                let asked = read_request(&stream);
                let Some((status, headers, body)) = answer(&asked) else {
                    return stream.read(&mut [0]).map(drop);
                };
                write!(
                    stream,
                    "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n",
                    body.len()
                )?;
                headers
                    .iter()
                    .chain([&String::new()])
                    .try_for_each(|header| write!(stream, "{header}\r\n"))?;
                stream.write_all(if asked.line.starts_with("HEAD") { &[] } else { &body })
            });
        }
    });
    address
}
