//! The optional features that a device is trusted with. Each is proved before its first use, and turned off for
//! good if that fails or if a shader with it does not compile.

use std::collections::HashSet;
use std::sync::{Mutex, OnceLock};

use super::chip::{AMD, NVIDIA};
use super::{AdapterInfo, BindGroup, Buffer, Command, Gpu, Purpose, Recording, lock};
use crate::error::{Error, Result};
use crate::kernels::{Capabilities, Feature, Probe, Shader};
use crate::support::order::sort_indices;

pub(super) struct Features {
    adapter: wgpu::AdapterInfo,
    /// The device as it was opened, and after each feature that it has lost. The last holds. None is ever replaced, so
    /// they can be borrowed.
    editions: [OnceLock<Edition>; Feature::ALL.len() + 1],
    /// Its lock is also held while a feature is turned off.
    proved: Mutex<HashSet<Feature>>,
}

pub(super) struct Edition {
    pub capabilities: Capabilities,
    pub info: AdapterInfo,
}

impl Features {
    /// Of all that the adapter offers, even where that is not known to work.
    pub fn new(adapter: wgpu::AdapterInfo, memory: Option<u64>, capabilities: Capabilities) -> Self {
        let features = Self { adapter, editions: Default::default(), proved: Mutex::default() };
        let info = AdapterInfo { memory, ..AdapterInfo::new(&features.adapter, &capabilities) };
        features.editions[0].get_or_init(|| Edition { capabilities, info });
        if !cooperative_matrices_are_known_to_work(&features.adapter) {
            features.turn_off(Feature::Cooperative, "they are not known to work on this GPU");
        }
        features
    }

    fn edition(&self) -> usize {
        self.editions.iter().take_while(|edition| edition.get().is_some()).count() - 1
    }

    pub fn now(&self) -> &Edition {
        self.editions[self.edition()].wait()
    }

    /// Says whether it was on.
    fn turn_off(&self, feature: Feature, reason: &str) -> bool {
        let (_alone, before) = (lock(&self.proved), self.now());
        if !before.capabilities.has(feature) {
            return false;
        }
        let (capabilities, mut turned_off) = (before.capabilities.without(feature), before.info.turned_off.clone());
        turned_off.push((feature.name(), reason.to_owned()));
        let is_lost = |&own: &Feature| own != feature && before.capabilities.has(own) && !capabilities.has(own);
        let lost = Feature::ALL.into_iter().filter(is_lost);
        turned_off.extend(lost.map(|own| (own.name(), format!("it needs {feature}"))));
        let info =
            AdapterInfo { turned_off, memory: before.info.memory, ..AdapterInfo::new(&self.adapter, &capabilities) };
        self.editions[self.edition() + 1].set(Edition { capabilities, info }).is_ok()
    }

    /// Reads the tunings of a folder, and takes over the verdicts that are kept with them.
    #[cfg(not(target_family = "wasm"))]
    pub fn recall(&self, folder: Option<&std::path::Path>) -> super::tuning::Findings {
        let open = |folder| super::tuning::Findings::open(folder, &self.editions[0].wait().info);
        let findings = folder.map(open).unwrap_or_default();
        for feature in Probe::FEATURES {
            match findings.verdict(feature) {
                Some(Ok(())) => _ = lock(&self.proved).insert(feature),
                Some(Err(reason)) => _ = self.turn_off(feature, reason),
                None => {}
            }
        }
        findings
    }
}

/// The vendor id of lavapipe.
const MESA: u32 = 0x10005;

/// wgpu also offers them on Intel and AMD Macs, and AMD's own drivers on Radeons that have no matrix units.
fn cooperative_matrices_are_known_to_work(adapter: &wgpu::AdapterInfo) -> bool {
    const RDNA_3_AND_4_CARDS: std::ops::Range<u32> = 0x7440..0x7600;
    const OTHER_RDNA_3: [u32; 8] = [0x1114, 0x150e, 0x1586, 0x15bf, 0x15c8, 0x1900, 0x1901, 0x73f0];
    match (adapter.backend, adapter.vendor) {
        (wgpu::Backend::Metal, _) => ["Apple M", "Apple A"].iter().any(|chip| adapter.name.starts_with(chip)),
        (_, NVIDIA | MESA) => true,
        // Mesa's driver offers them only where the chip has them.
        (_, AMD) if adapter.driver == "radv" => true,
        (_, AMD) => RDNA_3_AND_4_CARDS.contains(&adapter.device) || OTHER_RDNA_3.contains(&adapter.device),
        _ => false,
    }
}

impl Gpu {
    /// Proves now each optional feature that is yet to be, so that [`adapter`](Self::adapter) tells which are
    /// [turned off](AdapterInfo::turned_off). No program needs this: a feature is proved before its first use anyway.
    #[cfg(not(target_family = "wasm"))]
    pub fn prove_features(&self) -> Result<()> {
        Probe::FEATURES.into_iter().try_for_each(|feature| crate::block_on(self.prove(feature)))
    }

    /// It changes when a feature is turned off. Plans from before then must be made again.
    pub(crate) fn edition(&self) -> usize {
        self.0.features.edition()
    }

    pub(super) fn is_unproved(&self, feature: Feature) -> bool {
        Probe::FEATURES.contains(&feature) && !lock(&self.0.features.proved).contains(&feature)
    }

