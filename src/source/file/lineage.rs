//! Decides whether a file that has appeared in a stream holds something that was read under another name.
//!
//! Equal content alone proves little, since programs repeat themselves. So a file is taken for another only where a
//! rotation explains it, and where that is in doubt a repeat is chosen over a loss.

use std::time::Duration;

use super::content::{Content, Reading, looks_binary};
use super::fingerprint::Likeness;
use super::generation::{Generation, Loss, Presence, Role};
use super::names;
use super::stream::{LATE_WRITES, Stream, Turn, report};

enum Verdict {
    /// It goes on where the generation at this index left off.
    Succeeds(usize),
    /// It is an earlier state of that generation, so all of it has been read.
    Precedes(usize),
    Becomes(Role),
    /// It is too early to tell.
    Undecided,
}

impl Stream {
    /// A new file may be the copy of one that has been truncated, so that must be known first. `None` asks for a scan.
    pub fn verify_before_comparing(&mut self, turn: &Turn<'_>) -> Option<()> {
        let (reading, has_new) =
            (self.reading(turn.follow), self.generations.iter().any(|it| it.cursor.role == Role::New && it.is_stirred));
        for generation in
            self.generations.iter_mut().filter(|it| has_new && it.is_stirred && it.cursor.role == Role::Read)
        {
            let may_be_truncated = generation.open(reading).is_ok_and(|content| !content.is_compressed());
            if generation.content.as_mut().is_some_and(|content| {
                may_be_truncated && generation.cursor.read.compare(content) != Likeness::Continues
            }) {
                generation.lose(Loss::Truncated, turn.now);
                return None;
            }
        }
        Some(())
    }

    /// Gives each new generation its role, and each copy a new hearing once its original may be gone.
    pub fn identify(&mut self, turn: &mut Turn<'_>) -> Option<()> {
        let (reading, mut index) = (self.reading(turn.follow), 0);
        let has_loss = self.generations.iter().any(|it| it.loss().is_some() && !it.cursor.is_settled);
        let mut preceding = Vec::new();
        while let Some(generation) = self.generations.get_mut(index) {
            index += 1;
            let is_open_question = match generation.cursor.role {
                Role::New => generation.is_stirred || generation.last_change.is_some(),
                Role::Copy => has_loss,
                _ => false,
            };
            if !is_open_question || generation.loss().is_some() {
                continue;
            }
            if let Err(error) = generation.open(reading) {
                report(generation, &self.head, &error, turn)?;
                continue;
            }
            let mut content = generation.content.take()?;
            // An archive that stays incomplete is read as far as it goes.
            generation.last_change.take_if(|at| turn.now >= *at + LATE_WRITES);
            let verdict = judge(&mut self.generations, index - 1, &mut content, &self.head.path, reading);
            let generation = &mut self.generations[index - 1];
            generation.is_stirred = !matches!(verdict, Verdict::Undecided);
            generation.is_unsaved |= generation.is_stirred;
            generation.content = Some(content);
            match verdict {
                Verdict::Undecided => {}
                Verdict::Becomes(role) => {
                    generation.cursor.role = role;
                    generation.content.take_if(|_| role != Role::Read);
                }
                Verdict::Precedes(original) => preceding.push((generation.key, self.generations[original].key)),
                Verdict::Succeeds(original) => {
                    self.succeed(original, index - 1);
                    index = 0;
                }
            }
        }
        // Only now is it known that no other file has a better claim to the original.
        for (key, original) in preceding {
            let is_left = self.generations.iter().any(|it| it.key == original && it.loss().is_some());
            let Some(generation) = self.generations.iter_mut().find(|it| it.key == key && it.cursor.role != Role::Read)
            else {
                continue;
            };
            if is_left || generation.cursor.role == Role::Copy {
                generation.skip_content(reading)
            } else {
                generation.cursor.role = Role::Read
            }
        }
        Some(())
    }

