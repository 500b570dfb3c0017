//! What rules ask of nodes. No I/O: the controller, the console and every preview call the same functions.

mod evaluate;
mod patch;
mod plan;
mod progress;

pub use evaluate::{
    Basis, Check, Standing, Verdict, checks, checks_by, evaluate, evaluate_by, held_since, steady_since,
    unmet_conditions,
};
pub use patch::{Extras, is_noted, mark, put_there};
pub use plan::{Action, Ledger, Plan, plan};
pub use progress::{Outcome, SnapshotLedger, outcome, plan_fleet, selected_and_held};
