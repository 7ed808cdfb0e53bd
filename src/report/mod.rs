//! A model in pictures: a page that works offline, and a card for notebooks.

mod explorer;
mod held_out;
mod html;
mod kept;
mod learned;
mod sample;
mod viewer;

use self::html::{facts, paragraph};
use self::kept::Kept;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::model::describe::Makeup;
use crate::plot::svg::escaped;
use crate::sequence::count;

/// The page may load nothing but what it holds.
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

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
    fn title(&self) -> String {
        let mut files: Vec<&String> =
            self.fitted.record.origins.iter().flat_map(|origin| &origin.name).collect();
        files.dedup();
        // An array in memory has a name too, but no extension.
        files.retain(|name| name.contains('.'));
        match files[..] {
            [] => "A framefold model".into(),
            [only] => format!("A model of {only}"),
            [first, ..] => format!("A model of {first} and {}", count(files.len() - 1, "other file")),
        }
    }

    /// One HTML page that shows how good the model is, and what it learned. It needs no network and no other file.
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
        let kept = self.whole().is_ok().then(|| Kept::new(self)).transpose()?;
        let kept = kept.as_ref();
        let series = kept.filter(|_| self.shape().len() < 2);
        type Part<'a> = &'a dyn Fn() -> Option<Result<String>>;
        let parts: [(&str, &str, Part); 10] = [
            ("verdict", "Verdict", &|| Some(Ok(held_out::verdict(&summary)))),
            ("reconstructions", "Held-out frames", &|| Some(held_out::predictions(self, kept))),
            ("channels", "Channels", &|| held_out::channels(&summary).map(Ok)),
            ("evidence", "The models that were tried", &|| Some(Ok(held_out::candidates(&summary)))),
            ("settings", "The model", &|| Some(Ok(facts(&Makeup(&summary).to_string())))),
            ("rhythms", "Periods and time constants", &|| learned::rhythms(&summary).map(Ok)),
            ("recording", "What it learned from", &|| series.map(|kept| learned::recording(kept, &summary))),
            ("latents", "Latent space", &|| kept.map(explorer::explorer)),
            ("spectrum", "Spectrum", &|| kept.map(|_| Ok(learned::spectrum(&summary)))),
            ("sample", "A sample beside the source", &|| kept.map(sample::sample)),
        ];
        let mut body = String::new();
        for (done, (id, heading, part)) in parts.into_iter().enumerate() {
            self.progress.advance("drawing", done, parts.len())?;
            body.extend(part().map(|part| section(id, heading, part)).transpose()?);
        }
        if kept.is_none() {
            body += &paragraph(
                "A tiled model keeps no frames and has no single latent path, so it has no map or sample.",
            );
        }
        let title = escaped(&self.title());
        let version = env!("CARGO_PKG_VERSION");
        let style = include_str!("page.css");
        let script = concat!("\"use strict\";\n", include_str!("charts.js"), include_str!("page.js"));
        Ok(format!(
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<h1>{title}</h1>
<noscript><p>The charts and pictures need JavaScript.</p></noscript>
{body}<footer>Made by framefold {version}. This page holds some of the training data, and needs no network.</footer>
<script>
{script}</script>
</body>
</html>
"#
        ))
    }

    /// A small piece of HTML, without scripts, with the summary and the latent path. It suits a notebook.
    pub fn card(&self) -> Result<String> {
        let map = self.whole().is_ok().then(|| explorer::map(&Kept::new(self)?, 290.0)?.0.svg());
        let picture = map.transpose()?.unwrap_or_default();
        let facts = facts(&self.summary().to_string());
        Ok(format!(
            r#"<div style="display:flex;flex-wrap:wrap;gap:1em;align-items:center"><div style="flex:0 1 30em"><strong>framefold model</strong>{facts}</div>{picture}</div>"#
        ))
    }
}
