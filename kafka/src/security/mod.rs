//! TLS and SASL, from the properties file that Kafka's own tools take.
//!
//! Its values go to clients through memory or a pipe, and nowhere else. No message here has one.

mod connect;
mod stores;
#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "its server is a real one, on a thread")]
mod trust_tests;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use floodmark_system::{bad_input, secrets};
use openssl::ssl::{SslConnector, SslMethod};
use regex_lite::Regex;

use crate::config::properties_file;
use crate::config::user_settings::{STRAY_LINES, is_a_name};

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
const UNREAD: &str = "they are not among the properties of TLS and SASL that are read";

/// How clients log in to a cluster, in the forms that floodmark itself, librdkafka and the Java
/// client each take.
#[derive(Default)]
pub(crate) struct ClientSecurity {
    tls: Option<Tls>,
    sasl: Option<Sasl>,
    /// A copy of a truststore's certificates for librdkafka, which is removed when this is dropped.
    trust_anchors: Option<tempfile::TempPath>,
    pub(super) for_librdkafka: Vec<(String, String)>,
    pub(super) for_java: Vec<(String, String)>,
    /// The names of the file's other properties, each with the reason.
    pub(super) left_out: BTreeMap<String, String>,
}

/// The TLS settings of floodmark's own connections.
struct Tls {
    connector: SslConnector,
    checks_name: bool,
}

/// The SASL login of floodmark's own connections.
struct Sasl {
    mechanism: &'static str,
    user: String,
    password: String,
}

/// A client's properties while they are being read. Each one that is read moves from `unread` to
/// `read`.
struct PropertyReader {
    unread: BTreeMap<String, String>,
    read: Vec<(String, String)>,
}

impl PropertyReader {
    fn take(&mut self, name: &str) -> Option<String> {
        let mut value = self.unread.remove(name)?;
        if name.ends_with(".location") {
            // The path is made absolute, since a client program works in another folder.
            value = std::path::absolute(&value).map_or(value, |it| it.display().to_string());
        }
        if name.ends_with(".password") || name.ends_with(".key") {
            secrets::register(&value);
        }
        self.read.push((name.into(), value.clone()));
        Some(value)
    }
}

impl ClientSecurity {
    pub(super) fn read(path: &Path) -> Result<ClientSecurity> {
        let security =
            properties_file::read(path).map_err(anyhow::Error::msg).and_then(ClientSecurity::of);
        security.map_err(|error| bad_input(format!("{}: {error:#}", path.display())))
    }

    pub(super) fn of(unread: BTreeMap<String, String>) -> Result<ClientSecurity> {
        let mut file = PropertyReader { unread, read: Vec::new() };
        let mut security = ClientSecurity::default();
        let protocol =
            file.take("security.protocol").map_or("PLAINTEXT".into(), |it| it.to_uppercase());
        if !["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"].contains(&protocol.as_str()) {
            bail!("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL");
        }
        security.tell("security.protocol", &protocol);
        if protocol.ends_with("SSL") {
            security.read_tls(&mut file)?;
        }
        if protocol.starts_with("SASL") {
            security.read_sasl(&mut file)?;
        }
        let shown = |name: String| {
            if is_a_name(&name) || name == "acks" { name } else { STRAY_LINES.into() }
        };
        let left_out = file.unread.into_keys().map(|name| (shown(name), UNREAD.into())).collect();
        Ok(ClientSecurity { for_java: file.read, left_out, ..security })
    }

    fn tell(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.for_librdkafka.push((name.into(), String::from_utf8_lossy(value.as_ref()).into()));
    }

