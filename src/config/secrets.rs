//! Keys, passphrases and passwords. None of them is ever printed.

use std::fs::{self, DirBuilder, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::{Config, ServerConfig};
use crate::protocol::{SecretKey, VaultError, open_vault};

/// Where `unseenet-node` looks for its passphrase too.
pub const PASSPHRASE_VARIABLE: &str = "UNSEENET_NODE_PASSPHRASE";

const KEY_FILE: &str = "key";

#[derive(Clone, PartialEq, serde::Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Password(String);

impl Password {
    /// The text, for `AUTHINFO PASS`.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares hashes, so that the time taken says nothing about the password.
    pub fn matches(&self, attempt: &str) -> bool {
        Sha256::digest(&self.0) == Sha256::digest(attempt)
    }
}

impl TryFrom<toml::Value> for Password {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().filter(|text| !text.is_empty() && !text.contains(char::is_control));
        text.map(|text| Self(text.to_owned())).ok_or("a password is quoted text without control characters")
    }
}

impl std::fmt::Debug for Password {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Password(..)")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// The engine's key file is not a key.
    #[error("{} is not a key file; restore it, or delete it and give the new key to home and peers", .0.display())]
    NotAKey(PathBuf),
    /// Nobody can be asked for the passphrase.
    #[error("`key_vault` needs the node's passphrase: set {PASSPHRASE_VARIABLE} or `passphrase_file`")]
    NoPassphrase,
    #[error("cannot open {}: {cause}", path.display())]
    Vault { path: PathBuf, cause: VaultError },
}

fn about(path: &Path) -> impl FnOnce(io::Error) -> SecretError {
    move |cause| SecretError::File { path: path.into(), cause }
}

#[derive(Clone)]
pub struct Keys {
    pub engine: SecretKey,
    /// The one that peers know: the node's with `key_vault`, otherwise the engine's.
    pub identity: SecretKey,
}

impl Keys {
    /// For an engine that speaks to everybody with its own key.
    pub fn own(engine: SecretKey) -> Self {
        Self { identity: engine.clone(), engine }
    }

    /// Writes the engine's key to a data directory that has lost it. Returns whether that now holds this key.
    pub fn restore(&self, data_dir: &Path) -> Result<bool, SecretError> {
        Ok(keep_key(data_dir, &self.engine)?.public() == self.engine.public())
    }

    /// Reads the keys, which may ask for a passphrase on the terminal.
    pub fn load(config: &Config) -> Result<Self, SecretError> {
        let engine = engine_key(&config.data_dir)?;
        let identity = match config.server().and_then(|server| Some((server, server.key_vault.as_ref()?))) {
            Some((server, path)) => {
                let vault = fs::read(path).map_err(about(path))?;
                open_vault(&vault, &passphrase(server)?)
                    .map_err(|cause| SecretError::Vault { path: path.clone(), cause })?
            }
            None => engine.clone(),
        };
        Ok(Self { engine, identity })
    }
}

fn passphrase(server: &ServerConfig) -> Result<Zeroizing<String>, SecretError> {
    if let Some(path) = &server.passphrase_file {
        let text = Zeroizing::new(fs::read_to_string(path).map_err(about(path))?);
        Ok(text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default().to_owned().into())
    } else if let Ok(passphrase) = std::env::var(PASSPHRASE_VARIABLE) {
        Ok(passphrase.into())
    } else if io::stdin().is_terminal() {
        rpassword::prompt_password("Node passphrase: ").map(Into::into).map_err(|_| SecretError::NoPassphrase)
    } else {
        Err(SecretError::NoPassphrase)
    }
}

/// The engine's own key, made at first use. It has a file of its own, so that it outlives a damaged store.
pub fn engine_key(data_dir: &Path) -> Result<SecretKey, SecretError> {
    match existing_engine_key(data_dir)? {
        Some(key) => Ok(key),
        None => keep_key(data_dir, &SecretKey::from_seed(rand::random())),
    }
}

/// The same, unless it has yet to be made.
pub fn existing_engine_key(data_dir: &Path) -> Result<Option<SecretKey>, SecretError> {
    let path = data_dir.join(KEY_FILE);
    let text = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => Zeroizing::new(text.map_err(about(&path))?),
    };
    let seed = hex::FromHex::from_hex(text.trim_ascii()).map_err(|_| SecretError::NotAKey(path))?;
    Ok(Some(SecretKey::from_seed(seed)))
}

/// Stores `key` unless there is one. Returns the one that is stored.
fn keep_key(data_dir: &Path, key: &SecretKey) -> Result<SecretKey, SecretError> {
    let path = data_dir.join(KEY_FILE);
    if !path.exists() {
        create_key(data_dir, &path, key).map_err(about(&path))?;
    }
    existing_engine_key(data_dir)?.ok_or(SecretError::NotAKey(path))
}

fn create_key(data_dir: &Path, path: &Path, key: &SecretKey) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(data_dir)?;
    // Temporary files are private, and appear under their name whole or not at all.
    let mut file = tempfile::NamedTempFile::new_in(data_dir)?;
    writeln!(file, "{}", hex::encode(*key.seed()))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => File::open(data_dir)?.sync_all(),
    }
}
