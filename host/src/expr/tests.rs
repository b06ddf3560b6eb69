use super::interpret::Interpreted;
use super::*;
use crate::batch::{Header, Origin};
use crate::json::Scanner;
use crate::key::Key;

const RECORD: &str = r#"{"n":7,"zero":0,"x":2.50,"big":9007199254740993,"id":18446744073709551615,
    "s":"H\u00e9 there","t":"left","none":null,"yes":true,"type":"click","has(":1,"a b":3,"a.b":4,
    "user":{"name":"ann","e-mail":"a@b","v.1":{"w":5}},"tags":["a", "b"],"items":[{"price":3},{"price":4.5}]}"#;

fn interpreted(text: &str, input: &mut Input) -> Result<Expression, String> {
    let parsed = syntax::parse(text, input)?;
    let root = Node::Interpreted(Box::new(Interpreted::new(&parsed.tree, &parsed.leaves)?));
    Ok(Expression { text: text.into(), root: Arc::new(root) })
}

fn run(text: &str, prepare: fn(&str, &mut Input) -> Result<Expression, String>) -> Result<String, String> {
    let mut input = Input::default();
    let expression = prepare(text, &mut input)?;
    let mut scanner = Scanner::new(&input.fields);
    let spans = scanner.scan(RECORD.as_bytes()).unwrap();
    let row = Row { header: &Header::new(Origin::NONE), key: Key::NONE, value: RECORD.as_bytes(), spans };
    let mut out = Vec::new();
    expression.write(row, &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

#[track_caller]
fn gives(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(run(text, Expression::compile).as_deref(), Ok(*expected), "{text}");
        assert_eq!(run(text, interpreted).as_deref(), Ok(*expected), "{text}, interpreted");
    }
}

#[track_caller]
fn fails(cases: &[(&str, &str)]) {
    for (text, cause) in cases {
        for outcome in [run(text, Expression::compile), run(text, interpreted)] {
            assert!(outcome.as_ref().is_err_and(|message| message.contains(cause)), "{text}: {outcome:?}");
        }
    }
}

#[test]
fn integers_and_floats_mix_and_integers_stay_exact() {
    gives(&[
        ("n / 2", "3.5"),
        ("1 / n > 0", "true"),
        ("(n + 1) / 2", "4"),
        ("n * x", "17.5"),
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
        ("9223372036854775807 + 1", "overflow"),
        ("big * big", "overflow"),
        ("-(-9223372036854775807 - 1)", "overflow"),
        ("x * 1e308", "overflow"),
        ("int(1e19)", "overflow"),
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
        ("user.map(name, name)", r#"["e-mail","name","v.1"]"#),
    ]);
}

#[test]
fn text_lists_and_objects() {
    gives(&[
        ("s == 'Hé there' && t != 'right' && 'left' == t && n != '7'", "true"),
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
fn a_field_that_is_only_moved_keeps_its_text() {
    let moved = run("{'z': x, 'a': yes ? s : n}", Expression::compile);
    assert_eq!(moved.unwrap(), r#"{"z":2.50,"a":"H\u00e9 there"}"#);
}

#[test]
fn a_fault_names_its_cause_and_the_way_round() {
    fails(&[
        ("user.nmae == 'ann'", "did you mean `user.name`? (test for it with `has(user.nmae)`)"),
        ("this['c d'].trim()", "the fields seen are n, zero, x"),
        ("this['c d'].trim()", r#"`has(this["c d"])`"#),
        ("items[0].cost", "no field `cost`"),
        ("none > 1", "`>` does not apply to null and a number (rule that out first with `!= null`)"),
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
fn every_listed_function_exists() {
    for (name, counts) in syntax::FUNCTIONS {
        let target = if name.starts_with('.') { "yes" } else { "" };
        let text = format!("{target}{name}({})", vec!["yes"; *counts.start()].join(","));
        if let Err(cause) = run(&text, Expression::compile) {
            assert!(cause.contains("no matching overload") || cause.contains("does not apply"), "{cause}");
        }
    }
}

fn random_expression(dice: &mut fastrand::Rng, depth: usize) -> String {
    const LEAVES: &str = "n n x zero big id 2 -3 0.5 7.0 1e300 9223372036854775807 t s 'left' yes true false \
                          none nope has(nope) tags user";
    const FORMS: &str = "$+$ $-$ $*$ $/$ $%$ $<$ $<=$ $>$ $>=$ $==$ $!=$ $&&$ $||$ $?$:$ !$ -$ int($) double($) \
                         size($) $.contains($) $\tin[7,'left',2.5] $\tin[$,$] [$,$][$] {'k':$}.k math.round($)";
    let options: Vec<_> = if depth == 0 || dice.u8(..5) == 0 { LEAVES } else { FORMS }.split(' ').collect();
    let form = options[dice.usize(..options.len())];
    let fill =
        |c: char| if c == '$' { format!("({})", random_expression(dice, depth - 1)) } else { c.to_string() };
    form.chars().map(fill).collect()
}

#[test]
fn compiled_and_interpreted_expressions_agree() {
    let (mut dice, mut with_values) = (fastrand::Rng::with_seed(3), 0);
    for round in 0..3000 {
        let text = random_expression(&mut dice, 1 + round % 3);
        match (run(&text, Expression::compile), run(&text, interpreted)) {
            (Ok(compiled), Ok(interpreted)) => {
                let [a, b] = [&compiled, &interpreted].map(|json| value::Value::parse(json.as_bytes()));
                assert!(a.equals(&b), "{text}: {compiled} or {interpreted}");
                with_values += 1;
            }
            (Err(compiled), Err(_)) => assert!(compiled.starts_with("in `"), "{text}: {compiled}"),
            differing => panic!("{text}: {differing:?}"),
        }
    }
    assert!(with_values > 600, "only {with_values} expressions had a value");
}
