//! Our own register facts: `overlay/corrections.txt` and `overlay/core.txt`.

use crate::literal::number;
use crate::model::{Access, Field, Register, bit_mask};

/// The words of each line that is neither empty nor a comment.
pub fn lines(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#'))
        .map(|line| line.split_whitespace().collect())
}

/// What `*` stands for, if `name` fits one of the patterns that `|` separates.
pub fn capture<'a>(patterns: &str, name: &'a str) -> Option<&'a str> {
    patterns.split('|').find_map(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start)?.strip_suffix(end),
        None => (pattern == name).then_some(name),
    })
}

pub fn correct(layout: &str, registers: &mut Vec<Register>) {
    for words in lines(include_str!("../../overlay/corrections.txt")) {
        if capture(words[0], layout).is_some() {
            apply(&words[1..], registers);
        }
    }
}

/// The name, address and registers of each core peripheral.
pub fn core_peripherals(mainline: bool) -> Vec<(&'static str, u32, Vec<Register>)> {
    let mut peripherals = Vec::new();
    for words in lines(include_str!("../../overlay/core.txt")) {
        match words[..] {
            ["peripheral", name, address] => peripherals.push((name, parse(address), Vec::new())),
            ["mainline", ..] if !mainline => {}
            ["mainline" | "all", ref register @ ..] => {
                apply(register, &mut peripherals.last_mut().expect("core.txt starts with a peripheral").2);
            }
            _ => panic!("core.txt: cannot read {words:?}"),
        }
    }
    peripherals.retain(|(_, _, registers)| !registers.is_empty());
    peripherals
}

fn parse(word: &str) -> u32 {
    number(word).unwrap_or_else(|| panic!("overlay: {word} is not a number"))
}

/// Applies `NAME[=ALIAS][@offset[*count]] [ro|wo] FIELD:bit[/width]... -FIELD...`, or `-NAME`.
fn apply(words: &[&str], registers: &mut Vec<Register>) {
    if let Some(unwanted) = words[0].strip_prefix('-') {
        return registers.retain(|register| capture(unwanted, &register.name).is_none());
    }
    let (names, place) = words[0].split_once('@').map_or((words[0], None), |(names, place)| (names, Some(place)));
    if let Some((offset, count)) = place.and_then(|place| place.split_once('*')) {
        for index in 0..parse(count) {
            let element = format!("{names}{index}@{}", parse(offset) + 4 * index);
            apply(&[&[element.as_str()], &words[1..]].concat(), registers);
        }
        return;
    }
    let mut names = names.split('=').map(str::to_owned);
    let name = names.next().expect("split yields one piece at least");
    if place.is_some() && !registers.iter().any(|register| register.name == name) {
        registers.push(Register { name: name.clone(), bits: 32, ..Register::default() });
    }
    let register = registers.iter_mut().find(|register| register.name == name);
    let register = register.unwrap_or_else(|| panic!("overlay: no register for {words:?}"));
    register.aliases.extend(names);
    register.offset = place.map_or(register.offset, parse);
    for &word in &words[1..] {
        match (word, word.split_once(':')) {
            ("ro", _) => register.access = Access::ReadOnly,
            ("wo", _) => register.access = Access::WriteOnly,
            (_, Some((name, bits))) => place_field(register, name, bits),
            (_, None) => {
                let unwanted = word.strip_prefix('-').unwrap_or_else(|| panic!("overlay: cannot read {word}"));
                register.fields.retain(|field| capture(unwanted, &field.name).is_none());
            }
        }
    }
}

fn place_field(register: &mut Register, name: &str, bits: &str) {
    let (offset, width) = bits.split_once('/').unwrap_or((bits, "1"));
    let mask = bit_mask(parse(offset), parse(width));
    match register.fields.iter_mut().find(|field| field.name == name) {
        Some(field) => field.mask = mask,
        None => register.fields.push(Field { name: name.to_owned(), mask, ..Field::default() }),
    }
}
