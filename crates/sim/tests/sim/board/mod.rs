//! The simulated board, driven through CMSIS-DAP packets and held to Arm's and ST's manuals.

mod arithmetic;
mod buses;
mod can;
mod chips;
mod circuit;
mod clocks;
mod converters;
mod dma;
mod families;
mod flash;
mod misbehaviour;
mod observations;
mod pace;
mod pairs;
mod pins;
mod polling;
mod probe;
mod rig;
mod robustness;
mod rtc;
mod serial;
mod state;
mod timers;
mod triggers;
mod two_boards;
mod usb;
