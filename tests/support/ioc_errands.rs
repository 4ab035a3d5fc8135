//! The property that a plan changes nothing but what it was asked to, for any `.ioc` file.
//!
//! A file is reduced to facts that do not depend on how its lists are numbered. Every fact that a plan adds or takes
//! away must then name something that the request is about.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stm32_mcp::internals::chip::fits;
use stm32_mcp::internals::cubemx::ioc::Document;
use stm32_mcp::internals::cubemx::plan::Plan;
use stm32_mcp::internals::cubemx::summary::Summary;
use stm32_mcp::internals::cubemx::{Configuration, IocFile, UsedPin};

/// A request, with the words that a lost fact and a new fact may contain.
#[derive(Debug)]
pub struct Errand {
    pub request: Value,
    loses: Vec<String>,
    gains: Vec<String>,
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

/// Requests of every kind that suit `file`, in groups of one kind. A plan may still refuse some.
pub fn errands(file: &IocFile) -> Vec<Vec<Errand>> {
    let (summary, Configuration { peripherals, pins }) = (Summary::of(file), Configuration::of(&file.document));
    let channels: Vec<_> = summary.dma_requests.iter().filter_map(|text| text.split_once(" on ")).collect();
    let errand = |request, loses, gains| Errand { request, loses, gains };
    let assign = |signal: &str| json!({"pin_assignments": [{"signal": signal}]});
    let pins_of = |name: &str| -> Vec<&UsedPin> {
        pins.iter()
            .filter(|pin| pin.signals.iter().any(|signal| signal.name.starts_with(&format!("{name}_"))))
            .collect()
    };
    let belongings = |name: &str| {
        let mut own = words([name]);
        own.extend(pins_of(name).iter().flat_map(|pin| words([&pin.spelling, &pin.written])));
        let served =
            channels.iter().filter(|(request, channel)| names(request, name) || names(channel, name) || name == "DMA");
        own.extend(served.flat_map(|(_, channel)| channel_words(channel)));
        own
    };
    // Pins that have one mode between them, with the parameters that follow from it.
    let partners = |signal: &str| {
        let (name, line) = signal.split_once('_').unwrap_or_default();
        let groups =
            ["SCK MISO MOSI", "CTS RTS", "CH1 CH1N", "CH2 CH2N", "CH3 CH3N", "CH4 CH4N", "OSC_*", "OSC32_*", "*SW*"];
        let group = groups.into_iter().find(|group| fits(group, line)).unwrap_or(line);
        let mut own = ["Direction", "VirtualNSS", "Channel"].map(|parameter| format!("{name}.{parameter}")).to_vec();
        for pin in pins_of(name).iter().filter(|pin| fits(group, pin.signal().split_once('_').unwrap_or_default().1)) {
            own.extend([format!("{}.Mode", pin.spelling), format!("SH.{}", pin.written)]);
            own.extend(pin.signals.iter().filter_map(|signal| Some(format!("-{}", signal.mode.as_ref()?))));
        }
        own
    };

    let relabel = |pin: &UsedPin| {
        let own = ["GPIO_Label", "Locked"].map(|key| format!("{}.{key}", pin.spelling)).to_vec();
        errand(
            json!({"pin_assignments": [{"pin": pin.name, "signal": pin.signal(), "label": "NEW"}]}),
            own.clone(),
            own,
        )
    };
    let remove_pin = |pin: &UsedPin| {
        let (mut loses, mut gains) = (words([&pin.spelling, &pin.written]), Vec::new());
        for signal in pin.signals.iter().filter(|signal| signal.mode.is_some()) {
            let name = signal.name.split('_').next().unwrap_or_default();
            let is_last = !pins_of(name).iter().any(|other| other.name != pin.name && is_used_by(other, name));
            loses.extend(if is_last { belongings(name) } else { partners(&signal.name) });
            gains.extend(if is_last { shared_inputs(&pins_of(name)) } else { words([name]) });
            gains.extend(partners(&signal.name));
        }
        errand(json!({"removed_pins": [pin.name]}), loses, gains)
    };
    let extend = |name: &String| {
        let lines =
            [("SPI#", "NSS"), ("USART# UART# LPUART#", "CTS"), ("TIM#", "CH2"), ("ADC#", "IN5"), ("I2C#", "SMBA")];
        let signal = format!("{name}_{}", lines.iter().find(|(kinds, _)| fits(kinds, name))?.1);
        // A bus whose pins were all only reserved comes into use with them.
        let is_idle = !pins_of(name).iter().any(|pin| is_used_by(pin, name));
        let gains = [if is_idle { belongings(name) } else { words([name, "ADCx"]) }, partners(&signal)].concat();
        Some(errand(assign(&signal), partners(&signal), gains))
    };
    let add_uart = |name: &str| {
        let request = json!({
            "pin_assignments": [{"signal": format!("{name}_TX")}, {"signal": format!("{name}_RX")}],
            "dma_requests": [{"request": format!("{name}_RX")}],
        });
        let gains = words([name, "DMA", "GPDMA1", "GPDMA2", "DMA1", "DMA2", "NVIC", "NVIC1", "NVIC2"]);
        // A context lists what it may own, and marks what it does.
        errand(request, ["DMA", "GPDMA1", name].map(|own| format!("IPs.{own}")).into(), gains)
    };
    let remove_channel = |&(request, channel): &(&str, &str)| {
        errand(
            json!({"dma_requests": [{"request": request, "channel": channel, "enabled": false}]}),
            channel_words(channel),
            vec![],
        )
    };
    let prioritise =
        |name: &String| errand(json!({"interrupts": [{"name": name, "priority": 1}]}), words([name]), words([name]));
    let tune =
        |name: &String| errand(json!({"parameter_updates": {format!("{name}.Novel"): "1"}}), vec![], words(["Novel"]));
    let remove =
        |name: &String| errand(json!({"removed_peripherals": [name]}), belongings(name), shared_inputs(&pins_of(name)));

    let real_pins = || pins.iter().filter(|pin| !pin.is_virtual());
    let unused = ["USART1", "USART2"]
        .into_iter()
        .filter(|name| pins_of(name).is_empty() && !peripherals.contains(&name.to_string()));
    let mut groups = vec![
        vec![errand(assign("GPIO_Output"), vec![], vec![])],
        real_pins().map(relabel).collect(),
        real_pins().map(remove_pin).collect(),
        peripherals.iter().map(tune).collect(),
        peripherals.iter().filter(|name| !fits("RCC NVIC# SYS", name)).map(remove).collect(),
        peripherals.iter().filter_map(extend).collect(),
        unused.map(add_uart).collect(),
        channels.iter().map(remove_channel).collect(),
        summary.interrupts.iter().map(prioritise).collect::<Vec<_>>(),
    ];
    groups.retain(|group| !group.is_empty());
    groups
}

impl Errand {
    /// What `plan` does to `file` beyond this errand.
    pub fn excesses(&self, file: &IocFile, plan: &Plan) -> Vec<String> {
        let planned = IocFile::from_bytes(&file.path, plan.bytes.clone());
        let (before, after, now) = (facts(&file.document), facts(&planned.document), Summary::of(&planned));
        let removes = !self.request["removed_pins"].is_null()
            || !self.request["removed_peripherals"].is_null()
            || self.request["dma_requests"][0]["enabled"] == false;
        // A removal takes along the interrupts and the DMA controller that nothing uses any more.
        let channels: Vec<_> =
            now.dma_requests.iter().flat_map(|text| channel_words(text.split(" on ").last().unwrap())).collect();
        let mut users =
            now.peripherals.iter().filter(|name| !fits("NVIC# DMA ?PDMA#", name)).chain(&channels).collect::<Vec<_>>();
        let fixtures = words(["SysTick"]);
        users.extend(&fixtures);
        let is_orphan = |fact: &str| match fact.split_once("_IRQn=") {
            Some((interrupt, _)) => !interrupt.contains("EXTI") && !users.iter().any(|user| names(interrupt, user)),
            None => {
                fits("Mcu.IP.DMA Mcu.IP.BDMA *functionlistsort.MX_*DMA_Init*", fact)
                    && !after.iter().any(|own| own.starts_with("Dma."))
            }
        };
        let mut gains = self.gains.clone();
        gains.extend(plan.chosen_pins.iter().map(|chosen| chosen.pin.clone()));

        let lost = before
            .difference(&after)
            .filter(|fact| !(self.loses.iter().any(|word| names(fact, word)) || (removes && is_orphan(fact))));
        let gained = after.difference(&before).filter(|fact| !gains.iter().any(|word| names(fact, word)));
        let mut found: Vec<_> =
            lost.map(|fact| format!("lost {fact}")).chain(gained.map(|fact| format!("gained {fact}"))).collect();
        let known = file.diagnostics();
        found.extend(
            planned
                .diagnostics()
                .into_iter()
                .filter(|new| !known.iter().any(|old| old.code == new.code))
                .map(|new| new.message),
        );
        for (number, _, request) in planned.document.numbered_entries("Dma.Request") {
            let key = format!("Dma.{request}.{number}.Instance");
            found.extend(planned.document.get(&key).is_none().then(|| format!("there is no {key}")));
        }
        found
    }
}

fn is_used_by(pin: &UsedPin, peripheral: &str) -> bool {
    pin.signals.iter().any(|signal| signal.mode.is_some() && signal.name.starts_with(&format!("{peripheral}_")))
}

/// An input that another ADC still uses stays, with the removed one's entry as merely reserved.
fn shared_inputs(pins: &[&UsedPin]) -> Vec<String> {
    pins.iter().filter(|pin| pin.signals.len() > 1).map(|pin| format!("SH.{}", pin.written)).collect()
}

/// The spellings of a channel such as `DMA1_CH5`.
fn channel_words(channel: &str) -> Vec<String> {
    let (controller, number) = channel.split_once("_CH").unwrap();
    let kind = controller.trim_end_matches(char::is_numeric);
    let own = [format!("{controller}_Channel{number}"), format!("{controller}_Stream{number}")];
    own.into_iter()
        .chain([format!("{controller}.*{kind}CH{number}"), format!("{controller}_VS_{kind}CH{number}")])
        .collect()
}

/// Whether `word` stands in `text`, and is not part of a longer name. A `*` parts two that must both stand there.
fn names(text: &str, word: &str) -> bool {
    let is_inside =
        |edge: Option<char>, next: Option<char>| [edge, next].iter().all(|c| c.is_some_and(char::is_alphanumeric));
    word.split('*').all(|word| {
        text.match_indices(word).any(|(at, _)| {
            !is_inside(word.chars().next(), text[..at].chars().last())
                && !is_inside(word.chars().last(), text[at + word.len()..].chars().next())
        })
    })
}

fn facts(document: &Document) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    for (key, value) in document.entries() {
        let (owner, name) = key.rsplit_once('.').unwrap_or_default();
        let owner = match document.get(&format!("{owner}.Instance")).filter(|_| fits("Dma.* Bdma.*", owner)) {
            Some(channel) => format!("{}.{channel}", owner.trim_end_matches(char::is_numeric).trim_end_matches('.')),
            None => owner.into(),
        };
        let members = value.split(',').filter(|member| !member.is_empty());
        match name {
            _ if fits("Mcu.IPNb Mcu.PinsNb Dma.Request* Bdma.Request* SH.*.ConfNb", key) => {}
            _ if fits("Mcu.IP# Mcu.Pin#", key) => {
                _ = facts.insert(format!("{}.{value}", key.trim_end_matches(char::is_numeric)))
            }
            _ if key.starts_with("SH.") => _ = facts.insert(format!("{owner}={value}")),
            "IPs" => facts.extend(members.map(|member| format!("{key}.{member}"))),
            "functionlistsort" => {
                facts.extend(members.map(|call| format!("{key}.{}", call.split_once('-').unwrap_or_default().1)))
            }
            _ if name.contains("Parameters") => {
                facts.extend(members.map(|member| format!("{owner}.{member} is in {name}")))
            }
            _ => _ = facts.insert(format!("{owner}.{name}={value}")),
        }
    }
    facts
}
