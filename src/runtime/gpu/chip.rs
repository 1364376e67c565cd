//! What wgpu does not tell of a GPU: its size, and which arithmetic it has in hardware.
//!
//! Nothing here is timed. A timing varies, and plans that followed it would not give the same bits from run to run.

use super::AdapterKind;

/// PCI vendor ids.
pub(super) const NVIDIA: u32 = 0x10de;
pub(super) const AMD: u32 = 0x1002;
const INTEL: u32 = 0x8086;
const ARM: u32 = 0x13b5;
const QUALCOMM: u32 = 0x5143;

pub(super) struct Chip {
    /// See [`Capabilities::compute_units`](crate::kernels::Capabilities::compute_units).
    pub compute_units: usize,
    pub has_integer_dots: bool,
    /// Whether any f16 arithmetic that it offers takes two at a time. Apple's takes one.
    pub has_packed_f16: bool,
    pub has_many_registers: bool,
    /// See [`Capabilities::rounds_to_f16`](crate::kernels::Capabilities::rounds_to_f16).
    pub rounds_to_f16: bool,
}

impl Chip {
    pub fn of(adapter: &wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        let guess = Self::guess(&info);
        #[cfg(any(windows, target_os = "linux", target_os = "android"))]
        let guess = guess.told_by_vulkan(adapter);
        guess
    }

    /// A browser gives no id, but may name the vendor.
    #[cfg(target_family = "wasm")]
    pub fn in_browser(adapter: &wgpu::Adapter, device: &wgpu::webgpu::GpuDevice) -> Self {
        let named = Some(device.adapter_info()).filter(|own| own.is_object()).map(|own| own.vendor());
        let vendors = [("nvidia", NVIDIA), ("amd", AMD), ("intel", INTEL), ("arm", ARM), ("qualcomm", QUALCOMM)];
        let vendor = vendors.into_iter().find(|own| named.as_deref() == Some(own.0)).map_or(0, |own| own.1);
        Self::guess(&wgpu::AdapterInfo { vendor, ..adapter.get_info() })
    }

    fn guess(info: &wgpu::AdapterInfo) -> Self {
        let apple = |(class, cores): (&str, usize)| info.name.ends_with(class).then_some(cores);
        let compute_units = match AdapterKind::of(info) {
            _ if info.name.starts_with("Apple") => {
                [("Ultra", 64), ("Max", 32), ("Pro", 16)].into_iter().find_map(apple).unwrap_or(8)
            }
            AdapterKind::Discrete | AdapterKind::Other => 32,
            AdapterKind::Integrated | AdapterKind::Software => 8,
        };
        Self {
            compute_units,
            has_integer_dots: info.backend != wgpu::Backend::Metal && [NVIDIA, AMD, INTEL].contains(&info.vendor),
            has_packed_f16: [NVIDIA, AMD, INTEL, ARM, QUALCOMM].contains(&info.vendor),
            has_many_registers: [NVIDIA, AMD].contains(&info.vendor),
            rounds_to_f16: info.vendor == NVIDIA && info.backend == wgpu::Backend::Vulkan,
        }
    }

    #[cfg(any(windows, target_os = "linux", target_os = "android"))]
    fn told_by_vulkan(self, adapter: &wgpu::Adapter) -> Self {
        use ash::vk;

        // SAFETY: the handles are only read, and not kept.
        let Some(own) = (unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }) else { return self };
        let (instance, offers) =
            (own.shared_instance(), |name| own.physical_device_capabilities().supports_extension(name));
        let version = own.physical_device_capabilities().properties().api_version.min(instance.instance_api_version());
        let mut dots = vk::PhysicalDeviceShaderIntegerDotProductProperties::default();
        let mut nvidia = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
        let mut amd = vk::PhysicalDeviceShaderCoreProperties2AMD::default();
        let mut all = vk::PhysicalDeviceProperties2::default();
        if version >= vk::API_VERSION_1_3 || offers(ash::khr::shader_integer_dot_product::NAME) {
            all = all.push_next(&mut dots);
        }
        if offers(ash::nv::shader_sm_builtins::NAME) {
            all = all.push_next(&mut nvidia);
        }
        if offers(ash::amd::shader_core_properties2::NAME) {
            all = all.push_next(&mut amd);
        }
        if version >= vk::API_VERSION_1_1 {
            // SAFETY: Vulkan 1.1 has this call, and the device has the extension of each struct in the chain.
            unsafe { instance.raw_instance().get_physical_device_properties2(own.raw_physical_device(), &mut all) };
        }
        // Two of AMD's compute units have the lanes of one of NVIDIA's.
        let told = nvidia.shader_sm_count.max(amd.active_compute_unit_count / 2) as usize;
        Self {
            compute_units: if told > 0 { told } else { self.compute_units },
            has_integer_dots: dots.integer_dot_product4x8_bit_packed_signed_accelerated == vk::TRUE,
            ..self
        }
    }
}

/// The bytes of its largest heap that lies on the device.
#[cfg(any(windows, target_os = "linux", target_os = "android"))]
pub(super) fn memory(adapter: &wgpu::Adapter) -> Option<u64> {
    // SAFETY: the handles are only read, and not kept. Every version of Vulkan has this call.
    let properties = unsafe {
        let own = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        own.shared_instance().raw_instance().get_physical_device_memory_properties(own.raw_physical_device())
    };
    let is_own = |heap: &&ash::vk::MemoryHeap| heap.flags.contains(ash::vk::MemoryHeapFlags::DEVICE_LOCAL);
    properties.memory_heaps_as_slice().iter().filter(is_own).map(|heap| heap.size).max()
}

#[cfg(not(any(windows, target_os = "linux", target_os = "android")))]
pub(super) fn memory(_: &wgpu::Adapter) -> Option<u64> {
    None
}
