//! `nodegate`, with no command.

use std::{path::PathBuf, process::ExitCode};

use color_eyre::eyre::{Result, WrapErr, bail};

use super::{Globals, globals::Namespace};
use crate::{
    cluster::{Access, Api, source_name},
    config::Config,
    console::{
        self, ClusterSource, Connector, FoundCluster, Keymap, Launch, RecordingFolder, Settings, Theme, View,
        view_names,
    },
    model::{Str, some_of},
    recording::{Folder, Limits},
};

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
#[command(next_help_heading = "Console")]
pub struct Args {
    /// The view to open on
    #[arg(long, value_name = "NAME", default_value = "overview", ignore_case = true)]
    view: &'static dyn View,
    /// Enforce the rules from this console, unless somebody else does
    #[arg(long)]
    controller: bool,
    /// Record the session in this folder, and rewind through all that the folder holds
    #[arg(long, value_name = "FOLDER", conflicts_with = "from")]
    record: Option<PathBuf>,
    /// default, colorblind, mono, catppuccin, gruvbox, solarized-light, one of your own, or a .toml file
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
    /// default, k9s, emacs, one of your own, or a .toml file
    #[arg(long, value_name = "NAME")]
    keymap: Option<String>,
    /// Draw with ASCII alone
    #[arg(long)]
    ascii: bool,
    /// Click and scroll with the mouse
    #[arg(long)]
    mouse: bool,
    #[command(flatten)]
    namespace: Namespace,
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    let (connector, settings) = args.settings(globals)?;
    let found = if globals.from.is_empty() {
        connector.find(None).await?
    } else {
        let name = some_of(globals.from.iter().map(|path| source_name(path)), 2);
        match globals.saved(&connector.config)? {
            (cluster, None) => FoundCluster::saved(name, cluster),
            (moment, Some(_)) => FoundCluster::recorded(name, moment, globals.from[0].clone()),
        }
    };
    if args.controller && found.info.readonly {
        bail!("--controller writes to the cluster, and nodegate is read-only on {}", found.info.name);
    }
    let found = args.recording(found)?;
    console::run(Launch { found, connector, settings, view: args.view, host: args.controller }).await?;
    Ok(ExitCode::SUCCESS)
}

/// The console on a demo's fleet. It hosts the controller, unless it is read-only.
pub async fn open_demo(name: &str, api: Api, args: Args, globals: &Globals) -> Result<ExitCode> {
    let (connector, settings) = args.settings(globals)?;
    let (host, found) = (api.access() == Access::ReadWrite, FoundCluster::live(name.into(), ClusterSource::Demo, api));
    let found = args.recording(found)?;
    console::run(Launch { found, connector, settings, view: args.view, host }).await?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn recording(&self, mut found: FoundCluster) -> Result<FoundCluster> {
        if let Some(path) = self.record.clone() {
            found.folder =
                Some(RecordingFolder { sink: Folder::open(&path, &found.info.name, Limits::default())?, path });
        }
        Ok(found)
    }

    /// A flag beats the config file, which beats the environment.
    fn settings(&self, globals: &Globals) -> Result<(Connector, Settings)> {
        let mut config = Config::load()?;
        config.mouse |= self.mouse;
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let plain = if variable("NO_COLOR").is_some() { "mono" } else { "default" };
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
        let not_unicode = locale.is_some_and(|locale| !locale.to_lowercase().replace('-', "").contains("utf8"));
        // NO_COLOR has had its say in the choice of theme. Left to crossterm, it would wipe bold and reverse too.
        crossterm::style::force_color_output(true);
        let settings = Settings {
            theme: chosen(&self.theme, &config.theme, plain, Theme::load)?,
            keymap: chosen(&self.keymap, &config.keymap, "default", |name| Keymap::load(name, view_names()))?,
            ascii: self.ascii || config.ascii.unwrap_or(not_unicode),
            trusted_prefixes: config.trusted_prefixes.clone().into(),
            label_columns: config.label_columns.clone(),
            namespace: self.namespace.namespace.as_deref().map(Str::from),
        };
        Ok((Connector { target: globals.target_in(&self.namespace), readonly: globals.readonly, config }, settings))
    }
}

fn chosen<T>(flag: &Option<String>, setting: &Option<String>, default: &str, load: fn(&str) -> Result<T>) -> Result<T> {
    match (flag, setting) {
        (None, Some(name)) => load(name).wrap_err_with(|| format!("config.toml names {name:?}")),
        _ => load(flag.as_deref().unwrap_or(default)),
    }
}
