pub mod health; pub mod ignore; mod glob; mod customizations;
pub mod config { use std::collections::BTreeMap; pub struct Config { pub settings: BTreeMap<String,String> } pub struct Entry { pub data: BTreeMap<String,String> } impl Entry { pub fn of(_: &serde_json::Value) -> Option<Self> { None } } }
pub mod clusters { pub fn client_config(_: &super::config::Entry) -> Result<kube::Config,String> { Err(String::new()) } }
