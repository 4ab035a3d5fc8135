//! Our CMSIS-DAP client as a probe-rs driver.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use probe_rs::CoreStatus;
use probe_rs::architecture::arm::sequences::ArmDebugSequence;
use probe_rs::architecture::arm::{
    ArmCommunicationInterface, ArmDebugInterface, ArmError, DapProbe, RawDapAccess, RegisterAddress, SwoAccess,
    SwoConfig,
};
use probe_rs::probe::{DebugProbe, DebugProbeError, WireProtocol};

use super::SharedClient;
use super::client::{Register, Transfer, command, malformed};

/// How often the probe repeats an access that is answered with WAIT.
const WAIT_RETRIES: u16 = 1000;
/// How often the probe reads for one `Match`, so that it gives up after about 50 ms at any clock.
const MATCH_RETRIES_PER_KHZ: u32 = 1;
const RESET_PIN: u32 = 1 << 7;

pub struct Driver {
    client: SharedClient,
    speed_khz: u32,
    queued: Vec<Transfer>,
    /// What probe-rs believes SELECT to hold. Our batches write the register without telling probe-rs.
    select: Option<u32>,
}

impl Driver {
    pub fn new(client: SharedClient) -> Self {
        Self { client, speed_khz: 1000, queued: Vec::new(), select: None }
    }

    /// Sends what is queued, which ends with any reads.
    fn send(&mut self) -> Result<Vec<u32>, ArmError> {
        let transfers = std::mem::take(&mut self.queued);
        if transfers.is_empty() {
            return Ok(Vec::new());
        }
        let mut client = self.client.lock();
        client.select = None;
        client.transfer(&transfers)
    }

    fn queue(&mut self, address: RegisterAddress, transfer: impl Fn(Register) -> Transfer) {
        let selects = |transfer: &Transfer| matches!(transfer, Transfer::Write(Register::SELECT, _));
        if let Some(select) = self.select.filter(|_| address.is_ap() && !self.queued.iter().any(selects)) {
            self.queued.push(Transfer::Write(Register::SELECT, select));
        }
        let register = if address.is_ap() { Register::ap(address.lsb()) } else { Register::dp(address.lsb()) };
        self.queued.push(transfer(register));
    }

    fn flush_then(&mut self, command: u8, parameters: &[u8]) -> Result<Vec<u8>, DebugProbeError> {
        // These commands reset the line or the chip, so an error from before them no longer matters.
        if let Err(ArmError::Probe(lost)) = self.send() {
            return Err(lost);
        }
        self.client.lock().command(command, parameters)
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get_name())
    }
}

impl DebugProbe for Driver {
    fn get_name(&self) -> &str {
        "CMSIS-DAP"
    }

    fn speed_khz(&self) -> u32 {
        self.speed_khz
    }

    fn set_speed(&mut self, speed_khz: u32) -> Result<u32, DebugProbeError> {
        self.client.lock().order(command::SWJ_CLOCK, &speed_khz.saturating_mul(1000).to_le_bytes())?;
        self.speed_khz = speed_khz;
        Ok(speed_khz)
    }

    fn attach(&mut self) -> Result<(), DebugProbeError> {
        const SWD: u8 = 1;
        let mut client = self.client.lock();
        if client.command(command::CONNECT, &[SWD])?.first() != Some(&SWD) {
            return Err(DebugProbeError::UnsupportedProtocol(WireProtocol::Swd));
        }
        let match_retries = u16::try_from(self.speed_khz.saturating_mul(MATCH_RETRIES_PER_KHZ)).unwrap_or(u16::MAX);
        let retries = [&[0][..], &WAIT_RETRIES.to_le_bytes(), &match_retries.to_le_bytes()].concat();
        client.order(command::TRANSFER_CONFIGURE, &retries)?;
        client.order(command::SWD_CONFIGURE, &[0])
    }

    fn detach(&mut self) -> Result<(), probe_rs::Error> {
        self.flush_then(command::DISCONNECT, &[])?;
        Ok(())
    }

    fn target_reset(&mut self) -> Result<(), DebugProbeError> {
        self.target_reset_assert()?;
        std::thread::sleep(Duration::from_millis(10));
        self.target_reset_deassert()
    }

    fn target_reset_assert(&mut self) -> Result<(), DebugProbeError> {
        self.swj_pins(0, RESET_PIN, 0).map(drop)
    }

    fn target_reset_deassert(&mut self) -> Result<(), DebugProbeError> {
        self.swj_pins(RESET_PIN, RESET_PIN, 0).map(drop)
    }

