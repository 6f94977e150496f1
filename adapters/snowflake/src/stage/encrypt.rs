//! Encrypts a staged file as Snowflake expects. Each file has its own AES-CBC key, which is
//! encrypted with the stage's key and sent beside the file.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::U16;
use aes::cipher::{BlockCipherEncrypt, BlockModeEncrypt, KeyInit, KeyIvInit};
use aes::{Aes128, Aes192, Aes256};
use alluvia_plugin_sdk::serde_json::{Value as Json, json};
use alluvia_plugin_sdk::{Error, ErrorKind, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::rand::{SecureRandom, SystemRandom};
use serde::Deserialize;

use super::lacks;

const BLOCK: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Encryption {
    query_stage_master_key: String,
    query_id: String,
    smk_id: Json,
}

/// What Snowflake needs to decrypt a file. The key and the vector are in Base64.
pub(super) struct Envelope {
    pub wrapped_key: String,
    pub iv: String,
    /// Names the stage's key.
    pub description: String,
}

impl Encryption {
    /// Encrypts a file in place.
    pub(super) fn seal(&self, file: &mut Vec<u8>) -> Result<Envelope> {
        let master = BASE64_STANDARD.decode(&self.query_stage_master_key).unwrap_or_default();
        let (mut key, mut iv, random) = ([0; 32], [0; BLOCK], SystemRandom::new());
        let failed = |_| Error::new(ErrorKind::Internal, "the system gives no random numbers");
        random.fill(&mut key).and(random.fill(&mut iv)).map_err(failed)?;
        let wrapped_key = match master.len() {
            16 => seal::<Aes128>(&master, &key[..16], &iv, file),
            24 => seal::<Aes192>(&master, &key[..24], &iv, file),
            32 => seal::<Aes256>(&master, &key, &iv, file),
            _ => None,
        };
        let description = json!({
            "queryId": self.query_id,
            "smkId": self.smk_id.as_str().map_or_else(|| self.smk_id.to_string(), str::to_owned),
            "keySize": (master.len() * 8).to_string(),
        });
        Ok(Envelope {
            wrapped_key: BASE64_STANDARD
                .encode(wrapped_key.ok_or_else(|| lacks("encryption key"))?),
            iv: BASE64_STANDARD.encode(iv),
            description: description.to_string(),
        })
    }
}

/// Encrypts `file` under `key`, and gives `key` under `master`.
fn seal<C>(master: &[u8], key: &[u8], iv: &[u8], file: &mut Vec<u8>) -> Option<Vec<u8>>
where
    C: BlockCipherEncrypt<BlockSize = U16> + KeyInit,
{
    let length = file.len();
    file.resize(length + BLOCK - length % BLOCK, 0);
    cbc::Encryptor::<C>::new_from_slices(key, iv)
        .ok()?
        .encrypt_padded::<Pkcs7>(file, length)
        .ok()?;

    // The key is padded in the same way, and each block of it is encrypted by itself.
    let padding = BLOCK - key.len() % BLOCK;
    let mut wrapped = [key, &vec![padding as u8; padding]].concat();
    let master = C::new_from_slice(master).ok()?;
    for block in wrapped.as_chunks_mut::<BLOCK>().0 {
        master.encrypt_block(block.into());
    }
    Some(wrapped)
}

impl Envelope {
    /// The envelope in the form of Azure's client libraries, which Snowflake uses on Google too.
    pub(super) fn encryption_data(&self) -> String {
        let data = json!({
            "EncryptionMode": "FullBlob",
            "WrappedContentKey": {
                "KeyId": "symmKey1",
                "EncryptedKey": self.wrapped_key,
                "Algorithm": "AES_CBC_256",
            },
            "EncryptionAgent": {"Protocol": "1.0", "EncryptionAlgorithm": "AES_CBC_256"},
            "ContentEncryptionIV": self.iv,
            "KeyWrappingMetadata": {"EncryptionLibrary": "Java 5.3.0"},
        });
        data.to_string()
    }
}
