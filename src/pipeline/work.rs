//! What a worker does to a block: parse, filter, fold, enrich and encode, for every sink. It keeps nothing between blocks.

use std::cell::RefCell;
use std::sync::Arc;

use bumpalo::Bump;
use jiff::Timestamp;

use crate::config::{Config, Route};
use crate::enrich::Enricher;
use crate::filter::Condition;
use crate::fold::{Batch, Context};
use crate::parse::{Matcher, Parser};
use crate::record::{Calendar, Clock, Record, Role, Value};
use crate::source::{BLOCK_SIZE, Backlog, Block};

pub struct Plan {
    condition: Option<Condition>,
    enricher: Enricher,
    pub routes: Vec<Route>,
    /// A condition or a key may depend on an added field. Otherwise only the records that leave are enriched.
    enriches_first: bool,
}

/// A block's results, in buffers that are used again.
#[derive(Default)]
pub struct Work {
    pub records: u64,
    pub outputs: Vec<Output>,
    arena: Bump,
}

/// One sink's share.
#[derive(Default)]
pub struct Output {
    pub lines: Vec<u8>,
    pub batch: Batch,
    pub folded: u64,
    /// Those that met every condition.
    pub taken: u64,
    pub too_old: u64,
}

impl Plan {
    pub fn new(config: &Config) -> Self {
        let Config { condition, enricher, routes, .. } = config.clone();
        let is_read = |key: &str| {
            let mut conditions = routes.iter().filter_map(|route| route.condition.as_ref()).chain(&condition);
            let mut keyed_by =
                routes.iter().filter_map(|route| route.folding.as_ref()).flat_map(|folding| &folding.rule.by);
            Role::of(key).is_some()
                || conditions.any(|condition| condition.reads(key))
                || keyed_by.any(|path| path.reads(key))
        };
        let enriches_first = enricher.added_keys().any(is_read);
        Self { condition, enricher, routes, enriches_first }
    }

    pub fn run(&self, block: &Block, now: Timestamp, work: &mut Work) {
        work.reset(self.routes.len());
        let Work { records, outputs, arena } = work;
        let Some(first) = block.segments.first() else { return };
        let clocks: Vec<_> =
            block.segments.iter().map(|segment| Clock { now, ..segment.origin.dialect.clock.clone() }).collect();
        let (texts, matchers) = (block.frames.texts(block.raw()), RefCell::new(self.enricher.matchers()));
        let (mut record, mut spare) = (Record::new(arena, &clocks[0]), Record::new(arena, &clocks[0]));
        let (mut dialect, mut parser) = (&first.origin.dialect, Parser::new(&first.origin.dialect));
        for (segment, clock) in block.segments.iter().zip(&clocks) {
            let origin = &segment.origin;
            if !Arc::ptr_eq(dialect, &origin.dialect) {
                (dialect, parser) = (&origin.dialect, Parser::new(&origin.dialect));
            }
            record.calendar = Calendar::new(clock);
            for frame in &block.frames.all()[segment.frames.clone()] {
                if !parser.parse(frame, &texts, &mut record) {
                    continue;
                }
                *records += 1;
                origin.file.as_deref().inspect(|file| record.push_absent("_file", Value::Escaped(file)));
                origin.kubernetes.as_deref().inspect(|fields| record.push_absent("_k8s", Value::Json(fields)));
                if self.enriches_first {
                    self.enricher.add(&mut record, &mut matchers.borrow_mut());
                }
                if self.condition.as_ref().is_some_and(|condition| !condition.matches(&record)) {
                    continue;
                }
                for (index, (route, output)) in self.routes.iter().zip(outputs.iter_mut()).enumerate() {
                    if route.condition.as_ref().is_some_and(|condition| !condition.matches(&record)) {
                        continue;
                    }
                    if segment.backlog.is_some_and(|backlog| is_too_old(&record, backlog, route)) {
                        output.too_old += 1;
                        continue;
                    }
                    output.taken += 1;
                    if let Some(folding) = &route.folding {
                        let present = |record: &mut _| self.present(record, route, &matchers);
                        let context = Context { folding, present: &present, spare: &mut spare, agent: origin.agent };
                        if folding.annotate {
                            output.batch.annotate(&record, context, &mut output.lines);
                        } else {
                            output.batch.add(&record, context);
                            output.folded += 1;
                        }
                    } else {
                        // No other sink needs the record after the last.
                        let leaving =
                            if index + 1 == self.routes.len() { &mut record } else { spare.copy_from(&record) };
                        self.present(leaving, route, &matchers);
                        leaving.write_line(&mut output.lines);
                    }
                }
            }
        }
    }

    /// Makes a record what the route's sink is to show.
    #[inline(always)]
    fn present<'a>(&'a self, record: &mut Record<'a>, route: &'a Route, matchers: &RefCell<Vec<Matcher<'a>>>) {
        if !self.enriches_first {
            self.enricher.add(record, &mut matchers.borrow_mut());
        }
        self.enricher.shape(record);
        route.redactor.as_ref().inspect(|redactor| redactor.redact(record));
    }
}

#[inline]
fn is_too_old(record: &Record<'_>, backlog: Backlog, route: &Route) -> bool {
    route.max_age.is_some_and(|max_age| {
        let age = backlog.started - record.time().map_or(backlog.modified, |time| time.second);
        age > max_age.as_secs().cast_signed()
    })
}

impl Work {
    pub fn reset(&mut self, sinks: usize) {
        self.records = 0;
        self.arena.reset();
        if self.arena.allocated_bytes() > 16 * BLOCK_SIZE {
            self.arena = Bump::new();
        }
        self.outputs.resize_with(sinks, Output::default);
        for output in &mut self.outputs {
            output.lines.clear();
            output.lines.shrink_to(8 * BLOCK_SIZE);
            output.batch.recycle(BLOCK_SIZE);
            (output.folded, output.taken, output.too_old) = (0, 0, 0);
        }
    }
}
