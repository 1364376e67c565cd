//! Every shader that the table of cases needs, for devices that are not here.

use std::collections::{BTreeSet, HashSet};

use naga::valid::ModuleInfo;
use naga::{Expression, Module, TypeInner};

use super::cases;
use super::devices::{APPLE, DXC, NVIDIA};
use super::harness::Case;
use crate::DType;
use crate::compile::{PASSES, Plan, plan};
use crate::kernels::{Capabilities, Schedule, Shader};

/// WGSL's functions whose names a shader might well give to something of its own.
const BUILT_IN: &str =
    "all any clamp cross degrees distance fract length mix normalize reflect saturate sign step transpose";

/// The shaders for a device, planned as it is, as if it were tiny, and as a tuning may choose.
pub(super) fn shaders(device: &Capabilities) -> Vec<Shader> {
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
    assert!(!has_zero_of_alias(&module), "write `Alias(0)`, not `Alias()`, in\n{source}");
    (module, info)
}

/// For `Alias()` beside `vec4f()`, naga's HLSL defines one helper twice. Firefox uses naga too, so the text must avoid it.
fn has_zero_of_alias(module: &Module) -> bool {
    let functions =
        module.functions.iter().map(|(_, own)| own).chain(module.entry_points.iter().map(|own| &own.function));
    functions.flat_map(|function| function.expressions.iter()).any(|(_, expression)| {
        let Expression::ZeroValue(of) = *expression else { return false };
        module.types[of].name.is_some()
            && matches!(module.types[of].inner, TypeInner::Scalar(_) | TypeInner::Vector { .. })
    })
}

/// Fast math, which Metal always has, may drop whatever uses one. Their bits may only be compared with.
#[test]
fn no_shader_has_a_constant_infinity_or_nan() {
    for source in shaders(&APPLE).iter().map(|shader| shader.source().unwrap()) {
        let code = source.replace("> 0x7f800000u", "").replace("< 0x7f800000u", "");
        assert!(["0x7f800000", "0xff800000", "0x7fc00000"].iter().all(|bits| !code.contains(bits)), "{source}");
    }
}

#[test]
fn the_tunable_cases_reach_every_tile() {
    let decisions = tuned_plans(&NVIDIA).into_iter().flat_map(|plan| plan.dispatches).filter_map(|own| own.decision);
    let tile = |way: &str| way.split(',').next().unwrap().to_owned();
    let tiles: BTreeSet<String> =
        decisions.filter(|own| !own.way.contains("teams")).map(|own| tile(&own.way)).collect();
    // For matmuls, five register tiles and nine cooperative ones. For attention, four and three.
    assert_eq!(tiles.len(), 5 + 9 + 4 + 3, "{tiles:?}");
}

#[test]
fn one_of_each_family_reads_well() {
    let (mut shown, special) = (HashSet::new(), shaders(&DXC).into_iter().filter(|shader| shader.needs.is_some()));
    let all = shaders(&APPLE).into_iter().chain(special);
    let mut sources = Vec::from_iter(all.map(|shader| (shader.template.name, shader.source().unwrap())));
    sources.sort_by_key(|(_, source)| source.len());
    for (family, source) in sources.into_iter().filter(|(family, _)| shown.insert(*family)) {
        // Rewording a comment should not fail a test.
        let code: String = source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
        insta::assert_snapshot!(family, code);
    }
}
