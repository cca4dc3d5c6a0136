//! The rules that a write to the discovery tier must pass.

mod cost;

use std::collections::BTreeMap;

use foldhash::HashMap;
use jsonschema::{PatternOptions, Validator};
use memoryd_protocol::{
    Code, Content, DEFAULT_CONFIDENCE, DiscoveryRules, Error, Name, Packed, Result, Tier,
};
use serde_json::Value;

use self::cost::{MAX_DEPTH, SchemaGraph, TooCostly};

/// The largest value that is checked against a schema. Checking builds a tree many times its size.
const CHECKED_VALUE_BYTES: usize = 1 << 20;

/// The most steps for checking one value, and for examining all of a user's schemas.
const MAX_STEPS: usize = 10_000_000;
/// Finding where a value fails keeps an error for each branch, so it is done only up to this many steps.
const EXPLAINED_STEPS: usize = 200_000;
/// The RAM for all of a schema's compiled patterns, and for one of them.
const PATTERNS_BYTES: usize = 64 << 20;
const PATTERN_BYTES: usize = 10 << 20;
const MAX_BACKTRACKS: usize = 100_000;

struct Schema {
    validator: Validator,
    graph: SchemaGraph,
}

impl Schema {
    /// Returns what is wrong with a schema that cannot be used. Its steps are taken from `steps_left`.
    fn compile(source: &Value, steps_left: &mut usize) -> Result<Self, String> {
        let Some(graph) = SchemaGraph::new(source) else {
            return Err(
                "is not a JSON Schema: it has a `$ref`, `$id` or `$schema` that cannot be resolved".into()
            );
        };
        let Ok(steps) = graph.least_steps(*steps_left) else {
            // Later schemas get less, so that many costly ones take little longer than one.
            *steps_left /= 2;
            return Err(format!("is too costly: {}", too_costly()));
        };
        *steps_left -= steps;
        let bytes = PATTERN_BYTES.min(PATTERNS_BYTES / graph.patterns.max(1));
        let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS).size_limit(bytes);
        match jsonschema::options().with_pattern_options(patterns).build(source) {
            Ok(validator) => Ok(Self { validator, graph }),
            Err(error) => Err(format!("is not a JSON Schema: {:.300}", error.to_string())),
        }
    }

    fn check(&self, value: &Value) -> Result<(), String> {
        let steps = self.graph.steps_for(value, MAX_STEPS).map_err(|TooCostly| too_costly())?;
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let error = (steps <= EXPLAINED_STEPS).then(|| self.validator.validate(value).err()).flatten();
        let explained = error.map(|error| format!("at \"{}\", {}", error.instance_path(), error.masked()));
        Err(explained.unwrap_or_else(|| "it does not match the schema".into()))
    }
}

fn too_costly() -> String {
    format!(
        "checking a value could take more than {MAX_STEPS} steps or nest more than {MAX_DEPTH} subschemas; \
         use a schema with fewer nested alternatives and references"
    )
}

pub struct Rules {
    min_confidence: f64,
    categories: Vec<Name>,
    /// Each category's schema, or what is wrong with it. In that case the category accepts nothing.
    schemas: HashMap<Name, Result<Schema, String>>,
}

fn rejected(problem: String) -> Error {
    Error::new(Code::Rejected, problem)
}

impl Rules {
    /// A schema may refer only to itself, so nothing is fetched.
    ///
    /// A schema that cannot be used is no error here, because a store or a backup may already hold one.
    pub fn new(rules: &DiscoveryRules) -> Result<Self> {
        let not_json = |_| Error::invalid("`schemas` must map each category to a JSON Schema");
        let sources: BTreeMap<String, Value> = rules
            .schemas
            .as_ref()
            .map(|schemas| schemas.to())
            .transpose()
            .map_err(not_json)?
            .unwrap_or_default();
        let mut schemas = HashMap::default();
        let mut steps_left = MAX_STEPS;
        for (category, source) in sources {
            let schema = Schema::compile(&source, &mut steps_left);
            schemas.insert(category.as_str().into(), schema);
        }
        Ok(Self { min_confidence: rules.min_confidence, categories: rules.categories.clone(), schemas })
    }

    /// Fails if any schema cannot be used.
    pub fn check_schemas(&self) -> Result<()> {
        let mut faults =
            self.schemas.iter().filter_map(|(category, it)| Some((category, it.as_ref().err()?)));
        faults.next().map_or(Ok(()), |(category, fault)| {
            Err(Error::invalid(fault.clone()).in_field(category).in_field("schemas"))
        })
    }

    pub fn check(&self, tier: Tier, content: &Content) -> Result<()> {
        if tier != Tier::Discovery {
            return Ok(());
        }
        let confidence = content.confidence.unwrap_or(DEFAULT_CONFIDENCE);
        if confidence < self.min_confidence {
            return Err(rejected(format!(
                "`confidence` is {confidence}, below the rule `min_confidence` of {}",
                self.min_confidence
            )));
        }
        let category = content.category.as_ref();
        if !self.categories.is_empty() && !category.is_some_and(|category| self.categories.contains(category))
        {
            let allowed = self.categories.iter().map(|name| &**name).collect::<Vec<_>>().join(", ");
            return Err(rejected(format!("`category` must be one of the rule `categories`: {allowed:.500}")));
        }
        let Some((category, schema)) = category.and_then(|category| self.schemas.get_key_value(category))
        else {
            return Ok(());
        };
        let fails = |why: String| {
            rejected(format!("`value` fails the rule `schemas` for category {:?}: {why:.500}", &**category))
        };
        let schema = schema.as_ref().map_err(|fault| fails(format!("the saved schema {fault}")))?;
        if content.value.as_ref().is_some_and(|value| value.size() > CHECKED_VALUE_BYTES) {
            return Err(fails(format!("a value above {CHECKED_VALUE_BYTES} bytes cannot be checked")));
        }
        let value = content
            .value
            .as_ref()
            .map(Packed::to::<Value>)
            .transpose()
            .map_err(|_| fails("it holds data that JSON cannot represent".into()))?;
        schema.check(&value.unwrap_or_default()).map_err(fails)
    }
}
