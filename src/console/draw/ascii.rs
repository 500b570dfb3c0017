//! The fallback for terminals without Unicode.

use ratatui::buffer::Buffer;

const STAND_INS: [(&str, char); 21] = [
    ("─", '-'),
    ("│", '|'),
    ("╭╮╰╯┌┐└┘", '+'),
    ("█", '#'),
    ("░·", '.'),
    ("…", '~'),
    ("▁▂", '_'),
    ("▃▄", '-'),
    ("▅▆▇", '='),
    ("●", 'o'),
    ("✕", 'X'),
    ("◌", '*'),
    ("◆", 'T'),
    ("◇", 't'),
    ("▼↓", 'v'),
    ("▲", '!'),
    ("○", '-'),
    ("↑", '^'),
    ("▸→", '>'),
    ("✓", '+'),
    ("⚑", '!'),
];

pub fn flatten(buffer: &mut Buffer) {
    for cell in buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
        let stand_in = STAND_INS.iter().find(|(glyphs, _)| glyphs.contains(cell.symbol()));
        cell.set_char(stand_in.map_or('?', |(_, plain)| *plain));
    }
}