    fn read_tls(&mut self, file: &mut PropertyReader) -> Result<()> {
        let mut connector = SslConnector::builder(SslMethod::tls_client())?;
        if let Some(trusted) = stores::trusted(file).context("cannot read the truststore")? {
            if stores::has_every_issuer(&trusted) {
                self.tell("ssl.ca.pem", stores::to_pem(&trusted)?);
            } else {
                // librdkafka reads OpenSSL's marks of trust only from a file.
                let file = tempfile::NamedTempFile::new()?.into_temp_path();
                std::fs::write(&file, stores::to_trust_anchors(&trusted)?)?;
                self.tell("ssl.ca.location", file.as_os_str().as_encoded_bytes());
                self.trust_anchors = Some(file);
            }
            let mut store = openssl::x509::store::X509StoreBuilder::new()?;
            trusted.into_iter().try_for_each(|it| store.add_cert(it))?;
            // Java trusts each certificate in the store, whether or not it is a root.
            store.set_flags(openssl::x509::verify::X509VerifyFlags::PARTIAL_CHAIN)?;
            connector.set_cert_store(store.build());
        }
        if let Some((key, chain)) = stores::identity(file).context("cannot read the keystore")? {
            let key_pem = String::from_utf8(key.private_key_to_pem_pkcs8()?)?;
            secrets::register(&key_pem);
            self.tell("ssl.key.pem", key_pem);
            self.tell("ssl.certificate.pem", stores::to_pem(&chain)?);
            let (own, others) = chain.split_first().context("the keystore has no certificate")?;
            connector.set_certificate(own)?;
            others.iter().try_for_each(|it| connector.add_extra_chain_cert(it.clone()))?;
            connector
                .set_private_key(&key)
                .context("the keystore's key is not its certificate's")?;
        }
        let algorithm = "ssl.endpoint.identification.algorithm";
        let checks_name = file.take(algorithm).is_none_or(|it| !it.is_empty());
        self.tell(algorithm, if checks_name { "https" } else { "none" });
        self.tls = Some(Tls { connector: connector.build(), checks_name });
        Ok(())
    }

    fn read_sasl(&mut self, file: &mut PropertyReader) -> Result<()> {
        let named = file.take("sasl.mechanism").unwrap_or_default();
        let mechanism = MECHANISMS.into_iter().find(|it| it.eq_ignore_ascii_case(&named));
        let mechanism = mechanism
            .with_context(|| format!("sasl.mechanism must be one of {}", MECHANISMS.join(", ")))?;
        let mut options = jaas_options(&file.take("sasl.jaas.config").unwrap_or_default())?;
        let login = options.remove("username").zip(options.remove("password"));
        let (user, password) =
            login.context("sasl.jaas.config must have a username and a password")?;
        if !options.is_empty() {
            bail!("sasl.jaas.config may have only a username and a password");
        }
        secrets::register(&password);
        self.tell("sasl.mechanism", mechanism);
        self.tell("sasl.username", &user);
        self.tell("sasl.password", &password);
        self.sasl = Some(Sasl { mechanism, user, password });
        Ok(())
    }
}

/// Reads each `name=value` of a JAAS configuration. Within quotes, a backslash escapes the next
/// character.
fn jaas_options(text: &str) -> Result<BTreeMap<String, String>> {
    let option =
        Regex::new(r#"(\w+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s;"']+))"#)?;
    let escape = Regex::new(r"\\(.)")?;
    let pair = |found: regex_lite::Captures| {
        let value = (2..=4).find_map(|group| found.get(group))?;
        Some((found[1].to_owned(), escape.replace_all(value.as_str(), "$1").into_owned()))
    };
    Ok(option.captures_iter(text).filter_map(pair).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<ClientSecurity> {
        ClientSecurity::of(java_properties::read(text.as_bytes()).unwrap().into_iter().collect())
    }

    #[test]
    fn a_login_is_translated_and_the_rest_is_listed() {
        let jaas = r#"sasl.jaas.config=Module required username = 'a b' password="x\\"y=z;";"#;
        let text = format!(
            "security.protocol=sasl_plaintext\nsasl.mechanism=scram-sha-512\n{jaas}\nclient.id=me\nFAKE"
        );
        let security = read(&text).unwrap();
        let told: Vec<_> =
            security.for_librdkafka.iter().map(|(_, value)| value.as_str()).collect();
        assert_eq!(told, ["SASL_PLAINTEXT", "SCRAM-SHA-512", "a b", "x\"y=z;"]);
        assert_eq!(security.left_out.keys().collect::<Vec<_>>(), [STRAY_LINES, "client.id"]);
    }

    #[test]
    fn an_error_names_the_property_and_never_its_value() {
        let sasl = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config=M required";
        for (text, wanted) in [
            ("security.protocol=FAKE".into(), "security.protocol must be"),
            ("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=FAKE".into(), "SCRAM-SHA-512"),
            (format!("{sasl} password=FAKE;"), "must have a username"),
            (format!("{sasl} username=a password=FAKE tokenauth=true;"), "may have only"),
            ("security.protocol=SSL\nssl.truststore.certificates=FAKE".into(), "truststore"),
            ("security.protocol=SSL\nssl.keystore.key=FAKE".into(), "keystore"),
        ] {
            let error = format!("{:#}", read(&text).err().unwrap());
            assert!(error.contains(wanted) && !error.contains("FAKE"), "{error}");
        }
    }
}
