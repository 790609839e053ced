//! Gives a job one `AgentView` on several databases. It is opened for the one call, on descriptors of its
//! own, so it shares no lock with the connections that are kept.

use std::rc::Rc;

use shop_sql_rules::Source;
use shop_sql_sqlite::{
    error::Result,
    storage::{Broker, Files, Snapshot, on_snapshots},
};

use super::{
    copies,
    reader::{Errand, Reader},
    reading::{Origin, Reading},
};
use crate::agent::AgentView;

/// Only the first of `readers` can be `main`'s.
pub fn read_together<T>(
    readers: &mut [&mut Reader],
    call: Errand,
    mut job: impl FnMut(&Reading) -> Result<T>,
) -> Result<T> {
    for reader in readers.iter_mut().filter(|reader| reader.rules.policy.seals()) {
        reader.copy = Some(copies::current(
            reader.copy.take(),
            &reader.broker,
            &reader.rules,
            call.deadline,
            call.on_progress,
        )?);
    }
    let is_on_disk =
        |reader: &Reader| reader.copy.is_none() && matches!(reader.source, Source::File(_));
    let brokers: Vec<Broker> = readers
        .iter()
        .filter(|reader| is_on_disk(reader))
        .map(|reader| reader.broker.clone())
        .collect();
    on_snapshots(&brokers, readers[0].rules.read_limits(call.deadline, call.streams), |snapshots| {
        let mut on_disk = snapshots.iter();
        let mut named = Vec::new();
        for reader in readers.iter() {
            let name = reader.rules.policy.attached_as.as_deref().unwrap_or_default();
            named.push((name, files_of(reader, &mut on_disk)?));
        }
        let agent = AgentView::on_checked(&readers[0].rules, &named[0].1, &named[1..])?;
        let mut origins: Vec<Origin> =
            readers.iter().filter_map(|reader| reader.copy.as_ref()).map(Origin::Copy).collect();
        for (snapshot, broker) in snapshots.iter().zip(&brokers) {
            origins.push(Origin::File { snapshot, broker });
        }
        Reading { agent: &agent, origin: Origin::Several(origins) }.run(&mut job)
    })
}

fn files_of<'a>(
    reader: &Reader,
    on_disk: &mut impl Iterator<Item = &'a Snapshot>,
) -> Result<Rc<Files>> {
    Ok(match (&reader.copy, &reader.source) {
        (Some(copy), _) => Files::sealed_copy(copy.layers.clone()),
        (None, Source::Sample(bytes)) => Files::sample(bytes),
        (None, Source::File(_)) => on_disk.next().expect("each file has a snapshot").files(),
    })
}
