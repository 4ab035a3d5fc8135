//! What a name means outside any function: variables with static storage, enumerators, types and macros.

use std::sync::Arc;

use gimli::constants as dw;

use super::dwarf::{Die, Unit};
use super::{Function, Macro, Programs, Storage, Symbol, SymbolKind, Type, TypeKind, Variable, names};
use base::foreign_path::{self, same_file};
use base::{Address, Error, ErrorCode, Result};

/// The scope in which names are looked up.
#[derive(Clone, Default)]
pub struct Scope {
    unit: Option<Unit>,
    /// The line in the unit's own file, for macros.
    line: Option<u32>,
    /// Namespaces and classes, outermost first.
    path: Vec<String>,
    /// Set when only this file's definitions are wanted.
    file: Option<Arc<str>>,
    /// The core is in code that has no debug information, so any file's static may be the one in scope.
    lacks_debug_info: bool,
}

/// Where an entry comes from, as seen from a scope. The nearest is the greatest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Ownership {
    #[default]
    OtherFile,
    /// Keil's armcc makes several units of one source file.
    SameFile,
    SameUnit,
}

/// A name that stands for a value.
#[derive(Clone)]
pub enum Global {
    Variable(Variable),
    Enumerator(Type, i128),
}

impl Scope {
    /// The view from inside `function`, at `line` of the file that declares it.
    pub fn within(function: &Function, line: Option<u32>) -> Self {
        let Some(die) = &function.die else { return Self { lacks_debug_info: true, ..Self::default() } };
        // With link-time optimisation, the origin is in the unit that was compiled.
        let unit = die.origin().unit;
        let is_own_file = die.declared_at().is_some_and(|at| unit.path().is_some_and(|path| *path == *at.file));
        Self { line: line.filter(|_| is_own_file), unit: Some(unit), path: die.scopes(), ..Self::default() }
    }

    /// The view of `file.c::name`.
    pub fn of_file(file: Arc<str>) -> Self {
        Self { file: Some(file), ..Self::default() }
    }

    /// A macro's definition in the compilation unit where the core is.
    pub fn own_macro(&self, name: &str) -> Option<Macro> {
        self.unit.as_ref()?.macro_at(name, self.line)
    }

    fn ownership(&self, die: &Die) -> Ownership {
        let (Some(unit), origin) = (&self.unit, die.origin().unit) else { return Ownership::OtherFile };
        if die.unit == *unit || origin == *unit {
            Ownership::SameUnit
        } else if unit.path().is_some_and(|path| origin.path() == Some(path)) {
            Ownership::SameFile
        } else {
            Ownership::OtherFile
        }
    }

    /// Only a static belongs to a file: an external name means the same everywhere.
    fn ownership_of_static(&self, die: &Die) -> Ownership {
        if die.holder_of(dw::DW_AT_external).is_some() { Ownership::OtherFile } else { self.ownership(die) }
    }

    fn admits(&self, die: &Die) -> bool {
        self.file.as_ref().is_none_or(|file| {
            let mut paths = die.declared_at().map(|at| at.file.to_string()).into_iter().chain(die.origin().unit.path());
            paths.any(|path| same_file(&path, file))
        })
    }

    /// How well `die` fits `name`: best in the innermost enclosing namespace, and `None` if it has another name.
    fn nearness(&self, name: &str, die: &Die) -> Option<usize> {
        let full = full_name(die)?;
        let inside = |depth: &usize| {
            let path: Vec<_> =
                self.path[..*depth].iter().map(String::as_str).chain([name.trim_start_matches("::")]).collect();
            names::matches(&format!("::{}", path.join("::")), &full)
        };
        let deepest = if name.starts_with("::") { 0 } else { self.path.len() };
        let is_plain_enumerator = || {
            let enumeration =
                die.parent().filter(|_| die.tag() == dw::DW_TAG_enumerator).and_then(|parent| parent.qualified_name());
            enumeration.zip(die.name()).is_some_and(|(parent, own)| names::matches(name, &format!("{parent}::{own}")))
        };
        let loose = || (names::matches(name, &full) || is_plain_enumerator()).then_some(0);
        (0..=deepest).rev().find(inside).map(|depth| depth + 1).or_else(loose)
    }
}

/// A static local is known outside its function as `function::name`.
pub(super) fn full_name(die: &Die) -> Option<String> {
    match die.origin().enclosing_function().filter(|_| die.tag() == dw::DW_TAG_variable) {
        Some(function) => Some(format!("{}::{}", function.qualified_name()?, die.name()?)),
        None => die.qualified_name(),
    }
}

