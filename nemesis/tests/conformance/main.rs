//! What every kind of [`Hosts`] must do, shown on its own processes and sockets.
//!
//! To put a new kind through the suite, implement [`Kind`] and add a module of its cases.

mod cleanup;
mod disks;
#[cfg(target_os = "linux")]
mod faulty;
#[cfg(target_os = "linux")]
mod fuse;
mod links;
mod node;
mod packets;
mod processes;
mod rig;
mod simulated;

use std::path::Path;
use std::sync::Arc;

use floodmark_nemesis::{ChildHosts, ComposeFiles, DiskKind, DockerHosts, Host, Hosts, Watcher};

use simulated::{disks as sim_disks, jvm as sim_jvm, processes as sim_processes};

/// A kind of hosts under test.
trait Kind {
    /// The name of its module of tests.
    const NAME: &str;
    /// How often a case repeats a step to provoke a race.
    const ROUNDS: usize;
    /// Whether its links carry packets, which a cut drops, and not streams, which a cut holds back.
    const PACKETS: bool = false;
    /// Whether it is simulated. Its links then drop a dial as packets do, but carry only streams.
    const SIMULATED: bool = false;

    /// Makes the hosts, whose processes will keep their files under `folder`.
    async fn make(hosts: &[Host], folder: &Path, watcher: Arc<dyn Watcher>) -> Arc<dyn Hosts>;
}

/// Hosts that are child processes on loopback.
struct Local;

impl Kind for Local {
    const NAME: &str = "local";
    const ROUNDS: usize = 200;

    async fn make(hosts: &[Host], _: &Path, watcher: Arc<dyn Watcher>) -> Arc<dyn Hosts> {
        Arc::new(ChildHosts::local(hosts, watcher).await.unwrap())
    }
}

/// Hosts in network namespaces, with plain disks or with FUSE ones.
struct Netns<const FUSE: bool>;

impl<const FUSE: bool> Kind for Netns<FUSE> {
    const NAME: &str = if FUSE { "netns_fuse" } else { "netns" };
    const ROUNDS: usize = 200;
    const PACKETS: bool = true;

    async fn make(hosts: &[Host], _: &Path, watcher: Arc<dyn Watcher>) -> Arc<dyn Hosts> {
        let disks = if FUSE { DiskKind::Volatile } else { DiskKind::Plain };
        Arc::new(ChildHosts::netns(hosts, disks, watcher).await.unwrap())
    }
}

/// Hosts in network namespaces, with FUSE disks that can fail.
struct FaultyDisks;

impl Kind for FaultyDisks {
    const NAME: &str = "netns_faulty";
    const ROUNDS: usize = 200;
    const PACKETS: bool = true;

    async fn make(hosts: &[Host], _: &Path, watcher: Arc<dyn Watcher>) -> Arc<dyn Hosts> {
        Arc::new(ChildHosts::netns(hosts, DiskKind::Faulty, watcher).await.unwrap())
    }
}

/// Hosts that are Docker containers.
struct Docker;

impl Kind for Docker {
    const NAME: &str = "docker";
    const ROUNDS: usize = 3;

    async fn make(hosts: &[Host], _: &Path, watcher: Arc<dyn Watcher>) -> Arc<dyn Hosts> {
        let files = ComposeFiles {
            compose: include_str!("../../../docker-compose.yml"),
            dockerfile: include_str!("../../../Dockerfile"),
        };
        Arc::new(DockerHosts::new(files, hosts, watcher).await.unwrap())
    }
}

macro_rules! cases {
    (on_simulated_time $kind:ty, #[$when:meta]: $($module:ident::$case:ident,)*) => {$(
        #[tokio::test(start_paused = true)]
        #[$when]
        async fn $case() {
            crate::rig::bounded(crate::$module::$case::<$kind>()).await;
        }
    )*};
    ($kind:ty, #[$when:meta]: $($module:ident::$case:ident,)*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        #[$when]
        async fn $case() {
            crate::rig::bounded(crate::$module::$case::<$kind>()).await;
        }
    )*};
}

/// The cases whose hosts run nothing but the suite's own server.
macro_rules! server_cases {
    ($($kind:tt)*) => {
        cases! { $($kind)*:
            processes::a_server_is_heard_to_its_last_line,
            processes::pause_freezes_until_resumed,
            links::nothing_crosses_a_partition,
            links::a_one_way_cut_passes_the_other_way,
            links::a_cut_between_nodes_spares_the_clients,
            links::a_connection_from_the_hosts_obeys_its_link,
            links::a_cut_hides_a_death,
            links::a_dead_host_fails_dials_until_restarted,
            links::a_reset_hits_only_connections_that_held_bytes,
            links::a_delay_is_pipelined_and_ordered,
            links::a_cut_stops_delayed_bytes,
            links::a_stream_survives_changing_rules,
            links::a_cut_pushes_back_on_the_sender,
        }
    };
}

