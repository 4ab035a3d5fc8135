//! Flattens one of stm32-metapac's register blocks: arrays and nested blocks become plain registers and fields.

use crate::literal::Value;
use crate::model::{Access, Field, Register, bit_mask};
use crate::names::{Names, Position};
use crate::overlay;

pub fn flatten(ir: &Value, layout: &str, block: &str) -> Vec<Register> {
    let flattener = Flattener { ir, names: Names::for_layout(layout) };
    let mut registers = Vec::new();
    flattener.block(block, &Cluster::default(), &mut registers);
    overlay::correct(layout, &mut registers);
    registers
}

struct Flattener<'a> {
    ir: &'a Value<'a>,
    names: Names,
}

/// The nested block being flattened.
#[derive(Default)]
struct Cluster {
    /// `ST.`, for rules to match.
    path: String,
    /// `ST[5].`
    spelling: String,
    offset: u32,
    index: u32,
}

struct Element {
    index: u32,
    offset: u32,
    spelling: String,
}

impl Flattener<'_> {
    /// References are written `TIM_GP16` and definitions `TimGp16`.
    fn definition(&self, list: &str, name: &str) -> &Value<'_> {
        let plain = |name: &str| name.replace('_', "").to_uppercase();
        let found = self.ir.list(list).iter().find(|item| plain(&item.text("name")) == plain(name));
        found.unwrap_or_else(|| panic!("no {name} among the {list}"))
    }

    fn block(&self, name: &str, cluster: &Cluster, registers: &mut Vec<Register>) {
        for item in self.definition("blocks", name).list("items") {
            let inner = item.member("inner");
            let path = format!("{}{}", cluster.path, name_of(item));
            for element in elements(item) {
                let offset = cluster.offset + item.number::<u32>("byte_offset") + element.offset;
                let spelling = format!("{}{}", cluster.spelling, element.spelling);
                if let Some(block) = inner.optional("block") {
                    let (path, spelling) = (format!("{path}."), format!("{spelling}."));
                    self.block(block.as_text(), &Cluster { path, spelling, offset, index: element.index }, registers);
                    continue;
                }
                let at = Position { cluster: cluster.index, register: element.index, field: 0 };
                let (name, aliases) = self.names.spell(&path, None, at, spelling);
                let access = match inner.member("access").as_text() {
                    "Access::Read" => Access::ReadOnly,
                    "Access::Write" => Access::WriteOnly,
                    _ => Access::ReadWrite,
                };
                let fields = inner.optional("fieldset").map(|set| self.fields(set.as_text(), &path, at));
                let (bits, fields) = (inner.number("bit_size"), fields.unwrap_or_default());
                assert!(bits <= 32, "{name} is too wide");
                registers.push(Register { name, aliases, offset, bits, access, fields, ..Register::default() });
            }
        }
    }

    fn fields(&self, set: &str, register: &str, at: Position) -> Vec<Field> {
        let mut fields = Vec::new();
        for field in self.definition("fieldsets", set).list("fields") {
            let variants =
                field.optional("enumm").map(|name| self.definition("enums", name.as_text()).list("variants"));
            let values: Vec<_> =
                variants.unwrap_or_default().iter().map(|v| (v.text("name"), v.number("value"))).collect();
            for element in elements(field) {
                let at = Position { field: element.index, ..at };
                let (name, aliases) = self.names.spell(register, Some(&name_of(field)), at, element.spelling);
                let mask = mask_of(field) << element.offset;
                fields.push(Field { name, aliases, mask, values: values.clone(), ..Field::default() });
            }
        }
        fields
    }
}

/// Names that are Rust keywords carry a trailing underscore.
fn name_of(item: &Value) -> String {
    item.text("name").trim_end_matches('_').to_uppercase()
}

fn elements(item: &Value) -> Vec<Element> {
    let name = name_of(item);
    let Some(array) = item.optional("array") else { return vec![Element { index: 0, offset: 0, spelling: name }] };
    let offsets: Vec<u32> = match array.optional("offsets") {
        Some(offsets) => offsets.as_list().iter().map(Value::as_number).collect(),
        None => (0..array.number::<u32>("len")).map(|index| index * array.number::<u32>("stride")).collect(),
    };
    (0..).zip(offsets).map(|(index, offset)| Element { index, offset, spelling: format!("{name}[{index}]") }).collect()
}

fn mask_of(field: &Value) -> u32 {
    let offset = field.member("bit_offset");
    let Some(ranges) = offset.optional("ranges") else {
        return bit_mask(offset.number("offset"), field.number("bit_size"));
    };
    ranges.as_list().iter().fold(0, |mask, range| {
        let [low, high] = [0, 1].map(|end| range.as_list()[end].as_number());
        assert!(mask >> low == 0, "a mask cannot describe the bit order of {field:?}");
        mask | bit_mask(low, high - low + 1)
    })
}
