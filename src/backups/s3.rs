//! A prefix in an S3 bucket.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig, StaticCredentialProvider};
use tokio::io::AsyncWriteExt;

use super::profile::{Profile, variable};

/// These variables override the profile. With neither, the library would wait for an instance's metadata
/// service.
const CREDENTIAL_VARIABLES: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
];
/// Each part is 10 MiB.
const CONCURRENT_PARTS: usize = 2;
/// The timeout of a request that moves no backup bytes. Such a request always comes first, so an unresponsive
/// server is found quickly.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The timeout of one part. Two concurrent parts need 0.1 Mbit/s to meet it.
const PART_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Clone)]
pub struct Bucket {
    calls: Arc<dyn ObjectStore>,
    transfers: Arc<dyn ObjectStore>,
    name: String,
    prefix: Path,
}

/// The library panics on a value that cannot be part of a header or a URL.
fn check_word(name: &str, value: Option<&str>) -> Result<()> {
    let is_word = value.is_none_or(|value| value.bytes().all(|byte| byte.is_ascii_graphic()));
    ensure!(is_word, "the AWS {name} has a space or a character that is not ASCII; check AWS_* and ~/.aws");
    Ok(())
}

fn configure() -> Result<AmazonS3Builder> {
    let (mut builder, profile) = (AmazonS3Builder::from_env(), Profile::read()?);
    if !CREDENTIAL_VARIABLES.into_iter().any(|name| variable(name).is_some()) {
        let credential = profile.credential()?.context(
            "S3 needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put a profile in ~/.aws",
        )?;
        check_word("access key id", Some(&credential.key_id))?;
        check_word("session token", credential.token.as_deref())?;
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
    }
    if let (None, Some(region)) =
        (builder.get_config_value(&AmazonS3ConfigKey::Region), profile.get("region"))
    {
        builder = builder.with_region(region);
    }
    if let (None, Some(url)) = (builder.get_config_value(&AmazonS3ConfigKey::Endpoint), profile.endpoint()) {
        builder = builder.with_endpoint(url);
    }
    for (name, key) in [
        ("access key id", AmazonS3ConfigKey::AccessKeyId),
        ("session token", AmazonS3ConfigKey::Token),
        ("region", AmazonS3ConfigKey::Region),
        ("endpoint", AmazonS3ConfigKey::Endpoint),
    ] {
        check_word(name, builder.get_config_value(&key).as_deref())?;
    }
    // Plain HTTP is used only if the endpoint's URL says so, and the backup's bytes are already encrypted.
    Ok(builder.with_allow_http(true))
}

impl Bucket {
    #[allow(deprecated, reason = "ring is the one crypto library that all the drivers can share")]
    pub fn open(name: &str, prefix: &str) -> Result<Self> {
        // reqwest needs a default crypto provider. This call fails only if one is already installed.
        rustls::crypto::ring::default_provider().install_default().ok();
        let builder = configure()?.with_bucket_name(name);
        let build = |time: Duration| {
            let retries = RetryConfig { max_retries: 5, retry_timeout: 4 * time, ..RetryConfig::default() };
            let timeout = variable("AWS_TIMEOUT").unwrap_or_else(|| format!("{}s", time.as_secs()));
            let builder =
                builder.clone().with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), timeout);
            builder.with_retry(retries).build().map(Arc::new)
        };
        Ok(Self {
            calls: build(CALL_TIMEOUT)?,
            transfers: build(PART_TIMEOUT)?,
            name: name.into(),
            prefix: Path::parse(prefix)?,
        })
    }

    fn path_of(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{name}", self.prefix))?)
    }

    pub fn url_of(&self, name: &str) -> String {
        let place = format!("{}/{}", self.name, self.prefix);
        format!("s3://{}/{name}", place.trim_end_matches('/'))
    }

    pub async fn names(&self) -> Result<Vec<String>> {
        let objects = self.calls.list_with_delimiter(Some(&self.prefix)).await?.objects;
        Ok(objects.iter().filter_map(|object| object.location.filename().map(String::from)).collect())
    }

    pub async fn size(&self, name: &str) -> Result<Option<u64>> {
        match self.calls.head(&self.path_of(name)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.size)),
        }
    }

    pub async fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        Ok(self.transfers.get_range(&self.path_of(name)?, range).await?.into())
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        Ok(self.calls.delete(&self.path_of(name)?).await?)
    }

    pub fn begin_upload(&self, name: &str) -> Result<ObjectUpload> {
        let writer = BufWriter::new(Arc::clone(&self.transfers), self.path_of(name)?);
        Ok(ObjectUpload(Box::new(writer.with_max_concurrency(CONCURRENT_PARTS))))
    }
}

pub struct ObjectUpload(Box<BufWriter>);

impl ObjectUpload {
    pub async fn add(&mut self, bytes: Vec<u8>) -> Result<()> {
        Ok(self.0.put(bytes.into()).await?)
    }

    pub async fn finish(mut self) -> Result<()> {
        Ok(self.0.shutdown().await?)
    }

    /// S3 charges for the parts of an upload until it is aborted.
    pub async fn abort(mut self) {
        self.0.abort().await.ok();
    }
}
