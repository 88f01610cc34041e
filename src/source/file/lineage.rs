//! Decides whether a file that has appeared in a stream holds something that was read under another name.
//!
//! Equal content alone proves little, since programs repeat themselves. So a file is taken for another only where a
//! rotation explains it, and where that is in doubt a repeat is chosen over a loss.

use super::content::{Content, Reading, looks_binary};
use super::fingerprint::Likeness;
use super::generation::{Generation, Loss, Presence, Role};
use super::names;

pub enum Verdict {
    /// It goes on where the generation at this index left off.
    Succeeds(usize),
    /// It is an earlier state of that generation, so all of it has been read.
    Precedes(usize),
    Becomes(Role),
    /// It is still being written.
    Undecided,
}

/// `content` is that of `all[index]`, and has been taken out of it.
pub fn judge(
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
