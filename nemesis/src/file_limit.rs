//! Raises the limit on open files, since each connection through a proxy takes three.

use nix::libc::rlim_t;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The limits to ask for: first one that is enough for a thousand clients of every node, and then
/// the most that macOS grants.
const WANTED: [rlim_t; 2] = [65_536, 10_240];

/// Raises the limit as far as it can. Small runs fit the old limit, so a refusal is no reason to
/// stop.
pub(crate) fn raise() {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    for wanted in WANTED {
        if soft >= wanted || setrlimit(Resource::RLIMIT_NOFILE, wanted.min(hard), hard).is_ok() {
            return;
        }
    }
}
