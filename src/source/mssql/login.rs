//! Logs in: LOGIN7 and its answer, redirects, and the failover partner.

use std::time::Instant;

use super::collation::Collation;
use super::link::{self, Link, Privacy, no_answer};
use super::packet::{self, Fields, utf16};
use super::reader::{DONE, ENV_CHANGE, ERROR, INFO};
use super::settings::{Encrypt, Server, Settings, Tds};
use crate::error::{Error, Kind, Result, Step};
use crate::net::{Stream, tcp};
use crate::runtime;

/// As SQL Server 2000 gives it before its first service pack.
const FIRST_TDS_7_1: u32 = 0x0701_0000;
const TDS_7_1: u32 = 0x7100_0001;
const TDS_7_4: u32 = 0x7400_0004;
const MAX_NAME_UNITS: usize = 128;
const MAX_REDIRECTS: usize = 2;

/// Tokens that only a login's answer has.
const LOGIN_ACK: u8 = 0xad;
const FEATURES_ACK: u8 = 0xae;
/// Kinds of ENVCHANGE.
pub const PACKET_SIZE: u8 = 4;
const COLLATION: u8 = 7;
const ROUTING: u8 = 20;
/// Entries in a list of features.
const UTF_8_SUPPORT: u8 = 0x0a;
const END_OF_FEATURES: u8 = 0xff;

/// A connection that the server has accepted.
pub struct Accepted {
    pub stream: Stream,
    pub packet_bytes: usize,
    pub facts: Facts,
}

pub struct Facts {
    pub major: u32,
    /// Such as `15.0.4123`.
    pub version: String,
    pub privacy: Privacy,
    /// The database's.
    pub collation: Collation,
}

/// Takes the first of the DSN's servers that accepts.
pub async fn log_in(settings: &Settings, deadline: Instant) -> Result<Accepted> {
    #[cfg(not(feature = "ntlm"))]
    if settings.user.contains('\\') {
        let advice =
            "use a SQL login, or a build that has the cargo feature `ntlm`, as the full one does";
        return Err(Error::connect(
            Step::Config,
            format!("this rowgate has no Windows (NTLM) login; {advice}"),
        ));
    }
    let mut failure = Error::connect(Step::Config, "");
    for (tried, server) in settings.servers.iter().enumerate() {
        let share = tcp::share(deadline, settings.servers.len() - tried);
        let share = settings
            .connection_timeout
            .map_or(share, |timeout| share.min(Instant::now() + timeout));
        match follow(settings, server.clone(), share).await {
            Err(error) if !matches!(error.kind, Kind::Connect(Step::Login | Step::Config)) => {
                let earlier = if tried == 0 {
                    String::new()
                } else {
                    failure.message + "; the failover partner: "
                };
                failure = Error::new(error.kind, earlier + &error.message);
            }
            outcome => return outcome,
        }
    }
    Err(failure)
}

/// Azure's gateway and a read-only listener answer a login with the address of another server.
async fn follow(settings: &Settings, mut server: Server, deadline: Instant) -> Result<Accepted> {
    for _ in 0..=MAX_REDIRECTS {
        let socket = link::dial(settings, &server, deadline).await?;
        let attempt = runtime::until(deadline, async {
            let mut link = link::negotiate(settings, &server.host, socket).await?;
            let greeting = introduce(&mut link, settings, &server).await?;
            Ok((link, greeting))
        });
        let (link, greeting) = attempt
            .await
            .unwrap_or_else(|| Err(no_answer(std::io::ErrorKind::TimedOut.into())))?;
        let answer = Answer::read(&greeting).ok_or_else(|| no_answer(packet::malformed()))?;
        match answer {
            Answer {
                redirect: Some(next),
                ..
            } => server = next,
            Answer {
                ack: Some((tds, [major, minor, high, low])),
                ..
            } if answer.errors.is_empty() => {
                check_version(settings, tds)?;
                if answer.rest.len() != settings.tds.done_bytes()
                    || answer.rest.first() != Some(&DONE)
                {
                    return Err(no_answer(packet::malformed()));
                }
                let version = format!("{major}.{minor}.{}", u16::from_be_bytes([high, low]));
                let facts = Facts {
                    major: major.into(),
                    version,
                    privacy: link.privacy,
                    collation: answer.collation,
                };
                let packet_bytes = answer
                    .packet_bytes
                    .map_or(packet::PACKET_BYTES, usize::from);
                return Ok(Accepted {
                    stream: link.stream,
                    packet_bytes,
                    facts,
                });
            }
            _ => return Err(answer.refusal()),
        }
    }
    Err(Error::connect(
        Step::Open,
        "the server keeps redirecting the login; check its read-only routing",
    ))
}

