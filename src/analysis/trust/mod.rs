//! Protected labels: who set them, what depends on them, and what stops a node from setting them.
