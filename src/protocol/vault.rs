//! The file in which a node keeps its key under a passphrase (UN-RFC 0016 §9, 0007 §2).

use argon2::{Algorithm, Argon2, Params, Version};
use crypto_secretbox::{AeadInPlace, KeyInit, XSalsa20Poly1305};
use zeroize::Zeroizing;

use super::SecretKey;

// These limits are several times a node's default, but stop a damaged file from costing hours or all memory.
const MAX_PASSES: u32 = 16;
const MAX_MEMORY_KIB: u32 = 1024 * 1024;

/// Why a vault did not open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VaultError {
    /// The file has another length or does not begin as a vault does.
    #[error("the file is not a node key vault")]
    Format,
    /// The key derivation would cost too much, or its parameters are invalid.
    #[error("the vault asks for an unreasonable key derivation ({passes} passes over {memory_kib} KiB)")]
    Cost {
        /// Argon2 passes that the file asks for.
        passes: u32,
        /// Memory that the file asks for.
        memory_kib: u32,
    },
    /// The key derivation ran out of memory.
    #[error("there is not enough memory to open the vault")]
    OutOfMemory,
    /// Decryption failed.
    #[error("the passphrase is wrong, or the vault is damaged")]
    Passphrase,
}

/// Decrypts the contents of a `node_key.vault`. At a node's default cost this blocks for about a second.
pub fn open_vault(file: &[u8], passphrase: &str) -> Result<SecretKey, VaultError> {
    let vault = Vault::parse(file).ok_or(VaultError::Format)?;
    let key = vault.derive_key(passphrase)?;
    let mut seed = Zeroizing::new(*vault.sealed_seed);
    XSalsa20Poly1305::new((&*key).into())
        .decrypt_in_place_detached(vault.nonce.into(), &[], &mut *seed, vault.tag.into())
        .map_err(|_| VaultError::Passphrase)?;
    Ok(SecretKey::from_seed(*seed))
}

struct Vault<'a> {
    passes: u32,
    memory_kib: u32,
    salt: &'a [u8; 16],
    nonce: &'a [u8; 24],
    tag: &'a [u8; 16],
    sealed_seed: &'a [u8; 32],
}

impl<'a> Vault<'a> {
    fn parse(file: &'a [u8]) -> Option<Self> {
        let (passes, rest) = file.strip_prefix(b"UNSVAULT1")?.split_first_chunk()?;
        let (memory_kib, rest) = rest.split_first_chunk()?;
        let (salt, rest) = rest.split_first_chunk()?;
        let (nonce, rest) = rest.split_first_chunk()?;
        let (tag, rest) = rest.split_first_chunk()?;
        let (passes, memory_kib) = (u32::from_be_bytes(*passes), u32::from_be_bytes(*memory_kib));
        Some(Self { passes, memory_kib, salt, nonce, tag, sealed_seed: rest.try_into().ok()? })
    }

    fn derive_key(&self, passphrase: &str) -> Result<Zeroizing<[u8; 32]>, VaultError> {
        let Self { passes, memory_kib, .. } = *self;
        let unreasonable = VaultError::Cost { passes, memory_kib };
        if passes > MAX_PASSES || memory_kib > MAX_MEMORY_KIB {
            return Err(unreasonable);
        }
        let params = Params::new(memory_kib, passes, 1, None).map_err(|_| unreasonable)?;
        let mut key = Zeroizing::new([0; 32]);
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);
        match argon2.hash_password_into(passphrase.as_bytes(), self.salt, &mut *key) {
            Ok(()) => Ok(key),
            Err(argon2::Error::OutOfMemory) => Err(VaultError::OutOfMemory),
            Err(_) => Err(VaultError::Passphrase),
        }
    }
}
