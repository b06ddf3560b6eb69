use fastrand::Rng;

use super::*;

type Owned = (Header, Vec<u8>, Vec<u8>, Vec<Field>);

fn owned(row: Row<'_>) -> Owned {
    assert_eq!(row.key, Key::new(row.key.bytes));
    (*row.header, row.key.bytes.to_vec(), row.value.to_vec(), row.fields.to_vec())
}

#[test]
fn batches_that_share_records_hold_what_lists_of_rows_would() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut batches: [(Batch, Vec<Owned>); 3] = Default::default();
        for step in 0..200 {
            batches.swap(0, rng.usize(..3));
            let [(batch, model), (other, others), _] = &mut batches;
            match rng.u8(..12) {
                0 => (batch.clear(), model.clear()).0,
                1 => (batch.truncate(model.len() / 2), model.truncate(model.len() / 2)).0,
                2 | 3 => batch.share(),
                4..7 => {
                    let rows: Vec<_> =
                        (0..others.len().min(20) as u32).filter(|_| rng.u8(..3) == 0).collect();
                    let fields = rng.bool().then_some(&[1, 1, 0][..]);
                    batch.extend(other, &rows, Projection { fields, port: Some(step), keys: None });
                    model.extend(rows.iter().map(|&row| {
                        let (header, key, value, own) = others[row as usize].clone();
                        let own =
                            fields.map_or(own.clone(), |fields| fields.iter().map(|&at| own[at]).collect());
                        (Header { port: step, ..header }, key, value, own)
                    }));
                }
                _ => {
                    // Small records are copied, and large ones shared.
                    let longest = if seed % 2 == 0 { 6 } else { 4 * LEAST_SHARED_BYTES };
                    let [key, value] = [40, longest].map(|most| vec![rng.u8(..); rng.usize(..most)]);
                    let fields = vec![Field::new(step.into(), rng.u32(..)); rng.usize(2..5)];
                    let header = &Header::new(Origin { place: 1, position: step.into() });
                    let row = Row { header, key: Key::new(&key), value: &value, fields: &fields };
                    batch.push_row(row);
                    model.push(owned(row));
                }
            }
            for (batch, model) in &batches {
                assert_eq!(batch.rows().map(owned).collect::<Vec<_>>(), *model, "seed {seed}, step {step}");
                assert_eq!(batch.bytes, model.iter().map(|row| row.2.len()).sum::<usize>());
            }
        }
    }
}

#[test]
fn a_few_records_do_not_keep_a_large_buffer_alive() {
    let mut read = Batch::default();
    (0..100).for_each(|_| read.push(Header::new(Origin::NONE), &[b'x'; 100]));
    read.share();
    let kept = |rows: &[u32]| {
        let mut kept = Batch::default();
        kept.extend(&read, rows, Projection::default());
        kept.share();
        kept.buffers().map(<[u8]>::len).sum::<usize>()
    };
    assert_eq!((kept(&[3, 70]), kept(&Vec::from_iter(0..50))), (200 + PADDING, 10_000 + PADDING));
}

#[test]
fn a_row_from_each_of_many_batches_does_not_fill_one() {
    let mut gathered = Batch::default();
    for _ in 0..10 * MOST_BUFFERS {
        let mut read = Batch::default();
        (0..100).for_each(|_| read.push(Header::new(Origin::NONE), &[b'x'; 100]));
        read.share();
        gathered.extend(&read, &[7], Projection::default());
        assert!(!gathered.is_full(1024), "after {} rows", gathered.len());
    }
}
