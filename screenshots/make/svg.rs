//! A terminal's cells as SVG.

use std::time::Duration;

use indexmap::IndexSet;
use vt100::{Cell, Color, Screen};

const WIDTH: f32 = 8.4;
const HEIGHT: f32 = 18.0;
const MARGIN: f32 = 10.0;
const FONT: &str = "14px ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono',monospace";

/// Several frames play in a loop. A row that recurs is stored once.
pub fn render(frames: &[Screen], pace: Duration) -> String {
    let (rows, columns) = (frames[0].size().0.get(), frames[0].size().1.get());
    let (width, height) = (f32::from(columns) * WIDTH + 2.0 * MARGIN, f32::from(rows) * HEIGHT + 2.0 * MARGIN);
    let ground = frames[0].cell(rows - 1, columns - 1).map(Cell::bgcolor).unwrap_or_default();
    let (mut drawn, mut film) = (IndexSet::new(), String::new());
    for (index, frame) in frames.iter().enumerate() {
        film += &format!("<g transform=\"translate({MARGIN} {})\">", MARGIN + index as f32 * height);
        for row in 0..rows {
            let cells: Vec<_> = (0..columns).filter_map(|column| frame.cell(row, column)).collect();
            let id = drawn.insert_full(draw_row(&cells, ground)).0;
            film += &format!("<use href=\"#r{id}\" y=\"{}\"/>", f32::from(row) * HEIGHT);
        }
        film += "</g>\n";
    }
    let drawn: String = drawn.iter().enumerate().map(|(id, row)| format!("<g id=\"r{id}\">{row}</g>\n")).collect();
    let (steps, seconds) = (frames.len(), pace.as_secs_f32() * frames.len() as f32);
    let motion = format!(
        "@keyframes play{{to{{transform:translateY(-{}px)}}}}#film{{animation:play {seconds}s steps({steps}) infinite}}",
        steps as f32 * height
    );
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width:.0} {height}\" width=\"{width:.0}\" height=\"{height}\">\n\
         <style>text{{font:{FONT};white-space:pre}}.b{{font-weight:bold}}{}</style>\n\
         <rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"{}\"/>\n<defs>\n{drawn}</defs>\n<g id=\"film\">\n{film}</g>\n</svg>\n",
        if steps > 1 { &motion } else { "" },
        colour(ground),
    )
}

fn draw_row(cells: &[&Cell], ground: Color) -> String {
    let rect = |x: f32, y: f32, width: f32, height: f32, fill: &str| {
        format!("<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" fill=\"{fill}\"/>")
    };
    let mut svg = String::new();
    for (x, run) in runs(cells, |a, b| a.bgcolor() == b.bgcolor()).filter(|(_, run)| run[0].bgcolor() != ground) {
        svg += &rect(x, 0.0, run.len() as f32 * WIDTH, HEIGHT, &colour(run[0].bgcolor()));
    }
    // Words and shapes are placed one by one, since the reader's font decides how wide they are.
    let is_word = |cell: &Cell| cell.contents().is_ascii() && !cell.contents().trim().is_empty();
    let joins = |a: &Cell, b: &Cell| {
        let alike = is_word(a) && is_word(b) || a.contents() == b.contents() && "─█░".contains(a.contents());
        alike && (a.fgcolor(), a.bold()) == (b.fgcolor(), b.bold())
    };
    for (x, run) in runs(cells, joins) {
        let text: String = run.iter().map(|cell| cell.contents()).collect();
        let (fill, width) = (colour(run[0].fgcolor()), run.len() as f32 * WIDTH);
        let corner = |to_x: f32, to_y: f32| {
            let (middle_x, middle_y) = (x + WIDTH / 2.0, HEIGHT / 2.0);
            format!(
                "<path d=\"M{to_x:.1} {middle_y}Q{middle_x:.1} {middle_y} {middle_x:.1} {to_y}\" fill=\"none\" stroke=\"{fill}\"/>"
            )
        };
        svg += &match text.chars().next().unwrap_or(' ') {
            ' ' => continue,
            '─' => rect(x, HEIGHT / 2.0 - 0.5, width, 1.0, &fill),
            '│' => rect(x + WIDTH / 2.0 - 0.5, 0.0, 1.0, HEIGHT, &fill),
            '╭' => corner(x + WIDTH, HEIGHT),
            '╮' => corner(x, HEIGHT),
            '╰' => corner(x + WIDTH, 0.0),
            '╯' => corner(x, 0.0),
            '░' => rect(x, 3.0, width, HEIGHT - 6.0, &format!("{fill}55")),
            bar @ '▁'..='█' => {
                let tall = (HEIGHT - 6.0) * (bar as u32 - '▀' as u32) as f32 / 8.0;
                rect(x, HEIGHT - 3.0 - tall, width, tall, &fill)
            }
            _ => {
                let class = if run[0].bold() { " class=\"b\"" } else { "" };
                let fit = if run.len() > 3 { format!(" textLength=\"{width:.1}\"") } else { String::new() };
                let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                format!("<text x=\"{x:.1}\" y=\"14\" fill=\"{fill}\"{class}{fit}>{text}</text>")
            }
        };
    }
    svg
}

/// Neighbours that belong together, and where each run of them starts.
fn runs<'a>(
    cells: &'a [&'a Cell],
    joins: impl Fn(&Cell, &Cell) -> bool,
) -> impl Iterator<Item = (f32, &'a [&'a Cell])> {
    cells.chunk_by(move |a, b| joins(a, b)).scan(0, |column, run| {
        *column += run.len();
        Some(((*column - run.len()) as f32 * WIDTH, run))
    })
}

fn colour(colour: Color) -> String {
    let Color::Rgb(red, green, blue) = colour else { return "#cdd6f4".into() };
    format!("#{red:02x}{green:02x}{blue:02x}")
}
