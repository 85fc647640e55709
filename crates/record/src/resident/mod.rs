//! Our signal handler in a process, with which a thread copies its own stacks and need not stop.

mod errand;
mod handler;
mod mailbox;
mod site;

use binary::DomainState;
use errand::Errands;
pub(crate) use errand::Outcome;
use mailbox::{
    BOXES, CLOCK, MOST_PASSES, Mailbox, PARKED, PASSES, SCRATCH, SEGMENT, SET_MASK, STATE, TID, TOP,
};
use site::Site;

use crate::event::SIGNAL;
use crate::excerpt::Excerpt;
use crate::thread::{Registers, Thread};
use crate::{memory, proc};

/// From the kernel's `signal.h`; the libc crate lacks it.
const SA_RESTORER: i32 = 0x0400_0000;
const MASK_SIZE: u64 = 8;
/// OCaml 5's fibers have no room for a signal frame, so its threads have a stack for those. Ours may
/// come on top of one of the program's.
const SIGNAL_FRAMES: u64 = 2;

/// The kernel's `sigaction`: handler, flags, restorer and mask.
type Action = [u64; 4];

pub(crate) struct Resident {
    site: Site,
    mailbox: Mailbox,
    /// Where the process has the mailbox.
    address: Option<u64>,
    /// Whose each box is.
    owners: Vec<Option<Thread>>,
    /// The handler may be the signal's action.
    is_installed: bool,
    program_handler: Option<u64>,
    /// There must be no more errands, because one is still under way or could not be run.
    is_spoilt: bool,
}

/// What a thread's box is set up with.
pub(crate) struct Enrolment {
    pub(crate) clock: i32,
    pub(crate) state: DomainState,
    /// We must see the program get these.
    pub(crate) observed: Vec<i32>,
}

impl Resident {
    /// Writes the code into a stopped thread's process, where nothing runs it yet.
    pub(crate) fn new(thread: Thread) -> Option<Resident> {
        (site::allows_our_calls(thread) && site::is_hospitable(thread)).then_some(())?;
        let site = Site::find(thread)?;
        let user = proc::status(thread.tid, "Uid")?.split_whitespace().nth(1)?.parse().ok()?;
        let mailbox = Mailbox::new(user)?;
        if !site.handler.is_written(thread) {
            // The handler of another version of ours could be in use there.
            (!thread.catches(SIGNAL)).then(|| site.handler.write(thread))??;
        }
        let (address, owners, is_installed, program_handler, is_spoilt) = Default::default();
        Some(Resident { site, mailbox, address, owners, is_installed, program_handler, is_spoilt })
    }

    pub(crate) fn can_withdraw(&self) -> bool {
        self.is_installed && !self.is_spoilt
    }

    pub(crate) fn is_our_code(&self, address: u64) -> bool {
        self.site.handler.contains(address)
    }

    /// The program's one handler for the observed signals.
    pub(crate) fn program_handler(&self) -> Option<u64> {
        self.program_handler
    }

    /// While any thread is loose, no thread may enter these unseen, nor the program's handler.
    pub(crate) fn guarded_functions(&self) -> &[u64] {
        &self.site.guarded
    }

    /// Readies the handler for a thread that stopped in user space, and says whether it may go loose.
    pub(crate) fn enrol(
        &mut self,
        thread: Thread,
        registers: Registers,
        enrolment: &Enrolment,
    ) -> (bool, Outcome) {
        self.run_errands(thread, registers, |resident, errands| {
            site::is_hospitable(thread).then_some(())?;
            resident.attach(errands)?;
            resident.has_signal_stack(errands).then_some(())?;
            let tid = errands.call(libc::SYS_gettid, [0; 4])?;
            resident.install(errands, &enrolment.observed)?;
            let state = match enrolment.state {
                DomainState::Absent => 0,
                DomainState::Below(distance) => registers.fs_base.checked_sub(distance)?,
                DomainState::Unknown => return None,
            };
            let inbox = resident.claim_box(thread).map(|index| resident.mailbox.at(index))?;
            let top = thread.first_frame().unwrap_or(registers.fs_base);
            inbox.set(SEGMENT, resident.mailbox.id as u64);
            inbox.set(SET_MASK, resident.site.set_mask());
            inbox.set(PASSES, MOST_PASSES);
            [(CLOCK, enrolment.clock as u64), (TOP, top), (STATE, state), (TID, tid)]
                .into_iter()
                .for_each(|(field, value)| inbox.set(field, value));
            Some(())
        })
    }

    /// Gives the signal its default action again, unless the program has set its own since.
    pub(crate) fn withdraw(&mut self, thread: Thread, registers: Registers) -> Outcome {
        let (is_done, outcome) = self.run_errands(thread, registers, |resident, errands| {
            if resident.action(errands, SIGNAL)?[0] == resident.site.handler.entry() {
                resident.set_action(errands, [libc::SIG_DFL as u64, 0, 0, 0])?;
            }
            Some(())
        });
        self.is_installed = !is_done;
        self.is_spoilt |= !is_done && outcome == Outcome::Stopped;
        outcome
    }

    fn run_errands(
        &mut self,
        thread: Thread,
        registers: Registers,
        run: impl FnOnce(&mut Resident, &mut Errands) -> Option<()>,
    ) -> (bool, Outcome) {
        let begin = || Errands::begin(thread, registers, self.site.handler);
        let Some(mut errands) = (!self.is_spoilt).then(begin).flatten() else {
            self.is_spoilt = true;
            return (false, Outcome::Stopped);
        };
        let is_done = run(self, &mut errands).is_some();
        self.is_spoilt = errands.outcome == Outcome::Late;
        (is_done, errands.outcome)
    }

