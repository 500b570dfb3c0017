//! The register of watched kinds. It is the only code that has a case for each.

use std::sync::Arc;

use imbl::{OrdMap, ordmap::DiffItem};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{
    ApiResource, Change, Cluster, Key, Object, Role, Slim, Stored, Subject, Time, Touched, object::apply_keyed,
};

/// What an [`Object`] gets from its line in the register.
pub trait Registered: Sized {
    const KIND: Kind;

    fn any_change(change: Change<Self>) -> AnyChange;
}

/// A function that is generic over the type of object, for [`Kind::visit`].
pub trait KindVisitor {
    type Output;

    fn visit<T: Object>(self) -> Self::Output;
}

/// Tells of each key whose value differs from that in an earlier clone. Unchanged ones cost nearly nothing.
pub fn changes<'a, K: Ord + Clone, V: PartialEq + Clone>(
    map: &'a OrdMap<K, V>,
    earlier: &'a OrdMap<K, V>,
    mut tell: impl FnMut(&'a K, Option<&'a V>),
) {
    for change in earlier.diff(map) {
        match change {
            DiffItem::Add(key, new) | DiffItem::Update { new: (key, new), .. } => tell(key, Some(new)),
            DiffItem::Remove(key, _) => tell(key, None),
        }
    }
}

/// Each line has the variant of [`Kind`], the type of its objects, and its field in [`Lists`] and [`Tables`].
macro_rules! register {
    (by_itself { $($own:ident($own_object:ident) in $own_list:ident,)+ }
     by_key { $($kind:ident($object:ident) in $list:ident,)+ }) => {
        register! { $($own($own_object) in $own_list,)+ $($kind($object) in $list,)+ }

        /// The objects that are simply kept by their key.
        #[derive(Clone, Debug, Default)]
        pub struct Tables {
            $(pub $list: OrdMap<Key, Arc<super::$object>>,)+
        }

        impl Tables {
            /// Tells of each object that differs from `earlier`: its kind, its key and, unless it is gone, its [`Slim`] form.
            pub fn changes(&self, earlier: &Self, mut tell: impl FnMut(Kind, &Key, Option<Value>)) {
                $(changes(&self.$list, &earlier.$list, |key, new| tell(Kind::$kind, key, new.map(|new| new.slim())));)+
            }
        }

        $(impl Stored for super::$object {
            fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, _: &mut Touched) {
                if let (Change::Put(new), Some(now)) = (&change, now)
                    && let Some(what) = cluster.tables.$list.get(&new.key()).and_then(|old| new.news(old))
                {
                    cluster.record(now, Subject::Cluster, what);
                }
                apply_keyed(change, &mut Arc::make_mut(&mut cluster.tables).$list);
            }
        })+
    };
    ($($kind:ident($object:ident) in $list:ident,)+) => {
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash,
            strum::EnumIter, strum::EnumCount, strum::VariantArray,
        )]
        pub enum Kind {
            $($kind,)+
        }

        impl Kind {
            pub fn api_resource(self) -> ApiResource<'static> {
                match self { $(Self::$kind => super::$object::RESOURCE,)+ }
            }

            pub fn former_groups(self) -> &'static [&'static str] {
                match self { $(Self::$kind => super::$object::FORMER_GROUPS,)+ }
            }

            pub fn role(self) -> Role {
                match self { $(Self::$kind => super::$object::ROLE,)+ }
            }

            pub fn field_selector(self) -> Option<String> {
                match self { $(Self::$kind => super::$object::field_selector(),)+ }
            }

            /// Calls the visitor with the type of this kind's objects.
            pub fn visit<V: KindVisitor>(self, visitor: V) -> V::Output {
                match self { $(Self::$kind => visitor.visit::<super::$object>(),)+ }
            }
        }

        /// A change to objects of any one kind.
        #[derive(Debug)]
        #[expect(clippy::large_enum_variant, reason = "a change is applied as soon as it is made")]
        pub enum AnyChange {
            $($kind(Change<super::$object>),)+
        }

        impl AnyChange {
            pub(super) fn apply(self, cluster: &mut Cluster, now: Time) -> Touched {
                match self { $(Self::$kind(change) => cluster.change(change, Some(now)),)+ }
            }
        }

        $(impl Registered for super::$object {
            const KIND: Kind = Kind::$kind;

            fn any_change(change: Change<Self>) -> AnyChange {
                AnyChange::$kind(change)
            }
        })+

        /// Objects of every kind, in the order in which they were read.
        #[derive(Default)]
        pub struct Lists {
            $(pub $list: Vec<super::$object>,)+
        }

        impl Lists {
            /// Adds one object, and returns its key.
            pub fn decode<'de, D: Deserializer<'de>>(&mut self, kind: Kind, from: D) -> Result<Key, D::Error> {
                Ok(match kind { $(Kind::$kind => self.$list.push_mut(super::$object::deserialize(from)?).key(),)+ })
            }

            pub fn append(&mut self, mut other: Self) {
                $(if self.$list.is_empty() { self.$list = other.$list } else { self.$list.append(&mut other.$list) })+
            }

            /// The objects of one kind, as a whole list.
            pub fn take(&mut self, kind: Kind) -> AnyChange {
                match kind { $(Kind::$kind => AnyChange::$kind(Change::Listed(std::mem::take(&mut self.$list))),)+ }
            }

            /// Moves the objects of one kind into the cluster.
            pub fn load(&mut self, kind: Kind, cluster: &mut Cluster) {
                match kind { $(Kind::$kind => cluster.load(std::mem::take(&mut self.$list)),)+ }
            }
        }
    };
}

register! {
    // These implement `Stored`.
    by_itself {
        Nodes(Node) in nodes,
        Rules(Rule) in rules,
        Leases(Lease) in leases,
        Pods(Pod) in pods,
        NodeClaims(NodeClaim) in node_claims,
        Events(KubeEvent) in events,
    }
    by_key {
        DaemonSets(DaemonSet) in daemon_sets,
        Budgets(Budget) in budgets,
        Jobs(Job) in jobs,
        Namespaces(Namespace) in namespaces,
        Volumes(Volume) in volumes,
        VolumeClaims(VolumeClaim) in volume_claims,
        StorageClasses(StorageClass) in storage_classes,
        CsiNodes(CsiNode) in csi_nodes,
        CsiDrivers(CsiDriver) in csi_drivers,
        StorageCapacities(StorageCapacity) in storage_capacities,
        DeviceClasses(DeviceClass) in device_classes,
        ResourceSlices(ResourceSlice) in resource_slices,
        ResourceClaims(ResourceClaim) in resource_claims,
        Evaluations(Evaluation) in evaluations,
    }
}

impl Kind {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// All but those that are fetched on request.
    pub fn watched() -> Vec<Self> {
        Self::ALL.iter().copied().filter(|kind| kind.role() != Role::OnRequest).collect()
    }

    /// The resource's name in paths and in RBAC.
    pub fn resource(self) -> &'static str {
        self.api_resource().plural
    }
}

impl serde::Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.resource())
    }
}
