use bigdecimal::{BigDecimal, RoundingMode};
use wasmill_core::batch::{Header, Origin};
use wasmill_core::json::Scanner;
use wasmill_core::key::Key;

use super::*;

const RECORD: &str = r#"{"n":7,"zero":0,"x":2.50,"big":9007199254740993,"id":18446744073709551615,
    "s":"H\u00e9 there","t":"left","none":null,"yes":true,"type":"click","has(":1,"a b":3,"a.b":4,
    "long":1234567890.123456789012,"huge":170141183460469231731687303715884105733,"vast":1e999999999,
    "early":"2024-03-31T00:59:00.5Z","later":"2024-03-31T00:59:00.55Z","odd":[1E+2,-0,{"z":1.10,"a":null}],
    "user":{"name":"ann","e-mail":"a@b","v.1":{"w":5}},"tags":["a", "b"],"items":[{"price":3},{"price":4.5}]}"#;

fn run(text: &str) -> Result<String, String> {
    let mut input = Input::default();
    let expression = Expression::compile(text, &mut input)?;
    let mut scanner = Scanner::new(&input.fields);
    let mut evaluate = || {
        let fields = scanner.scan(RECORD.as_bytes()).unwrap();
        let row =
            Row { header: &Header::new(Origin::NONE), key: Key::NONE, value: RECORD.as_bytes(), fields };
        let mut out = Vec::new();
        expression.write(row, &Ahead::default(), &mut out).map(|()| String::from_utf8(out).unwrap())
    };
    // The scanner types the fields once it has seen a few such records.
    let untyped = evaluate();
    (0..6).for_each(|_| assert_eq!(evaluate(), untyped, "{text}"));
    untyped
}

#[track_caller]
fn gives(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(run(text).as_deref(), Ok(*expected), "{text}");
    }
}

#[track_caller]
fn fails(cases: &[(&str, &str)]) {
    for (text, cause) in cases {
        let outcome = run(text);
        assert!(outcome.as_ref().is_err_and(|message| message.contains(cause)), "{text}: {outcome:?}");
    }
}

