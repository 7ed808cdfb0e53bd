//! Reads one cell as a number.

/// The usual spellings of a missing value.
pub(in crate::io) fn is_missing(cell: &str) -> bool {
    const WORDS: &[&str] = &[
        "", "nan", "-nan", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nat", "null", "(null)", "none",
        "nil", "missing", "\\n", "?", "-", "--", "---", "–", "—", ".", "..", "#div/0!", "#value!", "#num!",
        "#null!",
    ];
    cell.len() < 8 && WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// The decimal mark of a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Decimal {
    Point,
    Comma,
    /// Each cell shows its own. One such as `1,234` does not, and is refused.
    Unknown,
}

impl Decimal {
    /// The mark that a cell proves, by being a number with it and not with the other.
    pub fn shown_by(cell: &str) -> Option<Self> {
        match (Self::Point.number(cell), Self::Comma.number(cell)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    #[inline]
    pub fn number(self, cell: &str) -> Option<f64> {
        if (self != Self::Comma || !cell.contains('.'))
            && let Ok(value) = cell.parse()
        {
            return Some(value);
        }
        match self {
            Self::Point => spelled(cell, '.', ','),
            Self::Comma => spelled(cell, ',', '.'),
            Self::Unknown => match (spelled(cell, '.', ','), spelled(cell, ',', '.')) {
                (Some(point), Some(comma)) if point != comma => None,
                (point, comma) => point.or(comma),
            },
        }
    }
}

/// Whether a cell is a number with either decimal mark.
pub(super) fn is_number(cell: &str) -> bool {
    Decimal::Point.number(cell).or_else(|| Decimal::Comma.number(cell)).is_some()
}

/// A number as people and spreadsheets write it: with groups of thousands, a typographic, trailing or
/// bracketed minus, Fortran's exponent, or a sign of currency or per cent, which is dropped.
fn spelled(cell: &str, mark: char, group: char) -> Option<f64> {
    let symbol = |c: char| "$€£¥%".contains(c) || c.is_whitespace();
    let cell = cell.trim_matches(symbol);
    let bracketed = cell.strip_prefix('(').and_then(|inside| inside.strip_suffix(')'));
    let negative =
        bracketed.or_else(|| cell.strip_prefix(['-', '−', '–'])).or_else(|| cell.strip_suffix('-'));
    let (sign, digits) = match negative {
        Some(digits) => (-1.0, digits.trim_matches(symbol)),
        None => (1.0, cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (whole, rest) = digits.split_at(digits.find([mark, 'e', 'E', 'd', 'D']).unwrap_or(digits.len()));
    let mut plain = [0; 64];
    let mut length = 0;
    let mut add = |byte: u8| plain.get_mut(length).map(|slot| (*slot, length) = (byte, length + 1));
    let groups = || whole.split([group, ' ', '\'', '’', '\u{a0}', '\u{202f}', '\u{2009}']);
    for (index, part) in groups().enumerate() {
        let well_formed = match index {
            0 => part.len() == whole.len() || ((1..=3).contains(&part.len()) && !part.starts_with('0')),
            _ => part.len() == 3,
        };
        if !well_formed || !part.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        part.bytes().try_for_each(&mut add)?;
    }
    for c in rest.chars() {
        add(match c {
            c if c == mark => b'.',
            'e' | 'E' | 'd' | 'D' => b'e',
            '−' => b'-',
            '0'..='9' | '+' | '-' => c as u8,
            _ => return None,
        })?;
    }
    Some(sign * std::str::from_utf8(&plain[..length]).ok()?.parse::<f64>().ok()?)
}
