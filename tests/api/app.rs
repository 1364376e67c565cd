//! An app's own device, buffers and encoder.

use std::sync::{Arc, Mutex};

use tilewright::wgpu31::wgpu::util::DeviceExt;
use tilewright::wgpu31::wgpu::{self, BufferUsages};
use tilewright::wgpu31::{self, Recorder};
use tilewright::{DType, Error, Gpu, Graph, Outputs, Result, Session, Tensor};

use crate::vector;

pub struct App {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub gpu: Gpu,
    /// What reached the app's own handlers.
    reports: Arc<Mutex<Vec<String>>>,
}

impl App {
    /// With no optional feature, and the default limits.
    pub fn plain() -> Self {
        Self::asking(|_| wgpu::DeviceDescriptor::default())
    }

    fn asking(descriptor: impl FnOnce(&wgpu::Adapter) -> wgpu::DeviceDescriptor<'static>) -> Self {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let (errors, losses) = (Arc::clone(&reports), Arc::clone(&reports));
        let gpu = crate::kept(|| {
            let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle().with_env());
            let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
            let (device, queue) = pollster::block_on(adapter.request_device(&descriptor(&adapter))).unwrap();
            device.on_uncaptured_error(Arc::new(move |error| errors.lock().unwrap().push(error.to_string())));
            device.set_device_lost_callback(move |_, _| losses.lock().unwrap().push("lost".into()));
            wgpu31::wrap(&adapter, &device, &queue, &Default::default())
        });
        let (device, queue) = wgpu31::device(&gpu);
        Self { device: device.clone(), queue: queue.clone(), gpu, reports }
    }

    fn buffer(&self, values: &[f32], usage: BufferUsages) -> wgpu::Buffer {
        let contents = bytemuck::cast_slice(values);
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
    }

    /// Records, submits, and gives what was read. Nothing may reach the app's handlers.
    pub fn frame(&self, record: impl FnOnce(&mut Recorder<'_>)) -> Result<Outputs> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut recorder = Recorder::new(&self.gpu, &mut encoder);
        record(&mut recorder);
        let mut pending = recorder.finish();
        self.queue.submit([encoder.finish()]);
        assert_eq!(*self.reports.lock().unwrap(), [""; 0]);
        std::iter::repeat_with(|| pending.poll().transpose()).flatten().next().unwrap()
    }

    fn doubler(&self, len: usize) -> Session {
        let g = Graph::new();
        g.output("y", g.input("x", DType::F32, [len]) * 2.0);
        self.gpu.compile(g).unwrap()
    }
}

const SHARED: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::COPY_SRC);

fn floats(outputs: &Outputs, name: &str) -> Vec<f32> {
    outputs[name].to_vec().unwrap()
}

#[test]
fn a_wrapped_device_uses_only_what_it_was_opened_with() {
    let (plain, full) = (App::plain(), App::asking(|adapter| wgpu31::device_descriptor(adapter, &Default::default())));
    assert!(plain.gpu.adapter().features.iter().all(|own| *own == "integer-dots"), "all others must be asked for");
    assert!(plain.gpu.adapter().limits.contains(&("workgroup_bytes", 16 << 10)));
    assert!(full.gpu.adapter().features.contains(&"timestamps"));

    let (mut session, x) = (plain.doubler(1), vector([4.0_f32]));
    let refusal = session.profile(&[("x", &x)]).unwrap_err().to_string();
    assert!(refusal.contains("TIMESTAMP_QUERY"), "{refusal}");
    assert_eq!(floats(&session.run(&[("x", &x)]).unwrap(), "y"), [8.0]);
}

#[test]
fn slices_of_the_apps_buffers_are_inputs_and_outputs() {
    let app = App::plain();
    let mut values = [-1.0; 70];
    values[64..67].copy_from_slice(&[1.0, 2.0, 3.0]);
    let (from, to) = (app.buffer(&values, SHARED), app.buffer(&[9.0; 70], SHARED));
    let x = wgpu31::tensor(&app.gpu, from.slice(256..), DType::F32, [3]).unwrap();
    let mut session = app.doubler(3);
    assert_eq!(floats(&session.run(&[("x", &x)]).unwrap(), "y"), [2.0, 4.0, 6.0]);

    let outputs = app.frame(|recorder| {
        let y = recorder.run(&mut session, &[("x", &x)], &[("y", to.slice(256..))]).unwrap()["y"].clone();
        assert_eq!((wgpu31::buffer(&y).unwrap().buffer(), wgpu31::buffer(&y).unwrap().offset()), (&to, 256));
        recorder.read("y", &y).unwrap();
    });
    assert_eq!(floats(&outputs.unwrap(), "y"), [2.0, 4.0, 6.0]);
    // The app's buffer outlives the tensors, and nothing beside the output was written.
    drop((x, session));
    let all = wgpu31::tensor(&app.gpu, to.slice(..), DType::F32, [70]).unwrap().read().unwrap();
    assert_eq!(all.as_slice::<f32>().unwrap()[62..], [9.0, 9.0, 2.0, 4.0, 6.0, 9.0, 9.0, 9.0]);
}

