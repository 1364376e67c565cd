//! Every shader that the table of cases needs, in each backend's own language, as wgpu would write it.

use std::collections::HashSet;
use std::path::Path;

use naga::back::{hlsl, msl, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::{Module, valid::ModuleInfo};

use super::devices::{AMD, APPLE, DXC, FXC, NVIDIA};
use super::shaders::{shaders, validate};
use crate::kernels::{Capabilities, Feature, Probe, Shader, template};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
/// It is told whether the runtime checks are on.
type Writer<T> = fn(&Module, &ModuleInfo, bool) -> Outcome<T>;

fn every_shader(device: &Capabilities) -> Vec<Shader> {
    let probes = Feature::ALL.into_iter().filter_map(|feature| Probe::of(feature, device));
    let textures = [template!("texture_read"), template!("texture_write")];
    let others =
        probes.map(|own| own.launch.shader).chain(textures.map(|template| Shader { template, ..Shader::default() }));
    shaders(device).into_iter().chain(others).collect()
}

fn translate<T>(shader: &Shader, device: &Capabilities, write: Writer<T>) -> T {
    let (module, info) = validate(shader, device);
    write(&module, &info, device.checked).unwrap_or_else(|error| panic!("{error} in\n{}", shader.source().unwrap()))
}

fn translate_all<T>(device: &Capabilities, write: Writer<T>) {
    every_shader(device).iter().for_each(|shader| _ = translate(shader, device, write));
}

fn to_spirv(module: &Module, info: &ModuleInfo, _: bool) -> Outcome<Vec<u32>> {
    Ok(spv::write_vec(module, info, &spv::Options { lang_version: (1, 6), ..Default::default() }, None)?)
}

fn to_msl(module: &Module, info: &ModuleInfo, checked: bool) -> Outcome<String> {
    let policy = if checked { BoundsCheckPolicy::Restrict } else { BoundsCheckPolicy::Unchecked };
    let options = msl::Options {
        lang_version: (2, 4),
        bounds_check_policies: BoundsCheckPolicies {
            index: policy,
            buffer: policy,
            image_load: policy,
            ..Default::default()
        },
        zero_initialize_workgroup_memory: checked,
        force_loop_bounding: checked,
        emit_int_div_checks: checked,
        ..Default::default()
    };
    let (text, translation) = msl::write_string(module, info, &options, &Default::default())?;
    translation.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    Ok(text)
}

fn to_hlsl(module: &Module, info: &ModuleInfo, checked: bool, shader_model: hlsl::ShaderModel) -> Outcome<String> {
    let bindings = module.global_variables.iter().filter_map(|(_, variable)| variable.binding);
    let target = |register| hlsl::BindTarget { register, ..Default::default() };
    let options = hlsl::Options {
        shader_model,
        binding_map: bindings.map(|binding| (binding, target(binding.binding))).collect(),
        fake_missing_bindings: false,
        special_constants_binding: Some(target(64)),
        zero_initialize_workgroup_memory: checked,
        restrict_indexing: checked,
        force_loop_bounding: checked,
        ..Default::default()
    };
    let mut text = String::new();
    let written = hlsl::Writer::new(&mut text, &options, &Default::default()).write(module, info, None)?;
    // `tests/compilers/hlsl.c` reads these lines.
    for (entry, name) in module.entry_points.iter().zip(written.entry_point_names) {
        text.insert_str(0, &format!("// {} {}\n", hlsl::shader_stage_to_hlsl_str(entry.stage), name?));
    }
    Ok(text)
}

const FOR_FXC: Writer<String> = |module, info, checked| to_hlsl(module, info, checked, hlsl::ShaderModel::V5_1);
const FOR_DXC: Writer<String> = |module, info, checked| to_hlsl(module, info, checked, hlsl::ShaderModel::V6_2);

#[test]
fn vulkan_shaders_become_spirv() {
    translate_all(&NVIDIA, to_spirv);
    translate_all(&AMD, to_spirv);
}

#[test]
fn metal_shaders_become_msl() {
    translate_all(&APPLE, to_msl);
}

#[test]
fn dx12_shaders_become_hlsl() {
    translate_all(&DXC, FOR_DXC);
}

#[test]
fn portable_shaders_become_all_three() {
    translate_all(&Capabilities::PORTABLE, |module, info, checked| {
        to_spirv(module, info, checked).and(to_msl(module, info, checked)).and(FOR_DXC(module, info, checked))
    });
}

/// The first and the last of each template, and one in `TILEWRIGHT_ONE_IN` of the rest.
fn sample(shaders: &[Shader]) -> impl Iterator<Item = (usize, &Shader)> {
    let step: usize = std::env::var("TILEWRIGHT_ONE_IN").map_or(1, |step| step.parse().unwrap());
    let mut seen = HashSet::new();
    shaders.iter().enumerate().filter(move |&(number, Shader { template, .. })| {
        seen.insert(template.name)
            | (number % step == 0)
            | shaders[number + 1..].iter().all(|own| own.template != *template)
    })
}

#[test]
#[ignore = "writes files for scripts/test-compilers"]
fn write_for_compilers() {
    let folder = std::env::var("TILEWRIGHT_TRANSLATIONS").unwrap();
    let portable_for_fxc = Capabilities { slow_compiler: true, ..Capabilities::PORTABLE };
    let sets: [(&str, Capabilities, Writer<String>, &str); 6] = [
        ("fxc", FXC, FOR_FXC, "hlsl"),
        ("fxc/portable", portable_for_fxc, FOR_FXC, "hlsl"),
        ("dxc", DXC, FOR_DXC, "hlsl"),
        ("dxc/portable", Capabilities::PORTABLE, FOR_DXC, "hlsl"),
        ("metal", APPLE, to_msl, "metal"),
        ("metal/portable", Capabilities::PORTABLE, to_msl, "metal"),
    ];
    for (set, device, write, extension) in sets {
        let folder = Path::new(&folder).join(set);
        std::fs::create_dir_all(&folder).unwrap();
        for (number, shader) in sample(&every_shader(&device)) {
            let path = folder.join(format!("{}-{number}", shader.template.name.replace('/', "-")));
            std::fs::write(path.with_extension("wgsl"), shader.source().unwrap()).unwrap();
            std::fs::write(path.with_extension(extension), translate(shader, &device, write)).unwrap();
        }
    }
}
