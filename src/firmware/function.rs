//! Functions, real and inlined: their code, the variables in scope, and the calls that they make.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use gimli::{Operation, constants as dw};

use super::dwarf::Die;
use super::{DwarfExpression, Language, SourceLine, Symbol, Type, Variable, asynchronous, names};
use crate::limits::MAX_DWARF_DEPTH;

/// One copy of a function's code. Two are equal when they are the same copy.
#[derive(Clone, PartialEq)]
pub struct Function {
    pub name: String,
    pub entry: u32,
    pub ranges: Vec<Range<u32>>,
    pub inlined: bool,
    /// For an inlined copy, the line of the call.
    pub call_site: Option<SourceLine>,
    /// `None` when only the symbol table knows the function.
    pub(super) die: Option<Die>,
}

impl Function {
    /// `None` if `die` has no live code.
    pub(super) fn new(die: &Die) -> Option<Self> {
        let ranges = die.live_ranges();
        let first = ranges.first()?.start;
        let stated_entry = die.address(dw::DW_AT_entry_pc).filter(|pc| ranges.iter().any(|range| range.contains(pc)));
        let from_symbols = || Some(die.unit.debug.elf.symbols.covering(first)?.0.name.clone());
        let inlined = die.tag() == dw::DW_TAG_inlined_subroutine;
        Some(Self {
            name: Self::name_of(die).or_else(from_symbols).unwrap_or_else(|| "??".into()),
            entry: stated_entry.unwrap_or(first),
            ranges,
            inlined,
            call_site: die.called_at().filter(|_| inlined),
            die: Some(die.clone()),
        })
    }

    pub(super) fn of_symbol(symbol: &Symbol, end: u32) -> Self {
        let (name, entry) = (symbol.name.clone(), symbol.address);
        Self { name, entry, ranges: std::iter::once(entry..end).collect(), inlined: false, call_site: None, die: None }
    }

    /// Rust's linkage name says `Sensor::read` where its scopes say `{impl#0}::read`.
    pub(super) fn name_of(die: &Die) -> Option<String> {
        let demangled = || die.linkage_name().map(|name| names::demangle(&name).into_owned());
        let is_rust = die.language() == Language::Rust;
        let name = is_rust.then(demangled).flatten().or_else(|| die.qualified_name()).or_else(demangled)?;
        let outer = name.rsplit_once("::").filter(|_| is_rust && die.is_async_body());
        Some(outer.map_or_else(|| name.clone(), |(function, _)| asynchronous::source_name(function)))
    }

    /// `real` and the copies inlined into it at `address`, innermost first.
    pub(super) fn chain(real: &Die, address: u32) -> Vec<Self> {
        let scopes = nested_scopes(real, address, true);
        scopes.iter().rev().filter(|die| die.tag() != dw::DW_TAG_lexical_block).filter_map(Self::new).collect()
    }

