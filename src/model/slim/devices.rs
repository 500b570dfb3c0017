//! The slim forms of device classes, slices and claims.

use serde_json::{Value, json};

use super::{Slim, metadata};
use crate::model::{DeviceClass, DeviceTest, ResourceClaim, ResourceSlice};

/// `None` stands for a selector that we cannot read.
fn selectors(tests: Option<&[DeviceTest]>) -> Value {
    let expression = |test: &DeviceTest| match test {
        DeviceTest::Driver(driver) => format!("device.driver == '{driver}'"),
        DeviceTest::Attribute { domain, name, value } => format!("device.attributes['{domain}'].{name} == '{value}'"),
    };
    let expressions = tests.map_or(vec!["unknown".into()], |tests| tests.iter().map(expression).collect());
    expressions.into_iter().map(|expression| json!({"cel": {"expression": expression}})).collect()
}

impl Slim for DeviceClass {
    fn slim(&self) -> Value {
        let (tests, resource) = (self.spec.selectors.0.as_deref(), &self.spec.extended_resource_name);
        json!({"metadata": self.metadata, "spec": {"selectors": selectors(tests), "extendedResourceName": resource}})
    }
}

impl Slim for ResourceSlice {
    fn slim(&self) -> Value {
        let devices = self.spec.devices.iter().map(|device| {
            let attributes = device.attributes.iter().map(|(name, value)| (name.as_str(), json!({"string": value})));
            let attributes: Value = attributes.collect();
            json!({"name": device.name, "attributes": attributes, "allowMultipleAllocations": !device.is_simple})
        });
        let (spec, devices) = (&self.spec, Value::from_iter(devices));
        let spec = json!({"driver": spec.driver, "pool": spec.pool, "nodeName": spec.node_name, "devices": devices});
        json!({"metadata": self.metadata, "spec": spec})
    }
}

impl Slim for ResourceClaim {
    fn slim(&self) -> Value {
        let requests = self.requests.iter().flatten().map(|request| {
            let selectors = selectors(Some(&request.tests));
            json!({"exactly": {"deviceClassName": request.class, "selectors": selectors, "count": request.count}})
        });
        let constraints = self.requests.is_none().then_some([(); 0]);
        let allocation = self.allocation.as_ref().map(|allocation| {
            let selector = allocation.terms.as_ref().map(|terms| json!({"nodeSelectorTerms": terms}));
            json!({"devices": {"results": allocation.devices}, "nodeSelector": selector})
        });
        json!({
            "metadata": metadata(&self.key),
            "spec": {"devices": {"requests": Value::from_iter(requests), "constraints": constraints}},
            "status": {"allocation": allocation},
        })
    }
}
