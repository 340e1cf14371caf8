//! The GPUs that an engine may use: which are open, which are set aside, and getting a turn on them.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use parking_lot::Mutex;
use proofmill_compute::{Gpu, Program, Tuning};
use proofmill_driver::{DeviceInfo, Driver};
use proofmill_runtime::{
    Memory, Profiling, Queue, QueueOptions,
    lease::{Keeper, LockFolder, Request, SharedLeases, Turn},
    tune::Tunes,
};

use super::{
    Device, DeviceChoice, Job, Options, Place, catalogue, place::infos,
    retry::within_pinned_memory, tune_file::TuneFile,
};
use crate::{Error, Result};

/// Ample for a context and its kernels.
const CONTEXT_BYTES: usize = 3 << 29;

/// A driver, and the GPUs of it that the options allow. There is at least one.
pub(super) struct Listing {
    driver: Box<dyn Driver>,
    pub(super) kind: &'static str,
    pub(super) gpus: Vec<DeviceInfo>,
    /// The cards that the kernels can't run on.
    pub(super) unsupported: Vec<DeviceInfo>,
}

impl Listing {
    pub(super) fn new(
        driver: Box<dyn Driver>,
        kind: &'static str,
        ordinals: &[usize],
    ) -> Result<Self> {
        let present = driver.devices()?;
        let (mut supported, unsupported): (Vec<_>, _) =
            present.iter().cloned().partition(|gpu| gpu.check_support().is_ok());
        if supported.is_empty() {
            present.iter().try_for_each(DeviceInfo::check_support)?;
            return Err(proofmill_driver::Error::NoGpu("the driver lists none".into()).into());
        }
        if supported.iter().any(|device| device.is_gpu) {
            supported.retain(|device| device.is_gpu);
        }
        let listed = |&ordinal: &usize| {
            present.get(ordinal).cloned().ok_or_else(|| Error::Usage(format!(
                "there is no {kind}:{ordinal} among this machine's {}; `proofmill devices` lists them",
                present.len()
            )))
        };
        let listed: Vec<_> = ordinals.iter().map(listed).collect::<Result<_>>()?;
        listed.iter().try_for_each(DeviceInfo::check_support)?;
        Ok(Self {
            driver,
            kind,
            gpus: if listed.is_empty() { supported } else { listed },
            unsupported,
        })
    }

    pub(super) fn tune_file<'a>(
        &'a self,
        gpu: &'a DeviceInfo,
        options: &Options,
    ) -> Option<TuneFile<'a>> {
        TuneFile::of(&*self.driver, gpu, options)
    }
}

/// GPUs are named by their UUIDs here.
pub(super) struct Machine {
    listing: Listing,
    options: Options,
    leases: Option<SharedLeases>,
    opened: Mutex<Vec<Gpu>>,
    /// Held while a device is opened, so that it is opened once. It has the tune file of each kind of
    /// device, so that this is read and warned of once.
    opening: Mutex<HashMap<String, Option<Arc<Tunes<Tuning>>>>>,
    faults: Mutex<HashMap<String, (Instant, String)>>,
    is_poisoned: AtomicBool,
}

impl Machine {
    pub(super) fn new(listing: Listing, options: &Options) -> Result<Self> {
        let leases =
            options.lock_folder.clone().map(LockFolder::open).transpose()?.map(SharedLeases::new);
        let (opened, opening, faults, is_poisoned) = Default::default();
        Ok(Self { listing, options: options.clone(), leases, opened, opening, faults, is_poisoned })
    }

    pub(super) fn opened(&self) -> Vec<Gpu> {
        self.opened.lock().clone()
    }

    fn among<'a>(&'a self, gpus: &'a [String]) -> impl Iterator<Item = &'a DeviceInfo> {
        self.listing.gpus.iter().filter(|gpu| gpus.contains(&gpu.uuid))
    }

    pub(super) fn device(&self, gpus: &[String]) -> Device {
        Device::gpus(self.listing.kind, self.among(gpus))
    }

    pub(super) fn set_aside(&self, gpu: &str, cause: &Error) {
        self.faults.lock().insert(gpu.into(), (Instant::now(), cause.to_string()));
        // Without the note, other processes find out for themselves.
        let _ =
            self.leases.as_ref().map(|leases| leases.folder().note_fault(gpu, &cause.to_string()));
    }

    /// Only the first job to meet a sticky error or a hang can say which GPU it came from.
    pub(super) fn is_first_to_be_poisoned(&self) -> bool {
        !self.is_poisoned.swap(true, Ordering::Relaxed)
    }

    fn recent_fault(&self, gpu: &str) -> Option<String> {
        let (own, within) = (self.faults.lock().get(gpu).cloned(), self.options.set_aside_for);
        let own = own.filter(|(time, _)| time.elapsed() < within).map(|(_, cause)| cause);
        own.or_else(|| self.leases.as_ref()?.folder().recent_fault(gpu, within))
    }

