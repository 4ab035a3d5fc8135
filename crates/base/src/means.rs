//! The operations that an error's hint can point to.

/// The operation that carries out a hint. A front end that has a name for it adds that to the hint's last sentence:
/// "Halt it first." becomes "Halt it first with ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Means {
    Connect,
    Disconnect,
    Halt,
    Resume,
    Reset,
    Flash,
    ListBreakpoints,
    ReadMemory,
    ReadRegisters,
    WriteRegisters,
    Assign,
    LookUpCode,
    DescribeChip,
    CheckPeripherals,
    ListTasks,
    ReadConsole,
    ListProjects,
    VendorDebugger,
    BenchStatus,
    SetUpBench,
    SetIoVoltage,
    ReleaseBench,
    SetGpio,
    ReleaseGpio,
    OpenUart,
    CloseUart,
    StopSensor,
    Capture,
}
