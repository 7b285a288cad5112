//! `kenaz devices`.

use clap::Args;
use kenaz::{Target, Tier};
use serde_json::{Value, json};

use crate::error::Result;
use crate::output;

/// List what programs can run on here
#[derive(Args)]
#[command(
    after_help = "Examples:\n  kenaz devices\n  KENAZ_GPU=nvidia kenaz run sum.kir xs.npy --target gpu"
)]
pub(crate) struct Devices {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Device {
    target: &'static str,
    name: String,
    /// What it has, or why it cannot be used.
    facts: std::result::Result<Value, String>,
}

impl Devices {
    pub(super) fn run(self) -> Result {
        let plain = |target, name: &str| Device { target, name: name.into(), facts: Ok(json!({})) };
        let mut devices = vec![cpu()?];
        devices.extend(gpus());
        devices.extend([plain("sim", "the simulated GPU"), plain("interp", "the reference interpreter")]);
        if !self.json {
            return output::print(devices.iter().map(Device::to_text).collect::<String>());
        }
        output::print_json(&json!({ "devices": devices.iter().map(Device::to_json).collect::<Value>() }))
    }
}

impl Device {
    fn to_text(&self) -> String {
        let fact = |(name, value): (&String, &Value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            format!("        {}: {value}\n", name.replace('_', " "))
        };
        let facts = match &self.facts {
            Ok(facts) => facts.as_object().into_iter().flatten().map(fact).collect(),
            Err(why) => format!("        not usable: {why}\n"),
        };
        format!("{:8}{}\n{facts}", self.target, self.name)
    }

    fn to_json(&self) -> Value {
        let mut json = self.facts.clone().unwrap_or_else(|why| json!({ "error": why }));
        (json["target"], json["name"]) = (self.target.into(), self.name.as_str().into());
        json["usable"] = self.facts.is_ok().into();
        json
    }
}

fn cpu() -> Result<Device> {
    let config = Target::cpu().config()?;
    let tier = config.expected_tier();
    let cpu = tier.describe(config.cpu);
    let mut facts =
        json!({ "tier": tier.to_string(), "vector_bits": cpu.vector_bits, "threads": config.threads });
    let compiler = (tier == Tier::C).then(|| config.find_compiler()).transpose();
    let facts = compiler.map_err(|error| error.to_string()).map(|compiler| {
        if let Some(compiler) = compiler {
            facts["compiler"] = compiler.to_string_lossy().into();
        }
        facts
    });
    Ok(Device { target: "cpu", name: format!("{} ({:?})", std::env::consts::ARCH, cpu.isa), facts })
}

fn gpus() -> Vec<Device> {
    let device = |name, opened: std::result::Result<Target, kenaz::Error>| {
        let facts = opened.map_err(|error| error.to_string()).map(|target| {
            let gpu = target.device().expect("a GPU is a device").target();
            json!({
                "f64": gpu.has_f64, "i64": gpu.has_int64, "max_group_size": gpu.max_group_size,
                "max_local_bytes": gpu.max_local_bytes, "max_binding_bytes": gpu.max_binding_bytes,
            })
        });
        Device { target: "gpu", name, facts }
    };
    #[cfg(feature = "gpu")]
    if let names @ [_, ..] = &kenaz::runtime::gpu::GpuDevice::adapters()[..] {
        let open = |name: &String| {
            let mut options = kenaz::GpuOptions::default();
            options.adapter = Some(name.clone());
            device(name.replace('`', ""), Target::gpu_with(&options))
        };
        return names.iter().map(open).collect();
    }
    vec![device("none".into(), Target::gpu())]
}