#[test]
fn a_column_decides_only_what_each_row_would() {
    let values =
        ["1", "2", "2.0", "2.50", "-3", "1e0", "null", "true", r#""x""#, r#""\u0078""#, r#""y""#, r#""2""#];
    let mut batch = Batch::default();
    for a in values {
        batch.push(Header::new(Origin::NONE), format!(r#"{{"a":{a}}}"#).as_bytes());
        for b in values {
            batch.push(Header::new(Origin::NONE), format!(r#"{{"a":{a},"b":{b}}}"#).as_bytes());
        }
    }
    let simple = ["a < 2", "2.5 <= b", "a == 2", "b != 2", "a * 2 > b", "a == 'x'", "'x' != b", "has(b)"];
    let joined =
        simple.iter().flat_map(|a| simple.map(|b| [format!("{a} && {b}"), format!("!({a}) || {b}")]));
    for text in joined.flatten().chain(["a < 2 || b".to_owned()]) {
        let mut input = Input::default();
        let expression = Expression::compile(&text, &mut input).unwrap();
        let mut batch = batch.clone();
        Scanner::new(&input.fields).scan_batch(&mut batch, 0);
        let known = expression.test_columns(&batch, 1..batch.len());
        assert!(known.iter().any(Option::is_some), "{text}");
        for (row, known) in batch.rows().skip(1).zip(known).filter(|(_, known)| known.is_some()) {
            assert_eq!(
                expression.test(row, &Ahead::default()).ok(),
                known,
                "{text} of {}",
                row.value.escape_ascii()
            );
        }
    }
}

#[test]
fn typed_fields_give_what_any_others_do() {
    gives(&[
        ("n * x - 0.125 + n", "24.375"),
        ("big * big", "81129638414606699710187514626049"),
        ("x * 0", "0.00"),
        ("n * x >= 17.5 && x < n", "true"),
        (r#"t.upperAscii() + "-" + user["e-mail"].split("@")[1]"#, r#""LEFT-b""#),
        (r#"t + "\"" + s.lowerAscii()"#, r#""left\"hé there""#),
        (r#"t.split("t")[1]"#, r#""""#),
    ]);
    fails(&[(r#"t.split("e")[2]"#, "has no element 2"), ("t + n", "does not apply")]);
}

#[test]
fn arithmetic_is_exact() {
    gives(&[
        ("n / 2", "3.5"),
        ("1 / n > 0", "true"),
        ("(n + 1) / 2", "4"),
        ("n * x", "17.50"),
        (
            "[0.1 + 0.2, 19.99 * 3, 1.10 - 0.1, 10.00 / 4, 5 / 2.5, -1 / 8, 1e3 + 1]",
            "[0.3,59.97,1.00,2.50,2.0,-0.125,1001]",
        ),
        ("[1 / 3, 1 / 3 * 3, 1 / 3 + 1 / 6, 100 / 3 % 1 == 1 / 3]", "[0.3333333333333333,1,0.5,true]"),
        ("[int(1700000000999999999 / 1000000000), int(huge * 3 - 1) / 3 < huge]", "[1700000000,true]"),
        ("int((huge * 7 - 1) / 7) - huge", "-1"),
        ("1700000000999999999 / 7", "242857142999999999.857143"),
        ("9223372036854775807 + 1", "9223372036854775808"),
        ("-(-9223372036854775807 - 1)", "9223372036854775808"),
        ("huge == 170141183460469231731687303715884105734 || huge + 1 <= huge", "false"),
        ("long == 1234567890.123456789012 && long != 1234567890.123456789013", "true"),
        ("[2 * 1e300, 1e-300 / 4]", "[2e300,25e-302]"),
        (
            "[math.round(1.005, 2), math.round(-x), math.floor(-1 / 3, 1), math.sqrt(16)]",
            "[1.01,-3,-0.4,4.0]",
        ),
        ("[items.map(i, i.price * 0.1).sum(), sum([]), sum([1, none]), [2, x].max()]", "[0.75,0,1,2.50]"),
        ("n % 4", "3"),
        ("-n % 2.5", "-2.0"),
        ("n == 7.0 && n == 7u", "true"),
        ("big + 2", "9007199254740995"),
        ("big * 3 / 3", "9007199254740993"),
        ("big > 9007199254740992.0", "true"),
        ("big in [9007199254740992.0]", "false"),
        ("id == 18446744073709551614u", "false"),
        ("id % 10", "5"),
        ("[int(n / 2), math.round(x), math.floor(n), math.ceil(-x), int('12')]", "[3,3,7,-2,12]"),
        ("items.map(i, i.price / 2)", "[1.5,2.25]"),
        ("[n, 2.5, 3].sort()", "[2.5,3,7]"),
        ("items.sortBy(i, -i.price)[0].price", "4.5"),
        ("[n, 7.0, 1].distinct()", "[7,1]"),
        ("math.greatest(n, x) + math.abs(-1)", "8"),
    ]);
}

#[test]
fn overflow_and_division_by_zero_are_faults() {
    fails(&[
        ("vast > 1", "1e999999999 is not a number of at most 2,000 digits"),
        ("1e999999999", "at most 2,000 digits"),
        ("x * 1e1999 * 1e1999", "overflow"),
        ("x * 1e-1999", "overflow"),
        ("math.sqrt(-1)", "not a finite number"),
        ("n / zero", "division by zero"),
        ("x / 0.0", "division by zero"),
        ("n % zero", "division by zero"),
        ("items.all(i, i.price / zero > 1)", "division by zero"),
    ]);
}

#[test]
fn fields_are_reached_and_tested_whatever_their_names() {
    gives(&[
        (
            "[has(n), has(none), has(nope), has(user.name), has(nope.name), has(n.x)]",
            "[true,true,false,true,false,false]",
        ),
        ("this['a b'] + this['a.b'] + user['v.1'].w", "12"),
        ("[has(this['a b']), has(user['e-mail']), has(user['v.2']), 'n' in this]", "[true,true,false,true]"),
        ("has(nope) ? nope : type", r#""click""#),
        ("nope > 1 || n > 1", "true"),
        ("nope > 1 && n < 1", "false"),
        (r#"this["has("] + size('\'has(') + size(r'\') + size("""has(""") + (has (n) ? 1 : 0)"#, "12"),
        ("items.filter(n, has(n.price) && n.price > x).size() + n", "9"),
        ("items[1].price", "4.5"),
        ("user.map(name, name)", r#"["name","e-mail","v.1"]"#),
    ]);
}

#[test]
fn text_lists_and_objects() {
    gives(&[
        ("s == 'Hé there' && t != 'right' && 'left' == t", "true"),
        ("s.startsWith('Hé') && s.endsWith('re') && s.contains(' ') && s.matches('^H. t')", "true"),
        ("s.upperAscii() + string(size(s))", r#""Hé THERE8""#),
        ("s.split(' ')[1].substring(1)", r#""here""#),
        ("'b' in tags && t in ['left', 1] && tags == ['a', 'b'] && tags < 1 == 2 || yes", "true"),
        ("tags + [n]", r#"["a","b",7]"#),
        ("{'a': n, 'b': {'c': none}} == {'b': {'c': null}, 'a': 7.0}", "true"),
        ("tags.exists_one(tag, tag.matches('a')) ? type(s) : ''", r#""string""#),
    ]);
}

#[test]
fn text_is_cut_and_searched_by_code_points() {
    gives(&[
        (
            "[s.charAt(1), s.charAt(8), s.substring(1, 4), s.reverse(), ' a '.trim()]",
            r#"["é","","é t","ereht éH","a"]"#,
        ),
        (
            "[s.indexOf('e'), s.indexOf('e', 6), s.lastIndexOf('e'), s.lastIndexOf('e', 6), s.indexOf('q')]",
            "[5,7,7,5,-1]",
        ),
        ("[s.replace('e', '_'), s.replace('e', '', 1)]", r#"["Hé th_r_","Hé thre"]"#),
        (
            "['a,b,c'.split(',', 2), 'éab'.split(''), 'éab'.split('', 2), t.split('', 0)]",
            r#"[["a","b,c"],["é","a","b"],["é","ab"],[]]"#,
        ),
        ("tags.join('-') + tags.reverse().join()", r#""a-bba""#),
        (
            "'%s %d%% %.1f %.2e %x %b %s'.format([t, n, 0.25, 1234, 255, 5, [none, {'k': x}]])",
            r#""left 7% 0.3 1.23e+03 ff 101 [null, {k: 2.50}]""#,
        ),
        ("[[1, [2]], [3]].flatten() + [[1, [2]]].flatten(2).slice(1, 2)", "[1,[2],3,2]"),
        (
            "[bool('t'), int('-08'), double('1.10'), double(n), type(x), type(none)]",
            r#"[true,-8,1.10,7.0,"double","null_type"]"#,
        ),
        (
            "items.map(i, i.price > 3, {t: tags.map(tag, tag + string(i.price))})",
            r#"[{"left":["a4.5","b4.5"]}]"#,
        ),
    ]);
}

#[test]
fn a_value_that_only_passes_through_keeps_its_text() {
    gives(&[
        ("{'z': x, 'a': yes ? s : n}", r#"{"z":2.50,"a":"H\u00e9 there"}"#),
        ("odd.filter(each, true)", r#"[1E+2,-0,{"z":1.10,"a":null}]"#),
        (
            "[long, vast].map(each, {'z': each, 'a': 1.10})",
            r#"[{"z":1234567890.123456789012,"a":1.10},{"z":1e999999999,"a":1.10}]"#,
        ),
        (
            "[math.abs(long), math.least(n, x), [x, 2.5].distinct()[0], string(x)]",
            r#"[1234567890.123456789012,2.50,2.50,"2.50"]"#,
        ),
    ]);
}

#[test]
fn null_is_unknown_as_in_sql() {
    gives(&[
        (
            "[none > 1, !(none > 1), none != 'a', none == none, !(none in [1]), -none * 2]",
            "[null,null,null,null,null,null]",
        ),
        ("[none > 1 || yes, none > 1 && !yes, none > 1 || !yes, yes && none > 1]", "[true,false,null,null]"),
        (
            "[none == null, null != none, n != null, none + 1 == null, none in [1, null]]",
            "[true,false,true,true,true]",
        ),
        (
            "[none > 1 ? 1 : 2, none.trim(), none.price > 1, none.map(i, i), has(none.price)]",
            "[2,null,null,null,false]",
        ),
        (
            "[[1, none].filter(i, i > 0), [1, none].all(i, i > 0), [none, 2, 1].sort()]",
            "[[1],null,[1,2,null]]",
        ),
    ]);
}

#[test]
fn a_number_is_never_compared_with_text() {
    fails(&[
        ("n == t", "`==` compares a number with text, in `n` and `t`"),
        ("n != '7'", "`!=` compares a number with text, in `n`"),
        ("t >= 7", "`>=` compares a number with text, in `t`"),
        ("x in tags", "`in` compares a number with text, in `x` and `tags`"),
        ("t in [1, 2]", "`in` compares a number with text"),
        ("[n] == ['7']", "compares a number with text"),
    ]);
}

#[test]
fn text_in_rfc_3339_compares_as_the_instant_that_it_names() {
    gives(&[
        (
            "[early < later, early == '2024-03-31T00:59:00.500Z', early > '2024-03-31T01:59:00+01:00']",
            "[true,true,true]",
        ),
        ("['9999-12-31T23:59:59Z' < '9999-12-31T23:59:59.999Z', early > '2024-03-31']", "[true,true]"),
        ("[later, 'x', early].sort() == [early, later, 'x'] && [early, later].max() == later", "true"),
        ("later - early", r#""0.05s""#),
    ]);
}

#[test]
fn timestamps_and_durations() {
    gives(&[
        ("timestamp(early) + duration('1h30m')", r#""2024-03-31T02:29:00.500Z""#),
        ("[timestamp(later) - timestamp(early) < duration('51ms'), later > timestamp(early)]", "[true,true]"),
        (
            "[timestamp(early).getHours('Europe/Berlin'), (early + duration('1m')).getHours('Europe/Berlin')]",
            "[1,3]",
        ),
        (
            "[early.getFullYear(), early.getMonth(), early.getDate('-05:00'), early.getDayOfMonth()]",
            "[2024,2,30,30]",
        ),
        (
            "[early.getDayOfWeek(), early.getDayOfYear(), early.getMinutes('Asia/Kolkata'), later.getMilliseconds()]",
            "[0,90,29,550]",
        ),
        (
            "[duration('-1.5d').getHours(), duration('1h') / duration('40m'), duration('1m') * n / 2]",
            r#"[-36,1.5,"210s"]"#,
        ),
        (
            "[timestamp(1700000000), timestamp(1700000000123), int(timestamp(early))]",
            r#"["2023-11-14T22:13:20Z","2023-11-14T22:13:20.123Z",1711846740]"#,
        ),
        ("timestamp(1700000000000000001, {'unit': 'ns'})", r#""2023-11-14T22:13:20.000000001Z""#),
        ("timestamp('2024-07-01 12:00:00.000123', 'Europe/Berlin')", r#""2024-07-01T10:00:00.000123Z""#),
        ("timestamp('01/02/2024', {'format': '%d/%m/%Y'}) == timestamp('1 Feb 2024')", "true"),
        ("timestamp(early).format('%F %R%:z', 'America/New_York')", r#""2024-03-30 20:59-04:00""#),
    ]);
    fails(&[
        ("timestamp(t)", "\"left\" is no timestamp"),
        ("timestamp('01/02/2024')", "set `format`"),
        ("timestamp(early, {'unit': 'h'})", "`unit`"),
        ("timestamp(early, {'zone': 'UTC'})", "no setting `zone`"),
        ("early.getHours('Berlin')", "no time zone"),
        ("duration('5')", "not a duration"),
        ("timestamp(early) + duration('3000000d')", "outside the years"),
        ("timestamp(early) > n", "does not apply to a timestamp and a number"),
        ("timestamp(early) - n", "does not apply to a timestamp and a number"),
        ("'10' - '3'", "does not apply to text and text"),
    ]);
}

#[test]
fn a_sort_orders_texts_as_a_comparison_does() {
    gives(&[
        ("['100s', null, '90s'].sort()", r#"["90s","100s",null]"#),
        ("['2024-03-01 10:30', '2024-03-01 9:30'].sort()", r#"["2024-03-01 9:30","2024-03-01 10:30"]"#),
        ("['b', '90s', 'a'].sort()", r#"["90s","a","b"]"#),
    ]);
    fails(&[("['31/01/2024', '01/02/2024'].sort()", "no order as text")]);
}

#[test]
fn patterns_capture_and_their_classes_are_ascii() {
    gives(&[
        (
            r"['٣'.matches(r'\d'), '٣'.matches(r'[^\d]'), 'é'.matches(r'\w'), '\u00a0'.matches(r'\s')]",
            "[false,true,false,false]",
        ),
        (
            r"[s.matches(r'H\b'), 'é'.matches(r'^\pL$'), r'\d'.matches(r'^\\d$'), t.matches(t)]",
            "[true,true,true,true]",
        ),
        (
            r"[regex.extract(s, r' (\w+)'), regex.extract(s, 'e.'), regex.extract(s, 'q')]",
            r#"["there","er",null]"#,
        ),
        (r"regex.extractAll('a1 b22', r'\d+')", r#"["1","22"]"#),
        (r"regex.captures('GET /a', r'(?P<verb>\S+) (\S+)( .*)?')", r#"{"verb":"GET","2":"/a","3":null}"#),
        (r"regex.replace('a=1 b=2', r'(\w)=(\d)', r'\2$\1')", r#""1$a 2$b""#),
    ]);
}

#[test]
fn fields_that_must_be_numbers_are_noted() {
    let mut input = Input::default();
    let text = "[a * b, c + 1, d + e, f > 1.5, g < h, i == 1, (j + k) / 2, l - duration('1s'), m + 'x', math.abs(n)]";
    Expression::compile(text, &mut input).unwrap();
    assert_eq!(input.numbers, ["a", "b", "c", "j", "k", "n"]);
    let compared = input.uses.iter().filter(|(_, what)| matches!(what, wasmill_core::plan::Use::Compares));
    let compared: std::collections::BTreeSet<_> = compared.map(|(path, _)| path.as_str()).collect();
    assert_eq!(Vec::from_iter(compared), ["d", "e", "f", "g", "h", "j", "k"]);
}

#[test]
fn a_fault_names_its_cause_and_the_way_round() {
    fails(&[
        ("user.nmae == 'ann'", "did you mean `user.name`? (test for it with `has(user.nmae)`)"),
        ("this['c d'].trim()", "the fields seen are n, zero, x"),
        ("this['c d'].trim()", r#"`has(this["c d"])`"#),
        ("items[0].cost", "no field `cost`"),
        ("[1, t].sort()", "`sort` does not apply to a number and text"),
        ("t + n", "`+` does not apply to text and a number"),
    ]);
}

#[test]
fn mistakes_are_found_at_compile_time() {
    for (text, cause) in [
        ("n >", "not valid CEL"),
        ("", "not valid CEL"),
        ("n = 1", "column 3"),
        ("1.25 + n = 1", "column 10"),
        ("tags.all(1, true)", "takes a name and an expression"),
        ("t.startswith('l')", "unknown function `.startswith`; did you mean `.startsWith`?"),
        ("tags.all(tag, frob(tag))", "unknown function `frob`"),
        ("size(t, t)", "`size` does not take 2 arguments"),
        ("has(1)", "`has` takes one field"),
        ("t.matches('(')", "not a regular expression: unclosed group"),
        ("b'x'", "not JSON values"),
        (&format!("{}1{}", "(".repeat(500), ")".repeat(500)), "not valid CEL"),
        (&format!("1{}", "+1".repeat(4000)), "not valid CEL"),
    ] {
        let problem = Expression::compile(text, &mut Input::default()).unwrap_err();
        assert!(problem.contains(cause), "{text}: {problem}");
    }
}

#[test]
fn arithmetic_agrees_with_a_decimal_library() {
    let rng = &mut fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let texts = [(); 2].map(|()| {
            let length = [2, 9, 19, 38, 60][rng.usize(..5)];
            let digits: String = (0..rng.usize(..length)).map(|_| rng.digit(10)).collect();
            format!("{}{}{digits}e{}", ["", "-"][rng.usize(..2)], rng.u8(1..10), rng.i8(-25..5))
        });
        let [a, b] = texts.each_ref().map(|text| Number::parse(text.as_bytes()).unwrap());
        let [x, y] = texts.each_ref().map(|text| text.parse::<BigDecimal>().unwrap());
        let quotient = a.over(&b).unwrap();
        for (found, expected) in [
            (a.plus(&b), &x + &y),
            (a.times(&b), &x * &y),
            (a.remainder(&b).unwrap(), &x % &y),
            (quotient.times(&b), x.clone()),
            (quotient.rounded(0, fraction::Rounding::Down), (&x - &x % &y) / &y),
            (a.rounded(2, fraction::Rounding::HalfUp), x.with_scale_round(2, RoundingMode::HalfUp)),
            (a.rounded(1, fraction::Rounding::Floor), x.with_scale_round(1, RoundingMode::Floor)),
        ] {
            assert_eq!(found.to_string().parse::<BigDecimal>().unwrap(), expected, "{texts:?}");
        }
        assert_eq!(a.order(&b), x.cmp(&y), "{texts:?}");
    }
}

#[test]
fn any_function_of_any_values_gives_json_or_a_fault() {
    let values =
        "n x zero huge vast 2 -3 t s '' early none yes tags odd user timestamp(early) duration('1h')";
    let values: Vec<_> = values.split(' ').collect();
    let rng = &mut fastrand::Rng::with_seed(3);
    let is_called =
        |name: &str| name.contains(char::is_alphabetic) && !["in", "has", "== null"].contains(&name);
    for function in functions::all().filter(|function| is_called(function.name)) {
        for _ in 0..40 {
            let count = rng.usize(*function.arguments.start()..=4.min(*function.arguments.end()));
            let mut args: Vec<_> = (0..count).map(|_| values[rng.usize(..values.len())]).collect();
            let target =
                if function.name.starts_with('.') { format!("({})", args.remove(0)) } else { String::new() };
            let text = format!("{target}{}({})", function.name, args.join(","));
            match run(&text) {
                Ok(json) => assert!(Scanner::new(&["a"]).scan(json.as_bytes()).is_ok(), "{text}: {json}"),
                Err(cause) => {
                    assert!(!cause.contains("unknown function") && !cause.contains("CEL"), "{text}: {cause}")
                }
            }
        }
    }
}
