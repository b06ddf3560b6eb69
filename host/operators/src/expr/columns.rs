//! Tests all rows of a batch, a node and a column at a time.
//!
//! A kernel decides only the rows whose fields have the types that it knows. The others are left to [`Node::test`].

use std::ops::Range;

use wasmill_core::batch::{Batch, FieldColumn};
use wasmill_core::json::Fixed;
use wasmill_core::key::are_same;

use super::node::Node;
use super::typed::{self, Fit, Typed};

/// For each of `rows`, whether `node` holds, unless that is left open. It is never decided for a row where the
/// node is null or fails.
pub fn test(node: &Node, batch: &Batch, rows: Range<usize>) -> Vec<Option<bool>> {
    match node {
        Node::Call(call) if let (Some(Typed::Compare(answers)), [a, b]) = (call.typed, &*call.args) => {
            let [less, equal, greater] = answers;
            match (typed::number_field(a), typed::number_field(b)) {
                (Some((field, fit)), _) if let Some(bound) = typed::constant(b) => {
                    compare(batch.column(field), fit, rows, bound, answers)
                }
                (_, Some((field, fit))) if let Some(bound) = typed::constant(a) => {
                    compare(batch.column(field), fit, rows, bound, [greater, equal, less])
                }
                _ => rows.map(|row| typed::truth(node, &batch.row(row))).collect(),
            }
        }
        Node::IsText(field, wanted, if_equal, _) => {
            let column = batch.column(*field);
            let holds = |row| are_same(column.text(row), wanted) == *if_equal;
            rows.map(|row| column.get(row).is_plain_text().then(|| holds(row))).collect()
        }
        Node::Has(field) => {
            let column = batch.column(*field);
            rows.map(|row| Some(!column.get(row).is_missing())).collect()
        }
        Node::Not(inner) => test(inner, batch, rows).into_iter().map(|it| it.map(|holds| !holds)).collect(),
        Node::Logic(decisive, sides) => {
            let [a, b] = sides.each_ref().map(|side| test(side, batch, rows.clone()));
            let join = |(a, b)| {
                if (a == Some(*decisive)) | (b == Some(*decisive)) {
                    Some(*decisive)
                } else {
                    Option::and(a, b)
                }
            };
            a.into_iter().zip(b).map(join).collect()
        }
        _ => rows.map(|row| typed::truth(node, &batch.row(row))).collect(),
    }
}

/// `answers` are those for a lesser, an equal and a greater number than `bound`.
fn compare(
    column: FieldColumn<'_>,
    fit: Option<Fit>,
    rows: Range<usize>,
    bound: Fixed,
    answers: [bool; 3],
) -> Vec<Option<bool>> {
    let answer = |number: Fixed| answers[(number.order(bound) as i8 + 1) as usize];
    match fit {
        None => rows.map(|row| column.get(row).number().map(answer)).collect(),
        Some(fit) => rows.map(|row| fit.apply(column.get(row).number()?).map(answer)).collect(),
    }
}
