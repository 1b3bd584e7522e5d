//! What every kind of [`Hosts`] must do, shown on real processes and sockets.
//!
//! To put a new kind through the suite, implement [`Kind`] and add a `conformance!` line.

mod cleanup;
mod disks;
mod links;
mod node;
mod processes;
mod rig;

use std::sync::Arc;

use floodmark_nemesis::{Host, Hosts, LocalHosts, Watcher};

/// A kind of hosts under test.
trait Kind {
    /// The name of its module of tests.
    const NAME: &str;

    async fn make(hosts: &[Host], watcher: Arc<dyn Watcher>) -> Arc<dyn Hosts>;
}

struct Local;

impl Kind for Local {
    const NAME: &str = "local";

    async fn make(hosts: &[Host], watcher: Arc<dyn Watcher>) -> Arc<dyn Hosts> {
        Arc::new(LocalHosts::new(hosts, watcher).await.unwrap())
    }
}

macro_rules! cases {
    ($kind:ident: $($module:ident::$case:ident,)*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $case() {
            crate::rig::bounded(crate::$module::$case::<crate::$kind>()).await;
        }
    )*};
}

macro_rules! conformance {
    ($name:ident, $kind:ident) => {
        mod $name {
            cases! { $kind:
                processes::last_lines_come_before_the_exit,
                processes::unasked_exits_are_reported,
                processes::a_crash_just_before_a_kill_is_not_asked,
                processes::a_descendant_ends_with_its_parent,
                processes::stop_asks_first_and_wakes_the_paused,
                processes::stop_kills_when_grace_runs_out,
                processes::pause_freezes_until_resumed,
                processes::an_ended_process_has_no_address,
                processes::output_is_bounded,
                processes::bad_requests_are_errors,
                disks::power_loss_only_shortens,
                disks::disk_faults_stay_inside_the_data_folder,
                links::nothing_crosses_a_partition,
                links::a_one_way_cut_passes_the_other_way,
                links::a_cut_between_nodes_spares_the_clients,
                links::a_cut_hides_a_death,
                links::a_dead_host_fails_dials_until_restarted,
                links::a_reset_hits_only_connections_that_held_bytes,
                links::a_delay_is_pipelined_and_ordered,
                links::a_cut_stops_delayed_bytes,
                links::a_stream_survives_changing_rules,
                links::a_cut_pushes_back_on_the_sender,
                links::abandoned_connections_do_not_pile_up,
                cleanup::no_child_survives_a_sigkill,
                cleanup::nothing_leaks,
            }
        }
    };
}

conformance!(local, Local);
