//! Resolves an SVD file's inheritance, arrays and clusters into plain registers.
//!
//! svd-parser can do this too, but gives up on the whole file at one bad reference and does not stop at a cycle.

use std::sync::OnceLock;

use svd_parser::svd::{
    self, Device, FieldInfo, MaybeArray, ModifiedWriteValues, PeripheralInfo, RegisterCluster, RegisterInfo,
    RegisterProperties, Usage,
};

use crate::chip::registers::Peripheral;
use crate::chip::{Access, Field, Interrupt, OnWrite, Register};
use crate::limits::{MAX_SVD_DEPTH, MAX_SVD_ITEMS};
use chip_data::model::{Instance, bit_mask};

type Outcome<T> = Result<T, String>;

pub fn device(device: &Device, problems: &mut Vec<String>) -> (Vec<Peripheral>, Vec<Interrupt>) {
    let mut flattener = Flattener { device, budget: MAX_SVD_ITEMS };
    let mut peripherals = Vec::new();
    for peripheral in &device.peripherals {
        match flattener.peripheral(peripheral) {
            Ok(elements) => peripherals.extend(elements),
            Err(cause) => problems.push(format!("{} was left out: {cause}", peripheral.name)),
        }
    }
    let interrupts = device.peripherals.iter().flat_map(|peripheral| &peripheral.interrupt);
    (peripherals, interrupts.map(|one| Interrupt { name: one.name.clone(), number: one.value }).collect())
}

struct Flattener<'a> {
    device: &'a Device,
    /// How many more registers and fields may be made.
    budget: usize,
}

/// What the registers in a peripheral or cluster inherit from it.
struct Scope<'a> {
    children: &'a [RegisterCluster],
    prefix: String,
    offset: u32,
    properties: RegisterProperties,
    depth: usize,
}

/// An item, then what it is derived from, and so on.
fn lineage<'a, T>(
    item: &'a T,
    base_name: fn(&T) -> Option<&String>,
    find: impl Fn(&str) -> Option<&'a T>,
) -> Outcome<Vec<&'a T>> {
    let (mut line, mut last) = (vec![item], item);
    while let Some(name) = base_name(last) {
        last = find(name).ok_or_else(|| format!("`{name}`, from which something is derived, is missing"))?;
        line.push(last);
        if line.len() > MAX_SVD_DEPTH {
            return Err(format!("`{name}` is derived from itself"));
        }
    }
    Ok(line)
}

/// The size and access, each from the first of `levels` that states it.
fn inherited<'a>(levels: impl IntoIterator<Item = &'a RegisterProperties>) -> RegisterProperties {
    levels.into_iter().fold(RegisterProperties::new(), |own, outer| {
        own.size(own.size.or(outer.size)).access(own.access.or(outer.access))
    })
}

