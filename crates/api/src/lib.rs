//! The resource types and their CRDs.
