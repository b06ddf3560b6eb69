//! Values that stored state depends on. The hashes were worked out with the C library of xxHash.

use crate::key::{Key, KeyGroups};
use crate::state::Table;
use crate::time::TimeDomain;

#[test]
fn the_hash_and_group_of_a_key_never_change() {
    let long = |length| format!("\"{}\"", "x".repeat(length));
    for (key, hash, of_default, of_seven) in [
        ("", 0x2d06_8005_38d3_94c2, 180, 1),
        ("7", 0x06ee_d105_b822_85fa, 27, 0),
        (r#""é""#, 0xe4c5_67bf_8657_0ced, 915, 6),
        (r#""N14228""#, 0x5fea_6c7a_7176_51e8, 383, 2),
        (r#"["EWR",9007199254740993]"#, 0xc922_7680_5c90_afe1, 804, 5),
        (&long(200), 0xa46e_2120_fc7f_0c0b, 657, 4),
        (&long(2000), 0x588d_fa6a_2ebf_7159, 354, 2),
    ] {
        let key = Key::new(key.as_bytes());
        assert_eq!(
            (key.hash, KeyGroups::DEFAULT.of(key), KeyGroups(7).of(key)),
            (hash, of_default, of_seven)
        );
    }
}

#[test]
fn the_id_of_a_table_never_changes() {
    for (name, id) in [("count", 0x9161_c4f0), ("windows", 0xf6be_2ba8), ("é", 0xecf1_0cb2)] {
        assert_eq!((Table::point(name), Table::ordered(name)), (Table(id), Table(id + 1)));
    }
    assert_eq!([TimeDomain::Event, TimeDomain::Processing].map(Table::timers), [Table(0), Table(2)]);
}
