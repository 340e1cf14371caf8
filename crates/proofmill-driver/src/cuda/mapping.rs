//! Detachable allocations, made with CUDA's virtual memory management calls.

use std::{collections::BTreeMap, ptr};

use cudarc::driver::sys::{
    CUdevice, CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationHandleType, CUmemAllocationProp,
    CUmemAllocationProp_st__bindgen_ty_1, CUmemAllocationType, CUmemLocation, CUmemLocationType,
};
use parking_lot::Mutex;

use super::{
    entry::status_of,
    status::{call, check_allocation},
};
use crate::{Error, Result};

/// Mappings come in multiples of this. A device with another granularity refuses them, and gets
/// ordinary allocations.
const GRANULARITY: usize = 2 << 20;

struct Mapping {
    owner: CUdevice,
    /// The size that was requested, for error messages.
    requested: usize,
    /// That size in whole granules.
    bytes: usize,
    is_attached: bool,
}

/// Virtual addresses are process-wide, so this table is too.
struct Mappings {
    by_address: BTreeMap<u64, Mapping>,
    /// The (owner, reader) pairs of devices that have peer access.
    readers: Vec<(CUdevice, CUdevice)>,
}

static MAPPINGS: Mutex<Mappings> =
    Mutex::new(Mappings { by_address: BTreeMap::new(), readers: Vec::new() });

fn location(id: CUdevice) -> CUmemLocation {
    CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id }
}

impl Mapping {
    fn grant(&self, address: u64, device: CUdevice) -> Result<()> {
        let flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = CUmemAccessDesc { location: location(device), flags };
        // SAFETY: the pointer is to one local, and the driver checks the range.
        let status = unsafe { status_of!(cuMemSetAccess(address, self.bytes, &access, 1)) };
        check_allocation("cuMemSetAccess", status, self.requested)
    }

    fn attach(&mut self, address: u64, readers: &[(CUdevice, CUdevice)]) -> Result<()> {
        let properties = CUmemAllocationProp {
            type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: location(self.owner),
            win32HandleMetaData: ptr::null_mut(),
            allocFlags: CUmemAllocationProp_st__bindgen_ty_1 {
                compressionType: 0,
                gpuDirectRDMACapable: 0,
                usage: 0,
                reserved: [0; 4],
            },
        };
        if !self.is_attached {
            let mut memory = 0;
            // SAFETY: the pointers are to locals, and the range is reserved and unmapped. Once it
            // is mapped, the mapping alone keeps the memory.
            let mapped = unsafe {
                let created = status_of!(cuMemCreate(&mut memory, self.bytes, &properties, 0));
                check_allocation("cuMemCreate", created, self.requested)?;
                let mapped = status_of!(cuMemMap(address, self.bytes, 0, memory, 0));
                status_of!(cuMemRelease(memory));
                mapped
            };
            check_allocation("cuMemMap", mapped, self.requested)?;
            self.is_attached = true;
        }
        let peers = readers.iter().filter(|(owner, _)| *owner == self.owner);
        let mut devices = peers.map(|&(_, reader)| reader).chain([self.owner]);
        devices.try_for_each(|device| self.grant(address, device))
    }

    /// # Safety
    /// No command uses the range.
    unsafe fn detach(&mut self, address: u64) -> Result<()> {
        if self.is_attached {
            // SAFETY: the range is one whole mapping, and the caller vouches that it is unused.
            unsafe { call!(cuMemUnmap(address, self.bytes)) }?;
            self.is_attached = false;
        }
        Ok(())
    }

    /// # Safety
    /// No command uses the range.
    unsafe fn free(mut self, address: u64) -> Result<()> {
        // SAFETY: the range is one whole reservation, and the caller vouches that it is unused.
        unsafe { self.detach(address).and_then(|()| call!(cuMemAddressFree(address, self.bytes))) }
    }
}

/// Makes a detachable allocation, unless the size is too small or the device can't make one.
pub(super) fn allocate(owner: CUdevice, requested: usize) -> Result<Option<u64>> {
    let Some(bytes) =
        requested.checked_next_multiple_of(GRANULARITY).filter(|_| requested >= GRANULARITY)
    else {
        return Ok(None);
    };
    let mut address = 0;
    // SAFETY: the pointer is to a local.
    if unsafe { call!(cuMemAddressReserve(&mut address, bytes, 0, 0, 0)) }.is_err() {
        return Ok(None);
    }
    let (mut mapping, mut all) =
        (Mapping { owner, requested, bytes, is_attached: false }, MAPPINGS.lock());
    if let Err(error) = mapping.attach(address, &all.readers) {
        // SAFETY: nobody has been given the address.
        unsafe { mapping.free(address) }?;
        return if matches!(error, Error::Call { .. }) { Ok(None) } else { Err(error) };
    }
    all.by_address.insert(address, mapping);
    Ok(Some(address))
}

pub(super) fn contains(address: u64) -> bool {
    MAPPINGS.lock().by_address.contains_key(&address)
}

pub(super) fn attach(address: u64) -> Result<()> {
    let Mappings { by_address, readers } = &mut *MAPPINGS.lock();
    by_address.get_mut(&address).map_or(Ok(()), |mapping| mapping.attach(address, readers))
}

/// # Safety
/// No command uses the allocation.
pub(super) unsafe fn detach(address: u64) -> Result<()> {
    let mut all = MAPPINGS.lock();
    // SAFETY: the caller's promise.
    all.by_address.get_mut(&address).map_or(Ok(()), |mapping| unsafe { mapping.detach(address) })
}

/// `None` if the allocation is an ordinary one.
///
/// # Safety
/// No command uses the allocation.
pub(super) unsafe fn free(address: u64) -> Option<Result<()>> {
    let mapping = MAPPINGS.lock().by_address.remove(&address)?;
    // SAFETY: the caller's promise.
    Some(unsafe { mapping.free(address) })
}

/// Lets a peer read a device's mappings, which enabling peer access doesn't cover.
pub(super) fn grant_peer_access(owner: CUdevice, reader: CUdevice) -> Result<()> {
    let mut all = MAPPINGS.lock();
    if !all.readers.contains(&(owner, reader)) {
        all.readers.push((owner, reader));
    }
    let mut own = all.by_address.iter().filter(|(_, one)| one.owner == owner && one.is_attached);
    own.try_for_each(|(&address, mapping)| mapping.grant(address, reader))
}