fn tidy(description: Option<&String>) -> Option<String> {
    description.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn add(base: u32, offset: u32) -> Outcome<u32> {
    base.checked_add(offset).ok_or_else(|| "an address has over 32 bits".to_owned())
}

impl<'a> Flattener<'a> {
    /// The name and offset of each element.
    fn elements<T>(&mut self, item: &MaybeArray<T>, name: &str) -> Outcome<Vec<(String, u32)>> {
        let count = if let MaybeArray::Array(_, array) = item { array.dim as usize } else { 1 };
        self.budget = self
            .budget
            .checked_sub(count)
            .ok_or_else(|| format!("the file has over {MAX_SVD_ITEMS} registers and fields"))?;
        let MaybeArray::Array(_, array) = item else { return Ok(vec![(name.to_owned(), 0)]) };
        let element = |position: u32| {
            let listed = array.dim_index.as_ref().and_then(|indices| indices.get(position as usize));
            let index = listed.map_or_else(|| position.to_string(), |index| index.trim().to_owned());
            let offset = position.checked_mul(array.dim_increment).ok_or_else(|| format!("{name} is too long"))?;
            Ok((name.replace("%s", &index), offset))
        };
        (0..array.dim).map(element).collect()
    }

    fn peripheral(&mut self, peripheral: &'a svd::Peripheral) -> Outcome<Vec<Peripheral>> {
        let line = self.peripheral_lineage(peripheral)?;
        let levels = line.iter().map(|one| &one.default_register_properties);
        let properties = inherited(levels.chain([&self.device.default_register_properties]));
        let base = u32::try_from(peripheral.base_address).map_err(|cause| cause.to_string())?;
        let mut all = Vec::new();
        for (name, offset) in self.elements(peripheral, &peripheral.name)? {
            let mut registers: Vec<Register> = Vec::new();
            for children in line.iter().rev().filter_map(|one| one.registers.as_deref()) {
                let mut own = Vec::new();
                self.scope(&Scope { children, prefix: String::new(), offset: 0, properties, depth: 0 }, &mut own)?;
                registers.retain(|inherited| !own.iter().any(|register| register.name == inherited.name));
                registers.append(&mut own);
            }
            registers.sort_by_key(|register| register.offset);
            let size = registers.last().map_or(Ok(0), |last| add(last.offset, 4))?;
            let instance = Instance { name, address: add(base, offset)?, size, ..Instance::default() };
            add(instance.address, size)?;
            let description = tidy(line.iter().find_map(|one| one.description.as_ref()));
            all.push(Peripheral { instance, description, unpacked: OnceLock::from(registers) });
        }
        Ok(all)
    }

    fn peripheral_lineage(&self, peripheral: &'a PeripheralInfo) -> Outcome<Vec<&'a PeripheralInfo>> {
        let find = |name: &str| self.device.peripherals.iter().find(|one| one.name == name).map(|one| &**one);
        lineage(peripheral, |one| one.derived_from.as_ref(), find)
    }

    /// Finds a register or cluster by a name that is relative to its siblings, or by its full path.
    fn child(&self, siblings: &'a [RegisterCluster], path: &str) -> Option<&'a RegisterCluster> {
        let descend = |mut children: &'a [RegisterCluster], path: &str| {
            let mut found = None;
            for name in path.split('.') {
                found = Some(children.iter().find(|child| child.name() == name)?);
                children = if let Some(RegisterCluster::Cluster(cluster)) = found { &cluster.children } else { &[] };
            }
            found
        };
        descend(siblings, path).or_else(|| {
            let (peripheral, path) = path.split_once('.')?;
            let line =
                self.peripheral_lineage(self.device.peripherals.iter().find(|one| one.name == peripheral)?).ok()?;
            line.into_iter().find_map(|one| descend(one.registers.as_deref()?, path))
        })
    }

    fn register_at(&self, siblings: &'a [RegisterCluster], path: &str) -> Option<&'a RegisterInfo> {
        if let RegisterCluster::Register(register) = self.child(siblings, path)? { Some(register) } else { None }
    }

    fn scope(&mut self, scope: &Scope<'a>, registers: &mut Vec<Register>) -> Outcome<()> {
        if scope.depth > MAX_SVD_DEPTH {
            return Err("its clusters hold one another".into());
        }
        for child in scope.children {
            let cluster = match child {
                RegisterCluster::Register(register) => {
                    self.register(register, scope, registers)?;
                    continue;
                }
                RegisterCluster::Cluster(cluster) => cluster,
            };
            let line = lineage(
                &**cluster,
                |one| one.derived_from.as_ref(),
                |path| match self.child(scope.children, path)? {
                    RegisterCluster::Cluster(base) => Some(&**base),
                    RegisterCluster::Register(_) => None,
                },
            )?;
            let properties =
                inherited(line.iter().map(|one| &one.default_register_properties).chain([&scope.properties]));
            let children =
                line.iter().map(|one| &one.children[..]).find(|children| !children.is_empty()).unwrap_or_default();
            for (name, offset) in self.elements(cluster, &cluster.name)? {
                let offset = add(add(scope.offset, cluster.address_offset)?, offset)?;
                let prefix = format!("{}{name}.", scope.prefix);
                self.scope(&Scope { children, prefix, offset, properties, depth: scope.depth + 1 }, registers)?;
            }
        }
        Ok(())
    }

    fn register(
        &mut self,
        register: &'a svd::Register,
        scope: &Scope<'a>,
        registers: &mut Vec<Register>,
    ) -> Outcome<()> {
        let line =
            lineage(&**register, |one| one.derived_from.as_ref(), |path| self.register_at(scope.children, path))?;
        let properties = inherited(line.iter().map(|one| &one.properties).chain([&scope.properties]));
        let listed = line.iter().find_map(|one| one.fields.as_deref()).unwrap_or_default();
        let on_write = line.iter().find_map(|one| one.modified_write_values);
        let bits = properties.size.filter(|size| *size > 0).unwrap_or(32);
        let read_action =
            line.iter().any(|one| one.read_action.is_some()) || listed.iter().any(|one| one.read_action.is_some());
        // A field may be writable even where the file calls its register read-only.
        let writable_field = listed.iter().any(|field| field.access.is_some_and(svd::Access::can_write));
        let access = match properties.access {
            Some(svd::Access::ReadOnly) if !writable_field => Access::ReadOnly,
            Some(svd::Access::WriteOnly | svd::Access::WriteOnce) => Access::WriteOnly,
            _ => Access::ReadWrite,
        };
        for (name, offset) in self.elements(register, &register.name)? {
            // The 32-bit bus sees a 64-bit register as two.
            for (first_bit, suffix) in [(0, ""), (32, "_HIGH")].into_iter().filter(|(first_bit, _)| *first_bit < bits) {
                let name = format!("{}{name}{suffix}", scope.prefix);
                registers.push(Register {
                    aliases: vec![name.replace(['[', ']'], "")],
                    name,
                    offset: add(add(add(scope.offset, register.address_offset)?, offset)?, first_bit / 8)?,
                    bits: bits.min(32),
                    access,
                    fields: self.fields(listed, scope, on_write, first_bit)?,
                    changed_by_reading: read_action,
                    description: tidy(line.iter().find_map(|one| one.description.as_ref())),
                });
            }
        }
        Ok(())
    }

    fn fields(
        &mut self,
        listed: &'a [svd::Field],
        scope: &Scope<'a>,
        on_write: Option<ModifiedWriteValues>,
        first_bit: u32,
    ) -> Outcome<Vec<Field>> {
        let mut fields = Vec::new();
        for field in listed {
            let line = lineage(&**field, |one| one.derived_from.as_ref(), |path| self.field_at(listed, scope, path))?;
            let values =
                line.iter().map(|one| self.values(one, scope)).find(|values| !values.is_empty()).unwrap_or_default();
            let on_write = match line.iter().find_map(|one| one.modified_write_values).or(on_write) {
                _ if line.iter().find_map(|one| one.access) == Some(svd::Access::ReadOnly) => OnWrite::Nothing,
                None | Some(ModifiedWriteValues::Modify) => OnWrite::Stores,
                Some(ModifiedWriteValues::OneToClear) => OnWrite::OneClears,
                Some(ModifiedWriteValues::ZeroToClear) => OnWrite::ZeroClears,
                Some(ModifiedWriteValues::OneToSet | ModifiedWriteValues::OneToToggle) => OnWrite::OneActs,
                Some(_) => OnWrite::Unknown,
            };
            for (name, offset) in self.elements(field, &field.name)? {
                self.budget = self.budget.saturating_sub(values.len());
                let offset = field.bit_range.offset.saturating_add(offset).checked_sub(first_bit);
                let mask = offset.map_or(0, |offset| bit_mask(offset, field.bit_range.width));
                if mask != 0 && self.budget > 0 {
                    let description = tidy(line.iter().find_map(|one| one.description.as_ref()));
                    fields.push(Field {
                        name,
                        aliases: Vec::new(),
                        mask,
                        values: values.clone(),
                        on_write,
                        description,
                    });
                }
            }
        }
        fields.sort_by_key(|field| field.mask.trailing_zeros());
        Ok(fields)
    }

    fn field_at(&self, siblings: &'a [svd::Field], scope: &Scope<'a>, path: &str) -> Option<&'a FieldInfo> {
        let (fields, name) = match path.rsplit_once('.') {
            Some((register, name)) => (self.register_at(scope.children, register)?.fields.as_deref()?, name),
            None => (siblings, path),
        };
        fields.iter().find(|field| field.name == name).map(|field| &**field)
    }

    /// A field's enumerated values. The set for reading comes first, so that it names values that are read.
    fn values(&self, field: &'a FieldInfo, scope: &Scope<'a>) -> Vec<(String, u32)> {
        let base_of = |path: &str| {
            let (holder, name) = path.rsplit_once('.').unwrap_or(("", path));
            let nearby =
                scope.children.iter().filter_map(|child| self.register_at(std::slice::from_ref(child), child.name()));
            let nearby = nearby.flat_map(|register| register.fields.iter().flatten()).map(|field| &**field);
            let mut lists =
                self.field_at(&[], scope, holder).into_iter().chain(nearby).flat_map(|field| &field.enumerated_values);
            lists.find(|list| list.name.as_deref() == Some(name) && list.derived_from.is_none())
        };
        let mut lists: Vec<_> = field.enumerated_values.iter().collect();
        lists.sort_by_key(|list| list.usage == Some(Usage::Write));
        let lists = lists.into_iter().map(|list| list.derived_from.as_deref().and_then(base_of).unwrap_or(list));
        let named = lists.flat_map(|list| &list.values).filter_map(|one| Some((&one.name, one.value?)));
        named.flat_map(|(name, value)| matching(value).map(|value| (name.clone(), value))).take(MAX_SVD_ITEMS).collect()
    }
}

/// The values that fit a pattern whose upper 32 bits mark the bits that do not matter, up to 256 of them.
fn matching(pattern: u64) -> impl Iterator<Item = u32> {
    let (free, fixed) = ((pattern >> 32) as u32, pattern as u32);
    let next = move |bits: &u32| Some(bits.wrapping_sub(free) & free).filter(|next| *next != 0);
    std::iter::successors(Some(0), next).take(256).map(move |bits| fixed | bits)
}
