//! Counts the steps that checking a value against a JSON Schema may take, before the check begins.
//!
//! References let a small schema need exponential time, or more stack than a thread has, and the validator
//! cannot be interrupted. The count assumes that no branch is skipped, and stops as soon as it is too high.

use foldhash::HashMap;
use jsonschema::{Draft, Registry, uri};
use serde_json::{Map, Value};

/// The most subschemas that may be applied within one another.
pub const MAX_DEPTH: usize = 512;
/// Reading this many bytes of a text counts as one step.
const STEP_BYTES: usize = 16;
/// The steps of one match of a pattern that needs backtracking.
const BACKTRACKING_STEPS: usize = 1000;

/// The check would take too many steps, or nest too deeply.
pub struct TooCostly;

/// The part of a value that a subschema is applied to.
enum Target {
    Itself,
    EachMember,
    /// The members that `properties` does not name.
    OtherMembers,
    EachName,
    EachItem,
    Item(usize),
}

#[derive(Default)]
struct Subschema {
    /// The steps of its own keywords.
    steps: usize,
    /// The number of times that it reads a text.
    text_passes: usize,
    /// The `unevaluated` keywords apply the other keywords a second time.
    is_applied_twice: bool,
    properties: HashMap<String, usize>,
    children: Vec<(Target, usize)>,
}

/// A schema's subschemas, with every reference resolved. The root comes first.
pub struct SchemaGraph {
    subschemas: Vec<Subschema>,
    pub patterns: usize,
}

fn size_of_value(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(size_of_value).sum(),
        Value::Object(members) => members.values().map(size_of_value).sum(),
        Value::String(text) => text.len() / STEP_BYTES,
        _ => 0,
    }
}

/// Returns the subschemas that a keyword applies. Those of `properties` and of references are not included.
fn applied_by<'a>(keyword: &str, value: &'a Value) -> Vec<(Target, &'a Value)> {
    let members = || value.as_object().into_iter().flat_map(Map::values);
    match (keyword, value) {
        ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => {
            all.iter().map(|it| (Target::Itself, it)).collect()
        }
        ("not" | "if" | "then" | "else", _) => vec![(Target::Itself, value)],
        ("dependentSchemas" | "dependencies", _) => members().map(|it| (Target::Itself, it)).collect(),
        ("patternProperties", _) => members().map(|it| (Target::EachMember, it)).collect(),
        ("additionalProperties" | "unevaluatedProperties", _) => vec![(Target::OtherMembers, value)],
        ("propertyNames", _) => vec![(Target::EachName, value)],
        ("items" | "prefixItems", Value::Array(all)) => (0..).map(Target::Item).zip(all).collect(),
        ("items" | "additionalItems" | "unevaluatedItems" | "contains", _) => vec![(Target::EachItem, value)],
        _ => Vec::new(),
    }
}

fn patterns_of(schema: &Value) -> impl Iterator<Item = &str> {
    let of_names = schema["patternProperties"].as_object().into_iter().flat_map(Map::keys);
    of_names.map(String::as_str).chain(schema["pattern"].as_str())
}

fn needs_backtracking(pattern: &str) -> bool {
    let is_back_reference = |rest: &str| rest.starts_with(|c: char| c == 'k' || c.is_ascii_digit());
    pattern.replace("(?:", "").contains("(?") || pattern.split('\\').skip(1).any(is_back_reference)
}

impl Subschema {
    fn without_children(schema: &Value) -> Self {
        let has = |keyword: &&str| schema.get(keyword).is_some();
        let compared =
            ["enum", "const", "required", "dependentRequired"].iter().filter_map(|it| schema.get(it));
        let backtracking = patterns_of(schema).filter(|pattern| needs_backtracking(pattern)).count();
        Self {
            steps: 1
                + compared.map(size_of_value).sum::<usize>() / STEP_BYTES
                + backtracking * BACKTRACKING_STEPS,
            text_passes: ["pattern", "format", "minLength", "maxLength"].into_iter().filter(has).count(),
            is_applied_twice: ["unevaluatedProperties", "unevaluatedItems"].iter().any(has),
            ..Self::default()
        }
    }
}

