//! A message from one partition to another.
//!
//! It is the format's version in a byte, a [`Head`], and rows. A row is a [`RowHead`], a start and an
//! end for each span, and then its key and value. All but those bytes are in postcard.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use wasmill_core::batch::{BadRecord, Batch, Field, Header, Origin, Row, RowKind};
use wasmill_core::key::Key;
use wasmill_core::source::Places;
use wasmill_core::time::{NO_TIME, Timestamp};

use super::pointer::ChannelStatus;

const FORMAT: u8 = 1;
const UNREADABLE: &str = "it is no message that this version can read";
/// By their numbers in a message. The next stands for a bad record, whose cause is in the key's place.
const KINDS: [RowKind; 4] = [RowKind::Insert, RowKind::Retract, RowKind::Partial, RowKind::Watermark];

/// One of the channels into a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ChannelId {
    /// Which of the links into the stage.
    pub link: usize,
    /// Which partition of the sending stage.
    pub sender: usize,
}

#[derive(Serialize, Deserialize)]
struct Head {
    channel_id: ChannelId,
    /// How the sender stands after the last row.
    after: ChannelStatus,
    /// The names behind the rows' origins.
    places: Vec<String>,
}

/// Its times and position are differences from the row before, which take a byte or two.
#[derive(Serialize, Deserialize)]
struct RowHead {
    kind: u8,
    port: u16,
    /// Counts from 1 in [`Head::places`].
    place: u32,
    steps: [i64; 3],
    spans: u32,
    key_len: u32,
    value_len: u32,
}

fn numbers(header: &Header) -> [i64; 3] {
    [header.time, header.watermark, header.origin.position as i64]
}

/// A message that is being filled.
#[derive(Default)]
pub(super) struct Draft {
    rows: Vec<u8>,
    places: Vec<u32>,
    last: [i64; 3],
}

impl Draft {
    pub fn byte_len(&self) -> usize {
        self.rows.len()
    }

    pub fn push(&mut self, row: Row<'_>) -> Result<()> {
        let kind =
            KINDS.iter().position(|&kind| kind == row.header.kind).context("a row is of no known kind")?;
        self.push_as(kind, row)
    }

    pub fn push_bad(&mut self, bad: &BadRecord) -> Result<()> {
        let key = Key { bytes: bad.cause.as_bytes(), ..Key::NONE };
        self.push_as(KINDS.len(), Row { header: &Header::new(bad.origin), key, value: &bad.raw, fields: &[] })
    }

    fn push_as(&mut self, kind: usize, Row { header, key, value, fields: spans }: Row<'_>) -> Result<()> {
        let place = match (header.origin.place, self.places.iter().rposition(|&it| it == header.origin.place))
        {
            (0, _) => 0,
            (_, Some(known)) => known + 1,
            (new, None) => {
                self.places.push(new);
                self.places.len()
            }
        };
        let now = numbers(header);
        let last = std::mem::replace(&mut self.last, numbers(header));
        let head = RowHead {
            kind: kind as u8,
            port: header.port,
            place: place as u32,
            steps: std::array::from_fn(|at| now[at].wrapping_sub(last[at])),
            spans: spans.len() as u32,
            key_len: key.bytes.len() as u32,
            value_len: value.len() as u32,
        };
        postcard::to_io(&head, &mut self.rows)?;
        for span in spans {
            postcard::to_io(&(span.start, span.end), &mut self.rows)?;
        }
        self.rows.extend_from_slice(key.bytes);
        self.rows.extend_from_slice(value);
        Ok(())
    }

    /// Gives the message, and starts a new one.
    pub fn finish(
        &mut self,
        channel_id: ChannelId,
        after: ChannelStatus,
        places: &Places,
    ) -> Result<Vec<u8>> {
        let name = |&place: &u32| {
            places.name(Origin { place, position: 0 }).as_deref().unwrap_or_default().to_owned()
        };
        let Self { rows, places, .. } = std::mem::take(self);
        let head = Head { channel_id, after, places: places.iter().map(name).collect() };
        let mut message = postcard::to_extend(&head, vec![FORMAT])?;
        message.extend_from_slice(&rows);
        Ok(message)
    }
}

/// A message that was read.
pub(super) struct Received {
    pub channel_id: ChannelId,
    pub after: ChannelStatus,
    /// At least one. The last has the watermark of `after`.
    pub batches: Vec<Batch>,
}

/// Reads messages into batches.
pub(super) struct Decoder {
    max_rows: usize,
    /// The number that each name has among this partition's places.
    known: HashMap<String, u32>,
}

fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).context(UNREADABLE)?;
    *bytes = rest;
    Ok(value)
}

impl Decoder {
    pub fn new(max_rows: usize) -> Self {
        Self { max_rows, known: HashMap::new() }
    }

