//! Cuts a regex between its groups, so that the regex library can find each with a DFA. Those are several times faster
//! than its engines that keep track of groups.
//!
//! A sequence prefers the match that its first part prefers, then its second, and so on. So if each part's own choice
//! lets the next one match, together they are the match of the whole. If not, that says nothing about the whole.

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, Input};
use regex_syntax::hir::{Hir, HirKind, Look, Repetition};

use super::Found;

/// A DFA can grow exponentially with its pattern.
const LARGEST_AUTOMATON: usize = 256 << 10;
const MOST_PARTS: usize = 64;
/// Classes such as `\w` take hundreds of states to spell out in UTF-8.
const MOST_STATES_FOR_UNICODE: usize = 100;

type Dfa = dense::DFA<Vec<u32>>;

#[derive(Clone, Debug)]
pub struct Parts {
    parts: Vec<Part>,
    /// The regex begins with `^`, which is left out of the parts.
    pub is_anchored: bool,
}

#[derive(Clone, Debug)]
struct Part {
    /// `None` for `.*`, which needs no search.
    automaton: Option<Dfa>,
    purpose: Purpose,
}

#[derive(Clone, Copy, Debug)]
enum Purpose {
    Skip,
    /// It is the named group with this index, and then a fixed number of bytes.
    Group {
        index: usize,
        following: usize,
    },
    /// It only looks whether an optional stretch is there, which this many parts after it then read.
    Guard {
        parts: usize,
    },
}

impl Parts {
    /// `None` if a named group is repeated, nested or in an alternative, or the automata would be too large.
    pub fn new(regex: &Hir) -> Option<Self> {
        let rest = sequence(regex).strip_prefix(&[Hir::look(Look::Start)]);
        let mut parts = Vec::new();
        cut(rest.unwrap_or(sequence(regex)), &mut parts)?;
        Some(Self { parts, is_anchored: rest.is_some() })
    }

    /// Matches from `at` in a text that has no line break, and says where the match ends.
    #[inline(always)]
    pub fn find(&self, line: &str, mut at: usize, found: &mut Found) -> Option<usize> {
        found.fill(None);
        let mut parts = self.parts.iter();
        while let Some(Part { automaton, purpose }) = parts.next() {
            let end = match automaton {
                Some(automaton) => match_end(automaton, line.as_bytes(), at).ok()?,
                None => Some(line.len()),
            };
            match *purpose {
                Purpose::Skip => at = end?,
                Purpose::Group { index, following } => (found[index], at) = (Some(at..end? - following), end?),
                Purpose::Guard { parts: guarded } if end.is_none() => parts = parts.as_slice()[guarded..].iter(),
                Purpose::Guard { .. } => {}
            }
        }
        Some(at)
    }
}

/// An automaton met a character that it was not built for.
struct GaveUp;

/// Steps the automaton from `start`. Most bytes leave its state as it is, and with a branch for that no step has to
/// wait for the one before, as it does in the library's own search.
#[inline(always)]
fn match_end(automaton: &Dfa, line: &[u8], start: usize) -> Result<Option<usize>, GaveUp> {
    let mut state = match automaton.universal_start_state(Anchored::Yes) {
        Some(state) => state,
        None => {
            automaton.start_state_forward(&Input::new(line).range(start..).anchored(Anchored::Yes)).or(Err(GaveUp))?
        }
    };
    // A state tells of a match that ended before the byte that led to it.
    let (ended, mut end) = (|state, read: usize| automaton.is_match_state(state).then(|| read - 1), None);
    for (&byte, at) in line[start..].iter().zip(start..) {
        let next = automaton.next_state(state, byte);
        if next != state {
            end = ended(std::mem::replace(&mut state, next), at).or(end);
            if automaton.is_dead_state(state) || automaton.is_quit_state(state) {
                return if automaton.is_dead_state(state) { Ok(end) } else { Err(GaveUp) };
            }
        }
    }
    Ok(ended(automaton.next_eoi_state(state), line.len() + 1).or(ended(state, line.len())).or(end))
}

fn cut(items: &[Hir], parts: &mut Vec<Part>) -> Option<()> {
    let is_fixed = |item: &Hir| fixed_length(item).is_some() && !has_named_group(item);
    let mut rest = items;
    while let [first, later @ ..] = rest {
        (parts.len() < MOST_PARTS).then_some(())?;
        let following = &later[..later.iter().take_while(|item| is_fixed(item)).count()];
        let (content, purpose) = match first.kind() {
            _ if !has_named_group(first) => (first, Purpose::Skip),
            HirKind::Capture(group) if !has_named_group(&group.sub) => {
                let following = following.iter().filter_map(fixed_length).sum();
                (&*group.sub, Purpose::Group { index: group.index as usize, following })
            }
            HirKind::Repetition(Repetition { min: 0, max: Some(1), greedy: true, sub }) => {
                let guard = parts.len();
                parts.push(Part { automaton: Some(automaton(sub)?), purpose: Purpose::Skip });
                cut(sequence(sub), parts)?;
                parts[guard].purpose = Purpose::Guard { parts: parts.len() - guard - 1 };
                rest = later;
                continue;
            }
            _ => return None,
        };
        let items;
        (items, rest) = rest.split_at(1 + following.len());
        let takes_rest = is_anything(content) && following.iter().all(|item| *item == Hir::look(Look::End));
        let automaton = if takes_rest { None } else { Some(automaton(&Hir::concat(items.to_vec()))?) };
        parts.push(Part { automaton, purpose });
    }
    Some(())
}

pub fn is_anything(regex: &Hir) -> bool {
    regex_syntax::parse(".*").is_ok_and(|anything| *regex == anything)
}

pub fn sequence(regex: &Hir) -> &[Hir] {
    if let HirKind::Concat(items) = regex.kind() { items } else { std::slice::from_ref(regex) }
}

fn fixed_length(item: &Hir) -> Option<usize> {
    item.properties().minimum_len().filter(|&length| item.properties().maximum_len() == Some(length))
}

fn has_named_group(item: &Hir) -> bool {
    matches!(item.kind(), HirKind::Capture(group) if group.name.is_some())
        || item.kind().subs().iter().any(has_named_group)
}

fn automaton(part: &Hir) -> Option<Dfa> {
    let settings = thompson::Config::new().which_captures(WhichCaptures::None);
    let nfa = thompson::Compiler::new().configure(settings).build_from_hir(part).ok()?;
    let mut settings = dense::Config::new()
        .start_kind(StartKind::Anchored)
        .unicode_word_boundary(true)
        .accelerate(false)
        .dfa_size_limit(Some(LARGEST_AUTOMATON))
        .determinize_size_limit(Some(LARGEST_AUTOMATON));
    if nfa.states().len() > MOST_STATES_FOR_UNICODE {
        settings = (0x80..=0xff).fold(settings, |settings, byte| settings.quit(byte, true));
    }
    dense::Builder::new().configure(settings).build_from_nfa(&nfa).ok()
}
