//! `nodegate install`.

use std::process::ExitCode;

use color_eyre::eyre::{Result, bail};

use super::{Globals, report::print};
use crate::{
    model::{is_subdomain, printable},
    ops::install::{Applied, DEFAULT_NAMESPACE, LOCAL_IMAGE, Manifest, Setup, install, install_crd},
};

const EXAMPLES: &str = "\
Examples:
  nodegate install --crd-only
  nodegate install --image registry.example.com/nodegate:0.1.0 --join-webhook
  nodegate install --print > nodegate.yaml";

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the manifests and touch no cluster
    #[arg(long)]
    print: bool,
    /// Only the CRD, which is all that `nodegate --controller` needs
    #[arg(long, conflicts_with_all = ["image", "namespace", "webhook", "join_webhook", "recorder"])]
    crd_only: bool,
    /// The image that you built from the Dockerfile and pushed
    #[arg(long, value_name = "NAME", value_parser = image)]
    image: Option<String>,
    /// Where the controller runs and keeps its Lease
    #[arg(long, short, default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
    namespace: String,
    /// Refuse rules that cannot work or that conflict, as they are created
    #[arg(long)]
    webhook: bool,
    /// Taint nodes as they register, before any pod can land on them
    #[arg(long)]
    join_webhook: bool,
    /// Add a pod that records the cluster, for `history`, rewinding and back-tests
    #[arg(long)]
    recorder: bool,
}

fn image(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    let usable = !text.is_empty() && text.chars().all(allowed) && !text.contains("://") && !text.ends_with(':');
    usable.then(|| text.into()).ok_or("write it like registry.example.com/nodegate:v1")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let usable = is_subdomain(text) && !text.contains('.') && text.len() <= 63;
    usable.then(|| text.into()).ok_or("a namespace has at most 63 lower-case letters, digits and '-'")
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    let Args { namespace, image, webhook: rule_webhook, join_webhook, recorder, .. } = args;
    let setup = Setup { namespace, image, rule_webhook, join_webhook, recorder };
    if args.print {
        print(if args.crd_only { yaml(&[Manifest::crd()])? } else { preamble(&setup) + &yaml(&setup.manifests()?)? })?;
        return Ok(ExitCode::SUCCESS);
    }
    if !args.crd_only && setup.image.is_none() {
        bail!(
            "no nodegate image is published: build one from the Dockerfile, push it, and name it with --image; \
             or pass --crd-only, and enforce from a console with `nodegate --controller`"
        );
    }
    let (api, located) = globals.connect().await?;
    print(format!("Installing in {}\n", printable(&located.context)))?;
    // Output that cannot be written is no reason to stop half-way.
    let report = |manifest: &Manifest, applied: &Applied| {
        _ = print(format!("  {manifest} {}\n", printable(&applied.to_string())))
    };
    if args.crd_only {
        report(&Manifest::crd(), &install_crd(&api).await?);
    } else {
        install(&api, &setup, report).await?;
        print(format!("Follow the pods with: kubectl -n {} rollout status deployment/nodegate\n", setup.namespace))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn preamble(setup: &Setup) -> String {
    let mut text = String::new();
    if setup.image.is_none() {
        text += &format!("# {LOCAL_IMAGE} is never pulled: load it on the nodes, or name your image with --image.\n");
    }
    if setup.serves_webhooks() {
        text += "# The Secret holds a new private key: keep it out of version control.\n";
    }
    text
}

fn yaml(manifests: &[Manifest]) -> Result<String> {
    manifests.iter().map(|manifest| Ok(format!("---\n{}", serde_saphyr::to_string(&manifest.0)?))).collect()
}
