//! The two shaders between a texture and a tensor.

use std::collections::HashMap;

use super::{Buffer, Gpu, Purpose, lock};
use crate::error::Result;
use crate::kernels::{Shader, Template, template};
use crate::support::background::{MaybeSend, unblock};

const SIDE: u32 = 8;

#[derive(Default)]
pub(super) struct TexturePipelines {
    reader: Option<wgpu::ComputePipeline>,
    writers: HashMap<wgpu::TextureFormat, wgpu::RenderPipeline>,
}

/// A texture, a tensor's buffer, and the uniform of `shaders/parts/image.wgsl`.
pub(crate) struct Conversion<'a> {
    pub texture: &'a wgpu::Texture,
    pub buffer: &'a Buffer,
    pub uniform: &'a [u32],
}

impl Gpu {
    /// Fills a tensor of `size` pixels.
    pub(crate) async fn read_texture(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        conversion: Conversion<'_>,
        size: [u32; 2],
    ) -> Result<()> {
        let known = lock(&self.0.texture_pipelines).reader.clone();
        let pipeline = self.compiled_once(known, Self::texture_reader).await?;
        let bind =
            || self.bind_image(&pipeline.get_bind_group_layout(0), &conversion, Some(&first_layer(conversion.texture)));
        let group = self.scoped(|| "reading a texture".into(), bind).await?;
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(size[0].div_ceil(SIDE), size[1].div_ceil(SIDE), 1);
        lock(&self.0.texture_pipelines).reader = Some(pipeline);
        Ok(())
    }

    /// Draws, because sRGB textures and a window's own cannot be storage.
    pub(crate) async fn write_texture(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        conversion: Conversion<'_>,
    ) -> Result<()> {
        let format = conversion.texture.format();
        let known = lock(&self.0.texture_pipelines).writers.get(&format).cloned();
        let pipeline = self.compiled_once(known, move |gpu| gpu.texture_writer(format)).await?;
        let bind = || {
            (self.bind_image(&pipeline.get_bind_group_layout(0), &conversion, None), first_layer(conversion.texture))
        };
        let (group, view) = self.scoped(|| "writing a texture".into(), bind).await?;
        let target = wgpu::RenderPassColorAttachment {
            view: &view,
            depth_slice: None,
            resolve_target: None,
            ops: Default::default(),
        };
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(target)],
            ..Default::default()
        });
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.draw(0..3, 0..1);
        lock(&self.0.texture_pipelines).writers.insert(format, pipeline);
        Ok(())
    }

    async fn compiled_once<P: MaybeSend + 'static>(
        &self,
        known: Option<P>,
        compile: impl FnOnce(&Self) -> P + MaybeSend + 'static,
    ) -> Result<P> {
        let gpu = self.clone();
        match known {
            Some(pipeline) => Ok(pipeline),
            None => unblock(async move || gpu.scoped(|| "converting a texture".into(), || compile(&gpu)).await).await,
        }
    }

    fn texture_reader(&self) -> wgpu::ComputePipeline {
        self.0.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self.module(template!("texture_read")),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        })
    }

    fn texture_writer(&self, format: wgpu::TextureFormat) -> wgpu::RenderPipeline {
        let module = &self.module(template!("texture_write"));
        self.0.device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &[],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                targets: &[Some(format.into())],
            }),
            primitive: Default::default(),
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        })
    }

    fn module(&self, template: Template) -> wgpu::ShaderModule {
        let text = Shader { template, ..Shader::default() }.source().expect("these templates take no parameters");
        let source = wgpu::ShaderSource::Wgsl(text.into());
        self.0.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source })
    }

    fn bind_image(
        &self,
        layout: &wgpu::BindGroupLayout,
        conversion: &Conversion<'_>,
        view: Option<&wgpu::TextureView>,
    ) -> wgpu::BindGroup {
        let uniform = self.filled(bytemuck::cast_slice(conversion.uniform), Purpose::Uniforms);
        let resources = [uniform.as_entire_binding(), conversion.buffer.binding(0..conversion.buffer.size())];
        let resources = resources.into_iter().chain(view.map(wgpu::BindingResource::TextureView));
        let entries: Vec<_> =
            resources.zip(0..).map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource }).collect();
        self.0.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }
}

fn first_layer(texture: &wgpu::Texture) -> wgpu::TextureView {
    texture.create_view(&wgpu::TextureViewDescriptor {
        dimension: Some(wgpu::TextureViewDimension::D2),
        mip_level_count: Some(1),
        array_layer_count: Some(1),
        ..Default::default()
    })
}
