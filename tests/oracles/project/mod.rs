//! Real project files and logs, and real builds.

mod corpus;
mod real_builds;
