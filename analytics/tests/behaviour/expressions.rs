//! What expressions give, and how bad ones are refused.

use crate::{Rig, assert_has};

const RECORD: &str = r#"{"a":3,"b":-4,"s":"sensors/attic/up","q":"21.5","none":null,"bad":nan,"on":true,
    "big":9007199254740993,"n":{"x":7},"list":[1,{"k":[5,6]}],"wind speed":2}"#;

fn map(expression: &str) -> Result<Rig, String> {
    Rig::try_new(&format!(
        "p = {{ from = 'in', steps = [{{ map = {{ y = '''{expression} ''' }} }}] }}"
    ))
}

#[test]
fn expressions_give_what_the_manual_says() {
    for (expression, expected) in [
        ("1 + 2 * 3 - 4 / 2", "5"),
        ("-a ^ 2 + 2 ^ 3 ^ 2 + 7 % 4", "506"),
        ("a - 1 - 1", "1"),
        ("hypot(a, b) == 5 && !(a < b) and not a == 4", "true"),
        ("a > 5 ? 'big' : a > 2 ? 'fair' : 'small'", "fair"),
        (
            "if(on, max(a, b, 9), 0) + min(1, pow(2, 2)) + clamp(b, -1, 1)",
            "9",
        ),
        ("round(pi(), 2) + round(2.5)", "6.140000000000001"),
        (
            "part(s, '/', 1) == \"attic\" && starts_with(s, 'sen')",
            "true",
        ),
        ("concat(upper('é'), a, '-', len(s))", "É3-16"),
        ("q * 2 + on", "44"),
        ("q > '9'", "true"),
        (
            "n.x + list[1].k[0] + len(list) + `wind speed` + Wind_Speed",
            "18",
        ),
        ("big", "9007199254740993"),
        ("s == 'x' || a == 'x'", "false"),
        // Unknown spreads, unless the other side settles the matter.
        ("gone + 1", "null"),
        ("none == 0", "null"),
        ("bad != 0", "null"),
        ("s * 1", "null"),
        ("1 / 0 > 0", "null"),
        ("max(none, 1)", "null"),
        ("!(gone > 1)", "null"),
        ("gone > 1 && a == 3", "null"),
        ("gone > 1 || a == 3", "true"),
        ("gone > 1 && a == 4", "false"),
        ("list[9]", "null"),
        ("known(bad) || coalesce(gone, none, 2) == 2", "true"),
    ] {
        let mut rig = map(expression).unwrap();
        let record = rig.send(RECORD).records("p").next().unwrap();
        assert_eq!(
            record.get("y").unwrap().to_string(),
            expected,
            "{expression}"
        );
    }
}

#[test]
fn bad_expressions_name_their_fault() {
    for (expression, expected) in [
        ("", "expected a value at the end"),
        ("a b", "expected an operator, at `b"),
        ("(a + 1", "expected `)`"),
        ("1 < a < 3", "do not chain"),
        ("a & b", "`&&`"),
        ("'open", "never closed"),
        ("'temp' > 30", "backticks"),
        ("sqrt(1, 2)", "does not take 2 arguments"),
        ("1e999", "too large"),
        (&"(".repeat(100), "nested at most"),
        (&"1+".repeat(1000), "at most 500"),
        (&"a".repeat(5000), "at most 4096"),
    ] {
        assert_has(map(expression).err(), expected);
    }
}

#[test]
fn the_longest_expression_fits_on_a_stack() {
    let mut rig = map(&format!("{}1", "a+".repeat(249))).unwrap();
    assert_eq!(rig.send(RECORD).column("y"), [748.0]);
}

#[test]
fn a_field_that_never_appears_is_reported_with_those_that_do() {
    let mut rig = Rig::steps("{ filter = 'temprature < 5' }");
    let stats = rig.send(r#"{"id":1,"temperature":3}"#).stats();
    assert_eq!((stats.records_out, stats.rejected.count), (0, 1));
    assert_has(stats.rejected.latest, "`temprature` is missing");
    assert_has(
        stats.missing,
        "(did you mean `temperature`?); the fields are: id, temperature",
    );
    assert!(
        rig.each("temprature", &[1.0])
            .each("id", &[1.0])
            .stats()
            .missing
            .is_empty()
    );
}
