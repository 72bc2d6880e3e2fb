//! Apogee's vocabulary.
