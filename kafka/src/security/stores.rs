//! Reads Java's truststores and keystores, in JKS, PKCS12 or PEM.

use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::x509::{X509, X509VerifyResult};

use super::PropertyReader;

const MAX_BYTES: u64 = 16 << 20;
const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const PEM_BEGIN: &str = "-----BEGIN ";
const PEM_LINE_BYTES: usize = 48;
/// The DER of OpenSSL's `X509_CERT_AUX` with one trusted use, `serverAuth` (1.3.6.1.5.5.7.3.1).
const TRUSTED_FOR_SERVERS: [u8; 14] = [0x30, 12, 0x30, 10, 6, 8, 0x2b, 6, 1, 5, 5, 7, 3, 1];

/// A client's private key, and its certificate chain.
type Identity = (PKey<Private>, Vec<X509>);

/// The content of a keystore or a truststore.
#[derive(Default)]
struct Store {
    key: Option<PKey<Private>>,
    /// The key's own certificate comes first.
    certificates: Vec<X509>,
}

pub(super) fn trusted(file: &mut PropertyReader) -> Result<Option<Vec<X509>>> {
    let inline = file.take("ssl.truststore.certificates");
    let Some(store) = open(file, "ssl.truststore", inline, None)? else { return Ok(None) };
    ensure!(!store.certificates.is_empty(), "it has no certificate");
    Ok(Some(store.certificates))
}

pub(super) fn identity(file: &mut PropertyReader) -> Result<Option<Identity>> {
    let chain = file.take("ssl.keystore.certificate.chain").unwrap_or_default();
    let inline = file.take("ssl.keystore.key").map(|key| format!("{key}\n{chain}"));
    let key_password = file.take("ssl.key.password");
    let Some(store) = open(file, "ssl.keystore", inline, Some(key_password))? else {
        return Ok(None);
    };
    Ok(Some((store.key.context("it has no private key")?, store.certificates)))
}

pub(super) fn to_pem(certificates: &[X509]) -> Result<Vec<u8>> {
    Ok(certificates.iter().map(|it| it.to_pem()).collect::<Result<Vec<_>, _>>()?.concat())
}

/// Whether every chain that reaches one of `certificates` goes on to a root among them.
pub(super) fn has_every_issuer(certificates: &[X509]) -> bool {
    let has_issuer =
        |subject| certificates.iter().any(|issuer| issuer.issued(subject) == X509VerifyResult::OK);
    certificates.iter().all(|certificate| has_issuer(certificate))
}

/// Writes certificates as `openssl x509 -addtrust serverAuth` does. OpenSSL ends a chain at such a
/// certificate even if it is no root, as Java does at any certificate of a truststore.
pub(super) fn to_trust_anchors(certificates: &[X509]) -> Result<String> {
    let mut pem = String::new();
    for certificate in certificates {
        let der = [certificate.to_der()?.as_slice(), &TRUSTED_FOR_SERVERS].concat();
        pem += "-----BEGIN TRUSTED CERTIFICATE-----\n";
        pem.extend(der.chunks(PEM_LINE_BYTES).map(|it| openssl::base64::encode_block(it) + "\n"));
        pem += "-----END TRUSTED CERTIFICATE-----\n";
    }
    Ok(pem)
}

/// Reads the store whose properties begin with `name`. With `key_password`, a private key is
/// wanted, which may have a password of its own. As in Java, the content says whether a file is JKS
/// or PKCS12.
fn open(
    file: &mut PropertyReader,
    name: &str,
    inline: Option<String>,
    key_password: Option<Option<String>>,
) -> Result<Option<Store>> {
    let [location, password, kind] =
        ["location", "password", "type"].map(|it| file.take(&format!("{name}.{it}")));
    let password = password.unwrap_or_default();
    ensure!(!password.contains('\0'), "{name}.password has a zero byte");
    let key_password = key_password.map(|own| own.unwrap_or(password.clone()));
    let mut bytes = Vec::new();
    match (inline, location) {
        (Some(text), _) => return read_pem(&text, key_password).map(Some),
        (None, None) => return Ok(None),
        (None, Some(path)) => std::fs::File::open(&path)
            .and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes))
            .context(path)?,
    };
    let store = if kind.is_some_and(|it| it.eq_ignore_ascii_case("PEM")) {
        read_pem(&String::from_utf8_lossy(&bytes), key_password)?
    } else if bytes.starts_with(&JKS_MAGIC) {
        read_jks(&bytes, &password, key_password)
            .with_context(|| format!("it is damaged, or {name}.password is wrong"))?
    } else {
        let archive = Pkcs12::from_der(&bytes)
            .map_err(|_| anyhow!("it is neither JKS nor PKCS12; for PEM, set {name}.type"))?;
        let parsed = archive.parse2(&password).map_err(|_| {
            anyhow!("{name}.password is wrong, or its cipher is one that OpenSSL has retired")
        })?;
        Store {
            key: parsed.pkey,
            certificates: parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect(),
        }
    };
    Ok(Some(store))
}

