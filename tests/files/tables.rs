//! CSV as spreadsheets and databases export it.

use wasmill_tests::json;

use crate::{KEEP_ERRORS, printing, read};

#[test]
fn dialects_are_detected() {
    let expected =
        [json!({"id": "007", "item": "tea", "price": 1.5}), json!({"id": 12, "item": "jam", "price": 20})];
    for (name, text) in [
        ("in.csv", "id,item,price\n007,tea,1.5\n12,jam,20\n"),
        ("in.csv", "id;item;price\n007;tea;1,5\n12;jam;20\n"),
        ("in.csv", "id;item;price\n007;tea;1.5\n12;jam;20\n"),
        ("in.csv", "id\titem\tprice\n007\ttea\t1.5\n12\tjam\t20\n"),
        ("in.tsv", "id\titem\tprice\n007\ttea\t1.5\n12\tjam\t20\n"),
        ("in.csv", "id|item|price\n007|tea|1.5\n12|jam|20\n"),
        ("in.csv", "sep=;\nid;item;price\n007;tea;1,5\n12;jam;20\n"),
        ("in.csv", "\"id\",\"item\",\"price\"\n\"007\",\"tea\",\"1.5\"\n\"12\",\"jam\",\"20\"\n"),
        ("in.csv", " id , item , price \n007, tea, 1.5\n12, jam, 20\n"),
        ("in.csv", "id,item,price,\n007,tea,1.5,\n12,jam,20,\n"),
        ("in.csv", "id,item,price\n,,\n007,tea,1.5\n\n,,\n12,jam,20\n,,\n"),
        ("in.csv", "id,item,price\n007,tea,1.5\nid,item,price\n12,jam,20\n"),
        ("in.csv", "Sales, March 2024\n\nid,item,price\n007,tea,1.5\n12,jam,20\n"),
        ("in.csv", "Sales;;\nPrinted 2024-03-01;;\n;;\nid;item;price\n007;tea;1,5\n12;jam;20\n"),
    ] {
        assert_eq!(read(name, text, "").succeeds().rows(), expected, "{text}");
    }
}

#[test]
fn a_quoted_cell_holds_anything_and_lines_are_still_counted() {
    let project = printing("type = 'file', path = 'in.csv'");
    project.write("in.csv", "n,note\n1,\"a, \"\"b\"\"\r\n\r\nc\"\n2,x,y\n3,\"open\n4,5\" nail\n");
    let rows = project.run(&[KEEP_ERRORS]).succeeds().rows();
    assert_eq!(rows, [json!({"n": 1, "note": "a, \"b\"\r\n\r\nc"}), json!({"n": 4, "note": "5\" nail"})]);
    let errors = project.rows("errors");
    let places: Vec<_> = errors.iter().map(|error| json!([error["line"], error["raw"]])).collect();
    assert_eq!(places, [json!([5, "2,x,y"]), json!([6, "3,\"open"])]);
}

#[test]
fn header_names_match_in_any_case_and_spacing() {
    let project = printing("type = 'file', path = 'in.csv', time = { field = 'sold_at' }");
    let totals = "operators.totals={ type = 'window', input = 'in', key = 'shop', \
                  window = { type = 'tumbling', size = '1d' }, aggregate = { total = 'sum(unit_price)' } }";
    for header in ["shop,sold_at,unit_price", "SHOP, Sold At ,Unit Price", "Shop,soldAt,unit-price"] {
        project.write("in.csv", format!("{header}\nA,2024-03-01,2\nA,2024-03-01,NA\nA,2024-03-01,3\n"));
        let rows = project.run(&[totals, "sinks.out.input=totals"]).succeeds().rows();
        assert_eq!(
            (rows.len(), &rows[0]["shop"], &rows[0]["total"]),
            (1, &json!("A"), &json!(5)),
            "{header}"
        );
    }
}

#[test]
fn missing_values_are_null_unless_the_manifest_says_otherwise() {
    let text = "country,sales,note\nNA,,NULL\n";
    for (keys, expected) in [
        ("", json!({"country": null, "sales": null, "note": null})),
        ("columns = { country = 'text' }", json!({"country": "NA", "sales": null, "note": null})),
        ("null = ['NULL']", json!({"country": "NA", "sales": null, "note": null})),
    ] {
        assert_eq!(read("in.csv", text, keys).succeeds().rows(), [expected], "{keys}");
    }
}

