//! The controller, against a real API server and against the demo's.
//!
//! `NODEGATE_TEST_CRD=FILE` runs the real server's scenarios with another CRD, such as upstream's.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod brakes;
mod clocks;
mod contests;
mod doubt;
mod faults;
mod histories;
mod lease;
mod link;
mod pacing;
mod rules;
mod sharing;
mod status;
mod tap;
mod unreadable;
mod what_if;
mod world;
mod writes;

use support::ControlPlane;

/// Makes two tests of each scenario, such as `scenarios::brakes::release_after_waits::on_a_real_server`.
macro_rules! scenarios {
    ($($module:ident::{$($scenario:ident),+ $(,)?}),+ $(,)?) => {
        mod scenarios {$(
            mod $module {$(
                mod $scenario {
                    use crate::{$module::$scenario, world::World};

                    #[tokio::test]
                    async fn on_a_real_server() {
                        $scenario(World::on(crate::shared_server().await)).await;
                    }

                    #[tokio::test(start_paused = true)]
                    async fn on_the_demo_api() {
                        $scenario(World::in_memory().0).await;
                    }
                }
            )+}
        )+}
    };
}

scenarios!(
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
        a_rule_goes_only_once_its_heir_has_marked_their_taint,
        an_adopted_taint_outlasts_a_crash_before_the_status,
        a_node_that_fills_its_annotations_is_held_and_released,
        a_server_that_refuses_marks_still_gets_taints,
        a_taint_that_arrives_after_its_rule_has_gone_is_lifted,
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
    doubt::{a_write_whose_answer_was_lost_counts_as_made, a_request_that_was_cut_may_still_land},
    contests::{a_writer_that_undoes_our_changes_is_named},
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

async fn control_plane() -> ControlPlane {
    let plane = ControlPlane::start().await;
    plane.install_crd(support::rule_crd()).await;
    plane
}

/// A client of the one server on which each scenario has a world of its own.
async fn shared_server() -> kube::Client {
    static PLANE: support::Shared = support::Shared::new();
    support::client_for(PLANE.kubeconfig(control_plane).await).await
}
