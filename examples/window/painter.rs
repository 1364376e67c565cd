//! The app's own drawing, which knows nothing of tilewright.

use std::time::Instant;

use tilewright::wgpu31::wgpu;
use wgpu::util::DeviceExt;

const SCENE_FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8UnormSrgb;

struct Layer(wgpu::RenderPipeline, wgpu::BindGroup);

pub struct Painter {
    scene: wgpu::Texture,
    clock: wgpu::Buffer,
    /// None where the scene is a photo.
    discs: Option<Layer>,
    digits: Layer,
    start: Instant,
}

impl Painter {
    pub fn new(
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        window: wgpu::TextureFormat,
        photo: Option<&image::RgbaImage>,
    ) -> Self {
        let blank = image::RgbaImage::new(800, 600);
        let pixels = photo.unwrap_or(&blank);
        let descriptor = wgpu::TextureDescriptor {
            label: Some("scene"),
            size: wgpu::Extent3d { width: pixels.width(), height: pixels.height(), depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: SCENE_FORMAT,
            usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::TEXTURE_BINDING,
            view_formats: &[],
            texture_binding_view_dimension: None,
        };
        let scene = device.create_texture_with_data(queue, &descriptor, Default::default(), pixels);
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        let clock =
            device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents: &[0; 16], usage });

        let module = &device.create_shader_module(wgpu::include_wgsl!("painter.wgsl"));
        let layer = |entry_point, format: wgpu::TextureFormat| {
            let pipeline = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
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
                    entry_point: Some(entry_point),
                    compilation_options: Default::default(),
                    targets: &[Some(format.into())],
                }),
                primitive: Default::default(),
                depth_stencil: None,
                multisample: Default::default(),
                multiview_mask: None,
                cache: None,
            });
            let entries = &[wgpu::BindGroupEntry { binding: 0, resource: clock.as_entire_binding() }];
            let layout = &pipeline.get_bind_group_layout(0);
            Layer(pipeline, device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }))
        };
        let (discs, digits) = (photo.is_none().then(|| layer("discs", SCENE_FORMAT)), layer("frame_time", window));
        Self { scene, clock, discs, digits, start: Instant::now() }
    }

    pub fn advance(&self, queue: &wgpu::Queue, frame_ms: f32) {
        queue.write_buffer(&self.clock, 0, bytemuck::cast_slice(&[self.start.elapsed().as_secs_f32(), frame_ms]));
    }

    pub fn scene(&self, encoder: &mut wgpu::CommandEncoder) -> &wgpu::Texture {
        self.discs.iter().for_each(|discs| discs.draw(encoder, &self.scene));
        &self.scene
    }

    pub fn frame_time(&self, encoder: &mut wgpu::CommandEncoder, target: &wgpu::Texture) {
        self.digits.draw(encoder, target);
    }
}

impl Layer {
    fn draw(&self, encoder: &mut wgpu::CommandEncoder, target: &wgpu::Texture) {
        let (view, ops) = (
            &target.create_view(&Default::default()),
            wgpu::Operations { load: wgpu::LoadOp::Load, ..Default::default() },
        );
        let color_attachments =
            &[Some(wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops })];
        let mut pass =
            encoder.begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments, ..Default::default() });
        pass.set_pipeline(&self.0);
        pass.set_bind_group(0, &self.1, &[]);
        pass.draw(0..3, 0..1);
    }
}
