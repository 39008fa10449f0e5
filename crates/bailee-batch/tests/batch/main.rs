//! The codec against two independent ones: `kafka-protocol`, and batches laid out by hand.

// `&[a..b]` is a list of one range here, never a mistake for its elements.
#![allow(clippy::single_range_in_vec_init)]

mod build;
mod building;
mod codecs;
mod delivery;
mod properties;
mod reading;
mod validation;