    pub fn contains(&self, address: u32) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }

    /// Whether an inlined copy is entered at `address`, so that none of that call has run yet. IAR gives no call
    /// line, so there would be no line to show the caller on, and its copies always count as entered.
    pub fn begins_at(&self, address: u32) -> bool {
        self.call_site.is_some()
            && (self.entry == address || (self.contains(address) && !self.contains(address.wrapping_sub(1))))
    }

    pub fn size(&self) -> u32 {
        self.ranges.iter().fold(0, |size, range| size.saturating_add(range.end - range.start))
    }

    pub fn has_debug_info(&self) -> bool {
        self.die.is_some()
    }

    pub fn ty(&self) -> Type {
        self.die.as_ref().map_or_else(Type::unknown_function, |die| Type::of(Some(die)))
    }

    pub fn is_virtual(&self) -> bool {
        self.die.as_ref().is_some_and(|die| die.holder_of(dw::DW_AT_virtuality).is_some())
    }

    pub fn declared_at(&self) -> Option<SourceLine> {
        self.die.as_ref()?.declared_at()
    }

    /// The parameters and variables in scope at `pc`, innermost block first.
    pub fn variables(&self, pc: u32) -> Vec<Variable> {
        let Some(die) = &self.die else { return Vec::new() };
        let is_variable = |die: &Die| matches!(die.tag(), dw::DW_TAG_variable | dw::DW_TAG_formal_parameter);
        let described: HashSet<_> = die.descendants().filter(is_variable).map(|die| die.origin().id()).collect();
        let mut variables = Vec::new();
        for scope in nested_scopes(die, pc, false).iter().rev() {
            let mut dies: Vec<_> = scope_members(scope, 0).into_iter().filter(is_variable).collect();
            // An optimised copy lists only the variables that survived, in any order. The others, and the static
            // ones, are listed in its abstract origin.
            let mut listed = described.clone();
            for origin in scope.lineage().skip(1).filter(|origin| !origin.has(dw::DW_AT_declaration)) {
                dies.extend(origin.children().filter(|die| is_variable(die) && listed.insert(die.origin().id())));
                dies.sort_by_cached_key(|die| die.origin().id());
            }
            let is_defined = |die: &Die| !die.has(dw::DW_AT_declaration) && die.name().is_some();
            variables.extend(dies.into_iter().filter(is_defined).map(Variable::new));
        }
        variables
    }

    /// The variables, declared up to `line`, of blocks that this copy has lost whole. Nothing says where they are in scope.
    pub fn removed_variables(&self, line: u32) -> Vec<Variable> {
        let Some(die) = &self.die else { return Vec::new() };
        let Some(origin) = die.lineage().skip(1).find(|it| !it.has(dw::DW_AT_declaration)) else { return Vec::new() };
        let is_variable = |die: &Die| die.tag() == dw::DW_TAG_variable && !die.has(dw::DW_AT_declaration);
        let kept: HashSet<_> = die.descendants().filter(is_variable).map(|die| die.origin().id()).collect();
        let is_removed = |variable: &Die| {
            !kept.contains(&variable.origin().id())
                && variable.enclosing_function().as_ref() == Some(&origin)
                && variable.declared_at().is_some_and(|declared| declared.line <= line)
        };
        origin.descendants().filter(is_variable).filter(is_removed).map(Variable::new).collect()
    }

    /// Whether it was built without optimisation, as far as its arguments show: each has one place, in its frame.
    pub(super) fn keeps_arguments_in_frame(&self) -> bool {
        let is_in_frame = |parameter: Die| {
            let location = parameter.expression(dw::DW_AT_location).and_then(|location| location.only_operation());
            matches!(location, Some(Operation::FrameOffset { .. } | Operation::RegisterOffset { .. }))
        };
        self.die.as_ref().is_some_and(|die| {
            let mut parameters = die.children().filter(|child| child.tag() == dw::DW_TAG_formal_parameter);
            // With no arguments there is no sign of whether an unused result was dropped.
            let shows_it = die.type_die().is_none() || die.children().any(|it| it.tag() == dw::DW_TAG_formal_parameter);
            shows_it
                && !die.has(dw::DW_AT_abstract_origin)
                && !self.lists_all_tail_calls()
                && parameters.all(is_in_frame)
        })
    }

    pub fn frame_base(&self, pc: u32) -> Option<DwarfExpression> {
        self.die.as_ref()?.enclosing_function()?.expression_at(dw::DW_AT_frame_base, Some(pc))
    }

    /// The compiler's record of the call that returns to `return_address`.
    pub fn call_returning_to(&self, return_address: u32) -> Option<CallSite> {
        self.calls().find(|site| !site.is_tail_call() && site.end() == Some(return_address))
    }

    /// Its record of the tail call that [`super::Programs::tail_calls_between`] gives as `address`.
    pub fn tail_call_at(&self, address: u32) -> Option<CallSite> {
        self.calls().find(|site| site.is_tail_call() && site.address() == Some(address))
    }

    /// Whether the compiler promises that [`Function::calls`] leaves out no tail call.
    pub(super) fn lists_all_tail_calls(&self) -> bool {
        let promises = [
            dw::DW_AT_call_all_calls,
            dw::DW_AT_call_all_tail_calls,
            dw::DW_AT_GNU_all_call_sites,
            dw::DW_AT_GNU_all_tail_call_sites,
        ];
        self.die.as_ref().is_some_and(|die| promises.into_iter().any(|promise| die.has(promise)))
    }

    pub fn calls(&self) -> impl Iterator<Item = CallSite> + '_ {
        let is_call = |die: &Die| matches!(die.tag(), dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site);
        self.die.iter().flat_map(Die::descendants).filter(is_call).map(CallSite)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:x?}", self.name, self.ranges)
    }
}

