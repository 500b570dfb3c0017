//! A throw-away certificate authority.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P384_SHA384, PublicKeyData, SigningKey,
};

const NAME: &str = "nodegate-tests";

// The tags of DER.
const INTEGER: u8 = 0x02;
const BITS: u8 = 0x03;
const OCTETS: u8 = 0x04;
const OID: u8 = 0x06;
const UTF8: u8 = 0x0c;
const UTC_TIME: u8 = 0x17;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const FIRST_OPTION: u8 = 0xa0;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub certificate: String,
}

/// A certificate and its private key, as PEM.
pub struct Credential {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn generate() -> Self {
        let mut params = named(NAME, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap();
        let certificate = params.self_signed(&key).unwrap().pem();
        Self { issuer: Issuer::new(params, key), certificate }
    }

    pub fn server(&self) -> Credential {
        self.sign(named("kube-apiserver", &["127.0.0.1", "localhost"]), ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub fn client(&self, user: &str, groups: &[&str]) -> Credential {
        // rcgen keeps one value for each key, and has two ways to spell "organization".
        let organizations = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
        assert!(groups.len() <= organizations.len(), "an identity has two groups at most");
        let mut params = named(user, &[]);
        for (key, group) in organizations.into_iter().zip(groups) {
            params.distinguished_name.push(key, *group);
        }
        self.sign(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// X.509 version 1, as `openssl x509 -req` long made it by default. rcgen writes only version 3.
    pub fn client_v1(&self, user: &str, group: &str) -> Credential {
        let attribute = |kind: u8, value: &str| {
            der(SET, &[&der(SEQUENCE, &[&der(OID, &[&[0x55, 4, kind]]), &der(UTF8, &[value.as_bytes()])])])
        };
        let (common_name, organization) = (3, 10);
        let ecdsa_with_sha384 = der(SEQUENCE, &[&der(OID, &[&[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 3]])]);
        let key = KeyPair::generate().unwrap();
        // With no version in front and no extensions behind.
        let fields: [&[u8]; _] = [
            &der(INTEGER, &[&[1]]),
            &ecdsa_with_sha384,
            &der(SEQUENCE, &[&attribute(common_name, NAME)]),
            &der(SEQUENCE, &[&der(UTC_TIME, &[b"200101000000Z"]), &der(UTC_TIME, &[b"491231000000Z"])]),
            &der(SEQUENCE, &[&attribute(organization, group), &attribute(common_name, user)]),
            &key.subject_public_key_info(),
        ];
        let signed = der(SEQUENCE, &fields);
        let signature = der(BITS, &[&[0], &self.issuer.key().sign(&signed).unwrap()]);
        let certificate = der(SEQUENCE, &[&signed, &ecdsa_with_sha384, &signature]);
        Credential { certificate: pem("CERTIFICATE", &certificate), key: key.serialize_pem() }
    }

    fn sign(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Credential {
        params.extended_key_usages = vec![purpose];
        let key = KeyPair::generate().unwrap();
        Credential { certificate: params.signed_by(&key, &self.issuer).unwrap().pem(), key: key.serialize_pem() }
    }
}

fn named(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

/// A private key on a curve that rcgen cannot make.
pub fn p521_key() -> String {
    let curve = der(FIRST_OPTION, &[&der(OID, &[&[0x2b, 0x81, 4, 0, 0x23]])]);
    pem("EC PRIVATE KEY", &der(SEQUENCE, &[&der(INTEGER, &[&[1]]), &der(OCTETS, &[&[1; 66]]), &curve]))
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, length @ ..0x80] => vec![tag, length],
        [0, length] => vec![tag, 0x81, length],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, content].concat()
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}