fn ambiguous(name: &str, meanings: impl IntoIterator<Item = String>) -> Error {
    let meanings: Vec<_> = meanings.into_iter().take(8).collect();
    Error::new(ErrorCode::InvalidExpression, format!("`{name}` is ambiguous: {}", meanings.join(", ")))
        .hint("Write one of those names, or stop in the file that you mean.")
}

fn with_file(die: &Die) -> String {
    let name = full_name(die).unwrap_or_default();
    match die.origin().unit.path().filter(|_| !name.contains("::")) {
        Some(path) => format!("{}::{name}", foreign_path::file_name(&path)),
        None => name,
    }
}

fn symbol_with_file(symbol: &Symbol) -> String {
    let file = symbol.file.as_deref().map(|file| format!("{}::", foreign_path::file_name(file))).unwrap_or_default();
    format!("{file}{} at {}", symbol.name, Address(symbol.address))
}

/// Those of `candidates` that have the highest rank.
fn best<T, R: Ord>(candidates: impl Iterator<Item = (R, T)>) -> Vec<T> {
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by(|a, b| b.0.cmp(&a.0));
    let count =
        candidates.iter().take_while(|(rank, _)| candidates.first().is_some_and(|(top, _)| rank == top)).count();
    candidates.into_iter().take(count).map(|(_, candidate)| candidate).collect()
}

impl Global {
    pub(super) fn of(die: &Die) -> Option<Self> {
        match die.tag() {
            dw::DW_TAG_variable | dw::DW_TAG_member => Some(Self::Variable(Variable::new(die.clone()))),
            dw::DW_TAG_enumerator => {
                let (ty, name) = (Type::of(Some(&die.parent()?)), die.name()?);
                let TypeKind::Enum(enumeration) = ty.kind() else { return None };
                let value = enumeration.enumerators.iter().find(|(own, _)| *own == name)?.1;
                Some(Self::Enumerator(ty, value))
            }
            _ => None,
        }
    }

    /// The address or the constant value, which is the same for two entries that describe one thing.
    fn identity(&self) -> (Option<i128>, Vec<u8>) {
        match self {
            Self::Enumerator(_, value) => (None, value.to_le_bytes().into()),
            Self::Variable(variable) => match variable.storage(None) {
                Storage::Static(address) => (Some(address.into()), Vec::new()),
                Storage::Constant(bytes) => (None, bytes),
                Storage::Computed(expression) => (Some(-1), expression.bytes().bytes().into()),
                Storage::OptimizedOut | Storage::Discarded => (None, Vec::new()),
            },
        }
    }
}

impl Programs {
    /// The entries called `name` in the program that `scope` is in, or else in the first program that has any.
    fn candidates(&self, name: &str, scope: &Scope, is_wanted: impl Fn(&Die) -> bool) -> Vec<(usize, Die)> {
        let own = scope.unit.as_ref().map(|unit| &unit.debug);
        let in_program = |debug: &Arc<super::dwarf::DebugInfo>| {
            let dies = debug.named(name).filter(|die| is_wanted(die) && scope.admits(die));
            dies.filter_map(|die| Some((scope.nearness(name, &die)?, die))).collect::<Vec<_>>()
        };
        let mut found = own.into_iter().chain(self.iter().map(|program| program.debug())).map(in_program);
        found.find(|dies| !dies.is_empty()).unwrap_or_default()
    }

    /// The variable or enumerator that `name` means in `scope`. It is an error if several fit equally well.
    pub fn find_global(&self, name: &str, scope: &Scope) -> Result<Option<Global>> {
        let is_value = |die: &Die| matches!(die.tag(), dw::DW_TAG_variable | dw::DW_TAG_member | dw::DW_TAG_enumerator);
        let candidates = self.candidates(name, scope, is_value);
        // Link-time optimisation describes a variable twice: as it was declared, and where it ended up.
        let completed: Vec<_> = candidates.iter().flat_map(|(_, die)| die.lineage().skip(1)).collect();
        let ranked = candidates.iter().filter(|(_, die)| !completed.contains(die)).filter_map(|(nearness, die)| {
            let global = Global::of(die)?;
            let is_external = die.holder_of(dw::DW_AT_external).is_some();
            let exists = global.identity() != (None, Vec::new());
            let is_defined = !die.has(dw::DW_AT_declaration);
            Some(((*nearness, scope.ownership_of_static(die), exists, is_external, is_defined), (global, die)))
        });
        let mut found = best(ranked);
        found.sort_by_cached_key(|(global, _)| global.identity());
        found.dedup_by_key(|(global, _)| global.identity());
        match &found[..] {
            [] => Ok(None),
            [(global, die)] => {
                let is_external = die.holder_of(dw::DW_AT_external).is_some();
                let is_certain = scope.file.is_some()
                    || scope.ownership(die) != Ownership::OtherFile
                    || (is_external && !scope.lacks_debug_info);
                let rivals = if is_certain { Vec::new() } else { self.undescribed_statics(name, global) };
                match rivals.is_empty() {
                    true => Ok(Some(global.clone())),
                    false => Err(ambiguous(name, rivals.into_iter().map(symbol_with_file).chain([with_file(die)]))),
                }
            }
            several => Err(ambiguous(name, several.iter().map(|(_, die)| with_file(die)))),
        }
    }

