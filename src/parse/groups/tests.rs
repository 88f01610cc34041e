use super::*;

#[test]
fn every_way_of_matching_finds_what_the_whole_regex_does() {
    let contents = r"\S+ \w+ \d* [^\]]+ .* .*? .+ (?s:.*) a|ab ab|a (a|b)? a{2} é \s+ (?U)\S+ (?i)K \b\w*? [ab]";
    let contents: Vec<_> = contents.split(' ').collect();
    let between = [" ", "", "", r"\]", " ?", r"\s", "$", r"\b", "^", "a", "é", "(b)", "(?m:$)", r"\B"];
    let (mut rng, mut matched_by_parts) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..150 {
        let mut pattern = String::from(if rng.bool() { "^" } else { "" });
        for name in 0..rng.usize(1..4) {
            let group = format!("(?<n{name}>{}){}", rng.choice(&contents).unwrap(), rng.choice(between).unwrap());
            pattern += &if rng.u8(..4) == 0 { format!("(?:{group})?") } else { group };
        }
        pattern += rng.choice(["", "", "(?<rest>.*)", "(?<rest>.*)$"]).unwrap();
        let (groups, whole) = (Groups::new(&pattern).unwrap(), regex::Regex::new(&pattern).unwrap());
        let letters = ['a', 'a', 'a', 'b', 'b', ' ', ' ', ' ', '1', ']', 'é', '\r', '\n', '\u{212a}'];
        let lines: Vec<String> =
            (0..100).map(|_| (0..rng.usize(..9)).map(|_| rng.choice(letters).unwrap()).collect()).collect();
        let mut matcher = groups.matcher();
        for line in &lines {
            let mut fields = Vec::new();
            let is_match = matcher.capture(line, 0, |key, value| fields.push((key, value.raw())));
            let expected = whole.captures(line).map(|found| {
                whole.capture_names().flatten().filter_map(|name| Some((name, found.name(name)?.as_str()))).collect()
            });
            assert_eq!(is_match.then_some(fields), expected, "{pattern} in {line:?}");
            matched_by_parts += usize::from(groups.parts.as_ref().unwrap().find(line, 0, &mut matcher.found).is_some());
        }
    }
    assert!(matched_by_parts > 1000, "{matched_by_parts}");
}

#[test]
fn a_regex_that_cannot_be_cut_stays_whole() {
    for pattern in ["(?<a>a)+b", "(?<a>a)??b", "(?<a>(?<b>a)c)b", "(?<a>a)|b", "(?<a>[ab]*a[ab]{30})c"] {
        assert!(Groups::new(pattern).unwrap().parts.is_none(), "{pattern}");
    }
}
