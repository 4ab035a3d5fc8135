//! Compiles a function for the host, maps it as code and calls it. This is the simulator's only unsafe code.

use std::sync::LazyLock;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, Signature, UserFuncName};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use memmap2::{Mmap, MmapMut};

use crate::checks::Checker;
use crate::cpu::lines::Line;
use crate::cpu::{CachedMemory, Cpu, Scene};

/// `None` on a processor older than x86-64-v3, where a fused multiplication would need a library call.
static TARGET: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let is_recent = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt");
    let (mut target, mut flags) = (isa::lookup_by_name("x86_64-unknown-linux-gnu").ok()?, settings::builder());
    target.enable("x86-64-v3").and(target.enable("has_avx")).ok()?;
    flags.set("opt_level", "speed").and(flags.set("enable_verifier", "false")).ok()?;
    target.finish(settings::Flags::new(flags)).ok().filter(|_| is_recent)
});

/// The core, its table of lines, the counter, whether the FPU is ready, and what a watcher needs. It returns the counter.
type Entrance = unsafe extern "sysv64" fn(*mut Cpu, *const Line, u64, u32, Option<&mut Checker>, &Scene) -> u64;

pub struct Code(Mmap);

impl Code {
    /// `build` must give the function the signature of [`Entrance`]. `None` if this host cannot or may not run it.
    pub fn compile(build: impl FnOnce(&mut Function)) -> Option<Code> {
        let target = TARGET.as_ref()?;
        let mut function = Function::with_name_signature(UserFuncName::default(), Signature::new(CallConv::SystemV));
        build(&mut function);
        let mut context = Context::for_function(function);
        let compiled = context.compile(&**target, &mut ControlPlane::default());
        let compiled = compiled.inspect_err(|error| tracing::warn!("cannot translate: {}", error.inner)).ok()?;
        assert!(compiled.buffer.relocs().is_empty(), "translated code calls nothing by name");
        let mut map = MmapMut::map_anon(compiled.code_buffer().len()).ok()?;
        map.copy_from_slice(compiled.code_buffer());
        map.make_exec().ok().map(Code)
    }
}

/// Runs the translation with this index, from the core's PC.
#[inline(always)]
#[allow(unsafe_code, reason = "calling generated code cannot be checked")]
pub fn run(cpu: &mut Cpu, memory: &mut CachedMemory, index: usize, counter: u64) -> u64 {
    let (checker, scene, code) = memory.lend();
    let (code, lines) = (&code.translations.all[index].code, scene.lines.table.as_ptr());
    let float_is_ready = cpu.float_is_ready().into();
    // SAFETY: The mapping holds one whole function of this signature, from `emit`. It writes valid values to the core's
    // registers and flags, reads the table of lines at a masked offset, and makes aligned accesses within the lines
    // that are open. Those point into the pages of `memory`, and for stores into pages that it shares with nobody: a
    // `CachedMemory` closes them all whenever a page moves. The core, the cache and the pages are borrowed exclusively
    // until it returns.
    //
    // Only code that was planned with a checker reads the checker or calls anything, and `Cache::set_checker` drops
    // that code. It calls watchers, which never unwind, with arguments that its translation keeps alive.
    unsafe {
        let entrance = std::mem::transmute::<*const u8, Entrance>(code.0.as_ptr());
        entrance(cpu, lines, counter, float_is_ready, checker, &scene)
    }
}
