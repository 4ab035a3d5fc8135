//! PNG plots.

use proptest::prelude::*;
use stm32_mcp::internals::plot::{Plot, Series, Style};

fn plot(style: Style, points: Vec<(f64, f64)>) -> Vec<u8> {
    let series = vec![Series { name: "level".into(), points }];
    Plot { title: "A plot".into(), x_label: "s".into(), y_label: "V".into(), style, series }.png().unwrap()
}

#[test]
fn one_spike_among_many_points_is_drawn_where_it_is() {
    let points = (0..=20_000).map(|index| (f64::from(index), f64::from(index == 15_000))).collect();
    let mut reader = png::Decoder::new(std::io::Cursor::new(plot(Style::Lines, points))).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    let mut blue = vec![0; width];
    for (index, pixel) in pixels.chunks(3).enumerate() {
        blue[index % width] += usize::from(pixel == [0, 114, 178]);
    }
    let drawn: Vec<usize> = (0..width).filter(|x| blue[*x] > 0).collect();
    let tall: Vec<usize> = (0..width).filter(|x| blue[*x] > 200).collect();
    assert_eq!(tall, [drawn[0] + (drawn.len() - 1) * 3 / 4]);
}

proptest! {
    #![proptest_config(super::seeded(6))]

    #[test]
    fn any_numbers_make_a_picture(points in prop::collection::vec((prop::num::f64::ANY, prop::num::f64::ANY), 0..4)) {
        prop_assert!(plot(Style::Stacked, points).starts_with(b"\x89PNG"));
    }
}