/// The server chooses the version, and no answer could be read in one that the wire lacks.
fn check_version(settings: &Settings, tds: u32) -> Result<()> {
    match (settings.tds, tds) {
        (Tds::Legacy, FIRST_TDS_7_1 | 0x7100_0000..=TDS_7_1) | (Tds::Modern, 0x7200_0000..) => {
            Ok(())
        }
        (Tds::Modern, FIRST_TDS_7_1 | 0x7100_0000..=TDS_7_1) => Err(link::needs_legacy()),
        // TDS 8.0 is numbered below the others.
        _ if settings.encrypt == Encrypt::Strict => Ok(()),
        _ => {
            let advice = "SQL Server 2000 needs tds=7.1, a later one does not, and an older one cannot be read";
            Err(Error::connect(
                Step::Open,
                format!("the server chose TDS version {tds:#010x}; {advice}"),
            ))
        }
    }
}

/// Sends the credentials and gives the server's last answer.
async fn introduce(link: &mut Link, settings: &Settings, server: &Server) -> Result<Vec<u8>> {
    #[cfg(feature = "ntlm")]
    if let Some((domain, user)) = settings.user.split_once('\\') {
        use super::ntlm;
        const SSPI_PACKET: u8 = 0x11;
        const SSPI_TOKEN: u8 = 0xed;
        let reply = exchange(link, &login_message(settings, server, &ntlm::negotiate())?).await?;
        let [SSPI_TOKEN, low, high, rest @ ..] = &*reply else {
            return Ok(reply);
        };
        let challenge = rest
            .get(..usize::from(u16::from_le_bytes([*low, *high])))
            .unwrap_or_default();
        let account = ntlm::Account {
            domain,
            user,
            password: settings.password.reveal(),
        };
        let proof = account.authenticate(challenge);
        let proof = proof
            .ok_or_else(|| Error::connect(Step::Open, "the server's NTLM challenge is unusable"))?;
        packet::send(&mut link.stream, SSPI_PACKET, &proof)
            .await
            .map_err(no_answer)?;
        return packet::receive(&mut link.stream).await.map_err(no_answer);
    }
    exchange(link, &login_message(settings, server, &[])?).await
}

async fn exchange(link: &mut Link, login: &[u8]) -> Result<Vec<u8>> {
    packet::send(&mut link.stream, packet::LOGIN, login)
        .await
        .map_err(no_answer)?;
    if let Some(bare) = link.after_login.take() {
        link.stream = bare;
    }
    packet::receive(&mut link.stream).await.map_err(no_answer)
}

/// LOGIN7. With `sspi`, that takes the place of the user and password.
fn login_message(settings: &Settings, server: &Server, sspi: &[u8]) -> Result<Vec<u8>> {
    const DATABASE_MUST_OPEN: u8 = 0xe0;
    const ODBC_DEFAULTS: u8 = 0x03;
    const WINDOWS_LOGIN: u8 = 0x80;
    const READ_ONLY_INTENT: u8 = 0x20;
    const ANY_COLLATION: u8 = 0x08;
    const HAS_FEATURES: u8 = 0x10;
    const PASSWORD: usize = 2;
    const FEATURES: usize = 5;

    let (version, fixed_bytes, later_options) = match settings.tds {
        Tds::Legacy => (TDS_7_1, 86, 0),
        Tds::Modern => (TDS_7_4, 94, ANY_COLLATION | HAS_FEATURES),
    };
    let (user, password) = if sspi.is_empty() {
        (&*settings.user, settings.password.reveal())
    } else {
        ("", "")
    };
    let name = server
        .instance
        .iter()
        .fold(server.host.clone(), |host, instance| {
            format!("{host}\\{instance}")
        });
    let mut fixed: Vec<u8> = [0, version, settings.packet_size, 0, std::process::id(), 0]
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .collect();
    fixed.extend([
        DATABASE_MUST_OPEN,
        ODBC_DEFAULTS | if sspi.is_empty() { 0 } else { WINDOWS_LOGIN },
        if settings.read_only_intent {
            READ_ONLY_INTENT
        } else {
            0
        },
        later_options,
    ]);
    // The time zone and locale.
    fixed.extend([0; 8]);

    let mut data = Vec::new();
    let mut add = |fixed: &mut Vec<u8>, bytes: &[u8], length: usize| {
        let offset = fixed_bytes + data.len();
        fixed.extend(
            [offset, length]
                .into_iter()
                .flat_map(|field| (field as u16).to_le_bytes()),
        );
        data.extend_from_slice(bytes);
        offset
    };
    let Settings {
        workstation,
        application_name,
        language,
        database,
        ..
    } = settings;
    let texts = [
        &**workstation,
        user,
        password,
        application_name,
        &name,
        "",
        "rowgate",
        language,
        database,
    ];
    let mut features_pointer = None;
    for (place, text) in texts.into_iter().enumerate() {
        if place == FEATURES && settings.tds == Tds::Modern {
            features_pointer = Some(add(&mut fixed, &[0; 4], 4));
            continue;
        }
        let mut bytes = utf16(text);
        if bytes.len() / 2 > MAX_NAME_UNITS {
            let problem =
                format!("SQL Server takes no name or password of over {MAX_NAME_UNITS} characters");
            return Err(Error::connect(Step::Config, problem));
        }
        if place == PASSWORD {
            bytes
                .iter_mut()
                .for_each(|byte| *byte = byte.rotate_left(4) ^ 0xa5);
        }
        add(&mut fixed, &bytes, bytes.len() / 2);
    }
    // The network card's address.
    fixed.extend([0; 6]);
    add(&mut fixed, sspi, sspi.len());
    // No file to attach, and no new password, for which TDS 7.1 has no field.
    add(&mut fixed, &[], 0);
    add(&mut fixed, &[], 0);
    fixed.resize(fixed_bytes, 0);
    fixed.extend(data);
    if let Some(pointer) = features_pointer {
        let offset = fixed.len() as u32;
        fixed[pointer..][..4].copy_from_slice(&offset.to_le_bytes());
        // Without this the server would convert the text of a UTF-8 collation. The entry has no data.
        fixed.extend([UTF_8_SUPPORT, 0, 0, 0, 0, END_OF_FEATURES]);
    }
    let length = fixed.len() as u32;
    fixed[..4].copy_from_slice(&length.to_le_bytes());
    Ok(fixed)
}

