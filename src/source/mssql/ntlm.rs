//! The client's side of NTLMv2, as MS-NLMP gives it, for `DOMAIN\user` logins.
//!
//! It sends no channel binding: SQL Server expects `tls-unique`, which rustls does not give, and any other is wrong.

use hmac::{Hmac, KeyInit, Mac};
use md4::Md4;
use md5::{Digest, Md5};
use ring::rand::{self, SystemRandom};

use super::packet::{Fields, utf16};

const SIGNATURE: &[u8] = b"NTLMSSP\0";
/// The kinds of message that a client sends.
const NEGOTIATE: u32 = 1;
const AUTHENTICATE: u32 = 3;
/// Unicode, request target, NTLM, always sign, extended session security, target info, 128 and 56 bits.
const FLAGS: u32 = 0xa088_8205;
/// Where the AUTHENTICATE message holds its integrity code, and where its values begin.
const MIC_AT: usize = 72;
const PAYLOAD_AT: usize = 88;

/// Attributes of the target.
const END: usize = 0;
const ATTRIBUTE_FLAGS: usize = 6;
const TIMESTAMP: usize = 7;
/// The bit of [`ATTRIBUTE_FLAGS`] that announces an integrity code.
const HAS_MIC: usize = 2;

/// The credentials of a Windows account.
pub struct Account<'a> {
    pub domain: &'a str,
    pub user: &'a str,
    pub password: &'a str,
}

pub fn negotiate() -> Vec<u8> {
    [
        SIGNATURE,
        &NEGOTIATE.to_le_bytes(),
        &FLAGS.to_le_bytes(),
        &[0; 24],
    ]
    .concat()
}

impl Account<'_> {
    /// Answers a CHALLENGE message.
    pub fn authenticate(&self, message: &[u8]) -> Option<Vec<u8>> {
        let mut fields = Fields(message.strip_prefix(SIGNATURE)?);
        let _type_and_target = fields.bytes(12)?;
        let flags = fields.number(4)? as u32;
        let server_nonce = fields.bytes(8)?;
        let _reserved = fields.bytes(8)?;
        let length = fields.number(2)?;
        let _room = fields.bytes(2)?;
        let offset = fields.number(4)?;
        let (attributes, server_time) = extend_attributes(message.get(offset..)?.get(..length)?)?;

        let client_nonce: [u8; 8] = rand::generate(&SystemRandom::new()).ok()?.expose();
        let time = server_time.unwrap_or_else(now);
        let (response, session_key) = self.respond(server_nonce, &client_nonce, time, &attributes);

        // The LM and NTLM responses, the domain, the user, the workstation and the session key.
        let values = [
            &[0; 24][..],
            &response,
            &utf16(self.domain),
            &utf16(self.user),
            &[],
            &[],
        ];
        let mut answer = [SIGNATURE, &AUTHENTICATE.to_le_bytes()].concat();
        let mut offset = PAYLOAD_AT;
        for value in values {
            answer.extend(u16::try_from(value.len()).ok()?.to_le_bytes().repeat(2));
            answer.extend((offset as u32).to_le_bytes());
            offset += value.len();
        }
        answer.extend((flags & FLAGS).to_le_bytes());
        answer.resize(PAYLOAD_AT, 0);
        answer.extend(values.concat());
        if server_time.is_some() {
            let mic = sign(&session_key, &[&negotiate(), message, &answer]);
            answer[MIC_AT..PAYLOAD_AT].copy_from_slice(&mic);
        }
        Some(answer)
    }

    /// Gives the NTLMv2 response and the session key.
    fn respond(
        &self,
        server_nonce: &[u8],
        nonce: &[u8],
        time: [u8; 8],
        attributes: &[u8],
    ) -> (Vec<u8>, [u8; 16]) {
        // Windows maps one letter to one, and leaves the dotless i and ß as they are.
        let upper = |c: char| {
            let mut upper = c.to_uppercase();
            if upper.len() == 1 && c != 'ı' {
                upper.next().unwrap_or(c)
            } else {
                c
            }
        };
        let name = self.user.chars().map(upper).collect::<String>() + self.domain;
        let key = sign(&Md4::digest(utf16(self.password)).into(), &[&utf16(&name)]);
        let blob = [
            &[1, 1, 0, 0, 0, 0, 0, 0],
            &time,
            nonce,
            &[0; 4],
            attributes,
            &[0; 4],
        ]
        .concat();
        let proof = sign(&key, &[server_nonce, &blob]);
        ([&proof, &*blob].concat(), sign(&key, &[&proof]))
    }
}

/// Gives the server's attributes with ours added, and its time. A server that gives its time expects an integrity code.
fn extend_attributes(given: &[u8]) -> Option<(Vec<u8>, Option<[u8; 8]>)> {
    let mut all = Vec::new();
    let mut add = |id: usize, value: &[u8]| {
        all.extend((id as u16).to_le_bytes());
        all.extend((value.len() as u16).to_le_bytes());
        all.extend_from_slice(value);
    };
    let mut given = Fields(given);
    let mut time = None;
    let mut flags = 0;
    while let Some(id) = given.number(2).filter(|id| *id != END) {
        let length = given.number(2)?;
        let value = given.bytes(length)?;
        if id == TIMESTAMP {
            time = value.try_into().ok();
        }
        match id {
            ATTRIBUTE_FLAGS => flags = Fields(value).number(4)?,
            _ => add(id, value),
        }
    }
    if time.is_some() {
        add(ATTRIBUTE_FLAGS, &((flags | HAS_MIC) as u32).to_le_bytes());
    }
    add(END, &[]);
    Some((all, time))
}

/// Tenths of a microsecond since 1601.
fn now() -> [u8; 8] {
    const SECONDS_FROM_1601_TO_1970: u64 = 11_644_473_600;
    let seconds = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    ((seconds + SECONDS_FROM_1601_TO_1970) * 10_000_000).to_le_bytes()
}

fn sign(key: &[u8; 16], parts: &[&[u8]]) -> [u8; 16] {
    let mut block = [0; 64];
    block[..16].copy_from_slice(key);
    Hmac::<Md5>::new(&block.into())
        .chain_update(parts.concat())
        .finalize()
        .into_bytes()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_proof_and_key_of_the_specifications_example() {
        let account = Account {
            domain: "Domain",
            user: "User",
            password: "Password",
        };
        let attributes = [
            &[2, 0, 12, 0][..],
            &utf16("Domain"),
            &[1, 0, 12, 0],
            &utf16("Server"),
            &[0; 4],
        ]
        .concat();
        let server_nonce = 0x0123_4567_89ab_cdef_u64.to_be_bytes();
        let (response, key) = account.respond(&server_nonce, &[0xaa; 8], [0; 8], &attributes);
        assert_eq!(
            response[..16],
            0x68cd_0ab8_51e5_1c96_aabc_927b_ebef_6a1c_u128.to_be_bytes()
        );
        assert_eq!(
            key,
            0x8de4_0cca_dbc1_4a82_f15c_b0ad_0de9_5ca3_u128.to_be_bytes()
        );
    }
}
