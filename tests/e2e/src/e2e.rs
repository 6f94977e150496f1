//! Alluvia as its users meet it: the binary, real plugins, real warehouses and project files.

#[macro_use]
mod harness;

mod batches;
mod buckets;
mod clouds;
mod column_tests;
mod commands;
mod dbt;
mod engines;
mod examples;
mod faults;
mod files;
mod followers;
mod hints;
mod kelpmesh;
mod layers;
mod ledger;
mod manual;
mod mirrors;
mod monitoring;
mod page;
mod partition_filters;
mod partition_groups;
mod python;
mod readers;
mod rill;
mod seeds;
mod sessions;
mod silent;
mod third_party;
