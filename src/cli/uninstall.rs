//! `nodegate uninstall`.

use std::process::ExitCode;

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::{
    Globals,
    report::{print, table},
};
use crate::{
    cluster::Access,
    model::{Str, count, printable, some_of},
    ops::install::Removal,
};

const EXAMPLES: &str = "\
Examples:
  nodegate uninstall --dry-run
  nodegate uninstall --keep-rules";

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Show what would be done, and stop
    #[arg(long)]
    dry_run: bool,
    /// Remove the controller only, and leave the CRD, the rules and their taints to another
    #[arg(long)]
    keep_rules: bool,
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    let (api, located) = globals.connect().await?;
    let context = printable(&located.context);
    let removal = Removal::survey(&api, args.keep_rules).await?;
    if removal.is_empty() {
        print(format!("There is nothing to remove from {context}.\n{}", what_stays(&removal)))?;
        return Ok(ExitCode::SUCCESS);
    }
    print(format!("In {context}:\n{}{}", what_goes(&removal), what_stays(&removal)))?;
    if args.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    if api.access() == Access::ReadOnly {
        bail!("nodegate is read-only on {context}, so nothing was changed");
    }
    if !args.yes && !confirmed(&format!("\nUninstall from {context}?"))? {
        bail!("nothing was changed; answer yes, or pass --yes");
    }
    // Output that cannot be written is no reason to stop half-way.
    let outcome = removal.carry_out(&api, |step| _ = print(format!("{}\n", printable(&step)))).await;
    outcome.map_err(|error| eyre!("{error}\nRun `nodegate uninstall` again to finish once that is put right."))?;
    Ok(ExitCode::SUCCESS)
}

fn confirmed(question: &str) -> Result<bool> {
    print(format!("{question} [y/N] "))?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).wrap_err("cannot read the answer")?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn section<const N: usize>(title: &str, rows: impl Iterator<Item = [String; N]>) -> String {
    let lines: String = table(rows).lines().map(|line| format!("  {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n{title}\n{lines}") }
}

fn nodes(names: &[Str]) -> String {
    format!("{}: {}", count(names.len(), "node"), some_of(names, 8))
}

fn what_goes(removal: &Removal) -> String {
    let rules = removal.rules.iter().map(|rule| {
        let released = removal.released.get(&rule.name).map_or("no node".into(), |names| nodes(names));
        [rule.name.to_string(), rule.spec.taint.to_string(), format!("releases {released}")]
    });
    let mut text = section("These rules are deleted, and their nodes take pods whether ready or not:", rules);
    if !removal.rules.is_empty() {
        text += "  Save them with `kubectl get nrr -o yaml`, or leave them to another controller with --keep-rules.\n";
    }
    text + &section("These objects are deleted:", removal.objects.iter().map(|object| [object.to_string()]))
}

fn what_stays(removal: &Removal) -> String {
    let objects = removal.kept.iter().map(|(object, why)| [object.to_string(), why.clone()]);
    let orphans = removal.orphans.iter().map(|(taint, names)| [taint.clone(), format!("on {}", nodes(names))]);
    let rules = (removal.kept_rules.iter())
        .map(|(rule, manager)| [rule.name.to_string(), rule.spec.taint.to_string(), format!("{manager} manages it")]);
    let mut text = section("These rules stay, and so do their taints:", rules);
    if !removal.kept_rules.is_empty() {
        text += "  They need another controller. If there is none, delete them where they are managed and uninstall again.\n";
    }
    let unreadable =
        removal.unreadable.iter().map(|(kind, it)| [format!("{}/{}", kind.resource(), it.key), it.cause.to_string()]);
    text + &section("These cannot be read, so they stay as they are:", unreadable)
        + &section("These objects stay:", objects)
        + &section("No rule will lift these taints, so they stay until `kubectl taint node NAME KEY:EFFECT-`:", orphans)
}