#[derive(Default)]
struct Answer<'a> {
    /// The versions of TDS and of the server.
    ack: Option<(u32, [u8; 4])>,
    errors: Vec<(usize, String)>,
    redirect: Option<Server>,
    packet_bytes: Option<u16>,
    collation: Collation,
    /// What follows the tokens that were read, which should be one DONE.
    rest: &'a [u8],
}

impl<'a> Answer<'a> {
    fn read(message: &'a [u8]) -> Option<Self> {
        let mut answer = Self::default();
        let mut rest = Fields(message);
        while let Some(&kind @ (ERROR | INFO | LOGIN_ACK | ENV_CHANGE | FEATURES_ACK)) =
            rest.0.first()
        {
            rest.bytes(1)?;
            if kind == FEATURES_ACK {
                while rest.number(1)? != usize::from(END_OF_FEATURES) {
                    let length = rest.number(4)?;
                    rest.bytes(length)?;
                }
            } else {
                let length = rest.number(2)?;
                answer.note(kind, Fields(rest.bytes(length)?))?;
            }
        }
        Some(Self {
            rest: rest.0,
            ..answer
        })
    }

    fn note(&mut self, kind: u8, mut token: Fields<'_>) -> Option<()> {
        match kind {
            ERROR => {
                let number = token.number(4)?;
                let _state_and_class = token.bytes(2)?;
                self.errors.push((number, token.text(2)?));
            }
            LOGIN_ACK => {
                self.ack = Some((
                    u32::from_be_bytes(*token.0.get(1..)?.first_chunk()?),
                    *token.0.last_chunk()?,
                ));
            }
            ENV_CHANGE => match token.number(1)? as u8 {
                PACKET_SIZE => {
                    self.packet_bytes =
                        Some(token.text(1)?.parse().ok().filter(|size| *size >= 512)?)
                }
                COLLATION if token.number(1)? > 0 => {
                    self.collation = Collation(*token.0.first_chunk()?)
                }
                ROUTING => {
                    let _length_and_protocol = token.bytes(3)?;
                    let port = token.number(2)?;
                    self.redirect = Server::parse(&token.text(2)?, Some(port.to_string())).ok();
                }
                _ => {}
            },
            _ => {}
        }
        Some(())
    }

    /// The server says "login failed" after any other error too, so the first one tells what happened.
    fn refusal(&self) -> Error {
        let Some((number, message)) = self.errors.first() else {
            return no_answer(packet::malformed());
        };
        let (step, advice) = match number {
            18456 => (
                Step::Login,
                "; check the user and password, and that the server allows this kind of login",
            ),
            18452 => (
                Step::Login,
                "; check DOMAIN\\user and its password. A server that requires Extended Protection needs a SQL login",
            ),
            18470 | 18486..=18488 => (Step::Login, ""),
            4060 | 4064 => (
                Step::Open,
                "; check the DSN's database, and that the login has a user in it",
            ),
            _ => (Step::Open, ""),
        };
        Error::connect(step, format!("{message} (error {number}){advice}"))
    }
}
