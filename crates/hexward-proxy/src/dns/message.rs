//! As much of a DNS message (RFC 1035) as it takes to answer one question.

use std::net::Ipv4Addr;

use hexward_core::net::HostName;

const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];
const MAX_LABEL: u8 = 63;

/// A question to the resolver.
pub struct Query<'a> {
    id: [u8; 2],
    question: &'a [u8],
    labels: Vec<&'a [u8]>,
}

/// What the resolver says to a [`Query`].
#[derive(Clone, Copy)]
pub enum Answer {
    /// The name has this address.
    Address(Ipv4Addr),
    /// The name has no record of that type.
    NoData,
    /// The name is not known, or not allowed.
    NoSuchName,
    /// The resolver failed.
    Failure,
}

impl<'a> Query<'a> {
    /// Reads a standard query with one question.
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let (&[id_high, id_low, 0..8, _, 0, 1, ..], body) = packet.split_first_chunk::<12>()? else {
            return None;
        };
        let mut labels = Vec::new();
        let mut rest = body;
        loop {
            let (&length, after) = rest.split_first().filter(|(length, _)| **length <= MAX_LABEL)?;
            let (label, after) = after.split_at_checked(length.into())?;
            rest = after;
            if label.is_empty() {
                break;
            }
            labels.push(label);
        }
        let question = body.get(..body.len() - rest.len() + TYPE_A_CLASS_IN.len())?;
        Some(Self { id: [id_high, id_low], question, labels })
    }

    /// The name that is asked for, if it can be a host's.
    pub fn name(&self) -> Option<HostName> {
        HostName::parse(std::str::from_utf8(&self.labels.join(&b'.')).ok()?).ok()
    }

    /// Whether it asks for an `A` record.
    pub fn wants_ipv4(&self) -> bool {
        self.question.ends_with(&TYPE_A_CLASS_IN)
    }

    /// The packet that gives this answer.
    pub fn reply(&self, answer: Answer) -> Vec<u8> {
        let (code, records) = match answer {
            Answer::Address(_) => (0, 1),
            Answer::NoData => (0, 0),
            Answer::Failure => (2, 0),
            Answer::NoSuchName => (3, 0),
        };
        // An authoritative response, with recursion desired and available.
        let mut reply =
            [&self.id[..], &[0x85, 0x80 | code, 0, 1, 0, records, 0, 0, 0, 0], self.question].concat();
        if let Answer::Address(address) = answer {
            // The question's name by a pointer, then type and class, a minute to live, and four bytes of data.
            reply.extend([0xc0, 12].iter().chain(&TYPE_A_CLASS_IN).chain(&[0, 0, 0, 60, 0, 4]));
            reply.extend(address.octets());
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"\x12\x34\x01\x00\x00\x01\0\0\0\0\0\0\x01A\x04test\0\x00\x01\x00\x01";

    #[test]
    fn a_cut_query_a_pointer_or_a_response_is_not_answered() {
        assert_eq!(Query::parse(QUERY).unwrap().name().unwrap().to_string(), "a.test");
        assert!((0..QUERY.len()).all(|length| Query::parse(&QUERY[..length]).is_none()));
        assert!(Query::parse(&[&QUERY[..12], b"\xc0\x0c\x00\x01\x00\x01"].concat()).is_none());
        assert!(Query::parse(&Query::parse(QUERY).unwrap().reply(Answer::NoData)).is_none());
    }
}
