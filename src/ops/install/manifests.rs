//! The objects that make up an installation.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::{
    api::{
        admissionregistration::v1 as admission, apps::v1 as apps, core::v1 as core, policy::v1 as policy,
        rbac::v1 as rbac,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde_json::{Value, json};

use super::{InstallError, JOIN_PATH, MANAGED_BY, VALIDATE_PATH, WEBHOOK_CERT_DIR};
use crate::model::{ApiResource, LEASE_NAME, crd};

/// Upstream's, so that the two controllers meet at one Lease.
pub const DEFAULT_NAMESPACE: &str = "nrr-system";
/// What `docker build` is told to call the image. No registry has it.
pub const LOCAL_IMAGE: &str = concat!("nodegate:", env!("CARGO_PKG_VERSION"));

const RESOURCES: [ApiResource; 14] = [
    ApiResource::of::<CustomResourceDefinition>(),
    ApiResource::of::<admission::MutatingWebhookConfiguration>(),
    ApiResource::of::<admission::ValidatingWebhookConfiguration>(),
    ApiResource::of::<apps::Deployment>(),
    ApiResource::of::<core::Namespace>(),
    ApiResource::of::<core::ResourceQuota>(),
    ApiResource::of::<core::Secret>(),
    ApiResource::of::<core::Service>(),
    ApiResource::of::<core::ServiceAccount>(),
    ApiResource::of::<policy::PodDisruptionBudget>(),
    ApiResource::of::<rbac::ClusterRole>(),
    ApiResource::of::<rbac::ClusterRoleBinding>(),
    ApiResource::of::<rbac::Role>(),
    ApiResource::of::<rbac::RoleBinding>(),
];

#[derive(Clone, Debug)]
pub struct Setup {
    pub namespace: String,
    /// `None` is [`LOCAL_IMAGE`], which is never pulled.
    pub image: Option<String>,
    pub rule_webhook: bool,
    pub join_webhook: bool,
    pub recorder: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest(pub Value);

/// What the webhooks serve with. Each part is PEM in base64, as a Secret holds it.
#[derive(Default)]
pub(super) struct Certificate {
    pub chain: String,
    pub key: String,
    pub authority: String,
}

impl Certificate {
    /// It signs itself and does not expire, because nothing would renew it.
    pub fn generate(namespace: &str) -> Result<Self, InstallError> {
        let made = rcgen::generate_simple_self_signed([format!("nodegate-webhook.{namespace}.svc")])
            .map_err(|error| InstallError::Blocked(format!("cannot make a certificate: {error}")))?;
        let chain = BASE64_STANDARD.encode(made.cert.pem());
        Ok(Self { authority: chain.clone(), chain, key: BASE64_STANDARD.encode(made.signing_key.serialize_pem()) })
    }
}

impl Setup {
    /// With every option on: all that an installation in `namespace` may consist of.
    pub(super) fn everything(namespace: &str) -> Vec<Manifest> {
        let setup =
            Self { namespace: namespace.into(), image: None, rule_webhook: true, join_webhook: true, recorder: true };
        setup.manifests_with(&Certificate::default())
    }

    pub fn serves_webhooks(&self) -> bool {
        self.rule_webhook || self.join_webhook
    }

    /// In the order in which to apply them, with a new certificate.
    pub fn manifests(&self) -> Result<Vec<Manifest>, InstallError> {
        Ok(self.manifests_with(&Certificate::generate(&self.namespace)?))
    }

    pub(super) fn manifests_with(&self, certificate: &Certificate) -> Vec<Manifest> {
        let values = json!({
            "$NAMESPACE": self.namespace,
            "$IMAGE": self.image.as_deref().unwrap_or(LOCAL_IMAGE),
            "$LEASE": LEASE_NAME,
            "$PODS": {"app.kubernetes.io/name": "nodegate", "app.kubernetes.io/component": "controller"},
            "$FALLBACK_PODS": {"app.kubernetes.io/name": "nodegate", "app.kubernetes.io/component": "fallback"},
            "$RECORDER_PODS": {"app.kubernetes.io/name": "nodegate-recorder"},
            "$ALL_PODS": {"app.kubernetes.io/name": "nodegate"},
            "$CERTIFICATE": certificate.chain,
            "$KEY": certificate.key,
            "$AUTHORITY": certificate.authority,
            "$VALIDATE_PATH": VALIDATE_PATH,
            "$JOIN_PATH": JOIN_PATH,
        });
        let mut manifests = vec![Manifest::crd()];
        manifests.extend(from_template(include_str!("controller.yaml"), &values));
        let mut fallback = manifests.iter().find(|manifest| manifest.is_deployment()).cloned();
        for (deployment, patch) in fallback.iter_mut().zip(from_template(include_str!("fallback.yaml"), &values)) {
            json_patch::merge(&mut deployment.0, &patch.0);
        }
        manifests.extend(fallback);
        manifests.extend(from_template(include_str!("webhooks.yaml"), &values).filter(
            |manifest| match manifest.kind() {
                "ValidatingWebhookConfiguration" => self.rule_webhook,
                "MutatingWebhookConfiguration" => self.join_webhook,
                _ => self.serves_webhooks(),
            },
        ));
        // The pods start when all that they need is there, and the server calls them only after that.
        manifests.sort_by_key(|manifest| (manifest.is_webhook(), manifest.is_deployment()));
        for deployment in manifests.iter_mut().filter(|manifest| manifest.is_deployment()) {
            self.adapt_pod(&mut deployment.0["spec"]["template"]["spec"]);
        }
        for mut manifest in from_template(include_str!("recorder.yaml"), &values).filter(|_| self.recorder) {
            if let Some(container) = manifest.0.pointer_mut("/spec/template/spec/containers/0") {
                container["imagePullPolicy"] = pull_policy(self.image.as_deref()).into();
            }
            manifests.push(manifest);
        }
        manifests
    }

    fn adapt_pod(&self, pod: &mut Value) {
        let container = &mut pod["containers"][0];
        // Always spelled out: an upgrade leaves in place the fields that it does not name and kubectl once set.
        container["imagePullPolicy"] = pull_policy(self.image.as_deref()).into();
        if !self.serves_webhooks() {
            return;
        }
        let port = json!({"name": "webhook", "containerPort": 9443});
        for (list, entry) in [("args", "--enable-webhook".into()), ("ports", port)] {
            if let Some(list) = container[list].as_array_mut() {
                list.push(entry);
            }
        }
        container["volumeMounts"] = json!([{"name": "certificate", "mountPath": WEBHOOK_CERT_DIR, "readOnly": true}]);
        // Optional for the same reason: the volume can outlast the webhooks and their Secret.
        let secret = json!({"secretName": "nodegate-webhook", "optional": true});
        pod["volumes"] = json!([{"name": "certificate", "secret": secret}]);
    }
}

/// For a named image, what Kubernetes would choose.
fn pull_policy(image: Option<&str>) -> &'static str {
    match image.and_then(|image| image.rsplit('/').next()) {
        None => "Never",
        Some(name) if name.ends_with(":latest") || !name.contains(':') => "Always",
        Some(_) => "IfNotPresent",
    }
}

fn from_template(template: &str, values: &Value) -> impl Iterator<Item = Manifest> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(template).expect("the built-in manifests are YAML");
    objects.into_iter().map(move |mut object| {
        fill(&mut object, values);
        Manifest::labelled(object)
    })
}