    /// The static variables called `name`, other than `found`, that only the symbol table knows.
    fn undescribed_statics(&self, name: &str, found: &Global) -> Vec<&Symbol> {
        let is_rival = |symbol: &&Symbol| {
            let is_other = found.identity().0 != Some(symbol.address.into());
            !symbol.global && symbol.kind == SymbolKind::Data && is_other && self.variable_at(symbol.address).is_none()
        };
        self.symbols_named(name).into_iter().filter(is_rival).collect()
    }

    /// Every symbol called `name` in the first program that has one.
    pub(super) fn symbols_named(&self, name: &str) -> Vec<&Symbol> {
        let program = self.iter().find(|program| program.symbol(name).is_some());
        let symbols = program.into_iter().flat_map(|program| program.symbols());
        let mut found: Vec<_> = symbols.filter(|symbol| symbol.name == name || symbol.linkage_name == name).collect();
        found.dedup_by_key(|symbol| symbol.address);
        found
    }

    /// The symbol that `name` means in `scope`. It is an error if it may be the static of more than one file.
    pub fn find_symbol(&self, name: &str, scope: &Scope) -> Result<Option<&Symbol>> {
        let mut found = self.symbols_named(name);
        if !scope.lacks_debug_info && found.iter().any(|symbol| symbol.global) {
            found.retain(|symbol| symbol.global);
        }
        if found.len() > 1 { Err(ambiguous(name, found.into_iter().map(symbol_with_file))) } else { Ok(found.pop()) }
    }

    /// The static that `file::name` means, by the symbol table alone.
    pub fn find_symbol_of_file(&self, name: &str, file: &str) -> Result<Option<&Symbol>> {
        let mut found = self.symbols_named(name);
        let is_named = |own: &Arc<str>| !foreign_path::best_matches(file, [foreign_path::join([&**own])]).is_empty();
        found.retain(|symbol| symbol.file.as_ref().is_some_and(is_named));
        if found.len() > 1 { Err(ambiguous(name, found.into_iter().map(symbol_with_file))) } else { Ok(found.pop()) }
    }

    /// The function that `name` means in `scope`, if it has an address. It is an error if several fit equally well.
    pub fn find_function(&self, name: &str, scope: &Scope) -> Result<Option<Function>> {
        let rank = |function: Function| match &function.die {
            Some(die) => {
                let is_external = die.holder_of(dw::DW_AT_external).is_some();
                // The optimiser's `f.part.0` and `f.constprop.0` are not what `&f` means.
                let is_clone =
                    self.symbol_at(function.entry).is_some_and(|(symbol, _)| symbol.linkage_name.contains('.'));
                let rank = (scope.nearness(name, die), scope.ownership_of_static(die), is_external, !is_clone);
                scope.admits(die).then_some((rank, function))
            }
            None => scope.file.is_none().then_some((Default::default(), function)),
        };
        let real = self.functions_named(name).into_iter().filter(|function| !function.inlined && !function.is_async());
        let mut found = best(real.filter_map(rank));
        // A bootloader has a `main` too, so only the first program that has the function counts.
        let home = |function: &Function| self.iter().position(|program| program.is_code(function.entry));
        let first = found.iter().map(home).min().flatten();
        found.retain(|function| home(function) == first);
        let describe =
            |it: &Function| format!("{} at {}", it.die.as_ref().map_or(it.name.clone(), with_file), Address(it.entry));
        if found.len() > 1 { Err(ambiguous(name, found.iter().map(describe))) } else { Ok(found.pop()) }
    }

    /// A type by its name, such as `TCB_t` or `struct ring`.
    pub fn find_type(&self, name: &str) -> Option<Type> {
        self.types_named(name, &Scope::default()).into_iter().next()
    }

    /// Like `find_type`, but it is an error if files that are equally near disagree about the type's size.
    pub fn find_type_in(&self, name: &str, scope: &Scope) -> Result<Option<Type>> {
        let mut types = self.types_named(name, scope);
        if types.iter().any(|ty| ty.size().is_some()) {
            types.retain(|ty| ty.size().is_some());
        }
        types.dedup_by_key(|ty| ty.size());
        match &types[..] {
            [] | [_] => Ok(types.pop()),
            several => {
                Err(ambiguous(name, several.iter().map(|ty| format!("{ty} of {} bytes", ty.size().unwrap_or(0)))))
            }
        }
    }

