//! Calls functions with columns, as the host does.

use serde_json::Value;

use super::*;
use crate::testing::columns::typed;

/// Arguments from a JSON text for each row of each.
fn given(types: &[Type], columns: &[&[&str]]) -> Given {
    let column = |rows: &&[&str]| typed(&Vec::from_iter(rows.iter().copied().map(Some)));
    Given::new(&["a", "b"], types, columns[0].len(), columns.iter().map(column).collect())
}

fn shown(column: &Column, rows: usize) -> String {
    let mut json = Vec::new();
    for row in 0..rows {
        column.item(row).unwrap().write_json(&mut json);
        json.push(b' ');
    }
    String::from_utf8(json).unwrap().trim_end().to_owned()
}

const TEXT: Type = Type { kind: ValueKind::Text, is_nullable: true };

#[test]
fn types_come_from_the_signature() {
    use ValueKind::*;
    let found = types(|_: (&str, Option<u8>, f32, bool, Value, Vec<i64>)| Ok([(Some(1.5), Json(()))]));
    let [parameters, results] =
        found.map(|all| Vec::from_iter(all.iter().map(|it| (it.kind, it.is_nullable))));
    assert_eq!(
        parameters,
        [(Text, false), (Integer, true), (Float, false), (Boolean, false), (Any, false), (Any, false)]
    );
    assert_eq!(results, [(Float, true), (Any, false)]);
}

#[test]
fn text_with_escapes_and_zero_bytes_is_borrowed_and_returned() {
    let given = given(&[TEXT], &[&[r#""a\n""#, "null", r#""\ud800""#, r#""\u0000""#]]);
    let returned = scalar(&given, |(text,): (Option<&str>,)| Ok(text));
    assert_eq!(shown(&returned.columns[0], 4), r#""a\n" null "" "\u0000""#);
    assert_eq!(returned.columns[0].kind, crate::column::Kind::Json);
    assert_eq!(returned.failures, [(2, "the argument `a` is not valid text".to_owned())]);
}

#[test]
fn a_number_that_does_not_fit_fails_its_row_alone() {
    let returned = scalar(&given(&[], &[&["1", "-1", "3"]]), |(n,): (u64,)| Ok(n << 62));
    assert_eq!(shown(&returned.columns[0], 3), "4611686018427387904 0 0");
    assert_eq!(returned.failures[0].1, "the argument `a`: invalid value: integer `-1`, expected u64");
    assert!(returned.failures[1].1.ends_with("beyond a 64-bit integer"));
}

#[test]
fn a_table_function_that_fails_half_way_leaves_no_rows() {
    let returned = table(&given(&[], &[&["2", "4", "0", "1"]]), |(n,): (i64,)| {
        Ok((0..n).map(|i| if i == 3 { Err("three") } else { Ok((i, (i != 1).then(|| i.to_string()))) }))
    });
    assert_eq!(returned.counts, [2, 0, 0, 1].map(u32::to_le_bytes).concat());
    assert_eq!(Vec::from_iter(returned.columns.iter().map(|it| shown(it, 3))), ["0 1 0", r#""0" null "0""#]);
    assert_eq!(returned.failures, [(1, "three".to_owned())]);
}

#[test]
fn accumulators_are_finite_and_merge_in_order() {
    let returned = aggregate(&given(&[], &[&["2.0", "0.0"]]), |(x,): (f64,)| Ok([x.recip()]));
    assert_eq!(returned.columns[0].text, "[0.5],null");
    assert_eq!(returned.failures, [(1, "inf is not a JSON number".to_owned())]);
    let join = |text: &mut String, later: String| {
        text.push_str(&later);
        Ok(())
    };
    let merged = |parts, finish| merge(parts, finish, join, |text| Ok(text.len())).unwrap();
    assert_eq!(
        [merged(r#"["a","b"]"#, false), merged(r#"["a","b"]"#, true), merged("[]", true)],
        ["\"ab\"", "2", "0"]
    );
}
