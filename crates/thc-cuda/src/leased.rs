//! For writing an operator on storages that it has [leased](OperatorLeases): ordering its work
//! among streams, and moving data between the host and devices.

use std::sync::Arc;

use aten_geometry::plan::{CopyClass, CopyPlan};
use c10_core::{OperatorLeases, Result, ScalarType, Storage, bail, ensure};

use crate::driver::call;
use crate::launch::{self, Buffer, Scratch};
use crate::memory::{Access, Memory};
use crate::uses::{self, Use, Uses};
use crate::{Stream, recording};

/// A leased storage, and the dtype of its elements.
pub type Operand<'a> = (&'a Storage, ScalarType);

/// Calls `work`, which queues work on `stream`. Before that, the stream is made to wait for the
/// uses that conflict with writing and reading these storages. After it, the work is recorded as
/// their latest use.
///
/// # Errors
/// A storage is not on the stream's device, the driver fails, or `work` does.
pub fn on_stream<'a, T>(
    stream: &Stream,
    leases: &OperatorLeases<'_>,
    written: impl IntoIterator<Item = &'a Storage>,
    read: impl IntoIterator<Item = &'a Storage>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let written = written.into_iter().map(|storage| (storage, Access::Write));
    let all = written.chain(read.into_iter().map(|storage| (storage, Access::Read)));
    let (device, mut stranger) = (stream.device(), None);
    let uses = all.filter_map(|(storage, access)| {
        stranger = stranger.or(Some(storage.device()).filter(|&other| other != device));
        let found = use_of(leases, storage, access)?;
        recording::note_use(storage, found);
        Some(found)
    });
    let _ordered = Uses::begin(uses, stream)?;
    if let Some(other) = stranger {
        bail!(Device, "expected all tensors on {device}, but one is on {other}");
    }
    work()
}

/// The use of a storage, unless none of its bytes is leased.
fn use_of<'a>(
    leases: &'a OperatorLeases<'_>,
    storage: &Storage,
    access: Access,
) -> Option<Use<'a>> {
    let memory = leases.owner::<Memory>(storage);
    let untracked = || storage.has_data() && !storage.is_owned_by::<Memory>();
    (memory.is_some() || untracked()).then_some((memory, access))
}

/// Waits for the checks that a leased storage depends on, before the host learns of its values.
///
/// # Errors
/// One has failed.
pub fn verify(leases: &OperatorLeases<'_>, storage: &Storage) -> Result<()> {
    uses::verify(leases.owner(storage))
}

/// The memory of a leased storage on a device.
pub fn buffer(leases: &OperatorLeases<'_>, (storage, dtype): Operand<'_>) -> Buffer {
    Buffer::new(leases.base(storage).addr() as u64, dtype)
}

/// Runs a copy plan from or to a CUDA device, on the current stream of the destination, or of the
/// source if the destination is the host. The lease on host memory goes to a fence, so the host
/// waits only when it needs that memory.
///
/// The device does all reordering and casting. The host's side moves as one piece from its first
/// element to its last, so it is best packed first if it has wide gaps.
///
/// # Safety
/// `leases` covers the plan's positions on each side, from the first to the last, exclusively for
/// `dst`. No position that is written is also read.
///
/// # Errors
/// Neither side is on a CUDA device, or one is on another kind than that and the CPU; the dtypes
/// differ and one cannot be cast; memory runs out; or the driver fails.
pub unsafe fn copy(
    plan: &CopyPlan,
    leases: OperatorLeases<'_>,
    dst: Operand<'_>,
    src: Operand<'_>,
) -> Result<()> {
    let (to, from) = (dst.0.device(), src.0.device());
    let supported = [to, from].iter().all(|device| device.is_cuda() || device.is_cpu());
    ensure!(supported, Device, "cannot copy from {from} to {to} with CUDA");
    launch::check_cast(dst.1, src.1)?;
    let stream = Stream::current(if to.is_cpu() { from } else { to })?;
    if plan.numel() == 0 {
        return Ok(());
    }
    if from != to {
        verify(&leases, src.0)?;
    }
    let transfer = Transfer { plan, leases: &leases, dst, src, stream: &stream };
    // SAFETY: the caller vouches for the memory, and host memory stays leased until the end.
    let (outcome, host) = unsafe {
        match (to.is_cpu(), from.is_cpu()) {
            (false, true) => (transfer.upload(), src.0),
            (true, _) => (transfer.download(), dst.0),
            _ if to == from => return transfer.within_device(),
            _ => return transfer.between_devices(),
        }
    };
    // After a failure too, since a part may have been queued.
    match stream.record() {
        Ok(end) => leases.into_fence(host, Arc::new(end)),
        Err(_) => stream.drain(),
    }
    outcome
}

