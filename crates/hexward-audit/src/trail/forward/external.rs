//! Forwarding from a storage that several processes share. They take turns, so no record goes out twice for that.

use std::collections::BTreeSet;

use super::cursor::{Cursors, Mark};
use super::{Delivery, Failure, Round};
use crate::chain::{Head, Line};
use crate::config::Destination;
use crate::store::external::PAGE;
use crate::{Archive, AuditError, External, Trail};

impl Trail {
    /// As [`forward`](Self::forward), for the chains in `external`. `archive` is of the same storage.
    pub fn forward_external(
        &self,
        external: &External,
        archive: &dyn Archive,
    ) -> Result<Vec<Delivery>, AuditError> {
        if self.config.destinations.is_empty() {
            return Ok(Vec::new());
        }
        let heads: Vec<Head> = external.heads(archive)?.into_iter().map(|(stored, _)| stored.head).collect();
        Ok(self.to_each_destination(&|destination, delivery| {
            self.take_turn(destination, (external, archive), &heads, delivery)
        }))
    }

    fn take_turn(
        &self,
        destination: &Destination,
        (external, archive): (&External, &dyn Archive),
        heads: &[Head],
        delivery: &mut Delivery,
    ) -> Result<(), Failure> {
        let (name, seen) = (Cursors::name(destination), Cursors::load_external(archive, destination)?);
        if heads.iter().all(|head| head.seq == 0 || seen.have_passed(head)) || !archive.take_turn(&name)? {
            return Ok(());
        }
        let mut deliver = || {
            // Another may have moved them on before this turn began.
            let mut round = Round::new(
                self,
                destination,
                external.key(),
                Cursors::load_external(archive, destination)?,
                delivery,
            );
            let outcome = round.run_external(external, archive);
            outcome.and(round.cursors.save().map_err(Failure::from))
        };
        let outcome = deliver();
        outcome.and(archive.end_turn(&name).map_err(Failure::from))
    }
}

impl<'a> Round<'a> {
    /// The heads are read in this turn, so that no cursor is ahead of them.
    fn run_external(&mut self, external: &'a External, archive: &dyn Archive) -> Result<(), Failure> {
        self.external = Some(external);
        let heads = external.heads(archive)?;
        let chains: BTreeSet<String> =
            heads.iter().map(|(stored, _)| stored.head.session_id.clone()).collect();
        self.cursors.keep_only(&chains);
        for (stored, _) in &heads {
            self.forward_external_chain(external, &stored.head)?;
        }
        self.send()
    }

    fn forward_external_chain(&mut self, external: &External, head: &Head) -> Result<(), Failure> {
        let (chain, mut mark) = (head.session_id.as_str(), self.mark_of(head));
        if mark.link() == head.link() {
            return Ok(());
        }
        self.head = Some(head.clone());
        let follows = |(_, line): &(u64, String)| {
            Line::parse(line.as_bytes()).is_some_and(|line| line.follows(mark.link()))
        };
        if mark.seq > 0 && !external.lines(chain, mark.seq, 1)?.first().is_some_and(follows) {
            self.note_in_ledger(&super::discontinued(chain, mark))?;
            mark = Mark::start(head);
            self.cursors.set(chain.to_owned(), mark);
        }
        let mut after = mark.seq;
        while after < head.seq {
            let page = external.lines(chain, after, PAGE)?;
            after = page.last().map_or(head.seq, |(seq, _)| *seq);
            for (_, line) in page.iter().filter(|(seq, _)| *seq <= head.seq) {
                self.offer(chain, &mut mark, line.as_bytes())?;
            }
        }
        self.close_chain(head, mark)
    }
}
