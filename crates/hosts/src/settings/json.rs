//! Edits a JSON document that may have comments. Every byte that is not part of the change stays as it is, and
//! removing what was added gives the same bytes back.

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::ast;
use jsonc_parser::common::{Range, Ranged};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, ParseResult, parse_to_ast};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Value, json};

const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Document {
    text: String,
    has_byte_order_mark: bool,
    pub value: Value,
}

/// An object or a list, by its place in the text.
struct Container {
    range: Range,
    /// Each member's name or index, with the whole member and its value alone.
    members: Vec<(String, Range, Range)>,
    /// The places of the commas between and after the members.
    commas: Vec<usize>,
}

fn parse(text: &str) -> Result<ParseResult<'_>> {
    // The hosts accept comments and trailing commas at most.
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let collect = CollectOptions { tokens: true, ..CollectOptions::default() };
    parse_to_ast(text, &collect, &options).context("it is not valid JSON")
}

fn members<'a, 'b>(value: &'b ast::Value<'a>) -> Vec<(String, Range, &'b ast::Value<'a>)> {
    match value {
        ast::Value::Object(object) => {
            object.properties.iter().map(|it| (it.name.as_str().into(), it.range(), &it.value)).collect()
        }
        ast::Value::Array(list) => {
            list.elements.iter().enumerate().map(|(index, it)| (index.to_string(), it.range(), it)).collect()
        }
        _ => Vec::new(),
    }
}

fn split_pointer(pointer: &str) -> (&str, &str) {
    pointer.rsplit_once('/').unwrap_or_default()
}

impl Document {
    /// A file with no value in it counts as an empty object.
    pub fn parse(text: &str) -> Result<Self> {
        let has_byte_order_mark = text.starts_with(BYTE_ORDER_MARK);
        let mut text = text.trim_start_matches(BYTE_ORDER_MARK).to_owned();
        let value = parse(&text)?.value.map(Value::from);
        if value.is_none() {
            text += if text.is_empty() || text.ends_with('\n') { "{}\n" } else { "\n{}\n" };
        }
        let value = value.unwrap_or_else(|| json!({}));
        ensure!(value.is_object(), "it is not a JSON object");
        Ok(Self { text, has_byte_order_mark, value })
    }

    pub fn into_text(self) -> String {
        self.has_byte_order_mark.then_some(BYTE_ORDER_MARK).into_iter().chain(self.text.chars()).collect()
    }

    fn container(&self, pointer: &str) -> Result<Container> {
        let ParseResult { value, tokens, .. } = parse(&self.text)?;
        let mut value = value.as_ref().context("it is empty")?;
        for name in pointer.split('/').skip(1) {
            // Of two members with one name, the hosts use the last.
            value = members(value)
                .into_iter()
                .rfind(|member| member.0 == name)
                .context("a setting is missing")?
                .2;
        }
        let range = value.range();
        let members: Vec<_> =
            members(value).into_iter().map(|(name, whole, it)| (name, whole, it.range())).collect();
        let is_between_members = |&at: &usize| {
            let next = members.partition_point(|(_, whole, _)| whole.start <= at);
            next > 0 && members[next - 1].1.end <= at && at < range.end
        };
        let commas =
            tokens.into_iter().flatten().filter(|it| it.token == Token::Comma).map(|it| it.range.start);
        let commas = commas.filter(is_between_members).collect();
        Ok(Container { range, members, commas })
    }

    fn reparse(&mut self) -> Result<()> {
        self.value = parse(&self.text)?.value.map(Value::from).unwrap_or_default();
        Ok(())
    }

    fn indent_at(&self, at: usize) -> &str {
        let line = self.text[..at].rsplit('\n').next().unwrap_or_default();
        &line[..line.len() - line.trim_start().len()]
    }

