//! floodmark's own connections to a broker, with its TLS and SASL.

use floodmark_nemesis::Connection;
use std::pin::Pin;

use anyhow::{Context, Result, anyhow, bail};
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};
use tokio_openssl::SslStream;

use super::{ClientSecurity, Sasl, Tls};
use crate::protocol::connection::{BrokerConnection, TIMEOUT, within};

/// The most rounds that a SASL exchange may take. None of the mechanisms needs so many.
const MOST_ROUNDS: usize = 4;

impl ClientSecurity {
    /// Opens a session with the broker at `address`, over the connection that `dial` makes to it.
    pub(crate) async fn open(
        &self,
        address: &str,
        dial: impl Future<Output = Result<Connection>>,
    ) -> Result<BrokerConnection> {
        let open = async {
            let connection = match &self.tls {
                Some(tls) => tls.shake_hands(address, dial.await?).await?,
                None => dial.await?,
            };
            let mut broker = BrokerConnection::greet(connection).await.context(match self.tls {
                Some(_) => {
                    "it broke off after the TLS handshake, and may want a client certificate"
                }
                None => "it does not speak Kafka's protocol in plain text, and may want TLS",
            })?;
            if let Some(sasl) = &self.sasl {
                sasl.log_in(&mut broker).await?;
            }
            Ok(broker)
        };
        within(TIMEOUT, open).await
    }
}

impl Tls {
    async fn shake_hands(&self, address: &str, connection: Connection) -> Result<Connection> {
        let name =
            address.rsplit_once(':').map_or(address, |(name, _)| name).trim_matches(['[', ']']);
        let session =
            self.connector.configure()?.verify_hostname(self.checks_name).into_ssl(name)?;
        let mut stream = SslStream::new(session, connection)?;
        match (Pin::new(&mut stream).connect().await, stream.ssl().verify_result()) {
            (Ok(()), _) => Ok(Box::new(stream)),
            (Err(_), openssl::x509::X509VerifyResult::OK) => bail!(
                "the TLS handshake failed; that port may not have TLS, or may want a client certificate"
            ),
            (Err(_), flaw) => bail!("its certificate is not trusted: {flaw}"),
        }
    }
}

impl Sasl {
    async fn log_in(&self, broker: &mut BrokerConnection) -> Result<()> {
        let mechanism = self.mechanism;
        let offer = broker
            .ask(&SaslHandshakeRequest::default().with_mechanism(mechanism.into()), 1)
            .await?;
        if offer.error_code != 0 {
            let offered = Vec::from_iter(offer.mechanisms.iter().map(|it| it.as_str())).join(", ");
            bail!("it does not take {mechanism} on that port, where it offers [{offered}]");
        }
        let config = SASLConfig::with_credentials(None, self.user.clone(), self.password.clone())?;
        let mut session =
            SASLClient::new(config).start_suggested(&[Mechname::parse(mechanism.as_bytes())?])?;
        let mut challenge: Option<bytes::Bytes> = None;
        for _ in 0..MOST_ROUNDS {
            let mut answer = Vec::new();
            // The library's own errors may quote what it was given.
            let state = session
                .step(challenge.as_deref(), &mut answer)
                .map_err(|_| anyhow!("the {mechanism} exchange failed"))?;
            if state.has_sent_message() {
                let reply = broker
                    .ask(&SaslAuthenticateRequest::default().with_auth_bytes(answer.into()), 1)
                    .await?;
                if reply.error_code != 0 {
                    bail!("it refused the username or the password under {mechanism}");
                }
                challenge = Some(reply.auth_bytes);
            }
            if state.is_finished() {
                return Ok(());
            }
        }
        bail!("the {mechanism} exchange does not end")
    }
}