fn fill(template: &mut Value, values: &Value) {
    match template {
        Value::String(name) if name.starts_with('$') => *template = values[name.as_str()].clone(),
        Value::Array(items) => {
            for item in items {
                fill(item, values);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                fill(field, values);
            }
        }
        _ => {}
    }
}

impl Manifest {
    pub fn crd() -> Self {
        Self::labelled(crd())
    }

    fn labelled(mut object: Value) -> Self {
        object["metadata"]["labels"] = json!({"app.kubernetes.io/name": "nodegate", MANAGED_BY: "nodegate"});
        Self(object)
    }

    pub fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        self.0["metadata"]["namespace"].as_str()
    }

    pub(super) fn is_crd(&self) -> bool {
        self.kind() == "CustomResourceDefinition"
    }

    pub(super) fn is_deployment(&self) -> bool {
        self.kind() == "Deployment"
    }

    pub(super) fn is_webhook(&self) -> bool {
        self.kind().ends_with("WebhookConfiguration")
    }

    /// [`find`](super::find) makes sure that a stored object has the kind of one of ours.
    fn resource(&self) -> ApiResource<'static> {
        let resource = RESOURCES.into_iter().find(|resource| resource.kind == self.kind());
        resource.expect("the built-in manifests are of these kinds")
    }

    pub fn collection(&self) -> String {
        self.resource().collection(self.namespace())
    }

    pub fn path(&self) -> String {
        self.resource().path(self.namespace(), self.name())
    }
}

/// `Role default/nodegate-events`.
impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scope = self.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {scope}{}", self.kind(), self.name())
    }
}
