//! Finds, chooses and opens an adapter.

use std::path::PathBuf;
use std::sync::Arc;

use wgpu::Features;

use super::chip::Chip;
use super::{AdapterInfo, AdapterKind, Gpu, GpuOptions, Shared, features};
use crate::error::{Error, Result};
use crate::kernels::{Capabilities, Choices, Cooperative};
use crate::support::order::sort_by_key;

const WHAT_TO_INSTALL: &str = if cfg!(target_family = "wasm") {
    "This needs a browser with WebGPU."
} else if cfg!(windows) {
    "Install your GPU's current driver, with Vulkan or DirectX 12."
} else if cfg!(target_vendor = "apple") {
    "This needs a device with Metal."
} else {
    "Install your GPU's Vulkan driver, or Mesa's software one (lavapipe): \
     `apt install mesa-vulkan-drivers libvulkan1`, `dnf install mesa-vulkan-drivers` or `pacman -S vulkan-swrast`."
};

/// Every adapter, best first, and the one that `options` choose.
async fn find(options: &GpuOptions) -> Result<(Vec<wgpu::Adapter>, usize)> {
    let descriptor = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let instance = wgpu::Instance::new(descriptor.with_env());
    let power_preference = wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
    let mut adapters = if cfg!(target_family = "wasm") {
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        instance.request_adapter(&options).await.into_iter().collect()
    } else {
        instance.enumerate_adapters(wgpu::Backends::all()).await
    };
    adapters.retain(|adapter| has_default_limits(&adapter.limits()));
    if adapters.is_empty() {
        let narrowed = std::env::var("WGPU_BACKEND")
            .map(|backends| format!(" for WGPU_BACKEND={backends} (the backends are vulkan, metal and dx12)"));
        return Err(Error::NoAdapter {
            reason: format!("none was found{}. {WHAT_TO_INSTALL}", narrowed.unwrap_or_default()),
        });
    }
    sort_by_key(&mut adapters, |adapter| {
        let info = adapter.get_info();
        let rank = match AdapterKind::of(&info) {
            AdapterKind::Integrated if power_preference == wgpu::PowerPreference::LowPower => 0,
            AdapterKind::Discrete => 1,
            AdapterKind::Integrated => 2,
            AdapterKind::Other => 3,
            AdapterKind::Software => 4,
        };
        // DX12 has no cooperative matrices.
        (rank, info.backend == wgpu::Backend::Dx12)
    });
    let wanted = options.adapter.clone().or_else(|| std::env::var("WGPU_ADAPTER_NAME").ok());
    let chosen = wanted.map_or(Ok(0), |wanted| choose(&adapters, &wanted))?;
    Ok((adapters, chosen))
}

fn has_default_limits(limits: &wgpu::Limits) -> bool {
    let least = Capabilities::PORTABLE;
    limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x) >= 256
        && limits.max_compute_workgroup_storage_size as usize >= least.workgroup_bytes
        && limits.max_storage_buffers_per_shader_stage as usize >= least.storage_buffers
}

fn choose(adapters: &[wgpu::Adapter], wanted: &str) -> Result<usize> {
    let names: Vec<String> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    // One digit is a number: as a part of a name it would match by accident.
    let chosen = match wanted.parse::<usize>() {
        Ok(number) if number < names.len().max(10) => Some(number).filter(|&number| number < names.len()),
        _ => names.iter().position(|name| name.to_ascii_lowercase().contains(&wanted.to_ascii_lowercase())),
    };
    chosen.ok_or_else(|| {
        let listed: Vec<String> = names.iter().enumerate().map(|(number, name)| format!("{number}: {name}")).collect();
        Error::NoAdapter { reason: format!("none matches {wanted:?}. The adapters are {}", listed.join("; ")) }
    })
}

