//! Opening and leasing debug probes.
