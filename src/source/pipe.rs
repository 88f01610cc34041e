//! Standard input, and named pipes that were asked for by name. What was read from one cannot be read again.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_stream::stream;
use futures_util::Stream;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use tokio::sync::watch;
use tracing::{error, info};

use super::decode::{self, Stop};
use super::{BLOCK_SIZE, Block, Context, Farewell, Origin, Phase};
use crate::metrics::Metrics;
use crate::parse::Dialect;
use crate::parse::frame::{Framer, Lines, Patience};

/// How often a silent pipe looks up to see whether it should stop or flush.
const LOOK_UP: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const HINT_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Pipe {
    /// `None` is stdin.
    pub path: Option<PathBuf>,
    pub dialect: Arc<Dialect>,
    /// Output is held until the pipe closes, which a person who watches should be told.
    pub holds_output: bool,
}

impl Pipe {
    fn open(&self) -> io::Result<File> {
        let file: File = match &self.path {
            Some(path) => {
                rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into()
            }
            None => io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        // The usual 64 KiB would make every block a small one. This fails harmlessly on anything but a pipe.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 2 * BLOCK_SIZE);
        Ok(file)
    }

    fn report(&self, error: &io::Error, metrics: &Metrics) {
        let name = self.path.as_ref().map_or("stdin".into(), |path| path.to_string_lossy());
        error!(target: "input", "cannot read {name}: {}", decode::explain(error));
        metrics.unreadable_inputs.inc();
    }
}

fn is_readable(file: &File, within: Timespec) -> bool {
    poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&within)).is_ok_and(|ready| ready > 0)
}

/// Never waits, without making a descriptor non-blocking that others share.
struct Impatient(Arc<File>, Arc<Metrics>);

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !is_readable(&self.0, Timespec::default()) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.0.as_ref().read(buffer).inspect(|&length| _ = self.1.bytes_read.inc_by(length as u64))
    }
}

pub fn blocks(mut settings: watch::Receiver<Pipe>, context: Context) -> impl Stream<Item = Block> {
    stream! {
        let pipe = settings.borrow_and_update().clone();
        let file = match pipe.open() {
            Ok(file) => Arc::new(file),
            Err(error) => return pipe.report(&error, &context.metrics),
        };
        if file.is_terminal() && io::stderr().is_terminal() {
            info!("reading what you type or paste: end it with Ctrl-D, or see --help");
        }
        let mut reader = decode::decoded(Box::new(Impatient(Arc::clone(&file), Arc::clone(&context.metrics))), pipe.dialect.encoding);
        let origin_of = |pipe: &Pipe| Arc::new(Origin { dialect: Arc::clone(&pipe.dialect), ..Origin::default() });
        let (mut origin, mut lines, mut framer) = (origin_of(&pipe), Lines::default(), Framer::default());
        let (mut farewell, mut idle_since, started) = (Farewell::default(), None, Instant::now());
        let mut owes_hint = pipe.holds_output && io::stderr().is_terminal() && !file.is_terminal();
        loop {
            let mut block = context.pool.take().await;
            if settings.has_changed().unwrap_or(false) {
                origin = origin_of(&settings.borrow_and_update());
            }
            let (length, stop) = decode::fill(&mut reader, block.room());
            let (now, phase) = (Instant::now(), *context.phase.borrow());
            idle_since = if length > 0 { None } else { idle_since.or(Some(now)) };
            let is_over = farewell.is_over(phase, length > 0, now) || matches!(stop, Stop::End | Stop::Failed(_));
            let has_waited = |patience: &Patience| idle_since.is_some_and(|since| now >= since + patience.duration());
            let waited = if is_over { Some(Patience::Long) } else { framer.patience().filter(has_waited) };
            block.frame(length, &origin, None, |bytes, out| {
                lines.feed(bytes, &mut framer, &origin.dialect, out);
                if is_over {
                    lines.finish(&mut framer, &origin.dialect, out);
                }
                if let Some(waited) = waited.filter(|_| !lines.is_mid_line()) {
                    framer.flush(waited, &origin.dialect, out);
                }
            });
            yield block;
            match stop {
                Stop::Failed(error) => return pipe.report(&error, &context.metrics),
                _ if is_over => return,
                Stop::ForNow => _ = is_readable(&file, LOOK_UP),
                Stop::Full | Stop::End => {}
            }
            if owes_hint && idle_since.is_some() && phase == Phase::Running && now > started + HINT_AFTER {
                owes_hint = false;
                info!("the input is still open, and counts are written when it ends: for a live pipe, add -f");
            }
        }
    }
}
