//! Compiles shaders, once each, and binds buffers to them.

use std::sync::Arc;

use super::{Command, Gpu, lock};
use crate::error::{Error, Result};
use crate::kernels::Shader;

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub(super) raw: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    /// See [`Shader::binding_numbers`].
    uniform_binding: Option<u32>,
    storage_bindings: Arc<[u32]>,
}

/// The bind group that a dispatch last used, and the ids of the buffers in it.
#[derive(Default)]
pub(crate) struct BindGroup(Option<(wgpu::BindGroup, Vec<u64>)>);

impl Gpu {
    pub(crate) fn has_pipeline(&self, shader: &Shader) -> bool {
        lock(&self.0.pipelines).contains_key(shader)
    }

    /// If the shader is refused, a feature may have been turned off for that: see [`edition`](Self::edition).
    pub(crate) async fn pipeline(&self, shader: &Shader) -> Result<Pipeline> {
        if let Some(pipeline) = lock(&self.0.pipelines).get(shader) {
            return Ok(pipeline.clone());
        }
        let compiled = self.compile_shader(shader).await;
        match &compiled {
            Ok(pipeline) => _ = lock(&self.0.pipelines).insert(shader.clone(), pipeline.clone()),
            // A user's own WGSL is likelier to be at fault than any feature.
            Err(error @ Error::Shader { .. }) if !shader.has_users_text() => {
                log::debug!("{error}");
                self.blame(shader).await?;
            }
            Err(_) => {}
        }
        compiled
    }

    pub(super) async fn compile_shader(&self, shader: &Shader) -> Result<Pipeline> {
        let text = shader.source()?;
        #[cfg(test)]
        let text = self.0.tamper.get().into_iter().fold(text, |text, tamper| tamper(shader, text));
        log::debug!("compiling {}", shader.template.name);
        log::trace!("{text}");
        let compiled =
            self.scoped(|| format!("compiling {}", shader.template.name), || self.build_pipeline(shader, &text)).await;
        compiled.map_err(|error| match error {
            Error::Device { reason, .. } => shader.error(reason),
            other => other,
        })?
    }

    fn build_pipeline(&self, shader: &Shader, text: &str) -> Result<Pipeline> {
        #[cfg(not(target_family = "wasm"))]
        let source = wgpu::ShaderSource::Naga(std::borrow::Cow::Owned(shader.validate(text)?.0));
        #[cfg(target_family = "wasm")]
        let source = wgpu::ShaderSource::Wgsl(text.into());

        let (device, label) = (&self.0.device, Some(shader.template.name));
        let checked = self.capabilities().checked || shader.has_users_text();
        // SAFETY: a shader runs unchecked only if it is one of our own templates, with no text of a user's.
        // Their loops are bounded by uniforms, their positions come from layouts that lie inside the bound
        // buffers, and each index or divisor that comes from data is guarded. The tests put
        // canaries after the buffers that they write, to hold them to that.
        let module = unsafe {
            device.create_shader_module_trusted(
                wgpu::ShaderModuleDescriptor { label, source },
                wgpu::ShaderRuntimeChecks::all(checked),
            )
        };

        let storage = shader.writes().map(|writes| wgpu::BufferBindingType::Storage { read_only: !writes });
        let entry = |(ty, binding)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let (uniform_binding, storage_bindings) = shader.binding_numbers();
        let uniform = uniform_binding.map(|binding| (wgpu::BufferBindingType::Uniform, binding));
        let entries: Vec<_> = uniform.into_iter().chain(storage.zip(storage_bindings.clone())).map(entry).collect();
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let groups = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&groups)),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: checked,
            },
            cache: None,
        });
        Ok(Pipeline { raw, layout, uniform_binding, storage_bindings: storage_bindings.into() })
    }
}

impl BindGroup {
    /// For one that the device refused.
    pub(super) fn forget(&mut self) {
        self.0 = None;
    }
}

impl Command<'_> {
    /// The bind group for its buffers, which is made anew only if one of them has changed.
    pub(super) fn bind(&mut self, gpu: &Gpu) -> &wgpu::BindGroup {
        let Self { pipeline, bind_group: BindGroup(last), uniforms, buffers, bound_bytes, .. } = self;
        let ids = || buffers.iter().map(|buffer| buffer.id());
        last.take_if(|(_, bound)| !bound.iter().copied().eq(ids()));
        let make = || {
            let uniform = pipeline.uniform_binding.map(|binding| (uniforms.0.binding(uniforms.1.clone()), binding));
            let storage = buffers.iter().enumerate().map(|(index, buffer)| {
                let bytes = bound_bytes.get(index).copied().unwrap_or(buffer.size());
                (buffer.binding(0..bytes), pipeline.storage_bindings[index])
            });
            let entry = |(resource, binding)| wgpu::BindGroupEntry { binding, resource };
            let entries: Vec<_> = uniform.into_iter().chain(storage).map(entry).collect();
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
            (gpu.0.device.create_bind_group(&descriptor), ids().collect())
        };
        &last.get_or_insert_with(make).0
    }
}
