//! The serial path on Windows.

use std::time::Duration;

use base::text::pattern;
use stm32_mcp::internals::console::{Cursor, Filter, Waited};
use stm32_mcp::internals::serial::SerialChoice;

use super::serial::rig_on;

/// A port above COM9 opens only by its device name.
#[test]
#[ignore = "needs COM12 to send back what it is sent, as in .ci/windows"]
fn text_is_sent_while_the_port_is_being_read() {
    let mut rig = rig_on(SerialChoice::Named("COM12".into()));
    rig.reader.write(&mut rig.target, None, "21°C\r\n".as_bytes()).unwrap();
    let (line, patience) = (pattern("^21°C$").unwrap(), Duration::from_secs(60));
    let waited = rig.console.wait(Cursor::START, Filter::Uart, Some(&line), patience, || None::<()>);
    assert!(matches!(waited.unwrap(), Waited::Matched(_)));
}