/// Reads PEM block by block. A properties file joins the lines of a value, which Kafka accepts and
/// OpenSSL does not.
fn read_pem(text: &str, key_password: Option<String>) -> Result<Store> {
    let mut store = Store::default();
    for block in text.split(PEM_BEGIN).skip(1) {
        let mut parts = block.split("-----");
        let (label, body) = parts.next().zip(parts.next()).context("a PEM block is cut off")?;
        let bytes = openssl::base64::decode_block(&body.split_whitespace().collect::<String>());
        let bytes = bytes.map_err(|_| anyhow!("a PEM block is damaged"))?;
        match (label, &key_password) {
            ("CERTIFICATE", _) => store.certificates.push(X509::from_der(&bytes)?),
            ("PRIVATE KEY", Some(_)) => store.key = Some(PKey::private_key_from_pkcs8(&bytes)?),
            ("ENCRYPTED PRIVATE KEY", Some(password)) => {
                ensure!(!password.contains('\0'), "ssl.key.password has a zero byte");
                let key = PKey::private_key_from_pkcs8_passphrase(&bytes, password.as_bytes());
                store.key = Some(key.map_err(|_| anyhow!("ssl.key.password is wrong"))?);
            }
            _ => {}
        }
    }
    Ok(store)
}

/// Returns `None` if a length in the file runs past its end. The `jks` crate would reserve that
/// much memory without checking.
fn jks_fits(mut rest: &[u8]) -> Option<()> {
    fn number(rest: &mut &[u8], width: usize) -> Option<usize> {
        Some(rest.split_off(..width)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }
    fn field(rest: &mut &[u8], width: usize) -> Option<()> {
        let length = number(rest, width)?;
        rest.split_off(..length).map(drop)
    }
    const PRIVATE_KEY: usize = 1;
    let rest = &mut rest;
    let _magic = number(rest, 4)?;
    let version = number(rest, 4)?;
    for _ in 0..number(rest, 4)? {
        let tag = number(rest, 4)?;
        // This is the alias.
        field(rest, 2)?;
        let _time = rest.split_off(..8)?;
        let chain = if tag == PRIVATE_KEY { field(rest, 4).and(number(rest, 4))? } else { 1 };
        for _ in 0..chain {
            if version > 1 {
                field(rest, 2)?;
            }
            field(rest, 4)?;
        }
    }
    Some(())
}

fn read_jks(bytes: &[u8], password: &str, key_password: Option<String>) -> Result<Store> {
    jks_fits(bytes).context("it ends too soon")?;
    let mut file = jks::KeyStore::new();
    let mut store = Store::default();
    match file.load(bytes, password.as_bytes()) {
        // Java reads a truststore without its password, and then skips this check.
        Err(jks::KeyStoreError::InvalidDigest) if password.is_empty() && key_password.is_none() => {
        }
        loaded => loaded?,
    }
    for alias in file.aliases() {
        let certificates = match &key_password {
            Some(password) if store.key.is_none() && file.is_private_key_entry(&alias) => {
                let entry = file
                    .get_private_key_entry(&alias, password.as_bytes())
                    .context("ssl.key.password is wrong")?;
                store.key = Some(PKey::private_key_from_pkcs8(&entry.private_key)?);
                entry.certificate_chain
            }
            Some(_) => continue,
            None => {
                Vec::from_iter(file.get_trusted_certificate_entry(&alias).map(|it| it.certificate))
            }
        };
        for certificate in certificates {
            store.certificates.push(X509::from_der(&certificate.content)?);
        }
    }
    Ok(store)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_that_is_damaged_reserves_no_memory() {
        let one = [0, 0, 0, 1];
        let no_name = [0; 10];
        let no_key = [0; 4];
        let file =
            [&JKS_MAGIC[..], &[0, 0, 0, 2], &one, &one, &no_name, &no_key, &[0xff; 4]].concat();
        assert_eq!(read_jks(&file, "", None).err().unwrap().to_string(), "it ends too soon");
    }
}
