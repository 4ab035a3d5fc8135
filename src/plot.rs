//! Small line plots as PNG images, for clients that can look at one.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_7X13;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Line, PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Alignment, Baseline, Text, TextStyleBuilder};

use base::{Error, ErrorCode, Result};

const WIDTH: i32 = 800;
const LEFT: i32 = 88;
const RIGHT: i32 = WIDTH - 24;
const TITLE_HEIGHT: i32 = 24;
const LEGEND_HEIGHT: i32 = 20;
const AXIS_HEIGHT: i32 = 40;
const MAX_LANES: usize = 32;
const INK: Rgb888 = Rgb888::new(32, 32, 32);
const GRID: Rgb888 = Rgb888::new(224, 224, 224);
/// Okabe and Ito's colours, which people with any common colour blindness can tell apart.
const COLOURS: [Rgb888; 6] = [
    Rgb888::new(0, 114, 178),
    Rgb888::new(213, 94, 0),
    Rgb888::new(0, 158, 115),
    Rgb888::new(204, 121, 167),
    Rgb888::new(230, 159, 0),
    Rgb888::new(86, 180, 233),
];

#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    /// In order of x. Points that are not finite are skipped.
    pub points: Vec<(f64, f64)>,
}

impl Series {
    fn finite(&self) -> impl Iterator<Item = (f64, f64)> {
        self.points.iter().copied().filter(|(x, y)| x.is_finite() && y.is_finite())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Every series on one y axis.
    Lines,
    /// A lane for each series, with its own y axis.
    Stacked,
    /// Low lanes in which each value holds until the next, as for logic levels.
    Steps,
}

#[derive(Clone, Debug)]
pub struct Plot {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub style: Style,
    pub series: Vec<Series>,
}

impl Plot {
    pub fn png(&self) -> Result<Vec<u8>> {
        if self.series.len() > MAX_LANES {
            return Err(Error::new(ErrorCode::LimitExceeded, format!("a plot holds at most {MAX_LANES} series")));
        }
        let lanes: Vec<&[Series]> =
            if self.style == Style::Lines { vec![&self.series] } else { self.series.chunks(1).collect() };
        let lane_height = match self.style {
            Style::Steps => 32,
            Style::Lines | Style::Stacked => (320 / lanes.len().max(1) as i32).max(100),
        };
        let bottom = TITLE_HEIGHT + lanes.len() as i32 * (LEGEND_HEIGHT + lane_height);
        let mut canvas = Canvas::new(bottom + AXIS_HEIGHT);
        let x = Scale::over(self.series.iter().flat_map(Series::finite).map(|(x, _)| x), LEFT, RIGHT, 0.0);
        canvas.text(&self.title, Point::new(WIDTH / 2, TITLE_HEIGHT / 2), Alignment::Center, INK);
        canvas.text(&self.y_label, Point::new(8, TITLE_HEIGHT / 2), Alignment::Left, INK);
        canvas.text(&self.x_label, Point::new((LEFT + RIGHT) / 2, bottom + 30), Alignment::Center, INK);
        for (pixel, label) in x.ticks(7) {
            canvas.text(&label, Point::new(pixel, bottom + 12), Alignment::Center, INK);
        }
        for (index, lane) in lanes.iter().enumerate() {
            let top = TITLE_HEIGHT + LEGEND_HEIGHT + index as i32 * (LEGEND_HEIGHT + lane_height);
            let y = Scale::over(lane.iter().flat_map(Series::finite).map(|(_, y)| y), top + lane_height, top, 0.08);
            canvas.frame(&x, &y, self.style != Style::Steps);
            let mut legend = Point::new(LEFT, top - LEGEND_HEIGHT / 2 + 2);
            for (series, colour) in lane.iter().zip(COLOURS.iter().cycle().skip(index)) {
                legend.x = canvas.text(&series.name, legend, Alignment::Left, *colour) + 16;
                canvas.trace(series, &x, &y, self.style == Style::Steps, *colour);
            }
        }
        canvas.encode().map_err(|cause| Error::new(ErrorCode::Internal, format!("cannot encode the plot: {cause}")))
    }
}

/// Maps values onto pixels along one axis.
struct Scale {
    low: f64,
    high: f64,
    from: i32,
    to: i32,
}

impl Scale {
    fn over(values: impl Iterator<Item = f64>, from: i32, to: i32, margin: f64) -> Self {
        let bounds = values.fold(None, |bounds: Option<(f64, f64)>, value| {
            Some(bounds.map_or((value, value), |(low, high)| (low.min(value), high.max(value))))
        });
        // Limiting the range keeps its length finite.
        let (low, high) =
            bounds.map_or((0.0, 1.0), |(low, high)| (low.clamp(-1e300, 1e300), high.clamp(-1e300, 1e300)));
        let pad = if high > low { (high - low) * margin } else { (low.abs() * 0.01).max(1.0) };
        Self { low: low - pad, high: high + pad, from, to }
    }

