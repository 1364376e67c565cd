//! Every shader that the table of cases needs, for devices that are not here.

use std::collections::HashSet;

use naga::back::{hlsl, msl, spv};

use super::cases;
use super::devices::{AMD, APPLE, DX12, NVIDIA, Profile};
use crate::capabilities::Capabilities;
use crate::graph::Program;
use crate::passes::PASSES;
use crate::plan::plan;
use crate::shader::Shader;

/// WGSL's functions whose names a shader might well give to something of its own.
const BUILT_IN: &str =
    "all any clamp cross degrees distance fract length mix normalize reflect saturate sign step transpose";

/// The shaders for a device, planned both as it is and as if it were tiny.
fn shaders(programs: &[Program], device: &Capabilities) -> Vec<Shader> {
    let plans = [device.compute_units, 1].into_iter().flat_map(|compute_units| {
        let device = Capabilities { compute_units, ..device.clone() };
        programs.iter().map(move |program| plan(program.clone(), &PASSES, &device).unwrap())
    });
    let mut seen = HashSet::new();
    plans
        .flat_map(|plan| plan.dispatches)
        .map(|dispatch| dispatch.shader)
        .filter(|shader| seen.insert(shader.clone()))
        .collect()
}

fn programs() -> Vec<Program> {
    cases::all().iter().map(|case| case.program()).collect()
}

/// Validates each shader, holds it to the device's limits, and has `write` translate it.
fn translate(device: &Capabilities, write: impl Fn(&naga::Module, &naga::valid::ModuleInfo) -> Result<(), String>) {
    for shader in shaders(&programs(), device) {
        let source = shader.source().unwrap_or_else(|error| panic!("{error}"));
        let (module, info) = shader.validate(&source).unwrap_or_else(|error| panic!("{error}"));
        let shared =
            module.global_variables.iter().filter(|(_, variable)| variable.space == naga::AddressSpace::WorkGroup);
        let bytes: u32 = shared
            .map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx()).next_multiple_of(16))
            .sum();
        assert!(bytes as usize <= device.workgroup_bytes, "{bytes} bytes of workgroup memory in\n{source}");
        assert!(shader.writes().count() <= device.storage_buffers, "too many bindings in\n{source}");
        assert!(module.entry_points[0].workgroup_size[0] <= 256, "too many threads in\n{source}");
        assert!(device.f16 || !source.contains("enable "), "an optional feature in\n{source}");
        let variables = module.global_variables.iter().map(|(_, own)| &own.name);
        let mut names = variables.chain(module.functions.iter().map(|(_, own)| &own.name)).flatten();
        assert!(
            !names.any(|name| BUILT_IN.split(' ').any(|own| own == name)),
            "a formula would miss a function in\n{source}"
        );
        write(&module, &info).unwrap_or_else(|error| panic!("{error} in\n{source}"));
    }
    for shader in ["texture_read", "texture_write"].map(|template| Shader { template, ..Shader::default() }) {
        let (module, info) = shader.validate(&shader.source().unwrap()).unwrap_or_else(|error| panic!("{error}"));
        write(&module, &info).unwrap_or_else(|error| panic!("{error} in {}", shader.template));
    }
}

fn to_spirv(module: &naga::Module, info: &naga::valid::ModuleInfo) -> Result<(), String> {
    let options = spv::Options { lang_version: (1, 6), ..Default::default() };
    spv::write_vec(module, info, &options, None).map(drop).map_err(|error| error.to_string())
}

fn to_msl(module: &naga::Module, info: &naga::valid::ModuleInfo) -> Result<(), String> {
    let options = msl::Options { lang_version: (2, 4), ..Default::default() };
    let (_, translation) =
        msl::write_string(module, info, &options, &Default::default()).map_err(|error| error.to_string())?;
    translation.entry_point_names.into_iter().try_for_each(|name| name.map(drop).map_err(|error| error.to_string()))
}

fn to_hlsl(module: &naga::Module, info: &naga::valid::ModuleInfo) -> Result<(), String> {
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_2, ..Default::default() };
    let written = hlsl::Writer::new(&mut String::new(), &options, &Default::default()).write(module, info, None);
    written
        .map_err(|error| error.to_string())?
        .entry_point_names
        .into_iter()
        .try_for_each(|name| name.map(drop).map_err(|error| error.to_string()))
}

#[test]
fn vulkan_shaders_become_spirv() {
    translate(&NVIDIA, to_spirv);
    translate(&AMD, to_spirv);
}

#[test]
fn metal_shaders_become_msl() {
    translate(&APPLE, to_msl);
}

#[test]
fn dx12_shaders_become_hlsl() {
    translate(&DX12, to_hlsl);
}

#[test]
fn portable_shaders_become_all_three() {
    translate(&Capabilities::PORTABLE, |module, info| {
        to_spirv(module, info).and(to_msl(module, info)).and(to_hlsl(module, info))
    });
}

#[test]
fn the_table_reaches_every_matmul_path() {
    let (programs, mut paths) = (programs(), std::collections::BTreeSet::new());
    for profile in [Profile::Wide, Profile::Narrow, Profile::Vague] {
        for program in &programs {
            for dispatch in plan(program.clone(), &PASSES, &profile.capabilities(NVIDIA)).unwrap().dispatches {
                let Some((_, tile)) =
                    dispatch.summary.split_once(" in ").filter(|_| dispatch.shader.template.starts_with("mat"))
                else {
                    continue;
                };
                let tile = if dispatch.shader.template == "matvec" { "" } else { tile.split(' ').next().unwrap() };
                paths.insert(format!("{} {tile}", dispatch.shader.template).trim().to_owned());
                paths.extend(dispatch.summary.contains("split").then(|| format!("{} split", dispatch.shader.template)));
            }
        }
    }
    let tiled = ["128x128", "32x64", "64x64", "split"].map(|path| format!("matmul_tiled {path}"));
    let cooperative = ["128x256", "128x64", "64x64", "split"].map(|path| format!("matmul_cooperative {path}"));
    assert_eq!(Vec::from_iter(paths), [&cooperative[..], &tiled, &["matvec".into(), "matvec split".into()]].concat());
}

#[test]
fn one_of_each_family_reads_well() {
    let (programs, mut shown) = (programs(), HashSet::new());
    let mut sources: Vec<(&str, String)> =
        shaders(&programs, &APPLE).iter().map(|shader| (shader.template, shader.source().unwrap())).collect();
    sources.sort_by_key(|(_, source)| source.len());
    for (family, source) in sources.into_iter().filter(|(family, _)| shown.insert(*family)) {
        insta::assert_snapshot!(family, source);
    }
}

#[test]
fn the_table_reaches_every_tile_of_attention() {
    let devices = [Profile::Wide, Profile::Narrow].map(|profile| profile.capabilities(NVIDIA));
    let plans = |device| cases::attention().into_iter().map(move |case| plan(case.program(), &PASSES, device).unwrap());
    let dispatches = devices.iter().chain([&Capabilities::PORTABLE]).flat_map(plans).flat_map(|plan| plan.dispatches);
    let tile = |summary: &str| summary.split(' ').skip_while(|word| *word != "in").nth(1).map(str::to_owned);
    let tiles: HashSet<String> =
        dispatches.filter(|own| own.shader.template == "attention").filter_map(|own| tile(&own.summary)).collect();
    assert_eq!(tiles.len(), 7, "{tiles:?}");
}