    fn types_named(&self, name: &str, scope: &Scope) -> Vec<Type> {
        const RECORD: &[gimli::DwTag] = &[dw::DW_TAG_structure_type, dw::DW_TAG_class_type];
        let (tags, name): (&[_], _) = match name.split_once(' ') {
            Some(("struct" | "class", name)) => (RECORD, name),
            Some(("union", name)) => (&[dw::DW_TAG_union_type], name),
            Some(("enum", name)) => (&[dw::DW_TAG_enumeration_type], name),
            _ => (&[], name),
        };
        let is_wanted = |die: &Die| if tags.is_empty() { is_type(die) } else { tags.contains(&die.tag()) };
        let rank =
            |(nearness, die): (usize, Die)| ((nearness, scope.ownership(&die), die.tag() == dw::DW_TAG_typedef), die);
        best(self.candidates(name.trim(), scope, is_wanted).into_iter().map(rank))
            .iter()
            .map(|die| Type::of(Some(die)))
            .collect()
    }

    /// Whether some Rust enum has a case `path`. One of an enum with data is described as a structure within it.
    pub fn has_rust_case(&self, path: &str) -> bool {
        let is_case = |die: &Die| {
            let is_within_enum = || die.parent().is_some_and(|parent| parent.tag() == dw::DW_TAG_structure_type);
            die.language() == super::Language::Rust
                && (die.tag() == dw::DW_TAG_enumerator || is_type(die) && is_within_enum())
        };
        !self.candidates(path, &Scope::default(), is_case).is_empty()
    }

    /// A macro from any unit. It is an error if they disagree.
    pub fn find_macro(&self, name: &str) -> Result<Option<Macro>> {
        let mut found = self.iter().map(|program| program.debug().macros(name));
        match &found.find(|meanings| !meanings.is_empty()).unwrap_or_default()[..] {
            [] => Ok(None),
            [(meaning, _)] => Ok(Some(meaning.clone())),
            several => {
                let place = |unit: &Unit| foreign_path::file_name(&unit.path().unwrap_or_default()).to_owned();
                Err(ambiguous(
                    name,
                    several.iter().map(|(meaning, unit)| format!("{} in {}", meaning.body, place(unit))),
                )
                .hint("It is a macro that files define differently. Stop in the file that you mean."))
            }
        }
    }

    /// Every name that is known outside functions, for suggestions.
    pub fn global_names(&self) -> impl Iterator<Item = String> + '_ {
        self.iter().flat_map(|program| {
            let symbols = program.symbols().iter().map(|symbol| symbol.name.clone());
            symbols.chain(program.debug().one_of_each_name().filter_map(|die| die.name()))
        })
    }

    /// The variable with static storage that holds `address`, and the offset into it.
    pub fn variable_at(&self, address: u32) -> Option<(Variable, u32)> {
        let program = self.program_at(address)?;
        let (symbol, offset) = program.symbol_at(address).filter(|(symbol, _)| symbol.kind == SymbolKind::Data)?;
        let is_there =
            |variable: &Variable| matches!(variable.storage(None), Storage::Static(at) if at == symbol.address);
        // GCC calls a static local `count.0`, and clang `function.count`.
        let dies = symbol.name.split('.').take(2).flat_map(|name| program.debug().named(name));
        let variables = dies.filter(|die| die.tag() == dw::DW_TAG_variable).map(Variable::new).filter(is_there);
        Some((variables.min_by_key(|variable| variable.die.has(dw::DW_AT_declaration))?, offset))
    }

    /// Names the byte at `address`, such as `uart.rx.buffer[3]`, or `table+12` without debug information.
    pub fn describe_data(&self, address: u32) -> Option<String> {
        let by_type =
            |(variable, offset): (Variable, u32)| Some(variable.qualified_name() + &variable.ty().path_at(offset)?);
        self.variable_at(address).and_then(by_type).or_else(|| self.describe_address(address))
    }

    /// `symbol` or `symbol+12`.
    pub fn describe_address(&self, address: u32) -> Option<String> {
        let (symbol, offset) = self.symbol_at(address)?;
        Some(if offset == 0 { symbol.name.clone() } else { format!("{}+{offset}", symbol.name) })
    }
}

pub(super) fn is_type(die: &Die) -> bool {
    matches!(
        die.tag(),
        dw::DW_TAG_typedef
            | dw::DW_TAG_base_type
            | dw::DW_TAG_structure_type
            | dw::DW_TAG_class_type
            | dw::DW_TAG_union_type
            | dw::DW_TAG_enumeration_type
    )
}