#[cfg(not(target_family = "wasm"))]
pub(super) async fn list(options: &GpuOptions) -> Result<Vec<AdapterInfo>> {
    let (adapters, chosen) = find(options).await?;
    let describe = |(number, adapter): (usize, &wgpu::Adapter)| {
        let features =
            features::Features::new(adapter.get_info(), super::chip::memory(adapter), offered(adapter, options));
        features.recall(folder(&options.tuning_folder, TUNING).as_deref());
        AdapterInfo { selected: number == chosen, ..features.now().info.clone() }
    };
    Ok(adapters.iter().enumerate().map(describe).collect())
}

pub(super) async fn open(options: &GpuOptions, change: impl FnOnce(Capabilities) -> Capabilities) -> Result<Gpu> {
    let (adapters, chosen) = find(options).await?;
    let adapter = &adapters[chosen];
    let refused = |error: wgpu::RequestDeviceError| Error::Device {
        doing: format!("opening {}", AdapterInfo::new(&adapter.get_info(), &offered(adapter, options))),
        reason: error.to_string(),
    };
    let (device, queue) = adapter.request_device(&descriptor(adapter, options)).await.map_err(refused)?;
    let capabilities = change(opened_with(adapter, &device, options));
    let gpu = assemble(adapter, device, queue, capabilities, options);
    let reason = Arc::clone(&gpu.0.lost);
    gpu.0.device.set_device_lost_callback(move |_, message| _ = reason.set(message));
    Ok(gpu)
}

pub(crate) fn wrap(
    adapter: &wgpu::Adapter,
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    options: &GpuOptions,
) -> Result<Gpu> {
    if !has_default_limits(&device.limits()) {
        let reason = "it needs workgroups of 256 threads with 16 KiB of memory, and 8 storage buffers in a shader";
        return Err(Error::unsupported("a device below WebGPU's default limits", reason));
    }
    Ok(assemble(adapter, device.clone(), queue.clone(), opened_with(adapter, device, options), options))
}

fn assemble(
    adapter: &wgpu::Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    capabilities: Capabilities,
    options: &GpuOptions,
) -> Gpu {
    let features = features::Features::new(adapter.get_info(), super::chip::memory(adapter), capabilities);
    log::info!("running on {}", features.now().info);
    let (pipelines, texture_pipelines, usage, in_flight, lost) = Default::default();
    Gpu(Arc::new(Shared {
        device,
        queue,
        #[cfg(not(target_family = "wasm"))]
        findings: features.recall(folder(&options.tuning_folder, TUNING).as_deref()).into(),
        features,
        pipelines,
        texture_pipelines,
        usage,
        budget: options.memory_budget,
        in_flight,
        lost,
        dump: folder(&options.dump, "TILEWRIGHT_DUMP"),
        #[cfg(not(target_family = "wasm"))]
        staging: Default::default(),
        #[cfg(test)]
        tamper: Default::default(),
    }))
}

#[cfg(not(target_family = "wasm"))]
const TUNING: &str = "TILEWRIGHT_TUNING";

fn folder(given: &Option<PathBuf>, variable: &str) -> Option<PathBuf> {
    given.clone().or_else(|| std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(Into::into))
}

pub(crate) fn descriptor(adapter: &wgpu::Adapter, options: &GpuOptions) -> wgpu::DeviceDescriptor<'static> {
    let wanted = offered(adapter, options);
    let mut descriptor =
        wgpu::DeviceDescriptor { required_limits: allowed(adapter.limits(), options), ..Default::default() };
    descriptor.required_features.set(Features::SHADER_F16, wanted.f16);
    descriptor.required_features.set(Features::SHADER_INT64, wanted.int64);
    descriptor.required_features.set(Features::SUBGROUP, wanted.subgroup > 1);
    descriptor.required_features.set(Features::TIMESTAMP_QUERY, wanted.timestamps);
    if wanted.cooperative.is_some() {
        descriptor.required_features |= COOPERATIVE;
        // SAFETY: this only accepts that wgpu's cooperative matrices may have bugs. They are used by
        // one shader of ours, which is tested against the reference at each size that it takes.
        descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    }
    descriptor
}

const COOPERATIVE: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SUBGROUP).union(Features::SHADER_F16);

fn allowed(limits: wgpu::Limits, options: &GpuOptions) -> wgpu::Limits {
    if options.portable { wgpu::Limits::default().or_worse_values_from(&limits) } else { limits }
}

