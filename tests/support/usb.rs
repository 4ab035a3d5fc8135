//! Runs tests that were written for the built-in simulated probe through a simulated USB one.
//!
//! `TEST_USB_PROBE` names the model, such as `stlink-v2-1`. That needs Linux and root.

use sim::Board;

/// A board behind the USB probe that the environment asks for.
pub struct UsbBoard {
    pub board: Board,
    /// What to pass as `probe`.
    pub probe: String,
    #[cfg(target_os = "linux")]
    plugged: usb_probes::Plugged,
}

impl UsbBoard {
    pub fn is_wanted() -> bool {
        std::env::var_os("TEST_USB_PROBE").is_some()
    }

    /// Only threads and programs that start after the first probe is plugged in can see any.
    #[cfg(target_os = "linux")]
    pub fn if_wanted(device: &str, options: &str) -> Option<Self> {
        let model = std::env::var("TEST_USB_PROBE").ok()?.parse().unwrap();
        let plugged = plug(model, device, options);
        Some(Self { board: plugged.board.clone(), probe: plugged.serial(), plugged })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn if_wanted(_: &str, _: &str) -> Option<Self> {
        assert!(!Self::is_wanted(), "the simulated USB bus needs Linux");
        None
    }

    /// Plugs the probe in again if its link has died.
    pub fn revive(&self) {
        #[cfg(target_os = "linux")]
        if !self.plugged.is_present() {
            self.plugged.replug().unwrap();
        }
    }
}

/// A new board behind a USB probe. Start the server afterwards, from the same thread.
#[cfg(target_os = "linux")]
pub fn plug(model: usb_probes::Model, device: &str, options: &str) -> usb_probes::Plugged {
    usb_probes::plug(model, Board::new(Some(device), options.parse().unwrap()).unwrap()).unwrap()
}
