//! Real project files and logs, and real builds.

mod corpus;
mod hardware;
mod real_builds;
mod without_ide;