    /// Fails only if the device is lost or full.
    pub(super) async fn prove(&self, feature: Feature) -> Result<()> {
        if !self.is_unproved(feature) {
            return Ok(());
        }
        // A fault in what it needs must not be put down to it.
        let device = self.capabilities();
        let needs = |&own: &Feature| own != feature && device.has(feature) && !device.without(own).has(feature);
        for needed in Probe::FEATURES.into_iter().filter(needs) {
            Box::pin(self.prove(needed)).await?;
        }
        let Some(probe) = Probe::of(feature, self.capabilities()) else { return Ok(()) };
        let verdict = match self.passes(&probe).await {
            Ok(true) => Ok(()),
            Ok(false) => Err("its test gave a wrong answer"),
            Err(error @ Error::Shader { .. }) => {
                // That may pass, and is quick to find out again, so it is not kept.
                log::debug!("{error}");
                self.give_up(feature, "its test did not compile");
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        match verdict {
            Ok(()) => _ = lock(&self.0.features.proved).insert(feature),
            Err(reason) => self.give_up(feature, reason),
        }
        // Metal tells no version, so nothing would end a verdict.
        #[cfg(not(target_family = "wasm"))]
        if !self.adapter().driver.is_empty() {
            self.findings().keep_verdict(feature, verdict);
        }
        Ok(())
    }

    /// For a shader that the device has refused: turns off the fewest features without which it takes it, if there are any.
    pub(super) async fn blame(&self, shader: &Shader) -> Result<()> {
        let used = Vec::from_iter(Feature::ALL.into_iter().filter(|&feature| shader.uses(feature)));
        for &feature in &used {
            self.prove(feature).await?;
        }
        if !used.iter().all(|&feature| self.capabilities().has(feature)) {
            return Ok(());
        }
        let reason = format!("the {} shader did not compile with it", shader.template.name);
        // Its work goes to another kernel, so there is nothing to try.
        if let Some(feature) = shader.needs {
            self.give_up(feature, &reason);
            return Ok(());
        }
        let mut subsets = Vec::from_iter(1..1 << used.len());
        sort_indices(&mut subsets, usize::count_ones);
        for bits in subsets {
            let features = Vec::from_iter((0..used.len()).filter(|at| bits >> at & 1 == 1).map(|at| used[at]));
            if self.compile_shader(&features.iter().copied().fold(shader.clone(), Shader::without)).await.is_ok() {
                features.into_iter().for_each(|feature| self.give_up(feature, &reason));
                break;
            }
        }
        Ok(())
    }

    fn give_up(&self, feature: Feature, reason: &str) {
        if self.0.features.turn_off(feature, reason) {
            log::warn!("going on without {feature} on {}: {reason}", self.adapter());
        }
    }

    /// Its pipeline and its few kilobytes are not counted in the device's usage.
    async fn passes(&self, Probe { launch, input, expected }: &Probe) -> Result<bool> {
        let (pipeline, len) = (self.compile_shader(&launch.shader).await?, expected.as_bytes().len() as u64);
        let mut uniforms = launch.uniforms.clone();
        uniforms.resize(uniforms.len().next_multiple_of(4), 0);
        let create = || {
            let raw = [
                self.filled(bytemuck::cast_slice(&uniforms), Purpose::Uniforms),
                self.filled(input.as_bytes(), Purpose::Tensor),
                self.create_buffer(len, Purpose::Tensor),
                self.create_buffer(len, Purpose::Readback),
            ];
            raw.map(|raw| Buffer::adopt(&raw, 0..raw.size()))
        };
        let [uniforms, input, output, readback] = self.scoped(|| "testing a feature".into(), create).await?;
        let command = Command {
            pipeline: &pipeline,
            bind_group: &mut BindGroup::default(),
            uniforms: (&uniforms, 0..uniforms.size()),
            buffers: vec![&input, &output],
            bound_bytes: &[],
            grid: [1; 3],
            repeats: 1,
            work: 0,
            turn: Default::default(),
            awaited: &[],
        };
        let (commands, reads, mut is_right) = (vec![command], vec![(&output, &readback, len)], false);
        let recording = Recording { commands, reads, ..Recording::default() };
        self.submit(recording, |_, bytes| is_right = bytes == expected.as_bytes()).await.map(|_| is_right)
    }
}

#[test]
fn cooperative_matrices_are_taken_only_on_chips_that_have_them() {
    use wgpu::Backend::{Metal, Vulkan};

    let adapters = [
        (Metal, 0, 0, "Apple M1 Pro", "", true),
        (Metal, 0, 0, "AMD Radeon Pro 5500M", "", false),
        (Metal, 0, 0, "Intel(R) UHD Graphics 630", "", false),
        (Metal, 0, 0, "Apple Paravirtual device", "", false),
        (Vulkan, AMD, 0x73bf, "AMD Radeon RX 6800", "AMD proprietary driver", false),
        (Vulkan, AMD, 0x743f, "AMD Radeon RX 6500 XT", "AMD open-source driver", false),
        (Vulkan, AMD, 0x744c, "AMD Radeon RX 7900 XTX", "AMD proprietary driver", true),
        (Vulkan, AMD, 0x15bf, "AMD Radeon 780M", "AMD proprietary driver", true),
        (Vulkan, AMD, 0x9999, "AMD Radeon Graphics", "radv", true),
        (Vulkan, NVIDIA, 0x2330, "NVIDIA H100", "NVIDIA", true),
        (Vulkan, 0x5143, 0, "Adreno (TM) 750", "Qualcomm", false),
    ];
    for (backend, vendor, device, name, driver, is_taken) in adapters {
        let (name, driver, blank) =
            (name.into(), driver.into(), wgpu::AdapterInfo::new(wgpu::DeviceType::Other, backend));
        let adapter = wgpu::AdapterInfo { vendor, device, name, driver, ..blank };
        let features = Features::new(adapter, None, crate::tests::devices::AMD);
        let Edition { capabilities, info } = features.now();
        assert_eq!([capabilities.cooperative.is_some(), info.turned_off.is_empty()], [is_taken; 2], "{info}");
    }
}
