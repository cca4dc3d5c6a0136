//! Fits the arguments that a host sends to a tool's schema.
//!
//! Hosts add arguments of their own, and models send numbers, booleans and lists as text. A value with one
//! clear meaning is accepted. Every error names its argument, so that the model can correct its call.

use memoryd_formats::parse_json;
use serde_json::{Map, Value};

type Object = Map<String, Value>;

/// Whether `given` is more likely a mistake for `real` than an argument that the host has added.
fn is_near_miss(given: &str, real: &str) -> bool {
    // Hosts mark their own fields with a leading underscore.
    if given.starts_with('_') {
        return false;
    }
    let [given, real] = [given, real].map(|name| name.to_lowercase().replace(['_', '-', ' '], ""));
    let max_edits = if real.len() <= 5 { 1 } else { 2 };
    let is_abbreviation = given.len() >= 3 && real.starts_with(&given);
    let is_close = || strsim::damerau_levenshtein(&given, &real) <= max_edits;
    is_abbreviation || (given.len() <= real.len() + max_edits && is_close())
}

/// Models fill an optional argument that they do not want with null or an empty text.
fn is_absent(value: &Value, schema: &Value) -> bool {
    let takes_any_text = schema["type"] == "string" && schema.get("enum").is_none();
    value.is_null()
        || (!takes_any_text && value.as_str().is_some_and(|text| ["", "null"].contains(&text.trim())))
}

fn whole_number(value: &Value) -> Option<Value> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then(|| (number as u64).into())
}

fn boolean(value: &Value) -> Option<Value> {
    match value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase()).as_str() {
        "true" | "1" => Some(true.into()),
        "false" | "0" => Some(false.into()),
        _ => None,
    }
}

/// A list may come as JSON in a text, and a list of one as its only item.
fn items(value: Value) -> Option<Vec<Value>> {
    match value {
        Value::Array(items) => Some(items),
        Value::String(text) => {
            let inside = text.trim_start().strip_prefix('[').map(str::trim_start);
            // A text such as "[draft] plan" is an item, and not a list that was cut off.
            if inside.is_some_and(|inside| inside.starts_with(['"', '\'', '{', ']'])) {
                serde_json::from_value(parse_json(&text).ok()?).ok()
            } else {
                Some(vec![text.into()])
            }
        }
        Value::Null => None,
        item => Some(vec![item]),
    }
}

fn fit_value(value: Value, schema: &Value, name: &str) -> Result<Value, String> {
    let must_be = |what: &str| format!("`{name}` must be {what}");
    if let Some(words) = schema["enum"].as_array() {
        let words = words.iter().filter_map(Value::as_str);
        let given = value.as_str().unwrap_or_default().trim();
        let word = words.clone().find(|word| word.eq_ignore_ascii_case(given));
        return word.map(Into::into).ok_or_else(|| must_be(&words.collect::<Vec<_>>().join(" or ")));
    }
    match (schema["type"].as_str().unwrap_or_default(), value) {
        ("integer", value) => {
            whole_number(&value).ok_or_else(|| must_be("a whole number that is not negative"))
        }
        ("boolean", value) => boolean(&value).ok_or_else(|| must_be("true or false")),
        ("string", text @ Value::String(_)) => Ok(text),
        ("string", scalar @ (Value::Number(_) | Value::Bool(_))) => Ok(scalar.to_string().into()),
        ("string", _) => Err(must_be("a text")),
        ("array", value) => {
            let items = items(value).ok_or_else(|| must_be("a list"))?.into_iter().enumerate();
            items
                .map(|(index, item)| fit_value(item, &schema["items"], &format!("{name}[{index}]")))
                .collect()
        }
        ("object", value) => {
            let value = value.as_str().and_then(|json| parse_json(json).ok()).unwrap_or(value);
            let (Value::Object(fields), Some(schema)) = (value, schema.as_object()) else {
                return Err(must_be("an object"));
            };
            fit_fields(fields, schema, &format!("{name}.")).map(Value::Object)
        }
        (_, value) => Ok(value),
    }
}

fn fit_fields(given: Object, schema: &Object, prefix: &str) -> Result<Object, String> {
    let no_properties = Object::new();
    let properties = schema.get("properties").and_then(Value::as_object).unwrap_or(&no_properties);
    let mut fitted = Object::new();
    for (name, value) in given {
        match properties.get(&name) {
            Some(property) if is_absent(&value, property) => {}
            Some(property) => {
                let value = fit_value(value, property, &format!("{prefix}{name}"))?;
                fitted.insert(name, value);
            }
            None => {
                if let Some(real) = properties.keys().find(|real| is_near_miss(&name, real)) {
                    return Err(format!("there is no argument `{prefix}{name}`; did you mean `{real}`?"));
                }
            }
        }
    }
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    match required.filter_map(Value::as_str).find(|name| !fitted.contains_key(*name)) {
        Some(missing) => Err(format!("`{prefix}{missing}` is missing")),
        None => Ok(fitted),
    }
}

/// Returns arguments that deserialise as the schema says, or the message for the model.
pub fn fit(given: Object, schema: &Object) -> Result<Object, String> {
    fit_fields(given, schema, "")
}
