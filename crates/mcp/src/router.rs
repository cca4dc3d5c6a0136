//! Routes a call to its tool, and simplifies schemas so that every host accepts them.

use std::sync::Arc;

use rmcp::handler::server::tool::{ToolCallContext, ToolRouter};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::Value;

use crate::arguments;
use crate::daemon::Daemon;

pub fn server_config() -> ServerConfig {
    ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(Implementation::new("memoryd", env!("CARGO_PKG_VERSION")))
}

/// Some hosts reject a list of types, null in an enum, and formats such as `uint64`. An optional argument
/// is told apart only by its absence from `required`.
fn simplify(schema: &mut JsonObject) {
    schema.retain(|keyword, _| !["$schema", "format"].contains(&keyword.as_str()));
    if let Some(Value::Array(types)) = schema.get("type") {
        let plain = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
        schema.insert("type".into(), plain);
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if let Some(Value::Object(items)) = schema.get_mut("items") {
        simplify(items);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().filter_map(Value::as_object_mut).for_each(simplify);
    }
}

pub fn with_plain_schemas<S>(mut router: ToolRouter<S>) -> ToolRouter<S> {
    for tool in router.map.values_mut().map(|route| &mut route.attr) {
        for schema in [&mut tool.input_schema].into_iter().chain(&mut tool.output_schema) {
            simplify(Arc::make_mut(schema));
        }
    }
    router
}

pub async fn call<S: Send + Sync + 'static>(
    server: &S,
    router: &ToolRouter<S>,
    daemon: &Daemon,
    mut request: CallToolRequestParams,
    context: RequestContext<RoleServer>,
) -> Result<CallToolResponse, ErrorData> {
    if let Some(host) = context.client_info() {
        daemon.set_host_name(&host.name);
    }
    if let Some(tool) = router.get(&request.name) {
        match arguments::fit(request.arguments.take().unwrap_or_default(), &tool.input_schema) {
            Ok(fitted) => request.arguments = Some(fitted),
            Err(problem) => return Ok(CallToolResult::error(vec![ContentBlock::text(problem)]).into()),
        }
    }
    router.call(ToolCallContext::new(server, request, context)).await
}