    /// What a job asks for, if there are enough GPUs beside those that have `failed` it. The ones
    /// that it was `near` come first, and then those that are open.
    ///
    /// GPUs that are set aside are left out, unless a GPU was demanded and there are too few others.
    pub(super) fn request(
        &self,
        job: &Job,
        near: &[String],
        failed: &[String],
    ) -> Result<Option<Request>> {
        let (opened, mut gpus) = (self.opened(), Vec::from_iter(&self.listing.gpus));
        gpus.sort_by_key(|&gpu| {
            let lacks = |set: &Gpu| infos(set).all(|info| info != gpu);
            (!near.contains(&gpu.uuid), opened.iter().all(lacks))
        });
        let mut request =
            self.options.lease_request(job, gpus.iter().map(|gpu| gpu.uuid.clone()))?;
        let is_fixed = !self.options.device.ordinals().is_empty()
            || matches!(self.options.gpus, super::GpuCount::Exactly(_));
        let least = if is_fixed { request.count } else { 1 };
        request.gpus.retain(|gpu| !failed.contains(gpu));
        let faults: Vec<_> = request
            .gpus
            .iter()
            .filter_map(|gpu| Some((gpu.clone(), self.recent_fault(gpu)?)))
            .collect();
        if request.gpus.len() - faults.len() >= least {
            request.gpus.retain(|gpu| faults.iter().all(|(faulty, _)| faulty != gpu));
        } else if !failed.is_empty() {
            return Ok(None);
        } else if let (DeviceChoice::Auto, [(gpu, cause), ..]) = (&self.options.device, &*faults) {
            let device = self.device(std::slice::from_ref(gpu)).to_string();
            return Err(Error::SetAside { device, cause: cause.clone() });
        }
        request.count = request.count.min(request.gpus.len());
        Ok(Some(request))
    }

    /// Waits for a request's GPUs, and says which they are.
    pub(super) fn take(&self, request: &Request) -> Result<(Vec<String>, Option<Turn>)> {
        let turn = self.leases.as_ref().map(|leases| leases.join(request)).transpose()?;
        let gpus =
            turn.as_ref().map_or(&request.gpus[..request.count], |turn| &turn.request().gpus);
        Ok((gpus.into(), turn))
    }

    /// Opens the GPUs that a request will probably get, and loads these kernels, without a lease.
    pub(super) fn warm(&self, request: &Request, programs: &[Program]) -> Result<()> {
        let first = || Ok(Some(request.gpus[..request.count].into()));
        let likely = self.leases.as_ref().map_or_else(first, |leases| leases.likely(request))?;
        likely.map_or(Ok(()), |gpus| Ok(self.open(&gpus)?.load(programs)?))
    }

    /// These GPUs, for a job, with its kernels loaded. If there is no room even for their tests, that
    /// is left for the plan to report, since it knows how much is needed.
    pub(super) fn place(
        &self,
        gpus: &[String],
        turn: Option<Turn>,
        job: &Job,
        programs: &[Program],
    ) -> Result<Place> {
        let start = || {
            let gpu = self.open(gpus)?;
            within_pinned_memory(gpu.memory(), || Ok(gpu.load(programs)?))
        };
        let started = match &turn {
            _ if self.find(gpus).is_some_and(|gpu| gpu.has_loaded(programs)) => Ok(()),
            None => start(),
            Some(turn) => match turn.during(start)? {
                Err(error) if error.may_be_out_of_memory() => {
                    turn.ask_for_memory(CONTEXT_BYTES)?;
                    turn.during(start)?
                }
                outcome => outcome,
            },
        };
        started.or_else(|error| if error.is_out_of_memory() { Ok(()) } else { Err(error) })?;
        let gpu = self.find(gpus).map_or_else(|| self.open(gpus), Ok)?;
        Ok(Place::Gpu(gpu.for_job(turn, job.cancellation.clone()), self.listing.kind))
    }

    /// A set whose queue has broken is forgotten, so that it can be opened anew.
    fn find(&self, gpus: &[String]) -> Option<Gpu> {
        let is_broken = |gpu: &mut Gpu| gpu.memory().queues().iter().any(Queue::is_broken);
        let broken: Vec<_> = self.opened.lock().extract_if(.., is_broken).collect();
        drop(broken);
        self.opened().into_iter().find(|gpu| infos(gpu).eq(self.among(gpus)))
    }

    fn open(&self, gpus: &[String]) -> Result<Gpu> {
        let mut opening = self.opening.lock();
        if let Some(gpu) = self.find(gpus) {
            return Ok(gpu);
        }
        let mut options = QueueOptions::default();
        (options.budget, options.hang_deadline) =
            (self.options.gpu_memory, self.options.hang_deadline);
        let queue = |gpu: &DeviceInfo| {
            let queue = Queue::new(self.listing.driver.open(gpu.ordinal)?, &options)?;
            queue.profile(profiling(&self.options))?;
            Ok(queue)
        };
        let memory = Memory::new(self.among(gpus).map(queue).collect::<Result<_>>()?)?;
        let mut tuning = Tuning::default();
        tuning.cpu_share = self.options.cpu_share;
        let mut gpu = Gpu::new(memory).tuned(tuning.clone());
        let first = self.among(gpus).next().expect("there is a GPU");
        let read = || Some(self.listing.tune_file(first, &self.options)?.in_force()?.into());
        if let Some(tunes) = opening.entry(first.name.clone()).or_insert_with(read).clone() {
            gpu = gpu.choosing(move |needs| {
                let mut tuning = tuning.clone();
                catalogue::select(&tunes, needs, &mut tuning);
                tuning
            });
        }
        if let Some(leases) = &self.leases {
            let request = self.options.lease_request(&self.options.job, gpus.iter().cloned())?;
            gpu = gpu.kept_by(Keeper::start(leases.folder(), &request, gpu.memory())?);
        }
        self.opened.lock().push(gpu.clone());
        Ok(gpu)
    }
}

pub(crate) fn profiling(options: &Options) -> Profiling {
    if options.trace { Profiling::Overlapped } else { Profiling::Off }
}