impl SchemaGraph {
    /// Returns `None` if the schema refers to another document.
    pub fn new(root: &Value) -> Option<Self> {
        let draft = Draft::default().detect(root);
        let resource = draft.create_resource_ref(root);
        let base = uri::from_str(resource.id().unwrap_or("json-schema:///")).ok()?;
        let builder = Registry::new().add(base.as_str(), resource).ok()?.draft(draft);
        let registry =
            builder.retrieve_known_draft_meta_schemas(true).skip_ignored_conditionals().prepare().ok()?;

        let mut graph = Self { subschemas: Vec::new(), patterns: 0 };
        let mut found = vec![(root, registry.resolver(base), draft)];
        let mut positions = HashMap::from_iter([(std::ptr::from_ref(root), 0)]);
        while let Some((schema, resolver, draft)) = found.get(graph.subschemas.len()).cloned() {
            let mut position_of = |entry: (_, _, _)| {
                *positions.entry(std::ptr::from_ref::<Value>(entry.0)).or_insert_with(|| {
                    found.push(entry);
                    found.len() - 1
                })
            };
            let nested = |child| {
                let draft = draft.detect(child);
                let inner = resolver.in_subresource(draft.create_resource_ref(child));
                (child, inner.unwrap_or_else(|_| resolver.clone()), draft)
            };
            let mut subschema = Subschema::without_children(schema);
            for (keyword, value) in schema.as_object().into_iter().flatten() {
                let referenced = match (keyword.as_str(), value.as_str()) {
                    ("$ref", Some(reference)) => resolver.lookup(reference).ok(),
                    ("$dynamicRef", Some(reference)) => resolver.lookup_dynamic_ref(reference).ok(),
                    ("$recursiveRef", _) => resolver.lookup_recursive_ref().ok(),
                    _ => None,
                };
                if let Some(referenced) = referenced {
                    subschema.children.push((Target::Itself, position_of(referenced.into_inner())));
                }
                for (target, child) in applied_by(keyword, value) {
                    subschema.children.push((target, position_of(nested(child))));
                }
            }
            for (name, child) in schema["properties"].as_object().into_iter().flatten() {
                subschema.properties.insert(name.clone(), position_of(nested(child)));
            }
            graph.patterns += patterns_of(schema).count();
            graph.subschemas.push(subschema);
        }
        Some(graph)
    }

    /// Returns the steps of applying each subschema once to a value with no parts.
    pub fn least_steps(&self, limit: usize) -> Result<usize, TooCostly> {
        let mut count = Count::new(self, limit);
        (0..self.subschemas.len()).try_for_each(|position| count.apply(position, &Value::Null, 0))?;
        Ok(count.steps)
    }

    pub fn steps_for(&self, value: &Value, limit: usize) -> Result<usize, TooCostly> {
        let mut count = Count::new(self, limit);
        count.apply(0, value, 0).map(|()| count.steps)
    }
}

struct Count<'a> {
    graph: &'a SchemaGraph,
    /// The value that each subschema is being applied to. The validator does not enter a cycle again.
    active: Vec<*const Value>,
    steps: usize,
    limit: usize,
}

impl<'a> Count<'a> {
    fn new(graph: &'a SchemaGraph, limit: usize) -> Self {
        Self { graph, active: vec![std::ptr::null(); graph.subschemas.len()], steps: 0, limit }
    }

    fn add(&mut self, steps: usize) -> Result<(), TooCostly> {
        self.steps += steps;
        if self.steps > self.limit { Err(TooCostly) } else { Ok(()) }
    }

    fn apply(&mut self, position: usize, value: &Value, depth: usize) -> Result<(), TooCostly> {
        let subschema = &self.graph.subschemas[position];
        let before = self.steps;
        self.add(
            subschema.steps
                + subschema.children.len()
                + match value {
                    Value::String(text) => subschema.text_passes * text.len() / STEP_BYTES,
                    Value::Array(items) => items.len(),
                    Value::Object(members) => members.len() * subschema.steps,
                    _ => 0,
                },
        )?;
        if depth > MAX_DEPTH {
            return Err(TooCostly);
        }
        let outer = std::mem::replace(&mut self.active[position], value);
        if !std::ptr::eq(outer, value) {
            self.apply_children(subschema, value, depth + 1)?;
        }
        self.active[position] = outer;
        self.add(if subschema.is_applied_twice { self.steps - before } else { 0 })
    }

    fn apply_children(
        &mut self,
        subschema: &Subschema,
        value: &Value,
        depth: usize,
    ) -> Result<(), TooCostly> {
        let members = || value.as_object().into_iter().flatten();
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        for (name, member) in members() {
            subschema.properties.get(name).map_or(Ok(()), |&child| self.apply(child, member, depth))?;
        }
        for (target, child) in &subschema.children {
            let mut apply = |part: &Value| self.apply(*child, part, depth);
            match target {
                Target::Itself => apply(value),
                Target::EachMember => members().try_for_each(|(_, member)| apply(member)),
                Target::OtherMembers => members()
                    .filter(|(name, _)| !subschema.properties.contains_key(*name))
                    .try_for_each(|(_, member)| apply(member)),
                Target::EachName => members().try_for_each(|(name, _)| apply(&name.as_str().into())),
                Target::EachItem => items.iter().try_for_each(apply),
                Target::Item(at) => items.get(*at).map_or(Ok(()), apply),
            }?;
        }
        Ok(())
    }
}
