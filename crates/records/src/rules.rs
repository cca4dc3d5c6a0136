//! The rules that a write to the discovery tier must pass.

use foldhash::HashMap;
use jsonschema::Validator;
use memoryd_protocol::{
    Code, Content, DEFAULT_CONFIDENCE, DiscoveryRules, Error, Name, Packed, Result, Tier,
};
use serde_json::Value;

/// The largest value that is checked against a schema. Checking builds a tree many times its size.
const CHECKED_VALUE_BYTES: usize = 1 << 20;

pub struct Rules {
    min_confidence: f64,
    categories: Vec<Name>,
    schemas: HashMap<Name, Validator>,
}

fn rejected(problem: String) -> Error {
    Error::new(Code::Rejected, problem)
}

impl Rules {
    /// A schema may refer only to itself, so nothing is fetched.
    pub fn new(rules: &DiscoveryRules) -> Result<Self> {
        let not_json = |_| Error::invalid("`schemas` must map each category to a JSON Schema");
        let sources: HashMap<String, Value> = rules
            .schemas
            .as_ref()
            .map(|schemas| schemas.to())
            .transpose()
            .map_err(not_json)?
            .unwrap_or_default();
        let mut schemas = HashMap::default();
        for (category, source) in sources {
            let faulty = |error| {
                Error::invalid(format!("is not a JSON Schema: {:.300}", format!("{error}")))
                    .in_field(&category)
                    .in_field("schemas")
            };
            schemas.insert(category.as_str().into(), jsonschema::validator_for(&source).map_err(faulty)?);
        }
        Ok(Self { min_confidence: rules.min_confidence, categories: rules.categories.clone(), schemas })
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
        if content.value.as_ref().is_some_and(|value| value.size() > CHECKED_VALUE_BYTES) {
            return Err(fails(format!("a value above {CHECKED_VALUE_BYTES} bytes cannot be checked")));
        }
        let value = content
            .value
            .as_ref()
            .map(Packed::to::<Value>)
            .transpose()
            .map_err(|_| fails("it holds data that JSON cannot represent".into()))?;
        schema
            .validate(&value.unwrap_or_default())
            .map_err(|error| fails(format!("at \"{}\", {}", error.instance_path(), error.masked())))
    }
}
