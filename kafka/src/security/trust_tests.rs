//! Tests that librdkafka trusts what Java would, against a TLS server on the loopback interface.

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::extension::BasicConstraints;
use openssl::x509::{X509, X509Name};
use rdkafka::ClientConfig;
use rdkafka::producer::BaseProducer;

use super::ClientSecurity;

/// A certificate, with its private key.
struct Certified {
    key: PKey<Private>,
    certificate: X509,
}

/// Makes a certificate. Without an `issuer`, it is a root.
fn certified(name: &str, issuer: Option<&Certified>) -> Certified {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let mut subject = X509Name::builder().unwrap();
    subject.append_entry_by_text("CN", name).unwrap();
    let subject = subject.build();
    let mut builder = X509::builder().unwrap();
    builder.set_version(2).unwrap();
    builder.set_subject_name(&subject).unwrap();
    builder.set_issuer_name(issuer.map_or(&subject, |it| it.certificate.subject_name())).unwrap();
    builder.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    builder.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    builder.set_pubkey(&key).unwrap();
    builder.append_extension(BasicConstraints::new().ca().build().unwrap()).unwrap();
    builder.sign(issuer.map_or(&key, |it| &it.key), MessageDigest::sha256()).unwrap();
    Certified { key, certificate: builder.build() }
}

/// Whether librdkafka, with only `trusted` in the truststore, finishes a handshake with `broker`.
fn shakes_hands(trusted: &Certified, broker: &Certified, issuer: &Certified) -> bool {
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
    acceptor.set_private_key(&broker.key).unwrap();
    acceptor.set_certificate(&broker.certificate).unwrap();
    acceptor.add_extra_chain_cert(issuer.certificate.clone()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (sender, outcome) = mpsc::channel();
    std::thread::spawn(move || {
        sender.send(acceptor.build().accept(listener.accept().unwrap().0).is_ok())
    });

    let pem = String::from_utf8(trusted.certificate.to_pem().unwrap()).unwrap();
    let properties = [
        ("security.protocol", "SSL"),
        ("ssl.endpoint.identification.algorithm", ""),
        ("ssl.truststore.certificates", &pem),
    ];
    let security =
        ClientSecurity::of(properties.map(|(a, b)| (a.into(), b.into())).into()).unwrap();
    let mut config: ClientConfig = security.for_librdkafka.iter().cloned().collect();
    let _producer: BaseProducer = config.set("bootstrap.servers", address).create().unwrap();
    outcome.recv_timeout(Duration::from_secs(60)).unwrap()
}

#[test]
fn an_intermediate_ca_is_trusted_without_its_root_and_its_sibling_is_not() {
    let root = certified("root", None);
    let intermediate = certified("intermediate", Some(&root));
    let sibling = certified("sibling", Some(&root));
    let broker = certified("broker", Some(&intermediate));
    assert!(shakes_hands(&root, &broker, &intermediate));
    assert!(shakes_hands(&intermediate, &broker, &intermediate));
    assert!(!shakes_hands(&sibling, &broker, &intermediate));
}
