//! Reading kubeconfig files as kubectl does. To Go an empty field is one that is not set, and kube takes it as a value.

use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig, NamedContext};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::ExposeSecret;

use super::{LocateError, address, proxy};
use crate::cluster::{error::root_cause, login::read_pem};

/// The file that the flag names, or else all that kubectl would merge. It is empty if there are none.
pub fn read(flag: Option<&Path>) -> Result<Kubeconfig, LocateError> {
    let mut paths: Vec<PathBuf> = match (flag, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(path), _) => vec![path.into()],
        (None, Some(list)) => std::env::split_paths(&list).collect(),
        (None, None) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    if flag.is_none() {
        paths.retain(|path| path.exists());
    }
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        // The first line names the place. The rest would quote the file, which holds secrets.
        let unusable = |error| {
            let cause = root_cause(&error);
            LocateError::Unusable(format!("{}: {}", path.display(), cause.lines().next().unwrap_or_default()))
        };
        let mut file = Kubeconfig::read_from(path).map_err(unusable)?;
        unset_if_empty([&mut file.current_context, &mut file.kind, &mut file.api_version]);
        merged.merge(file).map_err(unusable)
    })
}

/// kube's own way to this would also read the proxy variables, and by other rules than kubectl's.
pub fn config_of(file: &Kubeconfig, named: &NamedContext) -> Result<kube::Config, LocateError> {
    let context = named.context.clone().unwrap_or_default();
    let cluster = file.clusters.iter().find(|cluster| cluster.name == context.cluster);
    let Some(cluster) = cluster.and_then(|named| named.cluster.clone()).map(tidy_cluster) else {
        let cause = format!("the context {:?} names the cluster {:?}, which is not there", named.name, context.cluster);
        return Err(LocateError::Unusable(cause));
    };
    let unusable = |field: &str, cause: &str| {
        LocateError::Unusable(format!("the `{field}` of the cluster {:?} will not do: {cause}", context.cluster))
    };

    let server = cluster.server.as_deref().ok_or("it is not set").and_then(address::server_url);
    let mut config = kube::Config::new(server.map_err(|cause| unusable("server", cause))?);
    config.proxy_url = match &cluster.proxy_url {
        Some(url) => Some(address::proxy_url(url).map_err(|cause| unusable("proxy-url", cause))?),
        None => proxy::from_environment(&config.cluster_url, |name| std::env::var(name).ok())?,
    };
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.clone();
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }

    let authority = read_pem(cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref());
    if let Some(pem) = authority.map_err(|cause| unusable("certificate-authority", &cause))? {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().map(|der| der.to_vec()).collect();
        if certificates.is_empty() {
            return Err(unusable("certificate-authority", "it holds no PEM certificate"));
        }
        config.root_cert = Some(certificates);
    }

    let user = file.auth_infos.iter().find(|user| Some(&user.name) == context.user.as_ref());
    config.auth_info = tidy_user(user.and_then(|named| named.auth_info.clone()).unwrap_or_default());
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        let told = ExecAuthCluster::try_from(&cluster);
        plugin.cluster = Some(told.map_err(|error| unusable("certificate-authority", &root_cause(&error)))?);
    }
    Ok(config)
}

fn tidy_cluster(mut cluster: Cluster) -> Cluster {
    if let Some(data) = &mut cluster.certificate_authority_data {
        data.retain(|c| !c.is_ascii_whitespace());
    }
    unset_if_empty([
        &mut cluster.server,
        &mut cluster.proxy_url,
        &mut cluster.tls_server_name,
        &mut cluster.certificate_authority_data,
    ]);
    unset_if_no_file([&mut cluster.certificate_authority]);
    cluster
}

fn tidy_user(mut user: AuthInfo) -> AuthInfo {
    unset_if_empty([
        &mut user.username,
        &mut user.client_certificate_data,
        &mut user.impersonate,
        &mut user.impersonate_uid,
    ]);
    unset_if_no_file([&mut user.token_file, &mut user.client_certificate, &mut user.client_key]);
    for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
    user
}

fn unset_if_empty<const N: usize>(fields: [&mut Option<String>; N]) {
    for field in fields {
        field.take_if(|text| text.is_empty());
    }
}

/// kube has put the kubeconfig's folder in front of each relative path, even of an empty one.
fn unset_if_no_file<const N: usize>(paths: [&mut Option<String>; N]) {
    for path in paths {
        path.take_if(|path| path.is_empty() || path.ends_with('/'));
    }
}