    fn select_protocol(&mut self, protocol: WireProtocol) -> Result<(), DebugProbeError> {
        if protocol == WireProtocol::Swd { Ok(()) } else { Err(DebugProbeError::UnsupportedProtocol(protocol)) }
    }

    fn active_protocol(&self) -> Option<WireProtocol> {
        Some(WireProtocol::Swd)
    }

    fn has_arm_interface(&self) -> bool {
        true
    }

    fn try_get_arm_debug_interface<'probe>(
        self: Box<Self>,
        sequence: Arc<dyn ArmDebugSequence>,
    ) -> Result<Box<dyn ArmDebugInterface + 'probe>, (Box<dyn DebugProbe>, ArmError)> {
        Ok(ArmCommunicationInterface::create(self, sequence, false))
    }

    fn get_swo_interface_mut(&mut self) -> Option<&mut dyn SwoAccess> {
        Some(self)
    }

    fn into_probe(self: Box<Self>) -> Box<dyn DebugProbe> {
        self
    }

    fn try_as_dap_probe(&mut self) -> Option<&mut dyn DapProbe> {
        Some(self)
    }
}

impl DapProbe for Driver {}

impl RawDapAccess for Driver {
    fn raw_read_register(&mut self, address: RegisterAddress) -> Result<u32, ArmError> {
        let mut value = [0];
        self.raw_read_block(address, &mut value)?;
        Ok(value[0])
    }

    fn raw_read_block(&mut self, address: RegisterAddress, values: &mut [u32]) -> Result<(), ArmError> {
        values.iter().for_each(|_| self.queue(address, Transfer::Read));
        values.copy_from_slice(&self.send()?);
        Ok(())
    }

    fn raw_write_register(&mut self, address: RegisterAddress, value: u32) -> Result<(), ArmError> {
        self.queue(address, |register| Transfer::Write(register, value));
        if let Some(Transfer::Write(Register::SELECT, _)) = self.queued.last() {
            self.select = Some(value);
        }
        Ok(())
    }

    fn raw_flush(&mut self) -> Result<(), ArmError> {
        self.send().map(drop)
    }

    fn jtag_sequence(&mut self, _cycles: u8, _tms: bool, _tdi: u64) -> Result<(), DebugProbeError> {
        Err(DebugProbeError::UnsupportedProtocol(WireProtocol::Jtag))
    }

    fn swj_sequence(&mut self, bit_len: u8, bits: u64) -> Result<(), DebugProbeError> {
        let bytes = bits.to_le_bytes();
        let used = &bytes[..usize::from(bit_len.div_ceil(8)).min(8)];
        self.flush_then(command::SWJ_SEQUENCE, &[&[bit_len], used].concat()).map(drop)
    }

    fn swj_pins(&mut self, pin_out: u32, pin_select: u32, pin_wait: u32) -> Result<u32, DebugProbeError> {
        let parameters = [&[pin_out as u8, pin_select as u8], pin_wait.to_le_bytes().as_slice()].concat();
        self.flush_then(command::SWJ_PINS, &parameters)?.first().map(|pins| (*pins).into()).ok_or_else(malformed)
    }

    fn into_probe(self: Box<Self>) -> Box<dyn DebugProbe> {
        self
    }

    fn core_status_notification(&mut self, _state: CoreStatus) -> Result<(), DebugProbeError> {
        Ok(())
    }
}

impl SwoAccess for Driver {
    fn enable_swo(&mut self, config: &SwoConfig) -> Result<(), ArmError> {
        const BY_COMMAND: u8 = 1;
        const UART: u8 = 1;
        let mut client = self.client.lock();
        client.order(command::SWO_TRANSPORT, &[BY_COMMAND])?;
        client.order(command::SWO_MODE, &[UART])?;
        if client.command(command::SWO_BAUDRATE, &config.baud().to_le_bytes())?.starts_with(&[0; 4]) {
            return Err(DebugProbeError::UnsupportedSpeed(config.baud() / 1000).into());
        }
        Ok(client.order(command::SWO_CONTROL, &[1])?)
    }

    fn disable_swo(&mut self) -> Result<(), ArmError> {
        Ok(self.client.lock().order(command::SWO_CONTROL, &[0])?)
    }

    fn read_swo_timeout(&mut self, _timeout: Duration) -> Result<Vec<u8>, ArmError> {
        let mut client = self.client.lock();
        let room = (client.packet_size() - 4) as u16;
        let response = client.command(command::SWO_DATA, &room.to_le_bytes())?;
        let [_status, low, high, data @ ..] = response.as_slice() else { return Err(malformed().into()) };
        Ok(data.get(..u16::from_le_bytes([*low, *high]).into()).ok_or_else(malformed)?.to_vec())
    }
}