#[test]
fn declared_types_are_kept_to() {
    let keys = "columns = { zip = 'text', n = 'integer', ok = 'boolean', tags = 'json' }";
    let rows = read("in.csv", "Zip,n,ok,tags\n10115,007,yes,\"[1,2]\"\n", keys).succeeds().rows();
    assert_eq!(rows, [json!({"zip": "10115", "n": 7, "ok": true, "tags": [1, 2]})]);
    read("in.csv", "zip,n,ok,tags\n1,2.5,no,1\n", keys).exits(1).says(&["line 2", "column `n`", "integer"]);
    read("in.csv", "zap,n,ok,tags\n1,2,no,1\n", keys).exits(1).says(&["`zip`", "did you mean `zap`"]);
}

#[test]
fn a_number_with_two_readings_needs_a_setting() {
    let text = "item;price\ntea;1.234\n";
    read("in.csv", text, "").exits(1).says(&["line 2", "1.234", "`decimal`"]);
    assert_eq!(read("in.csv", text, "decimal = ','").succeeds().rows()[0]["price"], 1234);
    assert_eq!(read("in.csv", text, "decimal = '.'").succeeds().rows()[0]["price"], 1.234);
    assert_eq!(read("in.csv", format!("{text}jam;1.234,5\n"), "").succeeds().rows()[0]["price"], 1234);
}

#[test]
fn a_table_with_no_header_needs_names() {
    let text = "1,tea\n2,jam\n";
    read("in.csv", text, "").exits(1).says(&["no header", "`header = "]);
    let rows = read("in.csv", text, "header = ['n', 'item']").succeeds().rows();
    assert_eq!(rows, [json!({"n": 1, "item": "tea"}), json!({"n": 2, "item": "jam"})]);
    assert_eq!(read("in.csv", text, "header_line = 1").succeeds().rows(), [json!({"1": 2, "tea": "jam"})]);
}

#[test]
fn each_file_of_a_folder_has_its_own_dialect() {
    let project = printing("type = 'file', path = 'in'");
    project
        .write("in/a.csv", "n,price\n1,0.5\n")
        .write("in/b.csv", "price;n\n1,5;2\n")
        .write("in/c.csv", "n,price\n");
    assert_eq!(
        project.run(&[]).succeeds().rows(),
        [json!({"n": 1, "price": 0.5}), json!({"n": 2, "price": 1.5})]
    );
}

#[test]
fn a_title_as_wide_as_the_table_is_told_by_names_or_asked_about() {
    let by_name =
        ["operators.some={ type = 'filter', input = 'in', where = 'n > 0' }", "sinks.out.input=some"];
    let project = printing("type = 'file', path = 'in.csv'");
    for title in ["Sales,March", "Printed,2024-03-01", "# by ann, for bob"] {
        project.write("in.csv", format!("{title}\nk,n\na,1\nb,2\n"));
        let rows = project.run(&by_name).succeeds().says(&["the header is taken from line 2"]).rows();
        assert_eq!(rows, [json!({"k": "a", "n": 1}), json!({"k": "b", "n": 2})], "{title}");
    }
    assert_eq!(project.run(&[]).succeeds().rows().len(), 2);
    read("in.csv", "Sales,March\nk,n\na,1\nb,2\n", "").succeeds().says(&["warning", "`header_line = 2`"]);
    read("in.csv", "Printed,2024-03-01\nk,n\na,1\n", "").exits(1).says(&["`header_line`"]);
    assert!(!read("in.csv", "k,n\na,NA\nb,2\n", "").succeeds().stderr.contains("warning"));
}

#[test]
fn commas_in_numbers_need_a_setting_unless_the_delimiter_is_a_semicolon() {
    for (text, decimal, expected) in
        [("k\tn\na\t1,5\n", ",", json!(1.5)), ("k,n\na,\"1,234\"\n", ".", json!(1234))]
    {
        assert!(
            read("in.csv", text, "").succeeds().says(&["read as text", "`decimal`"]).rows()[0]["n"]
                .is_string()
        );
        assert_eq!(
            read("in.csv", text, &format!("decimal = '{decimal}'")).succeeds().rows()[0]["n"],
            expected
        );
    }
}
