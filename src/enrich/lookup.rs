//! A table from a CSV file: the row whose first column equals a field gives its other columns.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;

use crate::parse::frame::{Framer, Frames, Lines, Patience, Shape};
use crate::parse::{Dialect, Format, Parser};
use crate::record::{Field, FieldPath, Record, Value, cut, harmless};

type Row = Box<[(Arc<str>, Box<str>)]>;

#[derive(Clone, Debug)]
pub struct Lookup {
    pub key: FieldPath,
    columns: Vec<Arc<str>>,
    /// Keys and values are escaped. Empty cells are left out.
    rows: Arc<HashMap<Box<str>, Row>>,
}

impl Lookup {
    /// Reads `csv` just as a source would, but refuses what a source would keep as text.
    pub fn new(key: FieldPath, csv: &str) -> Result<Self, String> {
        let dialect = Dialect { format: Format::Csv, ..Dialect::default() };
        let (mut lines, mut framer, mut frames) = (Lines::default(), Framer::default(), Frames::default());
        let out = &mut frames.output(csv.as_bytes());
        lines.feed(csv.as_bytes(), &mut framer, &dialect, out);
        lines.finish(&mut framer, &dialect, out);
        framer.flush(Patience::Long, &dialect, out);

        let (arena, texts) = (Bump::new(), frames.texts(csv.as_bytes()));
        let (mut parser, mut record) = (Parser::new(&dialect), Record::new(&arena, &dialect.clock));
        let (mut columns, mut rows) = (Vec::<Arc<str>>::new(), HashMap::<Box<str>, Row>::default());
        for frame in frames.all().iter().skip_while(|frame| !matches!(frame.shape, Shape::Csv { .. })) {
            parser.parse(frame, &texts, &mut record);
            let [first, others @ ..] = record.fields() else { continue };
            let name = first.value.raw().trim();
            let shown = || harmless(&cut(name, 80)).into_owned();
            if others.is_empty() {
                return Err(format!(
                    "the row `{}` does not fit a header of a key and at least one more column",
                    shown()
                ));
            }
            let filled =
                others.iter().map(|field| (field.key, Value::Text(field.value.raw().trim()).canonical(&arena)));
            let row = filled.filter(|(_, cell)| !cell.is_empty()).map(|(key, cell)| {
                let known = columns.iter().find(|column| ***column == *key).cloned();
                (known.unwrap_or_else(|| Arc::clone(columns.push_mut(key.into()))), cell.into())
            });
            let row: Row = row.collect();
            match rows.entry(name.into()) {
                Entry::Occupied(earlier) if *earlier.get() != row => {
                    return Err(format!("two different rows have the key `{}`", shown()));
                }
                entry => drop(entry.or_insert(row)),
            }
        }
        Ok(Self { key, columns, rows: Arc::new(rows) })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(AsRef::as_ref)
    }

    #[inline]
    pub fn row(&self, key: &str) -> impl Iterator<Item = Field<'_>> + use<'_> {
        self.rows.get(key).into_iter().flatten().map(|(key, cell)| Field { key, value: Value::Escaped(cell) })
    }
}
