//! The slim forms of volumes and their claims.

use serde_json::{Value, json};

use super::{SOME_TIME, Slim, metadata};
use crate::model::{ClaimState, Labels, Volume, VolumeClaim, VolumeSpec, volume::NODE_ANNOTATION};

fn spec(VolumeSpec { class, size, access_modes, is_block }: &VolumeSpec) -> Value {
    json!({
        "storageClassName": class, "capacity": {"storage": size}, "accessModes": access_modes,
        "volumeMode": is_block.then_some("Block"),
    })
}

impl Slim for Volume {
    fn slim(&self) -> Value {
        let zones: Labels = self.topology.zone_labels.iter().cloned().collect();
        let mut volume = match &self.offer {
            None => json!({"metadata": {"name": self.name, "labels": zones}}),
            Some(offer) => json!({
                "metadata": {"name": self.name, "labels": offer.labels},
                "spec": spec(&offer.spec), "status": {"phase": "Available"},
            }),
        };
        let reserved_for = self.offer.as_ref().and_then(|offer| offer.reserved_for.as_ref());
        let required = self.topology.terms.as_ref().map(|terms| json!({"nodeSelectorTerms": terms}));
        volume["spec"]["claimRef"] = reserved_for.map(metadata).into();
        volume["spec"]["nodeAffinity"] = json!({"required": required});
        volume["spec"]["csi"] = json!({"driver": self.driver});
        volume
    }
}

impl Slim for VolumeClaim {
    fn slim(&self) -> Value {
        let mut claim = json!({"metadata": metadata(&self.key), "spec": spec(&self.spec)});
        claim["spec"]["selector"] = json!(self.selector);
        match &self.state {
            ClaimState::Bound(volume) => {
                (claim["spec"]["volumeName"], claim["status"]) = (json!(volume), json!({"phase": "Bound"}))
            }
            ClaimState::Unbound(None) => {}
            ClaimState::Unbound(Some(node)) => claim["metadata"]["annotations"][NODE_ANNOTATION] = json!(node),
            ClaimState::Binding => claim["spec"]["volumeName"] = "unknown".into(),
            ClaimState::Lost => claim["status"]["phase"] = "Lost".into(),
            ClaimState::Deleting => claim["metadata"]["deletionTimestamp"] = SOME_TIME.into(),
        }
        claim
    }
}
