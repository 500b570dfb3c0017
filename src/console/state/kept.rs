//! What views keep between frames, so that none of them needs a field in the state.

use std::any::{Any, TypeId};

use foldhash::HashMap;

/// At most one value of each type: the latest of each survey, and whatever a view has of its own.
#[derive(Default)]
pub struct Kept(HashMap<TypeId, Box<dyn Any + Send>>);

impl Kept {
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.get(&TypeId::of::<T>())?.downcast_ref()
    }

    /// Changes the value of this type, which starts as its default.
    pub fn change<T: Any + Send + Default>(&mut self, change: impl FnOnce(&mut T)) {
        let value = self.0.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(T::default()));
        if let Some(value) = value.downcast_mut() {
            change(value);
        }
    }

    pub fn put(&mut self, value: Box<dyn Any + Send>) {
        self.0.insert((*value).type_id(), value);
    }
}
