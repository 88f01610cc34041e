//! A user's own JSON body. Values are escaped as they are put in, and are never read as a template themselves.

use bumpalo::Bump;
use minijinja::value::{Serde, Value as Variable};
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde_json::{Map, Value as Json};

use crate::parse::json::read_object;
use crate::record::{Clock, Record};

pub struct Template(Environment<'static>);

impl Template {
    pub fn new(source: &str) -> Result<Self, String> {
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(|_| AutoEscape::Json);
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.set_debug(false);
        environment.add_template_owned("body", source.to_owned()).map_err(|error| error.to_string())?;
        let template = Self(environment);
        // Inside quotes of the template's own, a value would end the string early and could add fields.
        let probe = template.text(br#"{"timestamp":"2000-01-01T00:00:00Z","level":"error","message":"probe"}"#);
        match probe.map(|text| serde_json::from_str::<Json>(&text)) {
            Ok(Err(_)) => Err(
                r#"it does not give JSON; values bring their own quotes, as in {"text": {{ "Alert: " ~ message }}}"#
                    .into(),
            ),
            _ => Ok(template),
        }
    }

    pub fn render(&self, line: &[u8]) -> Result<Vec<u8>, String> {
        let text = self.text(line)?;
        serde_json::from_str::<serde::de::IgnoredAny>(&text)
            .map_err(|error| format!("the body template did not give JSON: {error}"))?;
        Ok(text.into_bytes())
    }

    fn text(&self, line: &[u8]) -> Result<String, String> {
        let (line, arena, clock) = (String::from_utf8_lossy(line), Bump::new(), Clock::default());
        let mut record = Record::new(&arena, &clock);
        read_object(line.trim_end(), &mut record);
        let mut variables: Map<String, Json> =
            serde_json::from_str(&line).map_err(|error| format!("the record cannot fill a template: {error}"))?;
        let whole = Json::Object(variables.clone());
        variables.entry("record").or_insert(whole);
        let roles =
            [record.time().map(|time| time.format(&arena)), record.level().map(|level| level.name()), record.message()];
        variables.extend(
            ["timestamp", "level", "message"]
                .into_iter()
                .zip(roles)
                .filter_map(|(name, text)| Some((name.into(), text?.into()))),
        );
        let rendered =
            self.0.get_template("body").and_then(|template| template.render(Variable::from(Serde(&variables))));
        rendered.map_err(|error| format!("the body template failed: {error}"))
    }
}