    fn line_end(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    /// Returns one level of the document's indentation.
    fn indent_unit(&self) -> Result<String> {
        let first = self.container("")?.members.first().map(|(_, whole, _)| self.indent_at(whole.start));
        Ok(first.filter(|indent| !indent.is_empty()).unwrap_or("  ").into())
    }

    /// Formats a value for a line that starts with `indent`.
    fn pretty(&self, value: &Value, indent: &str) -> Result<String> {
        let (mut bytes, unit) = (Vec::new(), self.indent_unit()?);
        let formatter = PrettyFormatter::with_indent(unit.as_bytes());
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))?;
        Ok(String::from_utf8(bytes)?.replace('\n', &format!("{}{indent}", self.line_end())))
    }

    fn append(&mut self, pointer: &str, label: &str, value: &Value) -> Result<()> {
        let Container { range, members, commas } = self.container(pointer)?;
        let inside = &self.text[range.start + 1..range.end - 1];
        let (end, line_end) = (range.start + 1 + inside.trim_end().len(), self.line_end());
        let outer = self.indent_at(range.start).to_owned();
        let has_trailing_comma = !members.is_empty() && commas.len() == members.len();
        let comma = if has_trailing_comma { "," } else { "" };
        let added = if !members.is_empty() && !inside.contains('\n') {
            format!(" {label}{value}{comma}")
        } else {
            let of_last = members.last().map(|(_, whole, _)| self.indent_at(whole.start).to_owned());
            let indent = of_last.unwrap_or(outer.clone() + &self.indent_unit()?);
            let closing = if inside.contains('\n') { String::new() } else { format!("{line_end}{outer}") };
            format!("{line_end}{indent}{label}{}{comma}{closing}", self.pretty(value, &indent)?)
        };
        self.text.insert_str(end, &added);
        if let Some((_, last, _)) = members.last().filter(|_| !has_trailing_comma) {
            self.text.insert(last.end, ',');
        }
        self.reparse()
    }

    /// Sets a member of an object, and creates the objects around it where they are missing.
    pub fn set(&mut self, pointer: &str, value: &Value) -> Result<()> {
        let (parent, name) = split_pointer(pointer);
        match self.value.pointer(parent) {
            None => self.set(parent, &json!({name: value})),
            Some(Value::Object(object)) if !object.contains_key(name) => {
                self.append(parent, &format!("{}: ", json!(name)), value)
            }
            Some(Value::Object(_)) => {
                let members = self.container(parent)?.members;
                let (.., old) =
                    members.into_iter().rfind(|member| member.0 == name).context("a setting is missing")?;
                let new = self.pretty(value, self.indent_at(old.start))?;
                self.text.replace_range(old.start..old.end, &new);
                self.reparse()
            }
            Some(_) => bail!("`{}` is not an object", &parent[1..].replace('/', ".")),
        }
    }

    /// Adds an item at the end of a list, and creates the list if it is missing.
    pub fn push(&mut self, pointer: &str, item: &Value) -> Result<()> {
        match self.value.pointer(pointer) {
            None => self.set(pointer, &json!([item])),
            Some(Value::Array(_)) => self.append(pointer, "", item),
            Some(_) => bail!("`{}` is not a list", &pointer[1..].replace('/', ".")),
        }
    }

    pub fn remove(&mut self, pointer: &str) -> Result<()> {
        let (parent, name) = split_pointer(pointer);
        let Container { range, members, commas } = self.container(parent)?;
        let Some(index) = members.iter().rposition(|member| member.0 == name) else { return Ok(()) };
        let member = members[index].1;
        let mut cut = self.text[..member.start].trim_end().len()..member.end;
        // Without the line end, the rest of this line would become part of a comment on the line before.
        let ends_line =
            self.text[member.end..].trim_start_matches([',', ' ', '\t']).starts_with(['\r', '\n']);
        if !ends_line && self.text[cut.start..member.start].contains('\n') {
            cut.start = member.start;
        }
        let comma = commas.get(index).or(commas.last()).map(|&at| at..at + 1);
        let mut cuts: Vec<_> = comma.into_iter().chain([cut]).collect();
        cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
        let removed: usize = cuts.iter().map(ExactSizeIterator::len).sum();
        cuts.into_iter().for_each(|cut| self.text.replace_range(cut, ""));
        let inside = range.start + 1..range.end - 1 - removed;
        if self.text[inside.clone()].trim().is_empty() {
            self.text.replace_range(inside, "");
        }
        self.reparse()
    }

    /// Removes an object or a list if nothing is left in it.
    pub fn remove_if_empty(&mut self, pointer: &str) -> Result<()> {
        let is_empty =
            self.value.pointer(pointer).is_some_and(|value| *value == json!({}) || *value == json!([]));
        if is_empty { self.remove(pointer) } else { Ok(()) }
    }
}
