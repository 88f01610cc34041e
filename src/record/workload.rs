//! What the names of Kubernetes pods and of the kubelet's log files say.

use std::path::Path;

use super::bytes::Class;

/// The characters of generated suffixes: no vowels, so that they spell no words.
fn is_generated(part: &str) -> bool {
    static GENERATED: Class = Class::of(b"bcdfghjklmnpqrstvwxz2456789");
    part.bytes().all(|byte| GENERATED.has(byte))
}

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

/// The workload of a pod whose name ends in a generated suffix, which is safe to assume of any name.
pub fn of_generated(name: &str) -> Option<&str> {
    const SUFFIX: usize = 5;
    const LONGEST_NAME: usize = 63;
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(SUFFIX)?)?;
    if !is_generated(suffix) {
        return None;
    }
    // The longest names have lost the dash before the suffix, and perhaps a part of the hash.
    let was_cut = name.len() == LONGEST_NAME;
    let stem = stem.strip_suffix('-').or(was_cut.then_some(stem))?;
    let is_template_hash = |part: &str| part.len() <= 10 && (was_cut || part.len() >= 6) && is_generated(part);
    let is_schedule = |part: &str| (8..=10).contains(&part.len()) && is_number(part);
    let workload = match stem.rsplit_once(['-']) {
        Some((owner, part)) if is_template_hash(part) || is_schedule(part) => owner,
        _ => stem,
    };
    Some(workload).filter(|workload| !workload.is_empty())
}

/// The Deployment, StatefulSet, DaemonSet, Job or CronJob that a pod's name shows.
pub fn of_pod(pod: &str) -> Option<&str> {
    of_generated(pod).or_else(|| {
        let (set, ordinal) = pod.rsplit_once('-')?;
        // A static pod is named for its node, which may be named for its address.
        let ends_in_number = set.rsplit('-').next().is_some_and(is_number);
        (is_number(ordinal) && ordinal.len() <= 4 && !ends_in_number).then_some(set)
    })
}

#[derive(Debug, PartialEq, Eq)]
pub struct Container<'a> {
    pub namespace: &'a str,
    pub pod: &'a str,
    pub name: &'a str,
}

impl<'a> Container<'a> {
    /// Reads `NAMESPACE_POD_UID/CONTAINER/0.log` and `POD_NAMESPACE_CONTAINER-ID.log`.
    pub fn from_log_path(path: &'a Path) -> Option<Self> {
        let is_id = |id: &str| id.len() >= 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let three_parts = |name: &'a str| <[&str; 3]>::try_from(name.split('_').collect::<Vec<_>>()).ok();
        let mut upward = path.iter().rev().map(|part| part.to_str());
        let stem = upward.next()??.strip_suffix(".log")?;
        if is_number(stem) {
            let name = upward.next()??;
            let [namespace, pod, uid] = three_parts(upward.next()??)?;
            let under_pods = upward.next().flatten() == Some("pods");
            (is_id(uid) || under_pods).then_some(Self { namespace, pod, name })
        } else {
            let (names, id) = stem.rsplit_once('-')?;
            let [pod, namespace, name] = three_parts(names)?;
            let under_containers = upward.next().flatten() == Some("containers");
            (is_id(id) || under_containers).then_some(Self { namespace, pod, name })
        }
    }
}
