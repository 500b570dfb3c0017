//! The console with no terminal and no threads: keys go in, questions are answered at once, and a screen comes out.

use crossterm::event::{Event, KeyEvent};
use nodegate::{
    cluster::{self, Access, Api},
    console::{
        ClusterInfo, ClusterSource, Effect, Hosting, KEYMAPS, Keymap, Message, Settings, State, THEMES, Theme, VIEWS,
        draw, settle, update, view_names,
    },
    demo::{self, Fleet},
    model::{Change, Cluster, Kind, Object, Time, Timeline, Touched},
};
use ratatui::{Terminal, backend::TestBackend, layout::Size};
use serde_json::Value;
use strum::IntoEnumIterator;

pub fn now() -> Time {
    "2026-03-01T12:00:00Z".parse().unwrap()
}

/// The demo's opening scene.
pub async fn demo_cluster(nodes: usize) -> Cluster {
    let memory = demo::still(Fleet { nodes, ..Fleet::default() }, now()).await.unwrap();
    cluster::snapshot(&Api::from_client(memory.client(), Access::ReadOnly), &Kind::watched()).await
}

/// These nodes and rules, and no other object of any kind.
pub fn cluster_of(nodes: &[Value], rules: &[Value]) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.load::<nodegate::model::Node>(serde_json::from_value(nodes.into()).unwrap());
    cluster.load::<nodegate::model::Rule>(serde_json::from_value(rules.into()).unwrap());
    Kind::iter().for_each(|kind| cluster.feed_mut(kind).listed = true);
    cluster
}

/// Built in, whatever the developer's own files say.
pub fn settings(keymap_name: &str) -> Settings {
    let (mut theme, mut keymap) = (Theme::default(), Keymap::new(view_names()));
    theme.overlay("default", THEMES.files[0].1).unwrap();
    for (name, text) in KEYMAPS.files.iter().filter(|(name, _)| ["default", keymap_name].contains(name)) {
        keymap.overlay(name, text).unwrap();
    }
    Settings { theme, keymap, ascii: false, trusted_prefixes: [].into(), label_columns: vec![], namespace: None }
}

pub struct Driver {
    pub state: State,
    pub cluster: Cluster,
    /// All that was asked for, but for timeline entries and drafts.
    pub effects: Vec<Effect>,
}

impl Driver {
    pub fn new(mut cluster: Cluster, columns: u16, rows: u16) -> Self {
        let info = ClusterInfo {
            name: "prod-eu".into(),
            source: ClusterSource::Context,
            readonly: false,
            destination: Default::default(),
        };
        let state = State::new(
            settings("default"),
            info,
            VIEWS,
            Default::default(),
            Hosting::Off,
            Size::new(columns, rows),
            now(),
        );
        cluster.timeline = Some(Timeline::default());
        let mut driver = Self { state, cluster, effects: vec![] };
        driver.show(Touched::everything());
        driver
    }

    pub fn send(&mut self, message: Message) -> &mut Self {
        let mut effects = update(&mut self.state, message);
        // An answer can raise another question: the pods that wait, and then why the first of them does.
        for _ in 0..2 {
            effects.extend(settle(&mut self.state));
            for question in self.state.questions() {
                let answer = question.answer(&self.state.snapshot());
                effects.extend(update(&mut self.state, Message::Answer(answer)));
            }
        }
        effects.extend(settle(&mut self.state));
        for effect in effects {
            match effect {
                Effect::ListDrafts => _ = self.send(Message::Drafts(vec![])),
                Effect::Record(..) | Effect::KeepDraft(..) => {}
                effect => self.effects.push(effect),
            }
        }
        self
    }

    /// Characters as they are, and other keys by name between angle brackets: `/gpu<enter>`.
    pub fn keys(&mut self, mut keys: &str) -> &mut Self {
        while let Some(first) = keys.chars().next() {
            let key: KeyEvent;
            (key, keys) = match keys.strip_prefix('<').and_then(|rest| rest.split_once('>')) {
                Some((name, rest)) => (crokey::parse(name).unwrap().into(), rest),
                None => (crossterm::event::KeyCode::Char(first).into(), &keys[first.len_utf8()..]),
            };
            self.send(Message::Terminal(Event::Key(key)));
        }
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.send(Message::Terminal(Event::Resize(columns, rows)))
    }

    /// Tells the console of changes made to `self.cluster`.
    pub fn show(&mut self, touched: Touched) -> &mut Self {
        self.send(Message::Cluster(Box::new(self.cluster.clone()), touched))
    }

    pub fn put<T: Object>(&mut self, object: Value) -> &mut Self {
        let touched = self
            .cluster
            .apply(nodegate::model::Event::new(now(), Change::<T>::Put(serde_json::from_value(object).unwrap())));
        self.show(touched)
    }

    pub fn screen(&self) -> String {
        let mut terminal = Terminal::new(TestBackend::new(self.state.size.width, self.state.size.height)).unwrap();
        let frame = terminal.draw(|frame| draw(&self.state, frame)).unwrap();
        let lines = frame.buffer.content.chunks(usize::from(frame.area.width).max(1));
        lines
            .map(|cells| cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n")
            .collect()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.screen().contains(text), "the screen lacks {text:?}:\n{}", self.screen());
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        assert!(!self.screen().contains(text), "the screen shows {text:?}:\n{}", self.screen());
        self
    }

    /// The line that the cursor is on.
    pub fn selected(&self) -> String {
        self.screen().lines().find(|line| line.starts_with('▸')).unwrap_or_default().to_owned()
    }
}
