//! What the host and a guest send each other.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use hexward_protocol::guest::mux::{Multiplexer, Port};
use hexward_protocol::guest::{Order, Report};
use hexward_protocol::vm::wire::{Change, LONGEST_PATH, Reply, Request, receive_content, receive_note};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a socket takes without a reader.
const LONGEST_INPUT: usize = 16 << 10;

pub fn check_connection(bytes: &[u8]) {
    let bytes = &bytes[..bytes.len().min(LONGEST_INPUT)];
    let piece = (bytes.len() / 16).max(1);
    assert_eq!(received::<Report>(bytes, LONGEST_INPUT), received::<Report>(bytes, piece));
    assert_eq!(received::<Order>(bytes, LONGEST_INPUT), received::<Order>(bytes, piece));
}

/// The messages, what reached channel 1, and whether the protocol was broken.
fn received<T: Serialize + DeserializeOwned>(bytes: &[u8], piece: usize) -> (Vec<String>, Vec<u8>, bool) {
    let ((mut peer, socket), (mut output, sink)) = (pair(), pair());
    let mut mux = Multiplexer::new(socket.into()).expect("a socket is taken over");
    mux.join(1, Port::socket(sink.into()).expect("a socket is taken over"));
    let mut messages = Vec::new();
    let outcome: io::Result<()> = bytes.chunks(piece).try_for_each(|piece| {
        peer.write_all(piece).expect("the socket has room");
        mux.transfer()?;
        while let Some(message) = mux.take::<T>()? {
            messages.push(written_back(&message));
        }
        Ok(())
    });
    assert!(mux.open_channels() <= 1, "the peer opened a channel by itself");
    drop(mux);
    let mut carried = Vec::new();
    output.read_to_end(&mut carried).expect("the channel has ended");
    (messages, carried, outcome.is_err())
}

fn pair() -> (UnixStream, UnixStream) {
    UnixStream::pair().expect("a socket pair can be made")
}

fn written_back<T: Serialize + DeserializeOwned>(message: &T) -> String {
    let text = serde_json::to_string(message).expect("a message can be written");
    let again: T = serde_json::from_str(&text).expect("a message reads back");
    assert_eq!(serde_json::to_string(&again).ok().as_ref(), Some(&text));
    text
}

pub fn check_files(bytes: &[u8]) {
    if let Ok(request) = receive_note::<Request>(&mut &*bytes) {
        written_back(&request);
    }
    let mut rest = bytes;
    let Ok(list) = changes(&mut rest) else { return };
    if let Ok(reply) = receive_note::<Reply>(&mut rest) {
        written_back(&reply);
    }
    let mut sent = Vec::new();
    for (change, content) in &list {
        assert!(change.path.as_os_str().len() <= LONGEST_PATH);
        change.send(&mut &content[..], &mut sent).expect("a change can be written");
    }
    Change::send_end(&mut sent).expect("a list can be ended");
    assert_eq!(changes(&mut &sent[..]).expect("a list reads back"), list);
    assert!(changes(&mut &sent[..sent.len() - 1]).is_err(), "a list that broke off passed for a whole one");
}

fn changes(from: &mut &[u8]) -> io::Result<Vec<(Change, Vec<u8>)>> {
    let mut list = Vec::new();
    while let Some(change) = Change::receive(from)? {
        let mut content = Vec::new();
        receive_content(from, |chunk| content.write_all(chunk))?;
        list.push((change, content));
    }
    Ok(list)
}