    /// The heir takes the original's place and position.
    fn succeed(&mut self, original: usize, heir: usize) {
        self.generations.swap(original, heir);
        let old = self.generations.remove(heir);
        let new = &mut self.generations[original - usize::from(heir < original)];
        let role = if old.cursor.role == Role::Passed { Role::Passed } else { Role::Read };
        let is_plain = new.content.as_mut().is_some_and(|content| content.is_plain());
        let cursor = &mut new.cursor;
        (cursor.stored_read, cursor.backlog) = (if is_plain { old.cursor.read.offset } else { 0 }, old.cursor.backlog);
        (cursor.role, cursor.read, cursor.lines) = (role, old.cursor.read, old.cursor.lines);
        if self.head.fed_from == old.key {
            self.head.fed_from = new.key;
        }
        self.dropped.push(old.key);
    }
}

/// `content` is that of `all[index]`, and has been taken out of it.
fn judge(
    all: &mut [Generation],
    index: usize,
    content: &mut Content,
    live: &std::path::Path,
    reading: Reading,
) -> Verdict {
    let beginning = content.beginning();
    let (new, is_compressed) = (&all[index], content.is_compressed());
    if reading.may_grow
        && (beginning.is_empty() || (is_compressed && new.last_change.is_some() && !content.is_complete()))
    {
        return Verdict::Undecided;
    }
    let (is_live, was_copy, born) = (new.cursor.path == live, new.cursor.role == Role::Copy, new.cursor.id.born);
    let (twin, is_named) = (names::uncompressed(&new.cursor.path), new.is_named);
    let is_fresh = reading.may_grow && new.last_change.is_some();
    let mut others: Vec<_> = (0..all.len()).filter(|&other| other != index).collect();
    others.sort_by_key(|&other| (all[other].loss().is_none(), std::cmp::Reverse(all[other].cursor.read.offset)));
    let mut verdict = None;
    for other in others {
        let old = &mut all[other];
        // A file that has not been read yet has no fingerprint, so its archive is known by its beginning.
        let was_packed = is_compressed && old.cursor.read.offset == 0 && old.presence != Presence::Listed;
        if old.loss().is_none()
            && (was_packed || Some(&old.cursor.path) == twin.as_ref())
            && old.open(reading).is_ok_and(|twin| twin.beginning().starts_with(&beginning))
        {
            return Verdict::Becomes(Role::Copy);
        }
        let was_live = old.cursor.path == live;
        // Made after the live file's last write and just like it: a copy, as will show once that has been read.
        let last_write =
            Duration::new(old.cursor.stat.modified.0.max(0).cast_unsigned(), old.cursor.stat.modified.1 as u32);
        let may_be_copy = is_fresh
            && was_live
            && old.cursor.read.offset == 0
            && born > old.cursor.id.born
            && born >= Some(last_write);
        if may_be_copy
            && old.presence == Presence::Listed
            && old.open(reading).is_ok_and(|live| live.beginning().starts_with(&beginning))
        {
            return Verdict::Undecided;
        }
        // An editor or rsync makes the new file first, and renames it over the old.
        let was_overwritten = || {
            old.content.as_ref().and_then(Content::deleted_at).zip(born).is_some_and(|(deleted, born)| born < deleted)
        };
        let is_explained = match old.presence {
            _ if is_live => was_live && (old.loss() == Some(Loss::WhileDown) || was_overwritten()),
            Presence::Listed => was_live || is_compressed || was_copy,
            Presence::Unlisted { .. } | Presence::Lost { .. } => true,
        };
        if !is_explained || old.cursor.read.offset == 0 {
            continue;
        }
        match (old.cursor.read.compare(content), old.loss()) {
            (Likeness::Continues, loss) if loss.is_some() || is_live => return Verdict::Succeeds(other),
            (Likeness::Continues, _) => return Verdict::Becomes(Role::Copy),
            (Likeness::Shorter, _) if is_live => {}
            (Likeness::Shorter, Some(how)) if how == Loss::Truncated || is_compressed || was_copy => {
                verdict = verdict.or(Some(Verdict::Precedes(other)))
            }
            (Likeness::Shorter, None) if ends_like(content, old, reading) => return Verdict::Becomes(Role::Copy),
            _ => {}
        }
    }
    verdict.unwrap_or(Verdict::Becomes(if !is_named && looks_binary(&beginning) { Role::Binary } else { Role::Read }))
}

/// Whether `old` has, in the same place, the bytes that `content` ends with.
fn ends_like(content: &mut Content, old: &mut Generation, reading: Reading) -> bool {
    let Some(length) = content.known_length() else { return false };
    old.open(reading).is_ok_and(|old| old.window_at(length) == content.window_at(length))
}