    fn pixel(&self, value: f64) -> i32 {
        let share = ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        self.from + (share * f64::from(self.to - self.from)).round() as i32
    }

    /// At most about `wanted` round values, each with its pixel and label.
    fn ticks(&self, wanted: i32) -> Vec<(i32, String)> {
        let rough = (self.high - self.low) / f64::from(wanted);
        let decade = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|factor| factor * decade).into_iter().find(|step| *step >= rough);
        let step = step.unwrap_or(10.0 * decade);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let label = |value: f64| match value {
            0.0 => "0".into(),
            _ if decimals > 7 || value.abs() >= 1e10 => format!("{value:.3e}"),
            _ => format!("{value:.decimals$}"),
        };
        let values = (0..=wanted).map(|index| ((self.low / step).ceil() + f64::from(index)) * step);
        values.filter(|value| *value <= self.high).map(|value| (self.pixel(value), label(value))).collect()
    }
}

struct Canvas {
    height: i32,
    rgb: Vec<u8>,
}

impl Canvas {
    fn new(height: i32) -> Self {
        Self { height, rgb: vec![255; (WIDTH * height * 3) as usize] }
    }

    /// Returns the x at which the text ends.
    fn text(&mut self, text: &str, at: Point, alignment: Alignment, colour: Rgb888) -> i32 {
        let line: String = text.chars().filter(|c| !c.is_control()).take(100).collect();
        let layout = TextStyleBuilder::new().alignment(alignment).baseline(Baseline::Middle).build();
        let Ok(end) = Text::with_text_style(&line, at, MonoTextStyle::new(&FONT_7X13, colour), layout).draw(self);
        end.x
    }

    fn line(&mut self, from: Point, to: Point, colour: Rgb888) {
        let Ok(()) = Line::new(from, to).into_styled(PrimitiveStyle::with_stroke(colour, 1)).draw(self);
    }

    fn frame(&mut self, x: &Scale, y: &Scale, with_values: bool) {
        for (pixel, _) in x.ticks(7) {
            self.line(Point::new(pixel, y.from), Point::new(pixel, y.to), GRID);
        }
        for (pixel, label) in y.ticks((y.from - y.to) / 40 + 2).into_iter().filter(|_| with_values) {
            self.line(Point::new(LEFT, pixel), Point::new(RIGHT, pixel), GRID);
            self.text(&label, Point::new(LEFT - 6, pixel), Alignment::Right, INK);
        }
        let border = Rectangle::with_corners(Point::new(LEFT - 1, y.to), Point::new(RIGHT + 1, y.from));
        let Ok(()) =
            border.into_styled(PrimitiveStyle::with_stroke(if with_values { INK } else { GRID }, 1)).draw(self);
    }

    /// Draws each column of pixels once, from its lowest point to its highest, so that no spike is lost.
    fn trace(&mut self, series: &Series, x: &Scale, y: &Scale, hold: bool, colour: Rgb888) {
        let mut points = series.finite().map(|point| Point::new(x.pixel(point.0), y.pixel(point.1))).peekable();
        let mut before: Option<Point> = None;
        while let Some(first) = points.next() {
            let (mut low, mut high, mut last) = (first.y, first.y, first);
            while let Some(point) = points.next_if(|point| point.x == first.x) {
                (low, high, last) = (low.min(point.y), high.max(point.y), point);
            }
            if let Some(before) = before {
                let corner = if hold { Point::new(first.x, before.y) } else { first };
                self.line(before, corner, colour);
                self.line(corner, first, colour);
            }
            self.line(Point::new(first.x, low), Point::new(first.x, high), colour);
            before = Some(last);
        }
        if let Some(last) = before.filter(|_| hold) {
            self.line(last, Point::new(RIGHT, last.y), colour);
        }
    }

    fn encode(&self) -> Result<Vec<u8>, png::EncodingError> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, WIDTH as u32, self.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_filter(png::Filter::NoFilter);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.rgb)?;
        writer.finish()?;
        Ok(bytes)
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(WIDTH as u32, self.height as u32)
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        for Pixel(point, colour) in pixels {
            if (0..WIDTH).contains(&point.x) && (0..self.height).contains(&point.y) {
                let at = (point.y * WIDTH + point.x) as usize * 3;
                self.rgb[at..at + 3].copy_from_slice(&[colour.r(), colour.g(), colour.b()]);
            }
        }
        Ok(())
    }
}
