//! Which fields play the parts of time, level and message, whatever they are called.

use super::{Level, Record, Time, Value, Words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Timestamp,
    Level,
    Message,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Timestamp, Self::Level, Self::Message];

    pub fn name(self) -> &'static str {
        ["timestamp", "level", "message"][self as usize]
    }

    /// The role that a key suggests, and its rank among the keys for that role: the lowest wins.
    #[inline]
    pub fn of(key: &str) -> Option<(Self, u8)> {
        Some(match key {
            "timestamp" => (Self::Timestamp, 0),
            "@timestamp" | "Timestamp" | "TIMESTAMP" | "__REALTIME_TIMESTAMP" => (Self::Timestamp, 1),
            "time" | "ts" | "Time" | "TIME" | "@t" | "datetime" | "asctime" | "timeMillis" => (Self::Timestamp, 2),
            "t" | "date" | "Date" | "last_seen" | "eventTime" | "timeUnixNano" => (Self::Timestamp, 3),
            "_time" => (Self::Timestamp, 4),
            "level" => (Self::Level, 0),
            "severity" | "lvl" | "levelname" | "loglevel" | "log_level" | "logLevel" | "log.level" => (Self::Level, 1),
            "Level" | "LEVEL" | "LogLevel" | "Severity" | "@l" | "@level" | "level_name" => (Self::Level, 1),
            "severity_text" | "severityText" | "SeverityText" | "PRIORITY" => (Self::Level, 2),
            "severity_number" | "severityNumber" | "SeverityNumber" => (Self::Level, 3),
            "message" => (Self::Message, 0),
            "msg" | "MESSAGE" | "Message" | "@message" | "@m" | "short_message" => (Self::Message, 1),
            "@mt" | "textPayload" | "log" | "event" | "body" | "Body" => (Self::Message, 2),
            _ => return None,
        })
    }
}

/// For each role, the index of its field.
pub(super) type Roles = [Option<u32>; 3];

/// What marks a message as a crash, as it stands both in plain and in escaped text.
static CRASH: Words = Words::new(&[
    "Traceback (most recent",
    "panic: ",
    " panicked at ",
    "Exception in thread",
    "Unhandled exception",
    "goroutine 1 [",
    "\n\tat ",
    "\\n\\tat ",
    "\n    at ",
    "\\n    at ",
    "\n   at ",
    "\\n   at ",
]);

impl<'a> Record<'a> {
    #[inline]
    pub fn role_position(&self, role: Role) -> Option<usize> {
        let roles = self.roles.get().unwrap_or_else(|| self.cast_roles());
        roles[role as usize].map(|index| index as usize)
    }

    fn cast_roles(&self) -> Roles {
        let (mut roles, mut ranks) = (Roles::default(), [u8::MAX; 3]);
        let own = self.own_fields().len();
        for (index, field) in self.fields.iter().enumerate() {
            let Some((role, rank)) = Role::of(field.key) else { continue };
            let unfit = matches!(field.value, Value::Json(json) if json.starts_with(['{', '[', 'n']));
            if !unfit && (rank < ranks[role as usize] || (rank == ranks[role as usize] && index >= own)) {
                (roles[role as usize], ranks[role as usize]) = (Some(index as u32), rank);
            }
        }
        self.roles.set(Some(roles));
        roles
    }

    #[inline]
    pub fn role(&self, role: Role) -> Option<Value<'a>> {
        self.role_position(role).map(|index| self.fields[index].value).or_else(|| match role {
            Role::Timestamp => self.field("t")?.member("$date"),
            Role::Level => self.field("log")?.member("level"),
            Role::Message => self.field("fields")?.member("message"),
        })
    }

    pub fn message(&self) -> Option<&'a str> {
        self.role(Role::Message).map(|value| value.text(self.arena))
    }

    pub fn time(&self) -> Option<Time> {
        self.own_time().or_else(|| self.calendar.read_field(self.field("_time")?.raw()))
    }

    /// The time in the field that plays that part.
    #[inline]
    pub fn own_time(&self) -> Option<Time> {
        self.calendar.read_field(self.role(Role::Timestamp)?.raw())
    }

    /// The level that the record states.
    #[inline]
    pub fn stated_level(&self) -> Option<Level> {
        let value = self.role(Role::Level)?;
        match self.role_position(Role::Level).map(|index| self.fields[index].key) {
            Some(key) if key.ends_with("umber") => Level::from_otel(value.integer()?),
            _ => Level::from_field(value.raw()),
        }
    }

    /// The stated level or, with none, `Error` for a server's failure or a crash.
    #[inline]
    pub fn level(&self) -> Option<Level> {
        self.stated_level().or_else(|| (self.is_server_error() || self.is_crash()).then_some(Level::Error))
    }

    fn is_server_error(&self) -> bool {
        let status = ["status", "status_code", "statusCode"].iter().find_map(|key| self.field(key));
        status.and_then(Value::integer).is_some_and(|status| (500..600).contains(&status))
    }

    fn is_crash(&self) -> bool {
        self.role(Role::Message).is_some_and(|message| CRASH.find(message.raw().as_bytes()).is_some())
    }

    /// Whether this is a row for a Kubernetes event, whose `count` is a number of occurrences.
    #[inline]
    pub fn is_event(&self) -> bool {
        matches!(self.fields.first(), Some(first) if first.key == "resource" && first.value.raw() == "event")
            && self.field("reason").is_some()
    }
}
