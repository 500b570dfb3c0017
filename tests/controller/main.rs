//! The controller, against a real API server and against the demo's.
//!
//! `NODEGATE_TEST_CRD=FILE` runs the real server's scenarios with another CRD, such as upstream's.

#[path = "../support/mod.rs"]
mod support;

mod brakes;
mod faults;
mod histories;
mod lease;
mod link;
mod pacing;
mod rules;
mod sharing;
mod status;
mod tables;
mod tap;
mod world;
mod writes;

use std::panic::AssertUnwindSafe;

use futures::{FutureExt, future::join_all};
use nodegate::demo::MemoryApi;
use support::ControlPlane;
use world::World;

/// Runs each scenario in a [`World`] of its own, all at once, and returns the names of those that failed.
macro_rules! failures {
    ($client:expr; $($module:ident::{$($scenario:ident),+ $(,)?}),+ $(,)?) => {{
        let scenarios = [$($((stringify!($scenario), $module::$scenario(World::on($client)).boxed_local())),+),+];
        let runs = scenarios.map(|(name, run)| AssertUnwindSafe(run).catch_unwind().map(move |end| end.err().map(|_| name)));
        join_all(runs).await.into_iter().flatten().collect::<Vec<_>>()
    }};
}

async fn run_scenarios(client: kube::Client) {
    let failed = failures!(client.clone();
        rules::{
            a_continuous_rule_follows_its_condition,
            policies_and_defaults_decide_what_is_met,
            a_bootstrap_rule_lets_go_for_good,
            a_dry_run_reports_and_writes_no_node,
            turning_a_dry_run_on_leaves_taints_until_deletion,
            the_finalizer_stays_until_the_taints_are_gone,
            no_taint_goes_on_before_the_finalizer,
        },
        sharing::{
            a_node_that_leaves_the_selector_is_released,
            the_status_remembers_while_no_controller_runs,
            a_crash_before_the_status_strands_no_node,
            rules_that_share_a_taint_never_flap,
            a_rule_goes_only_once_its_heir_has_recorded_their_taint,
            other_writers_taints_survive_conflicts,
        },
        status::{
            status_lists_the_selected_nodes_of_the_moment,
            a_stuck_status_write_delays_no_taint,
            steady_churn_starves_neither_status_nor_events,
            an_unchanged_status_is_not_written_again,
        },
        writes::{
            all_rules_go_in_one_write,
            nothing_is_written_twice_while_the_watch_lags,
            a_failing_write_is_reported_retried_and_cleared,
            a_refused_taint_blocks_no_other,
            a_rule_that_cannot_work_spoils_no_other,
            writes_in_flight_are_bounded,
            retry_after_is_obeyed,
            nothing_is_written_before_both_lists,
        },
        lease::{one_of_two_replicas_writes_and_a_stop_hands_over},
        brakes::{
            max_held_spares_nodes_until_there_is_room,
            max_held_lifts_nothing,
            hold_after_waits_except_for_a_joiner,
            release_after_waits,
            stale_after_holds_a_silent_node,
            exempt_releases_until_its_time,
            a_malformed_brake_stops_new_taints,
        },
    );
    assert!(failed.is_empty(), "these scenarios failed: {failed:#?}");
}

async fn control_plane() -> ControlPlane {
    let plane = ControlPlane::start().await;
    plane.install_crd(support::rule_crd()).await;
    plane
}

#[tokio::test]
async fn scenarios_on_a_real_server() {
    let plane = control_plane().await;
    run_scenarios(plane.client()).await;
    status::a_huge_status_fits_and_keeps_held_nodes(World::on(plane.client())).await;
}

#[tokio::test]
async fn scenarios_on_the_demo_api() {
    run_scenarios(MemoryApi::new().client()).await;
}
