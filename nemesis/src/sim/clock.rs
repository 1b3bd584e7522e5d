//! The wall clock of a simulated host.

use std::sync::Arc;

use super::wire::{Command, HostNumber};
use super::world::World;
use crate::{HostError, WallClock, WasRead, lock};

/// One simulated host's wall clock, which a fault can shift.
pub(super) struct SimClock {
    pub(super) world: Arc<World>,
    pub(super) host: HostNumber,
}

impl WallClock for SimClock {
    fn shift(&self, seconds: i64) -> Result<WasRead, HostError> {
        let world = self.world.clone();
        let host = self.host;
        lock(&world.read_clocks).remove(&host);
        world.command(Command::ShiftClock(host, seconds));
        Ok(Box::new(move || lock(&world.read_clocks).contains(&host)))
    }
}
