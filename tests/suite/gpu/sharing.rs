//! An application's own device and buffers.

use std::sync::mpsc;

use kenaz::prelude::*;
use kenaz::wgpu::{self, BufferUsages};
use kenaz::{Error, ErrorKind};

use super::{assert_refused, counters, on_own_gpu};
use crate::support::Outcome;

const SHAREABLE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

struct Application {
    device: wgpu::Device,
    queue: wgpu::Queue,
    target: Target,
}

impl Application {
    fn run(test: impl FnOnce(&Self) -> Outcome) -> Outcome {
        on_own_gpu(
            |_| {},
            |owner| {
                let (device, queue) = owner.to_wgpu().unwrap();
                test(&Self { target: Target::from_wgpu(device.clone(), queue.clone())?, device, queue })
            },
        )
    }

    fn buffer(&self, words: &[u32], usage: BufferUsages) -> wgpu::Buffer {
        let size = size_of_val(words) as u64;
        let buffer = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        });
        self.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(words));
        buffer
    }

    fn lend<T: Prim>(&self, buffer: &wgpu::Buffer, len: usize) -> Result<DeviceArray<Arr1<T>>, Error> {
        DeviceArray::from_wgpu(&self.target, [buffer.clone()], [len])
    }

    fn read(&self, buffer: &wgpu::Buffer, words: u64) -> Vec<u32> {
        let (sender, answer) = mpsc::channel();
        wgpu::util::DownloadBuffer::read_buffer(
            &self.device,
            &self.queue,
            &buffer.slice(..4 * words),
            move |bytes| {
                sender.send(bytemuck::cast_slice(&bytes.unwrap()).to_vec()).unwrap();
            },
        );
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        answer.recv().unwrap()
    }
}

#[test]
fn buffers_cross_in_both_directions_without_the_host() -> Outcome {
    Application::run(|app| {
        let double = compile_for(&app.target, |xs: Arr1<u32>| xs * 2)?;
        let theirs = app.buffer(&[1, 2, 3, 99], SHAREABLE);
        let (mut xs, mut ys) = (app.lend(&theirs, 3)?, DeviceArray::empty(&app.target)?);
        double.call_into(&xs, &mut ys)?;
        let ours = ys.to_wgpu().unwrap().remove(0);
        drop(ys);
        // This would reuse the block, if it had gone back to the pool.
        double.call_into(&xs, &mut DeviceArray::empty(&app.target)?)?;
        double.call_in_place(&mut xs)?;
        double.call_in_place(&mut xs)?;
        assert_eq!((app.read(&ours, 3), app.read(&theirs, 4)), (vec![2, 4, 6], vec![4, 8, 12, 99]));
        assert_eq!(xs.to_wgpu(), Some(vec![theirs]));
        assert_eq!((counters(&app.target).bytes_uploaded, counters(&app.target).bytes_downloaded), (0, 0));
        Ok(())
    })
}

#[test]
fn a_shared_destination_keeps_its_shape_and_the_bytes_past_it() -> Outcome {
    Application::run(|app| {
        let same = compile_for(&app.target, |xs: Arr1<u8>| xs)?;
        let theirs = app.buffer(&[!0, !0], SHAREABLE);
        let mut out = app.lend(&theirs, 5)?;
        same.call_into(&[1, 2, 3, 4, 5], &mut out)?;
        assert_refused(same.call_into(&[1], &mut out), ErrorKind::Mismatch, "does not fit a shared buffer");
        assert_eq!(app.read(&theirs, 2), [0x0403_0201, 0xffff_ff05]);
        Ok(())
    })
}

#[test]
fn one_buffer_may_be_both_the_state_and_an_argument() -> Outcome {
    Application::run(|app| {
        let add_mirror = compile_for(&app.target, |state: Arr1<u32>, xs: Arr1<u32>| state + xs.rev())?;
        let theirs = app.buffer(&(0..1000).collect::<Vec<_>>(), SHAREABLE);
        add_mirror.call_in_place(&mut app.lend(&theirs, 1000)?, &app.lend(&theirs, 1000)?)?;
        assert_eq!(app.read(&theirs, 1000), [999; 1000]);
        Ok(())
    })
}

#[test]
fn a_buffer_that_cannot_be_the_array_is_refused() -> Outcome {
    Application::run(|app| {
        let (good, weak) =
            (app.buffer(&[1, 2], SHAREABLE), app.buffer(&[1], SHAREABLE - BufferUsages::STORAGE));
        assert_refused(app.lend::<u32>(&weak, 1), ErrorKind::Mismatch, "needs the usages");
        assert_refused(app.lend::<u32>(&good, 3), ErrorKind::Mismatch, "do not fit");
        assert_refused(app.lend::<u32>(&good, usize::MAX), ErrorKind::Mismatch, "too large");
        let pairs = DeviceArray::<Arr<(Val<u32>, Val<u32>)>>::from_wgpu(&app.target, [good.clone()], [1]);
        assert_refused(pairs, ErrorKind::Mismatch, "takes 2 buffers");
        let simulated = DeviceArray::<Arr1<u32>>::from_wgpu(&Target::sim(), [good.clone()], [1]);
        assert_refused(simulated, ErrorKind::Mismatch, "not a GPU");
        Application::run(|other| {
            assert_refused(other.lend::<u32>(&good, 1), ErrorKind::Mismatch, "another device");
            Ok(())
        })?;

        let xs = app.lend::<u32>(&good, 2)?;
        app.queue.submit([]);
        good.destroy();
        assert_refused(xs.download(), ErrorKind::Device, "destroyed");
        assert_eq!(compile_for(&app.target, |xs: Arr1<u32>| xs + 1)?.call(&[1])?, [2]);
        Ok(())
    })
}
