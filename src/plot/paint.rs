//! Paints a drawing as a PNG image.

use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};
use tiny_skia::{
    Color, FillRule, FilterQuality, IntSize, LineCap, LineJoin, Paint, PathBuilder, Pixmap, PixmapPaint,
    Stroke, Transform,
};
use ttf_parser::{Face, OutlineBuilder};

use super::bitmap::{Picture, unencodable};
use super::canvas::{
    Anchor, Area, Canvas, FONT_SIZE, Ink, MARGIN, Mark, Pen, Point, advance, font, text_width,
};
use crate::error::Result;

/// The pixels of the image in each unit of the drawing.
const DENSITY: f32 = 1.5;

fn to_pixels() -> Transform {
    Transform::from_scale(DENSITY, DENSITY)
}

fn paint(ink: Ink, opacity: f32) -> Paint<'static> {
    let [red, green, blue] = ink.rgb();
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, (255.0 * opacity) as u8);
    paint
}

struct Glyph(PathBuilder);

impl OutlineBuilder for Glyph {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0.move_to(x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0.line_to(x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0.quad_to(x1, y1, x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0.cubic_to(x1, y1, x2, y2, x, y);
    }

    fn close(&mut self) {
        self.0.close();
    }
}

// Each of these gives `None` for a mark with no extent, which leaves nothing to paint.

fn paint_run(image: &mut Pixmap, run: &[Point], pen: Pen) -> Option<()> {
    let mut path = PathBuilder::new();
    let [x, y] = *run.first()?;
    path.move_to(x - 0.01, y);
    run.iter().for_each(|&[x, y]| path.line_to(x, y));
    let path = path.finish()?;
    let paint = paint(pen.ink, pen.opacity);
    if pen.filled {
        image.fill_path(&path, &paint, FillRule::Winding, to_pixels(), None);
    }
    let stroke = Stroke {
        width: pen.width,
        line_cap: LineCap::Round,
        line_join: LineJoin::Round,
        ..Stroke::default()
    };
    (pen.width > 0.0).then(|| image.stroke_path(&path, &paint, &stroke, to_pixels(), None))
}

fn paint_letter(image: &mut Pixmap, font: &Face, letter: char, [x, y]: Point, ink: Ink) -> Option<()> {
    let mut glyph = Glyph(PathBuilder::new());
    let scale = FONT_SIZE / f32::from(font.units_per_em());
    font.outline_glyph(font.glyph_index(letter).unwrap_or_default(), &mut glyph)?;
    let place = to_pixels().pre_translate(x, y).pre_scale(scale, -scale);
    image.fill_path(&glyph.0.finish()?, &paint(ink, 1.0), FillRule::Winding, place, None);
    Some(())
}

fn paint_picture(image: &mut Pixmap, picture: &Picture, area: Area) -> Option<()> {
    let opaque = picture.pixels.iter().flat_map(|&[red, green, blue]| [red, green, blue, 255]).collect();
    let source = Pixmap::from_vec(opaque, IntSize::from_wh(picture.width as u32, picture.height as u32)?)?;
    let place = to_pixels()
        .pre_translate(area.left, area.top)
        .pre_scale(area.width / picture.width as f32, area.height / picture.height as f32);
    let smooth = PixmapPaint { quality: FilterQuality::Bilinear, ..PixmapPaint::default() };
    image.draw_pixmap(0, 0, source.as_ref(), &smooth, place, None);
    Some(())
}

impl Canvas {
    pub fn png(&self) -> Result<Vec<u8>> {
        let width = (self.width * DENSITY) as u32;
        let height = ((self.height + MARGIN) * DENSITY) as u32;
        let mut image = Pixmap::new(width, height).ok_or_else(|| unencodable("it has no area"))?;
        image.fill(Color::WHITE);
        let font = font();
        for mark in &self.marks {
            match mark {
                Mark::Path { runs, pen } => runs.iter().for_each(|run| _ = paint_run(&mut image, run, *pen)),
                Mark::Picture { picture, area } => _ = paint_picture(&mut image, picture, *area),
                Mark::Text { text, at, anchor, ink } => {
                    let mut left = match anchor {
                        Anchor::Start => at[0],
                        Anchor::Middle => at[0] - text_width(text) / 2.0,
                        Anchor::End => at[0] - text_width(text),
                    };
                    for letter in text.chars() {
                        paint_letter(&mut image, &font, letter, [left, at[1]], *ink);
                        left += advance(&font, letter);
                    }
                }
            }
        }
        let colours: Vec<_> = image.data().chunks_exact(4).map(|rgba| [rgba[0], rgba[1], rgba[2]]).collect();
        let mut file = Vec::new();
        PngEncoder::new_with_quality(&mut file, CompressionType::Default, FilterType::Adaptive)
            .write_image(colours.as_flattened(), width, height, ExtendedColorType::Rgb8)
            .map_err(unencodable)?;
        Ok(file)
    }
}
