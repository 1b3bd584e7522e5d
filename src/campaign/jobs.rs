//! How many clusters run at once.

use floodmark_system::{Capacity, Description};

use crate::run::Plan;

/// The cores that are set aside for a cluster, unless its target takes more.
const LEAST_CORES: f64 = 0.5;
const MOST_BY_DEFAULT: usize = 16;

/// The limit on how many clusters run at once.
#[derive(Clone, Copy)]
pub(crate) struct Jobs {
    given: Option<usize>,
    cores: usize,
}

impl Jobs {
    /// The limit is the number that is `given`, or else as many clusters as the machine has cores
    /// for.
    pub(crate) fn new(given: Option<usize>) -> Self {
        Jobs { given, cores: std::thread::available_parallelism().map_or(1, usize::from) }
    }

    /// How many clusters like that of `plan` may run at once.
    pub(crate) fn of(self, plan: &Plan) -> usize {
        self.of_system(plan.system.describe())
    }

    /// The part of the machine that one run of `plan` takes.
    pub(super) fn share(self, plan: &Plan) -> f64 {
        1.0 / self.of(plan) as f64
    }

    fn of_system(self, system: &Description) -> usize {
        let cost = match system.capacity {
            Capacity::OneCluster => return 1,
            Capacity::Light => LEAST_CORES,
            Capacity::OneCore => 1.0,
            Capacity::CoresPerNode(cores) => cores * system.hosts().len() as f64,
        };
        let fit = (self.cores as f64 / cost.max(LEAST_CORES)) as usize;
        self.given.unwrap_or(fit.clamp(1, MOST_BY_DEFAULT))
    }
}

#[cfg(test)]
mod tests {
    use floodmark_system::{Topology, replica_names};

    use super::*;

    #[test]
    fn the_default_follows_from_what_a_cluster_costs() {
        let jobs = |given, cores, nodes, cores_per_node: Option<f64>| {
            let topology = Topology::of_replicas(replica_names(nodes));
            let capacity = cores_per_node.map_or(Capacity::Light, Capacity::CoresPerNode);
            let system = Description { topology, capacity, ..Description::default() };
            Jobs { given, cores }.of_system(&system)
        };
        assert_eq!([1, 2, 64].map(|cores| jobs(None, cores, 4, None)), [2, 4, 16]);
        assert_eq!([1, 2, 8].map(|cores| jobs(None, cores, 4, Some(0.33))), [1, 1, 6]);
        assert_eq!(jobs(None, 8, 8, Some(0.33)), 3);
        assert_eq!(jobs(Some(5), 2, 4, Some(0.33)), 5);
    }
}
