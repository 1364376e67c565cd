//! Every shader that the table of cases needs, for devices that are not here.

use std::collections::{BTreeSet, HashSet};

use naga::back::{hlsl, msl, spv};
use naga::{Module, valid::ModuleInfo};

use super::cases;
use super::devices::{AMD, APPLE, DX12, NVIDIA};
use super::harness::Case;
use crate::DType;
use crate::compile::{PASSES, Plan, plan};
use crate::kernels::{Capabilities, Schedule, Shader, template};

/// WGSL's functions whose names a shader might well give to something of its own.
const BUILT_IN: &str =
    "all any clamp cross degrees distance fract length mix normalize reflect saturate sign step transpose";

/// The shaders for a device, planned as it is, as if it were tiny, and as a tuning may choose.
fn shaders(device: &Capabilities) -> Vec<Shader> {
    let schedules: Vec<Schedule> = cases::all().iter().map(Case::schedule).collect();
    let devices = [device.compute_units, 1].map(|compute_units| Capabilities { compute_units, ..device.clone() });
    let plans =
        devices.iter().flat_map(|device| schedules.iter().map(|own| plan(own.clone(), &PASSES, device).unwrap()));
    let (dispatches, mut seen) = (plans.chain(tuned_plans(device)).flat_map(|plan| plan.dispatches), HashSet::new());
    dispatches.map(|dispatch| dispatch.shader).filter(|shader| seen.insert(shader.clone())).collect()
}

fn tuned_plans(device: &Capabilities) -> Vec<Plan> {
    let plans =
        |case: &Case| Vec::from_iter(case.trials(device).map(|trial| plan(case.schedule(), &PASSES, &trial).unwrap()));
    [DType::F32, DType::F16].into_iter().flat_map(cases::tunable).flat_map(|case| plans(&case)).collect()
}

/// Validates a shader, and holds it to the device's limits.
pub(super) fn validate(shader: &Shader, device: &Capabilities) -> (Module, ModuleInfo) {
    let source = shader.source().unwrap_or_else(|error| panic!("{error}"));
    let (module, info) = shader.validate(&source).unwrap_or_else(|error| panic!("{error}"));
    let shared = module.global_variables.iter().filter(|(_, variable)| variable.space == naga::AddressSpace::WorkGroup);
    let sizes: Vec<u32> = shared.map(|(_, own)| module.types[own.ty].inner.size(module.to_ctx())).collect();
    let is_aligned = sizes.iter().all(|size| size.is_multiple_of(16));
    assert!(is_aligned || !shader.template.name.ends_with("cooperative"), "a tile may start off a vector in\n{source}");
    let bytes: u32 = sizes.iter().map(|size| size.next_multiple_of(16)).sum();
    assert!(bytes as usize <= device.workgroup_bytes, "{bytes} bytes of workgroup memory in\n{source}");
    assert!(shader.writes().count() <= device.storage_buffers, "too many bindings in\n{source}");
    assert!(module.entry_points[0].workgroup_size[0] <= 256, "too many threads in\n{source}");
    assert!(device.f16 || !source.contains("enable "), "an optional feature in\n{source}");
    let variables = module.global_variables.iter().map(|(_, own)| &own.name);
    let hides_a_built_in = |name: &String| BUILT_IN.split(' ').any(|own| own == name);
    let mut names = variables.chain(module.functions.iter().map(|(_, own)| &own.name)).flatten();
    assert!(!names.any(hides_a_built_in), "a formula would miss a function in\n{source}");
    drop(names);
    (module, info)
}

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Has `write` translate each of the device's shaders.
fn translate(device: &Capabilities, write: impl Fn(&Module, &ModuleInfo) -> Outcome) {
    for shader in shaders(device) {
        let (module, info) = validate(&shader, device);
        write(&module, &info).unwrap_or_else(|error| panic!("{error} in\n{}", shader.source().unwrap()));
    }
    for template in [template!("texture_read"), template!("texture_write")] {
        let shader = Shader { template, ..Shader::default() };
        let (module, info) = shader.validate(&shader.source().unwrap()).unwrap_or_else(|error| panic!("{error}"));
        write(&module, &info).unwrap_or_else(|error| panic!("{error} in {}", shader.template.name));
    }
}

fn to_spirv(module: &Module, info: &ModuleInfo) -> Outcome {
    let options = spv::Options { lang_version: (1, 6), ..Default::default() };
    Ok(spv::write_vec(module, info, &options, None).map(drop)?)
}

fn to_msl(module: &Module, info: &ModuleInfo) -> Outcome {
    let options = msl::Options { lang_version: (2, 4), ..Default::default() };
    let (_, translation) = msl::write_string(module, info, &options, &Default::default())?;
    Ok(translation.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?)
}

fn to_hlsl(module: &Module, info: &ModuleInfo) -> Outcome {
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_2, ..Default::default() };
    let written = hlsl::Writer::new(&mut String::new(), &options, &Default::default()).write(module, info, None)?;
    Ok(written.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?)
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
fn the_tunable_cases_reach_every_tile() {
    let decisions = tuned_plans(&NVIDIA).into_iter().flat_map(|plan| plan.dispatches).filter_map(|own| own.decision);
    let tile = |way: &str| way.split(',').next().unwrap().to_owned();
    let tiles: BTreeSet<String> =
        decisions.filter(|own| !own.way.contains("teams")).map(|own| tile(&own.way)).collect();
    // Four register tiles and five cooperative ones for matmuls. For attention, seven and two more.
    assert_eq!(tiles.len(), 4 + 5 + 7 + 2, "{tiles:?}");
}

#[test]
fn one_of_each_family_reads_well() {
    let mut shown = HashSet::new();
    let mut sources: Vec<(&str, String)> =
        shaders(&APPLE).iter().map(|shader| (shader.template.name, shader.source().unwrap())).collect();
    sources.sort_by_key(|(_, source)| source.len());
    for (family, source) in sources.into_iter().filter(|(family, _)| shown.insert(*family)) {
        // Rewording a comment should not fail a test.
        let code: String = source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
        insta::assert_snapshot!(family, code);
    }
}
