//! SEGGER's virtual terminals. On channel 0, the byte 0xFF and one hex digit choose the terminal for what follows.
//! The console shows all terminals as one, so a switch is only removed.

const SWITCH: u8 = 0xFF;

/// Removes the switches from `bytes`. A final 0xFF may begin one, so it is removed too, and returned to be tried again.
pub fn remove_switches(bytes: &mut Vec<u8>) -> Option<u8> {
    let unfinished = bytes.pop_if(|last| *last == SWITCH);
    let mut rest = std::mem::take(bytes).into_iter().peekable();
    while let Some(byte) = rest.next() {
        if byte != SWITCH || rest.next_if(|next| matches!(next, b'0'..=b'9' | b'A'..=b'F')).is_none() {
            bytes.push(byte);
        }
    }
    unfinished
}