#[test]
fn one_encoder_holds_several_runs_and_outlives_their_session() {
    let app = App::plain();
    let g = Graph::new();
    let total = g.state("total", DType::F32, [1]) + g.input("x", DType::F32, [1]);
    g.assign("total", total);
    g.output("total", total);
    let mut session = app.gpu.compile(g).unwrap();

    let mut encoder = app.device.create_command_encoder(&Default::default());
    let mut recorder = Recorder::new(&app.gpu, &mut encoder);
    for (name, x) in [("a", 1.0_f32), ("b", 10.0), ("c", 100.0)] {
        let outputs = recorder.run(&mut session, &[("x", &vector([x]))], &[]).unwrap();
        recorder.read(name, &outputs["total"]).unwrap();
    }
    let mut pending = recorder.finish();
    drop(session);
    app.gpu.wait().unwrap();
    assert!(pending.poll().unwrap().is_none());

    app.queue.submit([encoder.finish()]);
    let outputs = std::iter::repeat_with(|| pending.poll().unwrap()).flatten().next().unwrap();
    assert_eq!(["a", "b", "c"].map(|name| floats(&outputs, name)[0]), [1.0, 11.0, 111.0]);
    assert_eq!(floats(&pending.poll().unwrap().unwrap(), "c"), [111.0]);
    assert_eq!((app.gpu.usage().bytes, app.reports.lock().unwrap().len()), (0, 0));
}

#[test]
fn an_output_is_not_lent_again_before_its_encoder_is_submitted() {
    let app = App::plain();
    let mut session = app.doubler(1);
    let mut encoder = app.device.create_command_encoder(&Default::default());
    Recorder::new(&app.gpu, &mut encoder).run(&mut session, &[("x", &vector([1.0_f32]))], &[]).unwrap();
    let at_once = session.run_on_device(&[("x", &vector([5.0_f32]))]).unwrap();
    app.queue.submit([encoder.finish()]);
    assert_eq!(at_once["y"].read().unwrap(), vector([10.0_f32]));

    let mut encoder = app.device.create_command_encoder(&Default::default());
    let mut recorder = Recorder::new(&app.gpu, &mut encoder);
    recorder.read("y", &at_once["y"]).unwrap();
    let mut pending = recorder.finish();
    drop(encoder);
    assert!(pending.poll().unwrap_err().to_string().contains("never submitted"));
}

#[test]
fn a_bad_index_is_reported_by_its_own_frame_alone() {
    let app = App::plain();
    let g = Graph::new();
    g.output("y", g.constant(vector([5.0_f32, 6.0])).gather(0, g.input("at", DType::I32, [1])));
    let mut session = app.gpu.compile(g).unwrap();
    let mut frame = |at: i32| {
        app.frame(|recorder| {
            let outputs = recorder.run(&mut session, &[("at", &vector([at]))], &[]).unwrap();
            recorder.read("y", &outputs["y"]).unwrap();
        })
    };
    assert!(matches!(frame(2), Err(Error::Data { .. })));
    assert_eq!(floats(&frame(1).unwrap(), "y"), [6.0]);
}

#[test]
fn a_recorded_run_that_fails_spoils_its_state() {
    let app = App::plain();
    let g = Graph::new();
    let picked = g.constant(vector([5.0_f32, 6.0])).gather(0, g.input("at", DType::I32, [1]));
    g.assign("total", g.state("total", DType::F32, [1]) + picked);
    let mut session = app.gpu.compile(g).unwrap();
    let failed = app.frame(|recorder| drop(recorder.run(&mut session, &[("at", &vector([2]))], &[]).unwrap()));
    assert!(matches!(failed, Err(Error::Data { .. })));
    assert!(matches!(session.run(&[("at", &vector([0]))]), Err(Error::StateSpoiled { .. })));
    session.reset_state();
    session.run(&[("at", &vector([0]))]).unwrap();
}