/// What a device would have, if it were opened with `options`.
fn offered(adapter: &wgpu::Adapter, options: &GpuOptions) -> Capabilities {
    capabilities(adapter, Chip::of(adapter), adapter.features(), adapter.limits(), options)
}

fn opened_with(adapter: &wgpu::Adapter, device: &wgpu::Device, options: &GpuOptions) -> Capabilities {
    // wgpu neither reports nor asks for a browser's subgroups, but the package opens its device with them.
    #[cfg(target_family = "wasm")]
    if let Some(own) = device.as_webgpu() {
        let subgroups = if own.features().has("subgroups") { Features::SUBGROUP } else { Features::empty() };
        return capabilities(
            adapter,
            Chip::in_browser(adapter, own),
            device.features() | subgroups,
            device.limits(),
            options,
        );
    }
    capabilities(adapter, Chip::of(adapter), device.features(), device.limits(), options)
}

fn capabilities(
    adapter: &wgpu::Adapter,
    chip: Chip,
    features: Features,
    limits: wgpu::Limits,
    options: &GpuOptions,
) -> Capabilities {
    let (info, limits) = (adapter.get_info(), allowed(limits, options));
    let features = if options.portable { Features::empty() } else { features };
    // wgpu does not say which compiler it found, but only DXC gives subgroups.
    let slow_compiler = info.backend == wgpu::Backend::Dx12 && !adapter.features().contains(Features::SUBGROUP);
    Capabilities {
        f16: features.contains(Features::SHADER_F16),
        f16_arithmetic: features.contains(Features::SHADER_F16) && chip.has_packed_f16,
        rounds_to_f16: chip.rounds_to_f16,
        int64: features.contains(Features::SHADER_INT64),
        integer_dots: chip.has_integer_dots && !slow_compiler,
        subgroup: if features.contains(Features::SUBGROUP) { subgroup(&info) } else { 1 },
        // Their smallest tiles are past the default of 16 KiB.
        cooperative: (features.contains(COOPERATIVE) && limits.max_compute_workgroup_storage_size >= 32 << 10)
            .then(|| cooperative(adapter))
            .flatten(),
        timestamps: features.contains(Features::TIMESTAMP_QUERY),
        checked: options.portable || cfg!(target_family = "wasm"),
        // Byte offsets stay within an i32, which some drivers assume.
        binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(i32::MAX as u64) / 256
            * 256,
        // More would only make longer shaders.
        storage_buffers: (limits.max_storage_buffers_per_shader_stage as usize).min(16),
        workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
        workgroups_per_axis: (limits.max_compute_workgroups_per_dimension as usize).min(65535),
        compute_units: chip.compute_units,
        many_registers: chip.has_many_registers,
        lean_tiles: cfg!(target_family = "wasm") && AdapterKind::of(&info) == AdapterKind::Software,
        slow_compiler,
        choices: Choices::ByRule,
    }
}

fn subgroup(info: &wgpu::AdapterInfo) -> usize {
    Some(info.subgroup_min_size as usize).filter(|size| size.is_power_of_two()).unwrap_or(1)
}

fn cooperative(adapter: &wgpu::Adapter) -> Option<Cooperative> {
    use wgpu::CooperativeScalarType::{F16, F32};

    let (info, shapes) = (adapter.get_info(), adapter.cooperative_matrix_properties());
    let offers = |size: u32| {
        shapes.iter().any(|shape| {
            (shape.m_size, shape.n_size, shape.k_size, shape.ab_type, shape.cr_type) == (size, size, size, F16, F32)
        })
    };
    // A tile takes four subgroups, in at most 256 threads.
    let size = [16, 8].into_iter().find(|&size| offers(size) && info.subgroup_max_size <= 64)?;
    Some(Cooperative {
        size: size as usize,
        largest_subgroup: info.subgroup_max_size as usize,
        subgroup_varies: info.subgroup_min_size != info.subgroup_max_size,
        loads_vectors: info.backend == wgpu::Backend::Vulkan,
    })
}
