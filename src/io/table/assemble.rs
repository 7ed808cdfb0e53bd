//! Makes sequences of a table's rows, and says how the table was understood.

use std::collections::HashMap;
use std::sync::Arc;

use super::body::{Body, Held};
use super::clock::{Clock, Group};
use super::layout::{Layout, Role};
use super::text::Text;
use super::time_columns::TimeColumns;
use crate::error::Result;
use crate::io::ReadOptions;
use crate::progress::Progress;
use crate::sequence::table::{Asides, Column, Content, Filler, Row, Rows};
use crate::sequence::{Sequence, Source, Table};

/// The rows of each value of `column`, in order of first appearance. An empty cell repeats the one
/// above, as merged cells of a spreadsheet do.
fn group_rows(body: &Body, column: usize) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut known = HashMap::new();
    let mut label = "".into();
    for row in 0..body.len {
        label = Some(body.columns[column].text(row)).filter(|cell| !cell.is_empty()).unwrap_or(label);
        let group = *known.entry(label.clone()).or_insert(groups.len());
        if group == groups.len() {
            groups.push((label.to_string(), Vec::new()));
        }
        groups[group].1.push(row);
    }
    groups
}

impl Layout {
    /// The sequence in `body`, or one for each value of the sequence column.
    pub fn sequences(
        &self,
        body: Body,
        text: Text,
        options: &ReadOptions,
        progress: &Progress,
    ) -> Result<Vec<Sequence>> {
        let groups = match self.sequence {
            Some(column) => group_rows(&body, column),
            None => vec![(String::new(), (0..body.len).collect())],
        };
        let clock = Clock::read(self, &body, &groups, text)?;
        self.describe(text.name, clock.as_ref(), progress);
        body.describe(text, progress);
        let whole = self.sequence_of(body, clock.as_ref(), text, options)?;
        let part = |(group, (label, rows)): (usize, &Group)| {
            let mut part = whole.clone();
            if self.sequence.is_some() {
                part = pick(&whole, rows)?;
                part.source.name = Some(format!("{}[{label}]", text.name));
            }
            part.source.steps = clock.as_ref().and_then(|clock| clock.gapped_steps(group));
            part.source.stamps = clock.as_ref().map(|clock| clock.stamps(group));
            Ok(part)
        };
        groups.iter().enumerate().map(part).collect()
    }

    /// Says what was taken as time and what was left out.
    pub fn describe(&self, file: &str, clock: Option<&Clock>, progress: &Progress) {
        let time: Vec<usize> = self.time.iter().flat_map(TimeColumns::columns).collect();
        let list = |wanted: &dyn Fn(usize) -> bool| {
            let columns: Vec<_> = (0..self.roles.len()).filter(|&column| wanted(column)).collect();
            let mut labels: Vec<_> = columns.iter().take(4).map(|&column| self.quoted(column)).collect();
            labels.extend((columns.len() > 4).then(|| format!("and {} more", columns.len() - 4)));
            let noun = if columns.len() > 1 { "columns" } else { "column" };
            (!labels.is_empty()).then(|| format!("{noun} {}", labels.join(", ")))
        };
        let role = |role| list(&|column| self.roles[column] == role);
        let notes = [
            list(&|column| time.contains(&column)).map(|columns| {
                format!("took {columns} as time{}", clock.map(Clock::describe).unwrap_or_default())
            }),
            list(&|column| self.roles[column] == Role::Time && !time.contains(&column))
                .map(|columns| format!("left out {columns} (an index)")),
            role(Role::Confidence).map(|columns| format!("took {columns} as confidence")),
            role(Role::Words).map(|columns| format!("left out {columns} (not numbers)")),
            list(&|column| self.roles[column] == Role::Blank && !self.names[column].is_empty())
                .map(|columns| format!("left out {columns} (empty)")),
        ];
        notes.iter().flatten().for_each(|note| progress.note(&format!("{file}: {note}")));
    }

    /// The rows of `body` as one sequence that remembers the rest of the table.
    pub fn sequence_of(
        &self,
        body: Body,
        clock: Option<&Clock>,
        text: Text,
        options: &ReadOptions,
    ) -> Result<Sequence> {
        let confidence = self.confidence(&body, text)?;
        let columns = body.columns.into_iter().enumerate().map(|(column, held)| {
            let cells = Arc::new(if let Held::Text(cells) = held { cells } else { Default::default() });
            let content = match self.roles[column] {
                Role::Channel(channel) => Content::Channel(channel),
                _ if self.sequence == Some(column) => Content::Text(cells, Filler::Repeat),
                _ => Content::Text(cells, clock.map_or(Filler::Empty, |clock| clock.filler(column))),
            };
            Column { header: self.header.iter().map(|row| row[column].clone()).collect(), content }
        });
        let table = Table {
            columns: columns.collect(),
            style: self.style,
            asides: Arc::new(Asides { between: body.asides, ..self.asides.clone() }),
            rows: Rows::Run(0..body.len),
        };
        let names: Arc<[String]> = self.channels.iter().map(|&column| self.names[column].clone()).collect();
        let source = Source {
            name: Some(text.name.into()),
            channels: names.iter().any(|name| !name.is_empty()).then_some(names),
            confidence,
            preparation: options.preparation.clone(),
            table: Some(table),
            ..Source::default()
        };
        Ok(Sequence::new(body.values, &[self.channels.len()])?.with_source(source))
    }

    fn confidence(&self, body: &Body, text: Text) -> Result<Option<Arc<[f32]>>> {
        if !self.has_confidence() {
            return Ok(None);
        }
        let width = self.channels.len();
        let mut all = vec![1.0; body.values.len()];
        for column in (0..self.roles.len()).filter(|&column| self.roles[column] == Role::Confidence) {
            let channels = self.channels_of_point(column);
            for row in 0..body.len {
                let value = body.columns[column].value(row, column, self);
                let value = value.map_err(|why| body.error(text, row, why))?;
                let value = if value.is_nan() { 0.0 } else { value.clamp(0.0, 1.0) as f32 };
                channels.iter().for_each(|channel| all[row * width + channel] = value);
            }
        }
        Ok(Some(all.into()))
    }
}

/// Some `rows` of a whole table.
fn pick(whole: &Sequence, rows: &[usize]) -> Result<Sequence> {
    let width = whole.width();
    let values: Vec<f64> = rows.iter().flat_map(|&row| whole.frame(row)).collect();
    let pick = |all: &[f32]| rows.iter().flat_map(|row| &all[row * width..][..width]).copied().collect();
    let listed = Rows::Listed(rows.iter().map(|&row| Row::Given(row)).collect());
    let source = Source {
        confidence: whole.source.confidence.as_deref().map(pick),
        table: whole.source.table.clone().map(|table| Table { rows: listed, ..table }),
        ..whole.source.clone()
    };
    Ok(Sequence::new(values, &[width])?.with_source(source))
}