#[test]
fn wrong_buffers_are_refused_and_the_encoder_is_still_good() {
    let (app, mut messages) = (App::plain(), Vec::new());
    let (good, vertices) = (app.buffer(&[1.0; 68], SHARED), app.buffer(&[0.0; 4], BufferUsages::VERTEX));
    let (hidden, gone) = (app.buffer(&[0.0; 4], BufferUsages::STORAGE), app.buffer(&[0.0; 4], SHARED));
    let (mut earlier, stale) = (app.doubler(4), wgpu31::tensor(&app.gpu, gone.slice(..), DType::F32, [4]).unwrap());
    earlier.run_on_device(&[("x", &stale)]).unwrap();
    gone.destroy();
    let tensor = |slice, dtype, len: usize| wgpu31::tensor(&app.gpu, slice, dtype, [len]);
    let tensors =
        [(vertices.slice(..), DType::F32, 4), (good.slice(..), DType::F32, 69), (good.slice(4..), DType::F32, 4)];
    let tensors = tensors.into_iter().chain([(good.slice(..), DType::F16, 4), (good.slice(..), DType::F32, 1 << 26)]);
    messages.extend(tensors.map(|(slice, dtype, len)| tensor(slice, dtype, len).unwrap_err()));

    let (mut session, x) = (app.doubler(4), tensor(good.slice(..), DType::F32, 4).unwrap());
    let mut ragged = app.gpu.compile_source(|request| {
        let g = Graph::new();
        let x = g.input("x", DType::F32, [4]);
        g.output("y", x.slice(0, ..=request.read(x.argmax(0))?.as_slice::<i64>()?[0]));
        Ok(g)
    });
    let outputs = app.frame(|recorder| {
        for into in [("y", hidden.slice(..8)), ("y", good.slice(256..)), ("z", hidden.slice(..))] {
            messages.push(recorder.run(&mut session, &[("x", &x)], &[into]).unwrap_err());
        }
        messages.push(recorder.read("x", &tensor(hidden.slice(..), DType::F32, 4).unwrap()).unwrap_err());
        messages.push(recorder.run(&mut ragged, &[("x", &x)], &[]).unwrap_err());
        messages.push(recorder.run(&mut App::plain().doubler(4), &[("x", &x)], &[]).unwrap_err());
        let destroyed = recorder.run(&mut session, &[("x", &x)], &[("y", gone.slice(..))]).unwrap_err();
        assert!(destroyed.to_string().contains("destroyed"), "{destroyed}");

        assert!(recorder.run(&mut earlier, &[("x", &stale)], &[]).unwrap_err().to_string().contains("destroyed"));

        let outputs = recorder.run(&mut session, &[("x", &x)], &[]).unwrap();
        recorder.read("y", &outputs["y"]).unwrap();
    });
    assert_eq!(floats(&outputs.unwrap(), "y"), [2.0; 4]);
    insta::assert_snapshot!(messages.iter().map(Error::to_string).collect::<Vec<_>>().join("\n"));
}

#[test]
fn sessions_share_a_device_across_threads_and_the_apps_handlers_stay() {
    let app = App::plain();
    std::thread::scope(|scope| {
        for len in 1..5 {
            let (app, mut session) = (&app, app.doubler(len));
            scope.spawn(move || {
                for frame in 0..20 {
                    let x = Tensor::new([len], vec![frame as f32; len]).unwrap();
                    let outputs = app.frame(|recorder| {
                        let outputs = recorder.run(&mut session, &[("x", &x)], &[]).unwrap();
                        recorder.read("y", &outputs["y"]).unwrap();
                    });
                    assert_eq!(floats(&outputs.unwrap(), "y"), vec![2.0 * frame as f32; len]);
                }
            });
        }
    });
    let mut session = app.doubler(1);
    let (x, mut encoder) = (vector([1.0_f32]), app.device.create_command_encoder(&Default::default()));
    let mut recorder = Recorder::new(&app.gpu, &mut encoder);
    recorder.run(&mut session, &[("x", &x)], &[]).unwrap();
    let mut pending = recorder.finish();
    // The app's own mistake, which spoils its submission.
    encoder.clear_buffer(&app.buffer(&[0.0], BufferUsages::VERTEX), 0, None);
    app.queue.submit([encoder.finish()]);
    let refused = std::iter::repeat_with(|| pending.poll().transpose()).flatten().next().unwrap();
    assert!(refused.unwrap_err().to_string().contains("refused the submission"));
    assert!(app.reports.lock().unwrap().drain(..).any(|report| report.contains("COPY_DST")));

    let mut encoder = app.device.create_command_encoder(&Default::default());
    app.device.destroy();
    assert!(session.run(&[("x", &x)]).is_err());
    // wgpu says nothing of a lost device until a wait, so this may well succeed. It must not panic.
    _ = Recorder::new(&app.gpu, &mut encoder).run(&mut session, &[("x", &x)], &[]);
    _ = app.device.poll(wgpu::PollType::wait_indefinitely());
    assert_eq!(*app.reports.lock().unwrap(), ["lost"]);
}

/// This only has to compile.
#[allow(dead_code)]
fn work_can_move_between_threads(session: &mut Session, recorder: &mut Recorder<'_>, pending: wgpu31::Pending) {
    fn moves(_: impl Send) {}
    moves(session.run_async(&[]));
    moves(session.profile_async(&[]));
    moves(session.check_async(&[]));
    moves(recorder.run_async(session, &[], &[]));
    moves(pending);
}