    /// `blank` gives an empty batch for a channel.
    pub fn decode(
        &mut self,
        message: &[u8],
        places: &Places,
        blank: impl Fn(ChannelId) -> Batch,
    ) -> Result<Received> {
        let mut rest = message.strip_prefix(&[FORMAT]).context(UNREADABLE)?;
        let Head { channel_id, after, places: names } = take(&mut rest)?;
        let number = |name| *self.known.entry(name).or_insert_with_key(|name| places.add_partition(name));
        let places: Vec<_> = std::iter::once(0).chain(names.into_iter().map(number)).collect();
        let mut batches = Vec::new();
        let mut batch = blank(channel_id);
        let mut spans = Vec::new();
        let mut last: [i64; 3] = [0; 3];
        let mut met: Timestamp = NO_TIME;
        while !rest.is_empty() {
            if batch.is_full(self.max_rows) {
                batch.watermark = met;
                batches.push(std::mem::replace(&mut batch, blank(channel_id)));
            }
            let head: RowHead = take(&mut rest)?;
            spans.clear();
            for _ in 0..head.spans {
                let (start, end) = take(&mut rest)?;
                ensure!(start <= end && end <= head.value_len, UNREADABLE);
                spans.push(Field::new(start, end));
            }
            let key = rest.split_off(..head.key_len as usize).context(UNREADABLE)?;
            let value = rest.split_off(..head.value_len as usize).context(UNREADABLE)?;
            last = std::array::from_fn(|at| last[at].wrapping_add(head.steps[at]));
            let [time, watermark, position] = last;
            let place = *places.get(head.place as usize).context(UNREADABLE)?;
            let origin = Origin { place, position: position as u64 };
            let Some(&kind) = KINDS.get(usize::from(head.kind)) else {
                let cause = String::from_utf8_lossy(key).into_owned();
                batch.bad.push(BadRecord { raw: value.to_vec(), origin, cause });
                continue;
            };
            met = met.max(watermark);
            let header = Header { time, watermark, port: head.port, kind, ..Header::new(origin) };
            batch.push_row(Row { header: &header, key: Key::new(key), value, fields: &spans });
        }
        batch.watermark = after.watermark;
        batches.push(batch);
        Ok(Received { channel_id, after, batches })
    }
}

#[cfg(test)]
mod tests {
    use wasmill_core::time::END_OF_TIME;

    use super::*;
    use crate::cluster::pointer::SendState;

    const CHANNEL: ChannelId = ChannelId { link: 1, sender: 300 };
    const AFTER: ChannelStatus =
        ChannelStatus { watermark: END_OF_TIME, is_idle: true, send_state: SendState::Halted(7) };

    /// All that a row means, with its place by name.
    fn meaning(row: Row<'_>, places: &Places) -> String {
        let header = Header { origin: Origin { place: 0, ..row.header.origin }, ..*row.header };
        format!("{:?} {:?}", Row { header: &header, ..row }, places.name(row.header.origin))
    }

    fn sample(rng: &mut fastrand::Rng, places: &Places) -> (Batch, Vec<u8>) {
        let own = [0, places.add_partition("a/0"), places.add_partition("é/1")];
        let mut batch = Batch::default();
        let mut draft = Draft::default();
        let mut watermark = NO_TIME;
        for _ in 0..rng.usize(..40) {
            let time = rng.choice([NO_TIME, END_OF_TIME, rng.clone().i64(..), 5]).unwrap();
            watermark = watermark.max(time.saturating_sub(rng.i64(0..)));
            let origin = Origin { place: own[rng.usize(..3)], position: rng.u64(..) };
            let port = rng.u16(..);
            let kind = KINDS[rng.usize(..4)];
            let [key, value] =
                [9, 300].map(|most| (0..rng.usize(..most)).map(|_| rng.u8(..)).collect::<Vec<_>>());
            let spans = vec![Field::new(value.len() as u32 / 2, value.len() as u32); rng.usize(..3)];
            let header = Header { time, watermark, origin, order: 0, port, kind };
            batch.push_row(Row { header: &header, key: Key::new(&key), value: &value, fields: &spans });
        }
        batch.bad.push(BadRecord { raw: b"{".to_vec(), origin: Origin::NONE, cause: "no key".to_owned() });
        batch.rows().for_each(|row| draft.push(row).unwrap());
        draft.push_bad(&batch.bad[0]).unwrap();
        (batch, draft.finish(CHANNEL, AFTER, places).unwrap())
    }

    #[test]
    fn rows_come_out_as_they_went_in() {
        for seed in 0..200 {
            let here = Places::default();
            let there = Places::default();
            there.add_partition("other/0");
            let (sent, message) = sample(&mut fastrand::Rng::with_seed(seed), &here);
            let read = Decoder::new(7).decode(&message, &there, |_| Batch::default()).unwrap();
            let rows: Vec<_> =
                read.batches.iter().flat_map(Batch::rows).map(|row| meaning(row, &there)).collect();
            assert_eq!(rows, sent.rows().map(|row| meaning(row, &here)).collect::<Vec<_>>());
            assert_eq!(read.batches.iter().flat_map(|batch| batch.bad.clone()).collect::<Vec<_>>(), sent.bad);
            assert_eq!(
                (read.channel_id, read.after, read.batches.last().unwrap().watermark),
                (CHANNEL, AFTER, END_OF_TIME)
            );
        }
    }

    #[test]
    fn fuzz_a_damaged_message_is_refused_or_has_sound_rows() {
        let mut refused = 0;
        for seed in 0..2000 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let places = Places::default();
            let (_, mut message) = sample(rng, &places);
            let at = rng.usize(..message.len());
            if rng.bool() {
                message.truncate(at)
            } else {
                message[at] = rng.u8(..)
            }
            let Ok(read) = Decoder::new(7).decode(&message, &places, |_| Batch::default()) else {
                refused += 1;
                continue;
            };
            for row in read.batches.iter().flat_map(Batch::rows) {
                assert!(
                    row.fields
                        .iter()
                        .all(|span| row.value.get(span.start as usize..span.end as usize).is_some())
                );
            }
        }
        assert!(refused > 500);
    }
}
