//! A run and its message.

use std::time::{Duration, SystemTime};

use profile::{Exit, Following, Run};

use crate::proto;

pub(crate) fn encode(run: &Run) -> proto::Run {
    let nanoseconds = |time: Option<Duration>| time?.as_nanos().try_into().ok();
    proto::Run {
        command_line: run.command_line.clone(),
        start: run.start_nanoseconds(),
        is_start_estimated: run.is_start_estimated,
        clock_at_start: run.clock_at_start,
        elapsed: nanoseconds(run.elapsed),
        processor_time: nanoseconds(run.processor_time),
        exit: run.exit.map(|exit| match exit {
            Exit::Status(status) => proto::Exit::Status(status),
            Exit::Signal(signal) => proto::Exit::Signal(signal),
        }),
        compiler: run.compiler.clone(),
        approximate: run.approximate.clone(),
        following: run.following.as_ref().map(|it| {
            let (time, live_bytes) = it.live_bytes.iter().copied().unzip();
            let Following { heap_at_end, lost, is_attached, may_have_garbage, .. } = *it;
            proto::Following { time, live_bytes, heap_at_end, lost, is_attached, may_have_garbage }
        }),
    }
}

pub(crate) fn decode(run: proto::Run) -> Run {
    let since_1970 = run.start.map(Duration::from_nanos);
    Run {
        command_line: run.command_line,
        start: since_1970.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since)),
        is_start_estimated: run.is_start_estimated,
        clock_at_start: run.clock_at_start,
        elapsed: run.elapsed.map(Duration::from_nanos),
        processor_time: run.processor_time.map(Duration::from_nanos),
        exit: run.exit.map(|exit| match exit {
            proto::Exit::Status(status) => Exit::Status(status),
            proto::Exit::Signal(signal) => Exit::Signal(signal),
        }),
        compiler: run.compiler,
        approximate: run.approximate,
        following: run.following.map(|it| {
            let proto::Following { heap_at_end, lost, is_attached, may_have_garbage, .. } = it;
            let live_bytes = it.time.into_iter().zip(it.live_bytes).collect();
            Following { live_bytes, heap_at_end, lost, is_attached, may_have_garbage }
        }),
    }
}
