//! Fetches the model's files from Hugging Face, once.

use std::path::PathBuf;

use ureq::tls::{RootCerts, TlsConfig};

use crate::Result;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// A folder in the user's cache that holds `files`.
pub fn folder_with(files: &[&str]) -> Result<PathBuf> {
    let folder =
        dirs::cache_dir().ok_or("there is no cache folder: give one with --model")?.join("tilewright").join(MODEL);
    std::fs::create_dir_all(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    // The system's certificates, so that this works behind a company's proxy.
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = ureq::Agent::config_builder().tls_config(tls).build().new_agent();

    for file in files.iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{}/{MODEL}/resolve/main/{file}", hub.trim_end_matches('/'));
        eprintln!("downloading {url} to {}", folder.display());
        let fetch = || -> Result<()> {
            // Under another name until it is whole.
            let mut partial = tempfile::NamedTempFile::new_in(&folder)?;
            std::io::copy(&mut agent.get(&url).call()?.body_mut().as_reader(), &mut partial)?;
            partial.persist(folder.join(file))?;
            Ok(())
        };
        fetch().map_err(|error| format!("downloading {url}: {error}"))?;
    }
    Ok(folder)
}
