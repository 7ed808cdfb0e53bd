//! Small pieces of HTML. Whatever text they are given stays text.

use serde_json::Value;

use crate::plot::svg::escaped;

pub(super) fn paragraph(text: &str) -> String {
    format!("<p>{}</p>\n", escaped(text))
}

/// A table whose rows begin with their names. It has a head if there are `headings`.
pub(super) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    // The card has no style sheet, and notebooks align cells to the right.
    let cell = |tag: &str, text: &str| format!(r#"<{tag} style="text-align:left">{}</{tag}>"#, escaped(text));
    let row = |cells: Vec<String>| {
        let cells = cells.iter().enumerate().map(|(at, text)| cell(if at == 0 { "th" } else { "td" }, text));
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let body: String = rows.into_iter().map(row).collect();
    if headings.is_empty() {
        return format!("<table class=\"facts\">\n{body}</table>\n");
    }
    let head: String = headings.iter().map(|heading| cell("th", heading)).collect();
    format!(
        "<div class=\"sheet\" tabindex=\"0\"><table>\n<thead><tr>{head}</tr></thead>\n{body}</table></div>\n"
    )
}

/// The table of some `lines`, each of which is a label, two spaces and a value.
pub(super) fn facts(lines: &str) -> String {
    let row = |line: &str| {
        let (label, value) = line.split_once("  ").unwrap_or(("", line));
        vec![label.into(), value.trim_start().into()]
    };
    table(&[], lines.lines().map(row))
}

/// An element that carries data to the page's script.
pub(super) fn data(id: &str, value: &Value) -> String {
    // Without this, a name could close the element.
    format!(
        r#"<script type="application/json" id="{id}">{}</script>"#,
        value.to_string().replace('<', "\\u003c")
    )
}
