use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// `a=1;b=2` in the stored form.
fn stored(pairs: &str) -> Vec<u8> {
    pairs.replace('=', "\x01").replace(';', "\x02").into_bytes()
}

fn matches(source: &str, pairs: &str) -> bool {
    Expression::parse(source).unwrap().matches(Properties(&stored(pairs)))
}

fn refusal(source: &str) -> String {
    Expression::parse(source).unwrap_err().to_string()
}

fn chain(count: usize, separator: &str, term: impl Fn(usize) -> String) -> String {
    (0..count).map(term).collect::<Vec<_>>().join(separator)
}

/// The answers in the notation of `rocketmq_answers.txt`.
fn answers(source: &str, messages: &[Vec<u8>]) -> String {
    let Ok(expression) = Expression::parse(source) else { return "refused".into() };
    let answer = |message: &Vec<u8>| match expression.evaluate(Properties(message)) {
        Ok(Some(true)) => 'T',
        Ok(Some(false)) => 'f',
        Ok(None) => '-',
        Err(Mismatch) => '!',
    };
    messages.iter().map(answer).collect()
}

#[test]
fn answers_are_rocketmqs() {
    let (mut messages, mut checked, mut wrong) = (Vec::new(), 0, Vec::new());
    let table = include_str!("rocketmq_answers.txt");
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (head, text) = line.split_once(' ').unwrap_or((line, ""));
        let text = text.replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t");
        match head {
            "messages" => messages = text.split('|').map(stored).collect(),
            _ if answers(&text, &messages) == head => checked += 1,
            _ => wrong.push(format!("{line}\n{} is ours", answers(&text, &messages))),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(checked > 200, "{checked}");
}

#[test]
fn only_true_matches() {
    let outcomes = ["a=2", "a=1", "b=2", "a=x"].map(|pairs| matches("a > 1", pairs));
    assert_eq!(outcomes, [true, false, false, false]);
}

#[test]
fn a_refusal_gives_the_position_and_the_cause() {
    for (source, position, cause) in [
        ("", 1, "expected a property or a value, but the expression ends"),
        ("a = '订单' AND b != 1", 16, "unexpected character '!'"),
        ("a = \u{1b}", 5, r"unexpected character '\u{1b}'"),
        ("a = 'it''s", 5, "the string is not closed"),
        ("a = 1 /* x", 7, "the comment is not closed"),
        ("(a = 1", 7, "expected an operator or a closing parenthesis, but the expression ends"),
        ("a IN ('x', 2)", 12, r#"expected a string in single quotes, found "2""#),
        ("a IS 'x\ny'", 6, r#"expected NULL, found "'x\ny'""#),
        ("a = 9223372036854775808", 5, "the number is too large"),
        ("a = 1e309", 5, "the number is too large"),
        ("a = 1 AND (5)", 11, "expected a condition, found a value"),
        ("a > 'x'", 5, "only numbers and properties can be compared by size"),
        ("a <> NULL", 6, "NULL cannot be compared; use IS NULL or IS NOT NULL"),
        ("TRUE = 1", 8, "TRUE and FALSE cannot be compared with a number or a string"),
        ("NOT a IN ('x')", 1, "IN needs a property on its left"),
        ("a BETWEEN 2 AND 1", 11, "the lower bound of BETWEEN is above the upper"),
    ] {
        assert_eq!(refusal(source), format!("at position {position}: {cause}"));
    }
    assert!(refusal(&format!("a {}", "b".repeat(60_000))).len() < 100);
}

#[test]
fn text_that_rocketmq_would_ignore_is_refused() {
    for (source, position) in
        [("a LIKE 'x%'", 3), ("a + 1 > 2", 3), ("a = 1 b = 2", 7), ("a = 1)", 6), ("a = 010", 5)]
    {
        assert_eq!(Expression::parse(source).unwrap_err().position(), position, "{source}");
    }
}

#[test]
fn zero_can_be_written_like_any_other_number() {
    assert!(matches("a > 0.0", "a=0.5") && !matches("a > 0.0", "a=0"));
    assert!(matches("a > 0L AND b = 1", "a=1;b=1") && !matches("a > 0L AND b = 1", "a=1;b=2"));
}

#[test]
fn a_hexadecimal_value_is_no_number() {
    assert_eq!(answers("a = 8.0", &[stored("a=0x1p3")]), "!");
}

#[test]
fn bytes_that_are_not_utf8_read_as_the_replacement_character() {
    let expression = Expression::parse("a = 'x\u{FFFD}'").unwrap();
    assert!(expression.matches(Properties(b"\xff\x011\x02a\x01x\xff")));
}

#[test]
fn length_is_limited() {
    let longest = format!("a = '{}'", "x".repeat(MAX_LEN - 6));
    assert!(Expression::parse(&longest).is_ok());
    assert_eq!(
        refusal(&format!("{longest} ")),
        "at position 65537: the expression has 65537 bytes; the limit is 65536"
    );
    assert_eq!(Expression::parse(&"订".repeat(30_000)).unwrap_err().position(), MAX_LEN / 3 + 1);
}

#[test]
fn every_kind_of_nesting_is_limited_and_fits_the_stack() {
    let check = || {
        for (before, core, after, position) in [
            ("(", "TRUE", ")", MAX_DEPTH + 1),
            ("+", "TRUE", "", MAX_DEPTH + 1),
            ("NOT ", "TRUE", "", 4 * MAX_DEPTH + 1),
            ("", "TRUE", "<>FALSE", 7 * MAX_DEPTH + 5),
            ("", "a", " IS NOT NULL", 12 * MAX_DEPTH + 3),
            ("(a OR ", "TRUE", ")", 6 * MAX_DEPTH + 1),
            ("(FALSE<>", "TRUE", ")", 8 * MAX_DEPTH + 1),
        ] {
            let nested = |depth| [&before.repeat(depth), core, &after.repeat(depth)].concat();
            assert!(matches(&nested(MAX_DEPTH), ""), "{before}{core}{after}");
            let expected = format!("at position {position}: {}", Cause::TooDeep);
            assert_eq!(refusal(&nested(MAX_DEPTH + 1)), expected);
            assert_eq!(refusal(&nested(5_000)), expected);
        }
        // The most frames that one level can take in the parser.
        let source = "a OR a AND a = a BETWEEN 1 AND (".repeat(MAX_DEPTH + 1);
        assert!(refusal(&source).ends_with("deep"));
    };
    // What Rust and Tokio give a thread by default.
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn nested_ranges_evaluate_their_value_once() {
    let source = format!("{}a{}", "(-".repeat(50), " BETWEEN 1 AND 2)".repeat(50));
    assert_eq!(answers(&source, &[stored("a=1")]), "-");
}

#[test]
fn flat_chains_and_lists_may_fill_the_expression() {
    let any = chain(5_000, " OR ", |n| format!("(a={n})"));
    assert!(matches(&any, "a=4999") && !matches(&any, "a=5000"));

    let all = chain(5_000, " AND ", |n| format!("p{n}=1"));
    let pairs = chain(5_000, ";", |n| format!("p{n}=1"));
    assert!(matches(&all, &pairs) && !matches(&all, &pairs.replace("p4321=1", "p4321=2")));

    let list = format!("a IN ({})", chain(9_000, ",", |n| format!("'{n}'")));
    assert!(matches(&list, "a=0") && matches(&list, "a=8999") && !matches(&list, "a=9000"));
}

#[test]
fn expressions_are_equal_by_text_and_can_be_shared() {
    fn shared(source: &str) -> impl Eq + fmt::Debug + Send + Sync {
        Expression::parse(source).unwrap()
    }
    assert_eq!(shared("a = 1"), shared("a = 1"));
    assert_ne!(shared("a = 1"), shared("a = 2"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(92), ..Default::default() })]

    #[test]
    fn a_value_that_is_searched_often_gives_the_same_answers(
        value in "[abé]{300,400}",
        start in 0..400_usize,
        len in prop_oneof![1..8_usize, 150..300_usize],
        tail in "[abé]{1,2}",
    ) {
        let needle = value.chars().skip(start).take(len).collect::<String>() + &tail;
        let source = format!("{} a CONTAINS '{needle}'", "a CONTAINS 'x' OR ".repeat(70));
        prop_assert_eq!(matches(&source, &format!("a={value}")), value.contains(&needle));
    }

    #[test]
    fn any_text_is_parsed_or_refused_at_a_position_within_it(
        source in r"(a|[01.eL]|[-+()<>=,'é\n]|/\*|\*/| (NOT|AND|OR|IN|IS|NULL|BETWEEN) ){0,12}",
        properties in any::<Vec<u8>>(),
    ) {
        match Expression::parse(&source) {
            Ok(expression) => _ = expression.matches(Properties(&properties)),
            Err(error) => prop_assert!(error.position() <= source.chars().count() + 1),
        }
    }
}
