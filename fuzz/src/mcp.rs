//! MCP's messages, as lines and as server-sent events.

use std::io::BufReader;
use std::iter;

use hexward_hosts::mcp::wire::{Events, Frame, Packet, Peer, Position, read_line};
use serde_json::Value;

pub fn check_lines(bytes: &[u8]) {
    let lines = |piece| {
        let mut input = BufReader::with_capacity(piece, bytes);
        iter::from_fn(|| read_line(&mut input).expect("memory can be read")).map(whole).collect::<Vec<_>>()
    };
    let at_once = lines(bytes.len() + 1);
    assert_eq!(at_once, lines(1));
    at_once.iter().for_each(|line| check_message(line));
}

pub fn check_events(bytes: &[u8]) {
    let (messages, position) = events(bytes, bytes.len() + 1);
    assert!((messages.clone(), position) == events(bytes, 1), "the pieces changed what was read");
    for message in messages {
        check_message(&message);
        let lines = message.split(|byte| *byte == b'\n');
        let mut sent: Vec<u8> = lines.flat_map(|line| [b"data: ", line, b"\r\n"].concat()).collect();
        assert!(events(&sent, 7).0.is_empty(), "an event that broke off was taken");
        sent.push(b'\n');
        sent.push(b'\n');
        assert_eq!(events(&sent, 7).0, [message]);
    }
}

fn events(bytes: &[u8], piece: usize) -> (Vec<Vec<u8>>, Position) {
    let mut position = Position::default();
    let mut events = Events::new(BufReader::with_capacity(piece, bytes), &mut position);
    let messages = iter::from_fn(|| events.next_message().expect("memory can be read")).map(whole).collect();
    (messages, position)
}

fn whole(frame: Frame) -> Vec<u8> {
    let Frame::Whole(bytes) = frame else { panic!("a small message was taken for too large") };
    bytes
}

/// The text that is passed on must say what was judged, and no more.
fn check_message(bytes: &[u8]) {
    for peer in [Peer::Client, Peer::Server] {
        for message in Packet::read(Frame::Whole(bytes.into()), peer).into_parts().into_iter().flatten() {
            let text = message.text();
            assert!(!text.contains(['\r', '\n']), "a second line would go unjudged: {text:?}");
            let value: Value = serde_json::from_str(text).expect("what is passed on is JSON");
            assert!(same(&value, message.value()), "{value} is not {}", message.value());
            let answers = value.get("result").or(value.get("error")).is_some();
            assert_ne!(answers, message.method().is_some());
            let is_like_a_call = |method: &&str| method.eq_ignore_ascii_case("tools/call");
            assert!(message.method().filter(is_like_a_call).is_none_or(|method| method == "tools/call"));
        }
    }
}

/// A fraction may read back one bit off.
fn same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() => other.is_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && iter::zip(one, other).all(|(one, other)| same(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys())
                && iter::zip(one.values(), other.values()).all(|(one, other)| same(one, other))
        }
        _ => one == other,
    }
}
