//! CSV as spreadsheets and databases export it.

use wasmill_tests::json;

use crate::{KEEP_ERRORS, printing, read};

#[test]
fn dialects_are_detected() {
    let expected =
        [json!({"id": "007", "item": "tea", "price": 1.5}), json!({"id": "12", "item": "jam", "price": 20})];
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
        ("in.csv", "Printed,2024-03-01,\nid,item,price\n007,tea,1.5\n12,jam,20\n"),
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
fn words_for_a_missing_value_are_null_among_numbers_and_times() {
    let text = "country,sales,note,day\nNA,NA,NULL,N/A\nDE,1,,2024-03-01\n";
    for (keys, expected) in [
        ("", json!({"country": "NA", "sales": null, "note": "NULL", "day": null})),
        (
            "columns = { sales = 'text' }",
            json!({"country": "NA", "sales": "NA", "note": "NULL", "day": null}),
        ),
        ("null = ['NULL']", json!({"country": "NA", "sales": "NA", "note": null, "day": "N/A"})),
    ] {
        assert_eq!(read("in.csv", text, keys).succeeds().rows()[0], expected, "{keys}");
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

#[test]
fn the_first_row_is_the_header_whatever_its_cells_are() {
    for (text, expected) in [
        (",tree,age\nx,ash,NA\ny,fir,9\n", json!({"column_1": "x", "tree": "ash", "age": null})),
        ("id,,kind\nx,ash,old\ny,fir,new\n", json!({"id": "x", "column_2": "ash", "kind": "old"})),
        ("id,,age\nx,ash,old\ny,fir,9\n", json!({"id": "x", "column_2": "ash", "age": "old"})),
        ("id,,\nx,1,2\ny,3,4\n", json!({"id": "x", "column_2": 1, "column_3": 2})),
        ("0,1\n5,6\n7,8\n", json!({"0": 5, "1": 6})),
        ("site,2023-11,2023-12\nx,1,2\ny,3,4\n", json!({"site": "x", "2023-11": 1, "2023-12": 2})),
        ("site,2024-03-01\nx,1\ny,3\n", json!({"site": "x", "2024-03-01": 1})),
        ("size,38,40\nx,40,38\ny,3,4\n", json!({"size": "x", "38": 40, "40": 38})),
        ("PAR1,BZh9\n1,2\n3,4\n", json!({"PAR1": 1, "BZh9": 2})),
        ("BZh9\n1\n3\n", json!({"BZh9": 1})),
    ] {
        let rows = read("in.csv", text, "").succeeds().rows();
        assert_eq!((&rows[0], rows.len()), (&expected, 2), "{text}");
    }
    read("in.csv", "town,land\nGraz,AT,east\nBonn,DE,west\n", "")
        .exits(1)
        .says(&["line 2", "number of cells"]);
    read("in.csv", "ann,2024-03-01\nbob,2024-03-02\n", "").exits(1).says(&["no header"]);
}

#[test]
fn a_title_above_a_table_of_words_is_skipped() {
    for title in [
        "Staff list\n",
        "Staff\n\n",
        "Staff list,,\n",
        "# staff\n# of the firm\n",
        "Staff list,,\n,,\nHR,,\n",
    ] {
        let rows = read("in.csv", format!("{title}who,town,role\nann,Graz,cook\n"), "").succeeds().rows();
        assert_eq!(rows, [json!({"who": "ann", "town": "Graz", "role": "cook"})], "{title}");
    }
}

#[test]
fn a_table_of_one_column_may_have_other_delimiters_in_its_cells() {
    for cells in [["oak", "ash|elm", "fir|yew"], ["oak", "ash", "fir;yew"], ["oak;ash", "elm", "fir"]] {
        let rows = read("in.csv", format!("trees\n{}\n", cells.join("\n")), "").succeeds().rows();
        assert_eq!(rows, cells.map(|cell| json!({"trees": cell})));
    }
    let unclear = "trees\noak;ash\nfir;yew\n";
    read("in.csv", unclear, "").exits(1).says(&["`header_line`", "`delimiter`"]);
    for keys in
        ["columns = ['trees']", "delimiter = ',', header_line = 1", "header_line = 1", "delimiter = '|'"]
    {
        assert_eq!(read("in.csv", unclear, keys).succeeds().rows()[0], json!({"trees": "oak;ash"}), "{keys}");
    }
}

#[test]
fn rows_follow_the_header_of_the_export_that_they_came_from() {
    let text = "site,n,cost\nx,1,10\nCOST,site,N\n20,y,2\n\u{feff}cost,n,tax\n5,3,4\n";
    let expected = [
        json!({"site": "x", "n": 1, "cost": 10}),
        json!({"site": "y", "n": 2, "COST": 20}),
        json!({"cost": 5, "n": 3, "tax": 4}),
    ];
    assert_eq!(read("in.csv", text, "columns = ['n']").succeeds().rows(), expected);
    let unclear = "voter,oak,ash\nann,ash,oak\n";
    read("in.csv", unclear, "").exits(1).says(&["line 2", "`header`"]);
    let rows = read("in.csv", unclear, "header = ['v', 'a', 'b'], header_line = 1").succeeds().rows();
    assert_eq!(rows, [json!({"v": "ann", "a": "ash", "b": "oak"})]);
}

#[test]
fn the_closest_name_is_taken_and_a_tie_is_refused() {
    let keys = "columns = ['net_gain']";
    for header in ["Net Gain %,NET_GAIN,Net Gain", "Net Gain %,Net Gain,x", "NET_GAIN,net_gain,x"] {
        assert_eq!(read("in.csv", format!("{header}\n1,2,3\n"), keys).succeeds().rows()[0]["net_gain"], 2);
    }
    read("in.csv", "Net Gain %,Net Gain $\n1,2\n", keys).exits(1).says(&["`Net Gain %` or `Net Gain $`"]);
}

#[test]
fn quotes_in_tab_separated_text_enclose_cells_only_if_all_of_them_can() {
    let notes = |cells: &[&str], keys| {
        let text: String = cells.iter().map(|cell| format!("1\t{cell}\n")).collect();
        let rows = read("in.tsv", format!("n\tnote\n{text}"), keys).succeeds().rows();
        rows.iter().map(|row| row["note"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    for cells in [["\"whole\"", "\"half\" quoted", "x"], ["\"open", "nail", "pipe 2\""], ["x", "y", "\"open"]]
    {
        assert_eq!(notes(&cells, ""), cells);
    }
    assert_eq!(notes(&["\"a \"\"b\"\"\"", "\"c\nd\"", "\"e\tf\""], ""), ["a \"b\"", "c\nd", "e\tf"]);
    assert_eq!(notes(&["\"a\n1\tb\""], "quoted = true"), ["a\n1\tb"]);
    let late = [&["x"; 300][..], &["\"open", "pipe 2\""]].concat();
    assert_eq!(notes(&late, ""), late);
}
