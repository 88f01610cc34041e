use super::*;
use crate::fold::Mode;

const STDIN: &str = "[[source]]\ntype = \"stdin\"\n";

fn load(text: &str) -> Result<Config, String> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("t.toml");
    std::fs::write(&file, text).unwrap();
    let variable = |name: &str| (name == "SET").then(|| "a\"b".into());
    Config::load_with(&file, true, &variable, |_| {})
        .map_err(|error| format!("{}: {}", error.line.unwrap_or(0), error.message))
}

#[test]
fn mistakes_have_their_line_and_show_no_secret() {
    let check = |rest: &str, want: &str| {
        let error = load(&format!("{STDIN}{rest}")).err().unwrap();
        assert!(error.starts_with(want) && !error.contains("s3cret"), "{error}");
    };
    check("[fold]\nwindwo = \"5s\"", "4: unknown key `windwo`: did you mean `window`?");
    check("[[sink]]\ntype = \"stdout\"\nfold = { mod = \"exact\" }", "5: unknown key `mod`: did you mean `mode`?");
    check("[[sink]]\ntype = \"webhok\"", "4: unknown value `webhok`: did you mean `webhook`?");
    check("[fold]\n\nwindow = \"5\"", "5: window: expected a duration");
    check("[[sink]]\ntype = \"file\"", "3: path: a file sink needs one");
    check(
        "[[sink]]\ntype = \"stdout\"\nurl = \"http://a/s3cret\"",
        "5: url: it has no meaning where type = \"stdout\"",
    );
    check("[[sink]]\ntype = \"webhook\"\nurl = \"htp:/s3cret\"", "5: url: expected an address");
    check("[[sink]]\ntype = \"webhook\"\nheaders = \"s3cret\"", "5: expected a table");
    check("[[sink]]\ntype = \"webhook\"\nurl = \"http://a/s3cret", "5: ");
    check("[[sink]]\ntype = \"stdout\"\n[[sink]]\ntype = \"stdout\"", "5: name: two sinks are called `stdout`");
    check("[enrich]\nset = { a = \"${UNSET}\" }", "4: the environment variable UNSET is not set");
}

#[test]
fn variables_fill_strings_and_cannot_add_syntax() {
    let config = load(&format!(
        "\u{feff}{STDIN}# ${{UNSET}}\r\n[enrich.set]\r\na = '${{SET}}-${{UNSET:-x}}-$${{SET}}'\r\nn = 1"
    ))
    .unwrap();
    assert_eq!(config.enricher.set.iter().map(|(_, json)| json).collect::<Vec<_>>(), [r#""a\"b-x-${SET}""#, "1"]);
}

#[test]
fn alert_presets_are_safe_by_default_and_each_default_can_be_changed() {
    let route = |more: &str| {
        load(&format!("{STDIN}[[sink]]\ntype = 'webhook'\nurl = 'http://hooks.slack.com/x'\n{more}"))
            .unwrap()
            .routes
            .remove(0)
    };
    let safe = route("");
    assert_eq!(
        (safe.name.as_str(), safe.folding.unwrap().rule.mode, safe.max_age),
        ("slack", Mode::Pattern, Some(Duration::from_secs(900)))
    );
    assert!(safe.redactor.is_some() && safe.condition.unwrap().reads("level"));
    let bare = route("fold = false\nredact = false\nmax_age = 'off'\nwhere = 'exists(a)'");
    assert!(
        bare.folding.is_none()
            && bare.redactor.is_none()
            && bare.max_age.is_none()
            && !bare.condition.unwrap().reads("level")
    );
}

#[test]
fn the_default_state_directory_outlasts_a_corrected_url() {
    let directory = |path: &str, url: &str| {
        let sink = settings::Sink { kind: settings::SinkKind::Webhook, url: Some(url.into()), ..Default::default() };
        Config::following(Settings { sink: vec![sink], ..Settings::for_paths([path]) }).unwrap().state_dir.unwrap()
    };
    assert_eq!(directory("/logs/a", "http://127.0.0.1/wrong"), directory("/logs/a/", "http://127.0.0.1/right"));
    assert_ne!(directory("/logs/a", "http://127.0.0.1/"), directory("/other/a", "http://127.0.0.1/"));
}
