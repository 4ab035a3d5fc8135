use crate::device::{Fit, Spec};
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{can, i2c, spi};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let global = |fit: Fit| fit.interrupts(&["GLOBAL"]);
    Some(match (spec.kind, spec.version) {
        ("usart", _) if spec.block == "LPUART" => global(Fit::new(Usart::new(Version::LowPower))),
        ("usart", "v1" | "v2") => global(Fit::new(Usart::new(Version::Classic))),
        ("usart", _) => global(Fit::new(Usart::new(Version::Modern))),
        ("spi", _) if spec.register("CFG1").is_some() => return None,
        ("spi", _) if spec.field("CR2.FRXTH").width > 0 => global(Fit::new(spi::Spi::new(spi::Version::V2))),
        ("spi", _) => global(Fit::new(spi::Spi::new(spi::Version::V1))),
        ("i2c", "v1") => Fit::new(i2c::ClassicI2c::default()).interrupts(&["EV", "ER"]),
        ("i2c", _) => Fit::new(i2c::ModernI2c::default()).interrupts(&["EV"]),
        ("can", "bxcan") if spec.name == "CAN1" => Fit::new(can::Can::default()).interrupts(&["TX", "RX0", "RX1"]),
        _ => return None,
    })
}
