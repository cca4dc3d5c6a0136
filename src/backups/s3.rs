//! A prefix in an S3 bucket.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{ObjectStore, RetryConfig};

/// Without one of these, the library would look for an instance's metadata service, and wait.
const CREDENTIAL_VARIABLES: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
];

#[derive(Clone)]
pub struct Bucket {
    pub store: Arc<dyn ObjectStore>,
    pub name: String,
    pub prefix: Path,
}

impl Bucket {
    pub fn open(name: &str, prefix: &str) -> Result<Self> {
        ensure!(
            CREDENTIAL_VARIABLES.iter().any(|name| std::env::var_os(name).is_some()),
            "S3 needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        let retries =
            RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(120), ..Default::default() };
        // Plain HTTP is used only where an endpoint asks for it, and carries only sealed bytes.
        let builder =
            AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retries).with_allow_http(true);
        Ok(Self { store: Arc::new(builder.build()?), name: name.into(), prefix: Path::parse(prefix)? })
    }

    pub fn path_of(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{name}", self.prefix))?)
    }
}
