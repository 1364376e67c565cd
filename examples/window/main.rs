//! An app that draws a scene with wgpu, and runs a convolutional network on it in each frame, texture to texture.
//!
//! `cargo run --release --example window -- [IMAGE]`

mod network;
mod painter;

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use tilewright::wgpu31::{self, Recorder, wgpu};
use tilewright::{Gpu, ImageOptions, Session};
use winit::application::ApplicationHandler;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::window::{Window, WindowId};

use crate::painter::Painter;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Of what the network sees.
const SIZE: [usize; 2] = [480, 360];

struct View {
    window: Arc<Window>,
    surface: wgpu::Surface<'static>,
    configuration: wgpu::SurfaceConfiguration,
    device: wgpu::Device,
    queue: wgpu::Queue,
    painter: Painter,
    gpu: Gpu,
    session: Session,
    last_frame: Instant,
    frame_ms: f32,
}

impl View {
    async fn new(events: &ActiveEventLoop, photo: Option<&image::RgbaImage>) -> Result<Self> {
        let attributes = Window::default_attributes().with_title("tilewright");
        let window =
            Arc::new(events.create_window(attributes.with_inner_size(winit::dpi::LogicalSize::new(800, 600)))?);
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle().with_env());
        let surface = instance.create_surface(Arc::clone(&window))?;
        let wanted = wgpu::RequestAdapterOptions { compatible_surface: Some(&surface), ..Default::default() };
        let adapter = instance.request_adapter(&wanted).await?;
        let (device, queue) = adapter.request_device(&wgpu31::device_descriptor(&adapter, &Default::default())).await?;
        let configuration =
            surface.get_default_config(&adapter, 1, 1).ok_or("the adapter cannot draw to the window")?;

        let gpu = wgpu31::wrap(&adapter, &device, &queue, &Default::default())?;
        let mut session = gpu.compile(network::outliner(SIZE)?)?;
        session.warm_up(&[("image", &[1, 3, SIZE[1], SIZE[0]])])?;

        let (painter, last_frame) = (Painter::new(&device, &queue, configuration.format, photo), Instant::now());
        Ok(Self { window, surface, configuration, device, queue, painter, gpu, session, last_frame, frame_ms: 0.0 })
    }

    fn draw(&mut self) -> Result<()> {
        let Some(frame) = self.next_frame() else { return Ok(()) };
        let mut encoder = self.device.create_command_encoder(&Default::default());
        self.painter.advance(&self.queue, self.frame_ms);
        let scene = self.painter.scene(&mut encoder);

        let (mut recorder, options) =
            (Recorder::new(&self.gpu, &mut encoder), ImageOptions::default().size(SIZE[0], SIZE[1]));
        let image = recorder.read_texture(scene, &options)?;
        let outputs = recorder.run(&mut self.session, &[("image", &image)], &[])?;
        recorder.write_texture(&outputs["outlined"], &frame.texture, &options)?;
        drop(recorder);

        self.painter.frame_time(&mut encoder, &frame.texture);
        self.queue.submit([encoder.finish()]);
        self.queue.present(frame);
        let elapsed = std::mem::replace(&mut self.last_frame, Instant::now()).elapsed();
        self.frame_ms += 0.1 * (elapsed.as_secs_f32() * 1e3 - self.frame_ms);
        Ok(())
    }

    fn next_frame(&mut self) -> Option<wgpu::SurfaceTexture> {
        let size = (self.window.inner_size().width.max(1), self.window.inner_size().height.max(1));
        if size != (self.configuration.width, self.configuration.height) {
            (self.configuration.width, self.configuration.height) = size;
            self.surface.configure(&self.device, &self.configuration);
        }
        match self.surface.get_current_texture() {
            wgpu::CurrentSurfaceTexture::Success(frame) | wgpu::CurrentSurfaceTexture::Suboptimal(frame) => Some(frame),
            _ => {
                self.surface.configure(&self.device, &self.configuration);
                None
            }
        }
    }
}

struct App {
    photo: Option<image::RgbaImage>,
    view: Option<View>,
    outcome: Result<()>,
}

impl ApplicationHandler for App {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        self.outcome = pollster::block_on(View::new(events, self.photo.as_ref())).map(|view| self.view = Some(view));
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        match (event, &mut self.view) {
            (WindowEvent::RedrawRequested, Some(view)) => self.outcome = view.draw(),
            (WindowEvent::CloseRequested, _) => events.exit(),
            _ => {}
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        match (&self.outcome, &self.view) {
            (Ok(()), Some(view)) => view.window.request_redraw(),
            _ => events.exit(),
        }
    }
}

fn main() -> Result<()> {
    let photo = std::env::args_os().nth(1).map(image::open).transpose()?;
    let mut app =
        App { photo: photo.map(|photo| photo.thumbnail(2048, 2048).into_rgba8()), view: None, outcome: Ok(()) };
    EventLoop::new()?.run_app(&mut app)?;
    app.outcome
}