/// Each unsafe method needs what [`copy`] does, and the sides where its name says.
struct Transfer<'a, 'leased> {
    plan: &'a CopyPlan,
    leases: &'a OperatorLeases<'leased>,
    dst: Operand<'a>,
    src: Operand<'a>,
    stream: &'a Stream,
}

/// One side of a plan, from its first element to its last.
struct Span {
    first: *mut u8,
    bytes: usize,
    offset: i64,
    dtype: ScalarType,
}

impl Span {
    fn address(&self) -> u64 {
        self.first.addr() as u64
    }

    /// The buffer in which the plan finds this span, when a copy of it lies at `address`.
    fn moved_to(&self, address: u64) -> Buffer {
        let skipped = (self.offset as u64).wrapping_mul(self.dtype.item_size() as u64);
        Buffer::new(address.wrapping_sub(skipped), self.dtype)
    }
}

impl Transfer<'_, '_> {
    fn spans(&self) -> (Span, Span) {
        let span = |(storage, dtype): Operand<'_>, offset: i64, extent: i64| {
            let first = self.leases.base(storage).wrapping_add(offset as usize * dtype.item_size());
            Span { first, bytes: (extent - offset) as usize * dtype.item_size(), offset, dtype }
        };
        let plan = self.plan;
        (
            span(self.dst, plan.dst_offset(), plan.dst_extent()),
            span(self.src, plan.src_offset(), plan.src_extent()),
        )
    }

    /// Whether the bytes arrive as they leave.
    fn is_plain(&self) -> bool {
        self.dst.1 == self.src.1 && self.plan.class() == CopyClass::Run
    }

    unsafe fn within_device(&self) -> Result<()> {
        let Self { plan, leases, dst, src, stream } = *self;
        // SAFETY: the memory is leased, and the stream is ordered.
        on_stream(stream, leases, [dst.0], [src.0], || unsafe {
            launch::copy(plan, buffer(leases, dst), buffer(leases, src), stream)
        })
    }

    unsafe fn upload(&self) -> Result<()> {
        let Self { plan, leases, dst, stream, .. } = *self;
        let (_, host) = self.spans();
        // SAFETY: the host's span is leased, and `receive` gives an address with room for it.
        on_stream(stream, leases, [dst.0], [], || unsafe {
            self.receive(plan, &host, self.is_plain(), |to| send(&host, to, stream))
        })
    }

    /// Has `arrive` queue a copy of `source` to an address, and runs `plan` on that copy.
    unsafe fn receive(
        &self,
        plan: &CopyPlan,
        source: &Span,
        plain: bool,
        arrive: impl FnOnce(u64) -> Result<()>,
    ) -> Result<()> {
        if plain {
            return arrive(self.spans().0.address());
        }
        let staged = Scratch::new(source.bytes, self.stream)?;
        arrive(staged.address())?;
        let (dst, src) = (buffer(self.leases, self.dst), source.moved_to(staged.address()));
        // SAFETY: the destination is leased and ordered, and the scratch holds all that is read.
        unsafe { launch::copy(plan, dst, src, self.stream) }
    }

    unsafe fn download(&self) -> Result<()> {
        let Self { plan, leases, src, stream, .. } = *self;
        let (host, device) = self.spans();
        // SAFETY: the host's span is leased exclusively, and the other side is as long.
        let fetch = |from: u64| unsafe {
            stream.submit(|on| {
                call!(cuMemcpyDtoHAsync_v2(host.first.cast(), from, host.bytes, on.raw()))
            })
        };
        on_stream(stream, leases, [], [src.0], || {
            if self.is_plain() {
                return fetch(device.address());
            }
            let staged = Scratch::new(host.bytes, stream)?;
            let dense =
                plan.has_distinct_writes() && plan.dst_extent() - plan.dst_offset() == plan.numel();
            // SAFETY: the scratch is as long as the span, and the source is leased and ordered.
            unsafe {
                if !dense {
                    // The gaps make the round trip unchanged.
                    send(&host, staged.address(), stream)?;
                }
                launch::copy(plan, host.moved_to(staged.address()), buffer(leases, src), stream)?;
            }
            fetch(staged.address())
        })
    }

    unsafe fn between_devices(&self) -> Result<()> {
        let Self { plan, leases, dst, src, stream } = *self;
        let sender = Stream::current(src.0.device())?;
        let (to, from) = (stream.context(), sender.context());
        to.connect(from).and_then(|()| from.connect(to))?;
        // SAFETY: `source` is alive until the stream is done, and the address has room for it.
        let fetch = |source: &Span, address: u64| unsafe {
            let (to, from, first) = (to.handle.raw(), from.handle.raw(), source.address());
            stream.submit(|on| {
                call!(cuMemcpyPeerAsync(address, to, first, from, source.bytes, on.raw()))
            })
        };
        let (_, source) = self.spans();
        if plan.src_extent() - plan.src_offset() <= plan.numel() {
            let _reading = Uses::begin(use_of(leases, src.0, Access::Read), stream)?;
            // SAFETY: both sides are leased and ordered.
            return on_stream(stream, leases, [dst.0], [], || unsafe {
                self.receive(plan, &source, self.is_plain(), |address| fetch(&source, address))
            });
        }

        // The link is slow, so a source with gaps is packed on its own device first.
        let (pack, unpack) = plan.through_packed()?;
        let bytes = plan.numel() as usize * src.1.item_size();
        let staged = Scratch::new(bytes, &sender)?;
        let first = std::ptr::without_provenance_mut(staged.address() as usize);
        let packed = Span { first, bytes, offset: 0, dtype: src.1 };
        // SAFETY: the source is leased and ordered, and the scratch has room for its elements.
        on_stream(&sender, leases, [], [src.0], || unsafe {
            launch::copy(&pack, packed.moved_to(staged.address()), buffer(leases, src), &sender)
        })?;
        stream.wait(&sender.record()?)?;
        let plain = dst.1 == src.1 && unpack.class() == CopyClass::Run;
        // SAFETY: the destination is leased and ordered, and the scratch is kept for this stream.
        let outcome = on_stream(stream, leases, [dst.0], [], || unsafe {
            self.receive(&unpack, &packed, plain, |address| fetch(&packed, address))
        });
        staged.keep_for(stream);
        outcome
    }
}

/// # Safety
/// `host` stays leased until the stream is done, and there is room for it at `address`.
unsafe fn send(host: &Span, address: u64, stream: &Stream) -> Result<()> {
    if recording::is_on() {
        // SAFETY: the pinned block has room for the span, and the caller vouches for both sides.
        return unsafe {
            // A graph needs a copy of its own.
            let keep = |to: *mut u8| to.copy_from_nonoverlapping(host.first, host.bytes);
            launch::upload(address, host.bytes, keep, stream)
        };
    }
    // SAFETY: the caller vouches for both sides.
    stream.submit(|on| unsafe {
        call!(cuMemcpyHtoDAsync_v2(address, host.first.cast(), host.bytes, on.raw()))
    })
}