    fn attach(&mut self, errands: &mut Errands) -> Option<()> {
        let (thread, handler) = (errands.thread, self.site.handler);
        let pid = errands.call(libc::SYS_getpid, [0; 4])?;
        let [owner, left] = handler.owner(thread)?;
        if self.address.is_some() && owner == pid {
            return Some(());
        }
        // Ours takes the place of one that an earlier recording left.
        let is_left = owner == pid && thread.has_segment_at(left, mailbox::SIZE as u64);
        let [at, flags] = if is_left { [left, libc::SHM_REMAP as u64] } else { [0, 0] };
        let attach = [self.mailbox.id as u64, at, flags, 0];
        let address = self.address.or_else(|| errands.call(libc::SYS_shmat, attach))?;
        handler.set_owner(thread, 0, address)?;
        self.address = Some(address);
        // A child may go on as another user, and a core file has no use for it.
        for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP] {
            errands.call(libc::SYS_madvise, [address, mailbox::SIZE as u64, advice as u64, 0])?;
        }
        handler.set_owner(thread, pid, address)
    }

    fn has_signal_stack(&self, errands: &mut Errands) -> bool {
        // SAFETY: this call takes no pointers.
        let frame = unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) }.max(libc::MINSIGSTKSZ as u64);
        let asked =
            self.scratch().and_then(|to| errands.call(libc::SYS_sigaltstack, [0, to, 0, 0]));
        let [_, flags, size, _] = self.read_scratch();
        asked.is_some() && flags as u32 == 0 && size >= SIGNAL_FRAMES * frame
    }

    fn install(&mut self, errands: &mut Errands, observed: &[i32]) -> Option<()> {
        let handler = self.site.handler;
        let present = self.action(errands, SIGNAL)?[0];
        [libc::SIG_DFL as u64, handler.entry()].contains(&present).then_some(())?;
        let (thread, mut program_handler) = (errands.thread, None);
        for &signal in observed.iter().filter(|&&signal| thread.catches(signal)) {
            let [entry, _, _, mask] = self.action(errands, signal)?;
            // We have one breakpoint left, and it works by our signal.
            let is_seen =
                *program_handler.get_or_insert(entry) == entry && mask & proc::bit(SIGNAL) == 0;
            is_seen.then_some(())?;
        }
        let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART | SA_RESTORER;
        (self.is_installed, self.program_handler) = (true, program_handler);
        self.set_action(errands, [handler.entry(), flags as u64, handler.restorer(), u64::MAX])
    }

    fn action(&self, errands: &mut Errands, signal: i32) -> Option<Action> {
        errands.call(libc::SYS_rt_sigaction, [signal as u64, 0, self.scratch()?, MASK_SIZE])?;
        Some(self.read_scratch())
    }

    fn set_action(&self, errands: &mut Errands, action: Action) -> Option<()> {
        (0..)
            .zip(action)
            .for_each(|(index, word)| self.mailbox.at(0).set(SCRATCH + 8 * index, word));
        errands
            .call(libc::SYS_rt_sigaction, [SIGNAL as u64, self.scratch()?, 0, MASK_SIZE])
            .map(drop)
    }

    fn scratch(&self) -> Option<u64> {
        Some(self.address? + SCRATCH as u64)
    }

    fn read_scratch(&self) -> [u64; 4] {
        std::array::from_fn(|index| self.mailbox.at(0).get(SCRATCH + 8 * index))
    }

    fn box_of(&self, owner: Option<Thread>) -> Option<usize> {
        self.owners.iter().position(|&known| known == owner)
    }

    fn claim_box(&mut self, thread: Thread) -> Option<usize> {
        let index = self.box_of(Some(thread)).or(self.box_of(None)).unwrap_or(self.owners.len());
        (index < BOXES).then_some(())?;
        self.owners.resize(self.owners.len().max(index + 1), None);
        self.owners[index] = Some(thread);
        Some(index)
    }

    /// For a thread that has ended or is out of our reach, once its samples are taken.
    pub(crate) fn free_box(&mut self, thread: Thread) {
        if let Some(index) = self.box_of(Some(thread)) {
            self.owners[index] = None;
            [TID, PARKED].into_iter().for_each(|field| self.mailbox.at(index).set(field, 0));
        }
    }

    /// The threads that have a box.
    pub(crate) fn owners(&self) -> impl Iterator<Item = Thread> + use<> {
        self.owners.clone().into_iter().flatten()
    }

    /// Passes on each sample that is waiting, with its stacks in the excerpt.
    pub(crate) fn take_samples(
        &self,
        thread: Thread,
        stacks: &mut Excerpt,
        mut take: impl FnMut(&Registers, &mut Excerpt),
    ) {
        let Some(inbox) = self.box_of(Some(thread)).map(|index| self.mailbox.at(index)) else {
            return;
        };
        // A thread that is quicker than we are fills its box and parks, so this ends.
        while let Some(registers) = inbox.take(stacks) {
            take(&registers, stacks);
        }
    }

    /// The threads that wait for us in the handler.
    pub(crate) fn parked(&self) -> impl Iterator<Item = Thread> {
        let owners = self.owners.iter().enumerate();
        owners
            .filter_map(|(index, owner)| owner.filter(|_| self.mailbox.at(index).get(PARKED) != 0))
    }

    /// For a thread that is stopped in our code. If it was parked, it will go on from these registers.
    pub(crate) fn unpark(&self, thread: Thread) -> Option<Registers> {
        let inbox = self.mailbox.at(self.box_of(Some(thread))?);
        let context = Some(inbox.get(PARKED)).filter(|&context| context != 0)?;
        inbox.set(PARKED, 0);
        memory::words(thread, context.checked_add(handler::REGISTERS_IN_CONTEXT)?)
            .map(handler::interrupted)
    }
}