/// The children of a scope, with those of any block in it that states no code of its own.
fn scope_members(scope: &Die, depth: usize) -> Vec<Die> {
    let is_transparent = |die: &Die| die.tag() == dw::DW_TAG_lexical_block && !die.states_code();
    let members = |die: Die| match is_transparent(&die) && depth < MAX_DWARF_DEPTH {
        true => scope_members(&die, depth + 1),
        false => vec![die],
    };
    scope.children().flat_map(members).collect()
}

/// `outer` and the blocks within it that hold `address`, outermost first.
pub(super) fn nested_scopes(outer: &Die, address: u32, enter_inlined: bool) -> Vec<Die> {
    let is_scope = |die: &Die| {
        die.tag() == dw::DW_TAG_lexical_block || (enter_inlined && die.tag() == dw::DW_TAG_inlined_subroutine)
    };
    let inner = |scope: &Die| scope_members(scope, 0).into_iter().find(|die| is_scope(die) && die.covers(address));
    std::iter::successors(Some(outer.clone()), inner).collect()
}

/// A call, and what the compiler knows of the arguments that it passes.
pub struct CallSite(Die);

impl CallSite {
    pub fn is_tail_call(&self) -> bool {
        self.0.has(dw::DW_AT_call_tail_call) || self.0.has(dw::DW_AT_GNU_tail_call)
    }

    /// The address after the call's instruction.
    fn end(&self) -> Option<u32> {
        self.0.address(dw::DW_AT_call_return_pc).or_else(|| self.0.address(dw::DW_AT_low_pc))
    }

    /// An address within the call's instruction.
    pub(super) fn address(&self) -> Option<u32> {
        self.0.address(dw::DW_AT_call_pc).or_else(|| self.end()?.checked_sub(2))
    }

    /// For a direct call, the address that it goes to, if that is known.
    pub fn callee(&self) -> Option<u32> {
        let callee = self.0.reference(dw::DW_AT_call_origin).or_else(|| self.0.reference(dw::DW_AT_abstract_origin))?;
        let by_name = || {
            let name = callee.linkage_name().or_else(|| callee.name())?;
            Some(callee.unit.debug.elf.symbols.named(&name)?.address)
        };
        callee.live_ranges().first().map(|range| range.start).or_else(by_name)
    }

    /// For an indirect call, how the caller can compute where it went.
    pub fn computed_callee(&self) -> Option<DwarfExpression> {
        self.0.expression(dw::DW_AT_call_target).or_else(|| self.0.expression(dw::DW_AT_GNU_call_site_target))
    }

    /// How the caller can compute what it passed in the register with this DWARF number.
    pub fn value_in(&self, number: u16) -> Option<DwarfExpression> {
        self.value_of(|parameter| {
            let location = parameter.expression(dw::DW_AT_location).and_then(|location| location.only_operation());
            matches!(location, Some(Operation::Register { register }) if register.0 == number)
        })
    }

    /// How the caller can compute a parameter that was optimised out of the call.
    pub fn value_for(&self, wanted: &Variable) -> Option<DwarfExpression> {
        self.value_of(|parameter| {
            let named = parameter.reference(dw::DW_AT_call_parameter).unwrap_or_else(|| parameter.clone());
            named.origin() == wanted.die.origin()
        })
    }

    fn value_of(&self, is_wanted: impl Fn(&Die) -> bool) -> Option<DwarfExpression> {
        let parameter = self.0.children().find(is_wanted)?;
        parameter.expression(dw::DW_AT_call_value).or_else(|| parameter.expression(dw::DW_AT_GNU_call_site_value))
    }
}