/// The cases that need a shell on the hosts, or their files and processes within reach.
macro_rules! child_cases {
    ($kind:ty, #[$when:meta]) => {
        cases! { $kind, #[$when]:
            processes::last_lines_come_before_the_exit,
            processes::unasked_exits_are_reported,
            processes::a_crash_just_before_a_kill_is_not_asked,
            processes::a_descendant_ends_with_its_parent,
            processes::stop_asks_first_and_wakes_the_paused,
            processes::stop_kills_when_grace_runs_out,
            processes::an_ended_process_has_no_address,
            processes::output_is_bounded,
            processes::bad_requests_are_errors,
            disks::power_loss_only_shortens,
            disks::disk_faults_stay_inside_the_data_folder,
            cleanup::no_child_survives_a_sigkill,
            cleanup::nothing_leaks,
        }
    };
}

mod local {
    server_cases!(crate::Local, #[cfg(unix)]);
    child_cases!(crate::Local, #[cfg(unix)]);
    cases! { crate::Local, #[cfg(unix)]: links::abandoned_connections_do_not_pile_up, }
}

mod netns {
    type Plain = crate::Netns<false>;

    server_cases!(Plain, #[ignore = "must be inside namespaces: run .ci/netns"]);
    child_cases!(Plain, #[ignore = "must be inside namespaces: run .ci/netns"]);
    cases! { Plain, #[ignore = "must be inside namespaces: run .ci/netns"]:
        packets::loss_drops_its_share,
        packets::reorder_lets_packets_overtake,
        packets::duplicate_repeats_its_share,
        packets::an_idle_link_proves_nothing,
        packets::a_tap_gets_what_links_carry_to_a_port,
        packets::the_bypass_reaches_a_node_that_is_cut_off,
        packets::a_link_that_names_a_port_spares_the_other_ports,
        packets::clusters_cannot_reach_each_other,
        cleanup::a_daemon_ends_with_its_host,
    }
}

#[cfg(target_os = "linux")]
mod netns_fuse {
    cases! { crate::Netns<true>, #[ignore = "needs /dev/fuse, inside namespaces: run .ci/netns"]:
        fuse::the_disk_behaves_as_its_model,
        fuse::a_long_listing_survives_removals,
        fuse::a_strict_power_loss_takes_names_or_any_blocks,
        fuse::a_wipe_empties_it_and_the_end_writes_it_out,
        cleanup::a_daemon_ends_with_its_host,
        cleanup::nothing_leaks,
    }
}

#[cfg(target_os = "linux")]
mod netns_faulty {
    cases! { crate::FaultyDisks, #[ignore = "needs /dev/fuse, inside namespaces: run .ci/netns"]:
        fuse::the_disk_behaves_as_its_model,
        faulty::a_flip_reaches_a_file_that_is_open_and_cached,
        faulty::a_chop_takes_synced_data_and_preallocated_zeros,
        faulty::calls_fail_until_mended,
        faulty::a_slow_disk_does_not_keep_a_process_alive,
    }
}

mod docker {
    server_cases!(crate::Docker, #[ignore = "needs a Docker engine"]);
    cases! { crate::Docker, #[ignore = "needs a Docker engine"]:
        links::abandoned_connections_do_not_pile_up,
    }
}

mod sim {
    use crate::simulated::Simulated;

    server_cases!(on_simulated_time Simulated, #[ignore = "needs a JDK 25"]);
    cases! { on_simulated_time Simulated, #[ignore = "needs a JDK 25"]:
        packets::an_idle_link_proves_nothing,
        packets::a_tap_gets_what_links_carry_to_a_port,
        packets::the_bypass_reaches_a_node_that_is_cut_off,
        packets::a_link_that_names_a_port_spares_the_other_ports,
        sim_processes::unasked_exits_are_reported,
        sim_processes::stop_runs_the_hooks_and_kills_when_grace_runs_out,
        sim_processes::bad_requests_are_errors,
        sim_processes::a_shifted_clock_is_read_by_its_own_host_alone,
        sim_processes::a_thread_that_spins_or_dies_is_named_with_its_stack,
        sim_processes::a_dump_has_the_stack_of_each_thread,
        sim_disks::a_power_loss_takes_what_was_not_synced,
        sim_disks::what_was_put_or_survived_once_survives_again,
        sim_disks::damage_is_proved_when_it_is_read,
        sim_disks::calls_fail_until_mended,
        sim_disks::a_slow_disk_holds_a_write_up_until_mended,
        sim_jvm::a_seed_repeats_in_a_new_jvm_and_in_a_used_one,
        sim_jvm::a_jvm_that_cannot_go_on_fails_the_hosts_with_its_reason,
    }
}
