//! A Neo4j cluster, simulated by a server that speaks just enough Bolt.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::*;

const RUN: u8 = 0x10;
const PULL: u8 = 0x3f;
const RESET: u8 = 0x0f;

/// A text of up to 255 bytes, in PackStream.
fn text(text: &str) -> Vec<u8> {
    [&[0xd0, text.len() as u8], text.as_bytes()].concat()
}

fn send(stream: &mut TcpStream, tag: u8, parts: &[&[u8]]) -> io::Result<()> {
    let body = [&[0xb1, tag], &parts.concat()[..]].concat();
    stream.write_all(&[&(body.len() as u16).to_be_bytes(), &body[..], &[0, 0]].concat())
}

fn receive(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let (mut message, mut length) = (Vec::new(), [0; 2]);
    while stream.read_exact(&mut length).map(|()| length != [0, 0])? {
        stream.take(u16::from_be_bytes(length).into()).read_to_end(&mut message)?;
    }
    Ok(message)
}

/// The server lists two members in its routing table, and refuses every write.
fn be_follower(mut stream: TcpStream) -> io::Result<()> {
    stream.read_exact(&mut [0; 20])?;
    stream.write_all(&[0, 0, 1, 4])?;
    let (mut members, mut has_failed) = (&[][..], false);
    loop {
        let message = receive(&mut stream)?;
        let mentions = |word| String::from_utf8_lossy(&message).contains(word);
        has_failed &= message[1] != RESET;
        match message[1] {
            _ if has_failed => stream.write_all(&[0, 2, 0xb0, 0x7e, 0, 0])?,
            RUN if mentions("CREATE") => {
                has_failed = true;
                let (code, reason) =
                    (text("Neo.ClientError.Cluster.NotALeader"), text("No write operations"));
                send(&mut stream, 0x7f, &[&[0xa2], &text("code"), &code, &text("message"), &reason])?;
            }
            RUN => {
                members = if mentions("getRoutingTable") { &["one:7687", "two:7687"] } else { &[] };
                send(&mut stream, 0x70, &[&[0xa1], &text("fields"), &[0x91], &text("address")])?;
            }
            PULL => {
                members.iter().try_for_each(|member| send(&mut stream, 0x71, &[&[0x91], &text(member)]))?;
                send(&mut stream, 0x70, &[&[0xa0]])?;
            }
            _ => send(&mut stream, 0x70, &[&[0xa0]])?,
        }
    }
}

#[test]
fn a_neo4j_cluster_is_refused_at_the_start_with_the_reason() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(|| be_follower(stream))));
    });
    for (scheme, cause) in [("neo4j", "is in a cluster"), ("bolt", "not its cluster's leader")] {
        let message = Home::offline().on(&format!("{scheme}://name:word@{address}")).fails(&["start"]);
        assert!(message.contains(cause) && message.contains("does not route"), "{message}");
    }
}
