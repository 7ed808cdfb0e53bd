//! A model in pictures: a page that works offline, and a card for notebooks.

mod explorer;
mod kept;
mod sections;

use self::kept::Kept;
use crate::error::{Error, Result};
use crate::model::{Model, Summary};
use crate::plot::canvas::Canvas;
use crate::plot::svg::escaped;

/// The page may load nothing but what it holds.
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// The lines of the summary, each of which is a label and a value.
fn facts(summary: &Summary) -> String {
    let row = |line: &str| {
        let (label, value) = line.split_once("  ").unwrap_or(("", line));
        let [label, value] = [label, value.trim_start()].map(escaped);
        format!(
            r#"<tr><th style="text-align:left">{label}</th><td style="text-align:left">{value}</td></tr>"#
        )
    };
    format!("<table>{}</table>", summary.to_string().lines().map(row).collect::<String>())
}

/// A part of the page. If the model cannot answer its question, the part says why.
fn section(id: &str, heading: &str, body: Result<String>) -> Result<String> {
    let body = match body {
        Err(error @ (Error::Interrupted | Error::Io { .. })) => return Err(error),
        Err(error) => format!(r#"<p class="absent">Not shown: {}.</p>"#, escaped(&error.to_string())),
        Ok(body) => body,
    };
    Ok(format!("<section id=\"{id}\">\n<h2>{heading}</h2>\n{body}\n</section>\n"))
}

impl Model {
    /// One HTML page that shows what the model learned. It needs no network and no other file.
    ///
    /// It holds small copies of training frames, so share it only where those may go.
    ///
    /// ```
    /// # use framefold::{Model, Settings, scenes};
    /// # let model = Model::fit(&[scenes::roll(300, 1).frames], &Settings::default())?;
    /// assert!(model.report()?.contains("</html>"));
    /// # Ok::<(), framefold::Error>(())
    /// ```
    pub fn report(&self) -> Result<String> {
        let summary = self.summary();
        let mut body = section("settings", "What was learned", Ok(facts(&summary)))?;
        if self.whole().is_ok() {
            let kept = Kept::new(self)?;
            type Part = fn(&Kept) -> Result<String>;
            let parts: [(&str, &str, Part); 5] = [
                ("latents", "Latent space", explorer::explorer),
                ("spectrum", "Spectrum", sections::spectrum),
                ("reconstructions", "Reconstructions", sections::reconstructions),
                ("sample", "A sample beside the source", sections::sample),
                ("evidence", "Evidence", sections::evidence),
            ];
            for (done, (id, heading, part)) in parts.into_iter().enumerate() {
                self.progress.advance("drawing", done, parts.len())?;
                body += &section(id, heading, part(&kept))?;
            }
        } else {
            body += "<p>A tiled model keeps no frames and has no single latent path, so there are no pictures.</p>";
        }
        let style = include_str!("page.css");
        let script = include_str!("page.js");
        Ok(format!(
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>framefold model</title>
<style>
{style}</style>
</head>
<body>
<h1>framefold model</h1>
{body}<script>
{script}</script>
</body>
</html>
"#
        ))
    }

    /// A small piece of HTML, without scripts, with the summary and the latent path. It suits a notebook.
    pub fn card(&self) -> Result<String> {
        let mut picture = String::new();
        if self.whole().is_ok() {
            let mut canvas = Canvas::new(400.0);
            explorer::map(&Kept::new(self)?, &mut canvas, 290.0, 44.0)?;
            picture = canvas.svg()?;
        }
        let facts = facts(&self.summary());
        Ok(format!(
            r#"<div style="display:flex;flex-wrap:wrap;gap:1em;align-items:center"><div style="flex:0 1 30em"><strong>framefold model</strong>{facts}</div>{picture}</div>"#
        ))
    }
}
