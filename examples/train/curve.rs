//! The loss curve.

use plotters::prelude::*;
use std::path::Path;
use wengert::{Error, ErrorKind, Result};

const INK: RGBColor = RGBColor(31, 119, 180);

/// Draws the loss of each step of each epoch, and each epoch's mean.
pub fn draw(losses: &[Vec<f32>], path: &Path) -> Result<()> {
    let write = || Ok::<_, Box<dyn std::error::Error>>(std::fs::write(path, svg(losses)?)?);
    write().map_err(|cause| Error::new(ErrorKind::Io, format!("{}: {cause}", path.display())))
}

fn svg(losses: &[Vec<f32>]) -> Result<String, Box<dyn std::error::Error>> {
    let (mut steps, mut means) = (Vec::new(), Vec::new());
    for (epoch, losses) in losses.iter().enumerate() {
        let position = |step| epoch as f32 + step as f32 / losses.len() as f32;
        steps.extend(losses.iter().enumerate().map(|(step, &loss)| (position(step), loss)));
        means.push((epoch as f32 + 0.5, crate::mean(losses)));
    }
    // A run that diverges is drawn as far as it got.
    [&mut steps, &mut means].into_iter().for_each(|points| points.retain(|(_, loss)| loss.is_finite()));
    let highest = steps.iter().map(|&(_, loss)| loss).fold(0.01, f32::max);

    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (720, 420)).into_drawing_area();
        page.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&page)
            .margin(20)
            .x_label_area_size(40)
            .y_label_area_size(55)
            .build_cartesian_2d(0.0..losses.len() as f32, 0.0..highest)?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.08)).label_style(("sans-serif", 16));
        mesh.x_desc("epochs").y_desc("training loss").draw()?;
        for (name, points, style) in
            [("each step", steps, INK.mix(0.35).into()), ("epoch mean", means, INK.stroke_width(2))]
        {
            let sample = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style);
            let line = LineSeries::new(points, style).point_size(2 * (style.stroke_width - 1));
            chart.draw_series(line)?.label(name).legend(sample);
        }
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::UpperRight)
            .background_style(WHITE)
            .label_font(("sans-serif", 16))
            .draw()?;
        page.present()?;
    }
    Ok(svg)
}
